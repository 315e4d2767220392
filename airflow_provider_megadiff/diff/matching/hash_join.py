"""Find each row's partner within a partition, by a hash join. This is the hot path.

Hashes only propose partners: the keys are then compared. Rows that share a hash with another row of their side, through
a duplicate key or a collision, cancel if they are `identical`. The rest of them are passed to `duplicates`.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np
import pyarrow as pa

from airflow_provider_megadiff.diff.matching.counts import MatchCounts
from airflow_provider_megadiff.diff.matching.duplicates import match_duplicates
from airflow_provider_megadiff.diff.matching.findings import Findings, MatchTask
from airflow_provider_megadiff.diff.matching.identical import cancel_identical, count_extra_rows, hash_whole_rows
from airflow_provider_megadiff.diff.planning.plan import Plan
from airflow_provider_megadiff.runtime.batches import BATCH_ROWS, bytes_per_batch, coalesce
from airflow_provider_megadiff.runtime.hashing import Hashes
from airflow_provider_megadiff.runtime.partitioning import (
    HASH,
    MAX_SECTIONS,
    Partition,
    Sections,
    load_batches,
    sort_by_section,
)
from airflow_provider_megadiff.spec.summary import SIDES
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Flags, Indices
from airflow_provider_megadiff.values.take import take_rows

S = TypeVar("S")
T = TypeVar("T")

_NO_PARTNER, _REPEATED = -1, -2
_MIXERS = np.array([pow(0x9E3779B97F4A7C15, power, 2**64) for power in range(1, 6)], np.uint64)
_MIN_TABLE_BITS = 14
_CROWDED = 3
"""A section with this many times its share of the rows holds mostly one hash."""


def match_part(task: MatchTask, part: Partition) -> MatchCounts:
    """Match the rows of one partition, on several threads, and return the counts."""
    counts = _Matcher(task, part).match() if part.fits else match_duplicates(task, part.inputs, part.workspace)
    if counts.differing:
        left_rows = counts.equal + counts.changed + counts.only["left"]
        counts.evidence.breakdown.add_left(task.plan, part.inputs[0], left_rows, counts.equal)
    return counts


class _Matcher:
    """Matches the rows of a partition that fits in memory, a section at a time on each thread."""

    def __init__(self, task: MatchTask, part: Partition) -> None:
        self._task, self._plan, self._part, self._workspace = task, task.plan, part, part.workspace
        # Identical rows cancel early, with two exceptions. Under a tolerance, the best pairing may give them other
        # partners. And a recheck counts a key's equal rows again.
        self._cancels = not (task.plan.loose_columns or task.max_keys)
        self._unmatched: list[list[pa.RecordBatch]] = [[], []]
        """For each side, the rows that are left for `duplicates`."""

    def match(self) -> MatchCounts:
        """Match all the rows, and return the counts."""
        sides = self._map(lambda read: load_batches(read()), self._part.inputs)
        if not any(sides):
            return MatchCounts()
        left, right = self._cut_into_sections(sides)
        usual, crowded = _find_crowded(left, right)
        threads = min(self._workspace.threads, len(usual))
        shares = [usual[first::threads] for first in range(threads)]
        results = self._map(partial(self._match_sections, left, right), shares)
        for section in crowded:
            if self._cancels and self._plan.keys:
                results.append(self._cancel_crowded([left.slices(section), right.slices(section)]))
            else:
                self._keep_unmatched(left.slices(section), right.slices(section))
        if any(self._unmatched):
            counts = match_duplicates(self._task, [partial(iter, side) for side in self._unmatched], self._workspace)
            # If identical rows were cancelled, the repeated keys were counted before that.
            results.append(replace(counts, duplicates=Counter()) if self._cancels else counts)
        return MatchCounts.combine(results)

    def _map(self, task: Callable[[S], T], items: Iterable[S]) -> list[T]:
        return list(map(task, items)) if self._part.is_small else self._workspace.map(task, items)

    def _cut_into_sections(self, sides: Sequence[list[pa.RecordBatch]]) -> list[Sections]:
        batches = [batch for side in sides for batch in side]
        rows, size = sum(map(len, batches)), sum(batch.nbytes for batch in batches)
        count = min(MAX_SECTIONS, 1 + max(rows // BATCH_ROWS, size // (2 * bytes_per_batch(batches[0].num_columns))))
        return self._map(lambda side: Sections(side or [batches[0][:0]], count), sides)

    def _match_sections(self, left: Sections, right: Sections, sections: Sequence[int]) -> MatchCounts:
        with self._task.findings() as findings:
            for section in sections:
                self._workspace.monitor.check()
                pair = left.rows(section), right.rows(section)
                repeated = _match_section(self._plan, findings, *pair)
                if self._cancels and any(map(len, repeated)):
                    self._count_duplicates(findings.counts, [[rows] for rows in repeated])
                    findings.counts.equal += self._cancel(*map(self._hash_whole_rows, repeated))
                else:
                    self._keep_unmatched(repeated[:1], repeated[1:])
                self._workspace.monitor.advance(sum(map(len, pair)))
                if section == sections[-1] and findings.has_candidates:  # a few of them are counted only at the end
                    findings.counts.evidence.breakdown.rule_out_columns(self._plan, pair[0])
        return findings.counts

    def _cancel_crowded(self, sides: Sequence[list[pa.RecordBatch]]) -> MatchCounts:
        """Cut a crowded section again by the hashes of whole rows, so that all threads can cancel its twins."""
        counts = MatchCounts()
        self._count_duplicates(counts, sides)
        left, right = self._cut_into_sections([self._rehash(side) for side in sides])

        def cancel(section: int) -> int:
            self._workspace.monitor.check()
            self._workspace.monitor.advance(left.count_rows(section) + right.count_rows(section))
            return self._cancel(left.rows(section), right.rows(section))

        usual, crowded = _find_crowded(left, right)
        counts.equal = sum(self._map(cancel, usual))
        for section in crowded:  # these are mostly copies of one row, which DuckDB counts without holding them
            self._keep_unmatched(left.slices(section), right.slices(section))
        return counts

    def _rehash(self, batches: Sequence[pa.RecordBatch]) -> list[pa.RecordBatch]:
        joined = coalesce(filter(len, batches))
        return self._map(lambda rows: sort_by_section(self._hash_whole_rows(rows)), joined)

    def _hash_whole_rows(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        return hash_whole_rows(self._plan, rows, self._workspace)

    def _count_duplicates(self, counts: MatchCounts, sides: Sequence[list[pa.RecordBatch]]) -> None:
        for side, batches in zip(SIDES, sides, strict=True):
            counts.duplicates[side] += count_extra_rows(self._plan, batches)

    def _cancel(self, left: pa.RecordBatch, right: pa.RecordBatch) -> int:
        """Return the number of twins, and keep the other rows."""
        left_rest, right_rest = cancel_identical(self._plan, left, right)
        self._keep_unmatched([left_rest], [right_rest])
        return len(left) - len(left_rest)

    def _keep_unmatched(self, *sides: Sequence[pa.RecordBatch]) -> None:
        for kept, batches in zip(self._unmatched, sides, strict=True):
            kept.extend(filter(len, batches))


def _find_crowded(left: Sections, right: Sections) -> tuple[list[int], list[int]]:
    """Return the sections of the usual size, and those that are too large to copy and match in one piece."""
    sizes = np.array([left.count_rows(section) + right.count_rows(section) for section in range(left.count)])
    is_crowded = sizes > _CROWDED * sizes.mean()
    return np.flatnonzero(~is_crowded).tolist(), np.flatnonzero(is_crowded).tolist()


def _match_section(plan: Plan, findings: Findings, left: pa.RecordBatch, right: pa.RecordBatch) -> list[pa.RecordBatch]:
    """Match the rows whose hashes are unique. Return the other rows of each side, which may be duplicates."""
    hashes = left[HASH].to_numpy(), right[HASH].to_numpy()
    proposed, right_proposed = _propose_partners(*hashes)
    paired = proposed >= 0
    paired[paired] = hashes[0].compress(paired) == hashes[1].take(proposed.compress(paired))
    if paired.any():
        # Rows without a partner get a dummy one, which is faster than filtering them out.
        partners = take_rows(right, np.where(paired, proposed, proposed[paired.argmax()]))
        for name in plan.identity_fields:
            paired &= arrays.same(left[name], partners[name])
        findings.add_pairs(left, partners, paired)
    # A rejected candidate has no partner either, since no other row has its hash.
    right_proposed[proposed[(proposed >= 0) & ~paired]] = _NO_PARTNER
    findings.add_only("left", _select_few(left, ~paired & (proposed != _REPEATED)))
    findings.add_only("right", _select_few(right, right_proposed == _NO_PARTNER))
    return [_select_few(left, proposed == _REPEATED), _select_few(right, right_proposed == _REPEATED)]


def _select_few(rows: pa.RecordBatch, where: Flags) -> pa.RecordBatch:
    return arrays.select(rows, where) if where.any() else rows[:0]


def _propose_partners(left: Hashes, right: Hashes) -> tuple[Indices, Indices]:
    """Find, for each row of each side, the only row of the other side that may have the same hash.

    Each round puts the rows in the slots of a hash table. Rows that share a slot with a row of their own side go to the
    next round, which uses other bits. Those that still collide after the last round are nearly always duplicates.

    Returns:
        For each side, the position of each row's candidate, `_NO_PARTNER` or `_REPEATED`.
    """
    hashes = left, right
    partners = np.full(len(left), _REPEATED, np.int32), np.full(len(right), _REPEATED, np.int32)
    rows = [np.arange(len(side), dtype=np.int32) for side in hashes]
    bits = max(max(len(left), len(right)).bit_length() + 2, _MIN_TABLE_BITS)
    for mixer in _MIXERS:
        waiting = sum(map(len, rows))
        bits = min(bits, waiting.bit_length() + _MIN_TABLE_BITS)  # a smaller table is faster to clear
        slots = [(side.take(own) * mixer >> 64 - bits).view(np.int64) for side, own in zip(hashes, rows, strict=True)]
        tables = np.full((2, 2**bits), _NO_PARTNER, np.int32)
        collisions = []
        for table, own_slots, own in zip(tables, slots, rows, strict=True):
            table[own_slots] = own
            collisions.append(own_slots.compress(table.take(own_slots) != own))
        tables[:, np.concatenate(collisions)] = _REPEATED
        for side in (0, 1):
            partners[side][rows[side]] = found = tables[1 - side].take(slots[side])
            rows[side] = rows[side].compress(found == _REPEATED)
        if sum(map(len, rows)) in (0, waiting):
            break
    return partners
