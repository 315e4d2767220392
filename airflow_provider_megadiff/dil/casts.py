"""DIL's columns as native `cast` steps. Each stage of a job applies its own part of a schema."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from airflow_provider_megadiff.dil.properties import Properties, Settings
from airflow_provider_megadiff.dil.schema import TIMES, Fields, Type
from airflow_provider_megadiff.values.paths import Path, Wildcard, format_path

BOOLEAN_FORMAT = ["true/false"]
"""Java reads `yes` as false. To read it as true would change a job's data unnoticed, so it is refused."""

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


def untouched(fields: Fields, others: str) -> Settings:
    """Choose and order columns."""
    return _cast({field.name: "any" for field in fields}, others)


def filtered(fields: Fields, others: str) -> Settings:
    """Drop undeclared keys at every depth, and change no value."""
    return _cast({field.name: _outline(field.type) for field in fields}, others)


def parsed_cells(fields: Fields, others: str) -> Settings:
    """Numbers and booleans from CSV cells. Times stay text until they reach Avro."""
    columns = {f.name: f.type.kind if f.type.kind in _PARSED_FROM_CELLS else "any" for f in fields}
    formats = {format_path((name,)): BOOLEAN_FORMAT for name, kind in columns.items() if kind == "boolean"}
    return _cast(columns, others) | _AS_JAVA_READS | ({"formats": formats} if formats else {})


def _cast(columns: dict[str, str], others: str) -> Settings:
    return {"type": "cast", "columns": columns, "others": others, "add_missing": True}


def _outline(of: Type) -> str:
    if of.fields:
        return _record({field.name: _outline(field.type) for field in of.fields})
    inner = _outline(of.members[0]) if of.kind in ("array", "map") and of.members else "any"
    return inner if inner == "any" else f"{of.kind}<{inner}>"


def _record(fields: dict[str, str]) -> str:
    return f"record<{', '.join(f'{json.dumps(name, ensure_ascii=False)}: {type_}' for name, type_ in fields.items())}>"


@dataclass(frozen=True)
class AvroTyping:
    """How values become Avro's: times as epoch longs, and text as bytes."""

    time_type: str
    formats: dict[str, list[str]]
    """By the kind of type."""
    timezone: str

    @classmethod
    def of(cls, properties: Properties) -> "AvroTyping":
        formats = {"bytes": [properties.text("converter.avro.binary.charset", "utf-8")]}
        for kind, default in _PATTERNS.items():
            formats[kind] = list(filter(None, properties.text(f"converter.avro.{kind}.format").split(","))) or default
        zone = properties.text("converter.avro.date.timezone", "UTC")
        unit = "s" if properties.flag("converter.is.epoch.time.in.seconds") else "ms"
        return cls(f"epoch_{unit}", formats, _zone(zone))

    def again(self) -> "AvroTyping":
        """For values that are converted already."""
        return replace(self, time_type="long", formats={})

    def cast(self, fields: Fields, others: str) -> Settings:
        cast = _cast({field.name: self._name(field.type) for field in fields}, others) | _AS_JAVA_READS
        leaves = list(_leaves(Type("record", fields=fields), ()))
        if formats := {format_path(path): self.formats[kind] for path, kind in leaves if kind in self.formats}:
            cast |= {"formats": formats, "timezone": self.timezone, "truncate_times": True}
        if booleans := {format_path(path): BOOLEAN_FORMAT for path, kind in leaves if kind == "boolean"}:
            cast["formats"] = booleans | formats
        return cast

    def _name(self, of: Type) -> str:
        return self._bare(of) if of.nullable else f"{self._bare(of)} not null"

    def _bare(self, of: Type) -> str:
        match of.kind:
            case "record":
                return _record({field.name: self._name(field.type) for field in of.fields}) if of.fields else "any"
            case "enum":
                return f"enum({', '.join(map(json.dumps, of.symbols))})"
            case "array" | "map":
                return f"{of.kind}<{self._name(of.members[0]) if of.members else 'any'}>"
            case "union":
                branches = [self._bare(branch) for branch in of.members if branch.kind != "null"] or ["null"]
                return f"union<{', '.join(branches)}>" if len(branches) > 1 else branches[0]
        return self.time_type if of.kind in TIMES else of.kind


def _zone(name: str) -> str:
    if offset := _GMT_OFFSET.fullmatch(name):
        return f"{offset[1]}{int(offset[2]):02}:{offset[3] or '00'}"
    return _SHORT_ZONES.get(name, name)


def _leaves(of: Type, path: Path) -> Iterator[tuple[Path, str]]:
    yield path, of.kind
    for field in of.fields:
        yield from _leaves(field.type, (*path, field.name))
    inward = {"array": (Wildcard.ITEM,), "map": (Wildcard.KEY,)}.get(of.kind, ())
    for member in of.members:
        yield from _leaves(member, (*path, *inward))
