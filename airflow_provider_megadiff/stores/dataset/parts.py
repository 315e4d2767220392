"""Write staged parts. Any worker may do so any number of times, since only the commit publishes a part."""

import io
import secrets
import time
import zlib
from collections.abc import Generator, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

import pyarrow as pa

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.runtime.batches import BatchCoalescer
from airflow_provider_megadiff.runtime.splits import Split
from airflow_provider_megadiff.stores.dataset.folder import Folder, staged_name
from airflow_provider_megadiff.stores.dataset.formats import Encoder, Write, part_format
from airflow_provider_megadiff.stores.dataset.manifest import DataFile
from airflow_provider_megadiff.stores.sink import SinkWriter, TaskWriter
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.bad_rows import BadRows
from airflow_provider_megadiff.values.row_windows import WindowRun, split_runs
from airflow_provider_megadiff.values.schema import Schema

PART_BYTES = 48 * 2**20
"""A part ends with the batch that takes it past this size. It is written, checked and read in one piece."""


def written_at(part_name: str) -> float:
    """Return when a part was written, in seconds since 1970."""
    return int(part_name.removeprefix("part-")[:16], 16) / 1e9


@dataclass(frozen=True)
class PartWriter(SinkWriter[DataFile]):
    """Encodes batches as the staged parts of one transaction."""

    folder: Folder
    schema: Schema
    encoder: Encoder
    format_name: str
    suffix: str
    """How the names of this writer's parts end."""

    def open(self, origin: Split | None = None) -> "_PartTaskWriter":
        return _PartTaskWriter(self, origin)

    @property
    def needs_document_types(self) -> bool:
        return bool(self.encoder.storage.layouts)

    @property
    def can_reject_rows(self) -> bool:
        return self.encoder.can_refuse_rows

    def check(self, batch: pa.RecordBatch) -> None:
        _check_required(self.schema, batch)
        self.encoder.check(batch)

    def convert(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        return self.encoder.convert(batch)

    def read_back(self, receipts: Sequence[DataFile], sent: Sequence[pa.RecordBatch]) -> Generator[pa.RecordBatch]:
        for part in receipts:
            file = self.folder.path / staged_name(part.name)
            yield from part_format(self.format_name).read(file.read_bytes(), self.encoder.storage, str(file))

    def record_windows(self, receipts: list[DataFile], runs: Iterable[WindowRun]) -> list[DataFile]:
        by_part = split_runs(runs, [part.rows for part in receipts])
        return [replace(part, windows=windows) for part, windows in zip(receipts, by_part, strict=True)]

    def write_empty_part(self) -> DataFile:
        """Stage a part without rows, from which other tools can read the schema."""
        file = io.BytesIO()
        with self.encoder.writing(file):
            pass
        return self.stage(file.getvalue(), rows=0)

    def stage(self, data: bytes, rows: int) -> DataFile:
        """Store an encoded part under its staged name."""
        # The time comes first, so that tools which sort the names read one task's rows in order.
        name = f"part-{time.time_ns():016x}{secrets.token_hex(4)}{self.suffix}"
        self.folder.put(staged_name(name), data)
        return DataFile(name, rows, len(data), zlib.crc32(data))


class _PartTaskWriter(TaskWriter[DataFile]):
    """Writes as many parts as one task's rows need: none, if there is no row."""

    def __init__(self, writer: PartWriter, origin: Split | None) -> None:
        self._writer = writer
        self._origin = origin
        self._coalescer = BatchCoalescer()
        self._parts: list[DataFile] = []
        self._encoding = ExitStack()
        self._encode: Write | None = None
        self._file = io.BytesIO()
        self._rows_in_file = 0

    def write(self, batch: pa.RecordBatch) -> None:
        if batch.num_rows:
            for joined in self._coalescer.add(batch):
                self._add(joined)

    def finish(self) -> list[DataFile]:
        for joined in self._coalescer.rest():
            self._add(joined)
        if self._rows_in_file:
            self._end_part()
        return self._parts

    def close(self) -> None:
        self._encoding.close()

    def _add(self, batch: pa.RecordBatch) -> None:
        if self._encode is None:
            self._encode = self._encoding.enter_context(self._writer.encoder.writing(self._file))
        try:
            _check_required(self._writer.schema, batch)
            self._encode(batch)
        except BadRows as bad:
            row = self._describe_row(int(bad.rows.argmax()))
            raise DataError(f"{self._writer.folder.path} cannot hold {row}: {bad}") from None
        except DataError as error:
            raise DataError(f"{self._writer.folder.path} cannot hold a row: {error}") from None
        self._rows_in_file += batch.num_rows
        if self._file.tell() >= PART_BYTES:
            self._end_part()

    def _end_part(self) -> None:
        self._encoding.close()
        self._parts.append(self._writer.stage(self._file.getvalue(), self._rows_in_file))
        self._encode, self._file, self._rows_in_file = None, io.BytesIO(), 0

    def _describe_row(self, row_in_batch: int) -> str:
        if self._origin is None:
            return "a row"
        rows_before = sum(part.rows for part in self._parts) + self._rows_in_file
        return f"row {rows_before + row_in_batch + 1}, counting from {self._origin.location(0)}"


def _check_required(schema: Schema, batch: pa.RecordBatch) -> None:
    for column, values in zip(schema.columns, batch.columns, strict=True):
        if values.null_count and not column.nullable:
            raise BadRows(~arrays.present(values), column.name, "the value is null, but is required.")
