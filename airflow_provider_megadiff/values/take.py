"""Reorder the rows of a batch, which is what a comparison spends most of its time on."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Indices

_ENOUGH_ROWS = 8192
"""With fewer, looking at each column would cost more than it saves."""


def take_rows(batch: pa.RecordBatch, positions: Indices) -> pa.RecordBatch:
    """Return the rows at these positions, which are not checked: each must lie within the batch.

    Arrow copies strings one at a time. Those of a single length, such as ids, codes and digests, are copied as
    fixed-size values, which is several times faster. A column of nulls, such as the unparsed text that goes with each
    column of a clean CSV file, is not copied at all.
    """
    indices = pa.array(positions)
    if min(len(batch), len(positions)) < _ENOUGH_ROWS:
        return pc.take(batch, indices, boundscheck=False)
    return pa.RecordBatch.from_arrays([_take_values(column, indices) for column in batch.columns], schema=batch.schema)


def _take_values(values: pa.Array, indices: pa.Array) -> pa.Array:
    if values.type != pa.string() or 0 < values.null_count < len(values):
        return pc.take(values, indices, boundscheck=False)
    if values.null_count:
        return pa.nulls(len(indices), pa.string())
    data, offsets = arrays.text_bytes(values)
    width = int(offsets[1])
    if not 0 < width * len(indices) < 2**31 or len(data) != width * len(values) or (np.diff(offsets) != width).any():
        return pc.take(values, indices, boundscheck=False)
    fixed = pa.Array.from_buffers(pa.binary(width), len(values), [None, pa.py_buffer(data)])
    return pc.take(fixed, indices, boundscheck=False).cast(pa.binary()).view(pa.string())
