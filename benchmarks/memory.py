"""Workloads on inputs that take far more memory than their size suggests. Each is ingested, and then compared."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.data import Pair, copy, ids, random_below
from benchmarks.flat import keyed
from benchmarks.harness import Contender, Setup, workload

_SHORT_ROWS = 17_000


def _contenders(setup: Setup, pair: Pair) -> list[Contender]:
    source = {"type": "parquet" if pair.left.suffix == ".parquet" else "json", "path": pair.left.name}
    job = pair.left.with_name(f"{pair.left.stem}-ingest.json")
    job.write_text(json.dumps({"source": source, "sink": {"type": "parquet", "path": str(setup.out)}}))
    ingest = setup.megadiff("ingest", job, expect={"rows_written": pair.rows})
    return [replace(ingest, name="megadiff ingest"), replace(keyed(setup, pair, "id"), name="megadiff compare")]


def _write_sides(setup: Setup, name: str, write: Callable[[bool, Path], None]) -> tuple[Path, Path]:
    """Write both sides. `write` is told whether it writes the right one."""
    return setup.data(f"left-{name}", partial(write, False)), setup.data(f"right-{name}", partial(write, True))


def _jumping_strings(setup: Setup, name: str, long_rows: int, length: int, distinct: int) -> Pair:
    """Write one row group of one-letter strings and then long ones, of which `distinct` differ from each other."""
    short_rows = setup.size(_SHORT_ROWS)
    rows = short_rows + long_rows

    def write(is_right: bool, path: Path) -> None:
        texts = pa.array(["a", *(f"{number:08}".ljust(length, "x") for number in range(distinct))])
        codes = np.concatenate([np.zeros(short_rows, np.int32), 1 + np.arange(long_rows, dtype=np.int32) % distinct])
        text = pa.DictionaryArray.from_arrays(codes, texts)
        numbers = np.arange(rows)
        table = pa.table({"id": numbers, "flag": is_right & (numbers % 1000 == 7), "text": text})
        if distinct == long_rows:
            table = table.set_column(2, "text", text.dictionary_decode())
        pq.write_table(table, path, store_schema=False)

    return Pair.planted(*_write_sides(setup, f"{name}.parquet", write), rows, missing=False)


@workload("dictionary", bounded=True, timed=False)
def dictionary(setup: Setup) -> Iterator[list[Contender]]:
    """A small Parquet file: 17,000 one-letter strings, then 3,000 of 500 KB from a dictionary."""
    yield _contenders(setup, _jumping_strings(setup, "dictionary", setup.size(3000), 500_000, distinct=1))


@workload("long-strings", bounded=True, timed=False)
def long_strings(setup: Setup) -> Iterator[list[Contender]]:
    """17,000 one-letter strings, then 4,000 of 100 KB that all differ, in Parquet."""
    long_rows = setup.size(4000)
    yield _contenders(setup, _jumping_strings(setup, "long-strings", long_rows, 100_000, distinct=long_rows))


@workload("deep-documents", bounded=True, timed=False)
def deep_documents(setup: Setup) -> Iterator[list[Contender]]:
    """5,000 documents 95 levels deep, with one leaf changed in each."""
    rows, level = setup.size(5000), '{"name": "one of many levels", "child": '

    def write(is_right: bool, path: Path) -> None:
        with path.open("w") as file:
            for row in range(rows):
                file.write(f'{{"id": {row}, "child": {level * 94}{row + is_right}{"}" * 95}\n')

    sides = _write_sides(setup, "deep-documents.jsonl", write)
    yield _contenders(setup, Pair.planted(*sides, rows, all_changed=True, missing=False))


@workload("changed-lists", bounded=True, timed=False)
def changed_lists(setup: Setup) -> Iterator[list[Contender]]:
    """100,000 lists of 200 integers in Parquet, with every integer changed."""
    rows = setup.size(100_000)

    def write(is_right: bool, path: Path) -> None:
        start = f"{random_below(1000, 1)} + {int(is_right)}"
        copy(f"SELECT id, range({start}, {start} + 200) AS numbers FROM {ids(rows)}", path)

    sides = _write_sides(setup, "changed-lists.parquet", write)
    yield _contenders(setup, Pair.planted(*sides, rows, all_changed=True, missing=False))
