"""Pair the rows of a duplicate key so that as many pairs as possible are equal.

Under a tolerance, 1.00 equals 1.01 and 1.01 equals 1.02, but 1.00 does not equal 1.02. A set likewise equals two lists
that differ from each other. So neither sorting nor cancelling identical rows finds the best pairs: that takes a maximum
bipartite matching.
"""

from collections import deque

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.diff.matching.pairs import find_differing_rows
from airflow_provider_megadiff.diff.planning.plan import Plan
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Flags, Indices

MAX_GROUP_ROWS = 200_000
"""The largest group that is matched in memory. The rows of a larger one are paired in the order of their text."""
UNPAIRED = -1

_REACHES = (4, 128)
"""For each round, how many neighbours above and below its own value a row is tested against."""
_MAX_GROUP_CANDIDATES = 2_000_000
_FIRST_NUMBER = r'^(?:[^"0-9-]|"(?:[^"\\]|\\.)*")*(?P<number>-?[0-9]+(?:\.[0-9]+)?(?:e-?[0-9]{1,2})?)'


def assign_partners(plan: Plan, rows: pa.RecordBatch, groups: Indices, is_right: Flags, batch_rows: int) -> Indices:
    """Pair equal rows of the two sides within each group.

    Args:
        plan: The comparison's plan.
        rows: The rows of both sides. Those of one group are identical, except in the plan's loose columns.
        groups: The group of each row, numbered from 0.
        is_right: Which rows are of the right side.
        batch_rows: How many candidate pairs to compare at once.

    Returns:
        For each row, the position of its partner, or `UNPAIRED`.
    """
    rows = rows.select([name for column in plan.loose_columns for name in column.fields])
    order = _sort_by_value(plan, rows, groups)
    matching = _Matching(plan, rows.take(order), groups[order], is_right[order], batch_rows)
    matching.pair_identical_rows()
    matching.try_same_ranks()
    for reach in _REACHES:
        matching.try_neighbours(reach)
    partners = np.empty(len(order), np.int64)
    partners[order] = np.where(matching.partners == UNPAIRED, UNPAIRED, order[matching.partners])
    return partners


def _sort_by_value(plan: Plan, rows: pa.RecordBatch, groups: Indices) -> Indices:
    """Order rows so that those with close values are neighbours. ISO 8601 times already sort as text."""
    keys = [pa.array(groups)]
    for sortable, texts in (pair for column in plan.loose_columns for pair in column.list_sort_texts(rows)):
        numbers = pc.struct_field(pc.extract_regex(sortable, _FIRST_NUMBER), "number").cast(pa.float64())
        keys += [numbers, sortable, texts]
    table = pa.table(keys, names=list(map(str, range(len(keys)))))
    order: Indices = pc.sort_indices(table, [(name, "ascending") for name in table.column_names]).to_numpy()
    return order.astype(np.int64)


class _Matching:
    """The pairs found so far among rows that are sorted by group and value. Each round can only add to their number."""

    def __init__(self, plan: Plan, rows: pa.RecordBatch, groups: Indices, is_right: Flags, batch_rows: int) -> None:
        self.partners = np.full(len(groups), UNPAIRED)
        self._plan, self._rows, self._batch_rows = plan, rows, batch_rows
        self._groups, self._is_right = groups, is_right
        self._lefts, self._rights = np.flatnonzero(~is_right), np.flatnonzero(is_right)
        self._equal_rights: dict[int, list[int]] = {}

    def pair_identical_rows(self) -> None:
        """Start from the pairs that need no tolerance. They are only broken up to gain a pair."""
        repeats = self._groups[1:] == self._groups[:-1]
        for column in self._plan.loose_columns:
            repeats &= column.same(self._rows[1:], self._rows[:-1])
        lefts, rights = self._zip_within(np.concatenate([[0], np.cumsum(~repeats)]))
        self.partners[lefts], self.partners[rights] = rights, lefts

    def try_same_ranks(self) -> None:
        """Try the n-th left row against the n-th right one, which settles a match in one loose number or time."""
        lefts, rights = self._zip_within(self._groups)
        unsettled = self._in_unsettled_group(lefts)
        self._add_candidates(lefts[unsettled], rights[unsettled])

    def try_neighbours(self, reach: int) -> None:
        """Try each left row against the right rows nearest to it."""
        lefts = self._lefts[self._in_unsettled_group(self._lefts)]
        groups, right_groups = self._groups[lefts], self._groups[self._rights]
        reaches = np.minimum(reach, _MAX_GROUP_CANDIDATES // np.bincount(self._groups)[groups])
        nearest = self._rights.searchsorted(lefts)
        starts = np.maximum(nearest - reaches, right_groups.searchsorted(groups, "left"))
        counts = np.minimum(nearest + reaches, right_groups.searchsorted(groups, "right")) - starts
        self._add_candidates(np.repeat(lefts, counts), self._rights[arrays.ranges(starts, counts)])

    def _zip_within(self, runs: Indices) -> tuple[Indices, Indices]:
        """Put the n-th left row of each run beside its n-th right row."""
        left_runs, right_runs = runs[self._lefts], runs[self._rights]
        positions = right_runs.searchsorted(left_runs) + np.arange(len(left_runs)) - left_runs.searchsorted(left_runs)
        exists = positions < right_runs.searchsorted(left_runs, "right")
        return self._lefts[exists], self._rights[positions[exists]]

    def _in_unsettled_group(self, rows: Indices) -> Flags:
        """Find the rows whose group still has an unpaired row on both sides."""
        unpaired = self.partners == UNPAIRED
        unsettled = np.intersect1d(self._groups[unpaired & self._is_right], self._groups[unpaired & ~self._is_right])
        return np.isin(self._groups[rows], unsettled)

    def _add_candidates(self, lefts: Indices, rights: Indices) -> None:
        for start in range(0, len(lefts), self._batch_rows):
            left, right = (side[start : start + self._batch_rows] for side in (lefts, rights))
            sides = self._rows.take(left), self._rows.take(right)
            equal = ~find_differing_rows(self._plan.loose_columns, *sides, self._plan.zone)
            for row, other in zip(left[equal].tolist(), right[equal].tolist(), strict=True):
                self._equal_rights.setdefault(row, []).append(other)
        self.partners = np.array(_maximise(self.partners.tolist(), self._equal_rights))


def _maximise(partners: list[int], equal_rights: dict[int, list[int]]) -> list[int]:
    """Grow a matching along augmenting paths until there is none."""
    grown = True
    while grown:
        reached_from: dict[int, int] = {}  # shared by the searches of one pass, which keeps the pass linear
        unpaired = [left for left in equal_rights if partners[left] == UNPAIRED]
        grown = sum(_augment(left, partners, equal_rights, reached_from) for left in unpaired) > 0
    return partners


def _augment(start: int, partners: list[int], equal_rights: dict[int, list[int]], reached_from: dict[int, int]) -> bool:
    """Give a left row a partner, moving other rows to other partners as needed. Returns whether that worked."""
    waiting = deque([start])
    while waiting:
        left = waiting.popleft()
        for right in equal_rights.get(left, ()):
            if right in reached_from:
                continue
            reached_from[right] = left
            if partners[right] == UNPAIRED:
                _switch_partners(right, partners, reached_from)
                return True
            waiting.append(partners[right])
    return False


def _switch_partners(right: int, partners: list[int], reached_from: dict[int, int]) -> None:
    while right != UNPAIRED:
        left = reached_from[right]
        previous = partners[left]
        partners[left], partners[right] = right, left
        right = previous
