"""Canonical text as typed arrays: the inverse of `render`."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Flags
from airflow_provider_megadiff.values.json import canonical, reference
from airflow_provider_megadiff.values.json.documents import JsonType, json_types, split
from airflow_provider_megadiff.values.parse import parse_scalars
from airflow_provider_megadiff.values.types import is_list

ReadScalars = Callable[[pa.Array, pa.DataType], pa.Array]


def from_texts(texts: pa.Array, to: pa.DataType, read: ReadScalars = parse_scalars) -> tuple[pa.Array, Flags]:
    """The values in a plain type, and the rows in which something does not fit it.

    `read` turns the content of scalars into their type, so the string "5" fits an integer. A struct refuses a
    field that it lacks.
    """
    types = json_types(texts)
    given = types > JsonType.NULL
    if not pa.types.is_nested(to):
        values = read(canonical.content(arrays.keep(texts, given & (types < JsonType.LIST))), to)
        return values, given & ~arrays.present(values)
    expected = JsonType.LIST if is_list(to) else JsonType.MAP
    fits = types == expected
    members = split(arrays.select(texts, fits), expected)
    wrong = np.zeros(members.containers, np.bool_)
    if pa.types.is_struct(to):
        fields = [from_texts(members.child(field.name), field.type, read) for field in to]
        for _, misfits in fields:
            wrong |= misfits
        known = pa.array([reference.string(field.name) for field in to], pa.string())
        misfits = ~arrays.to_flags(pc.is_in(members.keys, known))
        values = pa.Array.from_buffers(to, members.containers, [None], children=[field for field, _ in fields])
    elif is_list(to):
        items, misfits = from_texts(members.values, to.value_type, read)
        values = pa.ListArray.from_arrays(members.offsets, items, to)
    else:
        keys, lost = from_texts(members.keys, to.key_type, read)
        items, misfits = from_texts(members.values, to.item_type, read)
        misfits |= lost
        offsets = members.take(np.flatnonzero(~lost)).offsets if lost.any() else members.offsets
        values = pa.MapArray.from_arrays(offsets, arrays.select(keys, ~lost), arrays.select(items, ~lost), to)
    wrong[members.parents[misfits]] = True
    refused = given & ~fits
    refused[fits] = wrong
    return arrays.spread(values, fits), refused
