"""Sample the differences for the report, in bounded memory however many rows differ."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from operator import itemgetter
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.diff.planning.columns import ColumnPlan
from airflow_provider_megadiff.diff.planning.plan import Plan
from airflow_provider_megadiff.spec.summary import SIDES, Side
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Indices
from airflow_provider_megadiff.values.json.documents import JsonType, json_types
from airflow_provider_megadiff.values.json.from_arrow import render

K = TypeVar("K")
T = TypeVar("T")
Ranks = npt.NDArray[np.uint64]

ELLIPSIS = "…"
"""Replaces the part that is cut from a long value. Canonical text never starts or ends with it."""

_MAX_TEXT = 8000
_MAX_KEY = 300
_MAX_SAMPLES = 400
_MAX_COLUMNS = 100
_ROWS = 50
_CHANGES = 500
_HASHED_BYTES = 128
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def rank_keys(keys: pa.Array) -> Ranks:
    """Hash keys to give them a repeatable random order. The order only picks examples, so collisions are harmless."""
    data, offsets = arrays.text_bytes(keys)
    padded = np.concatenate([data, np.zeros(8, np.uint8)])
    words = np.ndarray(len(data) + 1, "<u8", padded, strides=(1,))  # the eight bytes from each position
    lengths = np.diff(offsets)
    ranks = lengths.astype(np.uint64)
    for start in range(0, min(int(lengths.max(initial=0)), _HASHED_BYTES), 8):
        remaining = np.clip(lengths - start, 0, 8).astype(np.uint64)
        mixed = (ranks ^ (words[np.minimum(offsets[:-1] + start, len(data))] << (64 - 8 * remaining))) * _MIXER
        mixed = (mixed ^ (mixed >> 32)) * _MIXER
        ranks = np.where(remaining, mixed ^ (mixed >> 29), ranks)
    return ranks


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
    bound: int = 2**64 - 1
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
        chosen = np.flatnonzero(ranks < np.uint64(self.bound))
        if len(chosen) > self.max_items:  # one too many, which then sets the bound
            chosen = np.sort(chosen[np.argpartition(ranks[chosen], self.max_items)[: self.max_items + 1]])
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


class ValueChange(NamedTuple):
    """The two values at one path of a changed row, as canonical text. None means that the value is missing."""

    key: str
    path: str
    left: str | None
    right: str | None


class ChangedRow(NamedTuple):
    """A changed row: its key and, for each column, the name and both values."""

    key: str
    cells: tuple[tuple[str, str | None, str | None], ...]


Row = tuple[tuple[str, str | None], ...]
"""A row of one side: for each column, its name and value."""


class Evidence:
    """The examples that a report shows.

    Each thread fills its own, and they are pickled and merged. Masked values are redacted before they get here.
    """

    def __init__(self) -> None:
        self.changes: dict[tuple[str, str], Sample[ValueChange]] = {}
        """By path pattern and reason, so that a rare reason still has examples."""
        self.nested: dict[str, Sample[ValueChange]] = {}
        """By column, whole lists and maps that differ. Only these can show that a list was reordered."""
        self.pairs: Sample[ChangedRow] = Sample(_ROWS, 2**19, _changed_row_size)
        self.changed_paths: Sample[tuple[str, str]] = Sample(40 * _ROWS, 2**19, _size)
        """Pairs of a key and a path that differs. They are ranked by key, so they cover the rows in `pairs` first."""
        self.only: dict[Side, Sample[Row]] = {side: Sample(_ROWS, 2**19, _row_size) for side in SIDES}
        self.lost_count = False
        """Whether there were too many patterns to track. If so, no sample is known to be complete."""
        self.columns: dict[str, ColumnPlan] = {}
        """How each column was compared. Suggested rules are tested against this and `zone`."""
        self.zone = "UTC"

    def note_rules(self, plan: Plan) -> None:
        """Record the plan's columns and time zone. Call this after merging."""
        self.columns, self.zone = {column.name: column for column in plan.columns}, plan.zone

    def add_changes(self, changes: pa.RecordBatch) -> None:
        """Sample a batch of the `changes` table, whose columns are key, path, left, right, reason and pattern."""
        keys = pc.run_end_encode(changes["key"])  # the changes of one row are adjacent
        ranks = np.repeat(rank_keys(keys.values), np.diff(keys.run_ends.to_numpy(), prepend=0))
        self.changed_paths.add(
            ranks, lambda rows: ((_cut_key(key), path) for key, path in _take_tuples(changes, rows, "key", "path"))
        )
        patterns, reasons = (pc.dictionary_encode(changes[name]) for name in ("pattern", "reason"))
        codes = patterns.indices.to_numpy().astype(np.int64) * len(reasons.dictionary) + reasons.indices.to_numpy()
        counts = np.bincount(codes)
        order = np.argsort(codes.astype(np.min_scalar_type(len(counts))), kind="stable")  # small types use radix sort
        ends = np.cumsum(counts)
        self.lost_count |= bool(np.count_nonzero(counts) > _MAX_SAMPLES)
        for code in np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), _MAX_SAMPLES)].tolist():
            pattern, reason = divmod(code, len(reasons.dictionary))
            name = (patterns.dictionary[pattern].as_py(), reasons.dictionary[reason].as_py())
            rows = order[ends[code] - counts[code] : ends[code]]
            self.changes.setdefault(name, _new_change_sample()).add(ranks[rows], partial(_fetch_changes, changes, rows))
        self._forget_rarest(self.changes)

    def add_pairs(self, keys: pa.Array, left: pa.RecordBatch, right: pa.RecordBatch, documents: frozenset[str]) -> None:
        """Sample changed rows. The columns named in `documents` hold canonical text, and the others are typed."""
        ranks = rank_keys(keys)
        self.pairs.add(ranks, partial(_fetch_pairs, keys, left, right, documents))
        for name in left.schema.names:
            if name in documents or pa.types.is_nested(left[name].type):
                lefts, rights = (side[name] if name in documents else render(side[name]) for side in (left, right))
                containers = json_types(lefts) >= JsonType.LIST
                if not containers.any():
                    continue
                rows = np.flatnonzero(containers & ~arrays.same(lefts, rights))
                cells = pa.record_batch(
                    [keys, pa.repeat("", len(keys)), lefts, rights], names=list(ValueChange._fields)
                )
                self.nested.setdefault(name, _new_change_sample()).add(
                    ranks[rows], partial(_fetch_changes, cells, rows)
                )
        self._forget_rarest(self.nested)

    def add_only(self, side: Side, rows: pa.RecordBatch, documents: frozenset[str]) -> None:
        """Sample rows that only one side has. They may have no key, so the first ones are kept."""
        sample, names = self.only[side], rows.schema.names[:_MAX_COLUMNS]

        def fetch(chosen: Indices) -> Iterator[Row]:
            for row in _render_rows(rows.select(names).take(chosen), documents):
                yield tuple(zip(names, (_cut_text(text, 0) for text in row), strict=True))

        sample.add(np.arange(sample.seen, sample.seen + rows.num_rows, dtype=np.uint64), fetch)

    def merge(self, other: "Evidence") -> None:
        """Add the examples that another thread or task found."""
        self.lost_count |= other.lost_count
        self.pairs.merge(other.pairs)
        self.changed_paths.merge(other.changed_paths)
        for side in SIDES:
            self.only[side].merge(other.only[side])
        self._merge_samples(self.changes, other.changes)
        self._merge_samples(self.nested, other.nested)

    def at(self, pattern: str) -> dict[str, Sample[ValueChange]]:
        """Return the samples of one path pattern by reason, the most common reason first."""
        found = [(reason, sample) for (name, reason), sample in self.changes.items() if name == pattern]
        return dict(sorted(found, key=lambda entry: (-entry[1].seen, entry[0])))

    def is_whole(self, sample: Sample[ValueChange]) -> bool:
        """Check whether a sample holds every change of its path and reason."""
        return sample.is_whole and not self.lost_count

    def _merge_samples(self, mine: dict[K, Sample[ValueChange]], others: dict[K, Sample[ValueChange]]) -> None:
        for name, sample in others.items():
            mine.setdefault(name, _new_change_sample()).merge(sample)
        self._forget_rarest(mine)

    def _forget_rarest(self, samples: dict[K, Sample[ValueChange]]) -> None:
        for name in sorted(samples, key=lambda name: -samples[name].seen)[_MAX_SAMPLES:]:
            del samples[name]
            self.lost_count = True


def is_cut(text: str | None) -> bool:
    """Check whether a text is only an excerpt of a value."""
    return text is not None and (text.startswith(ELLIPSIS) or text.endswith(ELLIPSIS))


def shared_start(left: str, right: str) -> int:
    """Return the length of the common prefix of two texts."""
    return bisect_left(range(1, len(left) + 1), True, key=lambda length: not right.startswith(left[:length]))


def excerpts(left: str | None, right: str | None, length: int = _MAX_TEXT) -> tuple[str | None, str | None]:
    """Shorten two long values to the part where they start to differ. Short values are returned unchanged."""
    if max(len(left or ""), len(right or "")) <= length:
        return left, right
    alike = shared_start(left or "", right or "") if left != right else 0
    start = alike - length // 4 if alike > length // 2 else 0
    return _cut_text(left, start, length), _cut_text(right, start, length)


def _cut_text(text: str | None, start: int, length: int = _MAX_TEXT) -> str | None:
    if text is None:
        return None
    prefix = ELLIPSIS if start else ""
    suffix = ELLIPSIS if len(text) > start + length else ""
    return prefix + text[start : start + length] + suffix


def _cut_key(key: str) -> str:
    return key if len(key) <= _MAX_KEY else key[:_MAX_KEY] + ELLIPSIS


def _take_tuples(batch: pa.RecordBatch, rows: Indices, *names: str) -> Iterator[tuple[str, ...]]:
    return zip(*(batch[name].take(rows).to_pylist() for name in names), strict=True)


def _render_rows(batch: pa.RecordBatch, documents: frozenset[str]) -> Iterator[tuple[str | None, ...]]:
    columns = (batch[name] if name in documents else render(batch[name]) for name in batch.schema.names)
    return zip(*(column.to_pylist() for column in columns), strict=True)


def _fetch_changes(batch: pa.RecordBatch, rows: Indices, chosen: Indices) -> Iterator[ValueChange]:
    for key, path, left, right in _take_tuples(batch, rows[chosen], *ValueChange._fields):
        yield ValueChange(_cut_key(key), path, *excerpts(left, right))


def _fetch_pairs(
    keys: pa.Array, left: pa.RecordBatch, right: pa.RecordBatch, documents: frozenset[str], chosen: Indices
) -> Iterator[ChangedRow]:
    names = left.schema.names
    lefts, rights = (_render_rows(side.take(chosen), documents) for side in (left, right))
    for key, before, after in zip(keys.take(chosen).to_pylist(), lefts, rights, strict=True):
        differing_first = sorted(range(len(names)), key=lambda index: before[index] == after[index])
        kept = sorted(differing_first[:_MAX_COLUMNS])
        yield ChangedRow(_cut_key(key), tuple((names[index], *excerpts(before[index], after[index])) for index in kept))


def _new_change_sample() -> Sample[ValueChange]:
    return Sample(_CHANGES, 2**17, _size)


def _size(texts: Iterable[str | None]) -> int:
    return sum(map(len, filter(None, texts)))


def _row_size(cells: Iterable[Iterable[str | None]]) -> int:
    return sum(map(_size, cells))


def _changed_row_size(pair: ChangedRow) -> int:
    return _row_size(pair.cells)
