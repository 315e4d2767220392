"""Decide whether a `.` or `,` in a number is its decimal mark or a thousands separator.

Normally 1.250 has a decimal point. It is ambiguous if a whole number is expected, or if other values of the field are
written like 12,5 or 1.234.567. That depends on all the values of the field, so they are counted during the scan.
"""

import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.parse.numbers import GROUP_MARKS

_SIGN = "[-+\N{MINUS SIGN}]?"
POINT_OR_THOUSANDS = _SIGN + r"[1-9][0-9]{0,2}\.[0-9]{3}"

_SHOWS_DECIMAL_COMMA = r"[^,]*,[0-9]+|.*(?:\.[0-9]{3}){2}"
_COMMA, _POINT, _UNTYPED, _FRACTION = "comma ", "point ", "untyped ", "fraction "


class MixedMarksError(DataError):
    """A field has numbers like 1.250 beside numbers that show a decimal comma, or among whole numbers."""

    def __init__(self, field: str) -> None:
        super().__init__(field)
        self.field = field

    def __str__(self) -> str:
        return (
            f"field {self.field!r}: some numbers are written like 12,5 or 1.234.567, so the '.' in those written like "
            "1.250 may be a thousands separator. Set 'decimal_mark' on the CSV source or the cast step."
        )


def with_decimal_point(strings: pa.Array, decimal_mark: str) -> pa.Array:
    """Rewrite numbers with a decimal point and no thousands separators. Null where the marks are misplaced."""
    groups = f"[{GROUP_MARKS[decimal_mark]}]"
    whole = rf"[0-9]*|[1-9][0-9]{{0,2}}(?:{groups}[0-9]{{3}})+"
    number = rf"{_SIGN}(?:{whole})(?:{re.escape(decimal_mark)}[0-9]*)?(?:[eE][+-]?[0-9]+)?"

    def ungroup(texts: pa.Array) -> pa.Array:
        return pc.replace_substring_regex(arrays.keep(texts, arrays.matching(texts, number)), groups, "")

    strings = arrays.update(strings, arrays.to_flags(pc.match_substring_regex(strings, groups)), ungroup)
    return strings if decimal_mark == "." else pc.replace_substring(strings, decimal_mark, ".")


def drop_ambiguous_numbers(strings: pa.Array) -> pa.Array:
    """Replace numbers like 1.250, whose point may be a thousands separator, with null."""
    if not (arrays.text_bytes(strings)[0] == ord(".")).any():
        return strings
    return arrays.keep(strings, ~arrays.matching(strings, POINT_OR_THOUSANDS))


def count_marks(numbers: pa.Array, field: str, counts: Counter[str]) -> None:
    """Count the texts that show a decimal comma, and those whose point may then be a thousands separator."""
    data, offsets = arrays.text_bytes(numbers)
    if not len(data):
        return
    if data.min() <= ord(" ") or data.max() > ord("~"):
        numbers = pc.utf8_trim_whitespace(numbers)
        data, offsets = arrays.text_bytes(numbers)
        if not len(data):
            return
    last, before = (data.take(offsets[1:] - len(end), mode="clip") == ord(".") for end in (".456", ".123.456"))
    commas = arrays.rows_containing(data == ord(","), offsets) | (last & before)
    points = last & (np.diff(offsets) <= len("\N{MINUS SIGN}123.456".encode()))
    counts[_COMMA + field] += int(arrays.matching(numbers.filter(commas), _SHOWS_DECIMAL_COMMA).sum())
    if not counts[_POINT + field]:  # one is enough, and a column with three decimal places is full of them
        counts[_POINT + field] += int(arrays.matching(numbers.filter(points), POINT_OR_THOUSANDS).sum())


def count_fractions(numbers: pa.Array, field: str, counts: Counter[str]) -> None:
    """Count the fractions in a field of no declared type. Without any, it holds whole numbers."""
    counts[_UNTYPED + field] = 1
    if not counts[_FRACTION + field] and (arrays.text_bytes(numbers)[0] == ord(".")).any():
        counts[_FRACTION + field] += pc.match_substring_regex(numbers, r"\.[0-9]*[1-9]").true_count


def check_marks(counts: Counter[str]) -> None:
    """Raise `MixedMarksError` for the first field whose counts make a number like 1.250 ambiguous."""
    for field in sorted(key.removeprefix(_POINT) for key in counts if key.startswith(_POINT)):
        is_whole = counts[_UNTYPED + field] and not counts[_FRACTION + field]
        if counts[_POINT + field] and (counts[_COMMA + field] or is_whole):
            raise MixedMarksError(field)
