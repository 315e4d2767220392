"""Convert columns to the types that a file format has, and back to their own."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import pyarrow as pa

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.values.inference import InferredType, shredding_of
from airflow_provider_megadiff.values.json import canonical
from airflow_provider_megadiff.values.json.from_arrow import render
from airflow_provider_megadiff.values.nested import child_arrays, child_types, with_children
from airflow_provider_megadiff.values.parse import parse_scalars
from airflow_provider_megadiff.values.parse.nested import from_texts
from airflow_provider_megadiff.values.schema import Column, ColumnKind, Schema
from airflow_provider_megadiff.values.shredding import Shredding
from airflow_provider_megadiff.values.sparse import convert_columns
from airflow_provider_megadiff.values.tables import batch_of
from airflow_provider_megadiff.values.types import map_children

_MAX_LEVELS = 24  # Parquet's readers refuse much deeper schemas, so what lies below is stored as canonical text

Substitute = Callable[[pa.DataType], pa.DataType]
"""Gives the type that a format uses in place of one that it lacks. It is asked about each level of a nested type."""


def common_substitute(data_type: pa.DataType) -> pa.DataType:
    """Replace a type that neither Avro nor Parquet has. A string holds the value's canonical text."""
    if pa.types.is_timestamp(data_type) and data_type.unit == "s":
        return pa.timestamp("ms", data_type.tz)
    if data_type == pa.time32("s"):
        return pa.time32("ms")
    odd_decimal = pa.types.is_decimal(data_type) and not 0 <= data_type.scale <= data_type.precision
    lacking = pa.types.is_interval(data_type) or pa.types.is_duration(data_type) or data_type == pa.binary(0)
    return pa.string() if odd_decimal or lacking or data_type == pa.struct([]) else data_type


@dataclass(frozen=True)
class Storage:
    """Moves batches between a dataset's schema and the types in its parts."""

    schema: Schema
    layouts: Mapping[str, Shredding]
    """By name, for the document columns that the parts hold as typed values."""
    unread: frozenset[str] = frozenset()
    """The columns that a reader leaves out."""

    @classmethod
    def with_types(cls, schema: Schema, document_types: Mapping[str, InferredType]) -> "Storage":
        """Make a storage that holds every document column as typed values."""
        columns = [column for column in schema.columns if column.kind is ColumnKind.DOCUMENT]
        return cls(
            schema,
            {column.name: shredding_of(column, document_types.get(column.name, InferredType())) for column in columns},
        )

    def stored_schema(self, substitute: Substitute) -> Schema:
        """Return the schema of the parts, in a format that makes these substitutions."""

        def stored(data_type: pa.DataType, level: int = 0) -> pa.DataType:
            if level >= _MAX_LEVELS and pa.types.is_nested(data_type):
                return pa.string()
            return map_children(substitute(data_type), lambda _, child: stored(child, level + 1))

        columns = (
            replace(column, type=stored(self._type(column)), kind=ColumnKind.TYPED) for column in self.schema.columns
        )
        return replace(self.schema, columns=tuple(columns))

    def store(self, batch: pa.RecordBatch, stored: Schema) -> pa.RecordBatch:
        """Convert a batch to the stored schema."""

        def store_column(position: int, values: pa.Array) -> pa.Array:
            column = stored.columns[position]
            layout = self.layouts.get(column.name)
            try:
                return _convert(layout.shred(values) if layout else values, column.type)
            except pa.ArrowInvalid:
                raise DataError(
                    f"field {column.name!r}: a value is beyond what the format can hold. Cast the field to a string."
                ) from None

        columns = convert_columns(batch.columns, self._layout_numbers, store_column)
        return batch_of(dict(zip(stored.names, columns, strict=True)), batch.num_rows)

    @cached_property
    def _layout_numbers(self) -> list[int | None]:
        """For each column, a number that it shares with those that have the same layout. None if it has no layout."""
        numbers: dict[Shredding, int] = {}
        layouts = map(self.layouts.get, self.schema.names)
        return [None if layout is None else numbers.setdefault(layout, len(numbers)) for layout in layouts]

    @property
    def read_positions(self) -> list[int]:
        """The positions of the columns that a reader gives."""
        return [position for position, name in enumerate(self.schema.names) if name not in self.unread]

    def restore(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Restore the columns at `read_positions`. They pair by position, since a format may have changed names."""
        positions = self.read_positions
        read = [self.schema.columns[position] for position in positions]

        def restore_column(index: int, stored: pa.Array) -> pa.Array:
            layout, values = self.layouts.get(read[index].name), _convert(stored, self._type(read[index]))
            return layout.unshred(values) if layout else values

        columns = convert_columns(batch.columns, [self._layout_numbers[own] for own in positions], restore_column)
        return batch_of({column.name: values for column, values in zip(read, columns, strict=True)}, batch.num_rows)

    def _type(self, column: Column) -> pa.DataType:
        return self.layouts[column.name].type if column.name in self.layouts else column.type


def _convert(values: pa.Array, to: pa.DataType) -> pa.Array:
    if values.type == to:
        return values
    if isinstance(to, pa.JsonType) or isinstance(values.type, pa.JsonType):
        return values.cast(to)
    if to == pa.string():
        texts = render(values)
        return texts if pa.types.is_nested(values.type) else canonical.content(texts)
    if values.type == pa.string():
        return _parse(values, to)
    if pa.types.is_nested(to):
        children = zip(child_arrays(values), child_types(to), strict=True)
        return with_children(values, [_convert(child, child_type) for child, child_type in children], to)
    return values.cast(to)


def _parse(texts: pa.Array, to: pa.DataType) -> pa.Array:
    """Restore values that a part holds as text. One that cannot be read is an error, never a null."""
    if pa.types.is_nested(to):
        values, misfits = from_texts(texts, to)
        failed = bool(misfits.any())
    else:
        values = parse_scalars(texts, to)
        failed = values.null_count > texts.null_count
    if failed:
        raise DataError(f"A part holds text that is no valid {to}. Name the part by its own path to read it as text.")
    return values
