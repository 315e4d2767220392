"""Keys and deltas in an Avro schema, as LinkedIn's Lumos reads them: in each field's `attributes_json`."""

import json
from collections.abc import Iterator

import pyarrow as pa

from airflow_provider_megadiff.formats.avro.inference import SOURCE_TYPE, Json
from airflow_provider_megadiff.formats.avro.nodes import Node, parse_schema
from airflow_provider_megadiff.values.paths import Path
from airflow_provider_megadiff.values.types import is_number

_ATTRIBUTES = "attributes_json"


def add_marks(schema: Json, keys: set[Path], deltas: set[Path]) -> Json:
    """A key that lies partly where there is no field, as in a map, is not marked: the rest would pass for all of it."""
    if not keys and not deltas:
        return schema
    copy: Json = json.loads(json.dumps(schema))  # unlike a deep copy, this shares no part between two places
    fields = list(_fields(parse_schema(copy), (), set()))
    keys, deltas = (paths if paths <= {path for path, _, _ in fields} else set() for paths in (keys, deltas))
    for path, field, node in fields:
        marks = {"delta": path in deltas, "pk": path in keys, "type": _lumos_type(node)}
        field[_ATTRIBUTES] = json.dumps(_attributes(field) | marks, separators=(",", ":"))
    return copy


def find_marked_paths(record: Node, mark: str) -> tuple[Path, ...]:
    """The fields marked as "pk" or "delta"."""
    return tuple(path for path, field, _ in _fields(record, (), set()) if _attributes(field).get(mark) is True)


def _fields(record: Node, outer: Path, seen: set[Node]) -> Iterator[tuple[Path, Json, Node]]:
    """A record that is used twice has one mark for both places, so only its first use counts."""
    seen.add(record)
    for name, field, child in zip(record.names, record.spec.get("fields", ()), record.children, strict=False):
        node = child.optional or child
        yield (*outer, name), field, node
        if node.kind == "record" and node not in seen:
            yield from _fields(node, (*outer, name), seen)


def _attributes(field: Json) -> Json:
    try:
        return dict(json.loads(field[_ATTRIBUTES]))
    except (KeyError, TypeError, ValueError):
        return {}


def _lumos_type(node: Node) -> str:
    if pa.types.is_timestamp(node.type) or node.spec.get(SOURCE_TYPE) == "timestamp":
        return "TIMESTAMP"
    if pa.types.is_date(node.type):
        return "DATE"
    return "NUMBER" if is_number(node.type) else node.kind.upper()
