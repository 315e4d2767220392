"""Writing staged parts, which any worker may do, any number of times: only the commit publishes a part."""

import io
import secrets
import time
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain

import pyarrow as pa

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.runtime.batches import coalesce
from airflow_provider_megadiff.runtime.splits import Split
from airflow_provider_megadiff.stores.dataset.folder import Folder, staged_name
from airflow_provider_megadiff.stores.dataset.formats import Encoder, Write
from airflow_provider_megadiff.stores.dataset.manifest import DataFile
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.bad_rows import BadRows
from airflow_provider_megadiff.values.schema import Schema

PART_BYTES = 48 * 2**20
"""A part ends with the batch that takes it past this size. It is written, checked and read in one piece."""


def written_at(part_name: str) -> float:
    """Return when a part was written, in seconds since 1970."""
    return int(part_name.removeprefix("part-")[:16], 16) / 1e9


@dataclass(frozen=True)
class PartWriter:
    """Encodes batches as staged parts. Sent to workers."""

    folder: Folder
    schema: Schema
    encoder: Encoder
    suffix: str
    """How the names of this writer's parts end."""

    @property
    def needs_shapes(self) -> bool:
        """Whether it stores documents as typed values, and so must be prepared with shapes that cover every row."""
        return bool(self.encoder.storage.layouts)

    def write(self, batches: Iterable[pa.RecordBatch], origin: Split | None = None) -> list[DataFile]:
        """Write as many parts as the rows need: none, if there is no row. `origin` is named in messages."""
        pending = coalesce(batch for batch in batches if batch.num_rows)
        parts: list[DataFile] = []
        for first in pending:
            parts.append(self.write_one(chain([first], pending), origin, sum(part.rows for part in parts)))
        return parts

    def write_one(self, batches: Iterable[pa.RecordBatch], origin: Split | None = None, before: int = 0) -> DataFile:
        """Take batches until the part is full."""
        file, rows = io.BytesIO(), 0
        with self.encoder.writing(file) as write:
            for batch in batches:
                self._add(write, batch, origin, before + rows)
                rows += batch.num_rows
                if file.tell() >= PART_BYTES:
                    break
        data = file.getvalue()
        # The time comes first, so that tools which sort the names read one task's rows in order.
        name = f"part-{time.time_ns():016x}{secrets.token_hex(4)}{self.suffix}"
        self.folder.put(staged_name(name), data)
        return DataFile(name, rows, len(data), zlib.crc32(data))

    def check(self, batch: pa.RecordBatch) -> None:
        """Raise `BadRows` for rows that the schema refuses, so that a job can set them aside first."""
        self._check_required(batch)
        self.encoder.check(batch)

    def _check_required(self, batch: pa.RecordBatch) -> None:
        for column, values in zip(self.schema.columns, batch.columns, strict=True):
            if values.null_count and not column.nullable:
                raise BadRows(~arrays.present(values), column.name, "the value is null, but is required.")

    def _add(self, write: Write, batch: pa.RecordBatch, origin: Split | None, before: int) -> None:
        try:
            self._check_required(batch)
            write(batch)
        except BadRows as bad:
            row = (
                f"row {before + int(bad.rows.argmax()) + 1}, counting from {origin.location(0)}" if origin else "a row"
            )
            raise DataError(f"{self.folder.path} cannot hold {row}: {bad}") from None
        except DataError as error:
            raise DataError(f"{self.folder.path} cannot hold a row: {error}") from None
