"""Explain why a value does not fit its type. The words follow the value in a message, and hold no part of it."""

import re
from decimal import Decimal

import pyarrow as pa

from airflow_provider_megadiff.values.json import reference
from airflow_provider_megadiff.values.parse.dates import time_readings
from airflow_provider_megadiff.values.parse.decimal_marks import POINT_OR_THOUSANDS
from airflow_provider_megadiff.values.parse.numbers import number_readings
from airflow_provider_megadiff.values.parse.reader import Format, is_time
from airflow_provider_megadiff.values.time.iso import UNIT_DIGITS, time_kind
from airflow_provider_megadiff.values.time.reference import ExactTime, TimeKind
from airflow_provider_megadiff.values.type_names import NamedType
from airflow_provider_megadiff.values.types import is_number, is_whole_number

_BLANK = (
    "is blank, which is not null, and does not fit the type {}. "
    "If it stands for no value in a CSV file, list it in the source's 'null_values', as in [\"\"]."
)
_TWO_NUMBERS = 'can be read as two numbers. Set \'decimal_mark\' to "," or "." on the CSV source or the cast step.'


def explain_not_json(to: NamedType, text: str) -> str:
    """Explain why a string, given in canonical text, is not the JSON that the type needs."""
    if not str(reference.parse(text)).strip():
        return _BLANK.format(to)
    return f"is not JSON, as the type {to} needs. Fix it, or use the type string."


def explain(to: NamedType, given: Format, decimal_mark: str | None, text: str) -> str:
    """Explain why a value, given in canonical text, does not fit a type."""
    value = reference.parse(text)
    if value is None:
        return "is not allowed: the field is 'not null', but is null or absent. Fix the row, or allow nulls."
    if to.members or to.branches or isinstance(value, list | dict):
        return f"does not have the shape of the type {to}. To keep values of any shape, use the type json."
    content = value.strip() if isinstance(value, str) else text
    if not content:
        return _BLANK.format(to)
    if is_time(to):
        return _explain_time(to, given, content)
    is_text = not isinstance(value, reference.Number)
    if is_text and is_whole_number(to.arrow) and not decimal_mark and re.fullmatch(POINT_OR_THOUSANDS, content):
        return _TWO_NUMBERS
    if is_number(to.arrow):
        return _explain_number(to, decimal_mark if is_text else None, content)
    if to.symbols:
        return f"is not one of the symbols {', '.join(to.symbols[:20])}. Fix it, or add it to the enum."
    cures = {
        "boolean": 'Write true or false, or give the two texts as its format, such as "Y/N".',
        "bytes": "Write base64, or \\x and hex digits, or give an encoding such as utf-8 as its format.",
        "interval": "Write it like P1DT2H or 1 day 02:00:00.",
        "string": "It holds a lone surrogate, which only the type json can keep.",
    }
    return f"does not fit the type {to}. {cures.get(to.name, 'Fix it, or use the type string.')}"


def _explain_number(to: NamedType, decimal_mark: str | None, content: str) -> str:
    readings = number_readings(content)
    if re.match(r"[+-]?0[0-9]", content):
        return f"has leading zeros, which the type {to} would lose. Use the type string, or set 'leading_zeros: true'."
    if len(readings) > 1 and decimal_mark is None:
        return _TWO_NUMBERS
    if decimal_mark and re.search("[.,]", content):
        return f"is not a number of the type {to} with the decimal mark {decimal_mark!r}. Fix it, or the setting."
    if not readings:
        return "is not a plain number. Fix it or, if it stands for no value in a CSV file, list it in 'null_values'."
    if pa.types.is_floating(to.arrow):
        return f"has more digits than a {to} holds. Use a decimal type, or round it with 'nearest_float: true'."
    number = Decimal(readings.pop())
    if not number.is_finite():
        return f"is not finite, so the type {to} cannot hold it. Use the type double."
    if pa.types.is_integer(to.arrow) and number != number.to_integral_value():
        return f"is not a whole number, as the type {to} needs. Use a decimal type or double."
    return f"does not fit the type {to} without losing digits. Use a wider type."


def _explain_time(to: NamedType, given: Format, content: str) -> str:
    if given:
        return (
            f"does not fit the type {to} in the format {' or '.join(map(repr, given))}: it is written "
            "otherwise, does not exist in the calendar or the time zone, or is finer than the type. "
            "Fix it, add its format, or set 'truncate_times: true'."
        )
    readings = time_readings(content)
    if len(readings) > 1:
        return "can be read as two dates. Give its format: dd/MM/yyyy if the day comes first, or else MM/dd/yyyy."
    if readings:
        return _explain_exact_time(to, readings.pop())
    if number_readings(content):
        return (
            "is a number, not a timestamp. Give its format: epoch_s, epoch_ms, or a pattern such as yyyyMMdd. "
            "If it is a spreadsheet's count of days, save the cell as a date."
        )
    return "is not a date or time that can be read without a format. Fix it, or give one, such as 'dd.MM.yy HH:mm'."


def _explain_exact_time(to: NamedType, moment: ExactTime) -> str:
    form = time_kind(to.arrow)
    if moment.kind is TimeKind.TIME and form is not TimeKind.TIME:
        return f"has no date, which the type {to} needs. Use the type time."
    if form in (TimeKind.DATE, TimeKind.TIME) and moment.kind not in (TimeKind.DATE, TimeKind.TIME):
        return f"has more than the type {to} holds. Use timestamp, or set 'truncate_times: true'."
    if len(moment.fraction) > UNIT_DIGITS[to.epoch_unit or getattr(to.arrow, "unit", "s")]:
        return f"is finer than the type {to}. Use a finer unit, as in timestamp(ns), or set 'truncate_times: true'."
    return f"is out of the range of {to}, or the clocks skip or repeat it in the time zone. Check 'timezone'."
