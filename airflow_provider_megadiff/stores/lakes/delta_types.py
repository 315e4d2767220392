"""Translate the schema of a Delta table, which its log holds as JSON."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pyarrow as pa

from airflow_provider_megadiff.stores.lakes.fields import Field, unreadable_type

ARROW_TYPES = {
    "boolean": pa.bool_(),
    "byte": pa.int8(),
    "short": pa.int16(),
    "integer": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "string": pa.string(),
    "binary": pa.binary(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us", "UTC"),
    "timestamp_ntz": pa.timestamp("us"),
    "void": pa.null(),
}
"""The Arrow type for each of Delta's primitive types, other than decimals."""

_DECIMAL = re.compile(r"decimal\((\d+), *(\d+)\)")


def read_fields(struct: Mapping[str, Any], column_mapping: str, label: str) -> list[Field]:
    """Translate the fields of a table's schema, or of a struct in it.

    Args:
        struct: The parsed JSON of the schema or struct.
        column_mapping: How files identify fields: "none" by their names, "name" by physical names, "id" by ids.
        label: The table's name in messages.
    """
    fields = []
    for entry in struct["fields"]:
        name, metadata = entry["name"], entry["metadata"]
        field = replace(_read_type(entry["type"], name, column_mapping, label), name=name)
        if column_mapping == "id":
            fields.append(replace(field, id=metadata["delta.columnMapping.id"]))
        elif column_mapping == "name":
            fields.append(replace(field, stored_names=(metadata["delta.columnMapping.physicalName"],)))
        else:
            fields.append(replace(field, stored_names=(name,)))
    return fields


def _read_type(delta_type: Any, name: str, column_mapping: str, label: str) -> Field:
    match delta_type:
        case {"type": "struct"}:
            return Field.struct(read_fields(delta_type, column_mapping, label))
        case {"type": "array", "elementType": item}:
            return Field.list(_read_type(item, name, column_mapping, label))
        case {"type": "map", "keyType": key, "valueType": value}:
            return Field.map(*(_read_type(inner, name, column_mapping, label) for inner in (key, value)))
        case str() if delta_type in ARROW_TYPES:
            return Field("", ARROW_TYPES[delta_type])
        case str() if decimal := _DECIMAL.fullmatch(delta_type):
            return Field("", pa.decimal128(*map(int, decimal.groups())))
    raise unreadable_type(label, name, delta_type)
