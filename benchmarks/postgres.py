"""Two tables on a PostgreSQL server that the benchmark starts, and that shares the machine."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import psycopg

from benchmarks.data import CHANGED, Pair, copy, flat_rows
from benchmarks.harness import Contender, Setup, peer, workload
from tests.support.postgres import postgres_server

ROWS = 1_000_000
COLUMNS = """id bigint, customer_id int, quantity int, amount numeric(12, 2), score float8, status text, token text,
    updated_at timestamp, day date, active boolean"""


def write_orders(setup: Setup) -> Pair:
    """Write the two sides as CSV."""
    rows = setup.size(ROWS)
    tables = {"orders": flat_rows(rows), "orders_copy": flat_rows(rows, CHANGED)}
    left, right = (setup.data(f"postgres-{table}.csv", partial(copy, query)) for table, query in tables.items())
    return Pair.planted(left, right, rows)


def load_postgres(url: str, table: str, rows: Path) -> None:
    """Create a table with a primary key from one side."""
    with psycopg.connect(url, autocommit=True) as connection, rows.open("rb") as file:
        connection.execute(f"CREATE TABLE {table} ({COLUMNS})")
        with connection.cursor().copy(f"COPY {table} FROM STDIN (FORMAT csv, HEADER)") as stream:
            while block := file.read(2**20):
                stream.write(block)
        for statement in (f"ALTER TABLE {table} ADD PRIMARY KEY (id)", f"VACUUM ANALYZE {table}", "CHECKPOINT"):
            connection.execute(statement)


@workload("postgres", memory=True)
def two_tables(setup: Setup) -> Iterator[list[Contender]]:
    """1M flat rows by key, through two connections; the right side is shuffled, with 0.1% changed."""
    pair = write_orders(setup)
    tables = {"orders": pair.left, "orders_copy": pair.right}
    with postgres_server() as url:
        for table, file in tables.items():
            load_postgres(url, table, file)
        sides = [json.dumps({"type": "postgres", "url": url, "table": table}) for table in tables]
        yield [
            setup.megadiff("compare", *sides, "--key", "id", expect={**pair.keyed, **pair.equal}),
            peer("reladiff", "with_reladiff.py", url, "orders", url, "orders_copy", expect=pair.keyless, target=6),
        ]
