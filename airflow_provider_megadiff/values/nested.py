"""Replace the arrays inside nested Arrow arrays."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import offsets_of
from airflow_provider_megadiff.values.types import is_list, plain_type

Replace = Callable[[tuple[str, ...], pa.Array], pa.Array | None]
"""Gets an array and the names of the fields that lead to it. Returns its replacement, or None to look inside it."""


def replace_arrays(batch: pa.RecordBatch, replace: Replace) -> pa.RecordBatch:
    """Offer every array of a batch to `replace`, outermost first. A replacement may have another type."""
    columns = [_replace((name,), column, replace) for name, column in zip(batch.schema.names, batch, strict=True)]
    fields = [field.with_type(column.type) for field, column in zip(batch.schema, columns, strict=True)]
    return pa.record_batch(columns, pa.schema(fields, batch.schema.metadata))


def empty_batch(schema: pa.Schema) -> pa.RecordBatch:
    """Make a batch without rows, to learn what a change of batches does to their schema."""
    return pa.record_batch([pa.nulls(0, field.type) for field in schema], schema)


def _replace(names: tuple[str, ...], array: pa.Array, replace: Replace) -> pa.Array:
    replacement = replace(names, array)
    if replacement is not None:
        return replacement
    if pa.types.is_struct(array.type) and array.type.num_fields:
        fields = zip(array.type.names, array.flatten(), strict=True)
        children = [_replace((*names, name), child, replace) for name, child in fields]
        return pa.StructArray.from_arrays(children, array.type.names, mask=array.is_null())
    if pa.types.is_map(array.type):
        entries = _replace(names, array.cast(pa.list_(array.type.field(0))), replace)
        return pa.MapArray.from_arrays(entries.offsets, *entries.values.flatten(), mask=array.is_null())
    if is_list(array.type):
        offsets = offsets_of(array.value_lengths().fill_null(0).to_numpy())
        return pa.ListArray.from_arrays(offsets, _replace(names, array.flatten(), replace), mask=array.is_null())
    return array


def items_of(containers: pa.Array) -> tuple[arrays.Indices, pa.Array]:
    """The items of lists, or the entries of maps, and the offsets between them, from 0."""
    offsets = containers.offsets.to_numpy() if len(containers) else np.zeros(1, np.int32)
    return offsets - offsets[0], containers.values[offsets[0] : offsets[-1]]


def to_plain(array: pa.Array, to: pa.DataType | None = None) -> pa.Array:
    """The same values in their plain type, or in a wider one that `union_types` gave."""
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
    return _rebuilt(array, to) if pa.types.is_nested(to) else array.cast(to)


def _rebuilt(array: pa.Array, to: pa.DataType) -> pa.Array:
    """Arrow's own cast mixes up the rows of list views, and corrupts lists of nulls."""
    nulls = array.is_null()
    if pa.types.is_struct(to):
        given = {field.name: array.field(index) for index, field in enumerate(array.type)}
        fields = [to_plain(given.get(field.name, pa.nulls(len(array))), field.type) for field in to]
        return pa.StructArray.from_arrays(fields, type=to, mask=nulls)
    if pa.types.is_map(to):
        array = pa.ListArray.from_buffers(
            pa.list_(array.type.field(0)), len(array), array.buffers()[:2], offset=array.offset, children=[array.values]
        )
    offsets, items = offsets_of(array.value_lengths().fill_null(0).to_numpy()), array.flatten()
    if pa.types.is_map(to):
        keys, values = to_plain(items.field(0), to.key_type), to_plain(items.field(1), to.item_type)
        return pa.MapArray.from_arrays(offsets, keys, values, to, mask=nulls)
    return pa.ListArray.from_arrays(offsets, to_plain(items, to.value_type), to, mask=nulls)
