"""Count the differing rows, and all rows, by each column's values and times, to show where the differences gather.

Differing rows are counted as they are found. The other rows of a partition are counted afterwards, and only if it has
a difference, so a match costs nothing. In a large partition, a sample first shows which columns are worth counting.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.diff.concentration import (
    MIN_SHARE,
    POSSIBLE,
    Concentration,
    Standard,
    find_concentration,
)
from airflow_provider_megadiff.diff.frequencies import (
    MAX_HOURS,
    MAX_VALUES,
    Frequencies,
    count_hours,
    count_values,
    has_too_many_values,
    holds_typed_times,
)
from airflow_provider_megadiff.diff.packed_counts import PackedCounts
from airflow_provider_megadiff.diff.planning.columns import ColumnPlan
from airflow_provider_megadiff.diff.planning.plan import Plan
from airflow_provider_megadiff.diff.sampling import MAX_RANK, rank_rows
from airflow_provider_megadiff.runtime.batches import Batches, coalesce
from airflow_provider_megadiff.values.arrays import Indices
from airflow_provider_megadiff.values.sparse import Cells

Kind = Literal["left_only", "changed", "right_only"]
KINDS: tuple[Kind, ...] = ("left_only", "changed", "right_only")
Group = Kind | Literal["left"]
"""The differing rows of one kind, or all the rows of the left side."""

_SAMPLED_ROWS = 8192
_SMALL_PARTITION = 8 * _SAMPLED_ROWS


class Dimension(NamedTuple):
    """A way to group rows: by a column's values, or by its times."""

    column: str
    is_time: bool


class Distribution(NamedTuple):
    """How the rows of one kind, and all rows, spread over a dimension. Changed rows count by their left values.

    Attributes:
        values: Canonical texts, or hours since 1970, in ascending order. Rows without a time come last, as null.
        differing: For each value, the exact number of rows of this kind.
        total: For each value, the number of all rows: those of the left side, and those on the right only.
        exact: Whether `total` was counted in full, and not estimated from a sample.
    """

    dimension: Dimension
    values: pa.Array
    differing: Indices
    total: Indices
    exact: bool

    def find_concentration(self, standard: Standard) -> Concentration | None:
        """Find the values, or the ranges of time, in which the differing rows gather."""
        return find_concentration(self.differing, self.total, ordered=self.dimension.is_time, standard=standard)


class Breakdown:
    """The counts of rows by dimension. Each thread fills its own, and they are merged. Masked columns stay out."""

    def __init__(self) -> None:
        self._counts: dict[tuple[Group, Dimension], Frequencies] = {}
        self._unfit: set[Dimension] = set()
        """Those with too many values, and text without times."""
        self._estimated: set[Dimension] = set()
        self._packed: dict[tuple[Group, bool], PackedCounts] = {}
        """The counts of all the packed columns, by value and by time. They are never estimated."""
        self._packed_numbers: dict[str, int] = {}

    def add(self, kind: Kind, plan: Plan, rows: pa.RecordBatch) -> None:
        """Count differing rows, which are in the engine's form."""
        for dimension, counted in self._count(plan, rows, list(_list_dimensions(plan.unpacked.values()))):
            self._add_counts(kind, dimension, counted)
        self._count_packed(kind, plan, rows)

    def rule_out_columns(self, plan: Plan, left: pa.RecordBatch) -> None:
        """Stop counting the columns that have too many values in these left rows.

        A few differing rows cannot show that, and in a wide table it is slow to count them by every column.
        """
        for column in plan.unpacked.values():
            dimension = Dimension(column.name, is_time=False)
            if dimension not in self._unfit and has_too_many_values(left[column.field]):
                self._unfit.add(dimension)

    def add_left(self, plan: Plan, read: Callable[[], Batches], rows: int, equal_rows: int) -> None:
        """Count all the left rows of a partition. Call this once, when its differing rows are counted."""
        for batch in coalesce(read()) if plan.packs else ():
            self._count_packed("left", plan, batch)
        if not equal_rows:
            for (group, dimension), counted in list(self._counts.items()):
                if group in ("changed", "left_only"):
                    self._add_counts("left", dimension, counted)
            return
        dimensions = [each for each in _list_dimensions(plan.unpacked.values()) if each not in self._unfit]
        if dimensions and rows > _SMALL_PARTITION:
            self._estimate_left(plan, read(), rows, dimensions)
            dimensions = self._choose_dimensions(plan.unpacked.values(), rows)
            for dimension in dimensions:
                self._counts.pop(("left", dimension), None)
                self._estimated.discard(dimension)
        for batch in coalesce(read()) if dimensions else ():
            for dimension, counted in self._count(plan, batch, dimensions):
                self._add_counts("left", dimension, counted)

    def copy_left_from(self, other: "Breakdown") -> None:
        """Use another's counts of the left side, as a recheck must, since it reads only the differing keys."""
        differing = {name: counts for name, counts in self._counts.items() if name[0] != "left"}
        self._counts = differing | {name: counts for name, counts in other._counts.items() if name[0] == "left"}
        self._unfit |= other._unfit
        self._estimated = other._estimated
        self._packed = {name: counts for name, counts in self._packed.items() if name[0] != "left"}
        self._packed |= {name: counts for name, counts in other._packed.items() if name[0] == "left"}
        self._packed_numbers |= other._packed_numbers

    def merge(self, other: "Breakdown") -> None:
        """Add the counts of another thread or task."""
        self._unfit |= other._unfit
        self._estimated |= other._estimated
        for (group, dimension), counted in other._counts.items():
            self._add_counts(group, dimension, counted)
        self._packed_numbers |= other._packed_numbers
        for (group, is_time), counts in other._packed.items():
            self._add_packed(group, counts, is_time=is_time)

    def list_distributions(self, kind: Kind, columns: Iterable[ColumnPlan], left_rows: int) -> list[Distribution]:
        """List how one kind of row spreads over each dimension. A column with times is not also listed by value.

        Of the packed columns, only those that could show something are listed. `count_passed_over` counts the others.
        """
        found: dict[str, Distribution] = {}
        chosen = self._choose_packed(kind)
        for dimension in _list_dimensions(columns):
            if dimension.column in self._packed_numbers and dimension not in chosen:
                continue
            if dimension.column not in found and (distribution := self._distribute(kind, dimension, left_rows)):
                found[dimension.column] = distribution
        return list(found.values())

    def count_passed_over(self, kind: Kind) -> int:
        """Count the packed columns that were examined, but have too few values to show anything."""
        examined = {dimension.column for dimension in self._list_packed(kind)}
        return len(examined - {dimension.column for dimension in self._choose_packed(kind)})

    def _list_packed(self, kind: Kind) -> list[Dimension]:
        """List the one dimension of each packed column that is fit to group this kind of row by."""
        if (kind, False) not in self._packed:
            return []
        unfit = {(n, is_time) for (_, is_time), counts in self._packed.items() for n in counts.unfit.tolist()}
        timed = {n for (_, is_time), counts in self._packed.items() if is_time for n in counts.list_columns()}
        timed -= {number for number, is_time in unfit if is_time}
        return [
            Dimension(name, number in timed)
            for name, number in self._packed_numbers.items()
            if number in timed or (number, False) not in unfit
        ]

    def _choose_packed(self, kind: Kind) -> set[Dimension]:
        """Choose the packed columns that enough rows have for a pattern, and the first with times for a histogram."""
        counted = [counts for (group, _), counts in self._packed.items() if group in (kind, "left", "right_only")]
        filled = {number for counts in counted for number in counts.list_columns(MIN_SHARE)}
        dimensions = self._list_packed(kind)
        first_timed = [dimension for dimension in dimensions if dimension.is_time][:1]
        return {*first_timed, *(each for each in dimensions if self._packed_numbers[each.column] in filled)}

    def _count_packed(self, group: Group, plan: Plan, rows: pa.RecordBatch) -> None:
        packs = [pack for pack in plan.packs if not pack.is_masked]
        if not packs:
            return
        if not self._packed_numbers:
            columns = sorted(numbered for pack in packs for numbered in pack.columns.items())
            self._packed_numbers = {column.name: number for number, column in columns}
        cells = Cells.concat([pack.for_display(rows) for pack in packs])
        for is_time in (True, False):
            self._add_packed(group, PackedCounts.count(cells, len(rows), is_time=is_time), is_time=is_time)

    def _add_packed(self, group: Group, counts: PackedCounts, *, is_time: bool) -> None:
        before = self._packed.get((group, is_time))
        self._packed[group, is_time] = PackedCounts.add_up(before, counts) if before else counts

    def _look_up(self, group: Group, dimension: Dimension) -> Frequencies | None:
        if dimension.column not in self._packed_numbers:
            return self._counts.get((group, dimension))
        counts = self._packed.get((group, dimension.is_time))
        return counts.of_column(self._packed_numbers[dimension.column]) if counts else None

    def _distribute(self, kind: Kind, dimension: Dimension, left_rows: int) -> Distribution | None:
        groups: tuple[Group, ...] = (kind, "left", "right_only")
        own, left, right_only = (self._look_up(group, dimension) for group in groups)
        if own is None or dimension in self._unfit or (left is None and left_rows):
            return None
        parts = [left.scale(left_rows / left.rows)] if left else []  # partitions without a difference were not counted
        total = Frequencies.add_up(own.scale(0), *parts, *([right_only] if right_only else []))
        if dimension.is_time and total.values.null_count == len(total.values):
            return None
        order = pc.sort_indices(total.values).to_numpy()
        values = total.values.take(order)
        differing = own.look_up(values)
        exact = dimension not in self._estimated and (left is None or left.rows == left_rows)
        return Distribution(dimension, values, differing, np.maximum(total.counts[order], differing), exact)

    def _estimate_left(self, plan: Plan, batches: Batches, rows: int, dimensions: list[Dimension]) -> None:
        bound = np.uint64(MAX_RANK // rows * _SAMPLED_ROWS)
        sample = pa.concat_batches([batch.take(np.flatnonzero(rank_rows(plan, batch) < bound)) for batch in batches])
        for dimension, counted in self._count(plan, sample, dimensions) if len(sample) else ():
            self._add_counts("left", dimension, counted.scale(rows / len(sample)))
            self._estimated.add(dimension)

    def _choose_dimensions(self, columns: Collection[ColumnPlan], rows: int) -> list[Dimension]:
        """Choose those that may have a pattern, and the first with times, which gets a histogram in any case."""
        chosen = []
        for kind in KINDS:
            found = self.list_distributions(kind, columns, rows)
            chosen += [each.dimension for each in found if each.find_concentration(POSSIBLE)]
            chosen += [each.dimension for each in found if each.dimension.is_time][:1]
        return list(dict.fromkeys(chosen))

    def _count(
        self, plan: Plan, rows: pa.RecordBatch, dimensions: list[Dimension]
    ) -> Iterator[tuple[Dimension, Frequencies]]:
        columns = {column.name: column for column in plan.unpacked.values()}
        for dimension in dimensions:
            if dimension not in self._unfit:
                counted = (count_hours if dimension.is_time else count_values)(columns[dimension.column], rows)
                if counted is None:
                    self._unfit.add(dimension)
                else:
                    yield dimension, counted

    def _add_counts(self, group: Group, dimension: Dimension, counted: Frequencies) -> None:
        before = self._counts.pop((group, dimension), None)
        total = Frequencies.add_up(before, counted) if before else counted
        if len(total.values) > (MAX_HOURS if dimension.is_time else MAX_VALUES):
            self._unfit.add(dimension)
        elif dimension not in self._unfit:
            self._counts[group, dimension] = total


def _list_dimensions(columns: Iterable[ColumnPlan]) -> Iterator[Dimension]:
    for column in columns:
        if column.is_masked:
            continue
        if holds_typed_times(column) or column.native in (None, pa.string()):
            yield Dimension(column.name, is_time=True)
        if not holds_typed_times(column):
            yield Dimension(column.name, is_time=False)
