"""Small sides for reconciliations."""

import sqlite3
from contextlib import closing

SHOP = """
    CREATE TABLE customers (id INTEGER PRIMARY KEY, email TEXT NOT NULL UNIQUE, seen TEXT);
    CREATE TABLE orders (id INTEGER PRIMARY KEY, customer INTEGER REFERENCES customers, total INTEGER);
    CREATE TABLE log (line TEXT, size INTEGER);
    CREATE TABLE unused (id INTEGER);
    INSERT INTO customers VALUES (1, 'ann@example.org', 'monday'), (2, 'bo@example.org', 'monday');
    INSERT INTO orders VALUES (1, 1, 10), (2, 1, 20), (3, 2, 30);
    INSERT INTO log VALUES ('a', 1), ('a', 1), ('b', 2);
"""


def run_sqlite(path, script):
    """Run statements in a SQLite file, and return its URL."""
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(f"PRAGMA synchronous = OFF; {script}")
    return f"sqlite:///{path}"


def make_shops(folder, left="", right=""):
    """Make two equal shops, run more statements in each, and return their URLs."""
    return run_sqlite(folder / "old.db", SHOP + left), run_sqlite(folder / "new.db", SHOP + right)


def get_states(result):
    return {name: table.state for name, table in result.tables.items()}


def list_structure(table):
    return [(found.kind, found.columns, found.left, found.right) for found in table.structure]
