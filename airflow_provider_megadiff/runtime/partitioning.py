"""Split rows into partitions that fit in memory, by a hash of their keys. The hash never decides equality."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from airflow_provider_megadiff.runtime.batches import BATCH_BYTES, BATCH_ROWS, BatchCoalescer, Batches, coalesce
from airflow_provider_megadiff.runtime.hashing import hash_rows
from airflow_provider_megadiff.runtime.spill import SpillBuffer
from airflow_provider_megadiff.runtime.workspace import Workspace
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Bytes, Indices
from airflow_provider_megadiff.values.take import take_rows

HASH = "\0hash"
"""The last column of a partition's batches: equal rows have equal hashes. Equal hashes prove nothing."""


@dataclass(frozen=True)
class Partition:
    """All the rows, from each input of a shuffle, whose keys fall in one share of the hashes."""

    inputs: Sequence[Callable[[], Batches]]
    """Each may be called again, for another pass."""
    fits: bool
    """Whether the rows may be held in memory, twice over. If not, they are mostly one key's."""
    workspace: Workspace
    is_small: bool = False
    """Whether the rows are so few that starting threads would cost more than it saves."""


# Each use of the hash takes other bits, so that the rows of one bucket still spread evenly in the next:
# the lowest 20 choose spill buckets, those above them a cluster's worker, and the top 8 a section in memory.
_BITS = 5
_LEVELS = 4
_WORKER_SHIFT = _BITS * _LEVELS
_SECTION_SHIFT = 56
MAX_SECTIONS = 2 ** (64 - _SECTION_SHIFT)


def add_hash(batch: pa.RecordBatch, by: Sequence[str], workspace: Workspace) -> pa.RecordBatch:
    """Append the `HASH` column. The columns `by` must hold scalars that DuckDB reads exactly."""
    return batch.append_column(HASH, pa.array(hash_rows([batch[name] for name in by], workspace)))


def scatter(batch: pa.RecordBatch, buckets: Indices) -> Iterator[tuple[int, pa.RecordBatch]]:
    """Yield the rows of each bucket that has any. Buckets are numbered below 65,536."""
    ordered = take_rows(batch, np.argsort(buckets.astype(np.uint16), kind="stable"))
    offsets = arrays.offsets_of(np.bincount(buckets))
    for bucket in np.flatnonzero(np.diff(offsets)):
        yield int(bucket), ordered[offsets[bucket] : offsets[bucket + 1]]


def scatter_to_workers(batch: pa.RecordBatch, workers: int) -> Iterator[tuple[int, pa.RecordBatch]]:
    """Yield the rows of a hashed batch for each of a cluster's workers that gets any."""
    return scatter(batch, ((batch.column(HASH).to_numpy() >> _WORKER_SHIFT) % workers).astype(np.int64))


def checksum(batch: pa.RecordBatch) -> int:
    """Sum a hashed batch's rows and keys, so that a driver can tell whether a shuffle lost or doubled any."""
    return int((batch.column(HASH).to_numpy() >> 32).sum()) + int(batch.num_rows)


class Partitioner:
    """Collects hashed batches from any thread: in memory as one partition while they fit, and then on disk."""

    def __init__(self, inputs: int, workspace: Workspace, level: int = 0) -> None:
        self._workspace = workspace
        self._level = level
        # Arrow's strings end at 2 GiB, and a larger partition would be no faster.
        self._capacity = min(workspace.memory // 3, 2**31 - 2**27)
        self._held = [SpillBuffer(workspace) for _ in range(inputs)]
        self._buckets: list[list[SpillBuffer]] = []
        self._lock = threading.Lock()

    def add(self, index: int, batch: pa.RecordBatch) -> None:
        """Add a hashed batch of the input with this index."""
        if not self._buckets:
            batch = _sort_if_large(batch)
        with self._lock:
            if not self._buckets and sum(buffer.bytes for buffer in self._held) + batch.nbytes <= self._capacity:
                self._held[index].hold(batch)
                return
            if not self._buckets:
                self._buckets = [[SpillBuffer(self._workspace) for _ in self._held] for _ in range(2**_BITS)]
                for held_index, buffer in enumerate(self._held):
                    self._spill(held_index, buffer.read())
                    buffer.discard()
        self._spill(index, [batch])

    def _spill(self, index: int, batches: Iterable[pa.RecordBatch]) -> None:
        for batch in batches:
            buckets = (batch.column(HASH).to_numpy() >> (self._level * _BITS)) % 2**_BITS
            for bucket, rows in scatter(batch, buckets.astype(np.int64)):
                self._buckets[bucket][index].write(rows)

    def partitions(self) -> Iterator[Partition]:
        """Yield the partitions. Each is valid only until the next is requested."""
        total = sum(buffer.bytes for bucket in self._buckets for buffer in bucket)
        for bucket in self._buckets or [self._held]:
            size = sum(buffer.bytes for buffer in bucket)
            # A bucket that took most of the rows holds one hot key, which no further split can divide.
            if size > self._capacity and size < total / 2 and self._level + 1 < _LEVELS:
                yield from self._split_again(bucket)
            elif size or not self._buckets:
                inputs = [buffer.read for buffer in bucket]
                yield Partition(inputs, size <= self._capacity, self._workspace, is_small=size < BATCH_BYTES // 2)
            for buffer in bucket:
                buffer.discard()
            if self._buckets:  # the next partition's threads may not get the memory that this one's have freed
                pa.default_memory_pool().release_unused()

    def _split_again(self, bucket: Sequence[SpillBuffer]) -> Iterator[Partition]:
        finer = Partitioner(len(bucket), self._workspace, self._level + 1)
        for index, buffer in enumerate(bucket):
            for batch in coalesce(buffer.read()):
                finer.add(index, batch)
            buffer.discard()
        return finer.partitions()


def _top_bytes(batch: pa.RecordBatch) -> Bytes:
    found: Bytes = (batch[HASH].to_numpy() >> _SECTION_SHIFT).astype(np.uint8)
    return found


def _is_large(batch: pa.RecordBatch) -> bool:
    return bool(batch.num_rows >= BATCH_ROWS // 8 or batch.nbytes >= BATCH_BYTES // 8)


def _sort_if_large(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Sort a batch now, so that `Sections` needs no copy. Small ones keep their order, for readable reports."""
    return sort_by_section(batch) if _is_large(batch) else batch


def load_batches(batches: Batches) -> list[pa.RecordBatch]:
    """Read all the batches into memory for `Sections`, without copying large ones that are already sorted."""
    found: list[pa.RecordBatch] = []
    small = BatchCoalescer()
    for batch in batches:
        found += map(_sort_if_large, [batch] if _is_large(batch) else small.add(batch))
    return [*found, *map(_sort_if_large, small.rest())]


def sort_by_section(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Order a hashed batch so that each section's rows are adjacent. One that is in order is not copied."""
    tops = _top_bytes(batch)
    if (tops[1:] >= tops[:-1]).all():
        return batch
    return take_rows(batch, np.argsort(tops, kind="stable"))


class Sections:
    """Cuts batches into a number of sections by their hashes, so that threads can each match one."""

    def __init__(self, batches: Sequence[pa.RecordBatch], count: int) -> None:
        self.count = count
        bounds = np.arange(count + 1, dtype=np.uint16) * np.uint32(MAX_SECTIONS) // count
        ordered = map(sort_by_section, batches) if count > 1 else batches
        self._cuts: list[tuple[pa.RecordBatch, list[int]]] = [
            (batch, np.searchsorted(_top_bytes(batch), bounds).tolist()) for batch in ordered
        ]

    def count_rows(self, section: int) -> int:
        """Count the rows of one section."""
        return sum(cuts[section + 1] - cuts[section] for _, cuts in self._cuts)

    def slices(self, section: int) -> list[pa.RecordBatch]:
        """Return the rows of one section without copying them, as one slice of each batch."""
        return [batch.slice(cuts[section], cuts[section + 1] - cuts[section]) for batch, cuts in self._cuts]

    def rows(self, section: int) -> pa.RecordBatch:
        """Return the rows of one section."""
        return pa.concat_batches(self.slices(section))
