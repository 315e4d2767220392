"""Ranges of a column: the one that holds a window, and those that share a table out among splits."""

import math
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise

import pyarrow as pa

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.spec.databases import SqlSource
from airflow_provider_megadiff.stores.sql.conditions import NUMBERS, TIMES, Family, Parameter, Range, SqlColumn
from airflow_provider_megadiff.stores.view import View
from airflow_provider_megadiff.stores.window import epoch_bounds, microseconds
from airflow_provider_megadiff.values.schema import Schema
from airflow_provider_megadiff.values.time.reference import DAY, parse_exact_time

DEFAULT_PARTITIONS = 8

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_CALENDAR = (
    microseconds(datetime(1753, 1, 1, tzinfo=UTC)) // 10**6,
    microseconds(datetime(9999, 1, 1, tzinfo=UTC)) // 10**6,
)
"""The seconds that every database takes as a time."""


def schema_of(operands: Sequence[SqlColumn]) -> Schema:
    return Schema(tuple(operand.column for operand in operands))


def parameter_at(operand: SqlColumn, position: Fraction | int) -> Parameter | None:
    """The column's value at or just below a number, or a second since 1970. None if the column has no such value."""
    data_type = operand.column.type
    if operand.family in TIMES:
        if not _CALENDAR[0] <= position <= _CALENDAR[1]:
            return None
        moment = _EPOCH + timedelta(seconds=math.floor(position))
        if operand.family is Family.INSTANT:
            return moment
        return moment.date() if operand.family is Family.DATE else moment.replace(tzinfo=None)
    if operand.family is Family.INTEGER:
        return math.floor(position) if abs(position) < 2 ** (data_type.bit_width - 1) else None
    digits, places = (data_type.precision, data_type.scale) if pa.types.is_decimal(data_type) else (30, 6)
    steps = math.floor(position * 10**places)
    return Decimal(f"{steps}e-{places}") if abs(steps) < 10**digits else None


def position_of(operand: SqlColumn, text: str | None) -> Fraction | None:
    """The inverse of `parameter_at`, from a value's text. None for null, NaN and infinity."""
    if text is None:
        return None
    if operand.family in TIMES:
        return Fraction(moment.seconds) if (moment := parse_exact_time(text.strip('"'))) else None
    return Fraction(number) if (number := Decimal(text)).is_finite() else None


def between(operand: SqlColumn, low: Fraction | int, high: Fraction | int, *, nulls: bool = False) -> list[Range]:
    """A condition that at least these positions meet, if there is one."""
    past = high + (DAY if operand.family is Family.DATE else 1)
    ends = parameter_at(operand, low), parameter_at(operand, past)
    return [] if ends == (None, None) else [Range(operand, *ends, nulls)]


def window_ranges(source: SqlSource, operands: Sequence[SqlColumn], label: str) -> list[Range]:
    """A condition that every row of the window meets, where the database can tell."""
    if (window := source.window) is None:
        return []
    renamed = View.of(source, schema_of(operands), label).schema
    column, path = renamed.locate(window.field)
    operand = operands[renamed.columns.index(column)]
    if path or column.protected:
        return []
    if operand.family in TIMES and window.unit is None:
        slack = 0 if operand.family is Family.INSTANT or window.timezone == "UTC" else DAY
        return between(operand, microseconds(window.start) // 10**6 - slack, microseconds(window.end) // 10**6 + slack)
    if operand.family in (Family.INTEGER, Family.DECIMAL) and window.unit:
        return between(operand, *epoch_bounds(window, window.unit))
    if operand.family in NUMBERS and window.unit is None:  # known now, so it is said even if no row is read
        raise JobError(f"{label}: the window's field {window.field!r} is a number. Set its 'unit': s, ms, us or ns.")
    return []


def partition_ranges(
    source: SqlSource, operands: Sequence[SqlColumn], label: str, extremes: Callable[[SqlColumn], Sequence[str | None]]
) -> list[list[Range]]:
    """The conditions of each split. Together they hold every row once, whatever the bounds are."""
    schema = schema_of(operands)
    try:
        operand = operands[schema.columns.index(schema[source.partition_column or ""])]
    except JobError as error:
        raise JobError(f"{label}: 'partition_column': {error}") from None
    if operand.family not in (*NUMBERS, *TIMES):
        raise JobError(f"{label}: 'partition_column' must be a number, a date or a timestamp.")
    bounds = source.lower_bound, source.upper_bound
    if any(bound is not None and isinstance(bound, datetime) != (operand.family in TIMES) for bound in bounds):
        kind = "dates or times" if operand.family in TIMES else "numbers"
        raise JobError(f"{label}: 'lower_bound' and 'upper_bound' must be {kind}, as {operand.column.name!r} is.")
    found = extremes(operand) if None in bounds else (None, None)
    low, high = (
        position_of(operand, text if bound is None else str(bound)) for bound, text in zip(bounds, found, strict=True)
    )
    if low is None or high is None:
        return [[]]
    count = source.partitions or DEFAULT_PARTITIONS
    positions = sorted(low + (high - low) * index / count for index in range(1, count))
    cuts = [cut for cut in dict.fromkeys(parameter_at(operand, position) for position in positions) if cut is not None]
    if not cuts:
        return [[]]
    return [[Range(operand, start, end, nulls=start is None)] for start, end in pairwise([None, *cuts, None])]
