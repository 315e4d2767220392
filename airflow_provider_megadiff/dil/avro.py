"""The Avro schema that Gobblin makes of DIL's columns."""

import re
from itertools import count
from typing import Any

from airflow_provider_megadiff.dil.properties import Settings, about
from airflow_provider_megadiff.dil.schema import TIMES, Field, Fields, Type
from airflow_provider_megadiff.errors import JobError

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_ORIGIN = "source.type"
"""Only this tells a timestamp from a long."""


def avro_schema(name: str, namespace: str, fields: Fields) -> Settings:
    """With no fields, the sink infers them."""
    with about("extract.namespace, extract.table.name"):
        for part in filter(None, f"{namespace}.{name}".split(".")):
            _check_name(part)
    schema: Settings = _Writer().bare(Type("record", name=name, fields=fields), name, namespace)
    return {key: value for key, value in schema.items() if value or key == "doc"}


def _check_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise JobError(f"Avro forbids the name {name!r}. Use letters, digits and _, and start with no digit.")
    return name


class _Writer:
    """Avro lets a schema define each full name only once."""

    def __init__(self) -> None:
        self._defined: dict[str, Type] = {}

    def bare(self, of: Type, fallback_name: str, namespace: str) -> Any:
        """The type without its null. Arrays pass their namespace on, and maps drop it."""
        if of.kind in ("record", "enum"):
            return self._named(of, of.name or fallback_name, namespace)
        schema: Settings = {"type": "long" if of.kind in TIMES else of.kind}
        if of.kind == "array":
            schema["items"] = self._full(_only_member(of, "items"), fallback_name, namespace)
        elif of.kind == "map":
            schema["values"] = self._full(_only_member(of, "values"), fallback_name, "")
        return schema | {_ORIGIN: of.kind}

    def _full(self, of: Type, fallback_name: str, namespace: str) -> Any:
        if of.kind == "record" and not of.fields:
            raise JobError("an Avro record needs its columns. List them in 'values'.")
        if of.kind != "union":
            bare = self.bare(of, fallback_name, namespace)
            return ["null", bare] if of.nullable and of.kind != "null" else bare
        branches = [branch for branch in of.members if branch.kind != "null"]
        kinds = {("long" if branch.kind in TIMES else branch.kind, branch.name) for branch in branches}
        if len(kinds) < len(branches):
            raise JobError("both types of the union are the same in Avro. Give just one.")
        return ["null"] * of.nullable + [self.bare(branch, fallback_name, "") for branch in branches]

    def _field(self, field: Field, namespace: str) -> Settings:
        with about(f"column {field.name!r}"):
            schema = {"name": _check_name(field.name), "type": self._full(field.type, field.name, namespace)}
        return (
            schema
            | {"doc": field.comment}
            | ({"default": None} if field.type.nullable else {})
            | {_ORIGIN: field.type.kind}
        )

    def _named(self, of: Type, wanted: str, namespace: str) -> Any:
        package, _, wanted = wanted.rpartition(".")
        namespace, of = package or namespace, Type(of.kind, symbols=of.symbols, fields=of.fields)
        for number in count(1):
            name = _check_name(wanted) if number == 1 else f"{wanted}_{number}"
            full_name = f"{namespace}.{name}".lstrip(".")
            if full_name not in self._defined:
                break
            # A name with no namespace cannot be referred to from inside one.
            if self._defined[full_name] == of and namespace:
                return full_name
        self._defined[full_name] = of
        schema: Settings = {"type": of.kind, "name": name, "namespace": namespace, "doc": ""}
        if of.kind == "enum":
            schema["symbols"] = list(map(_check_name, of.symbols))
        else:
            schema["fields"] = [self._field(field, full_name) for field in of.fields]
        return schema | {_ORIGIN: of.kind}


def _only_member(of: Type, key: str) -> Type:
    if not of.members:
        raise JobError(f"an Avro {of.kind} needs the type of its members. Give it in {key!r}.")
    return of.members[0]
