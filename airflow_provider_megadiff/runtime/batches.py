"""Record batches, and the size that they should have."""

from collections.abc import Iterable, Iterator

import pyarrow as pa

Batches = Iterator[pa.RecordBatch]

BATCH_ROWS = 131_072

BATCH_BYTES = 8 * 2**20
"""A batch should stop at about whichever of these it reaches first."""


def bytes_per_batch(columns: int) -> int:
    """Each column of a batch has a fixed cost too, so a wide table gets larger ones."""
    return min(max(BATCH_BYTES, columns * 2**16), 4 * BATCH_BYTES)


class BatchCoalescer:
    """Joins small batches of one schema, since each batch has a fixed cost."""

    def __init__(self, batch_bytes: int = BATCH_BYTES) -> None:
        self._enough = batch_bytes // 2
        self._pending: list[pa.RecordBatch] = []
        self._rows = self._bytes = 0

    def add(self, batch: pa.RecordBatch) -> list[pa.RecordBatch]:
        """Gives a batch once there is enough for one."""
        self._pending.append(batch)
        self._rows += batch.num_rows
        self._bytes += batch.nbytes
        return self.rest() if self._rows >= BATCH_ROWS // 2 or self._bytes >= self._enough else []

    def rest(self) -> list[pa.RecordBatch]:
        pending, self._pending, self._rows, self._bytes = self._pending, [], 0, 0
        return [pa.concat_batches(pending)] if len(pending) > 1 else pending


def coalesce(batches: Iterable[pa.RecordBatch], batch_bytes: int = BATCH_BYTES) -> Batches:
    gatherer = BatchCoalescer(batch_bytes)
    for batch in batches:
        yield from gatherer.add(batch)
    yield from gatherer.rest()
