"""Infer an Avro schema from columns, and give them names that Avro allows."""

import re
import unicodedata
from collections.abc import Collection, Mapping
from typing import Any

import pyarrow as pa

from airflow_provider_megadiff.formats.avro.nodes import LOGICAL_TYPES, ORIGINAL_NAME, PRIMITIVES
from airflow_provider_megadiff.values.schema import Schema
from airflow_provider_megadiff.values.types import is_list

Json = dict[str, Any]

SOURCE_TYPE = "source.type"
_LEGAL = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_SCALARS: dict[pa.DataType, str | Json] = {
    **{data_type: kind for kind, data_type in PRIMITIVES.items()},
    **{data_type: {"type": kind, "logicalType": logical} for (kind, logical), data_type in LOGICAL_TYPES.items()},
    pa.json_(): {"type": "string", "sqlType": "JSON"},
}


def legal_names(names: Collection[str]) -> dict[str, str]:
    """Map each name to one that Avro allows.

    A legal name is kept. A new name differs from all others in more than letter case.
    """
    taken = {name.lower() for name in names if _LEGAL.fullmatch(name)}
    legal = {}
    for name in names:
        new = name
        if not _LEGAL.fullmatch(name):
            letters = "".join(char for char in unicodedata.normalize("NFKD", name) if not unicodedata.combining(char))
            new = stem = re.sub(r"[^A-Za-z0-9_]|^(?=[0-9]|$)", "_", letters)
            number = 1
            while new.lower() in taken:
                number += 1
                new = f"{stem}_{number}"
            taken.add(new.lower())
        legal[name] = new
    return legal


def infer_schema(schema: Schema, top: Json) -> Json:
    """Build a record schema for columns whose types Avro has.

    `top` gives the record's own attributes. If it has Gobblin's `source.type`, every type and field gets one.
    """
    top = {"type": "record", "name": "Row"} | top
    inference = _Inference(gobblin=SOURCE_TYPE in top)
    namespace = ".".join(filter(None, [top.get("namespace"), top["name"]]))
    types = {column.name: (column.type, column.nullable) for column in schema.columns}
    return top | {"fields": inference.fields(types, namespace)}


class _Inference:
    def __init__(self, gobblin: bool) -> None:
        self._gobblin = gobblin

    def fields(self, types: Mapping[str, tuple[pa.DataType, bool]], namespace: str) -> list[Json]:
        fields = []
        for name, legal in legal_names(types).items():
            data_type, nullable = types[name]
            inner = self._infer_type(data_type, legal, namespace)
            field: Json = {"name": legal, "type": _or_null(inner, data_type) if nullable else inner}
            if nullable:
                field["default"] = None
            if legal != name:
                field[ORIGINAL_NAME] = name
            if self._gobblin and isinstance(inner, dict):
                field |= {"doc": "", SOURCE_TYPE: inner[SOURCE_TYPE]}
            fields.append(field)
        return fields

    def _infer_type(self, data_type: pa.DataType, field: str, namespace: str) -> str | Json:
        found = self._infer_plain_type(data_type, field, namespace)
        if not self._gobblin:
            return found
        spec = {"type": found} if isinstance(found, str) else found
        return spec | {SOURCE_TYPE: spec["type"]} | ({"doc": ""} if "name" in spec else {})

    def _infer_plain_type(self, data_type: pa.DataType, field: str, namespace: str) -> str | Json:
        # A field leads to at most one named type, so its path is a unique name. No type may be named as a primitive.
        name = f"{field}_type" if field.removesuffix("_type") in PRIMITIVES else field
        named = {"name": name, "namespace": namespace}
        if pa.types.is_struct(data_type):
            types = {inner.name: (inner.type, True) for inner in data_type}
            return {"type": "record", **named, "fields": self.fields(types, f"{namespace}.{name}")}
        if pa.types.is_map(data_type):
            item = data_type.item_type
            return {"type": "map", "values": _or_null(self._infer_type(item, field, namespace), item)}
        if is_list(data_type):
            item = data_type.value_type
            return {"type": "array", "items": _or_null(self._infer_type(item, field, namespace), item)}
        if pa.types.is_decimal(data_type):
            return {
                "type": "bytes",
                "logicalType": "decimal",
                "precision": data_type.precision,
                "scale": data_type.scale,
            }
        if pa.types.is_fixed_size_binary(data_type):
            return {"type": "fixed", **named, "size": data_type.byte_width}
        return _SCALARS[data_type]


def _or_null(avro_type: str | Json, data_type: pa.DataType) -> Any:
    return avro_type if data_type == pa.null() else ["null", avro_type]
