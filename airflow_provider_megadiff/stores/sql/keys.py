"""Conditions that find the rows with given keys again. They may find more rows, and never fewer."""

from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal

import pyarrow as pa

from airflow_provider_megadiff.stores.sql.conditions import TIMES, Condition, Family, InList, Parameter, SqlColumn
from airflow_provider_megadiff.stores.sql.ranges import between, position_of
from airflow_provider_megadiff.values.json import canonical
from airflow_provider_megadiff.values.json.documents import nulls_as_absent
from airflow_provider_megadiff.values.parse import number_texts, parse_scalars
from airflow_provider_megadiff.values.time.reference import DAY


def key_conditions(operands: Sequence[SqlColumn], keys: pa.Table) -> list[Condition]:
    """A key column that the database cannot look up gives no condition."""
    return [
        condition
        for operand in operands
        if operand.column.name in keys.column_names
        for condition in _conditions(operand, nulls_as_absent(keys[operand.column.name].combine_chunks()))
    ]


def match_as_utf8(condition: Condition, utf8_hex: str | None) -> Condition:
    """Rewrite a lookup of non-ASCII strings to compare their UTF-8 bytes.

    A database refuses a string that its encoding cannot hold, where the right answer is that no row has it.
    ASCII keys are left alone, so that they can use an index.

    Args:
        condition: Any condition.
        utf8_hex: The SQL for a string's UTF-8 bytes in lower-case hex, with `{0}` for the string. None changes nothing.
    """
    if utf8_hex is None or not isinstance(condition, InList) or condition.operand.family is not Family.STRING:
        return condition
    strings = [str(value) for value in condition.values]
    if all(string.isascii() and "\0" not in string for string in strings):
        return condition
    operand = replace(condition.operand, sql=utf8_hex.format(condition.operand.sql))
    return InList(operand, [string.encode().hex() for string in strings], condition.nulls)


def _conditions(operand: SqlColumn, texts: pa.Array) -> Sequence[Condition]:
    nulls, strings = texts.null_count > 0, canonical.content(texts.drop_null().unique())
    if operand.family in TIMES:
        # The other side may have spelt them in another time zone.
        positions = [position_of(operand, text) for text in strings.to_pylist()]
        known = [position for position in positions if position is not None]
        if not known or len(known) < len(positions):
            return []
        return between(operand, min(known) - DAY, max(known) + DAY, nulls=nulls)
    if operand.family in (None, Family.FLOAT):
        return []
    return [InList(operand, list(dict.fromkeys(_parameters(operand, strings))), nulls)]


def _parameters(operand: SqlColumn, strings: pa.Array) -> list[Parameter]:
    """A value that the column cannot hold is in no row."""
    if operand.family is Family.DECIMAL and not pa.types.is_decimal(operand.column.type):
        return [Decimal(number) for number in number_texts(strings).drop_null().to_pylist()]
    values: list[Parameter] = parse_scalars(strings, operand.column.type).drop_null().to_pylist()
    return values
