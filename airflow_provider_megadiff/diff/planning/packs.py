"""Compare the rare columns of sparse documents through one field of the engine, which lists the values of each row.

Each column keeps its own plan. Those whose plans differ only by name are treated together, so the work follows the
number of values, and not that of rows times columns.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.diff.planning.columns import ColumnPlan
from airflow_provider_megadiff.diff.planning.saved import SavedColumn
from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.spec.summary import SIDES, Side
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Flags, Indices
from airflow_provider_megadiff.values.json import canonical, documents
from airflow_provider_megadiff.values.json.documents import JsonType, Members
from airflow_provider_megadiff.values.paths import format_path
from airflow_provider_megadiff.values.sparse import Cells, group_positions, split_columns

Encode = Callable[[ColumnPlan, pa.Array], dict[str, pa.Array]]
"""Turns the values of a column into its fields in the engine."""


@dataclass(frozen=True)
class Pack:
    """Columns that are compared as canonical text, and share a field. They are all loose or not, and masked or not.

    In each row the field holds a map from a column's number to its value, in the order of the numbers, without nulls.
    So two rows are identical in the field exactly if they are in every column.
    """

    field: str
    columns: Mapping[int, ColumnPlan]
    """By their positions among all the compared columns."""

    has_some_sets = False

    @property
    def fields(self) -> list[str]:
        """Its fields in the engine."""
        return [self.field]

    @property
    def identity_fields(self) -> list[str]:
        """The fields in which equal values are identical, tolerances aside."""
        return self.fields

    @property
    def source_field(self) -> str:
        """The engine's name for the values that the compared form has lost."""
        return f"{self.field}_source"

    @cached_property
    def is_lossy(self) -> bool:
        """Whether the compared form of any column may have lost something that is to be saved."""
        firsts = set(self._first_alike.take(list(self.columns)).tolist())
        return any(SavedColumn(self.columns[first], side).is_lossy for first in firsts for side in SIDES)

    @property
    def is_loose(self) -> bool:
        """Whether two values can be equal without being identical."""
        return self._any_column.is_loose

    @property
    def is_masked(self) -> bool:
        """Whether any part of a value may be masked."""
        return self._any_column.is_masked

    @property
    def _any_column(self) -> ColumnPlan:
        return next(iter(self.columns.values()))

    @cached_property
    def paths(self) -> pa.Array:
        """By number, the path of each column."""
        names = {number: format_path((column.name,)) for number, column in self.columns.items()}
        return pa.array(map(names.get, range(max(names) + 1)), pa.string())

    @cached_property
    def stored_numbers(self) -> dict[Side, dict[str, int]]:
        """For each side, the numbers of the columns that it has, by its own names."""
        return {
            side: {own.column.name: number for number, plan in self.columns.items() if (own := plan.sides[side]).stored}
            for side in SIDES
        }

    @cached_property
    def _first_alike(self) -> Indices:
        """By number, the first column whose plan differs only by name. It is -1 for a column outside the pack."""
        firsts: dict[Hashable, int] = {}
        found = np.full(max(self.columns) + 1, -1)
        for number, column in self.columns.items():
            found[number] = firsts.setdefault(_describe_treatment(column), number)
        return found

    def group_alike(self, cells: Cells) -> Iterator[tuple[ColumnPlan, Indices]]:
        """Yield the positions of the cells that are treated alike, with a plan that stands for all their columns."""
        for first, positions in group_positions(self._first_alike.take(cells.columns)):
            yield self.columns[first], positions

    def same(self, left: pa.RecordBatch, right: pa.RecordBatch) -> Flags:
        """Flag the rows in which both sides are identical."""
        return arrays.same(left[self.field], right[self.field])

    def texts(self, rows: pa.RecordBatch) -> pa.Array:
        """Return each row's values as one text, in which masked values are still tokens."""
        return rows[self.field]

    def list_sort_texts(self, rows: pa.RecordBatch) -> list[tuple[pa.Array, pa.Array]]:
        """Do what `ColumnPlan.list_sort_texts` does: first by which columns a row has, and then by each value."""
        members = documents.split(rows[self.field], JsonType.MAP)
        numbers = Members(len(rows), members.parents, members.keys).join()
        values = replace(members, keys=None)
        layers = (values.child(position) for position in range(int(values.positions.max(initial=-1)) + 1))
        return [(texts, texts) for texts in (numbers, *layers)]

    def read(self, rows: pa.RecordBatch) -> Cells:
        """Return the values of rows in the engine's form, in sorted order."""
        return _read_cells(rows[self.field])

    def for_display(self, rows: pa.RecordBatch) -> Cells:
        """Return the values for the report, with masked parts redacted."""
        cells = self.read(rows)
        return replace(cells, values=self._any_column.redact(cells.values))

    def encode(self, side: Side, batch: pa.RecordBatch, encode: Encode, *, keeps_rows: bool) -> dict[str, pa.Array]:
        """Return the pack's fields for a batch of one side, in which each column may be packed or not."""
        compared, sources = [], []
        for column, cells in self._gather(side, batch):
            try:
                fields = encode(column, cells.values)
            except DataError:  # the message names a column, so find the one that is at fault
                for number, positions in group_positions(cells.columns):
                    encode(self.columns[number], cells.values.take(positions))
                raise
            compared.append(cells.with_values(fields.pop(column.field)))
            sources += [cells.with_values(canonical.quote(lost)) for lost in fields.values()]
        packed = {self.field: compared} | ({self.source_field: sources} if keeps_rows and self.is_lossy else {})
        return {name: _write_cells(Cells.concat(parts), batch.num_rows) for name, parts in packed.items()}

    def _gather(self, side: Side, batch: pa.RecordBatch) -> Iterator[tuple[ColumnPlan, Cells]]:
        """Yield a batch's values in groups that are treated alike: the packed ones, and then those in columns."""
        columns, packed = split_columns(batch, self.stored_numbers[side])
        for column, positions in self.group_alike(packed):
            yield column, packed.take(positions)
        numbers = np.array(list(columns), np.int64)
        for first, positions in group_positions(self._first_alike.take(numbers)):
            cells = Cells.of_columns({number: columns[number] for number in numbers.take(positions).tolist()})
            if len(cells):
                yield self.columns[first], cells

    def saved_columns(self, side: Side, rows: pa.RecordBatch) -> dict[int, pa.Array]:
        """Recover, by number, a side's own values in each column in which these rows have any."""
        lost = _read_cells(rows[self.source_field]) if self.is_lossy else Cells.concat([])
        compared, lost = self.read(rows).align(lost.with_values(canonical.content(lost.values)))

        def decode(column: ColumnPlan, positions: Indices) -> pa.Array:
            saved = SavedColumn(column, side)
            fields = {column.field: compared.values, saved.source_field: lost.values}
            return saved.decode(pa.record_batch(fields).take(positions))

        columns: dict[int, pa.Array] = {}
        for column, positions in self.group_alike(compared):
            cells = compared.take(positions)
            try:
                columns |= replace(cells, values=decode(column, positions)).to_columns(len(rows))
            except DataError:
                for number, own in group_positions(cells.columns):
                    decode(self.columns[number], positions.take(own))
                raise
        return columns


def _describe_treatment(column: ColumnPlan) -> Hashable:
    """Sum up all that decides how a column's values are encoded, explained and saved."""
    return tuple(
        (
            own.stored,
            own.column.kind,
            str(own.column.type),
            str(own.source.type),
            own.mark_changes,
            tuple((each.path, each.rank, each.mid_name, *each.settings.items()) for each in own.scope.clauses),
        )
        for own in column.sides.values()
    )


def _write_cells(cells: Cells, length: int) -> pa.Array:
    cells = cells.sort()
    keys = arrays.concat('"', pa.array(cells.columns).cast(pa.string()), '"')
    return Members(length, cells.rows, cells.values, keys).join()


def _read_cells(maps: pa.Array) -> Cells:
    members = documents.split(maps.fill_null("{}"), JsonType.MAP)
    return Cells(members.parents, pc.ascii_trim(members.keys, '"').cast(pa.int64()).to_numpy(), members.values)
