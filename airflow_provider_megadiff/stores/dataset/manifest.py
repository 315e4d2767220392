"""Read and write `_manifest.json`, which lists a dataset's parts and holds the schema and tags that they cannot."""

import json
import re
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import msgspec

from airflow_provider_megadiff.errors import DataError, JobError
from airflow_provider_megadiff.spec.source import Window
from airflow_provider_megadiff.stores.dataset.storage import Storage
from airflow_provider_megadiff.values.row_windows import Period, WindowRun, age_order
from airflow_provider_megadiff.values.schema import Column, ColumnKind, Notation, Schema
from airflow_provider_megadiff.values.shredding import Shredding
from airflow_provider_megadiff.values.stored_forms import (
    dump_encryption,
    dump_paths,
    dump_type,
    read_encryption,
    read_paths,
    read_type,
)

FORMAT = 2

PART_NAME = re.compile(r"part-[0-9a-f]{24}-(?P<writer>[0-9a-f]{16})\.(?P<format>avro|parquet|jsonl)")
"""No file with another name is ever read or removed."""


class DamagedManifestError(DataError):
    """The manifest is not as megadiff wrote it."""


@dataclass(frozen=True)
class DataFile:
    """One file of a dataset."""

    name: str
    rows: int
    bytes: int
    crc32: int
    windows: tuple[WindowRun, ...] = ()
    """In a snapshot: the windows that the rows were loaded in. Without them, all have the dataset's window."""


@dataclass(frozen=True)
class Manifest:
    """The description of one committed version of a dataset."""

    part_format: str
    storage: Storage
    window: Window | None
    parts: tuple[DataFile, ...]

    @property
    def rows(self) -> int:
        """The number of rows in all the parts."""
        return sum(part.rows for part in self.parts)

    def dump(self) -> bytes:
        """Encode the manifest as JSON, with a checksum."""
        schema, layouts = self.storage.schema, self.storage.layouts
        periods = sorted({run.period for part in self.parts for run in part.windows}, key=age_order)
        numbers = {period: number for number, period in enumerate(periods)}
        content = {
            "format": FORMAT,
            "part_format": self.part_format,
            "rows": self.rows,
            "window": self.window and self.window.model_dump(mode="json"),
            "primary_key": dump_paths(schema.primary_key),
            "delta": dump_paths(schema.delta),
            "discovered": schema.discovered,
            "columns": [_dump_column(column, layouts.get(column.name)) for column in schema.columns],
            "parts": [_dump_part(part, numbers) for part in self.parts],
        }
        if numbers:
            content["row_windows"] = list(map(_dump_period, numbers))
        return f"{json.dumps(content | {'crc32': _checksum(content)}, indent=1)}\n".encode()

    @classmethod
    def load(cls, data: bytes, label: str) -> "Manifest":
        """Decode a manifest, or raise `DamagedManifestError`. `label` names its file in messages."""
        try:
            content = json.loads(data)
            if content["format"] > FORMAT:
                raise DataError(
                    f"{label} has format {content['format']}, but this megadiff knows formats up to {FORMAT}. "
                    "Upgrade airflow-provider-megadiff."
                )
            if content.pop("crc32") != _checksum(content):
                raise ValueError("altered")
            return cls._from_json(content)
        except (ValueError, LookupError, TypeError, RecursionError, JobError):
            raise DamagedManifestError(
                f"{label} is damaged, or megadiff did not write it. "
                "Restore it, or write the dataset again with 'replace: true' on the sink."
            ) from None

    @classmethod
    def _from_json(cls, content: dict[str, Any]) -> "Manifest":
        periods = list(map(_read_period, content.get("row_windows", ())))
        parts = tuple(_read_part(part, periods) for part in content["parts"])
        named = [PART_NAME.fullmatch(part.name) for part in parts]
        if {name and name["format"] for name in named} != {content["part_format"]} or not all(named):
            raise ValueError("not the names of parts")
        columns = content["columns"]
        schema = Schema(
            tuple(map(_read_column, columns)),
            read_paths(content["primary_key"]),
            read_paths(content["delta"]),
            content["discovered"],
        )
        layouts = {column["name"]: _read_layout(column["layout"]) for column in columns if "layout" in column}
        window = content["window"] and Window.parse(content["window"])
        return cls(content["part_format"], Storage(schema, layouts), window, parts)


def _checksum(content: object) -> int:
    return zlib.crc32(json.dumps(content, separators=(",", ":")).encode())


def _dump_part(part: DataFile, numbers: Mapping[Period | None, int]) -> dict[str, object]:
    basics: dict[str, object] = {"name": part.name, "rows": part.rows, "bytes": part.bytes, "crc32": part.crc32}
    counts = {str(numbers[run.period]): run.rows for run in part.windows}
    return basics | {"rows_by_window": counts} if counts else basics


def _read_part(content: dict[str, Any], periods: Sequence[Period | None]) -> DataFile:
    part = msgspec.convert(content, DataFile)
    counts = msgspec.convert(content.get("rows_by_window", {}), dict[str, int])
    if periods and sum(counts.values()) != part.rows:
        raise ValueError("not the windows of the part's rows")
    return replace(part, windows=tuple(WindowRun(periods[int(number)], rows) for number, rows in counts.items()))


def _dump_period(period: Period | None) -> dict[str, str] | None:
    return {"start": period.start.isoformat(), "end": period.end.isoformat()} if period else None


def _read_period(bounds: dict[str, str] | None) -> Period | None:
    return Period(datetime.fromisoformat(bounds["end"]), datetime.fromisoformat(bounds["start"])) if bounds else None


def _dump_column(column: Column, layout: Shredding | None) -> dict[str, object]:
    extras = {
        "original_name": column.original_name,
        "sets": dump_paths(column.sets),
        "protected": dump_paths(column.protected),
        "encrypted": list(map(dump_encryption, column.encrypted)),
        "declared": None if column.declared is None else dump_type(column.declared),
        "notation": _dump_notation(column.notation) or None,
        "layout": layout and {"type": dump_type(layout.type), "optional": sorted(dump_paths(layout.optional))},
    }
    basics = {"name": column.name, "kind": column.kind, "type": dump_type(column.type), "nullable": column.nullable}
    return basics | {key: value for key, value in extras.items() if value not in (None, [])}


def _read_column(column: dict[str, Any]) -> Column:
    return Column(
        column["name"],
        read_type(column["type"]),
        ColumnKind(column["kind"]),
        column["nullable"],
        column.get("original_name"),
        read_paths(column.get("sets", ())),
        read_paths(column.get("protected", ())),
        tuple(map(read_encryption, column.get("encrypted", ()))),
        read_type(column["declared"]) if "declared" in column else None,
        notation=_read_notation(column.get("notation", {})),
    )


def _dump_notation(notation: Notation) -> dict[str, object]:
    settings = {
        "decimal_mark": notation.decimal_mark,
        "padded": notation.padded,
        "currency": notation.currency,
        "json": notation.json,
        "array_of": None if notation.array_of is None else dump_type(notation.array_of),
    }
    return {name: value for name, value in settings.items() if value}


def _read_notation(settings: dict[str, Any]) -> Notation:
    return Notation(
        settings.get("decimal_mark"),
        settings.get("padded", False),
        settings.get("currency", False),
        settings.get("json", False),
        read_type(settings["array_of"]) if "array_of" in settings else None,
    )


def _read_layout(layout: dict[str, Any]) -> Shredding:
    return Shredding(read_type(layout["type"]), frozenset(read_paths(layout["optional"])))
