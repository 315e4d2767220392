"""Parse intervals: ISO 8601 durations such as P1DT2H, and PostgreSQL's 1 day 02:00:00."""

import re
from fractions import Fraction
from functools import partial

import pyarrow as pa

from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.time.iso import UNIT_DIGITS

_COUNT = r"[+-]?\d{1,19}"
_SECONDS = rf"{_COUNT}(?:\.\d{{1,9}})?"
_ISO = re.compile(
    rf"P(?!$)(?:(?P<years>{_COUNT})Y)?(?:(?P<months>{_COUNT})M)?(?:(?P<days>{_COUNT})D)?"
    rf"(?:T(?!$)(?:(?P<hours>{_COUNT})H)?(?:(?P<minutes>{_COUNT})M)?(?:(?P<seconds>{_SECONDS})S)?)?",
    re.ASCII,
)
_POSTGRES = re.compile(
    rf"(?:(?P<years>{_COUNT}) years? )?(?:(?P<months>{_COUNT}) mon(?:th)?s? )?(?:(?P<days>{_COUNT}) days? )?"
    r"(?:(?P<sign>[+-]?)(?P<hours>\d{1,19}):(?P<minutes>[0-5]\d):(?P<seconds>[0-5]\d(?:\.\d{1,9})?) )?",
    re.ASCII,
)
"""Each part ends in a space, so the text needs one added."""


def parse_intervals(strings: pa.Array, to: pa.DataType) -> pa.Array:
    """Parse strings as an interval or duration type. A duration holds no months or days, whose length varies."""
    return arrays.each(strings, partial(_parse_interval, to), to)


def _parse_interval(to: pa.DataType, text: str) -> tuple[int, int, int] | int | None:
    match = _ISO.fullmatch(text) or _POSTGRES.fullmatch(f"{text} ")
    if match is None:
        return None
    parts = match.groupdict("0")
    months, days = int(parts["years"]) * 12 + int(parts["months"]), int(parts["days"])
    seconds = int(parts["hours"]) * 3600 + int(parts["minutes"]) * 60 + Fraction(parts["seconds"])
    if parts.get("sign") == "-":
        seconds = -seconds
    ticks = seconds * 10 ** UNIT_DIGITS[getattr(to, "unit", "ns")]
    if ticks.denominator != 1 or not _fits_signed(ticks.numerator, 64):
        return None
    if pa.types.is_duration(to):
        return None if months or days else ticks.numerator
    return (months, days, ticks.numerator) if _fits_signed(months, 32) and _fits_signed(days, 32) else None


def _fits_signed(number: int, bits: int) -> bool:
    return -(1 << bits - 1) <= number < 1 << bits - 1
