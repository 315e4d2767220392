"""Record batches, and the size that they should have."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa

from airflow_provider_megadiff.values.arrays import Indices
from airflow_provider_megadiff.values.sizes import is_stored_whole, measure_rows

Batches = Iterator[pa.RecordBatch]

BATCH_ROWS = 131_072

BATCH_BYTES = 8 * 2**20
"""A batch should stop at about whichever of these it reaches first."""


def bytes_per_batch(columns: int) -> int:
    """Return the size to aim for. Each column of a batch has a fixed cost, so a wide table gets larger batches."""
    return min(max(BATCH_BYTES, columns * 2**16), 4 * BATCH_BYTES)


def cut_by_size(sizes: Indices, batch_bytes: int = BATCH_BYTES) -> list[slice]:
    """Divide rows of these sizes into runs that each hold less than `batch_bytes`, beside their last row."""
    runs = (np.cumsum(sizes) - sizes) // batch_bytes
    starts = np.flatnonzero(np.diff(runs, prepend=-1)).tolist()
    return [slice(start, end) for start, end in pairwise([*starts, len(sizes)])]


def find_pieces(batch: pa.RecordBatch) -> list[slice]:
    """Divide a batch whose values, once decoded, take over twice the size to aim for. Any other stays whole.

    This is the one rule for the size of batches. It applies to what every source and step gives.
    """
    batch_bytes = bytes_per_batch(batch.num_columns)
    if batch.get_total_buffer_size() <= 2 * batch_bytes and all(map(is_stored_whole, batch.schema.types)):
        return [slice(None)]
    sizes = measure_rows(batch.columns, batch.num_rows)
    return cut_by_size(sizes, batch_bytes) if sizes.sum() > 2 * batch_bytes else [slice(None)]


def cut(batches: Iterable[pa.RecordBatch]) -> Batches:
    """Yield the batches, and each one that is too large in the pieces that `find_pieces` gives."""
    for batch in batches:
        pieces = find_pieces(batch)
        yield from (batch[rows] for rows in pieces) if len(pieces) > 1 else [batch]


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
