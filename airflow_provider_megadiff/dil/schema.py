"""DIL's schema language, in which `ms.output.schema` and `ms.target.schema` are written."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from airflow_provider_megadiff.dil.properties import Properties, about, truth
from airflow_provider_megadiff.errors import JobError, suggest
from airflow_provider_megadiff.spec.limits import MAX_DEPTH
from airflow_provider_megadiff.values.paths import Path, Segment, Wildcard
from airflow_provider_megadiff.values.schema import find_name

TIMES = ("date", "time", "timestamp")
_SCALARS = ("string", "int", "long", "float", "double", "boolean", "bytes", "null", *TIMES)
_SYNONYMS = {"integer": "int", "number": "double"}
_MEMBER_KEYS = {"array": "items", "map": "values"}


@dataclass(frozen=True)
class Type:
    kind: str
    nullable: bool = False
    name: str | None = None
    symbols: tuple[str, ...] = ()
    members: tuple["Type", ...] = ()
    """The item of an array, the value of a map, or the branches of a union. Empty where the schema leaves it out."""
    fields: "Fields" = ()


@dataclass(frozen=True)
class Field:
    name: str
    type: Type
    comment: str = ""


Fields = tuple[Field, ...]


def declared(properties: Properties, name: str) -> Fields:
    """The columns in a property. Empty if it is absent."""
    fields = tuple(properties.array(name, lambda column: _field(column, 0)))
    with about(name):
        if name in properties and not fields:
            raise JobError("the schema has no column. Add some, or leave the property out.")
        return _distinct(fields)


def scalar(name: str, others: tuple[str, ...] = ()) -> Type:
    """`others` are the further types that the place allows, to suggest."""
    kind = _SYNONYMS.get(name.lower(), name.lower())
    if kind not in _SCALARS:
        raise JobError(f"unknown type {name!r}. {suggest(name, (*_SCALARS, *others))}")
    return Type(kind, nullable=kind == "null")


def _field(column: Any, depth: int) -> Field:
    if not isinstance(column, dict) or not isinstance(name := column.get("columnName"), str) or not name:
        raise JobError('a column is an object such as {"columnName": "id", "dataType": {"type": "long"}}.')
    with about(f"column {name!r}"):
        return Field(name, _member(column, depth), str(column.get("comment") or ""))


def _member(holder: Any, depth: int) -> Type:
    """A type's name, or an object in which `isNullable` stands beside `dataType`."""
    if depth > MAX_DEPTH:
        raise JobError(f"types nest deeper than the limit of {MAX_DEPTH}.")
    if isinstance(holder, str):
        holder = {"dataType": {"type": holder}}
    if not isinstance(holder, dict) or not isinstance(data_type := holder.get("dataType"), dict):
        raise JobError('a type must be given as in "dataType": {"type": "string"}.')
    found = _type(data_type, depth + 1)
    return replace(found, nullable=found.nullable or truth(holder.get("isNullable", False)))


def _type(data_type: dict[str, Any], depth: int) -> Type:
    kind, name = data_type.get("type"), str(data_type.get("name") or "") or None
    if isinstance(kind, list):
        branches = tuple(_member(branch, depth) for branch in kind)
        if len(branches) != 2 or any(branch.kind == "union" for branch in branches):
            raise JobError("a union has exactly two types, and neither is a union.")
        return Type("union", any(branch.nullable for branch in branches), members=branches)
    match kind := str(kind).lower():
        case "record":
            columns = _list(data_type, "values", dict) if "values" in data_type else []
            return Type(kind, name=name, fields=_distinct(tuple(_field(column, depth) for column in columns)))
        case "enum":
            return Type(kind, name=name, symbols=tuple(dict.fromkeys(_list(data_type, "symbols", str))))
        case "array" | "map":
            member = data_type.get(_MEMBER_KEYS[kind])
            return Type(kind, members=() if member is None else (_member(member, depth),))
    return scalar(kind, (*_MEMBER_KEYS, "record", "enum"))


def _list(data_type: dict[str, Any], key: str, of: type) -> list[Any]:
    items = data_type.get(key)
    if not isinstance(items, list) or not all(isinstance(item, of) for item in items):
        raise JobError(f"{key!r} must be an array of {'strings' if of is str else 'columns'}.")
    return items


def _distinct(fields: Fields) -> Fields:
    if repeated := [name for name, count in Counter(names_of(fields)).items() if count > 1]:
        raise JobError(f"two columns are named {repeated[0]!r}. Give each a name of its own.")
    return fields


def names_of(fields: Iterable[Field]) -> list[str]:
    return [field.name for field in fields]


def field_named(name: str, fields: Fields) -> Field | None:
    found = find_name(name, names_of(fields))
    return next((field for field in fields if field.name == found), None)


def steps_of(text: str) -> Path:
    """A path as DIL writes it: names joined by dots, where a number after the first is a position in an array."""
    first, *others = text.split(".")
    return (first, *(int(name) if name.isascii() and name.isdigit() and len(name) < 10 else name for name in others))


def follow(fields: Fields, path: Sequence[Segment]) -> tuple[Path, Type] | None:
    """The native path and the type of a declared field. A name after an array stands for that name in each item."""
    found: list[Segment] = []
    at, rest = Type("record", fields=fields), list(path)
    while rest:
        if at.kind == "record" and (field := field_named(str(rest.pop(0)), at.fields)):
            found.append(field.name)
            inner = field.type
        elif at.kind == "map" and at.members:
            found.append(str(rest.pop(0)))
            inner = at.members[0]
        elif at.kind == "array" and at.members:
            found.append(Wildcard.ITEM if isinstance(rest[0], str) else rest.pop(0))
            inner = at.members[0]
        else:
            return None
        at = replace(inner, nullable=inner.nullable or at.nullable)
    return tuple(found), at
