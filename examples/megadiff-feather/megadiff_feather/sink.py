"""Replace a Feather file. Each task stages a file of its own, and the commit joins them and renames the result."""

import os
import shutil
import uuid
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from airflow_provider_megadiff.sdk import (
    ColumnKind,
    DataError,
    Draft,
    JobError,
    Monitor,
    Overlap,
    Resolver,
    Schema,
    SinkWriter,
    Source,
    Split,
    TaskWriter,
    Transaction,
)
from megadiff_feather.source import open_file
from megadiff_feather.spec import FeatherSink


@dataclass(frozen=True)
class StagedFile:
    """The receipt for one task's rows."""

    path: str
    rows: int


class FileWriter(TaskWriter[StagedFile]):
    def __init__(self, path: str, schema: pa.Schema) -> None:
        self._path, self._schema, self._rows = path, schema, 0
        self._file = pa.OSFile(path, "wb")
        self._writer = pa.ipc.new_file(self._file, schema)

    def write(self, batch: pa.RecordBatch) -> None:
        self._writer.write_batch(batch.cast(self._schema))
        self._rows += batch.num_rows

    def finish(self) -> list[StagedFile]:
        self._writer.close()
        return [StagedFile(self._path, self._rows)]

    def close(self) -> None:
        self._file.close()


@dataclass(frozen=True)
class StagingWriter(SinkWriter[StagedFile]):
    folder: Path
    schema: pa.Schema

    def open(self, origin: Split | None = None) -> FileWriter:
        return FileWriter(str(self.folder / uuid.uuid4().hex), self.schema)  # a task may run twice


class FeatherTransaction(Transaction[StagedFile]):
    def __init__(self, sink: FeatherSink, resolve: Resolver) -> None:
        self.label = sink.label
        self._sink = sink
        self._path = Path(sink.path).resolve()
        self._staging = self._path.with_name(f".{self._path.name}.{uuid.uuid4().hex}")

    def prepare(self, schema: Schema, document_types: object = None) -> StagingWriter:
        if any(column.encrypted or column.protected for column in schema.columns):
            raise JobError(f"{self.label} cannot record which fields are protected. Write them to a dataset.")
        self._schema = pa.schema(
            (column.name, pa.json_() if column.kind is ColumnKind.DOCUMENT else column.type)
            for column in schema.columns
        )
        self._staging.mkdir(parents=True, exist_ok=True)
        return StagingWriter(self._staging, self._schema)

    def overlap_with(self, source: Source) -> Overlap:
        own = source.location and Path(source.location).resolve()
        return Overlap.MIXED if own in (self._path, *self._path.parents) else Overlap.NONE

    def check(self, draft: Draft[StagedFile]) -> None:
        if not draft.rows and not self._sink.allow_empty and self._path.exists():
            raise DataError(f"The job has no rows, and would empty {self.label}. If that is right, set 'allow_empty'.")

    def commit(self, draft: Draft[StagedFile], monitor: Monitor | None = None) -> None:
        self.check(draft)
        joined = self._staging / "joined"
        with pa.ipc.new_file(str(joined), self._schema) as writer:
            for receipt in draft.receipts:  # only these: a failed attempt may have left other files
                with open_file(receipt.path) as reader:
                    writer.write_table(reader.read_all())
        if monitor:
            monitor.check()
        os.replace(joined, self._path)
        self.abort()

    def abort(self) -> None:
        shutil.rmtree(self._staging, ignore_errors=True)
