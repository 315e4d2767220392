"""Parse text that a program wrote as any scalar type. The result is null wherever the text does not fit."""

import base64
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.parse.dates import read_time
from airflow_provider_megadiff.values.parse.intervals import parse_intervals
from airflow_provider_megadiff.values.parse.numbers import parse_numbers
from airflow_provider_megadiff.values.time import iso
from airflow_provider_megadiff.values.type_names import format_type
from airflow_provider_megadiff.values.types import is_binary, is_number
from airflow_provider_megadiff.values.uuids import parse_uuids


def parse_scalars(strings: pa.Array, to: pa.DataType, zone: str = "UTC") -> pa.Array:
    """Parse strings as a scalar type, exactly. Times without a zone are in `zone`."""
    if pa.types.is_string(to):
        return strings
    if iso.time_kind(to):
        return iso.parse_times(strings, to, zone, read_time)
    if pa.types.is_boolean(to):
        return parse_booleans(strings, ("true/false",))
    if is_number(to):
        return parse_numbers(strings, to)
    if isinstance(to, pa.UuidType):
        return parse_uuids(strings)
    if is_binary(to):
        return arrays.each(strings, partial(_decode_base64, to), to)
    if pa.types.is_duration(to) or pa.types.is_interval(to):
        return parse_intervals(strings, to)
    if pa.types.is_null(to):
        return pa.nulls(len(strings))
    raise JobError(f"Text cannot be read as {format_type(to)}.")


def parse_booleans(strings: pa.Array, pairs: tuple[str, ...]) -> pa.Array:
    """Parse booleans in any letter case. Each pair gives the texts for true and false, as in Y/N."""
    words = pa.array([word for pair in pairs for word in pair.lower().split("/")])
    lower = pc.ascii_lower if all(map(str.isascii, pairs)) else pc.utf8_lower
    return pa.array([True, False] * len(pairs)).take(pc.index_in(lower(strings), words))


def parse_hex(strings: pa.Array, to: pa.DataType) -> pa.Array:
    """Parse bytes as PostgreSQL prints them: a backslash, an x and hex digits. That is never valid base64."""
    given = arrays.keep(strings, arrays.matching(strings, r"\\x(?:[0-9a-fA-F]{2})*"))
    return arrays.each(given, lambda text: _check_width(to, bytes.fromhex(text[2:])), to)


def _decode_base64(to: pa.DataType, text: str) -> bytes | None:
    try:
        value = base64.b64decode(text, validate=True)
    except ValueError:
        return None
    return _check_width(to, value) if base64.b64encode(value).decode() == text else None


def _check_width(to: pa.DataType, value: bytes) -> bytes | None:
    return value if to == pa.binary() or len(value) == to.byte_width else None
