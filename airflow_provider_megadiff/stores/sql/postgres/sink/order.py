"""Build the SQL that places a row in time: inside or outside a window, and before or after another version."""

from collections.abc import Iterable
from datetime import UTC, datetime
from decimal import Decimal

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.spec.source import Window
from airflow_provider_megadiff.stores.sql.postgres.columns import PostgresColumn
from airflow_provider_megadiff.stores.sql.reader.conditions import NUMBERS, TIMES, Family
from airflow_provider_megadiff.stores.sql.reader.names import quote_name
from airflow_provider_megadiff.values.time import iso
from airflow_provider_megadiff.values.time.reference import count_microseconds, find_zone

_HAS_OFFSET = "'[0-9]:[0-9]{2}.*([Zz]|[+-][0-9]{2}|UTC|GMT)'"
_FRACTION = "'(?<=:[0-9]{2})[.,]([0-9]+)'"


def build_window_test(window: Window, column: PostgresColumn, alias: str) -> str:
    """Build the condition that a row lies in the window. It is null where the field is."""
    value, family = f"{alias}.{quote_name(column.name)}", column.sql_column.family
    instants = [window.start, window.end]
    local_times = [bound.astimezone(find_zone(window.timezone)).replace(tzinfo=None) for bound in instants]
    if window.unit and family not in TIMES:
        counts = [Decimal(count_microseconds(bound)).scaleb(iso.UNIT_DIGITS[window.unit] - 6) for bound in instants]
        number = value if family in NUMBERS else f"{_as_text(column, value, 'window')}::numeric"
        return _between(number, [f"{count.normalize():f}" for count in counts])
    if family is Family.INSTANT:
        return _between(value, [f"'{bound.isoformat()}'::timestamptz" for bound in instants])
    if family in TIMES:
        return _between(value, [f"'{bound.isoformat()}'::timestamp" for bound in local_times])
    text = _as_text(column, value, "window")
    with_offset, without = (_between(_count_seconds(text), map(_to_seconds, own)) for own in (instants, local_times))
    return f"CASE WHEN {text} ~ {_HAS_OFFSET} THEN {with_offset} ELSE {without} END"


def list_order_terms(column: PostgresColumn, alias: str) -> list[str]:
    """List the expressions, none of them ever null, by which a delta sorts from the oldest. A null is the oldest."""
    value, family = f"{alias}.{quote_name(column.name)}", column.sql_column.family
    if family in TIMES:
        return [f"{value} IS NOT NULL", f"coalesce({value}, '-infinity')"]
    if family in NUMBERS:
        return [f"{value} IS NOT NULL", f"coalesce({value}, 0)"]
    text = _as_text(column, value, "delta")
    number = f"CASE WHEN {text} ~ '^-?[0-9]+$' THEN {text}::numeric ELSE {_count_seconds(text)} END"
    return [f"{text} IS NOT NULL", f"coalesce({number}, 0)"]


def _between(value: str, bounds: Iterable[str]) -> str:
    start, end = bounds
    return f"({value} >= {start} AND {value} < {end})"


def _as_text(column: PostgresColumn, value: str, purpose: str) -> str:
    if column.scalar.notation.json and not column.is_array:
        return f"({value}::jsonb #>> '{{}}')"
    if column.sql_column.family is Family.STRING:
        return f"{value}::text"
    raise JobError(f"The table's column {column.name!r} must hold times to serve as the {purpose}. Choose another.")


def _count_seconds(text: str) -> str:
    """Read a time as seconds since 1970, with all its digits. One without an offset is counted as if it were in UTC."""
    whole = f"regexp_replace({text}, {_FRACTION}, '')"
    as_instant, as_local = (f"extract(epoch FROM {whole}::{kind})::numeric" for kind in ("timestamptz", "timestamp"))
    fraction = f"('0.' || coalesce(substring({text} FROM {_FRACTION}), '0'))::numeric"
    return f"(CASE WHEN {text} ~ {_HAS_OFFSET} THEN {as_instant} ELSE {as_local} END + {fraction})"


def _to_seconds(moment: datetime) -> str:
    return f"{Decimal(count_microseconds(moment.replace(tzinfo=moment.tzinfo or UTC))).scaleb(-6):f}"
