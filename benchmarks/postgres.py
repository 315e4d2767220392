"""Two tables on a PostgreSQL server that the benchmark starts, and that shares the machine."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import psycopg

from benchmarks.data import CHANGED, Pair, copy, flat_rows
from benchmarks.harness import Contender, Setup, peer, workload
from benchmarks.link import open_link
from tests.support.postgres import postgres_server

ROWS = 1_000_000
LINK_BITS_PER_SECOND = 100e6
COLUMNS = """id bigint, customer_id int, quantity int, amount numeric(12, 2), score float8, status text, token text,
    updated_at timestamp, day date, active boolean"""
_TABLES = ("orders", "orders_copy")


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


@contextmanager
def _serve_orders(pair: Pair) -> Iterator[str]:
    with postgres_server() as url:
        for table, file in zip(_TABLES, (pair.left, pair.right), strict=True):
            load_postgres(url, table, file)
        yield url


def _compare_orders(setup: Setup, pair: Pair, url: str, *options: str) -> Contender:
    sides = [json.dumps({"type": "postgres", "url": url, "table": table}) for table in _TABLES]
    return setup.megadiff("compare", *sides, "--key", "id", *options, expect={**pair.keyed, **pair.equal})


def _run_reladiff(pair: Pair, url: str, target: float) -> Contender:
    left, right = _TABLES
    return peer("reladiff", "with_reladiff.py", url, left, url, right, expect=pair.keyless, target=target)


@workload("postgres", memory=True)
def two_tables(setup: Setup) -> Iterator[list[Contender]]:
    """1M flat rows by key, through two connections; the right side is shuffled, with 0.1% changed."""
    pair = write_orders(setup)
    with _serve_orders(pair) as url:
        yield [_compare_orders(setup, pair, url), _run_reladiff(pair, url, target=6)]


@workload("postgres-count")
def count_only(setup: Setup) -> Iterator[list[Contender]]:
    """The same two tables with `count_only`, against the job on all columns."""
    pair = write_orders(setup)
    with _serve_orders(pair) as url:
        rows = {"left_rows": pair.rows, "right_rows": pair.rows - pair.missing, "count_only": True}
        yield [
            replace(_compare_orders(setup, pair, url, "--count-only"), expect=rows),
            replace(_compare_orders(setup, pair, url), name="megadiff on all columns", target=5),
        ]


@workload("digest", memory=True)
def slow_link(setup: Setup) -> Iterator[list[Contender]]:
    """The same two tables with `method: digest`, both behind one link of 100 Mbit/s."""
    pair = write_orders(setup)
    with _serve_orders(pair) as direct, open_link(urlsplit(direct).port or 0, LINK_BITS_PER_SECOND) as link:
        url = direct.replace(f":{urlsplit(direct).port}/", f":{link.port}/")
        digest = _compare_orders(setup, pair, url, "--method", "digest")
        contenders = [
            replace(digest, expect={**digest.expect, "method": "digest"}),
            replace(_compare_orders(setup, pair, url), name="method: rows", target=3, bytes_target=15),
            _run_reladiff(pair, url, target=3),
        ]
        yield [replace(contender, count_bytes=link.count_bytes) for contender in contenders]
