"""Translate the schema of an Iceberg table."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from uuid import UUID

import pyarrow as pa
from pyiceberg import types
from pyiceberg.table.name_mapping import MappedField

from airflow_provider_megadiff.stores.lakes.fields import Field, unreadable_type

_ARROW_TYPES = {
    "boolean": pa.bool_(),
    "int": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "string": pa.string(),
    "binary": pa.binary(),
    "uuid": pa.uuid(),
    "date": pa.date32(),
    "time": pa.time64("us"),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
    "timestamp_ns": pa.timestamp("ns"),
    "timestamptz_ns": pa.timestamp("ns", "UTC"),
    "unknown": pa.null(),
}


def read_fields(fields: Iterable[types.NestedField], name_mapping: Iterable[MappedField], label: str) -> list[Field]:
    """Translate a table's columns. The name mapping finds them in imported files, which have no field ids."""
    stored_names = dict(_list_stored_names(name_mapping))
    return [_read_field(field, stored_names, field.name, label) for field in fields]


def index_by_id(fields: Sequence[Field]) -> dict[int | None, Field]:
    """Return the fields at every depth, by their id."""
    found = {field.id: field for field in fields}
    for field in fields:
        found |= index_by_id(field.children)
    return found


def to_constant(value: object, data_type: pa.DataType) -> pa.Array:
    """Build an array of one partition value or default. Dates and times may be given as their counts."""
    return pa.array([value.bytes if isinstance(value, UUID) else value], data_type)


def _list_stored_names(mapping: Iterable[MappedField]) -> Iterator[tuple[int | None, tuple[str, ...]]]:
    for mapped in mapping:
        yield mapped.field_id, tuple(mapped.names)
        yield from _list_stored_names(mapped.fields)


def _read_field(
    declared: types.NestedField, stored_names: Mapping[int | None, tuple[str, ...]], column: str, label: str
) -> Field:
    def read(inner: types.NestedField) -> Field:
        return _read_field(inner, stored_names, column, label)

    match declared.field_type:
        case types.StructType() as struct:
            field = Field.struct(list(map(read, struct.fields)))
        case types.ListType() as items:
            field = Field.list(read(items.element_field))
        case types.MapType() as entries:
            field = Field.map(read(entries.key_field), read(entries.value_field))
        case types.DecimalType() as decimal:
            field = Field("", pa.decimal128(decimal.precision, decimal.scale))
        case types.FixedType() as fixed:
            field = Field("", pa.binary(len(fixed)))
        case other if str(other) in _ARROW_TYPES:
            field = Field("", _ARROW_TYPES[str(other)])
        case other:
            raise unreadable_type(label, column, other)
    default = None if declared.initial_default is None else to_constant(declared.initial_default, field.type)
    names = stored_names.get(declared.field_id, ())
    return replace(field, name=declared.name, id=declared.field_id, stored_names=names, default=default)
