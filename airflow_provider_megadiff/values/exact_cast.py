"""Cast values exactly to the columns of a table, so that its store never gets to round, cut or guess."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Flags
from airflow_provider_megadiff.values.bad_rows import BadRows, belonging_to
from airflow_provider_megadiff.values.json import canonical, documents, reference
from airflow_provider_megadiff.values.json.documents import JsonType, json_types
from airflow_provider_megadiff.values.json.from_arrow import column_texts
from airflow_provider_megadiff.values.nested import items_of
from airflow_provider_megadiff.values.parse import TextReader
from airflow_provider_megadiff.values.parse.containers import parse_lists
from airflow_provider_megadiff.values.parse.decimal_marks import count_marks
from airflow_provider_megadiff.values.schema import Column, ColumnKind
from airflow_provider_megadiff.values.time import iso
from airflow_provider_megadiff.values.time.reference import DAY_MICROSECONDS
from airflow_provider_megadiff.values.type_names import NamedType
from airflow_provider_megadiff.values.types import is_binary, is_list

_CURE = "Fix the value, change it in a step, or give the column another type."
_MAY_NOT_BE_STANDARD = r"\\u|NaN|Infinity"


@dataclass(frozen=True)
class Target:
    """What one column of a table can hold.

    Attributes:
        type_name: The store's own name for the type, for messages.
        type: The Arrow type of its scalars. For `pa.json_()` they are canonical text.
        is_list: Whether each value is a flat list of such scalars.
        nullable: Whether a value may be null.
        digits: For numbers that are held as canonical text, the most digits before and after the point.
        allows_infinity: Whether such a number may be infinite. It may always be NaN.
        max_length: The most characters in a string.
        is_padded: Whether the store pads strings, so that trailing spaces are not part of a value.
        symbols: The only strings that an enum takes.
        time_digits: The most digits in the fraction of a second, where the type has microseconds.
        min_ticks: The earliest finite date or timestamp, as the integer that stores it.
        max_ticks: The latest.
    """

    type_name: str
    type: pa.DataType
    is_list: bool = False
    nullable: bool = True
    digits: tuple[int, int] | None = None
    allows_infinity: bool = False
    max_length: int | None = None
    is_padded: bool = False
    symbols: tuple[str, ...] | None = None
    time_digits: int = 6
    min_ticks: int | None = None
    max_ticks: int | None = None

    @property
    def holds_fractions(self) -> bool:
        """Whether each value is a float or a decimal."""
        return not self.is_list and bool(self.digits or is_fractional(self.type))


def is_fractional(data_type: pa.DataType) -> bool:
    """Tell whether a type is a float or a decimal."""
    return bool(pa.types.is_floating(data_type) or pa.types.is_decimal(data_type))


def cast_exactly(column: Column, values: pa.Array, target: Target) -> pa.Array:
    """Cast a column's values to a target. Text is read as a `cast` step reads it, and no text may hold U+0000.

    Raises:
        BadRows: The target cannot hold some values exactly. The error quotes none of them.
    """
    if not target.nullable and values.null_count:
        raise BadRows(~arrays.present(values), column.name, "the value is null, but the table's column requires one.")
    cast = _cast_lists(column, values, target) if target.is_list else _cast_scalars(column, values, target)
    if cast.null_count > values.null_count:
        raise refuse_values(arrays.present(values) & ~arrays.present(cast), column.name, target)
    return cast


def refuse_values(rows: Flags, field: str, target: Target) -> BadRows:
    """Build the error for the rows whose value a target cannot hold."""
    return BadRows(
        rows, field, f"the table's column, of type {target.type_name}, cannot hold the value exactly. {_CURE}"
    )


def count_text_marks(column: Column, values: pa.Array, counts: Counter[str]) -> None:
    """Count the decimal marks in the strings of a column that is cast to fractions, for `check_marks`."""
    if column.kind is ColumnKind.DOCUMENT:
        count_marks(canonical.content(values.filter(json_types(values) == JsonType.STRING)), column.name, counts)
    elif column.holds_text and not column.notation.decimal_mark:
        count_marks(values, column.name, counts)


def _cast_lists(column: Column, values: pa.Array, target: Target) -> pa.Array:
    """Cast lists element by element. A list is null if it is no list, or if an element does not fit."""
    if column.kind is ColumnKind.TYPED and is_list(column.type):
        is_given = arrays.present(values)
        offsets, items = items_of(arrays.select(values, is_given))
        item_column = replace(column, type=column.type.value_type)
    else:
        texts = parse_lists(values) if column.holds_text else column_texts(column, values)
        is_given = json_types(texts) == JsonType.LIST
        members = documents.split(arrays.select(texts, is_given), JsonType.LIST)
        offsets, items = members.offsets, documents.nulls_as_absent(members.values)
        item_column = Column.document(column.name)
    if isinstance(item_column.type, pa.JsonType):
        item_column, items = Column.document(column.name), column_texts(item_column, items)
    with belonging_to(np.repeat(np.flatnonzero(is_given), np.diff(offsets)), len(values)):
        cast = _cast_scalars(item_column, items, target)
    misfits = arrays.rows_containing(arrays.present(items) & ~arrays.present(cast), offsets)
    return arrays.spread(pa.ListArray.from_arrays(offsets, cast, mask=pa.array(misfits)), is_given)


def _cast_scalars(column: Column, values: pa.Array, target: Target) -> pa.Array:
    """Cast values to the target's scalar type, with null for those that do not fit."""
    reader = TextReader(decimal_mark=column.notation.decimal_mark)
    if target.digits:
        return target.type.wrap_array(_cast_numbers(column, values, reader, target.digits, target.allows_infinity))
    if isinstance(target.type, pa.JsonType):
        return target.type.wrap_array(_cast_documents(column, values))
    if target.type == pa.string():
        strings = values if column.holds_text else canonical.content(column_texts(column, values))
        return _limit_strings(column, strings, target)
    if column.holds_text:
        cast = reader.read(values, NamedType.of(target.type))
    else:
        cast = _cast_typed(values, target.type) if column.kind is ColumnKind.TYPED else None
        if cast is None:
            cast = reader.read_json(column_texts(column, values), NamedType.of(target.type))
    return _limit_times(cast, target)


def _cast_typed(values: pa.Array, to: pa.DataType) -> pa.Array | None:
    """Cast between types whose values need not pass through text. Return None for any others."""
    given = values.type
    if given == to:
        return values
    if pa.types.is_floating(given) and pa.types.is_floating(to):
        floats = values.cast(to, safe=False)
        return arrays.keep(floats, arrays.same(floats.cast(given), values))
    if pa.types.is_duration(given) and pa.types.is_time(to):  # MySQL's TIME
        per_microsecond = 10.0 ** (iso.UNIT_DIGITS[given.unit] - 6)
        ticks = iso.read_ticks(values)
        fits = (ticks >= 0) & (ticks <= DAY_MICROSECONDS * per_microsecond) & (ticks % max(per_microsecond, 1) == 0)
        return arrays.keep(values, fits).cast(pa.duration("us")).view(to)
    if is_binary(given) and isinstance(to, pa.UuidType):
        return arrays.keep(values, arrays.to_flags(pc.equal(pc.binary_length(values), 16))).cast(pa.binary(16)).cast(to)
    is_whole = pa.types.is_integer(given) or pa.types.is_boolean(given)
    if (is_whole and pa.types.is_integer(to)) or (is_binary(given) and to == pa.binary()):
        with suppress(pa.ArrowInvalid):  # the way through text finds the rows that are out of range
            return values.cast(to)
    return None


def _cast_numbers(
    column: Column, values: pa.Array, reader: TextReader, digits: tuple[int, int], allows_infinity: bool
) -> pa.Array:
    if column.holds_text:
        numbers = reader.number_texts(values)
    else:
        texts = column_texts(column, values)
        is_text = json_types(texts) != JsonType.NUMBER
        numbers = arrays.update(texts, is_text, lambda strings: reader.number_texts(canonical.content(strings)))
    may_not_fit = arrays.to_flags(pc.greater(pc.binary_length(numbers), min(digits)))
    may_not_fit |= arrays.to_flags(pc.match_substring(numbers, "e"))
    numbers = _keep_fitting(numbers, may_not_fit, partial(_has_room, *digits))
    return numbers if allows_infinity else arrays.keep(numbers, ~arrays.to_flags(pc.ends_with(numbers, "Infinity")))


def _has_room(whole_digits: int, scale: int, text: str) -> bool:
    try:
        number = Decimal(text)
    except ArithmeticError:  # an exponent beyond any store's
        return False
    if not number.is_finite() or not number:
        return True
    _, digits, exponent = number.as_tuple()
    trailing_zeros = len(digits) - len(bytes(digits).rstrip(b"\0"))
    return number.adjusted() < whole_digits and int(exponent) + trailing_zeros >= -scale


def _cast_documents(column: Column, values: pa.Array) -> pa.Array:
    """Give the canonical text of values that are standard JSON. A string is taken to hold JSON text."""
    texts = canonical.read_json(values) if column.holds_text else column_texts(column, values)
    is_doubtful = arrays.to_flags(pc.match_substring_regex(texts, _MAY_NOT_BE_STANDARD))
    return _keep_fitting(texts, is_doubtful, lambda text: _is_standard(reference.parse(text)))


def _is_standard(value: reference.Value) -> bool:
    """Tell whether a value has no NaN or infinity, and no U+0000 or lone surrogate."""
    if isinstance(value, reference.Number):
        return value.lstrip("-") not in ("NaN", "Infinity")
    if isinstance(value, str):
        return not any(char == "\0" or "\ud800" <= char <= "\udfff" for char in value)
    if isinstance(value, dict):
        return all(map(_is_standard, (*value, *value.values())))
    return all(map(_is_standard, value)) if isinstance(value, list) else True


def _keep_fitting(texts: pa.Array, is_doubtful: Flags, fits: Callable[[str], bool]) -> pa.Array:
    """Test the doubtful texts one by one, and replace those that do not fit with null."""
    return arrays.update(texts, is_doubtful, lambda own: arrays.each(own, lambda text: text if fits(text) else None))


def _limit_strings(column: Column, strings: pa.Array, target: Target) -> pa.Array:
    data, offsets = arrays.text_bytes(strings)
    if not data.all():
        cause = "the text holds the character U+0000, which the table cannot store. Remove it in a step."
        raise BadRows(arrays.rows_containing(data == 0, offsets), column.name, cause)
    if target.is_padded:
        strings = pc.ascii_rtrim(strings, " ")
    if target.max_length is not None:
        strings = arrays.keep(strings, ~arrays.to_flags(pc.greater(pc.utf8_length(strings), target.max_length)))
    if target.symbols is not None:
        strings = arrays.keep(strings, arrays.to_flags(pc.is_in(strings, pa.array(target.symbols, pa.string()))))
    return strings


def _limit_times(values: pa.Array, target: Target) -> pa.Array:
    """Replace with null the times and intervals that are finer, earlier or later than the target allows."""
    step = 10 ** (6 - target.time_digits)
    if pa.types.is_interval(target.type):
        nanoseconds = np.frombuffer(values.buffers()[1] or b"", np.int64)[1::2][values.offset :][: len(values)]
        return arrays.keep(values, nanoseconds % (step * 1000) == 0)
    if not iso.time_kind(target.type):
        return values
    ticks = iso.read_ticks(values)
    fits = ticks % step == 0
    if target.min_ticks is not None:
        fits &= ticks >= target.min_ticks
    if target.max_ticks is not None:
        fits &= ticks <= target.max_ticks
    return arrays.keep(values, fits | (np.abs(ticks) == iso.infinity_of(target.type)))
