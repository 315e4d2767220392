"""Plan Parquet files as splits of whole row groups."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from itertools import groupby

import pyarrow as pa

from airflow_provider_megadiff.formats.parquet.file import ParquetReader, RowGroup, plan_readers, read_footer
from airflow_provider_megadiff.fs.byte_ranges import group_into_splits
from airflow_provider_megadiff.fs.paths import locate
from airflow_provider_megadiff.runtime.batches import Batches, coalesce
from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.files import ParquetSource
from airflow_provider_megadiff.stores.base import OpenSource, ScanRequest
from airflow_provider_megadiff.stores.dataset.source import datasets_or_files
from airflow_provider_megadiff.stores.partitions import Partitioning
from airflow_provider_megadiff.stores.typed_files import TypedFile, map_files, union_file_schemas
from airflow_provider_megadiff.values.schema import ColumnKind, Schema


@dataclass(frozen=True, eq=False)
class _File(TypedFile):
    reader: ParquetReader

    def select(self, names: set[str]) -> "_File":
        """Return the file with only these columns, whether it stores them or its folders give them."""
        reader = self.reader.select(names)
        partition = {name: text for name, text in self.partition.items() if name in names}
        return _File(self.path, reader.schema, partition, reader)


@dataclass(frozen=True)
class _Split:
    schema: Schema
    groups: Sequence[tuple[_File, RowGroup]]

    def read(self) -> Batches:
        return coalesce(self._read_files())

    def _read_files(self) -> Batches:
        arrow = self.schema.arrow
        layout = arrow.names, arrow.types
        all_typed = all(column.kind is ColumnKind.TYPED for column in self.schema.columns)
        for _, pairs in groupby(self.groups, lambda pair: pair[0].path):
            files, groups = zip(*pairs, strict=True)
            file = files[0]
            for _, batch in file.reader.read(groups):
                # Most batches need no conversion, and with many small files it pays to check for that.
                has_same_columns = (batch.schema.names, batch.schema.types) == layout
                if all_typed and has_same_columns and not file.partition:
                    yield pa.record_batch(batch.columns, arrow)
                else:
                    yield file.in_schema(batch, self.schema)

    def location(self, row: int) -> str:
        for file, group in self.groups:
            if row < group.rows:
                return f"{file.path}, row {group.first_row + row + 1}"
            row -= group.rows
        raise IndexError("the split has fewer rows")


def open_source(source: ParquetSource, resolve: Resolver, request: ScanRequest) -> AbstractContextManager[OpenSource]:
    """Read the footer of each file, and plan splits that read only the requested columns."""
    root = locate(source.path, source.conn_id, resolve)
    found = datasets_or_files(root, source.extensions, source, request)
    if isinstance(found, OpenSource):
        return nullcontext(found)
    partitioning = Partitioning.find(found, source)
    footers = map_files(read_footer, found.files)
    readers = plan_readers(footers, source.int96_unit)
    files = [_File(reader.path, reader.schema, partitioning.read(reader.path), reader) for reader in readers]
    full_schema = union_file_schemas(files)
    schema = request.narrow(full_schema)
    if len(schema.columns) < len(full_schema.columns):
        names = set(schema.names)
        files = [file.select(names) for file in files]
    groups = [(file, group) for file, footer in zip(files, footers, strict=True) for group in footer.row_groups]
    splits = [_Split(schema, some) for some in group_into_splits(groups, lambda pair: pair[1].size)]
    rows = sum(group.rows for _, group in groups)
    return nullcontext(OpenSource(str(root), full_schema, splits, rows, count=lambda: rows).with_listing(found))
