"""Guess why two numbers differ."""

from collections.abc import Iterator
from decimal import Context, Decimal

import numpy as np

from airflow_provider_megadiff.plurals import format_count
from airflow_provider_megadiff.report.hints.suggestion import Symptom, round_bound
from airflow_provider_megadiff.spec.summary import Side
from airflow_provider_megadiff.values.json.reference import Number, Value
from airflow_provider_megadiff.values.parse.numbers import read_number

_MAX_LENGTH = 60  # a rule's tolerance has no more digits
_MAX_PLACES = 20
_FLOAT_DIGITS = range(15, 18)
_EXACT = Context(prec=2 * _MAX_LENGTH)
_NOISE, _FLOAT32_ERROR, _NEAR = Decimal("1e-12"), Decimal("1e-7"), Decimal("0.01")


def as_decimal(value: Value) -> Decimal | None:
    """Read a number, or a string that holds one. Return None if it is very long or not finite."""
    if not isinstance(value, str) or len(value) >= _MAX_LENGTH:
        return None
    number = value if isinstance(value, Number) else read_number(value)
    return Decimal(number) if number and len(number) < _MAX_LENGTH and not set(number) & set("eNI") else None


def find_symptoms(left: Decimal, right: Decimal) -> Iterator[Symptom]:
    """Yield the causes that fit two numbers: rounding, truncation, a flipped sign or a change of scale."""
    yield from _find_rounding("right", right, left)
    yield from _find_rounding("left", left, right)
    if left and left == right.copy_negate():
        yield Symptom("Only the sign differs.", by_chance=True)
    power = right.adjusted() - left.adjusted()
    if left and abs(power) in (1, 2, 3, 6) and _EXACT.scaleb(left, power) == right:
        larger = "right" if power > 0 else "left"
        yield Symptom(f"The {larger} value is {10 ** abs(power):,} times the other.", by_chance=True)


def find_closeness(pairs: list[tuple[Decimal, Decimal]]) -> Symptom | None:
    """Say so if the numbers of every pair are close. Only floating-point noise gets a rule."""
    if all(_may_be_id(left) and _may_be_id(right) for left, right in pairs):
        return None
    gaps = [_gap(*pair) for pair in pairs]
    share = max(gap and gap / max(map(abs, pair)) for gap, pair in zip(gaps, pairs, strict=True))
    if share <= _NOISE and all(_is_float_noise(*pair) for pair in pairs):
        return Symptom("Only floating-point noise differs.", (("relative_tolerance", _NOISE),))
    return Symptom(f"The numbers are within {round_bound(gaps):f} of each other.") if share <= _NEAR else None


def _is_float_noise(left: Decimal, right: Decimal) -> bool:
    """Check that a number is written as a float would be, with all its digits, and is not an amount or an id."""
    has_float_digits = any(_count_digits(number) in _FLOAT_DIGITS for number in (left, right))
    return has_float_digits and not (_may_be_id(left) and _may_be_id(right))


def _may_be_id(number: Decimal) -> bool:
    """Check whether a number is whole and exact. Large floats are whole too, but their last digits are zeros."""
    return not _count_places(number) and (abs(number) < 2**64 or _count_digits(number) > max(_FLOAT_DIGITS))


def _find_rounding(side: Side, short: Decimal, long: Decimal) -> Iterator[Symptom]:
    gap = _gap(short, long)
    # Trailing zeros are gone, so 1.2 may be rounded to one place or to more.
    for places in reversed(range(_count_places(short), min(_count_places(long), _MAX_PLACES, -gap.adjusted()))):
        step = Decimal(1).scaleb(-places)
        to = format_count(places, "decimal place") if places else "whole numbers"
        if gap <= step / 2:
            yield Symptom(f"The {side} value is the other one rounded to {to}.", (("tolerance", step / 2),), True)
        if gap < step and abs(short) < abs(long):  # a tolerance of 1 would hide whole numbers that are off by one
            rule = (("tolerance", step),) if places else ()
            yield Symptom(f"The {side} value is the other one cut to {to}.", rule, True)
    if gap <= _FLOAT32_ERROR * abs(long) < 10**30 and float(short) == float(np.float32(float(long))) != float(long):
        rule = () if _may_be_id(long) else (("relative_tolerance", _FLOAT32_ERROR),)
        yield Symptom(f"The {side} value went through a 32-bit float.", rule, True)


def _gap(first: Decimal, second: Decimal) -> Decimal:
    return _EXACT.subtract(first, second).copy_abs()


def _count_digits(number: Decimal) -> int:
    return len(_EXACT.normalize(number).as_tuple().digits)


def _count_places(number: Decimal) -> int:
    return -int(number.as_tuple().exponent)
