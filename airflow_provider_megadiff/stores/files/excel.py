"""Read one sheet of each workbook as untyped columns. A sheet is parsed once, when the source is opened."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from airflow_provider_megadiff.errors import DataError, JobError
from airflow_provider_megadiff.formats.excel.table import SheetTable
from airflow_provider_megadiff.formats.excel.workbook import open_workbook
from airflow_provider_megadiff.fs.listing import list_files
from airflow_provider_megadiff.fs.paths import FilePath, locate
from airflow_provider_megadiff.runtime.batches import Batches
from airflow_provider_megadiff.runtime.skipped import merge_skipped
from airflow_provider_megadiff.runtime.spool import Spool, StoredBatch, open_spool
from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.excel import OTHER_WORKBOOKS, ExcelSource
from airflow_provider_megadiff.spec.summary import Skipped, Skips
from airflow_provider_megadiff.stores.base import OpenSource, ScanRequest
from airflow_provider_megadiff.stores.partitions import Partitioning
from airflow_provider_megadiff.values.arrays import Indices
from airflow_provider_megadiff.values.schema import Column, Schema

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Split:
    label: str
    row_numbers: Indices
    batch: StoredBatch

    def read(self) -> Batches:
        yield self.batch.load()

    def location(self, row: int) -> str:
        return f"{self.label}, row {self.row_numbers[row]}"


class _SheetCollector:
    """Gathers the sheets of a source. The first gives the columns, and the others may have them in any order."""

    def __init__(self, source: ExcelSource, partitioning: Partitioning, spool: Spool) -> None:
        self._source, self._partitioning, self._spool = source, partitioning, spool
        self._names: Sequence[str] = ()
        self._typed_numbers = set(partitioning.names)
        self._splits: list[_Split] = []
        self._skipped: Skips = {}

    def add(self, path: FilePath) -> None:
        partition = self._partitioning.read(path)
        with open_workbook(path) as workbook:
            table = SheetTable(workbook, self._source)
            names = list(dict.fromkeys([*table.names, *self._partitioning.names]))
            self._names = self._names or names
            if set(names) != set(self._names):
                raise DataError(f"{table.label} has other columns than the source's first file. Use a narrower glob.")
            for rows in table.read():
                cells = dict(zip(table.names, rows.batch.columns, strict=True))
                batch = pa.record_batch(self._partitioning.add_columns(cells, partition, path)).select(self._names)
                self._splits.append(_Split(table.label, np.array(rows.numbers), self._spool.add(batch)))
        if table.title_rows:
            _log.warning("%s has a title, which is skipped. If it is not one, set 'skip_rows'.", table.label)
        counts = {"title_line": table.title_rows, "only_separators": table.empty_rows}
        skipped = {cause: Skipped(rows=count) for cause, count in counts.items() if count}
        self._skipped = merge_skipped([self._skipped, skipped])
        self._typed_numbers |= table.typed_numbers

    def finish(self, label: str) -> OpenSource:
        # We write numeric cells with a point. Text such as 1.234, which a person typed, could mean either number.
        columns = (Column.untyped(name, None if name in self._typed_numbers else ".") for name in self._names)
        rows = sum(len(split.row_numbers) for split in self._splits)
        return OpenSource(label, Schema(tuple(columns)), self._splits, rows, skipped=self._skipped)


@contextmanager
def open_source(source: ExcelSource, resolve: Resolver, request: ScanRequest) -> Iterator[OpenSource]:
    """Read the sheets into a spool, with a split for each batch of their rows."""
    root = locate(source.path, source.conn_id, resolve)
    listing = list_files(root, (*source.extensions, *OTHER_WORKBOOKS), source.exclude)
    if other := next((path for path in listing.files if path.extension in OTHER_WORKBOOKS), None):
        raise JobError(f"{other} is a kind of workbook that cannot be read. Save it as .xlsx, or list it in 'exclude'.")
    partitioning = Partitioning.find(listing, source)
    with open_spool(request.temp_folder) as spool:
        collector = _SheetCollector(source, partitioning, spool)
        for path in listing.files:
            collector.add(path)
        label = str(root) if source.sheet is None else f"{root} (sheet {source.sheet})"
        opened = replace(collector.finish(label), assumes_header="header" not in source.model_fields_set)
        yield opened.with_listing(listing)
