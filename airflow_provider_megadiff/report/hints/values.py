"""Guess why two values of any type differ. Values are canonical text, and None means missing."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from typing import TypeGuard, TypeVar

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.report.hints import numbers, times
from airflow_provider_megadiff.report.hints.suggestion import AS_NUMBER, Symptom
from airflow_provider_megadiff.report.lookalikes import reduce_to_shapes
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


def find_symptoms(left: str | None, right: str | None, zone: str) -> list[Symptom]:
    """List every cause that fits two values, the most likely first. Times without a zone are in `zone`."""
    first, second = _parse(left), _parse(right)
    if first is None or second is None:
        return list(_compare_with_null(second if first is None else first, None in (left, right)))
    if any(_is_string(value) and _SURROGATE.search(value) for value in (first, second)):
        return []  # no rule rewrites a string that UTF-8 cannot hold
    found: list[Symptom] = []
    if _is_string(first) and _is_string(second):
        found += [*_compare_strings(first, second), *times.find_symptoms(first, second, zone)]
    for pair in _read_all([(first, second)], numbers.as_decimal):
        has_string = _is_string(first) or _is_string(second)
        found += [symptom.read_first(AS_NUMBER) if has_string else symptom for symptom in numbers.find_symptoms(*pair)]
    return [*found, *_find_conversions("right", second, first), *_find_conversions("left", first, second)]


def find_closeness(changes: list[tuple[str | None, str | None]]) -> Symptom | None:
    """Say so if the values are all close numbers or all close times. This is the last resort."""
    values = [(_parse(left), _parse(right)) for left, right in changes]
    decimals = _read_all(values, numbers.as_decimal)
    if decimals:
        near = numbers.find_closeness(decimals)
        return (
            near.read_first(AS_NUMBER) if near and any(_is_string(value) for pair in values for value in pair) else near
        )
    exact_times = _read_all(values, lambda value: parse_exact_time(value) if _is_string(value) else None)
    return times.find_closeness(exact_times) if exact_times else None


def _parse(text: str | None) -> Value:
    if text is None:
        return None
    return Number(text) if text[0].isdigit() else reference.parse(text)


def _is_string(value: Value) -> TypeGuard[str]:
    return isinstance(value, str) and not isinstance(value, Number)


def _read_all(pairs: list[tuple[Value, Value]], read: Callable[[Value], T | None]) -> list[tuple[T, T]]:
    """Apply `read` to both values of each pair. Return an empty list if it fails on any value."""
    found = []
    for left, right in pairs:
        first, second = read(left), read(right)
        if first is None or second is None:
            return []
        found.append((first, second))
    return found


def _compare_with_null(value: Value, absent: bool) -> Iterator[Symptom]:
    if value is None:
        yield Symptom("One side is null where the other has no such field.", (_MISSING,))
    elif value in ([], {}) or (_is_string(value) and not value.strip()):
        mine, other = "blank" if value else "empty", "has no such field" if absent else "is null"
        settings = [_TRIM, _EMPTY] if value else [_EMPTY]
        if absent:
            settings.append(_MISSING)
        yield Symptom(f"One side is {mine} where the other {other}.", tuple(settings))


def _compare_strings(left: str, right: str) -> Iterator[Symptom]:
    if left.strip() == right.strip():
        yield Symptom("Only whitespace at the ends differs.", (_TRIM,))
    elif _differ_in_lookalikes(left, right):
        yield Symptom("Only look-alike characters differ, such as letters of two alphabets.")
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
    if any(first == second for first, second in _read_all([(left, right)], numbers.as_decimal)):
        yield Symptom("The strings are the same number, written in two ways.", (AS_NUMBER,))


def _differ_in_lookalikes(left: str, right: str) -> bool:
    """Check that the texts look alike, character for character. Case folding alone would join a micro sign and a mu."""
    if len(left) != len(right) or (left.isascii() and right.isascii()) or left.split() == right.split():
        return False
    return reduce_to_shapes(left) == reduce_to_shapes(right)


def _find_conversions(side: Side, text: Value, other: Value) -> Iterator[Symptom]:
    """Yield the conversions that could have made this side's string from the other side's value."""
    if isinstance(other, bool) and text == str(int(other)):
        yield Symptom(f"The {side} value is 0 or 1 where the other is false or true.", (("as", "boolean"),))
    if not _is_string(text):
        return
    padded = _PADDED.fullmatch(text)
    if padded and padded[1] == other:
        yield Symptom(f"Only the {side} value has leading zeros.", (AS_NUMBER,))
    elif isinstance(other, Number):
        yield from _from_number(side, text, other)
    elif isinstance(other, bool) and text.lower() == reference.dump(other):
        yield Symptom(f"The {side} value is the same boolean as a string.", (("as", "boolean"),))
    elif isinstance(other, list | dict) and _holds_json(text, other):
        yield Symptom(f"The {side} value is the same as JSON in a string.", (("as", "json"),))
    elif isinstance(other, str) and text:
        yield from _from_string(side, text, other)


def _from_number(side: Side, text: str, number: Number) -> Iterator[Symptom]:
    readings = number_readings(text)
    if re.fullmatch(POINT_OR_THOUSANDS, text) and "." not in number:
        readings |= number_readings(text.replace(".", ""))
    if readings == {number}:
        yield Symptom(f"The {side} value is the same number as a string.", (AS_NUMBER,))
    elif number in readings:
        cause = f"The {side} side's numbers are ambiguous: the separator may be for thousands or for decimals."
        yield Symptom(f"{cause} For a CSV source, set 'decimal_mark'.")
    yield from times.find_epoch_symptoms(side, text, number)


def _from_string(side: Side, text: str, other: str) -> Iterator[Symptom]:
    encoded = other.encode(errors="replace")
    if not other.isascii() and any(encoded.decode(wrong, "replace") == text for wrong in ("cp1252", "latin-1")):
        yield Symptom(f"The {side} value is UTF-8 that was read as Latin-1 or Windows-1252.")
    elif other.startswith(text):
        yield Symptom(f"The {side} value is cut off after character {len(text):,}.", by_chance=True)
    yield from times.find_date_format_symptoms(side, text, other)


def _holds_json(text: str, value: Value) -> bool:
    try:
        return reference.canonical(text) == reference.dump(value)
    except (ValueError, DataError):
        return False
