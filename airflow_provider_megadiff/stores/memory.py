"""Arrow tables and data frames as sources."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import accumulate
from weakref import WeakSet

import pyarrow as pa

from airflow_provider_megadiff.errors import DataError, JobError
from airflow_provider_megadiff.formats import polars_frames
from airflow_provider_megadiff.formats.pandas.metadata import PandasMetadata
from airflow_provider_megadiff.runtime.batches import BATCH_ROWS, Batches, cut
from airflow_provider_megadiff.runtime.splits import Split
from airflow_provider_megadiff.runtime.spool import HeldBatch, StoredBatch
from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.objects import ArrowSource
from airflow_provider_megadiff.stores.base import FULL_SCAN, OpenSource, ScanRequest
from airflow_provider_megadiff.values.json.from_arrow import render
from airflow_provider_megadiff.values.json.unions import needs_marks, render_marked
from airflow_provider_megadiff.values.nested import empty_batch
from airflow_provider_megadiff.values.schema import Schema
from airflow_provider_megadiff.values.tables import check_names, plain_batch, schema_of

_used_readers: WeakSet[pa.RecordBatchReader] = WeakSet()


@dataclass(frozen=True)
class _BatchSplit:
    label: str
    schema: Schema
    batch: StoredBatch
    first: int
    marked: bool = False

    def read(self) -> Batches:
        for batch in cut([self.batch.load()]):  # before its dictionaries are decoded
            yield plain_batch(batch, self.schema, render_marked if self.marked else render)

    def location(self, row: int) -> str:
        return f"{self.label}, row {self.first + row + 1}"


def _with_marks(split: Split) -> Split:
    return replace(split, marked=True) if isinstance(split, _BatchSplit) else split


def _to_table(data: object, label: str) -> pa.Table:
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")  # a frame's library is already imported
    if pandas and isinstance(data, pandas.DataFrame):
        from airflow_provider_megadiff.formats.pandas.frames import frame_to_table

        return frame_to_table(data, label)
    if polars and isinstance(data, polars.DataFrame):
        polars_frames.check_types(data.schema, label)
    if isinstance(data, pa.RecordBatchReader):
        if data in _used_readers:
            raise JobError(f"The {label} has been read already, so it has no rows left. Pass a new one, or a table.")
        _used_readers.add(data)
    try:
        return pa.RecordBatchReader.from_stream(data).read_all()
    except (pa.ArrowException, TypeError):
        raise DataError(f"The {label} cannot be read as an Arrow table. Give each column one type.") from None


def _restore_pandas_columns(table: pa.Table) -> pa.Table:
    if (metadata := PandasMetadata.of(table.schema, table.num_rows)) is None:
        return table
    batches = table.to_batches() or [empty_batch(table.schema)]
    return pa.Table.from_batches(map(metadata.restore, batches, accumulate(map(len, batches), initial=0)))


def plan_batches(
    label: str,
    arrow: pa.Schema,
    batches: Iterable[pa.RecordBatch],
    store: Callable[[pa.RecordBatch], StoredBatch],
    request: ScanRequest = FULL_SCAN,
) -> OpenSource:
    """Make a split of each batch, with the requested columns. `store` keeps a batch until its split is read."""
    schema = schema_of(arrow, label)
    needed, splits, first = request.narrow(schema), [], 0
    for batch in batches:
        splits.append(_BatchSplit(label, needed, store(batch.select(needed.names)), first))
        first += batch.num_rows
    return OpenSource(label, schema, splits, first, with_marks=_with_marks if needs_marks(schema) else None)


@contextmanager
def open_source(source: ArrowSource, resolve: Resolver, request: ScanRequest) -> Iterator[OpenSource]:
    """Open a table or frame, with a split for each batch of its rows."""
    table = _to_table(source.data, source.label)
    check_names(table.column_names, source.label)
    table = _restore_pandas_columns(table)
    yield plan_batches(source.label, table.schema, table.to_batches(BATCH_ROWS), HeldBatch)
