"""Load and check the Avro schema that a job gives its sink, and match the columns to its fields."""

import json
from dataclasses import replace

import pyarrow as pa

from airflow_provider_megadiff.errors import suggest
from airflow_provider_megadiff.formats.avro.inference import Json, legal_names
from airflow_provider_megadiff.formats.avro.nodes import Node, SchemaError, columns_of, parse_schema
from airflow_provider_megadiff.fs.paths import locate
from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.base import is_url
from airflow_provider_megadiff.spec.sinks import AvroSink
from airflow_provider_megadiff.values.schema import Column, Schema, find_name

_NAMED = ("record", "recursion", "enum", "fixed")


def load_schema(sink: AvroSink, resolve: Resolver) -> Json:
    """Load the sink's schema: a valid record, with or without `fields`. Return an empty dict if it has none."""
    schema = sink.avro_schema
    if schema is None:
        return {}
    if isinstance(schema, str):
        file = locate(schema, sink.conn_id if is_url(schema) else None, resolve)
        try:
            schema = json.loads(file.read_bytes())
        except (ValueError, RecursionError):
            raise SchemaError(f"{file} is not valid JSON") from None
    if not isinstance(schema, dict) or schema.get("type") != "record":
        raise SchemaError('it must be a record, as in {"type": "record", "name": "Order", "fields": [...]}')
    _check({"fields": []} | schema)
    return schema


def _check(schema: Json) -> None:
    """Check a schema more strictly than our reader does, since other tools must be able to read the output."""
    import fastavro.schema

    try:
        json.dumps(schema, allow_nan=False)
    except (TypeError, ValueError, RecursionError):
        raise SchemaError("it holds a value that JSON lacks, such as a date. Put that in quotes") from None
    _check_node(parse_schema(schema))
    try:
        fastavro.schema.parse_schema(schema)
    except (fastavro.schema.SchemaParseException, ValueError, TypeError) as error:
        raise SchemaError(str(error).rstrip(".")) from None


def _check_node(node: Node) -> None:
    if node.is_wide_decimal or pa.types.is_interval(node.type):
        raise SchemaError("durations, and decimals of more than 76 digits, cannot be written. Use a string")
    if node.kind == "union":
        unnamed = [branch.kind for branch in node.children if branch.kind not in _NAMED]
        if "union" in unnamed or len(set(unnamed)) < len(unnamed):
            raise SchemaError("Avro forbids a union that holds a union, or one type twice. Leave one out")
    full_name = f"{node.spec.get('namespace') or '_'}.{node.spec.get('name', '_')}"
    names = [*full_name.split("."), *(field["name"] for field in node.spec.get("fields", ()))]
    for name, legal in legal_names(names).items():
        if name != legal:
            raise SchemaError(f"Avro forbids the name {name!r}. Write {legal!r}")
    for child in node.children if node.kind != "recursion" else ():
        _check_node(child)


def conform_to_record(schema: Schema, record: Node) -> tuple[Schema, list[int | None]]:
    """Match columns to the fields of a record.

    Return the columns in the record's order and types, with their own names and tags, and for each field the position
    of its column, or None if it has none.
    """
    positions: dict[str, int] = {}
    for position, (name, legal) in enumerate(legal_names(schema.names).items()):
        found = find_name(name, record.names) or find_name(legal, record.names)
        if found is None:
            cure = suggest(name, record.names)
            raise SchemaError(f"it has no field for the column {name!r}. {cure} Or leave the column out")
        if positions.setdefault(found, position) != position:
            raise SchemaError(f"its field {found!r} matches two columns. Rename one")
    columns: list[Column] = []
    for field, node in zip(columns_of(record).columns, record.children, strict=True):
        if field.name in positions:
            column = schema.columns[positions[field.name]]
            columns.append(replace(column, type=field.type, kind=field.kind, nullable=field.nullable))
        elif node.nullable or schema.discovered:
            columns.append(field)
        else:
            raise SchemaError(f"it requires {field.name!r}, but there is no such column. Derive it, or allow null")
    return replace(schema, columns=tuple(columns), discovered=False), [positions.get(name) for name in record.names]
