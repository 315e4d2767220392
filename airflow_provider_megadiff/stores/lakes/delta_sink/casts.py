"""Choose the Delta type for a column, and cast values exactly to a Delta type at any depth."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from airflow_provider_megadiff.stores.lakes.delta_types import ARROW_TYPES
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.bad_rows import BadRows, belonging_to
from airflow_provider_megadiff.values.exact_cast import Target, cast_exactly, refuse_values
from airflow_provider_megadiff.values.json import canonical, documents
from airflow_provider_megadiff.values.json.from_arrow import column_texts
from airflow_provider_megadiff.values.nested import child_arrays, child_types, items_of, with_children
from airflow_provider_megadiff.values.parse.nested import from_texts
from airflow_provider_megadiff.values.schema import Column, ColumnKind
from airflow_provider_megadiff.values.time import iso
from airflow_provider_megadiff.values.type_names import format_type
from airflow_provider_megadiff.values.types import is_binary, is_list

DeltaType = str | dict[str, Any]
"""A type as the JSON of a table's schema spells it."""

_MAX_DIGITS = 38
_TYPE_NAMES = {arrow: name for name, arrow in ARROW_TYPES.items() if name != "void"} | {
    pa.uint8(): "short",
    pa.uint16(): "integer",
    pa.uint32(): "long",
    pa.uint64(): "decimal(20,0)",
}


def build_field(name: str, delta_type: DeltaType) -> dict[str, Any]:
    """Build a column, or a field of a struct, that may be null."""
    return {"name": name, "type": delta_type, "nullable": True, "metadata": {}}


def choose_type(data_type: pa.DataType) -> DeltaType | None:
    """Choose the type for some values, or return None if only JSON text can hold them.

    A scalar that Delta has no type for, such as a time of day, becomes a string.
    """
    if not pa.types.is_nested(data_type):
        return None if isinstance(data_type, pa.JsonType) else _choose_scalar_type(data_type)
    inner = [found for own in child_types(data_type) if (found := choose_type(own))]
    if not inner or len(inner) < len(child_types(data_type)):
        return None
    if is_list(data_type):
        return {"type": "array", "elementType": inner[0], "containsNull": True}
    if pa.types.is_map(data_type):
        return {"type": "map", "keyType": inner[0], "valueType": inner[1], "valueContainsNull": True}
    has_distinct_names = len({name.lower() for name in data_type.names}) == len(inner)
    return {"type": "struct", "fields": list(map(build_field, data_type.names, inner))} if has_distinct_names else None


def _choose_scalar_type(data_type: pa.DataType) -> str | None:
    if pa.types.is_timestamp(data_type):
        return "timestamp" if data_type.tz else "timestamp_ntz"
    if pa.types.is_decimal(data_type):  # as JSON, a longer number is still read back as a number
        fits = 0 <= data_type.scale <= data_type.precision <= _MAX_DIGITS
        return f"decimal({data_type.precision},{data_type.scale})" if fits else None
    return "binary" if is_binary(data_type) else _TYPE_NAMES.get(data_type, "string")


def list_inner_fields(delta_type: DeltaType) -> list[dict[str, Any]]:
    """Describe as fields what lies directly inside a struct, an array or a map."""
    match delta_type:
        case {"fields": list(fields)}:
            return fields
        case {"elementType": item, "containsNull": nullable}:
            return [build_field("", item) | {"nullable": nullable}]
        case {"keyType": key, "valueType": value, "valueContainsNull": nullable}:
            return [build_field("", key) | {"nullable": False}, build_field("", value) | {"nullable": nullable}]
    return []


def cast_to_field(column: Column, values: pa.Array, field: dict[str, Any], to: pa.DataType) -> pa.Array:
    """Cast values to a field of a table's schema, whose Arrow type is `to`.

    Raises:
        BadRows: The field cannot hold some values exactly.
    """
    if not field["nullable"] and values.null_count:
        raise BadRows(~arrays.present(values), column.name, "a value is null, but the table requires one. Fix the row.")
    if values.null_count == len(values):
        return pa.nulls(len(values), to)
    target = Target(field["type"] if isinstance(field["type"], str) else format_type(to), to)
    if pa.types.is_nested(to):
        is_given = arrays.present(values)
        with belonging_to(np.flatnonzero(is_given), len(values)):
            return arrays.spread(_cast_nested(column, arrays.select(values, is_given), field, target), is_given)
    cast = _cast_scalars(column, values, target)
    if cast.null_count > values.null_count:
        raise refuse_values(arrays.present(values) & ~arrays.present(cast), column.name, target)
    return cast


def _cast_scalars(column: Column, values: pa.Array, target: Target) -> pa.Array:
    """Cast scalars, with null for those that do not fit."""
    to = target.type
    if to == pa.null():
        return pa.nulls(len(values))
    if to == pa.string():  # Delta's strings may hold U+0000, which `cast_exactly` refuses
        return values if column.holds_text else canonical.content(column_texts(column, values))
    cast = cast_exactly(column, values, target)
    return arrays.keep(cast, iso.has_four_digit_year(cast)) if iso.time_kind(to) else cast


def _cast_nested(column: Column, values: pa.Array, field: dict[str, Any], target: Target) -> pa.Array:
    """Cast structs, lists or maps, none of which is null."""
    to = target.type
    if not _has_shape_of(values.type, to):
        values = _open_one_level(column, values, target)
    if pa.types.is_struct(to):
        by_name = dict(zip(values.type.names, child_arrays(values), strict=True))
        children, parents = [by_name.get(name, pa.nulls(len(values))) for name in to.names], np.arange(len(values))
    else:
        children, parents = child_arrays(values), np.repeat(np.arange(len(values)), np.diff(items_of(values)[0]))
    inner = zip(children, list_inner_fields(field["type"]), child_types(to), strict=True)
    with belonging_to(parents, len(values)):
        cast = [cast_to_field(*_describe_inner(column, child), own, own_type) for child, own, own_type in inner]
    return with_children(values, cast, to)


def _has_shape_of(given: pa.DataType, to: pa.DataType) -> bool:
    if pa.types.is_struct(to):
        return pa.types.is_struct(given) and given.num_fields > 0 and set(given.names) <= set(to.names)
    return bool(pa.types.is_map(given) if pa.types.is_map(to) else is_list(given))


def _open_one_level(column: Column, values: pa.Array, target: Target) -> pa.Array:
    """Read values as containers of the target's shape, whose members are JSON. A string is taken to hold JSON text."""
    to = target.type
    if pa.types.is_struct(to):
        shape = pa.struct((name, pa.json_()) for name in to.names)
    else:
        shape = pa.map_(pa.string(), pa.json_()) if pa.types.is_map(to) else pa.list_(pa.json_())
    texts = canonical.read_json(values) if column.holds_text else column_texts(column, values)
    opened, misfits = from_texts(texts, shape)
    if (misfits := misfits | ~arrays.present(opened)).any():
        raise refuse_values(misfits, column.name, target)
    return opened


def _describe_inner(column: Column, values: pa.Array) -> tuple[Column, pa.Array]:
    """Treat the members of some containers as a column of their own."""
    if isinstance(values.type, pa.JsonType):
        return Column.document(column.name), documents.nulls_as_absent(values.storage)
    return replace(column, type=values.type, kind=ColumnKind.TYPED), values
