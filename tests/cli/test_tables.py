"""`megadiff tables` lists tables in an order in which they can be loaded."""

from tests.support.cli import run_command
from tests.support.reconcile import run_sqlite

SCHEMA = """
    CREATE TABLE a_lines (id INTEGER PRIMARY KEY, parent REFERENCES b_orders);
    CREATE TABLE b_orders (id INTEGER PRIMARY KEY, parent REFERENCES c_users, earlier REFERENCES b_orders);
    CREATE TABLE c_users (id INTEGER PRIMARY KEY, team REFERENCES d_teams);
    CREATE TABLE d_teams (id INTEGER PRIMARY KEY, leader REFERENCES c_users);
    CREATE VIEW seen AS SELECT * FROM a_lines;
"""


def test_parents_come_first_even_beside_a_cycle_or_an_excluded_table(tmp_path):
    url = run_sqlite(tmp_path / "db", SCHEMA)
    names = run_command("tables", url).stdout.splitlines()
    assert sorted(names) == ["a_lines", "b_orders", "c_users", "d_teams"]
    assert names.index("c_users") < names.index("b_orders") < names.index("a_lines")
    assert run_command("tables", url, "--exclude", "B_*", "--exclude", "d_teams").stdout == "c_users\na_lines\n"
