"""Check whether two numbers or times are within a tolerance. Bounds are inclusive, and the arithmetic is exact."""

import decimal
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.diff.rules.scope import RuleSettings
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Flags
from airflow_provider_megadiff.values.json import canonical
from airflow_provider_megadiff.values.json.documents import JsonType, json_types
from airflow_provider_megadiff.values.time import iso
from airflow_provider_megadiff.values.time.patterns import CLOCK, NANOSECOND_DATE, OFFSET
from airflow_provider_megadiff.values.time.reference import ExactTime, TimeKind, parse_exact_time

# Of Arrow's 76 digits, this leaves 30 for the bound that it is multiplied by.
_NUMBER, _NUMBER_TEXT = pa.decimal256(45, 25), r"-?[0-9]{1,20}(?:\.[0-9]{1,25})?"
_BOUND, _BOUND_TEXT = pa.decimal256(30, 18), r"[0-9]{1,12}(?:\.[0-9]{1,18})?"
_CLOCK = CLOCK + r"(?:\.[0-9]{1,9})?"
_INSTANT = pa.timestamp("ns", "UTC")
_TIME_TYPES = {
    rf"{NANOSECOND_DATE}[T ]{_CLOCK}{OFFSET}": _INSTANT,
    rf"{NANOSECOND_DATE}(?:[T ]{_CLOCK})?": pa.timestamp("ns"),
    _CLOCK: pa.time64("ns"),
}


def find_tolerated(left: pa.Array, right: pa.Array, settings: RuleSettings, zone: str) -> Flags:
    """Flag the pairs of canonical texts that are within the tolerances."""
    close = np.zeros(len(left), np.bool_)
    if settings.tolerance is not None or settings.relative_tolerance is not None:
        both = (json_types(left) == JsonType.NUMBER) & (json_types(right) == JsonType.NUMBER)
        bounds = settings.tolerance or Decimal(0), settings.relative_tolerance or Decimal(0)
        close[both] = _find_close_numbers(arrays.select(left, both), arrays.select(right, both), *bounds)
    if settings.time_tolerance is not None:
        both = _both_match(left, right, r'"[0-9+-]{2}[0-9:].*')
        strings = (canonical.content(arrays.select(side, both)).fill_null("") for side in (left, right))
        close[both] = _find_close_times(*strings, seconds=settings.time_tolerance, zone=zone)
    return close


def _both_match(left: pa.Array, right: pa.Array, pattern: str) -> Flags:
    return arrays.matching(left, pattern) & arrays.matching(right, pattern)


def _test_each(left: pa.Array, right: pa.Array, where: Flags, test: Callable[[str, str], bool]) -> list[bool]:
    return list(map(test, left.filter(where).to_pylist(), right.filter(where).to_pylist()))


def _find_close_numbers(left: pa.Array, right: pa.Array, absolute: Decimal, relative: Decimal) -> Flags:
    close, vectorised = np.zeros(len(left), np.bool_), np.zeros(len(left), np.bool_)
    bounds = pa.array([f"{absolute:f}", f"{relative:f}"])
    if arrays.matching(bounds, _BOUND_TEXT).all():
        vectorised = _both_match(left, right, _NUMBER_TEXT)
        first, second = (arrays.select(side, vectorised).cast(_NUMBER) for side in (left, right))
        gap, (gap_bound, share_bound) = pc.abs(pc.subtract(first, second)), bounds.cast(_BOUND)
        within = pc.less_equal(gap, gap_bound)
        if relative:
            larger = pc.max_element_wise(pc.abs(first), pc.abs(second))
            within = pc.or_(within, pc.less_equal(gap, pc.multiply(larger, share_bound)))
        close[vectorised] = arrays.to_flags(within)
    close[~vectorised] = _test_each(left, right, ~vectorised, partial(are_numbers_close, absolute, relative))
    return close


def are_numbers_close(absolute: Decimal, relative: Decimal, left: str, right: str) -> bool:
    """Check one pair of numbers. This is the reference for the vectorised code.

    The bounds fit the precision exactly, so a gap that is rounded up passes only if the true gap does.
    """
    digits = len(left) + len(right) + 200
    with decimal.localcontext(decimal.Context(digits, decimal.ROUND_UP, decimal.MIN_EMIN, decimal.MAX_EMAX, traps=[])):
        first, second = Decimal(left), Decimal(right)
        gap = abs(first - second)
        return gap.is_finite() and gap <= max(absolute, relative * max(abs(first), abs(second)))


def _find_close_times(left: pa.Array, right: pa.Array, *, seconds: Decimal, zone: str) -> Flags:
    close, rest = np.zeros(len(left), np.bool_), np.ones(len(left), np.bool_)
    bound = min(int(Fraction(seconds) * 10**9), 2**64 - 1)
    for pattern, to in _TIME_TYPES.items():
        alike = rest & _both_match(left, right, pattern)
        if alike.any():
            first, second = (
                iso.parse_times(arrays.select(side, alike), to, "UTC").view(pa.int64()) for side in (left, right)
            )
            low, high = (
                pick(first, second, skip_nulls=False).view(pa.uint64())
                for pick in (pc.min_element_wise, pc.max_element_wise)
            )
            close[alike] = arrays.to_flags(pc.less_equal(pc.subtract(high, low), pa.scalar(bound, pa.uint64())))
            rest &= ~alike
        if not rest.any():
            break
    close[rest] = _test_each(left, right, rest, partial(are_times_close, seconds, zone))
    return close


def are_times_close(seconds: Decimal, zone: str, left: str, right: str) -> bool:
    """Check one pair of times. This is the reference for the vectorised code.

    Times of different kinds are first converted to a common kind, in the job's time zone.
    """
    first, second = parse_exact_time(left), parse_exact_time(right)
    if first and second and first.kind is not second.kind:
        kind = TimeKind.INSTANT if TimeKind.INSTANT in (first.kind, second.kind) else TimeKind.LOCAL
        first, second = first.to(kind, zone), second.to(kind, zone)
    return first is not None and second is not None and abs(_seconds(first) - _seconds(second)) <= Fraction(seconds)


def _seconds(time: ExactTime) -> Fraction:
    return time.seconds + Fraction(f"0.{time.fraction}0")
