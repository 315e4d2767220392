"""Replace the arrays inside nested Arrow arrays."""

from collections.abc import Callable

import pyarrow as pa

from airflow_provider_megadiff.values.arrays import offsets_of
from airflow_provider_megadiff.values.types import is_list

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
