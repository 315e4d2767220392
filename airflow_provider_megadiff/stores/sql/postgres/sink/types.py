"""Choose the type of a new column, and find out what a column of a given type can hold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from airflow_provider_megadiff.stores.sql.postgres.columns import PostgresColumn, describe_columns
from airflow_provider_megadiff.stores.sql.postgres.server import Transaction
from airflow_provider_megadiff.stores.sql.postgres.sink.catalog import TableColumn
from airflow_provider_megadiff.stores.sql.reader.conditions import Family
from airflow_provider_megadiff.stores.sql.reader.names import quote_name
from airflow_provider_megadiff.values.exact_cast import Target
from airflow_provider_megadiff.values.inference import InferredType, shredding_of
from airflow_provider_megadiff.values.schema import UNBOUNDED_DECIMAL, Column, ColumnKind
from airflow_provider_megadiff.values.time.reference import DAY_MICROSECONDS
from airflow_provider_megadiff.values.types import is_binary, is_list

_NAMES = {
    pa.null(): "text",
    pa.string(): "text",
    pa.bool_(): "boolean",
    **dict.fromkeys([pa.int8(), pa.uint8(), pa.int16()], "smallint"),
    **dict.fromkeys([pa.uint16(), pa.int32()], "integer"),
    **dict.fromkeys([pa.uint32(), pa.int64()], "bigint"),
    pa.uint64(): "numeric(20,0)",
    pa.float32(): "real",
    pa.float64(): "double precision",
    pa.date32(): "date",
    pa.month_day_nano_interval(): "interval",
}
"""Each name is spelt as the server spells it, so that a new column equals one that another load has just made."""

_ANY_NUMBER_DIGITS = (131_072, 16_383)
_FIRST_DAY, _LAST_DAY = -2_440_588, 2_145_042_905
"""24 November 4714 BC and the last day of the year 5874897, as days since 1970."""
_HEADER_BYTES = 4
_ANY_PRECISION = 0xFFFF
_IS_ACCEPTED = "num_nulls({value}) = 0"

_TYPE = """SELECT CASE typnamespace WHEN 'pg_catalog'::regnamespace THEN typname::text END, typbasetype, typtypmod,
    CASE typoutput WHEN 'array_out'::regproc THEN typelem END,
    CASE typtype WHEN 'e' THEN ARRAY(SELECT enumlabel::text FROM pg_catalog.pg_enum WHERE enumtypid = pg_type.oid) END,
    typnotnull, EXISTS (SELECT FROM pg_catalog.pg_constraint WHERE contypid = pg_type.oid)
    FROM pg_catalog.pg_type WHERE oid = $1::oid"""


def choose_type(column: Column, inferred: InferredType | None) -> str:
    """Choose the type that holds all of a column's values exactly. `inferred` describes them, if they are documents."""
    if column.kind is not ColumnKind.DOCUMENT:
        return _name_type(column.type)
    if column.declared in (UNBOUNDED_DECIMAL, pa.list_(UNBOUNDED_DECIMAL)):
        return "numeric[]" if is_list(column.declared) else "numeric"
    if column.notation.json or inferred is None or inferred.count == inferred.nulls:
        return "jsonb"
    data_type = shredding_of(column, inferred).type
    scalar = data_type.value_type if is_list(data_type) else data_type
    if column.declared is None and (pa.types.is_floating(scalar) or pa.types.is_decimal(scalar)):
        return "numeric[]" if is_list(data_type) else "numeric"  # the next load's numbers may be longer
    return "jsonb" if pa.types.is_null(scalar) else _name_type(data_type)


def _name_type(data_type: pa.DataType) -> str:
    if is_list(data_type):
        element = _name_type(data_type.value_type)
        return "jsonb" if element == "jsonb" or element.endswith("[]") else f"{element}[]"
    if pa.types.is_nested(data_type) or isinstance(data_type, pa.JsonType):
        return "jsonb"
    if isinstance(data_type, pa.UuidType):
        return "uuid"
    if pa.types.is_decimal(data_type):
        precision, scale = data_type.precision, data_type.scale
        return f"numeric({precision},{scale})" if 0 <= scale <= precision else "numeric"
    if pa.types.is_timestamp(data_type):
        return f"timestamp {'with' if data_type.tz else 'without'} time zone"
    if pa.types.is_time(data_type):
        return "time without time zone"
    if pa.types.is_duration(data_type):
        return "interval"
    return "bytea" if is_binary(data_type) else _NAMES[data_type]


@dataclass(frozen=True)
class ColumnType:
    """How values are written to a column, and read back.

    Attributes:
        reader: Selects and decodes them, as a source does.
        target: What the column can hold.
        test: For a type that only the server understands, the SQL that tells whether it holds a text exactly. It sees
            the text as `given.text`, the value as `{value}`, and the value's own text as `{printed}`. It may also fail.
    """

    reader: PostgresColumn
    target: Target
    test: str | None = None


def describe_types(transaction: Transaction, columns: Sequence[TableColumn], label: str) -> list[ColumnType]:
    """Describe the types of columns, whether or not a table has them yet."""
    nulls = ", ".join(f"NULL::{column.sql_type} AS {quote_name(column.name)}" for column in columns)
    readers = describe_columns(transaction, f"(SELECT {nulls})", label)
    result = transaction.execute(f"SELECT {nulls} LIMIT 0").pgresult
    assert result is not None
    found: dict[str, ColumnType] = {}
    types = []
    for index, (column, reader) in enumerate(zip(columns, readers, strict=True)):
        if column.sql_type not in found:
            scalar = Target(column.sql_type, reader.scalar.type or pa.json_(), reader.is_array)
            declared = _find_oid(transaction, column.sql_type), result.fmod(index)
            found[column.sql_type] = _describe_type(transaction, ColumnType(reader, scalar), *declared)
        known = found[column.sql_type]
        target = replace(known.target, nullable=known.target.nullable and not column.is_required)
        types.append(ColumnType(reader, target, known.test))
    return types


def _find_oid(transaction: Transaction, sql_type: str) -> int:
    """Find a type's own number. A result would give that of the type under a domain."""
    [(oid,)] = transaction.execute("SELECT $1::regtype::oid", sql_type)
    return int(oid)


def _describe_type(transaction: Transaction, found: ColumnType, oid: int, modifier: int) -> ColumnType:
    """Add the limits of a type, and of those under its domains and arrays."""
    [(name, base, base_modifier, element, symbols, is_required, has_checks)] = transaction.execute(_TYPE, str(oid))
    if base:
        target = replace(found.target, nullable=found.target.nullable and not is_required)
        test = _IS_ACCEPTED if has_checks or (is_required and target.is_list) else found.test
        return _describe_type(transaction, ColumnType(found.reader, target, test), base, base_modifier)
    if element:
        inner = _describe_type(transaction, found, element, modifier)
        return replace(inner, target=replace(inner.target, nullable=found.target.nullable))
    if symbols is not None:
        return replace(found, target=replace(found.target, symbols=tuple(symbols)))
    target = _limit(found.target, name, modifier)
    if name == "interval" and modifier >= 0:  # it may allow only some fields, such as days
        return ColumnType(found.reader, target, f"{{value}}::text = given.text::interval{'[]' * target.is_list}::text")
    if target.type == pa.string() and found.reader.scalar.family is not Family.STRING:
        return ColumnType(found.reader, target, _IS_ACCEPTED if target.is_list else "{printed} = given.text")
    return replace(found, target=target)


def _limit(target: Target, name: str | None, modifier: int) -> Target:
    """Add the limits that a built-in type has, by itself or through its modifier."""
    is_limited = modifier >= 0
    if name in ("varchar", "bpchar"):
        return replace(target, max_length=modifier - _HEADER_BYTES if is_limited else None, is_padded=name == "bpchar")
    if name == "numeric" and isinstance(target.type, pa.JsonType):
        precision, scale = divmod(modifier - _HEADER_BYTES, 2**16)
        scale = (scale ^ 1024) - 1024  # a signed number of 11 bits
        digits = (precision - scale, scale) if is_limited else _ANY_NUMBER_DIGITS
        return replace(target, digits=digits, allows_infinity=not is_limited)
    if name == "date":
        return replace(target, min_ticks=_FIRST_DAY, max_ticks=_LAST_DAY)
    if name in ("timestamp", "timestamptz"):
        target = replace(target, min_ticks=_FIRST_DAY * DAY_MICROSECONDS)
    time_digits = modifier & _ANY_PRECISION
    has_digits = name in ("time", "timestamp", "timestamptz", "interval") and time_digits != _ANY_PRECISION
    return replace(target, time_digits=time_digits) if has_digits else target


def allow_nan(found: ColumnType) -> ColumnType:
    """Hold a `numeric(p,s)` as canonical text, since it allows NaN and an Arrow decimal does not."""
    if found.reader.nan_probe is None:
        return found
    decimal = found.target.type
    target = replace(found.target, type=pa.json_(), digits=(decimal.precision - decimal.scale, decimal.scale))
    return ColumnType(found.reader.widen(has_nan=True, is_nested=False), target, found.test)
