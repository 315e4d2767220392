"""Parse dates and times that have no stated format. A text is read only if it has a single possible meaning."""

import re
from functools import cache

from airflow_provider_megadiff.values.time.patterns import MONTHS
from airflow_provider_megadiff.values.time.reference import ExactTime, parse_exact_time

_MONTHS = {name: number for number, full in enumerate(MONTHS, 1) for name in (full, full[:3])} | {"sept": 9}
_CLOCK = r"(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?) ?(?P<half>[ap]m)?(?P<zone> ?(?:z|utc|[+-][\d:]+))?"
_FLAGS = re.ASCII | re.IGNORECASE
_TIME = re.compile(_CLOCK, _FLAGS)
_DAYS = (
    r"(?P<year>\d{4})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)",
    r"(?P<day>\d\d?)(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<year>\d{4})",
    r"(?P<month>\d\d?)(?P<mark>[-/.])(?P<day>\d\d?)(?P=mark)(?P<year>\d{4})",
    r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[- ](?P<month>[a-z]{3,9})\.?,?[- ](?P<year>\d{4})",
    r"(?P<month>[a-z]{3,9})\.? (?P<day>\d\d?)(?:st|nd|rd|th)?,? (?P<year>\d{4})",
)
_POSTGRES_YEAR = re.compile(r"(?P<year>\d{4,7})(?P<rest>-\d\d-\d\d.*?)(?P<bc> BC)?", re.ASCII)
"""PostgreSQL prints a year after 9999 without a sign, and one before the year 1 with a trailing BC."""


def time_readings(text: str) -> set[ExactTime]:
    """List every date or time that the text can mean: one for 25/12/2024 or 1 May 2024, and two for 01/02/2024."""
    if time := parse_exact_time(text):
        return {time}
    candidates = []
    if match := _TIME.fullmatch(text):
        candidates.append(_format_clock(match))
    match = _POSTGRES_YEAR.fullmatch(text)
    if match and int(match["year"]):
        year = int(match["year"])
        candidates.append(f"{1 - year if match['bc'] else year:+05}{match['rest']}")
    for match in filter(None, (pattern.fullmatch(text) for pattern in _compile_dates())):
        day = f"{match['year']}-{_MONTHS.get(match['month'].lower(), match['month']):0>2}-{match['day']:0>2}"
        candidates.append(f"{day}T{_format_clock(match)}" if match["hour"] else day)
    return set(filter(None, map(parse_exact_time, candidates)))


@cache
def _compile_dates() -> list[re.Pattern[str]]:
    """Compile the patterns on first use, since most jobs never need them."""
    return [re.compile(rf"{day}(?:(?:T|,? ){_CLOCK})?", _FLAGS) for day in _DAYS]


def _format_clock(match: re.Match[str]) -> str:
    hour = int(match["hour"])
    if match["half"]:
        if not 1 <= hour <= 12:
            return ""
        hour = hour % 12 + (12 if match["half"].lower() == "pm" else 0)
    return f"{hour:02}{match['rest']}{match['zone'] or ''}"


def read_time(text: str) -> ExactTime | None:
    """Read a text that can mean only one date or time."""
    readings = time_readings(text)
    return readings.pop() if len(readings) == 1 else None
