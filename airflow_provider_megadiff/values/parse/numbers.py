"""Parse text as numbers, exactly. The result is null wherever the text does not fit: nothing is rounded."""

import re
from collections.abc import Callable
from decimal import Decimal
from functools import cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.json import canonical, reference
from airflow_provider_megadiff.values.json.from_arrow import render

JSON_NUMBER = r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]{1,9})?"
GROUP_MARKS = {".": ", \u00a0\u202f'", ",": ". \u00a0\u202f'"}
"""For each decimal mark, the thousands separators that can go with it."""

_MINUS, _ZERO, _NINE = b"-09"
_NUMBER = re.compile(r"[+-]?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]{1,9})?")
"""Leading zeros do not fit: 00501 is a code."""
_NOT_FINITE = {"nan": "NaN", "inf": "Infinity", "infinity": "Infinity", "-inf": "-Infinity", "-infinity": "-Infinity"}


def number_readings(text: str) -> set[reference.Number]:
    """List every number that the text can mean: one for 1,234.5 or 12,5, and two for 1,234."""
    text = text.replace("\N{MINUS SIGN}", "-")
    if _NUMBER.fullmatch(text):
        return {reference.number(text)}
    if special := _NOT_FINITE.get(text.lower().removeprefix("+")):
        return {reference.Number(special)}
    return {
        reference.number(text.replace(group, "").replace(point, "."))
        for pattern, group, point in _compile_numbers_by_marks()
        if pattern.fullmatch(text)
    }


@cache
def _compile_numbers_by_marks() -> list[tuple[re.Pattern[str], str, str]]:
    """Compile a pattern for each thousands separator and decimal mark, on first use, since most jobs need none."""
    pattern = r"[+-]?(?:0|[1-9][0-9]*|[1-9][0-9]{{0,2}}(?:[{group}][0-9]{{3}})+)(?:[{point}][0-9]+)?"
    return [
        (re.compile(pattern.format(group=group, point=point)), group, point)
        for point, groups in GROUP_MARKS.items()
        for group in groups
    ]


def read_number(text: str) -> reference.Number | None:
    """Read a text that can mean only one number."""
    readings = number_readings(text)
    return readings.pop() if len(readings) == 1 else None


def number_texts(strings: pa.Array) -> pa.Array:
    """Return the canonical text of each string that is a number, at any length."""
    usual = arrays.matching(strings, JSON_NUMBER)
    others = ~usual & arrays.present(strings)
    return arrays.update_all(
        strings, [(usual, canonical.numbers), (others, partial(arrays.each, function=read_number))]
    )


def parse_numbers(strings: pa.Array, to: pa.DataType) -> pa.Array:
    """Parse strings as an integer, decimal or floating-point type."""
    numbers = _parse_short_numbers(strings, to)
    if numbers is not None:
        return numbers
    if pa.types.is_integer(to):
        return _cast_or_parse(strings, r"-?(?:0|[1-9][0-9]{0,18})", to, partial(_parse_integer, to))
    return _parse_decimals(strings, to) if pa.types.is_decimal(to) else _parse_floats(strings, to)


def parse_nearest_floats(strings: pa.Array, to: pa.DataType) -> pa.Array:
    """Round each number to the nearest float. One that overflows the type does not fit."""
    texts = number_texts(strings)
    values = texts.cast(to)
    return arrays.keep(values, ~arrays.to_flags(pc.is_inf(values)) | arrays.to_flags(pc.ends_with(texts, "Infinity")))


def _parse_short_numbers(strings: pa.Array, to: pa.DataType) -> pa.Array | None:
    """Parse the common case without a regular expression: only a few digits, a sign and a point.

    Arrow reads those exactly or raises an error, but it accepts leading zeros. Return None if the general path is
    needed.
    """
    data, offsets = arrays.text_bytes(strings)
    longest = 19 if pa.types.is_integer(to) else 15  # up to 15 digits always fit a double
    if to == pa.float32() or (pa.types.is_decimal(to) and not 0 <= to.scale <= 38 - longest):
        return None  # Arrow does not notice when a decimal overflows as it is scaled
    if not len(data) or np.diff(offsets).max() > longest or data.min() < _MINUS or data.max() > _NINE:
        return None
    first = offsets[:-1] + (data.take(offsets[:-1], mode="clip") == _MINUS)
    padded = (data.take(first, mode="clip") == _ZERO) & (data.take(first + 1, mode="clip") >= _ZERO)
    if (padded & (first + 1 < offsets[1:])).any():
        return None
    try:
        numbers = strings.cast(to)
    except pa.ArrowInvalid:
        return None
    return pc.add(numbers, 0.0) if pa.types.is_floating(to) else numbers  # -0 is 0


def _cast_or_parse(strings: pa.Array, pattern: str, to: pa.DataType, parse_one: Callable[[str], object]) -> pa.Array:
    """Let Arrow cast the strings that match the pattern, and parse the others one at a time."""
    rest = ~arrays.matching(strings, pattern) & arrays.present(strings)
    try:
        values = arrays.keep(strings, ~rest).cast(to)
    except pa.ArrowInvalid:  # out of range
        return arrays.each(strings, parse_one, to)
    return arrays.put(values, rest, arrays.each(strings.filter(rest), parse_one, to))


def _parse_integer(to: pa.DataType, text: str) -> int | None:
    number = read_number(text)
    if number is None or not number.removeprefix("-").isdigit():
        return None
    low = -(2 ** (to.bit_width - 1)) if pa.types.is_signed_integer(to) else 0
    return int(number) if low <= int(number) < low + 2**to.bit_width else None


def _parse_decimals(strings: pa.Array, to: pa.DataType) -> pa.Array:
    def parse_one(text: str) -> Decimal | None:
        number = read_number(text)
        if number is None:
            return None
        value = Decimal(number)
        if not value.is_finite():
            return None
        places = len(number.partition(".")[2]) or len(number.rstrip("0")) - len(number)  # a scale may be negative
        fits = not value or ("e" not in number and places <= to.scale and value.adjusted() < to.precision - to.scale)
        return value if fits else None

    whole = to.precision - to.scale
    pattern = rf"-?(?:0|[1-9][0-9]{{0,{whole - 1}}})" if whole > 0 else "-?0"
    return _cast_or_parse(strings, pattern + (rf"(?:\.[0-9]{{1,{to.scale}}})?" if to.scale > 0 else ""), to, parse_one)


def _parse_floats(strings: pa.Array, to: pa.DataType) -> pa.Array:
    texts = number_texts(strings)
    values = texts.cast(pa.float64()).cast(to, safe=False)
    # A number this short always converts to a float and back without change.
    unchecked = arrays.to_flags(pc.greater(pc.binary_length(texts), 15 if to == pa.float64() else 4))
    if unchecked.any():
        unchecked = unchecked.copy()
        unchecked[unchecked] = ~arrays.same(render(values.filter(unchecked)), texts.filter(unchecked))
    unchecked = unchecked | arrays.to_flags(pc.match_substring(texts, "e"))
    return arrays.put(
        values, unchecked, arrays.each(strings.filter(unchecked), partial(_parse_float, to.bit_width), to)
    )


def _parse_float(bits: int, text: str) -> float | None:
    """Parse a number if every written digit agrees with the float, as in 0.1 or its 17-digit form."""
    number = read_number(text)
    if number is None:
        return None
    with np.errstate(over="ignore"):
        value = float(np.dtype(f"float{bits}").type(number))
    if reference.binary_float(value, bits) == number:
        return value
    written = number.partition("e")[0].replace(".", "").lstrip("-0")
    digits = len(written.rstrip("0") if "e" in text.lower() else written)  # the zeros of 4.05e16 are not written
    return value if np.isfinite(value) and reference.number(f"{value:.{digits - 1}e}") == number else None
