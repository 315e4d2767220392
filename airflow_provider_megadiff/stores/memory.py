"""Arrow tables and data frames as sources."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import accumulate

import pyarrow as pa

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.formats.pandas.metadata import PandasMetadata
from airflow_provider_megadiff.runtime.batches import BATCH_ROWS, Batches
from airflow_provider_megadiff.runtime.splits import Split
from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.sources import ArrowSource
from airflow_provider_megadiff.stores.base import OpenSource, ScanRequest
from airflow_provider_megadiff.values.json.from_arrow import render
from airflow_provider_megadiff.values.json.unions import needs_marks, render_marked
from airflow_provider_megadiff.values.nested import empty_batch
from airflow_provider_megadiff.values.schema import Schema
from airflow_provider_megadiff.values.tables import check_names, plain_batch, schema_of


@dataclass(frozen=True)
class _BatchSplit:
    label: str
    schema: Schema
    batch: pa.RecordBatch
    first: int
    marked: bool = False

    def read(self) -> Batches:
        yield plain_batch(self.batch, self.schema, render_marked if self.marked else render)

    def location(self, row: int) -> str:
        return f"{self.label}, row {self.first + row + 1}"


def _with_marks(split: Split) -> Split:
    return replace(split, marked=True) if isinstance(split, _BatchSplit) else split


def _to_table(data: object, label: str) -> pa.Table:
    pandas = sys.modules.get("pandas")  # if the data is a pandas frame, pandas is already imported
    if pandas and isinstance(data, pandas.DataFrame):
        from airflow_provider_megadiff.formats.pandas.frames import frame_to_table

        table = frame_to_table(data, label)
    else:
        try:
            table = pa.RecordBatchReader.from_stream(data).read_all()
        except (pa.ArrowException, TypeError):
            raise DataError(f"The {label} cannot be read as an Arrow table. Give each column one type.") from None
    check_names(table.column_names, label)
    if (metadata := PandasMetadata.of(table.schema, table.num_rows)) is None:
        return table
    batches = table.to_batches() or [empty_batch(table.schema)]
    return pa.Table.from_batches(map(metadata.restore, batches, accumulate(map(len, batches), initial=0)))


@contextmanager
def open_source(source: ArrowSource, resolve: Resolver, request: ScanRequest) -> Iterator[OpenSource]:
    """Open a table or frame, with a split for each batch of its rows."""
    label = source.label
    table = _to_table(source.data, label)
    schema = schema_of(table.schema, label)
    splits, first = [], 0
    for batch in table.to_batches(BATCH_ROWS):
        splits.append(_BatchSplit(label, schema, batch, first))
        first += batch.num_rows
    yield OpenSource(label, schema, splits, table.num_rows, with_marks=_with_marks if needs_marks(schema) else None)
