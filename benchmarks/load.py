"""A load of one table into a PostgreSQL server that the benchmark starts, and that shares the machine."""

import json
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import duckdb

from benchmarks.data import copy, flat_rows
from benchmarks.harness import MEGADIFF, Contender, Setup, peer, workload
from benchmarks.postgres import COLUMNS, ROWS
from tests.support.postgres import execute, find_programs, postgres_server

_TOTALS = "SELECT count(*), sum(amount), count(DISTINCT token) FROM {}"


@workload("load", memory=True)
def load(setup: Setup) -> Iterator[list[Contender]]:
    """1M flat rows from Parquet to a new PostgreSQL table, verified. The peers do not verify, and psql reads CSV."""
    rows = flat_rows(setup.size(ROWS))
    parquet, csv = (setup.data(f"load.{kind}", partial(copy, rows)) for kind in ("parquet", "csv"))
    expect = {"rows_written": setup.size(ROWS)}
    with postgres_server() as url:
        job = parquet.with_name("load.json")
        job.write_text(
            json.dumps({"source": parquet.name, "sink": {"type": "postgres", "url": url, "table": "shop.orders"}})
        )
        limit = ["--memory-limit", setup.memory_limit] if setup.memory_limit else []
        script = [
            f"CREATE TABLE shop.orders ({COLUMNS})",
            f"\\copy shop.orders FROM '{csv}' (FORMAT csv, HEADER)",
            f"\\echo {json.dumps(expect)!r}",
        ]
        psql = [find_programs() / "psql", url, "-XqvON_ERROR_STOP=1", *(f"--command={line}" for line in script)]
        contenders = [
            Contender("megadiff", [MEGADIFF, "ingest", job, "--json", *limit], expect | {"verified": True}),
            peer("dlt", "with_dlt.py", parquet, url, setup.out, expect=expect, target=1),
            Contender("psql \\copy", psql, expect, target=0.25),
        ]

        def reset() -> None:
            execute(url, "DROP SCHEMA IF EXISTS shop CASCADE; CREATE SCHEMA shop")
            execute(url, "CHECKPOINT")

        def verify() -> bool:
            loaded: object = execute(url, _TOTALS.format("shop.orders"))
            return loaded == duckdb.sql(_TOTALS.format(f"({rows})")).fetchall()

        yield [replace(contender, reset=reset, verify=verify) for contender in contenders]
