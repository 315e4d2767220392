"""Read and write primary key and delta marks in `attributes_json`, where LinkedIn's Lumos expects them."""

import json
from collections.abc import Iterator

import pyarrow as pa

from airflow_provider_megadiff.formats.avro.inference import SOURCE_TYPE, Json
from airflow_provider_megadiff.formats.avro.nodes import Node, parse_schema
from airflow_provider_megadiff.values.paths import Path
from airflow_provider_megadiff.values.types import is_number

_ATTRIBUTES = "attributes_json"


def add_marks(schema: Json, keys: set[Path], deltas: set[Path]) -> Json:
    """Return the schema with its key and delta fields marked.

    If part of a key is not a field (it lies inside a map, say), none of it is marked: the other parts would look like
    the whole key.
    """
    if not keys and not deltas:
        return schema
    copy: Json = json.loads(json.dumps(schema))  # unlike deepcopy, this separates objects that are used twice
    fields = list(_walk_fields(parse_schema(copy), (), set()))
    keys, deltas = (paths if paths <= {path for path, _, _ in fields} else set() for paths in (keys, deltas))
    for path, field, node in fields:
        marks = {"delta": path in deltas, "pk": path in keys, "type": _lumos_type(node)}
        field[_ATTRIBUTES] = json.dumps(_read_attributes(field) | marks, separators=(",", ":"))
    return copy


def find_marked_paths(record: Node, mark: str) -> tuple[Path, ...]:
    """Return the paths of the fields that have a mark, which is "pk" or "delta"."""
    return tuple(
        path for path, field, _ in _walk_fields(record, (), set()) if _read_attributes(field).get(mark) is True
    )


def _walk_fields(record: Node, outer: Path, seen: set[Node]) -> Iterator[tuple[Path, Json, Node]]:
    """Yield all fields, at any depth.

    A record type that is used twice shares its marks, so only its first use counts.
    """
    seen.add(record)
    for name, field, child in zip(record.names, record.spec.get("fields", ()), record.children, strict=False):
        node = child.optional or child
        yield (*outer, name), field, node
        if node.kind == "record" and node not in seen:
            yield from _walk_fields(node, (*outer, name), seen)


def _read_attributes(field: Json) -> Json:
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
