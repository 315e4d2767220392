"""Keep fair samples in bounded memory. Each row gets a random rank from its key, and the lowest ranks are kept."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Generic, TypeVar

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from airflow_provider_megadiff.diff.planning.plan import Plan
from airflow_provider_megadiff.runtime.partitioning import HASH
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Indices
from airflow_provider_megadiff.values.sizes import VALUE_BYTES, measure_rows

T = TypeVar("T")
Ranks = npt.NDArray[np.uint64]

MAX_RANK = 2**64 - 1
_HASHED_BYTES = 128
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_MAX_BYTES = 4 * 2**20


def rank_rows(plan: Plan, rows: pa.RecordBatch) -> Ranks:
    """Give rows in the engine's form a random order. It only picks examples, so collisions are harmless."""
    if HASH in rows.schema.names:
        return _mix(rows[HASH].to_numpy() + _MIXER)  # rows reach a thread by some bits of this hash
    ranks = np.zeros(rows.num_rows, np.uint64)
    for column in plan.identity:
        ranks = _mix(ranks ^ rank_texts(column.texts(rows)))
    return ranks


def rank_texts(texts: pa.Array) -> Ranks:
    """Hash the start and the length of each text."""
    data, offsets = arrays.text_bytes(texts)
    padded = np.concatenate([data, np.zeros(8, np.uint8)])
    words = np.ndarray(len(data) + 1, "<u8", padded, strides=(1,))  # the eight bytes from each position
    lengths = np.diff(offsets)
    ranks = lengths.astype(np.uint64)
    for start in range(0, min(int(lengths.max(initial=0)), _HASHED_BYTES), 8):
        remaining = np.clip(lengths - start, 0, 8).astype(np.uint64)
        word = words[np.minimum(offsets[:-1] + start, len(data))] << (64 - 8 * remaining)
        ranks = np.where(remaining, _mix(ranks ^ word), ranks)
    return ranks


def _mix(hashes: Ranks) -> Ranks:
    mixed = hashes * _MIXER
    mixed = (mixed ^ (mixed >> 32)) * _MIXER
    ranks: Ranks = (mixed ^ (mixed >> 29)).view(np.uint64)
    return ranks


def _choose(ranks: Ranks, bound: int, most: int) -> Indices:
    """Return the positions of the lowest ranks below a bound: one more than `most`, which then sets a new bound."""
    chosen = np.flatnonzero(ranks < np.uint64(bound))
    if len(chosen) > most:
        return np.sort(chosen[np.argpartition(ranks[chosen], most)[: most + 1]])
    return chosen


@dataclass
class Sample(Generic[T]):
    """Keeps the items with the lowest ranks, up to a number of items and a total size.

    The result does not depend on the order in which items are added or samples are merged. The first item is always
    kept, whatever its size.
    """

    max_items: int
    max_size: int
    size_of: Callable[[T], int]
    seen: int = 0
    bound: int = MAX_RANK
    """Every item that ranks below this was kept."""
    ranked: list[tuple[int, T]] = field(default_factory=list)

    @property
    def items(self) -> list[T]:
        """The items that were kept, by rank."""
        return [item for _, item in self.ranked]

    @property
    def is_whole(self) -> bool:
        """Whether every item that was offered was kept."""
        return len(self.ranked) == self.seen

    def add(self, ranks: Ranks, fetch: Callable[[Indices], Iterable[T]]) -> None:
        """Offer items by their ranks. `fetch` is called only for the positions of those that may be kept."""
        self.seen += len(ranks)
        chosen = _choose(ranks, self.bound, self.max_items)
        if len(chosen):
            self._keep(zip(ranks[chosen].tolist(), fetch(chosen), strict=True))

    def merge(self, other: "Sample[T]") -> None:
        """Add the items of another sample to this one."""
        self.seen += other.seen
        self.bound = min(self.bound, other.bound)
        self._keep(other.ranked)

    def _keep(self, more: Iterable[tuple[int, T]]) -> None:
        self.ranked = sorted([*self.ranked, *more], key=itemgetter(0))
        size = 0
        for index, (rank, item) in enumerate(self.ranked):
            size += self.size_of(item)
            if index and (index == self.max_items or size > self.max_size or rank > self.bound):
                self.bound = min(self.bound, rank)
                del self.ranked[index:]
                return


class RowSample:
    """A `Sample` of whole rows. They stay in Arrow, since there are thousands of them.

    Attributes:
        seen: How many rows were offered.
        rows: Those that were kept, by rank. None until there is one.
    """

    def __init__(self, max_rows: int) -> None:
        self._max_rows = max_rows
        self.seen = 0
        self.rows: pa.RecordBatch | None = None
        self._bound = MAX_RANK
        self._ranks: Ranks = np.empty(0, np.uint64)
        self._sizes: Indices = np.empty(0, np.int64)

    def __len__(self) -> int:
        return len(self._ranks)

    def add(self, ranks: Ranks, fetch: Callable[[Indices], pa.RecordBatch], columns: int = 1) -> None:
        """Offer rows of at least so many columns. `fetch` is called only for those that may be kept, by position."""
        self.seen += len(ranks)
        chosen = _choose(ranks, self._bound, min(self._max_rows, _MAX_BYTES // (VALUE_BYTES * columns) + 1))
        if len(chosen):
            rows = fetch(chosen)
            self._keep(ranks[chosen], measure_rows(rows.columns, len(rows)), rows)

    def merge(self, other: "RowSample") -> None:
        """Add the rows of another sample to this one."""
        self.seen += other.seen
        self._bound = min(self._bound, other._bound)
        if other.rows is not None:
            self._keep(other._ranks, other._sizes, other.rows)

    def _keep(self, ranks: Ranks, sizes: Indices, rows: pa.RecordBatch) -> None:
        ranks, sizes = np.concatenate([self._ranks, ranks]), np.concatenate([self._sizes, sizes])
        if self.rows is not None:
            rows = pa.concat_batches([self.rows, rows])
        order = np.argsort(ranks, kind="stable")
        fitting = np.count_nonzero((np.cumsum(sizes[order]) <= _MAX_BYTES) & (ranks[order] <= np.uint64(self._bound)))
        kept = max(1, min(int(fitting), self._max_rows))
        if kept < len(order):
            self._bound = min(self._bound, int(ranks[order[kept]]))
        self._ranks, self._sizes = ranks[order[:kept]], sizes[order[:kept]]
        self.rows = rows if np.array_equal(order[:kept], np.arange(len(rows))) else rows.take(order[:kept])
