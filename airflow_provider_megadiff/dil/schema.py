"""Parse DIL's schema language, in which `ms.output.schema` and `ms.target.schema` are written."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from airflow_provider_megadiff.dil.properties import Properties, parse_boolean
from airflow_provider_megadiff.errors import JobError, error_context, suggest
from airflow_provider_megadiff.spec.limits import MAX_DEPTH
from airflow_provider_megadiff.values.paths import Path, Segment, Wildcard
from airflow_provider_megadiff.values.schema import find_name

TIMES = ("date", "time", "timestamp")
_SCALARS = ("string", "int", "long", "float", "double", "boolean", "bytes", "null", *TIMES)
_SYNONYMS = {"integer": "int", "number": "double"}
_MEMBER_KEYS = {"array": "items", "map": "values"}


@dataclass(frozen=True)
class Type:
    """A type in DIL's schema language."""

    kind: str
    nullable: bool = False
    name: str | None = None
    symbols: tuple[str, ...] = ()
    members: tuple["Type", ...] = ()
    """The item of an array, the value of a map, or the branches of a union. Empty where the schema leaves it out."""
    fields: "Fields" = ()


@dataclass(frozen=True)
class Field:
    """A column, or a field of a record."""

    name: str
    type: Type
    comment: str = ""


Fields = tuple[Field, ...]


def read_schema(properties: Properties, name: str) -> Fields:
    """Read the columns that a property declares. There are none if it is absent."""
    fields = tuple(properties.array(name, lambda column: _parse_field(column, 0)))
    with error_context(name):
        if name in properties and not fields:
            raise JobError("the schema has no column. Add some, or leave the property out.")
        return _check_distinct(fields)


def parse_scalar(name: str, others: tuple[str, ...] = ()) -> Type:
    """Parse the name of a scalar type. `others` lists further valid names, to suggest in the error."""
    kind = _SYNONYMS.get(name.lower(), name.lower())
    if kind not in _SCALARS:
        raise JobError(f"unknown type {name!r}. {suggest(name, (*_SCALARS, *others))}")
    return Type(kind, nullable=kind == "null")


def _parse_field(column: Any, depth: int) -> Field:
    name = column.get("columnName") if isinstance(column, dict) else None
    if not isinstance(name, str) or not name:
        raise JobError('a column is an object such as {"columnName": "id", "dataType": {"type": "long"}}.')
    with error_context(f"column {name!r}"):
        return Field(name, _parse_member(column, depth), str(column.get("comment") or ""))


def _parse_member(holder: Any, depth: int) -> Type:
    """Parse a type's name, or an object with `dataType` and an optional `isNullable`."""
    if depth > MAX_DEPTH:
        raise JobError(f"types nest deeper than the limit of {MAX_DEPTH}.")
    if isinstance(holder, str):
        holder = {"dataType": {"type": holder}}
    data_type = holder.get("dataType") if isinstance(holder, dict) else None
    if not isinstance(data_type, dict):
        raise JobError('a type must be given as in "dataType": {"type": "string"}.')
    found = _parse_type(data_type, depth + 1)
    return replace(found, nullable=found.nullable or parse_boolean(holder.get("isNullable", False)))


def _parse_type(data_type: dict[str, Any], depth: int) -> Type:
    kind, name = data_type.get("type"), str(data_type.get("name") or "") or None
    if isinstance(kind, list):
        branches = tuple(_parse_member(branch, depth) for branch in kind)
        if len(branches) != 2 or any(branch.kind == "union" for branch in branches):
            raise JobError("a union has exactly two types, and neither is a union.")
        return Type("union", any(branch.nullable for branch in branches), members=branches)
    kind = str(kind).lower()
    match kind:
        case "record":
            columns = _read_list(data_type, "values", dict) if "values" in data_type else []
            return Type(
                kind, name=name, fields=_check_distinct(tuple(_parse_field(column, depth) for column in columns))
            )
        case "enum":
            return Type(kind, name=name, symbols=tuple(dict.fromkeys(_read_list(data_type, "symbols", str))))
        case "array" | "map":
            member = data_type.get(_MEMBER_KEYS[kind])
            return Type(kind, members=() if member is None else (_parse_member(member, depth),))
    return parse_scalar(kind, (*_MEMBER_KEYS, "record", "enum"))


def _read_list(data_type: dict[str, Any], key: str, of: type) -> list[Any]:
    items = data_type.get(key)
    if not isinstance(items, list) or not all(isinstance(item, of) for item in items):
        raise JobError(f"{key!r} must be an array of {'strings' if of is str else 'columns'}.")
    return items


def _check_distinct(fields: Fields) -> Fields:
    if repeated := [name for name, count in Counter(names_of(fields)).items() if count > 1]:
        raise JobError(f"two columns are named {repeated[0]!r}. Give each a name of its own.")
    return fields


def names_of(fields: Iterable[Field]) -> list[str]:
    """List the names of the fields."""
    return [field.name for field in fields]


def find_field(name: str, fields: Fields) -> Field | None:
    """Find a field by its exact name, or else by the only name that differs just in letter case."""
    found = find_name(name, names_of(fields))
    return next((field for field in fields if field.name == found), None)


def parse_dil_path(text: str) -> Path:
    """Parse a path as DIL writes it: names joined by dots. A number after a dot is a position in an array."""
    first, *others = text.split(".")
    return (first, *(int(name) if name.isascii() and name.isdigit() and len(name) < 10 else name for name in others))


def find_declared(fields: Fields, path: Sequence[Segment]) -> tuple[Path, Type] | None:
    """Find the native path and the type of a declared field, or None.

    A name after an array stands for that name in each item.
    """
    found: list[Segment] = []
    current, rest = Type("record", fields=fields), list(path)
    while rest:
        if current.kind == "record" and (field := find_field(str(rest.pop(0)), current.fields)):
            found.append(field.name)
            inner = field.type
        elif current.kind == "map" and current.members:
            found.append(str(rest.pop(0)))
            inner = current.members[0]
        elif current.kind == "array" and current.members:
            found.append(Wildcard.ITEM if isinstance(rest[0], str) else rest.pop(0))
            inner = current.members[0]
        else:
            return None
        current = replace(inner, nullable=inner.nullable or current.nullable)
    return tuple(found), current
