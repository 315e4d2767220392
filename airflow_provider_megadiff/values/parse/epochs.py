"""Parse times that are written as a count of seconds, or of a smaller unit, since 1970."""

import re
from functools import partial

import pyarrow as pa

from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.parse.numbers import read_number
from airflow_provider_megadiff.values.time import iso
from airflow_provider_megadiff.values.time.reference import ExactTime, TimeKind

_PLAIN_COUNT = re.compile(r"-?[0-9]{1,140}(?:\.[0-9]{1,140})?")


def read_epoch(unit: str, text: str) -> ExactTime | None:
    """Read one count exactly, with any fraction."""
    count = text if _PLAIN_COUNT.fullmatch(text) else read_number(text) or ""
    if not _PLAIN_COUNT.fullmatch(count):
        return None
    whole, _, fraction = count.partition(".")
    return ExactTime.from_ticks(TimeKind.INSTANT, int(whole + fraction), len(fraction) + iso.UNIT_DIGITS[unit])


def epochs_as_iso(unit: str, strings: pa.Array) -> pa.Array:
    """Return the ISO 8601 text of each count, and null for any other string."""
    whole = arrays.matching(strings, "-?(?:[0-9]{1,18}|[1-8][0-9]{18})")
    instants = arrays.keep(strings, whole).cast(pa.int64()).view(pa.timestamp(unit, "UTC"))
    return arrays.put(
        iso.format_times(instants), ~whole, arrays.each(strings.filter(~whole), partial(_epoch_to_iso, unit))
    )


def _epoch_to_iso(unit: str, text: str) -> str | None:
    time = read_epoch(unit, text)
    return None if time is None else str(time)
