"""Merge schemas, so that files, datasets, units or increments with different columns can be read as one table."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import pyarrow as pa

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.values.nested import to_plain
from airflow_provider_megadiff.values.paths import Path, Segment, format_path
from airflow_provider_megadiff.values.schema import Column, ColumnKind, Schema
from airflow_provider_megadiff.values.tables import batch_of
from airflow_provider_megadiff.values.time.iso import UNIT_DIGITS
from airflow_provider_megadiff.values.type_names import format_type
from airflow_provider_megadiff.values.types import children, decimal_type, is_binary, is_list, types_at

_SIGNED_INTEGERS = (pa.int8(), pa.int16(), pa.int32(), pa.int64())
_DECIMAL256_DIGITS = 76


def union_schemas(schemas: Sequence[tuple[str, Schema]]) -> Schema:
    """Return the schema that holds the rows of all these schemas without changing a value.

    It has every column of any schema, in the narrowest type that fits. What any schema protects is protected.
    A path holds sets only if no schema may have a list there, whose order would then go unchecked.
    The primary key and delta are kept only if all agree on them.

    Args:
        schemas: At least one schema, each with the name that messages give it.

    Raises:
        DataError: No type holds a column's values, or the column is encrypted or named in two ways.
    """
    _check_cleansed_names(schemas)
    columns: dict[str, Column] = {}
    first_labels: dict[str, str] = {}
    for label, schema in schemas:
        for column in schema.columns:
            known = columns.get(column.name, column)
            if column.name not in first_labels or known.type == pa.null():
                first_labels[column.name] = label
            columns[column.name] = _union_columns(known, first_labels[column.name], column, label)
    shared_names = set.intersection(*(set(schema.names) for _, schema in schemas))
    for name in columns.keys() - shared_names:
        columns[name] = replace(columns[name], nullable=True)
    for _, schema in schemas:
        for own in schema.columns:
            if united := columns[own.name].sets:
                sets = tuple(path for path in united if not _may_hold_list(own, path))
                columns[own.name] = replace(columns[own.name], sets=sets)
    tags = {(schema.primary_key, schema.delta) for _, schema in schemas}
    primary_key, delta = tags.pop() if len(tags) == 1 else ((), ())
    return Schema(tuple(columns.values()), primary_key, delta, all(schema.discovered for _, schema in schemas))


def union_types(first: pa.DataType, second: pa.DataType) -> pa.DataType | None:
    """Return the narrowest plain type that holds the values of both, or None if there is none.

    Integers never become floats, which would round them.
    """
    types = (first, second)
    if first == second or second == pa.null():
        return first
    if first == pa.null():
        return second
    if all(map(pa.types.is_nested, types)):
        return _union_nested(first, second)
    if all(map(pa.types.is_floating, types)):
        return pa.float64()
    if all(map(is_binary, types)):
        return pa.binary()
    if all(pa.types.is_integer(each) or pa.types.is_decimal(each) for each in types):
        return _union_exact_numbers(first, second)
    if all(map(pa.types.is_timestamp, types)) and bool(first.tz) == bool(second.tz):
        unit = max(first.unit, second.unit, key=UNIT_DIGITS.__getitem__)
        return pa.timestamp(unit, first.tz if first.tz == second.tz else "UTC")
    if all(map(pa.types.is_time, types)) or all(map(pa.types.is_duration, types)):
        return max(types, key=lambda each: UNIT_DIGITS[each.unit])
    return None


def column_or_nulls(batch: pa.RecordBatch, name: str, null_type: pa.DataType) -> pa.Array:
    """Return the batch's column of that name, or nulls of the given type if it has none."""
    index = batch.schema.get_field_index(name)
    return batch.column(index) if index >= 0 else pa.nulls(batch.num_rows, null_type)


def conform(batch: pa.RecordBatch, columns: Iterable[Column], label: str) -> pa.RecordBatch:
    """Convert a batch to the columns of a merged schema that includes its own.

    Raises:
        DataError: A time lies outside the range of the union's finer unit. The message starts with `label`.
    """
    conformed = {}
    for column in columns:
        try:
            conformed[column.name] = to_plain(column_or_nulls(batch, column.name, column.type), column.type)
        except pa.ArrowInvalid:
            raise DataError(
                f"{label}: a value in the column {column.name!r} does not fit {format_type(column.type)}, the type "
                "that the other inputs need. Cast the column to one type in all of them."
            ) from None
    return batch_of(conformed, batch.num_rows)


def _union_columns(known: Column, known_label: str, column: Column, label: str) -> Column:
    """Merge two columns of one name. One of the type null has had no value yet, so it fits any other."""
    if known is column:
        return known
    data_type = union_types(known.type, column.type)
    has_null_type = pa.null() in (known.type, column.type)
    if not has_null_type and set(known.encrypted) != set(column.encrypted):
        raise DataError(
            f"{label}: the column {column.name!r} is not encrypted as it is in {known_label}: "
            f"{_describe_encryption(column)} here, but {_describe_encryption(known)} there. "
            "Encrypt them in the same way."
        )
    if data_type is None or (not has_null_type and known.kind is not column.kind):
        raise DataError(
            f"{label}: the column {column.name!r} is {_describe_type(column)} here, but {_describe_type(known)} in "
            f"{known_label}, and no type holds both exactly. Cast it to one type, or read them separately."
        )
    if not has_null_type and known.notation.decimal_mark != column.notation.decimal_mark:
        raise DataError(
            f"{label}: the text in the column {column.name!r} has a different 'decimal_mark' than in "
            f"{known_label}. Give both the same, or cast the column to a number first."
        )
    return replace(
        column if known.type == pa.null() else known,
        type=data_type,
        declared=column.declared if known.declared is None else known.declared,
        outline=known.outline if known.outline == column.outline else None,
        layout=None,
        nullable=known.nullable or column.nullable or has_null_type,
        sets=tuple(dict.fromkeys(known.sets + column.sets)),
        protected=tuple(dict.fromkeys(known.protected + column.protected)),
    )


def _may_hold_list(column: Column, path: Path) -> bool:
    """Tell whether some row may have a list, as opposed to a set, at a path."""
    if path in column.sets:
        return False
    data_type = column.layout if column.kind is ColumnKind.DOCUMENT else column.type
    return data_type is None or any(
        is_list(found) or isinstance(found, pa.JsonType) for found in types_at(data_type, path)
    )


def _union_nested(first: pa.DataType, second: pa.DataType) -> pa.DataType | None:
    inner: dict[Segment, pa.DataType] = children(first)
    for segment, child in children(second).items():
        merged = union_types(inner.get(segment, child), child)
        if merged is None:
            return None
        inner[segment] = merged
    if pa.types.is_struct(first) and pa.types.is_struct(second):
        return pa.struct(inner.items())
    if is_list(first) and is_list(second):
        return pa.list_(*inner.values())
    if pa.types.is_map(first) and pa.types.is_map(second):
        key_type = union_types(first.key_type, second.key_type)
        return None if key_type is None else pa.map_(key_type, *inner.values())
    return None


def _union_exact_numbers(first: pa.DataType, second: pa.DataType) -> pa.DataType | None:
    types = (first, second)
    if all(map(pa.types.is_unsigned_integer, types)):
        return max(types, key=lambda each: each.bit_width)
    if all(map(pa.types.is_integer, types)):
        bits = max(map(_signed_bits, types))
        for candidate in _SIGNED_INTEGERS:
            if candidate.bit_width >= bits:
                return candidate
    scale = max(each.scale if pa.types.is_decimal(each) else 0 for each in types)
    precision = max(map(_whole_digits, types)) + scale
    return decimal_type(precision, scale) if precision <= _DECIMAL256_DIGITS else None


def _signed_bits(integer: pa.DataType) -> int:
    """Count the bits that a signed integer needs to hold every value of this one."""
    return int(integer.bit_width if pa.types.is_signed_integer(integer) else integer.bit_width + 1)


def _whole_digits(number: pa.DataType) -> int:
    if pa.types.is_decimal(number):
        return int(number.precision - number.scale)
    return len(str(2 ** (_signed_bits(number) - 1)))


def _check_cleansed_names(schemas: Sequence[tuple[str, Schema]]) -> None:
    """Refuse a field that has two names. Cleansing numbers names that collide, so they depend on the other fields."""
    first: dict[str, tuple[set[str], str]] = {}
    for label, schema in schemas:
        names: dict[str, set[str]] = {}
        for column in schema.columns:
            names.setdefault(column.original_name or column.name, set()).add(column.name)
        for original, own in names.items():
            known, known_label = first.setdefault(original, (own, label))
            if not own & known:
                raise DataError(
                    f"The field {original!r} is named {min(known)!r} in {known_label}, but {min(own)!r} in {label}. "
                    "Give it one name with 'rename', and ingest them again."
                )


def _describe_type(column: Column) -> str:
    if column.kind is ColumnKind.TYPED:
        return format_type(column.type)
    return "JSON" if column.kind is ColumnKind.DOCUMENT else "untyped text"


def _describe_encryption(column: Column) -> str:
    ciphers = [
        f"{format_path((column.name, *each.path))} ({each.plain_kind} {format_type(each.plain_type)}) "
        f"is encrypted by {each.codec}"
        for each in column.encrypted
    ]
    return "; ".join(ciphers) or "it is not encrypted"
