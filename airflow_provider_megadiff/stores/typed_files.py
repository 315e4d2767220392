"""Read files that each declare their own columns, as Parquet and Avro files do, as one table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import pyarrow as pa

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.fs.paths import FilePath
from airflow_provider_megadiff.runtime.concurrency import map_at_once
from airflow_provider_megadiff.stores.partitions import Partition, check_agreement, fill_column, repeat_text
from airflow_provider_megadiff.values.schema import Column, Schema
from airflow_provider_megadiff.values.tables import plain_batch
from airflow_provider_megadiff.values.union import conform, union_schemas

T = TypeVar("T")


@dataclass(frozen=True)
class TypedFile:
    """A file with its own schema."""

    path: FilePath
    schema: Schema
    partition: Partition
    """The values that its folders' names give."""

    def in_schema(self, batch: pa.RecordBatch, schema: Schema) -> pa.RecordBatch:
        """Convert one of this file's batches to the schema of all the files."""
        try:
            batch = plain_batch(batch, self.schema)
        except DataError as error:
            raise DataError(f"{self.path}: {error}.") from None
        return self.widen(batch, schema)

    def widen(self, batch: pa.RecordBatch, schema: Schema) -> pa.RecordBatch:
        """Bring a batch of plain values into the schema of all the files, with the values that folder names give."""
        for name, text in self.partition.items():
            if name in batch.schema.names:
                check_agreement(self.schema[name], batch[name], repeat_text(text, batch.num_rows), lambda _: self.path)
            else:
                batch = batch.append_column(name, fill_column(schema[name], text, batch.num_rows, self.path))
        return conform(batch, schema.columns, str(self.path))


def map_files(read: Callable[[FilePath], T], paths: Sequence[FilePath]) -> list[T]:
    """Call `read` on each file. Remote files are read several at a time, since that is mostly waiting."""
    return list(map(read, paths)) if paths[0].is_local else map_at_once(read, paths)


def union_file_schemas(files: Sequence[TypedFile]) -> Schema:
    """Return the union of the files' schemas, followed by the columns that only folder names hold."""
    distinct = {id(file.schema): file for file in files}.values()
    schema = union_schemas([(str(file.path), file.schema) for file in distinct])
    known = set(schema.names)
    folders = dict.fromkeys(name for file in files for name in file.partition if name not in known)
    return replace(schema, columns=(*schema.columns, *map(Column.untyped, folders)))
