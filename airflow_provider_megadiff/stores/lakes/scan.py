"""Read the live Parquet files of a table's snapshot as splits, in the table's schema and without deleted rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
import pyarrow as pa

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.formats.parquet.file import Footer, ParquetReader, RowGroup, plan_readers, read_footer
from airflow_provider_megadiff.fs.byte_ranges import group_into_splits
from airflow_provider_megadiff.fs.paths import FilePath
from airflow_provider_megadiff.runtime.batches import Batches, coalesce
from airflow_provider_megadiff.spec.summary import Origin
from airflow_provider_megadiff.stores.base import OpenSource, ScanRequest, describe_files
from airflow_provider_megadiff.stores.lakes.deletes import Deletes
from airflow_provider_megadiff.stores.lakes.fields import Constants, Field, Projection, project
from airflow_provider_megadiff.stores.typed_files import map_files
from airflow_provider_megadiff.values.arrays import Indices
from airflow_provider_megadiff.values.tables import schema_of


@dataclass(frozen=True)
class DataFile:
    """A live file, as the table's metadata describes it."""

    path: FilePath
    rows: int | None
    """How many rows it stores, deleted ones included, if the metadata says."""
    partition: Constants
    deletes: Sequence[Deletes] = ()


@dataclass(frozen=True, eq=False)
class _FileScan:
    reader: ParquetReader
    columns: Sequence[Projection]
    deletes: Sequence[Deletes]

    def find_deleted(self, groups: Sequence[RowGroup]) -> Indices:
        """Return the sorted positions of the deleted rows in adjacent row groups."""
        rows = range(groups[0].first_row, groups[-1].first_row + groups[-1].rows)
        found = [deletes.find_positions(rows) for deletes in self.deletes]
        return np.unique(np.concatenate(found)) if found else np.empty(0, np.int64)

    def read(self, groups: Sequence[RowGroup], schema: pa.Schema) -> Batches:
        deleted = self.find_deleted(groups)
        for first_row, batch in self.reader.read(groups):
            projected = self._project(batch, schema)
            start, end = np.searchsorted(deleted, [first_row, first_row + batch.num_rows])
            if start == end:
                yield projected
            elif end - start < batch.num_rows:
                is_live = np.ones(batch.num_rows, np.bool_)
                is_live[deleted[start:end] - first_row] = False
                yield projected.filter(is_live)

    def _project(self, batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
        stored = dict(zip(batch.schema.names, batch.columns, strict=True))
        try:
            return pa.record_batch([column.take_from(stored, batch.num_rows) for column in self.columns], schema)
        except pa.ArrowInvalid:  # its message quotes the value
            raise DataError(
                f"{self.reader.path} holds a value that its column's type in the table cannot hold exactly. "
                "Repair the table, or read the file as Parquet."
            ) from None


@dataclass(frozen=True)
class _Split:
    schema: pa.Schema
    groups: Sequence[tuple[_FileScan, RowGroup]]

    def read(self) -> Batches:
        return coalesce(batch for file, groups in self._by_file() for batch in file.read(groups, self.schema))

    def location(self, row: int) -> str:
        for file, groups in self._by_file():
            deleted = file.find_deleted(groups) - groups[0].first_row
            live = sum(group.rows for group in groups) - len(deleted)
            if row < live:
                live_before_deleted = deleted - np.arange(len(deleted))
                position = groups[0].first_row + row + np.searchsorted(live_before_deleted, row, "right")
                return f"{file.reader.path}, row {position + 1}"
            row -= live
        raise IndexError("the split has fewer rows")

    def _by_file(self) -> list[tuple[_FileScan, list[RowGroup]]]:
        return [(file, [group for _, group in pairs]) for file, pairs in groupby(self.groups, lambda pair: pair[0])]


def pin_file(path: FilePath) -> FilePath:
    """Return a file that a table's metadata names, pinned so that its removal during the job is an error."""
    entry = path.find_entry()
    if entry is None:
        raise DataError(
            f"{path} is missing, though the table's metadata names it. If it was vacuumed or expired, read a later "
            "version of the table. Otherwise restore the file."
        )
    return entry.path.pin()


def plan_scan(
    label: str, fields: Sequence[Field], files: Sequence[DataFile], request: ScanRequest, version: Origin
) -> OpenSource:
    """Read the footer of each file, and plan splits of whole row groups that read only the requested columns."""
    schema = schema_of(pa.schema(Field.struct(fields).type), label)
    selected = request.narrow(schema)
    names = set(selected.names)
    footers = map_files(_read_footer, [file.path for file in files]) if files else []
    groups = []
    for file, footer, reader in zip(files, footers, plan_readers(footers), strict=True):
        projections = zip(fields, _project_file(fields, file, footer), strict=True)
        columns = [projection for field, projection in projections if field.name in names]
        stored_names = {column.stored_name for column in columns if column.stored_name is not None}
        scan = _FileScan(reader.select(stored_names), columns, file.deletes)
        groups += [(scan, group) for group in footer.row_groups]
    splits = [_Split(selected.arrow, some) for some in group_into_splits(groups, lambda pair: pair[1].size)]
    rows = None if any(file.deletes for file in files) else sum(group.rows for _, group in groups)
    origin = describe_files([file.path for file in files]).model_copy(update=version.model_dump(exclude_none=True))
    return OpenSource(label, schema, splits, rows, origin=origin)


def _read_footer(path: FilePath) -> Footer:
    footer = read_footer(pin_file(path))
    return replace(footer, decoder=replace(footer.decoder, pandas=None))  # the table's schema overrules a frame's


def _project_file(fields: Sequence[Field], file: DataFile, footer: Footer) -> Sequence[Projection]:
    """Check that a file is the one that the metadata describes, and find the table's columns in it."""
    rows = sum(group.rows for group in footer.row_groups)
    if file.rows not in (None, rows):
        raise DataError(f"{file.path} has {rows:,} rows, but the table's metadata says {file.rows:,}. Restore it.")
    try:
        columns = project(fields, list(footer.arrow), file.partition)
    except DataError as error:
        raise DataError(f"{file.path}: {error}. Repair the table.") from None
    if all(column.stored_name is None for column in columns):
        raise DataError(
            f"{file.path} has none of the table's columns, by field id or by name, so its rows would be all null. "
            "Repair the table."
        )
    return columns
