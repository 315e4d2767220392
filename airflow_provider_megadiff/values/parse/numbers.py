"""Parse text as numbers, exactly. The result is null wherever the text does not fit: nothing is rounded."""

import re
from collections.abc import Callable
from decimal import Decimal
from functools import partial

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
_NUMBERS_BY_MARKS = [
    (re.compile(rf"[+-]?(?:0|[1-9][0-9]*|[1-9][0-9]{{0,2}}(?:[{group}][0-9]{{3}})+)(?:[{point}][0-9]+)?"), group, point)
    for point, groups in GROUP_MARKS.items()
    for group in groups
]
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
        for pattern, group, point in _NUMBERS_BY_MARKS
        if pattern.fullmatch(text)
    }


def read_number(text: str) -> reference.Number | None:
    """Read a text that can mean only one number."""
    readings = number_readings(text)
    return readings.pop() if len(readings) == 1 else None


def number_texts(strings: pa.Array) -> pa.Array:
    """Give the canonical text of each string that is a number, at any length."""
    usual = arrays.matching(strings, JSON_NUMBER)
    others = ~usual & arrays.present(strings)
    return arrays.update_all(
        strings, [(usual, canonical.numbers), (others, partial(arrays.each, function=read_number))]
    )


def parse_numbers(strings: pa.Array, to: pa.DataType) -> pa.Array:
    """Parse strings as an integer, decimal or floating-point type."""
    if (numbers := _short_numbers(strings, to)) is not None:
        return numbers
    if pa.types.is_integer(to):
        return _quick_or_exact(strings, r"-?(?:0|[1-9][0-9]{0,18})", to, partial(_integer, to))
    return _decimals(strings, to) if pa.types.is_decimal(to) else _floats(strings, to)


def parse_nearest_floats(strings: pa.Array, to: pa.DataType) -> pa.Array:
    """Round each number to the nearest float. One that overflows the type does not fit."""
    texts = number_texts(strings)
    values = texts.cast(to)
    return arrays.keep(values, ~arrays.to_flags(pc.is_inf(values)) | arrays.to_flags(pc.ends_with(texts, "Infinity")))


def _short_numbers(strings: pa.Array, to: pa.DataType) -> pa.Array | None:
    """The commonest case, which needs no regular expression: every string is a few digits, a sign and a point.

    Arrow reads those exactly or refuses them, but for their leading zeros. None leaves them to the general way.
    """
    data, offsets = arrays.text_bytes(strings)
    longest = 19 if pa.types.is_integer(to) else 15  # so few digits always survive a double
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


def _quick_or_exact(strings: pa.Array, pattern: str, to: pa.DataType, exactly: Callable[[str], object]) -> pa.Array:
    rest = ~arrays.matching(strings, pattern) & arrays.present(strings)
    try:
        values = arrays.keep(strings, ~rest).cast(to)
    except pa.ArrowInvalid:  # out of range
        return arrays.each(strings, exactly, to)
    return arrays.put(values, rest, arrays.each(strings.filter(rest), exactly, to))


def _integer(to: pa.DataType, text: str) -> int | None:
    number = read_number(text)
    if number is None or not number.removeprefix("-").isdigit():
        return None
    low = -(2 ** (to.bit_width - 1)) if pa.types.is_signed_integer(to) else 0
    return int(number) if low <= int(number) < low + 2**to.bit_width else None


def _decimals(strings: pa.Array, to: pa.DataType) -> pa.Array:
    def exactly(text: str) -> Decimal | None:
        number = read_number(text)
        if number is None or not (value := Decimal(number)).is_finite():
            return None
        places = len(number.partition(".")[2]) or len(number.rstrip("0")) - len(number)  # a scale may be negative
        fits = not value or ("e" not in number and places <= to.scale and value.adjusted() < to.precision - to.scale)
        return value if fits else None

    whole = to.precision - to.scale
    pattern = rf"-?(?:0|[1-9][0-9]{{0,{whole - 1}}})" if whole > 0 else "-?0"
    return _quick_or_exact(strings, pattern + (rf"(?:\.[0-9]{{1,{to.scale}}})?" if to.scale > 0 else ""), to, exactly)


def _floats(strings: pa.Array, to: pa.DataType) -> pa.Array:
    texts = number_texts(strings)
    values = texts.cast(pa.float64()).cast(to, safe=False)
    # So few digits always survive the trip.
    doubtful = arrays.to_flags(pc.greater(pc.binary_length(texts), 15 if to == pa.float64() else 4))
    if doubtful.any():
        doubtful = doubtful.copy()
        doubtful[doubtful] = ~arrays.same(render(values.filter(doubtful)), texts.filter(doubtful))
    doubtful = doubtful | arrays.to_flags(pc.match_substring(texts, "e"))
    return arrays.put(values, doubtful, arrays.each(strings.filter(doubtful), partial(_float, to.bit_width), to))


def _float(bits: int, text: str) -> float | None:
    """A number fits a float if every digit written is the float's own, as with 0.1 or its 17-digit spelling."""
    if (number := read_number(text)) is None:
        return None
    with np.errstate(over="ignore"):
        value = float(np.dtype(f"float{bits}").type(number))
    if reference.binary_float(value, bits) == number:
        return value
    written = number.partition("e")[0].replace(".", "").lstrip("-0")
    digits = len(written.rstrip("0") if "e" in text.lower() else written)  # the zeros of 4.05e16 are not written
    return value if np.isfinite(value) and reference.number(f"{value:.{digits - 1}e}") == number else None
