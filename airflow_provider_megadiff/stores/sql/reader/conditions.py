"""The conditions of a statement: the ranges of windows and partitions, and the lookups of keys.

A condition for a window or for keys may find more rows than were asked for, and never fewer. Values reach a statement
only through the dialect's `Binder`.

A *position* is a number, or for dates and timestamps the seconds since 1970.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum, auto
from fractions import Fraction
from itertools import pairwise
from typing import Protocol
from uuid import UUID

import pyarrow as pa

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.spec.databases import BaseSqlSource
from airflow_provider_megadiff.stores.view import View
from airflow_provider_megadiff.stores.windows import epoch_bounds
from airflow_provider_megadiff.values.json import canonical
from airflow_provider_megadiff.values.json.documents import nulls_as_absent
from airflow_provider_megadiff.values.parse import number_texts, parse_scalars
from airflow_provider_megadiff.values.schema import Column, Schema
from airflow_provider_megadiff.values.time.reference import DAY, UTC_EPOCH, count_microseconds, parse_exact_time

Parameter = int | Decimal | date | str | UUID

DEFAULT_PARTITIONS = 8

# Every database accepts the times between these two.
_FIRST_SECOND = count_microseconds(datetime(1753, 1, 1, tzinfo=UTC)) // 10**6
_LAST_SECOND = count_microseconds(datetime(9999, 1, 1, tzinfo=UTC)) // 10**6


class Family(Enum):
    """The kinds of column that a condition can test."""

    INTEGER = auto()
    DECIMAL = auto()
    FLOAT = auto()
    DATE = auto()
    LOCAL = auto()
    INSTANT = auto()
    STRING = auto()
    UUID = auto()


NUMBERS = (Family.INTEGER, Family.DECIMAL, Family.FLOAT)
TIMES = (Family.DATE, Family.LOCAL, Family.INSTANT)


@dataclass(frozen=True)
class SqlColumn:
    """A column as conditions see it.

    Attributes:
        column: Its place in the source's schema.
        sql: The expression that a condition tests.
        family: None if the database does not compare its values as megadiff does.
        null_test: The test for the rows that are read as null, with `{0}` for `sql`.
    """

    column: Column
    sql: str
    family: Family | None
    null_test: str = "{0} IS NULL"

    def or_null(self, test: str) -> str:
        """Widen a test so that it also holds for nulls."""
        return f"{test} OR {self.null_test.format(self.sql)}"


class Binder(Protocol):
    """Collects the values of one statement."""

    def bind(self, value: Parameter) -> str:
        """Return the SQL that stands for a value."""

    def bind_list(self, values: Sequence[Parameter]) -> str:
        """Return the test that follows a column, such as `IN (?, ?)`. There is at least one value."""
        return f"IN ({', '.join(map(self.bind, values))})"


class MarkerBinder(Binder):
    """Binds values as the `?` parameters of a prepared statement."""

    def __init__(self) -> None:
        self.values: list[Parameter] = []

    def bind(self, value: Parameter) -> str:
        self.values.append(value)
        return "?"


class NumberBinder(Binder):
    """Writes numbers as literals, which every database reads alike."""

    def bind(self, value: Parameter) -> str:
        if not isinstance(value, int | Decimal):
            raise TypeError(f"A {type(value).__name__} cannot be written as a number.")
        return format(Decimal(value), "f")  # with an exponent, it would be a float


class Condition(Protocol):
    """One test in a WHERE clause. Picklable."""

    def to_sql(self, binder: Binder) -> str:
        """Write the test, and bind its values in the order in which they appear."""


@dataclass(frozen=True)
class Range:
    """The values from `low` up to but not including `high`. One of the ends may be open."""

    column: SqlColumn
    low: Parameter | None
    high: Parameter | None
    nulls: bool = False

    def to_sql(self, binder: Binder) -> str:
        ends = ((">=", self.low), ("<", self.high))
        test = " AND ".join(f"{self.column.sql} {sign} {binder.bind(end)}" for sign, end in ends if end is not None)
        return self.column.or_null(test) if self.nulls else test


@dataclass(frozen=True, repr=False)
class InList:
    """The values in a list. They are data, so they stay out of the repr."""

    column: SqlColumn
    values: Sequence[Parameter]
    nulls: bool = False

    def to_sql(self, binder: Binder) -> str:
        test = f"{self.column.sql} {binder.bind_list(self.values)}" if self.values else "1 = 0"
        return self.column.or_null(test) if self.nulls else test


def build_where(conditions: Iterable[Condition], binder: Binder) -> str:
    """Build a WHERE clause with its leading space, or nothing if there are no conditions."""
    tests = [f"({condition.to_sql(binder)})" for condition in conditions]
    return f" WHERE {' AND '.join(tests)}" if tests else ""


def build_schema(columns: Iterable[SqlColumn]) -> Schema:
    """Build the schema that has these columns."""
    return Schema(tuple(column.column for column in columns))


def parse_position(column: SqlColumn, text: str | None) -> Fraction | None:
    """Find the position of a value from its text. Return None for null, NaN, infinity and impossible dates."""
    if text is None:
        return None
    if column.family in TIMES:
        time = parse_exact_time(text.strip('"'))
        return Fraction(time.seconds) if time else None
    number = Decimal(text)
    return Fraction(number) if number.is_finite() else None


def _find_value(column: SqlColumn, position: Fraction | int) -> Parameter | None:
    """Find the column's value at or just below a position. Return None if the column cannot hold it."""
    data_type = column.column.type
    if column.family in TIMES:
        if not _FIRST_SECOND <= position <= _LAST_SECOND:
            return None
        instant = UTC_EPOCH + timedelta(seconds=math.floor(position))
        if column.family is Family.INSTANT:
            return instant
        return instant.date() if column.family is Family.DATE else instant.replace(tzinfo=None)
    if column.family is Family.INTEGER:
        return math.floor(position) if abs(position) < 2 ** (data_type.bit_width - 1) else None
    digits, places = (data_type.precision, data_type.scale) if pa.types.is_decimal(data_type) else (30, 6)
    units = math.floor(position * 10**places)
    return Decimal(f"{units}e-{places}") if abs(units) < 10**digits else None


def _cover(column: SqlColumn, low: Fraction | int, high: Fraction | int, *, nulls: bool = False) -> list[Range]:
    """Build a range that holds at least these positions, or none if both ends would be open."""
    step = DAY if column.family is Family.DATE else 1
    start, end = _find_value(column, low), _find_value(column, high + step)
    return [] if start is None and end is None else [Range(column, start, end, nulls)]


def _find_window_column(source: BaseSqlSource, columns: Sequence[SqlColumn], label: str) -> SqlColumn | None:
    """Find the column that is the field of the source's window, unless that is nested or protected."""
    if source.window is None:
        return None
    renamed = View.of(source, build_schema(columns), label).schema
    field, path = renamed.locate(source.window.field)
    return None if path or field.protected else columns[renamed.columns.index(field)]


def build_window_ranges(source: BaseSqlSource, columns: Sequence[SqlColumn], label: str) -> list[Range]:
    """Build a range that every row of the source's window is in, if the database can test for it."""
    window, column = source.window, _find_window_column(source, columns, label)
    if window is None or column is None:
        return []
    if column.family in TIMES and window.unit is None:
        margin = 0 if column.family is Family.INSTANT or window.timezone == "UTC" else DAY
        start, end = (count_microseconds(bound) // 10**6 for bound in (window.start, window.end))
        return _cover(column, start - margin, end + margin)
    if column.family in (Family.INTEGER, Family.DECIMAL) and window.unit:
        return _cover(column, *epoch_bounds(window, window.unit))
    if column.family in NUMBERS and window.unit is None:  # raised here so that an empty table fails too
        raise JobError(f"{label}: the window's field {window.field!r} is a number. Set its 'unit': s, ms, us or ns.")
    return []


def build_exact_window(source: BaseSqlSource, columns: Sequence[SqlColumn], label: str) -> list[Range] | None:
    """Build the conditions that only the rows of the source's window meet. None if the database cannot tell those."""
    window, column = source.window, _find_window_column(source, columns, label)
    if window is None:
        return []
    if column is None or column.family not in TIMES or window.unit:
        return None
    if column.family is Family.INSTANT:
        return [Range(column, window.start, window.end)]
    start, end = window.start.replace(tzinfo=None), window.end.replace(tzinfo=None)
    return [Range(column, start, end)] if window.timezone == "UTC" else None


def build_partition_ranges(
    source: BaseSqlSource, column: SqlColumn, label: str, find_bounds: Callable[[], Sequence[str | None]]
) -> list[Range]:
    """Build a range for each partition, or none if one partition must do.

    Together the ranges hold every row once, whatever the bounds are.

    Args:
        source: Gives the number of partitions, and perhaps their bounds.
        column: The partition column.
        label: The source's name in messages.
        find_bounds: Asks the database for the column's least and greatest value, as text.
    """
    if column.family not in (*NUMBERS, *TIMES):
        raise JobError(
            f"{label}: 'partition_column' must be a number, a date or a timestamp. In SQLite it must be a number, and "
            "behind a provider's hook an integer."
        )
    given = source.lower_bound, source.upper_bound
    is_time = column.family in TIMES
    if any(bound is not None and isinstance(bound, datetime) != is_time for bound in given):
        kind = "dates or times" if is_time else "numbers"
        raise JobError(f"{label}: 'lower_bound' and 'upper_bound' must be {kind}, as {column.column.name!r} is.")
    found = find_bounds() if None in given else (None, None)
    texts = [text if bound is None else str(bound) for bound, text in zip(given, found, strict=True)]
    low, high = (parse_position(column, text) for text in texts)
    if low is None or high is None:
        return []
    count = source.partitions or DEFAULT_PARTITIONS
    positions = sorted(low + (high - low) * index / count for index in range(1, count))
    values = dict.fromkeys(_find_value(column, position) for position in positions)
    cuts = [value for value in values if value is not None]
    if not cuts:
        return []
    return [Range(column, start, end, nulls=start is None) for start, end in pairwise([None, *cuts, None])]


def build_key_conditions(columns: Sequence[SqlColumn], keys: pa.Table) -> list[Range | InList]:
    """Build conditions that find the rows with these keys. A column that cannot be looked up gives none."""
    conditions: list[Range | InList] = []
    for column in columns:
        if column.column.name in keys.column_names:
            conditions += _build_lookup(column, nulls_as_absent(keys[column.column.name].combine_chunks()))
    return conditions


def _build_lookup(column: SqlColumn, texts: pa.Array) -> Sequence[Range | InList]:
    nulls = texts.null_count > 0
    strings = canonical.content(texts.drop_null().unique())
    if column.family in TIMES:
        positions = [parse_position(column, text) for text in strings.to_pylist()]
        known = [position for position in positions if position is not None]
        if not known or len(known) < len(positions):
            return []
        # The other side may have written them in another time zone.
        return _cover(column, min(known) - DAY, max(known) + DAY, nulls=nulls)
    if column.family in (None, Family.FLOAT):
        return []
    return [InList(column, list(dict.fromkeys(_parse_parameters(column, strings))), nulls)]


def _parse_parameters(column: SqlColumn, strings: pa.Array) -> list[Parameter]:
    """Read keys as values of the column. One that the column cannot hold is in no row, and is dropped."""
    if column.family is Family.DECIMAL and not pa.types.is_decimal(column.column.type):
        return [Decimal(number) for number in number_texts(strings).drop_null().to_pylist()]
    values: list[Parameter] = parse_scalars(strings, column.column.type).drop_null().to_pylist()
    return values


def match_as_utf8(lookup: InList, utf8_hex: str | None) -> InList:
    """Rewrite a lookup of non-ASCII strings to compare their UTF-8 bytes.

    A database refuses a string that its encoding cannot hold, where the right answer is that no row has it.
    ASCII keys are left alone, so that they can use an index.

    Args:
        lookup: A lookup of any values.
        utf8_hex: The SQL for a string's UTF-8 bytes in lower-case hex, with `{0}` for the string. None changes nothing.
    """
    if utf8_hex is None or lookup.column.family is not Family.STRING:
        return lookup
    strings = [str(value) for value in lookup.values]
    if all(string.isascii() and "\0" not in string for string in strings):
        return lookup
    column = replace(lookup.column, sql=utf8_hex.format(lookup.column.sql))
    return InList(column, [string.encode().hex() for string in strings], lookup.nulls)
