"""Find a table's fields in a data file, which may be older than any rename, added column or widened type."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from airflow_provider_megadiff.errors import DataError, JobError
from airflow_provider_megadiff.values.nested import child_arrays, to_plain, with_children
from airflow_provider_megadiff.values.schema import find_name
from airflow_provider_megadiff.values.type_names import format_type
from airflow_provider_megadiff.values.types import is_binary, is_list, is_number, plain_type

_FIELD_ID = b"PARQUET:field_id"


@dataclass(frozen=True, eq=False)
class Field:
    """A column of a table, or a part of one.

    Attributes:
        name: Its name in the table.
        type: Its plain Arrow type in the table.
        children: The fields of a struct, the item of a list, or the key and the value of a map.
        id: The Parquet field id by which to find it, in files that have ids.
        stored_names: The names by which to find it otherwise.
        default: An array of the one value that it has in files that lack it. None means null.
    """

    name: str
    type: pa.DataType
    children: tuple["Field", ...] = ()
    id: int | None = None
    stored_names: tuple[str, ...] = ()
    default: pa.Array | None = None

    @classmethod
    def struct(cls, fields: Sequence["Field"]) -> Self:
        """Build a struct that has no name yet."""
        return cls("", pa.struct((field.name, field.type) for field in fields), tuple(fields))

    @classmethod
    def list(cls, item: "Field") -> Self:
        """Build a list that has no name yet."""
        return cls("", pa.list_(item.type), (item,))

    @classmethod
    def map(cls, key: "Field", value: "Field") -> Self:
        """Build a map that has no name yet."""
        return cls("", pa.map_(key.type, value.type), (key, value))


Constants = Mapping[Field, pa.Array]
"""The partition values of a file, each as an array of one value."""


@dataclass(frozen=True)
class Projection:
    """How to get one of the table's fields from one file."""

    type: pa.DataType
    stored_name: str | None
    """None if the file lacks the field."""
    children: tuple["Projection", ...] = ()
    constant: pa.Array | None = None

    def take_from(self, arrays: Mapping[str, pa.Array], rows: int) -> pa.Array:
        """Build the field's values from the stored columns of a batch, or from the stored fields of a struct."""
        if self.stored_name is not None:
            return self._convert(arrays[self.stored_name])
        if self.constant is None:
            return pa.nulls(rows, self.type)
        return self.constant.take(np.zeros(rows, np.int32))

    def _convert(self, array: pa.Array) -> pa.Array:
        if array.type == pa.null() or not pa.types.is_nested(self.type):
            return to_plain(array, self.type)
        stored = child_arrays(array)
        if pa.types.is_struct(self.type):
            by_name = dict(zip(array.type.names, stored, strict=True))
            children = [child.take_from(by_name, len(array)) for child in self.children]
        else:
            children = [child._convert(values) for child, values in zip(self.children, stored, strict=True)]
        return with_children(array, children, self.type)


def project(fields: Sequence[Field], stored: Sequence[pa.Field], constants: Constants) -> tuple[Projection, ...]:
    """Pair the fields of a table or a struct with those that a file stores.

    Raises:
        DataError: A stored type is not one that the table's type can have grown from.
    """
    by_name = {field.name: field for field in stored}
    by_id = {int(field.metadata[_FIELD_ID]): field for field in stored if _FIELD_ID in (field.metadata or {})}

    def find(field: Field) -> pa.Field | None:
        if by_id and field.id is not None:
            return by_id.get(field.id)
        names = (name if name in by_name else find_name(name, by_name) for name in field.stored_names)
        return next((by_name[name] for name in names if name is not None), None)

    return tuple(_project_field(field, find(field), constants, field.name) for field in fields)


def unreadable_type(label: str, column: str, type_name: object) -> JobError:
    """Build the error for a column of a type that is not read."""
    return JobError(
        f"{label}: the column {column!r} has the type {type_name}, which megadiff cannot read. "
        "Read the table with a 'spark_sql' source."
    )


def _project_field(field: Field, stored: pa.Field | None, constants: Constants, name: str) -> Projection:
    if stored is None:
        return Projection(field.type, None, constant=constants.get(field, field.default))
    found, children = stored.type, tuple[Projection, ...]()
    if pa.types.is_struct(field.type) and pa.types.is_struct(found):
        children = project(field.children, list(found), constants)
    elif is_list(field.type) and is_list(found):
        children = (_project_field(field.children[0], found.value_field, constants, name),)
    elif pa.types.is_map(field.type) and pa.types.is_map(found):
        pairs = zip(field.children, (found.key_field, found.item_field), strict=True)
        children = tuple(_project_field(child, inner, constants, name) for child, inner in pairs)
    elif not _can_widen(plain_type(found), field.type):
        raise DataError(f"{name!r} is stored as {format_type(found)}, but the table declares {format_type(field.type)}")
    return Projection(field.type, stored.name, children)


def _can_widen(stored: pa.DataType, declared: pa.DataType) -> bool:
    """Tell whether Arrow's checked cast between two types either keeps a value or fails."""
    if stored in (declared, pa.null()):
        return True
    if pa.types.is_integer(stored):
        return is_number(declared)
    if pa.types.is_timestamp(declared):
        return bool(pa.types.is_timestamp(stored) or pa.types.is_date(stored))
    if is_binary(stored):
        return is_binary(declared) or declared in (pa.string(), pa.uuid())
    same_family = any(test(stored) and test(declared) for test in (pa.types.is_decimal, pa.types.is_time))
    return same_family or (stored, declared) == (pa.float32(), pa.float64())
