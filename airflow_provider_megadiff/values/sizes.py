"""Measure the bytes that values take once they are decoded, which may be far more than their arrays hold."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.values.arrays import Indices
from airflow_provider_megadiff.values.nested import child_arrays

VALUE_BYTES = 8
"""What every value counts, beside its content. Even a boolean or a null takes about that much as text."""

_TEXT_IDS = frozenset(text.id for text in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()))
_VIEW_IDS = frozenset(view.id for view in (pa.string_view(), pa.binary_view()))
_LIST_ARRAYS = (pa.ListArray, pa.LargeListArray, pa.ListViewArray, pa.LargeListViewArray)


def is_stored_whole(data_type: pa.DataType) -> bool:
    """Tell whether an array's buffers show its size: it is not nested, and stores a value again for each row."""
    return not (data_type.num_fields or data_type.id in _VIEW_IDS or isinstance(data_type, pa.DictionaryType))


def measure_rows(columns: Iterable[pa.Array], rows: int) -> Indices:
    """Measure each row of some columns."""
    sizes, fixed = np.zeros(rows, np.int64), 0
    for column in columns:
        if isinstance(own := _measure(column), int):
            fixed += own
        else:
            sizes += own
    return sizes + fixed


def count_members(values: pa.Array) -> int:
    """Estimate how many members all the lists and maps have, at any depth. In JSON text, each comma counts as one."""
    if isinstance(values, pa.ExtensionArray):
        return count_members(values.storage)
    if isinstance(values, pa.StringArray):
        containers = values.filter(pc.match_substring_regex(values, r"^\s*[\[{]"))
        return int(pc.sum(pc.count_substring(containers, ","), min_count=0).as_py())
    if not isinstance(values, pa.StructArray | pa.ListArray):
        return 0
    return sum(len(child) + count_members(child) for child in child_arrays(values))


def _measure(values: pa.Array) -> Indices | int:
    """Measure each value, or give one number if the type fixes their size."""
    if values.type.id in _TEXT_IDS:
        is_empty = values.null_count == len(values)
        return VALUE_BYTES if is_empty else VALUE_BYTES + _to_numbers(pc.binary_length(values))
    if values.type.id in _VIEW_IDS and len(values):  # a view is four integers, of which the first is its length
        views = np.frombuffer(values.buffers()[1], np.int32, 4 * len(values), 16 * values.offset)
        return VALUE_BYTES + np.where(values.is_valid(), views[::4], 0)
    if isinstance(values, pa.ExtensionArray):
        return _measure(values.storage)
    if values.type.num_fields or isinstance(values, pa.DictionaryArray):
        return _measure_container(values) if len(values) else VALUE_BYTES
    return max(VALUE_BYTES, values.type.byte_width) if pa.types.is_fixed_size_binary(values.type) else VALUE_BYTES


def _measure_container(values: pa.Array) -> Indices | int:
    if isinstance(values, pa.DictionaryArray):
        return _measure_each(values.dictionary)[_to_numbers(values.indices)] if len(values.dictionary) else VALUE_BYTES
    if isinstance(values, pa.RunEndEncodedArray):
        runs: Indices = np.searchsorted(values.run_ends.to_numpy(), values.offset + np.arange(len(values)), "right")
        return _measure_each(values.values).take(runs)
    if isinstance(values, pa.StructArray):
        return VALUE_BYTES + measure_rows(map(values.field, range(values.type.num_fields)), len(values))
    if isinstance(values, pa.FixedSizeListArray):
        starts = (values.offset + np.arange(len(values) + 1)) * values.type.list_size
        return _measure_lists(values.values, starts[:-1], starts[1:])
    if isinstance(values, _LIST_ARRAYS):  # maps too
        starts = values.offsets.to_numpy()
        ends = starts[1:] if len(starts) > len(values) else starts + values.sizes.to_numpy()
        return _measure_lists(values.values, starts[: len(values)], ends)
    return VALUE_BYTES + int(values.nbytes) // len(values)  # a union


def _measure_lists(items: pa.Array, starts: Indices, ends: Indices) -> Indices:
    first = int(starts.min())
    sizes = _measure(items[first : ends.max()])
    if isinstance(sizes, int):
        return VALUE_BYTES + (ends - starts).astype(np.int64) * sizes
    before = np.concatenate([[0], np.cumsum(sizes)])
    found: Indices = VALUE_BYTES + before[ends - first] - before[starts - first]
    return found


def _measure_each(values: pa.Array) -> Indices:
    return measure_rows([values], len(values))


def _to_numbers(integers: pa.Array) -> Indices:
    numbers: Indices = (integers.fill_null(0) if integers.null_count else integers).to_numpy()
    return numbers
