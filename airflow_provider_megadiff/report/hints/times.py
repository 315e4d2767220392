"""Guess why two times differ."""

import re
from collections.abc import Iterator
from decimal import Context, Decimal

from airflow_provider_megadiff.plurals import format_count
from airflow_provider_megadiff.report.hints.suggestion import AS_TIME, Symptom, round_bound
from airflow_provider_megadiff.spec.summary import Side
from airflow_provider_megadiff.values.time.iso import UNIT_DIGITS
from airflow_provider_megadiff.values.time.reference import DAY, ExactTime, TimeKind, parse_exact_time

_EXACT = Context(prec=200)
_NEAR_SECONDS = 60
_ZONE_STEP = 15 * 60
_UNIT_NAMES = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4})(?: (\d\d?)(:\d\d)(:\d\d)?)?", re.ASCII)


def find_symptoms(left: str, right: str, zone: str) -> Iterator[Symptom]:
    """Yield the causes that fit two ISO 8601 times: another notation, lost precision or a fixed shift."""
    first, second = parse_exact_time(left), parse_exact_time(right)
    if first is None or second is None or (first.kind is TimeKind.TIME) != (second.kind is TimeKind.TIME):
        return
    alike = (first.kind, str(first), str(second)) == (second.kind, left, right)
    readable = first.kind is not TimeKind.TIME  # as a timestamp
    one_zoned = (first.kind is TimeKind.INSTANT) != (second.kind is TimeKind.INSTANT)
    if one_zoned:
        first, second = (time.to(TimeKind.INSTANT, zone) or time for time in (first, second))
    shift = _seconds_between(first, second)
    if not shift:
        condition = f", if those without a zone are in {zone}" if one_zoned else ""
        yield Symptom(f"The same times are written in two ways{condition}.", (AS_TIME,) if readable else ())
        return
    if alike or readable:
        yield from (symptom if alike else symptom.read_first(AS_TIME) for symptom in _find_rounding(first, second))
    text = f"The right time is {_format_duration(abs(shift))} {'later' if shift > 0 else 'earlier'}."
    like_zone = shift % _ZONE_STEP == 0 and abs(shift) < DAY
    if like_zone:
        cure = "Set the job's 'timezone' for times that have none." if one_zoned else "Check how each side was written."
        text += f" That suggests a time zone. {cure}"
    yield Symptom(text, by_chance=True, stands_alone=like_zone)


def find_closeness(pairs: list[tuple[ExactTime, ExactTime]]) -> Symptom | None:
    """Say so if the times of every pair are within a minute of each other."""
    gaps = [_seconds_between(*pair).copy_abs() for pair in pairs]
    if any(first.kind is not second.kind for first, second in pairs) or not 0 < max(gaps) <= _NEAR_SECONDS:
        return None
    return Symptom(f"The times are within {_format_duration(round_bound(gaps))} of each other.")


def find_epoch_symptoms(side: Side, text: str, number: str) -> Iterator[Symptom]:
    """Yield a symptom if the number is the same time as the text, counted from 1970."""
    time = parse_exact_time(text)
    if time and time.kind is not TimeKind.TIME:
        for unit, digits in UNIT_DIGITS.items():
            if str(time.ticks(digits)) == number:
                cause = f"The {side} value is a timestamp where the other is {_UNIT_NAMES[unit]} since 1970."
                yield Symptom(cause, (AS_TIME, ("unit", unit)))


def find_date_format_symptoms(side: Side, text: str, other: str) -> Iterator[Symptom]:
    """Yield the formats in which a date such as 01/02/2024 equals the other side's."""
    match = _YEAR_LAST.fullmatch(text)
    wanted = parse_exact_time(other) if match else None
    if not match or not wanted:
        return
    first, mark, second, year, hour, minute, seconds = match.groups("")
    clock = f"{hour:0>2}{minute or ':00'}{seconds}"
    clock_format = " H:mm" if hour else ""
    if seconds:
        clock_format += ":ss"
    for leader, fields, day, month in (("day", "dM", first, second), ("month", "Md", second, first)):
        time = parse_exact_time(f"{year}-{month:0>2}-{day:0>2}T{clock}")
        if time and not _seconds_between(time, wanted):
            pattern = mark.join([*fields, "yyyy"]) + clock_format
            cause = f"The {side} side's dates need a format: these fit {pattern!r}, with the {leader} first."
            yield Symptom(cause, (AS_TIME, ("format", pattern)))


def _find_rounding(first: ExactTime, second: ExactTime) -> Iterator[Symptom]:
    (fewer, side), (more, _) = sorted([(len(first.fraction), "left"), (len(second.fraction), "right")])
    for unit in ("us", "ms", "s"):
        digits, name = UNIT_DIGITS[unit], _UNIT_NAMES[unit]
        if fewer <= digits < more:
            if len({(time.seconds, time.fraction[:digits].rstrip("0")) for time in (first, second)}) == 1:
                yield Symptom(f"The {side} time keeps only whole {name}.", (("time_precision", unit),), True)
            half = Decimal(5).scaleb(-digits - 1)
            if abs(_seconds_between(first, second)) <= half:
                yield Symptom(f"The {side} time is rounded to {name}.", (("time_tolerance", half),), True)


def _seconds_between(first: ExactTime, second: ExactTime) -> Decimal:
    fractions = _EXACT.subtract(Decimal(f"0.{second.fraction}"), Decimal(f"0.{first.fraction}"))
    return _EXACT.add(second.seconds - first.seconds, fractions)


def _format_duration(seconds: Decimal) -> str:
    for name, length in (("day", DAY), ("hour", 3600), ("minute", 60)):
        if seconds % length == 0:
            return format_count(int(seconds // length), name)
    return format_count(seconds.normalize(), "second")
