"""Sample the differences for the report, in bounded memory however many rows differ."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.diff.breakdown import Breakdown
from airflow_provider_megadiff.diff.differing_keys import DifferingKeys
from airflow_provider_megadiff.diff.planning.columns import ColumnPlan
from airflow_provider_megadiff.diff.planning.packs import Pack
from airflow_provider_megadiff.diff.planning.plan import Plan
from airflow_provider_megadiff.diff.sampling import Ranks, RowSample, Sample, rank_rows
from airflow_provider_megadiff.spec.summary import SIDES, PathCount, Side
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Indices
from airflow_provider_megadiff.values.json.documents import JsonType, json_types
from airflow_provider_megadiff.values.json.from_arrow import render
from airflow_provider_megadiff.values.sparse import Cells, group_positions

K = TypeVar("K")

ELLIPSIS = "…"
"""Replaces the part that is cut from a long value. Canonical text never starts or ends with it."""

_MAX_TEXT = 8000
_SHORT_TEXT = 40
_MAX_KEY = 300
_MAX_SAMPLES = 400
_CHANGES = 500
_CHANGED_ROWS, _ONE_SIDED_ROWS = 8000, 20_000
"""About as many short rows as a report has room for."""
_CHUNK_ROWS = 200


class ValueChange(NamedTuple):
    """The two values at one path of a changed row, as canonical text. None means that the value is missing."""

    key: str
    path: str
    left: str | None
    right: str | None


class ChangedRow(NamedTuple):
    """A changed row: its key, what was found to differ and, if asked for, the left and right value of each column."""

    key: str
    changes: list[ValueChange]
    values: tuple[tuple[str, ...], tuple[str, ...]] | None


class OneSidedRow(NamedTuple):
    """A row without a partner: its key, which is None in a job without keys, and its values."""

    key: str | None
    values: tuple[str, ...]


class RowChanges(NamedTuple):
    """A batch of the `changes` table, and for each change the position of its row. The positions ascend."""

    changes: pa.RecordBatch
    owners: Indices


class Evidence:
    """What a report shows beyond the summary: examples, and counts by value.

    Each thread fills its own, and they are pickled and merged. Masked values are redacted before they get here.
    """

    def __init__(self) -> None:
        self.changes: dict[tuple[str, str], Sample[ValueChange]] = {}
        """By path pattern and reason, so that a rare reason still has examples."""
        self.nested: dict[str, Sample[ValueChange]] = {}
        """By column, whole lists and maps that differ. Only these can show that a list was reordered."""
        self.pairs = RowSample(_CHANGED_ROWS)
        """Changed rows, each with its own changes. `read_pairs` reads them."""
        self.only = {side: RowSample(_ONE_SIDED_ROWS) for side in SIDES}
        """Rows on one side only. `read_only` reads them."""
        self.breakdown = Breakdown()
        self.keys = DifferingKeys()
        self.paths: list[PathCount] = []
        """The paths of the summary, followed by many of those that it omits."""
        self.paired_rows = 0
        self.lost_count = False
        """Whether there were too many patterns to track. If so, no sample is known to be complete."""
        self.columns: dict[str, ColumnPlan] = {}
        """How each column was compared. Suggested rules are tested against this and `zone`."""
        self.zone = "UTC"

    def complete(self, plan: Plan, paths: list[PathCount], paired_rows: int) -> None:
        """Record how the columns were compared, the paths that differ and the number of pairs, after merging."""
        self.columns, self.zone = {column.name: column for column in plan.columns}, plan.zone
        self.paths, self.paired_rows = paths, paired_rows

    def add_changed(
        self, plan: Plan, keys: pa.Array, left: pa.RecordBatch, right: pa.RecordBatch, found: RowChanges
    ) -> None:
        """Sample and count changed rows, which are in the engine's form."""
        ranks = rank_rows(plan, left)
        self.breakdown.add("changed", plan, left)
        self.keys.add(plan, left)
        self.add_changes(found.changes, ranks.take(found.owners))
        self._add_nested(plan, keys, left, right, ranks)
        self.pairs.add(ranks, partial(_fetch_pairs, plan, keys, left, right, found), 2 * len(plan.columns))

    def add_only(self, plan: Plan, side: Side, rows: pa.RecordBatch) -> None:
        """Sample and count rows that only one side has, which are in the engine's form."""
        self.breakdown.add("left_only" if side == "left" else "right_only", plan, rows)
        self.keys.add(plan, rows)
        self.only[side].add(rank_rows(plan, rows), partial(_fetch_only, plan, rows), len(plan.columns))

    def add_changes(self, changes: pa.RecordBatch, ranks: Ranks) -> None:
        """Sample a batch of the `changes` table by path pattern and reason. Each change has the rank of its row."""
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

    def _add_nested(
        self, plan: Plan, keys: pa.Array, left: pa.RecordBatch, right: pa.RecordBatch, ranks: Ranks
    ) -> None:
        for column in plan.values:
            if column.native is not None:
                continue
            containers = json_types(column.texts(left)) >= JsonType.LIST
            if containers.any():
                lefts, rights = column.for_display(left), column.for_display(right)
                rows = np.flatnonzero(containers & ~arrays.same(lefts, rights))
                cells = pa.record_batch([keys, pa.repeat("", len(keys)), lefts, rights], list(ValueChange._fields))
                sample = self.nested.setdefault(column.name, _new_change_sample())
                sample.add(ranks[rows], partial(_fetch_changes, cells, rows))
        for pack in plan.value_packs:
            self._add_packed_nested(pack, keys, *pack.for_display(left).align(pack.for_display(right)), ranks)
        self._forget_rarest(self.nested)

    def _add_packed_nested(self, pack: Pack, keys: pa.Array, left: Cells, right: Cells, ranks: Ranks) -> None:
        differ = (json_types(left.values) >= JsonType.LIST) & ~arrays.same(left.values, right.values)
        left, right = left.select(differ), right.select(differ)
        texts = [keys.take(left.rows), pa.repeat("", len(left)), left.values, right.values]
        cells = pa.record_batch(texts, list(ValueChange._fields))
        by_column = sorted(group_positions(left.columns), key=lambda group: -len(group[1]))
        self.lost_count |= len(by_column) > _MAX_SAMPLES
        for number, positions in by_column[:_MAX_SAMPLES]:
            sample = self.nested.setdefault(pack.columns[number].name, _new_change_sample())
            sample.add(ranks[left.rows[positions]], partial(_fetch_changes, cells, positions))

    def merge(self, other: "Evidence") -> None:
        """Add the examples that another thread or task found."""
        self.lost_count |= other.lost_count
        self.pairs.merge(other.pairs)
        self.keys.merge(other.keys)
        self.breakdown.merge(other.breakdown)
        for side in SIDES:
            self.only[side].merge(other.only[side])
        self._merge_samples(self.changes, other.changes)
        self._merge_samples(self.nested, other.nested)

    def read_pairs(self, with_values: int) -> Iterator[ChangedRow]:
        """Yield the sampled changed rows in random order. Only the first `with_values` of them hold their values."""
        for rows in _cut_into_chunks(self.pairs):
            first, with_values = rows[:with_values], max(with_values - len(rows), 0)
            values = zip(self._render_rows(first["left"]), self._render_rows(first["right"]), strict=True)
            fields = (field.to_pylist() for field in rows["changes"].flatten().flatten())
            changes = map(ValueChange._make, zip(*fields, strict=True))
            for key, count in zip(rows["key"].to_pylist(), rows["changes"].value_lengths().to_pylist(), strict=True):
                yield ChangedRow(_cut_key(key), list(islice(changes, count)), next(values, None))

    def read_only(self, side: Side) -> Iterator[OneSidedRow]:
        """Yield the sampled rows that only this side has, in random order. Rows with one key are adjacent."""
        for rows in _cut_into_chunks(self.only[side]):
            for key, values in zip(rows["key"].to_pylist(), self._render_rows(rows["row"]), strict=True):
                yield OneSidedRow(key and _cut_key(key), values)

    def _render_rows(self, rows: pa.StructArray) -> Iterator[tuple[str, ...]]:
        if not len(rows):
            return iter(())
        # Each call of `render` has a fixed cost, so the columns of one type go through it together.
        groups: dict[pa.DataType | None, list[int]] = {}
        for index, column in enumerate(self.columns.values()):
            groups.setdefault(None if column.displays_text else column.native, []).append(index)
        fields, columns = rows.flatten(), {}
        for data_type, indices in groups.items():
            values = pa.concat_arrays([fields[index] for index in indices])
            texts = (values if data_type is None else render(values)).fill_null("null").to_pylist()
            for index, start in zip(indices, range(0, len(texts), len(rows)), strict=True):
                columns[index] = texts[start : start + len(rows)]
        return zip(*(columns[index] for index in range(len(fields))), strict=True)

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
    if len(left) > _SHORT_TEXT:
        return bisect_left(range(1, len(left) + 1), True, key=lambda length: not right.startswith(left[:length]))
    for length, (own, other) in enumerate(zip(left, right, strict=False)):
        if own != other:
            return length
    return min(len(left), len(right))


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


def _cut_into_chunks(sample: RowSample) -> Iterator[pa.RecordBatch]:
    """Yield a sample's rows a few at a time, so that those which nobody reads are never converted."""
    if sample.rows is not None:
        yield from (sample.rows.slice(start, _CHUNK_ROWS) for start in range(0, len(sample), _CHUNK_ROWS))


def _fetch_changes(batch: pa.RecordBatch, rows: Indices, chosen: Indices) -> Iterator[ValueChange]:
    for key, path, left, right in _take_tuples(batch, rows[chosen], *ValueChange._fields):
        yield ValueChange(_cut_key(key), path, *excerpts(left, right))


def _fetch_pairs(
    plan: Plan, keys: pa.Array, left: pa.RecordBatch, right: pa.RecordBatch, found: RowChanges, chosen: Indices
) -> pa.RecordBatch:
    offsets = arrays.offsets_of(np.bincount(found.owners))
    changes = pa.ListArray.from_arrays(offsets, found.changes.select(list(ValueChange._fields)).to_struct_array())
    lefts, rights = (plan.for_display(side.take(chosen)).to_struct_array() for side in (left, right))
    return pa.record_batch({"key": keys.take(chosen), "left": lefts, "right": rights, "changes": changes.take(chosen)})


def _fetch_only(plan: Plan, rows: pa.RecordBatch, chosen: Indices) -> pa.RecordBatch:
    rows = rows.take(chosen)
    keys = plan.key_texts(rows) if plan.keys else pa.nulls(len(rows), pa.string())
    return pa.record_batch({"key": keys, "row": plan.for_display(rows).to_struct_array()})


def _new_change_sample() -> Sample[ValueChange]:
    return Sample(_CHANGES, 2**17, _size)


def _size(texts: Iterable[str | None]) -> int:
    return sum(map(len, filter(None, texts)))
