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
        workspace.discard_on_close(self)

    def hold(self, batch: pa.RecordBatch) -> None:
        """Add a batch that stays in memory without a reservation. The caller limits how many there are."""
        with self._lock:
            self.bytes += batch.nbytes
            self._held.append(batch)

    def add(self, batch: pa.RecordBatch) -> None:
        """Add a batch, in memory if the workspace has room for it, and otherwise on disk."""
        size = batch.get_total_buffer_size()
        if self._file is None and self._workspace.reserve(size):
            self._reserved += size
            self.hold(batch)
        else:
            self.write(batch)

    def write(self, batch: pa.RecordBatch) -> None:
        """Add a batch that goes straight to disk."""
        encrypted = self._workspace.cipher.encrypt_batch(batch)
        with self._lock:
            if self._file is None:
                descriptor, self._file = tempfile.mkstemp(".spool", dir=self._workspace.folder)
                os.close(descriptor)
            with open(self._file, "ab") as file:
                file.write(encrypted)
            self._sizes.append(len(encrypted))
            self.bytes += batch.nbytes

    def read(self) -> Batches:
        """Yield the batches in the order in which they were added."""
        yield from self._held
        if self._file is not None:
            with open(self._file, "rb") as file:
                for size in self._sizes:
                    yield self._workspace.cipher.decrypt_batch(file.read(size))

    def discard(self) -> None:
        """Drop the batches, and give back their memory and their file."""
        reserved, file = self._reserved, self._file
        self._held, self._reserved, self._file, self._sizes = [], 0, None, []
        self._workspace.release(reserved)
        if file is not None:
            os.remove(file)
