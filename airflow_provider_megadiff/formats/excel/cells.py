"""Turn what a cell stores into the text that a faithful CSV export would hold."""

import re
from datetime import datetime, timedelta
from decimal import Decimal
from enum import Enum, auto

from openpyxl.styles.numbers import BUILTIN_FORMATS

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.values.time.reference import DAY_MICROSECONDS

_ESCAPE = re.compile(r"_x([0-9A-Fa-f]{4})_")
_LOCAL_DATE_FORMATS = frozenset({*range(27, 37), *range(50, 59), *range(71, 82)})
"""Built-in formats of East Asian and Thai dates and times, which a workbook does not define."""
_FORMAT_TEXT = re.compile(r'"[^"]*"|[\\_*].|\[(?!(?:h+|m+|s+)\])[^\]]*\]')
"""What a format shows as it stands, and its colours, conditions and locales. Only elapsed time stays in brackets."""
_NUMBER_CODE = re.compile(r"general|standard|[#?]|^[^dhmsy]*0|0\.0")
_TIME_CODE = re.compile(r"[dhmsy]")
_MAX_PLAIN_EXPONENT = 40
_SERIAL_DIGITS = 15
_MIN_SERIAL_ERROR_MICROSECONDS = 10
_PHANTOM_LEAP_DAY = 60


class Display(Enum):
    """What a number stands for, according to its cell's format."""

    NUMBER = auto()
    DATE = auto()
    TIMESTAMP = auto()
    TIME = auto()
    DURATION = auto()


def classify_format(number: int, code: str | None) -> Display:
    """Classify a number format, given its id and, unless it is built in, its code."""
    if code is None and number in _LOCAL_DATE_FORMATS:
        return Display.DATE
    code = code or BUILTIN_FORMATS.get(number, "General")
    for section in _FORMAT_TEXT.sub("", code.lower()).split(";"):
        if _NUMBER_CODE.search(section):
            break
        if _TIME_CODE.search(section):
            return _classify_time_format(section)
    return Display.NUMBER


def _classify_time_format(section: str) -> Display:
    if "[" in section:
        return Display.DURATION
    if set(section).isdisjoint("hs"):
        return Display.DATE
    return Display.TIME if set(section).isdisjoint("dy") else Display.TIMESTAMP


def unescape(text: str) -> str:
    """Restore the characters that a workbook writes as `_x000D_`."""
    if "_x" not in text:
        return text
    return _ESCAPE.sub(lambda match: chr(int(match[1], 16)), text).encode("utf-16", "surrogatepass").decode("utf-16")


def format_number(stored: str) -> str:
    """Write a number with every digit that it has. Excel stores 0.1 as 0.10000000000000001, which is 0.1 again."""
    if stored.removeprefix("-").isdecimal():
        return stored
    number = Decimal(stored)
    if number == Decimal(f"{float(stored):.17g}"):
        number = Decimal(repr(float(stored)))
    if not number.is_finite() or abs(number.adjusted()) > _MAX_PLAIN_EXPONENT:
        return str(number)
    return f"{number:f}".removesuffix(".0")


def format_serial(stored: str, display: Display, *, counts_from_1904: bool) -> str:
    """Write a count of days as a date or time. A part that the format hides is kept unless it is zero."""
    microseconds = _count_microseconds(float(stored))
    days = microseconds // DAY_MICROSECONDS
    # In the calendar of 1900, day 0 is no date: a value below 1 is only a time of day. That of 1904 has negative times.
    is_time = (display is Display.TIME and days <= 0) if counts_from_1904 else days == 0
    if display is Display.DURATION or is_time:
        return _format_clock(microseconds)
    if counts_from_1904:
        epoch = datetime(1904, 1, 1)
    elif days == _PHANTOM_LEAP_DAY:
        raise DataError("holds 29 February 1900, a day that exists only in Excel. Correct the date")
    else:
        epoch = datetime(1899, 12, 31 if 0 < days < _PHANTOM_LEAP_DAY else 30)
    try:
        moment = epoch + timedelta(microseconds=microseconds)
    except OverflowError:
        raise DataError("is formatted as a date, but its number is too large for one. Change its format") from None
    is_date = display is Display.DATE and microseconds % DAY_MICROSECONDS == 0
    return moment.date().isoformat() if is_date else moment.isoformat(" ")


def _count_microseconds(days: float) -> int:
    """Convert a count of days. It may have only 15 digits, so a time within its last digit of a millisecond is that."""
    microseconds = round(days % 1 * DAY_MICROSECONDS) + int(days // 1) * DAY_MICROSECONDS
    last_digit = DAY_MICROSECONDS * 10.0 ** (Decimal(days).adjusted() + 1 - _SERIAL_DIGITS)
    rounded = round(microseconds, -3)
    return rounded if abs(microseconds - rounded) <= max(last_digit, _MIN_SERIAL_ERROR_MICROSECONDS) else microseconds


def _format_clock(microseconds: int) -> str:
    seconds, fraction = divmod(abs(microseconds), 10**6)
    clock = f"{'-' if microseconds < 0 else ''}{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{clock}.{fraction:06}" if fraction else clock
