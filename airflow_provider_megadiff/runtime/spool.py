"""Batches that a source can produce only once, or only in this process, kept so that splits can read them again."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Protocol

import pyarrow as pa

from airflow_provider_megadiff.runtime.spill_cipher import SpillCipher


class StoredBatch(Protocol):
    """A batch that can be loaded any number of times, and sent to workers."""

    def load(self) -> pa.RecordBatch:
        """Return the batch."""


@dataclass(frozen=True)
class HeldBatch:
    """A batch in memory."""

    batch: pa.RecordBatch

    def load(self) -> pa.RecordBatch:
        return self.batch


@dataclass(frozen=True)
class _SpooledBatch:
    file: IO[bytes]
    cipher: SpillCipher
    offset: int
    size: int

    def load(self) -> pa.RecordBatch:
        return self.cipher.decrypt_batch(os.pread(self.file.fileno(), self.size, self.offset))

    def __reduce__(self) -> tuple[object, ...]:
        return HeldBatch, (self.load(),)  # a worker cannot reach the file


class Spool:
    """An encrypted temporary file of batches."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._cipher = SpillCipher()

    def add(self, batch: pa.RecordBatch) -> StoredBatch:
        """Write a batch, and return the way to load it."""
        offset = self._file.tell()
        size = self._file.write(self._cipher.encrypt_batch(batch))
        self._file.flush()
        return _SpooledBatch(self._file, self._cipher, offset, size)


@contextmanager
def open_spool(folder: Path | None) -> Iterator[Spool]:
    """Open a spool in a folder, or else in the system's. Its file has no name, so it ends with the process."""
    with tempfile.TemporaryFile(dir=folder) as file:
        yield Spool(file)
