"""The flat workload, read from Delta tables."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pyarrow.dataset as ds

from benchmarks.data import flat_pair
from benchmarks.flat import keyed
from benchmarks.harness import Contender, Setup, workload


def as_delta(setup: Setup, parquet: Path) -> Path:
    """Return a Delta table with the rows of a Parquet file."""
    from deltalake import write_deltalake

    rows = ds.dataset(parquet).scanner(use_threads=False)
    return setup.data(f"{parquet.stem}-delta", lambda path: write_deltalake(path, rows.to_reader()))


@workload("delta", memory=True)
def delta_tables(setup: Setup) -> Iterator[list[Contender]]:
    """The flat rows as two Delta tables, against the same rows as Parquet files."""
    files = flat_pair(setup)
    tables = replace(files, left=as_delta(setup, files.left), right=as_delta(setup, files.right))
    yield [keyed(setup, tables, "id"), replace(keyed(setup, files, "id"), name="megadiff on Parquet", target=0.77)]
