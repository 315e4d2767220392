"""Batches set aside during a run: in memory while there is room, and then in encrypted files."""

import os
import tempfile
import threading

import pyarrow as pa

from airflow_provider_megadiff.runtime.batches import Batches
from airflow_provider_megadiff.runtime.workspace import Workspace


class SpillBuffer:
    """Batches in order, to be read any number of times. They may differ in schema."""

    def __init__(self, workspace: Workspace) -> None:
        self.bytes = 0
        self._workspace = workspace
        self._held: list[pa.RecordBatch] = []
        self._reserved = 0
        self._file: str | None = None
        self._sizes: list[int] = []
        self._lock = threading.Lock()

    def hold(self, batch: pa.RecordBatch) -> None:
        """Add a batch that stays in memory on the caller's own account."""
        with self._lock:
            self.bytes += batch.nbytes
            self._held.append(batch)

    def add(self, batch: pa.RecordBatch) -> None:
        if self._file is None and self._workspace.reserve(size := batch.get_total_buffer_size()):
            self._reserved += size
            self.hold(batch)
        else:
            self.write(batch)

    def write(self, batch: pa.RecordBatch) -> None:
        """Add a batch that goes straight to disk."""
        sealed = self._workspace.seal.seal(batch)
        with self._lock:
            if self._file is None:
                descriptor, self._file = tempfile.mkstemp(".spool", dir=self._workspace.folder)
                os.close(descriptor)
            with open(self._file, "ab") as file:
                file.write(sealed)
            self._sizes.append(len(sealed))
            self.bytes += batch.nbytes

    def read(self) -> Batches:
        yield from self._held
        if self._file is not None:
            with open(self._file, "rb") as file:
                for size in self._sizes:
                    yield self._workspace.seal.open(file.read(size))

    def discard(self) -> None:
        self._workspace.reserve(-self._reserved)
        if self._file is not None:
            os.remove(self._file)
        self._held, self._reserved, self._file, self._sizes = [], 0, None, []
