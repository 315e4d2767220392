"""Write values as the text that COPY reads. They must already fit their columns, so the server only parses them."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.nested import items_of
from airflow_provider_megadiff.values.time import iso
from airflow_provider_megadiff.values.types import is_list
from airflow_provider_megadiff.values.uuids import format_uuids

_ESCAPES = {"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"}
_HEX_DIGITS = np.frombuffer(bytes(range(256)).hex().encode(), np.uint16)
_YEAR = re.compile(r"([+-]?[0-9]+)(-.*)")


def format_lines(batch: pa.RecordBatch) -> memoryview:
    """Write a batch as lines of tab-separated values."""
    cells = [_escape(format_values(values)) if _may_need_escapes(values) else format_values(values) for values in batch]
    lines = pc.binary_join_element_wise(*cells, "\t", null_handling="replace", null_replacement="\\N")
    return arrays.text_bytes(arrays.concat(lines, "\n"))[0].data


def format_values(values: pa.Array) -> pa.Array:
    """Write each value as the server reads its type. Null stays null."""
    if is_list(values.type):
        return _format_lists(values)
    if isinstance(values.type, pa.JsonType):
        return values.storage
    if isinstance(values.type, pa.UuidType):
        return format_uuids(values)
    if values.type == pa.binary():
        data, offsets = arrays.text_bytes(values.view(pa.string()))
        digits = arrays.from_bytes(_HEX_DIGITS.take(data).view(np.uint8), offsets * 2)
        return arrays.keep(arrays.concat("\\x", digits), arrays.present(values))
    if pa.types.is_interval(values.type):
        return arrays.each(values, _format_interval)
    if pa.types.is_time(values.type):
        return iso.format_times(values)
    return _format_times(values) if iso.time_kind(values.type) else values.cast(pa.string())


def _may_need_escapes(values: pa.Array) -> bool:
    return not (pa.types.is_primitive(values.type) or pa.types.is_decimal(values.type))


def _escape(texts: pa.Array) -> pa.Array:
    data, _ = arrays.text_bytes(texts)
    found = set(np.unique(data[(data < ord(" ")) | (data == ord("\\"))]).tolist())
    for char, escape in _ESCAPES.items():
        if ord(char) in found:
            texts = pc.replace_substring(texts, char, escape)
    return texts


def _format_lists(lists: pa.Array) -> pa.Array:
    offsets, items = items_of(lists)
    escaped = pc.replace_substring(pc.replace_substring(format_values(items), "\\", "\\\\"), '"', '\\"')
    elements = arrays.concat('"', escaped, '"').fill_null("NULL")
    joined = pc.binary_join(pa.ListArray.from_arrays(offsets, elements), ",")
    return arrays.keep(arrays.concat("{", joined, "}"), arrays.present(lists))


def _format_interval(value: tuple[int, int, int]) -> str:
    """Sign every field, so that no sign can be taken to cover the next field too."""
    months, days, nanoseconds = value
    seconds, microseconds = divmod(abs(nanoseconds) // 1000, 10**6)
    clock = f"{'-' if nanoseconds < 0 else '+'}{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{months:+} mons {days:+} days {clock}.{microseconds:06}"


def _format_times(times: pa.Array) -> pa.Array:
    is_date = pa.types.is_date(times.type)
    is_usual = iso.has_four_digit_year(times)  # ISO 8601 and PostgreSQL write only these alike
    usual = arrays.keep(times, is_usual)
    texts = (usual if is_date else usual.view(pa.timestamp("us"))).cast(pa.string())
    if not is_date and times.type.tz:
        texts = arrays.concat(texts, "+00")
    if is_usual.all():
        return texts
    return arrays.put(texts, ~is_usual, arrays.each(iso.format_times(times.filter(~is_usual)), _respell_year))


def _respell_year(text: str) -> str:
    """Write the year of an ISO 8601 time as PostgreSQL does. Its year 0 is 1 BC."""
    found = _YEAR.fullmatch(text)
    if found is None:  # infinity
        return text
    year, rest = int(found[1]), found[2].replace("T", " ").replace("Z", "+00")
    return f"{year:04}{rest}" if year > 0 else f"{1 - year:04}{rest} BC"
