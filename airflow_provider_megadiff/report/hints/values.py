"""What may lie behind a changed value of any type. Values come as canonical text, and None is absent."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from typing import TypeGuard, TypeVar

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.report.hints import numbers, times
from airflow_provider_megadiff.report.hints.suggestion import AS_NUMBER, Symptom
from airflow_provider_megadiff.spec.summary import Side
from airflow_provider_megadiff.values.json import reference
from airflow_provider_megadiff.values.json.reference import Number, Value
from airflow_provider_megadiff.values.parse.decimal_marks import POINT_OR_THOUSANDS
from airflow_provider_megadiff.values.parse.numbers import number_readings
from airflow_provider_megadiff.values.time.reference import parse_exact_time

T = TypeVar("T")

_TRIM, _CASE = ("trim", True), ("ignore_case", True)
_EMPTY, _MISSING = ("empty_equals_null", True), ("null_equals_missing", True)
_PADDED = re.compile(r"0+([1-9][0-9]*|0)")
_SURROGATE = re.compile(r"[\ud800-\udfff]")


def symptoms(left: str | None, right: str | None) -> list[Symptom]:
    """All that fits two values, the likeliest first."""
    first, second = _parsed(left), _parsed(right)
    if first is None or second is None:
        return list(_against_nothing(second if first is None else first, None in (left, right)))
    if any(_is_string(value) and _SURROGATE.search(value) for value in (first, second)):
        return []  # no rule rewrites a string that UTF-8 cannot hold
    found: list[Symptom] = []
    if _is_string(first) and _is_string(second):
        found += [*_strings(first, second), *times.between(first, second)]
    for pair in _all_read([(first, second)], numbers.as_decimal):
        spelt = _is_string(first) or _is_string(second)
        found += [symptom.after(AS_NUMBER) if spelt else symptom for symptom in numbers.between(*pair)]
    return [*found, *_made_from("right", second, first), *_made_from("left", first, second)]


def closeness(changes: list[tuple[str | None, str | None]]) -> Symptom | None:
    """The last resort: the values are all numbers, or all times, and lie close together."""
    values = [(_parsed(left), _parsed(right)) for left, right in changes]
    if decimals := _all_read(values, numbers.as_decimal):
        near = numbers.closeness(decimals)
        return near.after(AS_NUMBER) if near and any(_is_string(value) for pair in values for value in pair) else near
    moments = _all_read(values, lambda value: parse_exact_time(value) if _is_string(value) else None)
    return times.closeness(moments) if moments else None


def _parsed(text: str | None) -> Value:
    return None if text is None else Number(text) if text[0].isdigit() else reference.parse(text)


def _is_string(value: Value) -> TypeGuard[str]:
    return isinstance(value, str) and not isinstance(value, Number)


def _all_read(pairs: list[tuple[Value, Value]], read: Callable[[Value], T | None]) -> list[tuple[T, T]]:
    """The pairs as `read` gives them, or none if it fails on any value."""
    found = []
    for left, right in pairs:
        if (first := read(left)) is None or (second := read(right)) is None:
            return []
        found.append((first, second))
    return found


def _against_nothing(value: Value, absent: bool) -> Iterator[Symptom]:
    if value is None:
        yield Symptom("One side is null where the other has no such field.", (_MISSING,))
    elif value in ([], {}) or (_is_string(value) and not value.strip()):
        mine, other = "blank" if value else "empty", "has no such field" if absent else "is null"
        settings = (*[_TRIM] * bool(value), _EMPTY, *[_MISSING] * absent)
        yield Symptom(f"One side is {mine} where the other {other}.", settings)


def _strings(left: str, right: str) -> Iterator[Symptom]:
    if left.strip() == right.strip():
        yield Symptom("Only whitespace at the ends differs.", (_TRIM,))
    elif left.casefold() == right.casefold():
        yield Symptom("Only letter case differs.", (_CASE,))
    elif left.strip().casefold() == right.strip().casefold():
        yield Symptom("Only letter case and whitespace at the ends differ.", (_TRIM, _CASE))
    elif "".join(left.split()) == "".join(right.split()):
        yield Symptom("Only whitespace inside the text differs.")
    elif unicodedata.normalize("NFKC", left) == unicodedata.normalize("NFKC", right):
        yield Symptom("Only the Unicode form differs: the same characters are composed in other ways.")
    elif "".join(filter(str.isprintable, left)) == "".join(filter(str.isprintable, right)):
        yield Symptom("Only invisible characters differ.")
    if any(first == second for first, second in _all_read([(left, right)], numbers.as_decimal)):
        yield Symptom("The strings spell the same number.", (AS_NUMBER,))


def _made_from(side: Side, text: Value, other: Value) -> Iterator[Symptom]:
    """The ways in which this side's string may have been made from the other side's value."""
    if not _is_string(text):
        return
    if (padded := _PADDED.fullmatch(text)) and padded[1] == other:
        yield Symptom(f"Only the {side} side keeps leading zeros.", (AS_NUMBER,))
    elif isinstance(other, Number):
        yield from _from_number(side, text, other)
    elif isinstance(other, bool) and text.lower() == reference.dump(other):
        yield Symptom(f"The {side} side holds the same boolean as a string.", (("as", "boolean"),))
    elif isinstance(other, list | dict) and _holds_json(text, other):
        yield Symptom(f"The {side} side holds the same value as JSON in a string.", (("as", "json"),))
    elif isinstance(other, str) and text:
        yield from _from_string(side, text, other)


def _from_number(side: Side, text: str, number: Number) -> Iterator[Symptom]:
    readings = number_readings(text)
    if re.fullmatch(POINT_OR_THOUSANDS, text) and "." not in number:
        readings |= number_readings(text.replace(".", ""))
    if readings == {number}:
        yield Symptom(f"The {side} side holds the same number as a string.", (AS_NUMBER,))
    elif number in readings:
        cause = f"The {side} side's numbers are ambiguous: the mark may group digits or start the fraction."
        yield Symptom(f"{cause} For a CSV source, set 'decimal_mark'.")
    yield from times.against_epoch(side, text, number)


def _from_string(side: Side, text: str, other: str) -> Iterator[Symptom]:
    encoded = other.encode(errors="replace")
    if not other.isascii() and any(encoded.decode(wrong, "replace") == text for wrong in ("cp1252", "latin-1")):
        yield Symptom(f"The {side} side is UTF-8 that was read as Latin-1 or Windows-1252.")
    elif other.startswith(text):
        yield Symptom(f"The {side} side is cut off after character {len(text):,}.", by_chance=True)
    yield from times.with_year_last(side, text, other)


def _holds_json(text: str, value: Value) -> bool:
    try:
        return reference.canonical(text) == reference.dump(value)
    except (ValueError, DataError):
        return False
