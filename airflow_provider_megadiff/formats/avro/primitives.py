"""Encode Avro's scalar types, a whole array at a time. A null gives a null piece."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.formats.avro.nodes import Node
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Bytes, Flags, Indices
from airflow_provider_megadiff.values.time import iso
from airflow_provider_megadiff.values.uuids import format_uuids

Pieces = list[pa.Array]

_VIEW = np.dtype([("size", "<i4"), ("head", "<u8"), ("tail", "<u4")])
"""How Arrow lays out a binary view of up to 12 bytes."""
_MORE_BITS = np.array([0, *(0x8080808080808080 & (2 ** (8 * size) - 1) for size in range(10))], np.uint64)
"""By the size of a varint: the top bit of each byte that another follows."""


def repeat_bytes(data: bytes, where: Flags) -> pa.Array:
    """Return `data` in the rows where `where` is true, and null in the others."""
    return arrays.keep(pa.repeat(data, len(where)), where)


def encode_varints(numbers: Indices) -> pa.Array:
    """Encode integers as zigzag varints."""
    signed = numbers.astype(np.int64, copy=False)
    zigzag = (signed << 1 ^ signed >> 63).view(np.uint64)
    max_bytes = (int(zigzag.max(initial=0)).bit_length() + 6) // 7
    if max_bytes <= 1:
        return _from_matrix(zigzag.astype(np.uint8)[:, None])
    sizes = np.ones(len(zigzag), np.uint8)
    for size in range(1, max_bytes):
        sizes += zigzag >= 2 ** (7 * size)
    head = (zigzag & 0x000000000FFFFFFF) | (zigzag << 4 & 0x0FFFFFFF00000000)
    head = (head & 0x00003FFF00003FFF) | (head << 2 & 0x3FFF00003FFF0000)
    head = (head & 0x007F007F007F007F) | (head << 1 & 0x7F007F007F007F00)
    views = np.zeros(len(zigzag), _VIEW)
    views["size"], views["head"] = sizes, head | _MORE_BITS.take(sizes)
    if max_bytes > 8:  # the 64th bit is both the ninth byte's top bit and the tenth byte
        views["tail"] = zigzag >> 56 | zigzag >> 63 << 8
    buffers = [None, pa.py_buffer(views.view(np.uint8))]
    return pa.Array.from_buffers(pa.binary_view(), len(views), buffers).cast(pa.binary())


def encode_scalars(node: Node, values: pa.Array) -> Pieces:
    """Encode values that already have the node's Arrow type."""
    if node.kind == "enum":
        values = pc.index_in(values, pa.array(node.names, pa.string()))
    present = arrays.present(values)
    return [arrays.spread(piece, present) for piece in _encode_non_null(node, arrays.select(values, present))]


def _encode_non_null(node: Node, values: pa.Array) -> Pieces:
    if not len(values):
        return [pa.array([], pa.binary())]
    match node.kind:
        case "int" | "long" | "enum":
            return [encode_varints(values.view(iso.storage_type(values.type)).to_numpy())]
        case "boolean":
            return [_from_matrix(arrays.to_flags(values).view(np.uint8)[:, None])]
        case "float" | "double":
            return [_from_matrix(_to_matrix(values))]
    if pa.types.is_decimal(node.type):
        values = _encode_decimals(values, node.width)
    elif isinstance(node.type, pa.UuidType) and node.kind == "string":
        values = format_uuids(values)
    values = values.cast(pa.binary())
    return [values] if node.kind == "fixed" else [encode_varints(pc.binary_length(values).to_numpy()), values]


def _to_matrix(values: pa.Array) -> Bytes:
    """View fixed-width values as a matrix with one row of bytes for each."""
    width = values.type.byte_width
    return np.frombuffer(values.buffers()[1], np.uint8, len(values) * width, values.offset * width).reshape(-1, width)


def _from_matrix(matrix: Bytes) -> pa.Array:
    offsets = np.arange(0, matrix.size + 1, matrix.shape[1], dtype=np.int32)
    return arrays.from_bytes(matrix.ravel(), offsets).view(pa.binary())


def _encode_decimals(values: pa.Array, width: int | None) -> pa.Array:
    """Encode decimals as big-endian two's complement, in `width` bytes or else in as few as possible."""
    little_endian = _to_matrix(values)
    signs = (little_endian[:, -1].view(np.int8) >> 7).view(np.uint8)
    if width is not None:
        padding = np.repeat(signs[:, None], max(width - little_endian.shape[1], 0), axis=1)
        return _from_matrix(np.hstack([padding, little_endian[:, :width][:, ::-1]]))
    max_bytes = (10**values.type.precision).bit_length() // 8 + 1
    sizes = np.ones(len(values), np.int32)
    for index in range(1, max_bytes):
        sizes[(little_endian[:, index] != signs) | ((little_endian[:, index - 1] ^ signs) > 127)] = index + 1
    ends = np.arange(1, len(values) + 1, dtype=np.int32) * max_bytes
    return arrays.slices(little_endian[:, :max_bytes][:, ::-1].ravel(), ends - sizes, ends).view(pa.binary())
