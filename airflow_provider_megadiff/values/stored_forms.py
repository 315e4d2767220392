"""Types, paths and tags as JSON, for a store to keep beside its rows. Stored data depends on every form here."""

import re
from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from airflow_provider_megadiff.values.paths import Path, format_path, parse_path
from airflow_provider_megadiff.values.schema import ColumnKind, Encryption
from airflow_provider_megadiff.values.types import decimal_type, is_list

_TYPES = {
    "null": pa.null(),
    "boolean": pa.bool_(),
    **{f"{sign}int{bits}": pa.type_for_alias(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)},
    "float32": pa.float32(),
    "float64": pa.float64(),
    "string": pa.string(),
    "binary": pa.binary(),
    "uuid": pa.uuid(),
    "json": pa.json_(),
    "date": pa.date32(),
    **{f"time({unit})": pa.time32(unit) for unit in ("s", "ms")},
    **{f"time({unit})": pa.time64(unit) for unit in ("us", "ns")},
    **{f"timestamp({unit})": pa.timestamp(unit) for unit in ("s", "ms", "us", "ns")},
    **{f"duration({unit})": pa.duration(unit) for unit in ("s", "ms", "us", "ns")},
    "interval": pa.month_day_nano_interval(),
}
"""The names of types as they are stored. None may ever change."""


def dump_paths(paths: Iterable[Path]) -> list[str]:
    """Write paths as text. The empty path is the empty string."""
    return list(map(format_path, paths))


def _read_path(text: object) -> Path:
    if not isinstance(text, str):
        raise ValueError("not a path")
    return parse_path(text) if text else ()


def read_paths(texts: object) -> tuple[Path, ...]:
    """Read what `dump_paths` wrote. Raise `ValueError` for anything but a list of strings."""
    if not isinstance(texts, list | tuple):
        raise ValueError("not a list of paths")
    return tuple(map(_read_path, texts))


def dump_type(data_type: pa.DataType) -> Any:
    """Write a scalar type as a string, and a nested one as an object."""
    if pa.types.is_struct(data_type):
        return {"struct": {field.name: dump_type(field.type) for field in data_type}}
    if pa.types.is_map(data_type):
        return {"map": [dump_type(data_type.key_type), dump_type(data_type.item_type)]}
    if is_list(data_type):
        return {"list": dump_type(data_type.value_type)}
    if pa.types.is_decimal(data_type):
        return f"decimal({data_type.precision},{data_type.scale})"
    if pa.types.is_fixed_size_binary(data_type):
        return f"binary({data_type.byte_width})"
    if pa.types.is_timestamp(data_type) and data_type.tz:
        return f"timestamp({data_type.unit},{data_type.tz})"
    return next(name for name, known in _TYPES.items() if known == data_type)


def read_type(name_or_object: Any) -> pa.DataType:
    """Read what `dump_type` wrote. Raise `ValueError` for anything else."""
    match name_or_object:
        case {"struct": dict(fields)}:
            return pa.struct({name: read_type(inner) for name, inner in fields.items()})
        case {"map": [key, item]}:
            return pa.map_(read_type(key), read_type(item))
        case {"list": item}:
            return pa.list_(read_type(item))
        case str() if name_or_object in _TYPES:
            return _TYPES[name_or_object]
    match re.split(r"[(,)]", str(name_or_object)):
        case ["decimal", precision, scale, ""]:
            return decimal_type(int(precision), int(scale))
        case ["binary", width, ""]:
            return pa.binary(int(width))
        case ["timestamp", unit, zone, ""]:
            return pa.timestamp(unit, zone)
    raise ValueError("unknown type")


def dump_encryption(tag: Encryption) -> dict[str, Any]:
    """Write the tag of an encrypted field."""
    plain_type = dump_type(tag.plain_type)
    return {"path": format_path(tag.path), "codec": tag.codec, "kind": tag.plain_kind, "type": plain_type}


def read_encryption(tag: dict[str, Any]) -> Encryption:
    """Read what `dump_encryption` wrote."""
    if not isinstance(tag["codec"], str):
        raise ValueError("not a codec")
    return Encryption(_read_path(tag["path"]), tag["codec"], read_type(tag["type"]), ColumnKind(tag["kind"]))
