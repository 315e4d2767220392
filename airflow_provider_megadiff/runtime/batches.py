"""Record batches, and the size that they should have."""

from collections.abc import Iterable, Iterator

import pyarrow as pa

Batches = Iterator[pa.RecordBatch]

BATCH_ROWS = 131_072

BATCH_BYTES = 8 * 2**20
"""A batch should stop at about whichever of these it reaches first."""


def bytes_per_batch(columns: int) -> int:
    """Return the size to aim for. Each column of a batch has a fixed cost, so a wide table gets larger batches."""
    return min(max(BATCH_BYTES, columns * 2**16), 4 * BATCH_BYTES)


class BatchCoalescer:
    """Joins small batches of one schema, since each batch has a fixed cost."""

    def __init__(self, batch_bytes: int = BATCH_BYTES, *, limit_rows: bool = True) -> None:
        self._enough_bytes = batch_bytes // 2
        self._limit_rows = limit_rows
        self._pending: list[pa.RecordBatch] = []
        self._rows = self._bytes = 0

    def add(self, batch: pa.RecordBatch) -> list[pa.RecordBatch]:
        """Add a batch, and return the joined batch once it is at least half full."""
        self._pending.append(batch)
        self._rows += batch.num_rows
        self._bytes += batch.nbytes
        has_enough_rows = self._limit_rows and self._rows >= BATCH_ROWS // 2
        return self.rest() if has_enough_rows or self._bytes >= self._enough_bytes else []

    def rest(self) -> list[pa.RecordBatch]:
        """Return what is still pending, as one batch or none."""
        pending, self._pending, self._rows, self._bytes = self._pending, [], 0, 0
        return [pa.concat_batches(pending)] if len(pending) > 1 else pending


def coalesce(batches: Iterable[pa.RecordBatch], batch_bytes: int = BATCH_BYTES, *, limit_rows: bool = True) -> Batches:
    """Join small batches until each has half of `batch_bytes` or, with `limit_rows`, half of `BATCH_ROWS`."""
    coalescer = BatchCoalescer(batch_bytes, limit_rows=limit_rows)
    for batch in batches:
        yield from coalescer.add(batch)
    yield from coalescer.rest()
