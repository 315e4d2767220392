"""Parse an Avro schema into a tree of nodes, each with the Arrow type of its values.

A union of several types, and a record inside itself, have no Arrow type: their values are canonical JSON text.
"""

import math
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from airflow_provider_megadiff.spec.limits import MAX_COLUMNS, MAX_DEPTH
from airflow_provider_megadiff.values.schema import Schema
from airflow_provider_megadiff.values.tables import schema_of
from airflow_provider_megadiff.values.types import decimal_type

ORIGINAL_NAME = "megadiff.name"
"""The attribute that keeps a field's real name, if Avro does not allow that name."""
_MAX_BRANCHES = 127
"""The most that an Arrow union can have."""
_MAX_NODES = 100_000
"""A named type counts once for each use, since a few lines could otherwise define billions of fields."""

PRIMITIVES = {
    "null": pa.null(),
    "boolean": pa.bool_(),
    "int": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "bytes": pa.binary(),
    "string": pa.string(),
}
LOGICAL_TYPES = {
    ("int", "date"): pa.date32(),
    ("int", "time-millis"): pa.time32("ms"),
    ("long", "time-micros"): pa.time64("us"),
    ("string", "uuid"): pa.uuid(),
    **{
        ("long", f"{prefix}timestamp-{word}"): pa.timestamp(unit, zone)
        for prefix, zone in (("", "UTC"), ("local-", None))
        for word, unit in (("millis", "ms"), ("micros", "us"), ("nanos", "ns"))
    },
}
_FIXED_TYPES = {(16, "uuid"): pa.uuid(), (12, "duration"): pa.month_day_nano_interval()}
_WIDTHS = {"null": 0, "boolean": 1, "float": 4, "double": 8}


class SchemaError(ValueError):
    """An Avro schema cannot be used. The message is a clause, which the caller puts in a sentence."""


@dataclass(eq=False)
class Node:
    """One type in an Avro schema."""

    kind: str
    """Avro's name for the type, or "recursion" for a record inside itself."""
    type: pa.DataType
    width: int | None = None
    """The bytes that each value takes, if all take the same."""
    children: list["Node"] = field(default_factory=list, repr=False)
    """Fields, branches, the item, a map's entry (a record of key and value), or the record that recurs."""
    names: list[str] = field(default_factory=list)
    """The names of a record's fields, or an enum's symbols."""
    spec: dict[str, Any] = field(default_factory=dict, repr=False)
    size: int = 1
    """The number of nodes in this subtree."""
    depth: int = 0

    @property
    def optional(self) -> "Node | None":
        """The one branch of a union that is not null."""
        others = [branch for branch in self.children if branch.kind != "null"] if self.kind == "union" else []
        return others[0] if len(others) == 1 else None

    @property
    def nullable(self) -> bool:
        """Whether a value may be null."""
        return self.kind == "null" or (self.kind == "union" and any(branch.nullable for branch in self.children))

    @property
    def is_wide_decimal(self) -> bool:
        """Whether this is a decimal that is too wide for Arrow, or has no fixed scale."""
        return self.kind in ("bytes", "fixed") and isinstance(self.type, pa.JsonType)


def parse_schema(schema: Any) -> Node:
    """Parse a schema from decoded JSON.

    Like Avro's own readers, this does not check names and defaults, which do not affect the bytes.
    """
    try:
        return _Parser().node(schema, "")
    except RecursionError:
        raise _too_deep_error() from None
    except (KeyError, TypeError, AttributeError, OverflowError):
        raise SchemaError("a type lacks an attribute that it needs, or has one of the wrong kind") from None


def columns_of(record: Node) -> Schema:
    """Return the columns that these records are read as."""
    if len(record.names) > MAX_COLUMNS:
        raise SchemaError(f"it has more than the limit of {MAX_COLUMNS:,} columns")
    fields = zip(record.names, record.children, strict=True)
    arrow = pa.schema([pa.field(name, _declared_type(node), node.nullable) for name, node in fields])
    return schema_of(arrow, "The schema")


_RECURSION = pa.dense_union([pa.field("0", pa.json_()), pa.field("1", pa.string())])
"""Stands for a record inside itself, which has no finite type. As in any mixed union, its bytes are then marked."""


def _declared_type(node: Node) -> pa.DataType:
    """Return a node's type with its unions expanded.

    They are decoded as JSON, but a comparison needs their branches.
    """
    if node.optional:
        return _declared_type(node.optional)
    if node.kind == "recursion":
        return _RECURSION
    if node.kind == "union" and 0 < len(node.children) <= _MAX_BRANCHES:
        return pa.dense_union(
            [pa.field(str(index), _declared_type(branch)) for index, branch in enumerate(node.children)]
        )
    if node.kind == "record" and pa.types.is_struct(node.type):
        return pa.struct(zip(node.names, map(_declared_type, node.children), strict=True))
    if node.kind == "array":
        return pa.list_(_declared_type(node.children[0]))
    return pa.map_(pa.string(), _declared_type(node.children[0].children[1])) if node.kind == "map" else node.type


def record_of(fields: dict[str, Node], spec: dict[str, Any] | None = None) -> Node:
    """Build a record node from its fields."""
    widths = [node.width for node in fields.values() if node.width is not None]
    data_type = pa.struct({name: node.type for name, node in fields.items()})
    record = _build_parent("record", data_type, list(fields.values()))
    record.width = sum(widths) if len(widths) == len(fields) else None
    record.names = list(fields)
    record.spec = spec or {}
    return record


def _build_parent(kind: str, data_type: pa.DataType, children: list[Node], levels: int = 1) -> Node:
    size = 1 + sum(child.size for child in children)
    depth = levels + max((child.depth for child in children), default=0)
    if size > _MAX_NODES:
        raise SchemaError(f"it has more than the limit of {_MAX_NODES:,} types and fields")
    if depth > MAX_DEPTH + 1:  # the row itself does not count as a level
        raise _too_deep_error()
    return Node(kind, data_type, children=children, size=size, depth=depth)


def _too_deep_error() -> SchemaError:
    return SchemaError(f"it is nested deeper than the limit of {MAX_DEPTH} levels")


class _Parser:
    def __init__(self) -> None:
        self._named: dict[str, Node] = {}

    def node(self, schema: Any, namespace: str) -> Node:
        if isinstance(schema, list):
            union = _build_parent("union", pa.json_(), [self.node(branch, namespace) for branch in schema], levels=0)
            union.type = union.optional.type if union.optional else union.type
            return union
        spec = {"type": schema} if isinstance(schema, str) else schema
        match kind := spec["type"]:
            case list() | dict():
                return self.node(kind, namespace)
            case "array":
                item = self.node(spec["items"], namespace)
                return _build_parent(kind, pa.list_(item.type), [item])
            case "map":
                value = self.node(spec["values"], namespace)
                entry = record_of({"key": _parse_primitive({"type": "string"}), "value": value})
                return _build_parent(kind, pa.map_(pa.string(), value.type), [entry], levels=0)
            case "record" | "error" | "enum" | "fixed":
                return self._define(spec, namespace)
        if kind in PRIMITIVES:
            return _parse_primitive(spec)
        if found := self._named.get(f"{namespace}.{kind}") or self._named.get(kind):
            return found
        raise SchemaError(f"the type {kind!r} is not defined")

    def _define(self, spec: dict[str, Any], namespace: str) -> Node:
        namespace = spec.get("namespace", namespace)
        name = spec["name"] if "." in spec["name"] or not namespace else f"{namespace}.{spec['name']}"
        if spec["type"] == "enum":
            node = Node("enum", pa.string(), names=[str(symbol) for symbol in spec["symbols"]], spec=spec)
        elif spec["type"] == "fixed":
            node = _parse_fixed(spec)
        else:
            recursion = self._named[name] = Node("recursion", pa.json_())
            inner = name.rpartition(".")[0]
            fields = {
                entry.get(ORIGINAL_NAME, entry["name"]): self.node(entry["type"], inner) for entry in spec["fields"]
            }
            if len(fields) < len(spec["fields"]):
                raise SchemaError(f"the record {name!r} has two fields with the same name")
            node = record_of(fields, spec)
            recursion.children = [node]
        self._named[name] = node
        return node


def _parse_primitive(spec: dict[str, Any]) -> Node:
    kind, logical = spec["type"], str(spec.get("logicalType"))
    data_type = LOGICAL_TYPES.get((kind, logical), PRIMITIVES[kind])
    if (kind, logical) == ("bytes", "big-decimal") or (kind, spec.get("sqlType")) == ("string", "JSON"):
        data_type = pa.json_()
    elif kind == "bytes":
        data_type = _parse_decimal(spec, math.inf) or data_type
    return Node(kind, data_type, _WIDTHS.get(kind), spec=spec)


def _parse_fixed(spec: dict[str, Any]) -> Node:
    size = spec["size"]
    if not isinstance(size, int) or size < 0:
        raise SchemaError("the size of a fixed type is not a whole number")
    data_type = _FIXED_TYPES.get((size, str(spec.get("logicalType")))) or _parse_decimal(
        spec, (8 * size - 1) * math.log10(2)
    )
    return Node("fixed", data_type or pa.binary(size), size, spec=spec)


def _parse_decimal(spec: dict[str, Any], max_digits: float) -> pa.DataType | None:
    """Return the decimal type, or None if it is invalid. Avro then says to use the underlying type."""
    match spec.get("logicalType"), spec.get("precision"), spec.get("scale", 0):
        case "decimal", int(precision), int(scale) if 0 <= scale <= precision <= max_digits and precision:
            if precision > 76:
                return pa.json_()
            return decimal_type(precision, scale)
    return None
