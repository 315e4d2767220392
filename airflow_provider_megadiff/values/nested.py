"""Take nested Arrow arrays apart, and rebuild them with other children."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import offsets_of
from airflow_provider_megadiff.values.types import is_list, plain_type

Replace = Callable[[tuple[str, ...], pa.Array], pa.Array | None]
"""Receives an array and the names of the fields that lead to it. Returns its replacement, or None to look inside it."""


def replace_arrays(batch: pa.RecordBatch, replace: Replace) -> pa.RecordBatch:
    """Offer every array of a batch to `replace`, outermost first. A replacement may have another type."""
    columns = [
        _replace_inside((name,), column, replace) for name, column in zip(batch.schema.names, batch, strict=True)
    ]
    fields = [field.with_type(column.type) for field, column in zip(batch.schema, columns, strict=True)]
    return pa.record_batch(columns, pa.schema(fields, batch.schema.metadata))


def empty_batch(schema: pa.Schema) -> pa.RecordBatch:
    """Make a batch without rows, to learn what a transformation does to the schema."""
    return pa.record_batch([pa.nulls(0, field.type) for field in schema], schema)


def _replace_inside(names: tuple[str, ...], array: pa.Array, replace: Replace) -> pa.Array:
    replacement = replace(names, array)
    if replacement is not None:
        return replacement
    if is_list(array.type):
        paths = [names]
    elif pa.types.is_map(array.type):
        paths = [(*names, array.type.key_field.name), (*names, array.type.item_field.name)]
    elif pa.types.is_struct(array.type) and array.type.num_fields:
        paths = [(*names, name) for name in array.type.names]
    else:
        return array
    children = zip(paths, child_arrays(array), strict=True)
    return with_children(array, [_replace_inside(path, child, replace) for path, child in children])


def child_arrays(array: pa.Array) -> list[pa.Array]:
    """Return the fields of structs, the items of lists, or the keys and the values of maps.

    Whatever Arrow holds under a null is left out, or for a struct made null. A struct must not contain a union.
    """
    if pa.types.is_struct(array.type):
        return list(array.flatten())
    lists = _as_lists(array)
    # Where there are no items, `flatten` builds an empty array, which it cannot do for a nested UUID.
    items = lists.flatten() if pc.max(lists.value_lengths()).as_py() else lists.values[:0]
    return [items.field(0), items.field(1)] if pa.types.is_map(array.type) else [items]


def with_children(array: pa.Array, children: list[pa.Array], to: pa.DataType | None = None) -> pa.Array:
    """Rebuild structs, lists or maps with replacements for their `child_arrays`. Nulls and lengths stay the same.

    Use this in place of Arrow's nested cast, which mixes up the rows of list views and corrupts lists of nulls.

    Args:
        array: The structs, lists or maps.
        children: The new children. Those of a struct pair with the fields of `to` by position.
        to: The type of the result. By default it follows from the children.
    """
    nulls = array.is_null() if array.null_count or not children else None  # it also gives the length
    if pa.types.is_struct(array.type):
        if to is None:
            return pa.StructArray.from_arrays(children, array.type.names, mask=nulls)
        return pa.StructArray.from_arrays(children, type=to, mask=nulls)
    offsets = offsets_of(_as_lists(array).value_lengths().fill_null(0).to_numpy())
    array_class = pa.MapArray if pa.types.is_map(array.type) else pa.ListArray
    return array_class.from_arrays(offsets, *children, to, mask=nulls)


def _as_lists(array: pa.Array) -> pa.Array:
    """View maps as lists of entries, for which Arrow has more kernels."""
    if not pa.types.is_map(array.type):
        return array
    return pa.ListArray.from_buffers(
        pa.list_(array.type.field(0)), len(array), array.buffers()[:2], offset=array.offset, children=[array.values]
    )


def items_of(containers: pa.Array) -> tuple[arrays.Indices, pa.Array]:
    """Return the offsets of lists or maps, counted from 0, and the items or entries that they point into."""
    offsets = containers.offsets.to_numpy() if len(containers) else np.zeros(1, np.int32)
    return offsets - offsets[0], containers.values[offsets[0] : offsets[-1]]


def to_plain(array: pa.Array, to: pa.DataType | None = None) -> pa.Array:
    """Convert an array to its plain type, or to a wider type that `union_types` returned."""
    to = plain_type(array.type) if to is None else to
    if array.type == to:
        return array
    if array.type == pa.null():
        return pa.nulls(len(array), to)
    if isinstance(array, pa.RunEndEncodedArray):
        return to_plain(pc.run_end_decode(array), to)
    if isinstance(array, pa.DictionaryArray):
        return to_plain(array.dictionary, to).take(array.indices)
    if isinstance(array, pa.ExtensionArray) and pa.types.is_nested(to):
        return to_plain(array.storage, to)
    return _nested_to_plain(array, to) if pa.types.is_nested(to) else array.cast(to)


def _nested_to_plain(array: pa.Array, to: pa.DataType) -> pa.Array:
    if pa.types.is_struct(to):
        # Fields pair by name. Not `child_arrays`, since Arrow aborts the process when it flattens a union.
        fields = {field.name: array.field(index) for index, field in enumerate(array.type)}
        children = [fields.get(field.name, pa.nulls(len(array))) for field in to]
    else:
        children = child_arrays(array)
    return with_children(array, list(map(to_plain, children, child_types(to))), to)


def child_types(data_type: pa.DataType) -> list[pa.DataType]:
    """Return the types of the `child_arrays` of a struct, list or map type."""
    if pa.types.is_map(data_type):
        return [data_type.key_type, data_type.item_type]
    return [data_type.field(index).type for index in range(data_type.num_fields)]
