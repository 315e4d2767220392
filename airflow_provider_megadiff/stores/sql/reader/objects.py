"""Turn the Python objects that a DB-API cursor gives into Arrow.

`pa.array(values, type)` would turn 1.9 into 1, and a datetime into a date, with no error. So the class of every value
is checked first.
"""

import json
import sys
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from types import NoneType
from typing import Any, Self
from uuid import UUID

import numpy as np
import pyarrow as pa

from airflow_provider_megadiff.errors import DataError, MegadiffError
from airflow_provider_megadiff.runtime.batches import BATCH_BYTES
from airflow_provider_megadiff.stores.sql.reader.conditions import Family, SqlColumn
from airflow_provider_megadiff.stores.sql.reader.dialect import DialectColumn
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.json import canonical, reference
from airflow_provider_megadiff.values.json.from_arrow import render
from airflow_provider_megadiff.values.json.marks import mark_bytes, unmark
from airflow_provider_megadiff.values.schema import Column

_ARROW_TYPES = {
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    str: pa.string(),
    bytes: pa.binary(),
    bytearray: pa.binary(),
    memoryview: pa.binary(),
    date: pa.date32(),
    timedelta: pa.duration("us"),
    UUID: pa.uuid(),
}
"""The classes whose values all have one Arrow type, apart from an int that is too large."""
_FIRST_FETCH = 16
_FETCH_ROWS = 128
"""The most rows in one call of a cursor, so that a jump in their size is seen in time."""
_MAX_CELLS = 250_000
"""In one batch, which bounds the Python objects that are alive at once."""


class WrongTypeError(Exception):
    """A value is not of the type that its column was given."""

    def __init__(self, column: str) -> None:
        super().__init__(column)
        self.column = column


@dataclass(frozen=True)
class ObjectColumn(DialectColumn):
    """A column whose values arrive as Python objects.

    Attributes:
        type: The Arrow type, or None for canonical text, which holds values of any class.
        family: What conditions can test.
        declared: For canonical text, the type that sinks store it in.
        may_hold_bytes: For canonical text, whether some values may be bytes.
        keeps_marks: Whether those are told from the strings that have the same canonical text.
    """

    type: pa.DataType | None
    family: Family | None = None
    declared: pa.DataType | None = None
    may_hold_bytes: bool = False
    keeps_marks: bool = False

    @property
    def sql_column(self) -> SqlColumn:
        column = Column.document(self.name, self.declared) if self.type is None else Column(self.name, self.type)
        return SqlColumn(column, self.sql, self.family)

    def with_marks(self) -> Self:
        return replace(self, keeps_marks=True) if self.may_hold_bytes else self

    def decode(self, received: Iterator[pa.Array]) -> pa.Array:
        values = next(received)
        return unmark(values) if self.type is None and not self.keeps_marks else values

    def convert(self, values: Sequence[Any]) -> pa.Array:
        """Build the array that `decode` takes.

        Raises:
            WrongTypeError: A value does not have the column's type.
        """
        if self.type is None:
            return _render_objects(values)
        if find_types(values) - {self.type}:
            raise WrongTypeError(self.name)
        return _build_array(values, self.type)


def find_types(values: Sequence[Any]) -> set[pa.DataType | None]:
    """Find the Arrow types of the values that are not null. None stands for those that have only canonical text."""
    classes = set(map(type, values)) - {NoneType}
    if classes <= _ARROW_TYPES.keys() and not (int in classes and _has_huge_int(values, classes)):
        return {_ARROW_TYPES[kind] for kind in classes}
    return {_find_type(value) for value in values if value is not None}


def _has_huge_int(values: Sequence[Any], classes: set[type]) -> bool:
    numbers = list(filter(None, values)) if classes == {int} else [value for value in values if type(value) is int]
    return min(numbers, default=0) < -(2**63) or max(numbers, default=0) >= 2**63


def _find_type(value: Any) -> pa.DataType | None:
    if type(value) is datetime:
        return pa.timestamp("us", "UTC" if value.tzinfo else None)
    if type(value) is time:
        return None if value.tzinfo else pa.time64("us")
    if type(value) is int and not -(2**63) <= value < 2**63:
        return None
    return _ARROW_TYPES.get(type(value))


def _build_array(values: Sequence[Any], data_type: pa.DataType) -> pa.Array:
    if data_type == pa.uuid():
        return pa.array([value and value.bytes for value in values], pa.binary(16)).cast(data_type)
    return pa.array(values, data_type)


def _render_objects(values: Sequence[Any]) -> pa.Array:
    """Build the canonical text of values of any classes, one type at a time. Bytes are marked."""
    rows_by_type: dict[pa.DataType | None, list[int]] = {}
    rows_by_class: dict[type, list[int]] = {}
    for row, value in enumerate(values):
        rows_by_class.setdefault(type(value), []).append(row)
    rows_by_class.pop(NoneType, None)
    for rows in rows_by_class.values():
        data_type, *others = find_types([values[row] for row in rows])
        if not others:
            rows_by_type.setdefault(data_type, []).extend(rows)
            continue
        for row in rows:
            rows_by_type.setdefault(_find_type(values[row]), []).append(row)
    texts = pa.nulls(len(values), pa.string())
    for data_type, rows in rows_by_type.items():
        where = np.zeros(len(values), np.bool_)
        where[rows] = True
        texts = arrays.put(texts, where, _render_alike([values[row] for row in sorted(rows)], data_type))
    return texts


def _render_alike(values: Sequence[Any], data_type: pa.DataType | None) -> pa.Array:
    if data_type is None:
        return canonical.canonicalise(pa.array(map(_dump, values), pa.string()))
    texts = render(_build_array(values, data_type))
    return mark_bytes(texts) if data_type == pa.binary() else texts


def _dump(value: Any) -> str:
    """Write one value as JSON, with every digit."""
    if value is None or type(value) is bool:
        return json.dumps(value)
    if type(value) in (int, Decimal):
        return str(value)
    if type(value) is str:
        return reference.string(value)
    if type(value) is float:
        return str(reference.binary_float(value))
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_dump, value))}]"
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{reference.string(str(key))}:{_dump(inner)}" for key, inner in value.items()) + "}"
    data_type = _find_type(value)
    if data_type is not None:
        return str(render(_build_array([value], data_type))[0].as_py())
    if type(value) is time:
        return reference.string(value.isoformat())
    raise DataError(f"the driver gives a {type(value).__name__}, which has no exact form. Cast it in a 'query'")


def transpose(rows: Sequence[Any]) -> list[Sequence[Any]]:
    """Turn rows into columns. Some hooks can be set up to give each row as a dict."""
    if rows and isinstance(rows[0], Mapping):
        rows = [list(row.values()) for row in rows]
    return list(zip(*rows, strict=True))


def stream_objects(
    fetch: Callable[[int], Sequence[Any]], columns: Sequence[ObjectColumn], label: str
) -> Generator[pa.RecordBatch]:
    """Fetch a cursor's rows in batches of a bounded size.

    Args:
        fetch: The cursor's `fetchmany`.
        columns: The selected columns. If there are none, every cell is a number, and is given as its text.
        label: The source's name in messages.
    """
    size = _FIRST_FETCH
    while rows := _fetch_rows(fetch, size):
        cells = transpose(rows)
        if columns:
            converted = [_convert(column, values, label) for column, values in zip(columns, cells, strict=True)]
        else:
            converted = [_render_objects(values) for values in cells]
        batch = pa.record_batch(converted, [str(index) for index in range(len(converted))])
        yield batch
        fitting = BATCH_BYTES * len(rows) // max(batch.nbytes, 1)
        size = max(min(4 * size, fitting, _MAX_CELLS // len(cells)), 1)


def _fetch_rows(fetch: Callable[[int], Sequence[Any]], wanted: int) -> list[Any]:
    """Fetch this many rows, or fewer if they turn out large. To measure each row would double the time."""
    rows: list[Any] = []
    size = 0
    while len(rows) < wanted and size < 2 * BATCH_BYTES and (some := fetch(min(_FETCH_ROWS, wanted - len(rows)))):
        rows += some
        size += len(some) * sum(sys.getsizeof(cell) for (cell,) in transpose(some[-1:]))
    return rows


def _convert(column: ObjectColumn, values: Sequence[Any], label: str) -> pa.Array:
    try:
        return column.convert(values)
    except MegadiffError as error:
        raise type(error)(f"{label}, column {column.name!r}: {error}.") from None
