"""Workloads on two Parquet files of ten typed columns."""

import sys
from collections.abc import Iterator
from dataclasses import replace

from benchmarks.data import Pair, flat_pair
from benchmarks.harness import Contender, Setup, peer, workload


def keyed(setup: Setup, pair: Pair, *keys: str) -> Contender:
    """Return megadiff, comparing by these keys."""
    options = [word for key in keys for word in ("--key", key)]
    return setup.megadiff("compare", pair.left, pair.right, *options, expect={**pair.keyed, **pair.equal})


def keyless(setup: Setup, pair: Pair) -> Contender:
    """Return megadiff, comparing without a key."""
    return setup.megadiff("compare", pair.left, pair.right, expect={**pair.keyless, **pair.equal})


def diffly(pair: Pair, *keys: str, target: float | None = None) -> Contender:
    """Return diffly, comparing by these keys."""
    return peer("diffly", "with_diffly.py", pair.left, pair.right, *keys, expect=pair.keyed, target=target)


def datacompy(pair: Pair, target: float) -> Contender:
    """Return datacompy, comparing by `id`."""
    return peer("datacompy", "with_datacompy.py", pair.left, pair.right, "id", expect=pair.keyed, target=target)


def except_all(pair: Pair, target: float | None = None) -> Contender:
    """Return DuckDB's EXCEPT ALL, run both ways."""
    return peer("DuckDB EXCEPT ALL", "with_duckdb.py", pair.left, pair.right, expect=pair.keyless, target=target)


@workload("flat", memory=True)
def few_changed(setup: Setup) -> Iterator[list[Contender]]:
    """5M rows by key; the right side is shuffled, with 0.1% changed and 0.02% missing."""
    pair = flat_pair(setup)
    join = peer("bare DuckDB join", "with_duckdb.py", pair.left, pair.right, "id", expect=pair.keyed, target=0.7)
    yield [keyed(setup, pair, "id"), diffly(pair, "id", target=6), datacompy(pair, 5), join]


@workload("flat-operator")
def through_operator(setup: Setup) -> Iterator[list[Contender]]:
    """The same job through CompareOperator, timed once Airflow is imported, against the whole command."""
    pair = flat_pair(setup)
    command = keyed(setup, pair, "id")
    python = ["/usr/bin/env", f"AIRFLOW_HOME={setup.out / 'airflow'}", sys.executable]
    task = [*python, "-m", "benchmarks.task", pair.left, pair.right, "id", setup.out / "result"]
    yield [replace(command, command=task), replace(command, name="megadiff's command", target=0.91)]


@workload("flat-no-key", memory=True)
def no_key(setup: Setup) -> Iterator[list[Contender]]:
    """The same rows, as multisets."""
    pair = flat_pair(setup)
    spark = peer("MegaSparkDiff's method", "with_spark.py", pair.left, pair.right, expect=pair.keyless, target=8)
    yield [keyless(setup, pair), spark, except_all(pair, 1.5)]


@workload("flat-all-changed", memory=True)
def all_changed(setup: Setup) -> Iterator[list[Contender]]:
    """The same rows by key, with one column changed in every row."""
    pair = flat_pair(setup, all_changed=True)
    yield [keyed(setup, pair, "id"), diffly(pair, "id", target=1), datacompy(pair, 1)]


@workload("flat-no-key-all-changed", memory=True)
def no_key_all_changed(setup: Setup) -> Iterator[list[Contender]]:
    """The same rows as multisets, with one column changed in every row."""
    pair = flat_pair(setup, all_changed=True)
    yield [keyless(setup, pair), except_all(pair)]
