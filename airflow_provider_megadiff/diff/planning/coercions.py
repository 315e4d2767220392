"""Decide how to compare two columns of different types, path by path. Every decision is listed in the summary."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import pyarrow as pa

from airflow_provider_megadiff.diff.rules import coerce
from airflow_provider_megadiff.diff.rules.scope import FIXED, IMPLIED, Clause, Scope
from airflow_provider_megadiff.spec.summary import SIDES, Coercion, Side, TypeDifference
from airflow_provider_megadiff.values.arrays import Transform
from airflow_provider_megadiff.values.json import marks
from airflow_provider_megadiff.values.json.documents import JsonType
from airflow_provider_megadiff.values.json.unions import find_mixed_unions, list_coercible_branches, may_hold_bytes
from airflow_provider_megadiff.values.parse import TextReader
from airflow_provider_megadiff.values.paths import Path, Segment, Wildcard, format_path, overlap
from airflow_provider_megadiff.values.schema import Column, ColumnKind, Notation
from airflow_provider_megadiff.values.time.iso import time_kind
from airflow_provider_megadiff.values.time.reference import TimeKind
from airflow_provider_megadiff.values.type_names import format_type
from airflow_provider_megadiff.values.types import (
    children,
    is_binary,
    is_list,
    is_number,
    map_children,
    walk,
)

OTHER: dict[Side, Side] = {"left": "right", "right": "left"}

_DOCUMENT = pa.json_()
"""Stands for the type of a value that may be anything."""
_CONTAINERS = {JsonType.LIST, JsonType.MAP}
_PLURALS = {
    TimeKind.DATE: "dates",
    TimeKind.TIME: "times",
    TimeKind.LOCAL: "timestamps without a zone",
    TimeKind.INSTANT: "timestamps",
    None: "strings that hold a time",
}
_PROMOTIONS = {(TimeKind.DATE, TimeKind.LOCAL), (TimeKind.DATE, TimeKind.INSTANT), (TimeKind.LOCAL, TimeKind.INSTANT)}


@dataclass
class Coercions:
    """The conversions for one pair of columns. `decide` fills in the clauses, notes and marks."""

    name: str
    scope: Scope
    zone: str
    mixed_marks: Collection[str] = ()
    """The fields in which an earlier scan found both decimal marks."""
    clauses: dict[Side, list[Clause]] = field(default_factory=lambda: {side: [] for side in SIDES})
    notes: list[Coercion] = field(default_factory=list)
    type_differences: list[TypeDifference] = field(default_factory=list)
    mark_changes: dict[Side, list[tuple[Path, Transform]]] = field(default_factory=lambda: {side: [] for side in SIDES})
    _readers: dict[Side, TextReader] = field(init=False)
    _marked: Collection[Side] = field(init=False)
    _outlines: dict[Side, pa.DataType | None] = field(init=False)

    def decide(
        self,
        columns: Mapping[Side, Column],
        seen: Mapping[Side, Collection[JsonType]],
        marked: Mapping[Side, Collection[Path]],
    ) -> None:
        """Work out the clauses, notes and marks of both sides.

        Args:
            columns: Each side's column.
            seen: The types that each side's documents hold.
            marked: The sides whose documents mark their bytes and sets, each with the paths that hold a set in some
                rows and a list in others.
        """
        types = {side: _value_type(own) for side, own in columns.items()}
        self._marked = marked.keys()
        self._outlines = {side: own.outline for side, own in columns.items()}
        self._readers = {side: self._reader(own, columns[OTHER[side]]) for side, own in columns.items()}
        for side, own in columns.items():
            other, held = columns[OTHER[side]], set(seen[OTHER[side]])
            if own.kind is ColumnKind.UNTYPED:
                types[side] = self._plan_cells(side, other, held)
                self._change_marks(OTHER[side], (), marks.unmark_bytes)
            elif own.kind is ColumnKind.TYPED and own.type == pa.string() and held & _CONTAINERS:
                self._change_marks(OTHER[side], (), marks.unmark_inner_bytes)
                note = f"{side} text that is a JSON list or map is read as one"
                self._read(side, (), coerce.as_json_containers, note)
            for clause in self.scope.clauses:
                if clause.settings.get("as_") == "number":
                    self._number_reader(side, clause.path)
                elif clause.settings.get("as_") and own.notation.decimal_mark:
                    self.clauses[side].append(Clause(clause.path, {"reader": self._readers[side]}, IMPLIED))
        self._plan_values((), *types.values(), declared=all(own.kind is ColumnKind.TYPED for own in columns.values()))
        self._plan_sets(columns, marked)
        for column in columns.values():
            for path in column.protected:
                self._set_on_both_sides(path, FIXED, mask=True)

    def note(self, path: Path, text: str) -> None:
        """Record a coercion for the summary, unless its path is ignored."""
        if not self.scope.at(path).ignored:
            self.notes.append(Coercion(path=format_path((self.name, *path)), coercion=text))

    def _set_on_both_sides(self, path: Path, rank: int, **settings: bool) -> None:
        for clauses in self.clauses.values():
            clauses.append(Clause(path, settings, rank))

    def _change_marks(self, side: Side, path: Path, change: Transform) -> None:
        if side in self._marked:
            self.mark_changes[side].append((path, change))

    def _plan_sets(self, columns: Mapping[Side, Column], some_sets: Mapping[Side, Collection[Path]]) -> None:
        """Ignore order in the rows where either side holds a set. Keep the set marks where that varies by row."""
        always = [path for column in columns.values() for path in column.sets]
        for path in always:
            self._set_on_both_sides(path, IMPLIED, unordered=True)
            self.note(path, "a set on one side, so order does not count")
        by_row = [
            path
            for path in dict.fromkeys(path for paths in some_sets.values() for path in paths)
            if path not in always
            and not any(clause.settings.keys() & {"unordered", "match_by"} for clause in self.scope.at(path).here)
        ]
        for path in by_row:
            self._set_on_both_sides(path, IMPLIED, some_sets=True)
            self.note(path, "a set in some rows, so order does not count in those")
        for side, paths in some_sets.items():
            settled = [(path, marks.unmark_outer_sets) for path in (*columns[side].sets, *paths) if path not in by_row]
            self.mark_changes[side] += settled if by_row else [((), marks.unmark_sets)]

    def _tells_bytes_apart(self, side: Side, path: Path) -> bool:
        """Check whether a side's documents mark their bytes at a path, so that any other string there is text."""
        outline = self._outlines[side]
        if outline is None:
            return side in self._marked
        return any(
            side in self._marked or not may_hold_bytes(union)
            for union_path, union in find_mixed_unions(outline)
            if len(union_path) <= len(path) and overlap(union_path, path)
        )

    def _plan_bytes(self, side: Side, path: Path, own: pa.DataType, other: pa.DataType) -> None:
        """Bytes differ from their base64 string, unless the other side has no other way to hold them."""
        if (is_binary(own) or own == _DOCUMENT) and not self._tells_bytes_apart(side, path):
            self._change_marks(side, path, marks.unmark_bytes)  # outside a mixed union, the declared type decides
        if other == _DOCUMENT and not self._tells_bytes_apart(OTHER[side], path):
            self._change_marks(side, path, marks.unmark_bytes)
        elif is_binary(own) and not is_binary(other):
            self.mark_changes[side].append((path, marks.mark_bytes))

    def _read(self, side: Side, path: Path, read: Transform, note: str) -> None:
        self.clauses[side].append(Clause(path, {"read": read}, IMPLIED))
        self.note(path, note)

    def _has_format(self, path: Path) -> bool:
        """Check whether a rule gives a time format for a path. If so, no other format is guessed."""
        return self.scope.at(path).settings.format is not None

    def _reader(self, own: Column, other: Column) -> TextReader:
        """Return the reader for a column's text. Cells may be an export of the other side, and use its notation."""
        printed = other.notation if own.kind is ColumnKind.UNTYPED else Notation()
        return TextReader(self.zone, own.notation.decimal_mark, currency=printed.currency, padded=printed.padded)

    def _number_reader(self, side: Side, path: Path) -> TextReader:
        """Return the reader for text that is read as decimals, and make the scan count its decimal marks."""
        name, reader = f"{side} {format_path((self.name, *path))}", self._readers[side]
        settings: dict[str, object] = {}
        if name in self.mixed_marks:
            reader = replace(reader, mixed_marks=True)
            cause = f"the point in {side} numbers like 1.000 may be a thousands separator, so they match no number"
            self.note(path, f"{cause}: set 'decimal_mark' on the CSV source")
        elif reader.decimal_mark is None:
            settings["marks_field"] = name
        self.clauses[side].append(Clause(path, settings | {"reader": reader}, IMPLIED))
        return reader

    def _read_cells_as_documents(self, side: Side, other: Column, held: set[JsonType]) -> bool:
        """Read the cells as JSON or as arrays. Return False if the other side holds neither."""
        reader, notation = self._readers[side], other.notation
        if self.scope.settings.split and JsonType.LIST in held:
            held = held - {JsonType.STRING}  # the strings will be lists too
        has_decimal_commas = reader.decimal_mark == "," and held == {JsonType.NUMBER}
        if other.kind is ColumnKind.DOCUMENT and notation.array_of is not None:
            read_arrays = partial(coerce.as_arrays_of, notation.array_of, reader)
            self._read(side, (), read_arrays, f"{side} cells are read as arrays")
        elif other.kind is ColumnKind.DOCUMENT and notation.json and not has_decimal_commas:
            self._read(side, (), coerce.as_json, f"{side} cells are read as JSON")
        elif pa.types.is_nested(other.type) or (held and held <= _CONTAINERS):
            read = coerce.as_lists if is_list(other.type) else coerce.as_containers
            self._read(side, (), read, f"{side} cells are read as JSON, or as PostgreSQL arrays")
            for path, inner in walk(other.type):
                if path and not (pa.types.is_nested(inner) or inner == _DOCUMENT):
                    self._read_cells_as(side, path, inner)
        else:
            return False
        return True

    def _plan_cells(self, side: Side, other: Column, held: set[JsonType]) -> pa.DataType:
        """Read untyped cells as the other side's type. Return the type that they then have."""
        if self._read_cells_as_documents(side, other, held):
            return _DOCUMENT
        reader = self._readers[side]
        to = pa.bool_() if held == {JsonType.BOOLEAN} else other.type
        if other.kind is ColumnKind.UNTYPED or len(held) > 1:
            self._compare_as_text(mixed=bool(held))
        elif held == {JsonType.NUMBER}:
            read_numbers = partial(coerce.as_numbers, self._number_reader(side, ()))
            self._read(side, (), read_numbers, f"{side} cells are read as numbers")
            may_be_whole = other.declared is None and self.scope.settings.as_ is None
            self.clauses[side].append(Clause((), {"may_be_whole": may_be_whole}, IMPLIED))
        elif to == pa.string():
            for each in SIDES if reader.padded else ():
                read_unpadded = partial(coerce.as_cells_of, to, reader)
                self._read(each, (), read_unpadded, "spaces that pad a char(n) value do not count")
        elif self._read_cells_as(side, (), to):
            zone = f" (in {self.zone} where no zone is given)" if time_kind(to) is TimeKind.INSTANT else ""
            self.note((), f"{side} cells are read as {format_type(to)}{zone}")
            return to
        return pa.string()

    def _read_cells_as(self, side: Side, path: Path, to: pa.DataType) -> bool:
        """Read the scalars at a path in the cells as a type. Return False if the type or a rule prevents that."""
        if to == pa.null() or (time_kind(to) and self._has_format(path)):
            return False
        is_fractional = is_number(to) and not pa.types.is_integer(to)
        reader = self._number_reader(side, path) if is_fractional else self._readers[side]
        settings = {"read": partial(coerce.as_cells_of, to, reader), "reader": reader}
        self.clauses[side].append(Clause(path, settings, IMPLIED))
        return True

    def _compare_as_text(self, *, mixed: bool) -> None:
        """Compare both sides as text, since neither has a single type to convert the other to."""
        settings = self.scope.settings
        # With different decimal marks, the same text is not the same number.
        marks_differ = len({reader.decimal_mark == "," for reader in self._readers.values()}) > 1
        for side in SIDES:
            if mixed:
                self._read(side, (), coerce.as_strings, "the documents mix types, so both sides are read as text")
            if settings.tolerance is not None or settings.relative_tolerance is not None:
                read = partial(coerce.as_text_or_numbers, self._number_reader(side, ()))
                self._read(side, (), read, "cells are read as numbers, for the tolerance")
            elif marks_differ:
                read = partial(coerce.as_text_or_numbers, self._number_reader(side, ()))
                self._read(side, (), read, "cells are read as numbers, since the sides have different decimal marks")

    def _plan_values(self, path: Path, left: pa.DataType, right: pa.DataType, *, declared: bool) -> None:
        """Plan the values at a path, and those inside them. Type differences are noted only if both are `declared`."""
        scope = self.scope.at(path)
        if scope.ignored:
            return
        if declared and _outer_type(left) != _outer_type(right):
            self._note_type_difference(path, left, right)
        if scope.settings.as_ == "json" and pa.string() in (left, right):
            left, right = (_DOCUMENT if own == pa.string() else own for own in (left, right))
            declared = False
        self._plan_scalars("left", path, left, right)
        self._plan_scalars("right", path, right, left)
        if scope.settings.as_ == "string":
            return
        if _drops_nulls(left, right) or _drops_nulls(right, left):
            self._set_on_both_sides(path, IMPLIED, struct=True)
            self.note(path, "a struct cannot tell null from missing, so they are the same")
        for segment in children(left) | children(right):
            inner = _child(left, segment), _child(right, segment)
            if None not in inner:
                self._plan_values((*path, segment), *inner, declared=declared)
            elif declared and pa.types.is_struct(left) and pa.types.is_struct(right):
                self._note_type_difference((*path, segment), *inner)

    def _note_type_difference(self, path: Path, *types: pa.DataType | None) -> None:
        left, right = (None if data_type is None else format_type(data_type) for data_type in types)
        if left == right:  # only Arrow's names show a difference of display zone or fixed width
            left, right = map(str, types)
        if not self.scope.at(path).ignored:
            self.type_differences.append(TypeDifference(path=format_path((self.name, *path)), left=left, right=right))

    def _plan_scalars(self, side: Side, path: Path, own: pa.DataType, other: pa.DataType) -> None:
        self._plan_bytes(side, path, own, other)
        own_kind, kind = time_kind(own), time_kind(other)
        described = _describe_string_type(other)
        # These types only look like strings. In base64, another case is another value.
        if (is_binary(own) or own_kind) and self.scope.at(path).settings.ignore_case:
            self._set_on_both_sides(path, FIXED, ignore_case=False)
        if kind and (own == _DOCUMENT or (own_kind, kind) in _PROMOTIONS) and not self._has_format(path):
            zone = "" if kind is TimeKind.TIME else f" (time zone {self.zone})"
            note = f"{side} {_PLURALS[own_kind]} are read as {_PLURALS[kind]}{zone}"
            self._read(side, path, partial(coerce.as_times, kind, self._readers[side]), note)
        elif own == _DOCUMENT and described:
            read = partial(coerce.as_type, other, self._readers[side])
            self._read(side, path, read, f"{side} strings that hold {described} are read as one")
        elif own == _DOCUMENT and is_binary(other) and not self._tells_bytes_apart(side, path):
            read = partial(coerce.as_base64, self._readers[side])
            self._read(side, path, read, f"{side} strings in base64 or hex are read as bytes")
        elif pa.types.is_floating(own) and (other == _DOCUMENT or is_number(other)) and not pa.types.is_floating(other):
            self.note(path, f"each {side} {format_type(own)} counts as its shortest decimal")


def _describe_string_type(data_type: pa.DataType) -> str | None:
    """Name a type, other than a time, that a document holds as a string which can be written in several ways."""
    if isinstance(data_type, pa.UuidType):
        return "a UUID"
    return "an interval" if pa.types.is_interval(data_type) or pa.types.is_duration(data_type) else None


def _value_type(column: Column) -> pa.DataType:
    """Return a column's type. Documents may hold anything, except in the parts that their store declares."""
    if column.kind is not ColumnKind.DOCUMENT:
        return column.type
    return _DOCUMENT if column.outline is None else _without_unions(column.outline)


def _without_unions(data_type: pa.DataType) -> pa.DataType:
    """Replace each union with its one branch that may need a coercion, or with JSON if it has several."""
    if not pa.types.is_union(data_type):
        return map_children(data_type, lambda _, child: _without_unions(child))
    others = list_coercible_branches(data_type)
    return _without_unions(others[0]) if len(others) == 1 else _DOCUMENT


def _outer_type(data_type: pa.DataType) -> object:
    """Return a type without the types nested in it."""
    return data_type.id if pa.types.is_nested(data_type) else data_type


def _drops_nulls(own: pa.DataType, other: pa.DataType) -> bool:
    """Check whether this is a struct, and the other side's maps can have different members."""
    meets_maps = other == _DOCUMENT or pa.types.is_map(other) or pa.types.is_struct(other)
    return bool(pa.types.is_struct(own) and meets_maps and children(own).keys() != children(other).keys())


def _child(data_type: pa.DataType, segment: Segment) -> pa.DataType | None:
    if data_type == _DOCUMENT:
        return _DOCUMENT
    if is_list(data_type) != (segment is Wildcard.ITEM):
        return None
    inner = children(data_type)
    return inner.get(segment, inner.get(Wildcard.KEY))


def widen_floats(own: pa.DataType, other: pa.DataType | None) -> pa.DataType:
    """Widen each 32-bit float in a type that is compared with a 64-bit one, so that they compare exactly."""
    if own == pa.float32() and other == pa.float64():
        return other
    if other is None or not pa.types.is_nested(own):
        return own
    return map_children(own, lambda segment, child: widen_floats(child, _child(other, segment)))
