"""Render typed Arrow arrays as canonical text."""

import base64
from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Transform
from airflow_provider_megadiff.values.json import canonical, documents, reference
from airflow_provider_megadiff.values.nested import items_of, to_plain
from airflow_provider_megadiff.values.paths import Segment, Wildcard
from airflow_provider_megadiff.values.schema import Column, ColumnKind
from airflow_provider_megadiff.values.time import iso
from airflow_provider_megadiff.values.types import is_binary, is_list
from airflow_provider_megadiff.values.uuids import format_uuids


def column_texts(column: Column, array: pa.Array) -> pa.Array:
    """Return the canonical text of a column of any kind. An untyped cell counts as a string."""
    return array if column.kind is ColumnKind.DOCUMENT else documents.nulls_as_absent(render(array))


def render(array: pa.Array) -> pa.Array:
    """Return the canonical text of each value. Null stays null."""
    if isinstance(array.type, pa.JsonType):
        return _render_json(array.storage.cast(pa.string()))
    array = to_plain(array)
    if pa.types.is_union(array.type):
        return render_union(array, render)
    if pa.types.is_nested(array.type):
        return render_nested(array, lambda _, members: _render_members(members))
    if pa.types.is_floating(array.type):
        return _render_floats(array)
    if pa.types.is_decimal(array.type):
        return canonical.numbers(array.cast(pa.string()))
    if pa.types.is_integer(array.type) or pa.types.is_boolean(array.type) or pa.types.is_null(array.type):
        return array.cast(pa.string())
    return canonical.quote(_string_contents(array))


def _render_json(strings: pa.Array) -> pa.Array:
    texts = canonical.read_json(strings)
    if texts.null_count > strings.null_count:
        raise DataError("a column of type JSON holds text that is not JSON")
    return texts


def _string_contents(array: pa.Array) -> pa.Array:
    """Format the values that JSON holds as strings, without their quotes."""
    if pa.types.is_string(array.type):
        return array
    if iso.time_kind(array.type):
        return iso.format_times(array)
    if isinstance(array.type, pa.UuidType):
        return format_uuids(array)
    if is_binary(array.type):
        return arrays.each(array, base64.b64encode)
    if pa.types.is_duration(array.type):
        per_tick = 10 ** (9 - iso.UNIT_DIGITS[array.type.unit])
        return arrays.each(array.view(pa.int64()), lambda ticks: _format_interval((0, 0, ticks * per_tick)))
    if array.type == pa.month_day_nano_interval():
        return arrays.each(array, _format_interval)
    raise DataError(f"the Arrow type {array.type} has no canonical text")


def _format_interval(value: tuple[int, int, int]) -> str:
    months, days, nanoseconds = value
    return f"P{months}M{days}DT{reference.number(f'{nanoseconds}e-9')}S"


def _render_floats(array: pa.Array) -> pa.Array:
    values = array.to_numpy(zero_copy_only=False)
    # From here on, whole floats are further apart than 1, and their shortest decimal is not their exact value.
    usual = np.abs(values) <= 2.0 ** (np.finfo(values.dtype).nmant + 1)
    texts = canonical.numbers(arrays.keep(array, usual).cast(pa.string()))
    rest = ~usual & arrays.present(array)
    slow = arrays.each(array.filter(rest), partial(reference.binary_float, bits=array.type.bit_width))
    return arrays.put(texts, rest, slow)


def _render_members(array: pa.Array) -> pa.Array:
    return render(array).fill_null("null")


def render_nested(array: pa.Array, render_members: Callable[[Segment, pa.Array], pa.Array]) -> pa.Array:
    """Return the canonical text of structs, lists or maps.

    Args:
        array: The structs, lists or maps. Null stays null.
        render_members: Receives a path segment and the members there, and returns their canonical text. Where it
            returns null, a struct's field is left out.
    """
    valid = arrays.present(array)
    array = arrays.select(array, valid)
    if pa.types.is_struct(array.type):
        # Not `flatten`, which aborts the process on a union.
        fields = {name: render_members(name, array.field(index)) for index, name in enumerate(array.type.names)}
        return arrays.spread(documents.objects(fields, len(array)), valid)
    offsets, items = items_of(array)
    parents = np.repeat(np.arange(len(array)), np.diff(offsets))
    if is_list(array.type):
        members = documents.Members(len(array), parents, render_members(Wildcard.ITEM, items))
    else:
        keys, values = _render_members(items.field(0)), render_members(Wildcard.KEY, items.field(1))
        keys = arrays.update(keys, documents.json_types(keys) != documents.JsonType.STRING, canonical.quote)
        members = canonical.sort_by_key(documents.Members(len(array), parents, values, keys))
    return arrays.spread(members.join(), valid)


def render_union(array: pa.Array, render_branch: Transform) -> pa.Array:
    """Return the canonical text of a union, from the text that `render_branch` gives for each branch."""
    array = pa.concat_arrays([array])  # the accessors below ignore the offset of a slice
    branches = [render_branch(array.field(index)) for index in range(array.type.num_fields)]
    branch = pc.index_in(array.type_codes, pa.array(array.type.type_codes, pa.int8())).to_numpy()
    starts = arrays.offsets_of(np.array([len(texts) for texts in branches]))
    rows = array.offsets.to_numpy() if array.type.mode == "dense" else np.arange(len(array))
    return pa.concat_arrays(branches).take(starts[branch] + rows)
