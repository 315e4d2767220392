"""Convert a pandas frame to an Arrow table without changing any value.

Arrow gives a column of Python objects the type of its first values, and forces the rest into it: a time loses its
hours beside a date, and True becomes 1.0. So such a column is converted back and checked. If that fails, it is read
as documents, in which each value keeps its own type.
"""

from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.formats.pandas.metadata import UNNAMED_INDEX
from airflow_provider_megadiff.spec.limits import MAX_DEPTH
from airflow_provider_megadiff.values.json import reference
from airflow_provider_megadiff.values.json.from_arrow import render
from airflow_provider_megadiff.values.json.reference import Value

_CONVERSION_ERRORS = (pa.ArrowException, ArithmeticError, TypeError, ValueError)
_LISTS = (list, tuple, np.ndarray)


def frame_to_table(frame: pd.DataFrame, label: str) -> pa.Table:
    """Convert the columns of a frame, and then the levels of its index that hold values."""
    columns = [(str(name), values) for name, values in frame.items()]
    for number, name in enumerate(frame.index.names):
        level = pd.Series(frame.index.get_level_values(number), index=frame.index)
        if name is None and frame.index.nlevels == 1 and (pd.api.types.is_integer_dtype(level) or frame.empty):
            continue  # row numbers
        if not any(other == str(name) and values.equals(level) for other, values in columns):
            columns.append((UNNAMED_INDEX.format(number) if name is None else str(name), level))
    return pa.table([_convert(values, name, label) for name, values in columns], [name for name, _ in columns])


def _convert(values: pd.Series, name: str, label: str) -> pa.Array:
    try:
        if isinstance(values.dtype, pd.CategoricalDtype):
            codes = values.cat.codes.to_numpy()
            return _convert(pd.Series(values.cat.categories), name, label).take(pa.array(codes, mask=codes < 0))
        if values.dtype != object or pd.api.types.infer_dtype(values) in ("string", "bytes", "boolean", "empty"):
            return pa.array(values)
        with suppress(*_CONVERSION_ERRORS):
            return _convert_exactly(values.to_list())
        texts = [reference.dump(_as_document(value, 0)) for value in values]
        return pa.ExtensionArray.from_storage(pa.json_(), pa.array(texts, pa.string()))
    except (*_CONVERSION_ERRORS, RecursionError):
        raise DataError(
            f"The column {name!r} of the {label} holds values that cannot be read exactly, such as sets, objects of "
            "other classes, or bytes among other values. Give the column one type, as with astype."
        ) from None


def _convert_exactly(values: list[Any]) -> pa.Array:
    """Convert Python values to Arrow, and raise `ValueError` if that changes one."""
    array = pa.array(values, from_pandas=True)
    if not all(map(_is_same, values, array.to_pylist())):
        raise ValueError("the conversion changed a value")
    return array


def _is_same(original: Any, converted: Any) -> bool:
    if converted is None:
        return _is_null(original)
    if isinstance(converted, list):
        return isinstance(original, _LISTS) and all(map(_is_same, original, converted))
    if isinstance(converted, dict):
        same_fields = isinstance(original, Mapping) and original.keys() == converted.keys()
        return same_fields and all(_is_same(original[name], value) for name, value in converted.items())
    return isinstance(original, bool | np.bool_) == isinstance(converted, bool) and bool(original == converted)


def _is_null(value: object) -> bool:
    return not isinstance(value, _LISTS) and bool(pd.isna(value))


def _as_document(value: Any, depth: int) -> Value:
    if depth > MAX_DEPTH:
        raise reference.depth_error()
    if _is_null(value):
        return None
    if isinstance(value, _LISTS):
        return [_as_document(item, depth + 1) for item in value]
    if isinstance(value, Mapping) and all(isinstance(name, str) for name in value):
        return {name: _as_document(member, depth + 1) for name, member in value.items()}
    return _as_scalar(value)


def _as_scalar(value: Any) -> Value:
    if isinstance(value, bool | str):
        return value
    if isinstance(value, int | Decimal):
        return reference.number(str(Decimal(value)))
    if isinstance(value, float):
        return reference.binary_float(value)
    if isinstance(value, bytes | bytearray | memoryview):
        raise TypeError("in a document, bytes would equal their base64 text")
    has_nanoseconds = isinstance(value, pd.Timestamp | pd.Timedelta) and value.unit == "ns"
    array = pa.array(pd.Series([value])) if has_nanoseconds else _convert_exactly([value])
    return reference.parse(render(array)[0].as_py())
