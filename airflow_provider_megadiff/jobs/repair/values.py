"""Turn the left side's values into the target's, and prove that each would be read back as the same value."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.crypto.fields import encrypt_field
from airflow_provider_megadiff.crypto.keyring import Keyring
from airflow_provider_megadiff.crypto.tags import add_encryption
from airflow_provider_megadiff.diff.matching.pairs import find_differing_rows
from airflow_provider_megadiff.diff.planning.align import Alignment
from airflow_provider_megadiff.diff.planning.columns import ColumnPlan
from airflow_provider_megadiff.diff.planning.side import Contents
from airflow_provider_megadiff.jobs.repair.ciphertext import holds_ciphertext
from airflow_provider_megadiff.jobs.repair.rows import Difference, encode, read_column
from airflow_provider_megadiff.spec.compare import Rule
from airflow_provider_megadiff.spec.summary import SIDES
from airflow_provider_megadiff.stores.repair import Converted, RepairTarget
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Flags
from airflow_provider_megadiff.values.bad_rows import BadRows, reject_rows
from airflow_provider_megadiff.values.json import marks
from airflow_provider_megadiff.values.json.documents import JsonType, json_types, nulls_as_absent
from airflow_provider_megadiff.values.json.from_arrow import column_texts
from airflow_provider_megadiff.values.parse.nested import from_texts
from airflow_provider_megadiff.values.schema import Column, ColumnKind

_READING = ("as_", "format", "unit", "split")
"""The settings of a rule that say what a value means. All the others forgive or hide something."""
_INEXACT = "the table's column cannot hold the value exactly. Fix the value, or give the column another type."
_STILL_DIFFERS = (
    "once written, the value would still differ from the left's. If the types differ, add a rule such as 'as: boolean'."
)
_NEEDS_KEYRING = "the field is encrypted. Give the job a 'keyring'."
_PLAIN_TEXT = "the table may hold ciphertext in this column, so it gets no plain text. Use an ingest job."


@dataclass(frozen=True)
class Cell:
    """One value for the target, or why there is none.

    Attributes:
        text: The canonical text that the comparison would see in the target.
        stored: The value in the target's own form.
        cause: Why it cannot be written.
    """

    text: str | None = field(default=None, repr=False)
    stored: Any = field(default=None, repr=False)
    cause: str | None = None


class ValueConverter:
    """Converts the values of any column that both sides have, including those that the job ignores.

    Attributes:
        columns: Those columns by name, planned for an exact comparison.
    """

    def __init__(
        self, found: Difference, target: RepairTarget, keyring: Keyring | None, with_ciphertext: Collection[str]
    ) -> None:
        self._found, self._target, self._keyring = found, target, keyring
        self._plan = _align_exactly(found).plan
        self.columns = {column.name: column for column in self._plan.columns}
        right = found.sides.inputs["right"]
        self._stored_columns = {column.name: column for column in right.stream.schema.columns}
        self._with_ciphertext = with_ciphertext
        contents = found.sides.contents
        self._still_encrypted = {(side, c.name) for side in SIDES for c in contents[side].schema.columns if c.encrypted}

    def convert(self, name: str, rows: pa.RecordBatch) -> list[Cell]:
        """Convert one column of some left rows.

        A value is written as it is if it can be. Otherwise it is written as the job reads it, such as the time that a
        cell spells in the job's format. Either way the result must equal the left value with nothing forgiven.
        """
        column = self.columns[name]
        if any((side, own.column.name) in self._still_encrypted for side, own in column.sides.items()):
            return [Cell(cause=_NEEDS_KEYRING)] * rows.num_rows
        compared = encode(self._plan, [column], "left", rows)
        given, values, right = column.sides["left"].source, read_column(column, "left", rows), column.sides["right"]
        if pa.types.is_timestamp(given.type) and pa.types.is_timestamp(right.source.type) and given.type.tz:
            values = values if right.source.type.tz else _to_local(values, self._plan.zone)
            given = replace(given, type=values.type)
        own = self._convert_exactly(column, given, values, compared)
        usual_types = self._found.sides.contents["right"].types_in(right.source) if right.stored else ()
        if all(_is_usual(cell, usual_types) for cell in own):
            return own
        as_read = self._convert_exactly(
            column, Column.document(name), nulls_as_absent(column.texts(compared)), compared
        )
        return [_choose(first, second, usual_types) for first, second in zip(own, as_read, strict=True)]

    def convert_texts(self, name: str, texts: Sequence[str | None]) -> list[Cell]:
        """Convert values that already have the canonical text which the target would give."""
        return self._convert_fitting(self.columns[name], Column.document(name), pa.array(texts, pa.string()))

    def _convert_exactly(self, column: ColumnPlan, given: Column, values: pa.Array, left: pa.RecordBatch) -> list[Cell]:
        cells = self._convert_fitting(column, given, values)
        right = column.sides["right"]
        if not right.stored:  # no item has this attribute yet, so there is no type to convert to
            return cells
        texts = pa.array([cell.text for cell in cells], pa.string())
        read_back, is_unreadable = _read_as(right.source, texts)
        written = encode(self._plan, [column], "right", pa.record_batch({right.column.name: read_back}))
        # A column that holds a value which its usual type cannot, such as NaN, is read as another type next time.
        differs = find_differing_rows([column], left, written, self._plan.zone) & ~is_unreadable
        return [
            Cell(cause=_STILL_DIFFERS) if bad and not cell.cause else cell
            for cell, bad in zip(cells, differs, strict=True)
        ]

    def _convert_fitting(self, column: ColumnPlan, given: Column, values: pa.Array) -> list[Cell]:
        right = column.sides["right"].source
        given = replace(given, sets=tuple(dict.fromkeys([*given.sets, *right.sets])))
        return _convert_each(partial(self._convert_for_target, column, given), values)

    def _convert_for_target(self, column: ColumnPlan, given: Column, values: pa.Array) -> Converted:
        name, plain = self._found.stored_name(column), column.sides["right"].source
        tags = self._stored_columns.get(plain.name, plain).encrypted
        if not tags:
            converted = self._target.convert(name, given, values)
            if plain.name.casefold() in self._with_ciphertext:
                is_plain = arrays.present(converted.texts) & ~holds_ciphertext(converted.texts)
                reject_rows(is_plain, name, _PLAIN_TEXT)
            return converted
        assert self._keyring is not None
        values, misfits = _read_as(plain, marks.unmark(column_texts(given, values)))
        reject_rows(misfits, name, _INEXACT)
        texts = column_texts(plain, values)
        for tag in tags:
            values, plain = encrypt_field(plain, tag, values, self._keyring), add_encryption(plain, tag)
        return Converted(texts, self._target.convert(name, plain, values).stored)


def _to_local(instants: pa.Array, zone: str) -> pa.Array:
    """Return the times that a clock in the zone showed."""
    return pc.local_timestamp(instants.cast(pa.timestamp(instants.type.unit, zone)))


def _align_exactly(found: Difference) -> Alignment:
    """Plan a comparison of every column that reads values as the job does, and forgives and masks nothing."""
    job = found.job
    readings = (rule for rule in job.rules if rule.as_ or rule.split)
    rules = tuple(Rule(path=rule.path, **{name: getattr(rule, name) for name in _READING}) for rule in readings)
    sources: dict[str, Any] = {side: getattr(job, side).model_copy(update={"protect": ()}) for side in SIDES}
    exact = job.model_copy(update={"fields": None, "ignore": (), "rules": rules, **sources})
    contents = {side: _remove_tags(own) for side, own in found.sides.contents.items()}
    return Alignment(exact, contents, found.sides.alignment.mixed_marks)


def _remove_tags(contents: Contents) -> Contents:
    columns = tuple(replace(column, protected=(), encrypted=()) for column in contents.schema.columns)
    return replace(contents, schema=replace(contents.schema, columns=columns))


def _convert_each(convert: Callable[[pa.Array], Converted], values: pa.Array) -> list[Cell]:
    """Convert values, and again without those that are rejected, until the rest fit."""
    cells, rows = [Cell()] * len(values), np.arange(len(values))
    while len(rows):
        try:
            converted = convert(values.take(rows))
        except BadRows as bad:
            for row in rows[bad.rows]:
                cells[row] = Cell(cause=bad.cause)
            rows = rows[~bad.rows]
        else:
            for row, text, stored in zip(rows, converted.texts.to_pylist(), converted.stored, strict=True):
                cells[row] = Cell(text, stored)
            break
    return cells


def _read_as(column: Column, texts: pa.Array) -> tuple[pa.Array, Flags]:
    """Parse canonical text as a column's values, and flag those that do not fit."""
    if column.kind is ColumnKind.DOCUMENT:
        return texts, np.zeros(len(texts), np.bool_)
    return from_texts(texts, column.type)


def _is_usual(cell: Cell, types: Collection[JsonType]) -> bool:
    """Tell whether a value can be written, and has a type that other documents of the target have in this field."""
    if cell.cause or cell.text is None or not types:
        return not cell.cause
    return JsonType(json_types(pa.array([cell.text]))[0]) in types


def _choose(own: Cell, as_read: Cell, types: Collection[JsonType]) -> Cell:
    usual = (cell for cell in (own, as_read) if _is_usual(cell, types))
    return next(usual, as_read if own.cause and not as_read.cause else own)
