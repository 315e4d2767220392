"""The reference implementation of dates and times as text: one value at a time, at any precision, in any year."""

import re
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta, tzinfo
from enum import Enum
from functools import lru_cache
from zoneinfo import ZoneInfo

DAY = 86_400
DAY_MICROSECONDS = DAY * 10**6
UTC_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EPOCH = datetime(1970, 1, 1)
_CYCLE_DAYS = 146_097  # the calendar repeats every 400 years, which takes any year into the range of `datetime`

_CLOCK = r"(?P<hour>[01]\d|2[0-3]):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d)(?:[.,](?P<fraction>\d{1,100}))?)?"
_OFFSET = r" ?(?P<zone>Z|UTC|(?P<sign>[+-])(?P<zh>[01]\d|2[0-3])(?::?(?P<zm>[0-5]\d)(?::?(?P<zs>[0-5]\d))?)?)"
_ISO = re.compile(
    rf"(?P<year>\d{{4}}|[+-]\d{{4,12}})-(?P<month>\d\d)-(?P<day>\d\d)(?:[T ]{_CLOCK}(?:{_OFFSET})?)?",
    re.ASCII | re.IGNORECASE,
)
_TIME = re.compile(_CLOCK, re.ASCII)


class TimeKind(Enum):
    """The four kinds of date or time. Each value is the name that messages use."""

    DATE = "date"
    TIME = "time"
    LOCAL = "timestamp without a zone"
    INSTANT = "timestamp"


@dataclass(frozen=True)
class ExactTime:
    """A date or time of any precision.

    Attributes:
        kind: A date, a time of day, a local timestamp or an instant.
        seconds: Whole seconds since 1970, in UTC for an instant. For a time of day, seconds since midnight.
        fraction: The digits after the decimal point, without trailing zeros.
    """

    kind: TimeKind
    seconds: int
    fraction: str = ""

    @classmethod
    def from_ticks(cls, kind: TimeKind, ticks: int, digits: int) -> "ExactTime":
        """Build a time from a count of 10^-digits seconds."""
        seconds, rest = divmod(ticks, 10**digits)
        return cls(kind, seconds, str(rest).zfill(digits).rstrip("0"))

    def ticks(self, digits: int) -> int | None:
        """Return the count of 10^-digits seconds, or None if that would lose a digit."""
        if len(self.fraction) > digits:
            return None
        return int(self.seconds * 10**digits) + int(self.fraction.ljust(digits, "0") or 0)

    def __str__(self) -> str:
        days, seconds = divmod(self.seconds, DAY)
        if self.kind is TimeKind.TIME:
            seconds = self.seconds  # SQL allows 24:00:00
        clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{self.fraction}".rstrip(".")
        if self.kind is TimeKind.TIME:
            return clock
        cycles, days = divmod(days, _CYCLE_DAYS)
        day = _EPOCH + timedelta(days)
        year = day.year + 400 * cycles
        text = (f"{year:04}" if 0 <= year <= 9999 else f"{year:+05}") + f"-{day:%m-%d}"
        return text if self.kind is TimeKind.DATE else f"{text}T{clock}{'Z' if self.kind is TimeKind.INSTANT else ''}"

    def to(self, kind: TimeKind, zone: str) -> "ExactTime | None":
        """Convert to another kind, or return None if that would lose information.

        A date stands for its midnight, and a time without a zone is in `zone`. A local time that occurs twice becomes
        the earlier instant. One that the clocks skip has no instant.
        """
        if kind is self.kind:
            return self
        if TimeKind.TIME in (kind, self.kind):
            return None
        seconds = self.seconds
        if TimeKind.INSTANT in (kind, self.kind):
            local = seconds + utc_offset(seconds, zone) if self.kind is TimeKind.INSTANT else seconds
            instant = local - _local_offset(local, zone)
            if instant + utc_offset(instant, zone) != local or (self.kind is TimeKind.INSTANT and instant != seconds):
                return None
            seconds = instant if kind is TimeKind.INSTANT else local
        if kind is TimeKind.DATE and (seconds % DAY or self.fraction):
            return None
        return replace(self, kind=kind, seconds=seconds)


def _equivalent_datetime(seconds: int) -> datetime:
    """Return a time that `datetime` can hold, and at which every zone has the same offset."""
    cycle = _CYCLE_DAYS * DAY
    if not -4 * cycle < seconds < 20 * cycle:  # zones have one fixed offset before this, and one fixed rule after
        seconds = seconds % cycle + (-4 if seconds < 0 else 19) * cycle
    return _EPOCH + timedelta(seconds=seconds)


@lru_cache(1024)
def find_zone(name: str) -> tzinfo | None:
    """Look up an IANA name, or a fixed offset such as +05:30. Return None if it is unknown."""
    try:
        return datetime.strptime(name, "%z").tzinfo if name.startswith(("+", "-")) else ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        return None


def _require_zone(name: str) -> tzinfo:
    return find_zone(name) or ZoneInfo(name)  # raises the library's error for an unknown zone


def utc_offset(instant: int, zone: str) -> int:
    """Return how many seconds the zone's clocks are ahead of UTC at an instant."""
    time = _equivalent_datetime(instant)
    return int((time.replace(tzinfo=UTC).astimezone(_require_zone(zone)).replace(tzinfo=None) - time).total_seconds())


def _local_offset(local: int, zone: str) -> int:
    return int((_require_zone(zone).utcoffset(_equivalent_datetime(local)) or timedelta()).total_seconds())


def _count_seconds(hours: str | None, minutes: str | None, seconds: str | None) -> int:
    return int(hours or 0) * 3600 + int(minutes or 0) * 60 + int(seconds or 0)


def parse_exact_time(text: str) -> ExactTime | None:
    """Parse ISO 8601: a date, a time, or both with `T` or a space between, with any fraction and offset."""
    match = _ISO.fullmatch(text) or _TIME.fullmatch(text)
    if match is None:
        return ExactTime(TimeKind.TIME, DAY) if text == "24:00:00" else None
    seconds = _count_seconds(match["hour"], match["minute"], match["second"])
    fraction = (match["fraction"] or "").rstrip("0")
    if match.re is _TIME:
        return ExactTime(TimeKind.TIME, seconds, fraction)
    cycles, year = divmod(int(match["year"]) - 2000, 400)
    try:
        day = date(2000 + year, int(match["month"]), int(match["day"]))
    except ValueError:
        return None
    seconds += ((day - _EPOCH.date()).days + cycles * _CYCLE_DAYS) * DAY
    if match["zone"]:
        offset = _count_seconds(match["zh"], match["zm"], match["zs"])
        return ExactTime(TimeKind.INSTANT, seconds + (offset if match["sign"] == "-" else -offset), fraction)
    return ExactTime(TimeKind.LOCAL if match["hour"] else TimeKind.DATE, seconds, fraction)


def count_microseconds(moment: datetime) -> int:
    """Count the microseconds from 1970 to a time that has a zone."""
    return (moment - UTC_EPOCH) // timedelta(microseconds=1)
