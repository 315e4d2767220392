"""Encode one pair of columns for the engine, and decode it again for display."""

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.diff.rules.normalise import Normaliser, redact_tokens
from airflow_provider_megadiff.diff.rules.scope import TOLERANCES, Scope
from airflow_provider_megadiff.spec.summary import Side
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Flags, Transform
from airflow_provider_megadiff.values.json import documents, marks
from airflow_provider_megadiff.values.json.documents import nulls_as_absent
from airflow_provider_megadiff.values.json.from_arrow import column_texts, render
from airflow_provider_megadiff.values.nested import to_plain
from airflow_provider_megadiff.values.paths import Path
from airflow_provider_megadiff.values.schema import Column, ColumnKind
from airflow_provider_megadiff.values.time.iso import storage_type, time_kind
from airflow_provider_megadiff.values.types import is_binary, is_number, walk
from airflow_provider_megadiff.values.union import union_types

DOCUMENT_METADATA = {"megadiff.kind": "document"}
_MAX_DIGITS = 38


@dataclass(frozen=True)
class ColumnSide:
    """One side's column, as it is compared."""

    column: Column
    stored: bool
    """Whether the side has this column. If not, none of its documents has the field, so it is null."""
    scope: Scope
    source: Column
    """The column before its floats were widened."""
    mark_changes: tuple[tuple[Path, Transform], ...]
    """The marks of bytes and sets to add and remove, before any rule applies."""


@dataclass(frozen=True)
class ColumnPlan:
    """A compared column, or a key that lies inside one."""

    name: str
    field: str
    """Its generated name in the engine. SQL ignores case, and must not contain user text."""
    sides: dict[Side, ColumnSide]
    native: pa.DataType | None
    """The scalar type that holds both sides. Without one, they are compared as canonical text."""
    inner: Path = ()

    @property
    def scope(self) -> Scope:
        """The rules for this column, which are the same on both sides."""
        return self.sides["left"].scope

    @cached_property
    def parses_cells(self) -> bool:
        """Whether untyped cells are compared in the other side's scalar type."""
        untyped = any(side.column.kind is ColumnKind.UNTYPED for side in self.sides.values())
        return untyped and self.native not in (None, pa.string())

    @cached_property
    def has_some_sets(self) -> bool:
        """Whether some path holds sets and lists, so that only a pair of rows can tell whether order counts there."""
        return any("some_sets" in clause.settings for clause in self.scope.at(self.inner).clauses)

    @property
    def is_loose(self) -> bool:
        """Whether two values can be equal without being identical."""
        tolerates = any(clause.settings.keys() & TOLERANCES for clause in self.scope.clauses)
        is_exact_type = self.native is not None and not (is_number(self.native) or time_kind(self.native))
        return self.has_some_sets or (tolerates and (not is_exact_type or self.native == pa.string()))

    @property
    def sorted_field(self) -> str:
        """With `has_some_sets`, the field in which all the lists at those paths are sorted."""
        return f"{self.field}_sorted"

    @cached_property
    def fields(self) -> list[str]:
        """Its fields in the engine. A second one holds sorted lists, or the text of cells that could not be parsed."""
        if self.has_some_sets:
            return [self.field, self.sorted_field]
        return [self.field, f"{self.field}_unparsed"] if self.parses_cells else [self.field]

    @property
    def identity_fields(self) -> list[str]:
        """The fields in which equal values are identical, tolerances aside."""
        return [self.sorted_field] if self.has_some_sets else self.fields

    def encode(self, side: Side, array: pa.Array, normaliser: Normaliser) -> list[pa.Array]:
        """Return one array for each of `fields`. For a key inside a column, missing and null are still distinct."""
        own = self.sides[side]
        if self.native is None:
            return self._encode_texts(own, column_texts(own.column, to_plain(array, own.column.type)), normaliser)
        if not self.parses_cells:
            return [_to_storage(arrays.cast(array, self.native))]
        if own.column.kind is not ColumnKind.UNTYPED:
            return [_to_storage(arrays.cast(array, self.native)), pa.nulls(len(array), pa.string())]
        values, unparsed = normaliser.cells(array, self.native, own.scope.settings)
        return [_to_storage(values), unparsed]

    def _encode_texts(self, own: ColumnSide, texts: pa.Array, normaliser: Normaliser) -> list[pa.Array]:
        for path, change in own.mark_changes:
            texts = documents.rewrite(texts, path, change) if path else change(texts)
        compared = normaliser.column(texts, own.scope, self.inner)
        encoded = [compared if self.inner or not own.scope.clauses else nulls_as_absent(compared)]
        if self.has_some_sets:
            ordered = normaliser.without_counting().column(texts, own.scope.with_sorted_lists(), self.inner)
            encoded.append(nulls_as_absent(ordered))
        return encoded

    def restore(self, stored: pa.Array) -> pa.Array:
        """Convert the values of `field` back to their native type."""
        return _from_storage(stored, self.native)

    def same(self, left: pa.RecordBatch, right: pa.RecordBatch) -> Flags:
        """Flag the rows in which both sides are identical."""
        return reduce(np.logical_and, (arrays.same(left[field], right[field]) for field in self.fields))

    def texts(self, rows: pa.RecordBatch) -> pa.Array:
        """Return the values as canonical text, in which masked values are still tokens."""
        if self.native is None:
            return rows[self.field]
        return pc.coalesce(render(_from_storage(rows[self.field], self.native)), *map(rows.column, self.fields[1:]))

    def list_sort_texts(self, rows: pa.RecordBatch) -> list[tuple[pa.Array, pa.Array]]:
        """Return what orders rows so that close values are neighbours: a text to sort by, and one that breaks ties."""
        texts = self.texts(rows)
        return [(rows[self.sorted_field] if self.has_some_sets else texts, texts)]

    def redact(self, texts: pa.Array) -> pa.Array:
        """Prepare canonical text for display: redact the mask tokens, and remove the type marks."""
        return marks.unmark(redact_tokens(texts) if self.is_masked else texts)

    @cached_property
    def is_masked(self) -> bool:
        """Whether any part of the value may be masked."""
        return any(scope.masks_any for scope in self.scope.along(self.inner))

    def may_be_missing(self, side: Side) -> bool:
        """Check whether a side might lack this key, which then only its rows can show. A struct declares its fields."""
        return all(path != self.inner for path, _ in walk(self.sides[side].column.type))

    def is_as_stored(self, side: Side) -> bool:
        """Check whether a side's values are compared exactly as its store returns them."""
        own = self.sides[side]
        widened = pa.types.is_floating(own.column.type)
        return own.stored and not (self.inner or own.scope.clauses or widened or own.column.kind is ColumnKind.UNTYPED)

    @property
    def displays_text(self) -> bool:
        """Whether the report gets canonical text in place of typed values."""
        return self.native is None or self.parses_cells

    @property
    def display_field(self) -> pa.Field:
        """The Arrow field of the values that `for_display` returns."""
        return (
            pa.field(self.name, pa.string(), metadata=DOCUMENT_METADATA)
            if self.displays_text
            else pa.field(self.name, self.native)
        )

    def for_display(self, rows: pa.RecordBatch) -> pa.Array:
        """Return the values for the report, with masked parts redacted."""
        return self.redact(self.texts(rows)) if self.displays_text else _from_storage(rows[self.field], self.native)


def native_type(left: Column, right: Column, scope: Scope) -> pa.DataType | None:
    """Return the scalar type that holds both columns exactly, or None if there is none or a rule rewrites them."""
    settings = scope.settings
    kinds = {left.kind, right.kind}
    if ColumnKind.DOCUMENT in kinds or settings.as_ or settings.ignore or scope.masks_any:
        return None
    typed = [column.type for column in (left, right) if column.kind is ColumnKind.TYPED] or [pa.string()]
    common = _find_common_type(typed[0], typed[-1])
    if common is None or not _is_native(common):
        return None
    is_text = common == pa.string()
    if (is_text or ColumnKind.UNTYPED in kinds or is_binary(common)) and (settings.trim or settings.empty_equals_null):
        return None
    if is_text and (settings.ignore_case or settings.read or settings.split):
        return None
    return None if settings.time_precision and (is_text or time_kind(common)) else common


def _find_common_type(left: pa.DataType, right: pa.DataType) -> pa.DataType | None:
    """Return the union of two types, where casting to it can neither overflow nor change what is equal."""
    types = (left, right)
    are_exact_numbers = all(is_number(each) and not pa.types.is_floating(each) for each in types)
    have_one_unit = all(map(pa.types.is_timestamp, types)) and left.unit == right.unit
    return union_types(left, right) if left == right or are_exact_numbers or have_one_unit else None


def _is_native(data_type: pa.DataType) -> bool:
    """Check that DuckDB and Parquet both preserve every value of a type."""
    if pa.types.is_decimal(data_type):
        return bool(0 <= data_type.scale <= data_type.precision <= _MAX_DIGITS)
    if time_kind(data_type):
        return getattr(data_type, "unit", None) != "s"
    return is_number(data_type) or data_type in (pa.bool_(), pa.string(), pa.binary(), pa.uuid())


def _to_storage(array: pa.Array) -> pa.Array:
    """Convert times to integers and UUIDs to bytes, which no engine alters."""
    if isinstance(array.type, pa.UuidType):
        return array.storage
    return array.view(storage_type(array.type)) if time_kind(array.type) else array


def _from_storage(array: pa.Array, to: pa.DataType) -> pa.Array:
    if array.type == to:
        return array
    return to.wrap_array(array) if isinstance(to, pa.UuidType) else array.view(to)
