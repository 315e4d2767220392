"""What may lie between two times."""

import re
from collections.abc import Iterator
from decimal import ROUND_CEILING, Context, Decimal

from airflow_provider_megadiff.plurals import format_count
from airflow_provider_megadiff.report.hints.suggestion import AS_TIME, Symptom, round_bound
from airflow_provider_megadiff.spec.summary import Side
from airflow_provider_megadiff.values.time.iso import UNIT_DIGITS
from airflow_provider_megadiff.values.time.reference import DAY, ExactTime, TimeKind, parse_exact_time

_EXACT = Context(prec=200)
_UPWARDS = Context(prec=20, rounding=ROUND_CEILING)
_NEAR_SECONDS = 60
_ZONE_STEP = 15 * 60
_UNIT_NAMES = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4})(?: (\d\d?)(:\d\d)(:\d\d)?)?", re.ASCII)


def between(left: str, right: str) -> Iterator[Symptom]:
    first, second = parse_exact_time(left), parse_exact_time(right)
    if first is None or second is None or (first.kind is TimeKind.TIME) != (second.kind is TimeKind.TIME):
        return
    shift = _shift(first, second)
    alike = (first.kind, str(first), str(second)) == (second.kind, left, right)
    readable = first.kind is not TimeKind.TIME  # as a timestamp
    if not shift:
        one_zoned = (first.kind is TimeKind.INSTANT) != (second.kind is TimeKind.INSTANT)
        text = f"The same times are spelt in two ways{', if those without a zone are in UTC' * one_zoned}."
        yield Symptom(text, (AS_TIME,) if readable else ())
        return
    if alike or readable:
        yield from (symptom if alike else symptom.after(AS_TIME) for symptom in _shortened(first, second))
    text = f"The right side is {_duration(abs(shift))} {'later' if shift > 0 else 'earlier'}."
    if shift % _ZONE_STEP == 0 and abs(shift) < DAY:
        text += " Check the time zones first."
    yield Symptom(text, (("time_tolerance", _UPWARDS.abs(shift)),) if abs(shift) <= DAY else (), True)


def closeness(pairs: list[tuple[ExactTime, ExactTime]]) -> Symptom | None:
    """Whether all the pairs lie within a minute."""
    gaps = [_shift(*pair).copy_abs() for pair in pairs]
    if any(first.kind is not second.kind for first, second in pairs) or not 0 < max(gaps) <= _NEAR_SECONDS:
        return None
    bound = round_bound(gaps)
    return Symptom(f"The times are within {_duration(bound)} of each other.", (("time_tolerance", bound),))


def against_epoch(side: Side, text: str, number: str) -> Iterator[Symptom]:
    if (moment := parse_exact_time(text)) and moment.kind is not TimeKind.TIME:
        for unit, digits in UNIT_DIGITS.items():
            if str(moment.ticks(digits)) == number:
                cause = f"The {side} side spells out a time that the other holds as {_UNIT_NAMES[unit]} since 1970."
                yield Symptom(cause, (AS_TIME, ("unit", unit)))


def with_year_last(side: Side, text: str, other: str) -> Iterator[Symptom]:
    """A date such as 01/02/2024, which only a format can settle."""
    if not (match := _YEAR_LAST.fullmatch(text)) or not (wanted := parse_exact_time(other)):
        return
    first, mark, second, year, hour, minute, seconds = match.groups("")
    clock, clock_format = f"{hour:0>2}{minute or ':00'}{seconds}", " H:mm" * bool(hour) + ":ss" * bool(seconds)
    for leader, fields, day, month in (("day", "dM", first, second), ("month", "Md", second, first)):
        moment = parse_exact_time(f"{year}-{month:0>2}-{day:0>2}T{clock}")
        if moment and not _shift(moment, wanted):
            cause = f"The {side} side's dates need a format: they fit with the {leader} first."
            yield Symptom(cause, (AS_TIME, ("format", mark.join([*fields, "yyyy"]) + clock_format)))


def _shortened(first: ExactTime, second: ExactTime) -> Iterator[Symptom]:
    (fewer, side), (more, _) = sorted([(len(first.fraction), "left"), (len(second.fraction), "right")])
    for unit in ("us", "ms", "s"):
        digits, name = UNIT_DIGITS[unit], _UNIT_NAMES[unit]
        if fewer <= digits < more:
            if len({(moment.seconds, moment.fraction[:digits].rstrip("0")) for moment in (first, second)}) == 1:
                yield Symptom(f"The {side} side keeps only whole {name}.", (("time_precision", unit),), True)
            if abs(_shift(first, second)) <= (half := Decimal(5).scaleb(-digits - 1)):
                yield Symptom(f"The {side} side is rounded to {name}.", (("time_tolerance", half),), True)


def _shift(first: ExactTime, second: ExactTime) -> Decimal:
    fractions = _EXACT.subtract(Decimal(f"0.{second.fraction}"), Decimal(f"0.{first.fraction}"))
    return _EXACT.add(second.seconds - first.seconds, fractions)


def _duration(seconds: Decimal) -> str:
    for name, length in (("day", DAY), ("hour", 3600), ("minute", 60)):
        if seconds % length == 0:
            return format_count(int(seconds // length), name)
    return format_count(seconds.normalize(), "second")
