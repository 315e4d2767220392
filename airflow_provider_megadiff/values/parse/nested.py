"""Parse canonical text as a typed array, at any depth. This reverses `render`."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Flags
from airflow_provider_megadiff.values.json import canonical, reference
from airflow_provider_megadiff.values.json.documents import JsonType, Members, json_types, split
from airflow_provider_megadiff.values.parse import parse_scalars
from airflow_provider_megadiff.values.types import is_list

ReadScalars = Callable[[pa.Array, pa.DataType], pa.Array]


def from_texts(texts: pa.Array, to: pa.DataType, read: ReadScalars = parse_scalars) -> tuple[pa.Array, Flags]:
    """Parse canonical text as a plain type.

    Args:
        texts: Canonical text.
        to: The type. Where it is JSON, the value stays text. A map with a key that a struct lacks does not fit.
        read: Converts the content of scalars to their type, so by default the string "5" fits an integer.

    Returns:
        The values, and a mask of the rows in which something does not fit the type.
    """
    if isinstance(to, pa.JsonType):
        return to.wrap_array(texts), np.zeros(len(texts), np.bool_)
    types = json_types(texts)
    has_value = types > JsonType.NULL
    if not pa.types.is_nested(to):
        values = read(canonical.content(arrays.keep(texts, has_value & (types < JsonType.LIST))), to)
        return values, has_value & ~arrays.present(values)
    expected = JsonType.LIST if is_list(to) else JsonType.MAP
    is_container = types == expected
    members = split(arrays.select(texts, is_container), expected)
    parse = _parse_structs if pa.types.is_struct(to) else _parse_lists if is_list(to) else _parse_maps
    values, invalid_containers = parse(members, to, read)
    invalid = has_value & ~is_container
    invalid[is_container] = invalid_containers
    return arrays.spread(values, is_container), invalid


def _parse_structs(members: Members, to: pa.DataType, read: ReadScalars) -> tuple[pa.Array, Flags]:
    keys = pa.array([reference.string(field.name) for field in to], pa.string())
    targets = pc.index_in(members.keys, keys).fill_null(-1).to_numpy()
    invalid = _containers_with(members, targets < 0)
    fields = []
    for field, texts in zip(to, members.to_columns(targets, to.num_fields), strict=True):
        values, invalid_values = from_texts(texts, field.type, read)
        fields.append(values)
        invalid |= invalid_values
    return pa.Array.from_buffers(to, members.containers, [None], children=fields), invalid


def _parse_lists(members: Members, to: pa.DataType, read: ReadScalars) -> tuple[pa.Array, Flags]:
    items, invalid = from_texts(members.values, to.value_type, read)
    return pa.ListArray.from_arrays(members.offsets, items, to), _containers_with(members, invalid)


def _parse_maps(members: Members, to: pa.DataType, read: ReadScalars) -> tuple[pa.Array, Flags]:
    keys, invalid_keys = from_texts(members.keys, to.key_type, read)
    items, invalid_items = from_texts(members.values, to.item_type, read)
    kept = ~invalid_keys  # Arrow allows no null key
    offsets = members.offsets if kept.all() else members.take(np.flatnonzero(kept)).offsets
    maps = pa.MapArray.from_arrays(offsets, arrays.select(keys, kept), arrays.select(items, kept), to)
    return maps, _containers_with(members, invalid_keys | invalid_items)


def _containers_with(members: Members, marked: Flags) -> Flags:
    """Return a mask of the containers that have a marked member."""
    found = np.zeros(members.containers, np.bool_)
    found[members.parents[marked]] = True
    return found
