"""Workloads on shapes of data that are often slow. A peer without a target runs only for comparison."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.data import (
    CHANGED,
    Pair,
    copy,
    document_pair,
    flat_rows,
    ids,
    order,
    quoted,
    random_below,
)
from benchmarks.flat import diffly, except_all, keyed
from benchmarks.harness import Contender, Setup, workload
from benchmarks.nested import script


def _pair(setup: Setup, name: str, rows: int, query: Callable[[str | None], str]) -> Pair:
    left = setup.data(f"{name}-left.parquet", partial(copy, query(None)))
    return Pair.planted(left, setup.data(f"{name}-right.parquet", partial(copy, query(CHANGED))), rows)


def _flat_with(setup: Setup, name: str, columns: str) -> Pair:
    rows = setup.size(1_000_000)
    return _pair(setup, name, rows, lambda changed: f"SELECT {columns} FROM ({flat_rows(rows, changed)})")


def _wide_pair(setup: Setup) -> Pair:
    rows, forms = setup.size(100_000), ("{}", "{} / 100", "'v' || {}")
    others = ", ".join(f"{forms[n % 3].format(random_below(10**6, n))} AS c{n}" for n in range(2, 500))

    def query(changed: str | None) -> str:
        side = ids(rows, shuffled=bool(changed), missing=bool(changed))
        return f"SELECT id, {changed or 'false'} AS c1, {others} FROM {side}"

    return _pair(setup, "wide", rows, query)


@workload("wide")
def wide(setup: Setup) -> Iterator[list[Contender]]:
    """100,000 rows of 500 columns: integers, doubles and strings."""
    pair = _wide_pair(setup)
    yield [keyed(setup, pair, "id"), diffly(pair, "id", target=2)]


@workload("wide-fields")
def wide_fields(setup: Setup) -> Iterator[list[Contender]]:
    """The same rows with 5 of their columns in `fields`, against the job on all columns."""
    whole, fields = keyed(setup, _wide_pair(setup), "id"), ["id", "c1", "c2", "c3", "c4"]
    narrow = replace(
        whole, command=[*whole.command, "--fields", ",".join(fields)], expect={**whole.expect, "columns": fields}
    )
    yield [narrow, replace(whole, name="megadiff on all columns", target=5)]


@workload("small-files")
def small_files(setup: Setup) -> Iterator[list[Contender]]:
    """1M rows, in 10,000 Parquet files on each side."""

    def scatter(whole: Path, folder: Path) -> None:
        folder.mkdir()
        for number, batch in enumerate(pq.ParquetFile(whole).iter_batches(100)):
            with pq.ParquetWriter(folder / f"{number:06}.parquet", batch.schema) as writer:
                writer.write(batch)

    pair = _flat_with(setup, "small", "*")
    left, right = (setup.data(whole.stem, partial(scatter, whole)) for whole in (pair.left, pair.right))
    pair = Pair.planted(left, right, pair.rows)
    yield [keyed(setup, pair, "id"), diffly(pair, "id")]


@workload("string-key")
def string_key(setup: Setup) -> Iterator[list[Contender]]:
    """1M rows by a key of 32 characters."""
    pair = _flat_with(setup, "string-key", "* REPLACE (md5(id::VARCHAR) AS id)")
    yield [keyed(setup, pair, "id"), diffly(pair, "id")]


@workload("composite-key")
def composite_key(setup: Setup) -> Iterator[list[Contender]]:
    """1M rows by a key of a string, a date and an integer."""
    pair = _flat_with(setup, "composite-key", "'shop-' || id % 997 AS shop, * REPLACE (id // 997 AS id)")
    yield [keyed(setup, pair, "shop", "day", "id"), diffly(pair, "shop", "day", "id")]


@workload("repeated-key")
def repeated_key(setup: Setup) -> Iterator[list[Contender]]:
    """1M rows that all have one key. The peer does not pair them."""
    pair = _flat_with(setup, "repeated-key", "1 AS batch, *")
    yield [keyed(setup, pair, "batch"), except_all(pair, 1.2)]


@workload("long-floats")
def long_floats(setup: Setup) -> Iterator[list[Contender]]:
    """500,000 documents, each with floats of 17 digits, one of them with an exponent."""
    floats = {"latitude": f"{random_below(2**53, 20)} / 1e14", "error": f"{random_below(2**53, 21)} / 1e22"}
    pair = document_pair(setup, "long-floats", 500_000, lambda changed: order(changed) | floats)
    yield [keyed(setup, pair, "id"), script(pair, 3)]


@workload("large-documents")
def large_documents(setup: Setup) -> Iterator[list[Contender]]:
    """300 documents of 400 KB, each with a list of 7,500 maps."""
    event = f"""'{{"n": ' || n || ', "by": ' || {quoted("md5((id * n)::VARCHAR)")} || '}}'"""
    events = {"events": f"'[' || array_to_string([{event} FOR n IN range(7500)], ', ') || ']'"}
    pair = document_pair(setup, "large-documents", 300, lambda changed: order(changed) | events)
    yield [keyed(setup, pair, "id"), script(pair, 3)]
