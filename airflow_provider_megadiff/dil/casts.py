"""Translate DIL's columns to `cast` steps. Each stage of a DIL job applies its own part of the schema."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from airflow_provider_megadiff.dil.properties import Properties, Settings
from airflow_provider_megadiff.dil.schema import TIMES, Fields, Type
from airflow_provider_megadiff.values.paths import Path, Wildcard, format_path

BOOLEAN_FORMAT = ["true/false"]
"""Java reads `yes` as false. Reading it as true would silently change a job's data, so it is refused."""

_PATTERNS = {
    "date": ["yyyy-MM-dd HH:mm:ss", "yyyy-MM-dd"],
    "time": ["HH:mm:ss"],
    "timestamp": ["yyyy-MM-dd HH:mm:ss"],
}
_SHORT_ZONES = {  # as Java reads them
    "AST": "America/Anchorage",
    "CST": "America/Chicago",
    "CTT": "Asia/Shanghai",
    "ECT": "Europe/Paris",
    "IST": "Asia/Kolkata",
    "JST": "Asia/Tokyo",
    "PST": "America/Los_Angeles",
}
_GMT_OFFSET = re.compile(r"GMT([+-])([0-9]{1,2})(?::?([0-9]{2}))?")
_AS_JAVA_READS = {"leading_zeros": True, "nearest_float": True}
_PARSED_FROM_CELLS = ("int", "long", "float", "double", "boolean")


def select_columns(fields: Fields, others: str) -> Settings:
    """Build a cast that selects and orders columns, and changes no value."""
    return _cast_step({field.name: "any" for field in fields}, others)


def filter_keys(fields: Fields, others: str) -> Settings:
    """Build a cast that drops undeclared keys at every depth, and changes no value."""
    return _cast_step({field.name: _format_structure(field.type) for field in fields}, others)


def parse_cells(fields: Fields, others: str) -> Settings:
    """Build a cast that parses CSV cells as numbers and booleans. Times stay text until they reach Avro."""
    columns = {f.name: f.type.kind if f.type.kind in _PARSED_FROM_CELLS else "any" for f in fields}
    formats = {format_path((name,)): BOOLEAN_FORMAT for name, kind in columns.items() if kind == "boolean"}
    return _cast_step(columns, others) | _AS_JAVA_READS | ({"formats": formats} if formats else {})


def _cast_step(columns: dict[str, str], others: str) -> Settings:
    return {"type": "cast", "columns": columns, "others": others, "add_missing": True}


def _format_structure(data_type: Type) -> str:
    """Name a type that has the same nesting, with `any` for every scalar."""
    if data_type.fields:
        return _format_record({field.name: _format_structure(field.type) for field in data_type.fields})
    if data_type.kind not in ("array", "map") or not data_type.members:
        return "any"
    inner = _format_structure(data_type.members[0])
    return inner if inner == "any" else f"{data_type.kind}<{inner}>"


def _format_record(fields: dict[str, str]) -> str:
    return f"record<{', '.join(f'{json.dumps(name, ensure_ascii=False)}: {type_}' for name, type_ in fields.items())}>"


@dataclass(frozen=True)
class AvroTyping:
    """The rules that convert values to Avro types: times to epoch longs, and text to bytes."""

    time_type: str
    formats: dict[str, list[str]]
    """The formats to try for each kind of type."""
    timezone: str

    @classmethod
    def of(cls, properties: Properties) -> "AvroTyping":
        """Read the rules from the `converter.*` properties."""
        formats = {"bytes": [properties.text("converter.avro.binary.charset", "utf-8")]}
        for kind, default in _PATTERNS.items():
            formats[kind] = list(filter(None, properties.text(f"converter.avro.{kind}.format").split(","))) or default
        zone = properties.text("converter.avro.date.timezone", "UTC")
        unit = "s" if properties.flag("converter.is.epoch.time.in.seconds") else "ms"
        return cls(f"epoch_{unit}", formats, _translate_zone(zone))

    def for_converted(self) -> "AvroTyping":
        """Return the rules for values that have already been converted once."""
        return replace(self, time_type="long", formats={})

    def cast(self, fields: Fields, others: str) -> Settings:
        """Build the cast that converts these fields."""
        cast = _cast_step({field.name: self._format_type(field.type) for field in fields}, others) | _AS_JAVA_READS
        leaves = list(_walk(Type("record", fields=fields), ()))
        if formats := {format_path(path): self.formats[kind] for path, kind in leaves if kind in self.formats}:
            cast |= {"formats": formats, "timezone": self.timezone, "truncate_times": True}
        if booleans := {format_path(path): BOOLEAN_FORMAT for path, kind in leaves if kind == "boolean"}:
            cast["formats"] = booleans | formats
        return cast

    def _format_type(self, data_type: Type) -> str:
        name = self._format_nullable(data_type)
        return name if data_type.nullable else f"{name} not null"

    def _format_nullable(self, data_type: Type) -> str:
        match data_type.kind:
            case "record":
                fields = {field.name: self._format_type(field.type) for field in data_type.fields}
                return _format_record(fields) if fields else "any"
            case "enum":
                return f"enum({', '.join(map(json.dumps, data_type.symbols))})"
            case "array" | "map":
                return f"{data_type.kind}<{self._format_type(data_type.members[0]) if data_type.members else 'any'}>"
            case "union":
                branches = [self._format_nullable(branch) for branch in data_type.members if branch.kind != "null"]
                if not branches:
                    return "null"
                return f"union<{', '.join(branches)}>" if len(branches) > 1 else branches[0]
        return self.time_type if data_type.kind in TIMES else data_type.kind


def _translate_zone(name: str) -> str:
    if offset := _GMT_OFFSET.fullmatch(name):
        return f"{offset[1]}{int(offset[2]):02}:{offset[3] or '00'}"
    return _SHORT_ZONES.get(name, name)


def _walk(data_type: Type, path: Path) -> Iterator[tuple[Path, str]]:
    yield path, data_type.kind
    for field in data_type.fields:
        yield from _walk(field.type, (*path, field.name))
    segments = {"array": (Wildcard.ITEM,), "map": (Wildcard.KEY,)}.get(data_type.kind, ())
    for member in data_type.members:
        yield from _walk(member, (*path, *segments))
