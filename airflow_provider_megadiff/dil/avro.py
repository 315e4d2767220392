"""Build the Avro schema that Gobblin would derive from DIL's columns."""

import re
from itertools import count
from typing import Any

from airflow_provider_megadiff.dil.properties import Settings
from airflow_provider_megadiff.dil.schema import TIMES, Field, Fields, Type
from airflow_provider_megadiff.errors import JobError, error_context

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_ORIGIN = "source.type"
"""The attribute that records DIL's type. Nothing else tells a timestamp from a long."""


def build_avro_schema(name: str, namespace: str, fields: Fields) -> Settings:
    """Build the schema of the output records. If there are no fields, the sink infers them."""
    with error_context("extract.namespace, extract.table.name"):
        for part in filter(None, f"{namespace}.{name}".split(".")):
            _check_name(part)
    schema: Settings = _SchemaBuilder().build_type(Type("record", name=name, fields=fields), name, namespace)
    return {key: value for key, value in schema.items() if value or key == "doc"}


def _check_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise JobError(f"Avro forbids the name {name!r}. Use letters, digits and _, and do not start with a digit.")
    return name


class _SchemaBuilder:
    """Builds one schema, and tracks its named types, since Avro lets each full name be defined only once."""

    def __init__(self) -> None:
        self._defined: dict[str, Type] = {}

    def build_type(self, data_type: Type, fallback_name: str, namespace: str) -> Any:
        """Build a type without its null branch. Arrays pass their namespace on, and maps drop it."""
        if data_type.kind in ("record", "enum"):
            return self._build_named(data_type, data_type.name or fallback_name, namespace)
        schema: Settings = {"type": "long" if data_type.kind in TIMES else data_type.kind}
        if data_type.kind == "array":
            schema["items"] = self._build_nullable(_require_member(data_type, "items"), fallback_name, namespace)
        elif data_type.kind == "map":
            schema["values"] = self._build_nullable(_require_member(data_type, "values"), fallback_name, "")
        return schema | {_ORIGIN: data_type.kind}

    def _build_nullable(self, data_type: Type, fallback_name: str, namespace: str) -> Any:
        if data_type.kind == "record" and not data_type.fields:
            raise JobError("an Avro record needs its columns. List them in 'values'.")
        if data_type.kind != "union":
            schema = self.build_type(data_type, fallback_name, namespace)
            return ["null", schema] if data_type.nullable and data_type.kind != "null" else schema
        branches = [branch for branch in data_type.members if branch.kind != "null"]
        kinds = {("long" if branch.kind in TIMES else branch.kind, branch.name) for branch in branches}
        if len(kinds) < len(branches):
            raise JobError("both types of the union are the same in Avro. Give just one.")
        schemas = [self.build_type(branch, fallback_name, "") for branch in branches]
        return ["null", *schemas] if data_type.nullable else schemas

    def _build_field(self, field: Field, namespace: str) -> Settings:
        with error_context(f"column {field.name!r}"):
            schema: Settings = {
                "name": _check_name(field.name),
                "type": self._build_nullable(field.type, field.name, namespace),
                "doc": field.comment,
            }
        if field.type.nullable:
            schema["default"] = None
        return schema | {_ORIGIN: field.type.kind}

    def _build_named(self, data_type: Type, wanted: str, namespace: str) -> Any:
        package, _, wanted = wanted.rpartition(".")
        namespace = package or namespace
        data_type = Type(data_type.kind, symbols=data_type.symbols, fields=data_type.fields)
        for number in count(1):
            name = _check_name(wanted) if number == 1 else f"{wanted}_{number}"
            full_name = f"{namespace}.{name}".lstrip(".")
            if full_name not in self._defined:
                break
            # A name with no namespace cannot be referred to from inside one.
            if self._defined[full_name] == data_type and namespace:
                return full_name
        self._defined[full_name] = data_type
        schema: Settings = {"type": data_type.kind, "name": name, "namespace": namespace, "doc": ""}
        if data_type.kind == "enum":
            schema["symbols"] = list(map(_check_name, data_type.symbols))
        else:
            schema["fields"] = [self._build_field(field, full_name) for field in data_type.fields]
        return schema | {_ORIGIN: data_type.kind}


def _require_member(data_type: Type, key: str) -> Type:
    if not data_type.members:
        raise JobError(f"an Avro {data_type.kind} needs the type of its members. Give it in {key!r}.")
    return data_type.members[0]
