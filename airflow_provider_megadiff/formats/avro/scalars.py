"""The bytes of Avro's scalars, for a whole array at a time. A null gives a null piece."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.formats.avro.nodes import Node
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Bytes, Flags, Indices
from airflow_provider_megadiff.values.time import iso

Pieces = list[pa.Array]

_VIEW = np.dtype([("size", "<i4"), ("head", "<u8"), ("tail", "<u4")])
"""How Arrow lays out a binary view of up to 12 bytes."""
_MORE_BITS = np.array([0, *(0x8080808080808080 & (2 ** (8 * size) - 1) for size in range(10))], np.uint64)
"""By the size of a varint: the top bit of each byte that another follows."""


def constant(data: bytes, where: Flags) -> pa.Array:
    return arrays.keep(pa.repeat(data, len(where)), where)


def varints(numbers: Indices) -> pa.Array:
    signed = numbers.astype(np.int64, copy=False)
    folded = (signed << 1 ^ signed >> 63).view(np.uint64)
    most = (int(folded.max(initial=0)).bit_length() + 6) // 7
    if most <= 1:
        return _rows(folded.astype(np.uint8)[:, None])
    sizes = np.ones(len(folded), np.uint8)
    for size in range(1, most):
        sizes += folded >= 2 ** (7 * size)
    head = (folded & 0x000000000FFFFFFF) | (folded << 4 & 0x0FFFFFFF00000000)
    head = (head & 0x00003FFF00003FFF) | (head << 2 & 0x3FFF00003FFF0000)
    head = (head & 0x007F007F007F007F) | (head << 1 & 0x7F007F007F007F00)
    views = np.zeros(len(folded), _VIEW)
    views["size"], views["head"] = sizes, head | _MORE_BITS.take(sizes)
    if most > 8:  # the 64th bit is both the ninth byte's top bit and the tenth byte
        views["tail"] = folded >> 56 | folded >> 63 << 8
    return pa.Array.from_buffers(pa.binary_view(), len(views), [None, pa.py_buffer(views.view(np.uint8))]).cast(
        pa.binary()
    )


def encode(node: Node, values: pa.Array) -> Pieces:
    """The values have the node's type."""
    if node.kind == "enum":
        values = pc.index_in(values, pa.array(node.names, pa.string()))
    given = arrays.present(values)
    return [arrays.spread(piece, given) for piece in _dense(node, arrays.select(values, given))]


def _dense(node: Node, values: pa.Array) -> Pieces:
    if not len(values):
        return [pa.array([], pa.binary())]
    match node.kind:
        case "int" | "long" | "enum":
            return [varints(values.view(iso.storage_of(values.type)).to_numpy())]
        case "boolean":
            return [_rows(arrays.to_flags(values).view(np.uint8)[:, None])]
        case "float" | "double":
            return [_rows(_matrix(values))]
    if pa.types.is_decimal(node.type):
        values = _decimals(values, node.width)
    elif isinstance(node.type, pa.UuidType) and node.kind == "string":
        digits = np.frombuffer(_matrix(values.storage).tobytes().hex().encode(), np.uint8).reshape(-1, 32)
        values = _rows(np.insert(digits, [8, 12, 16, 20], ord("-"), axis=1))
    values = values.cast(pa.binary())
    return [values] if node.kind == "fixed" else [varints(pc.binary_length(values).to_numpy()), values]


def _matrix(values: pa.Array) -> Bytes:
    """A row of bytes for each value of a fixed width."""
    width = values.type.byte_width
    return np.frombuffer(values.buffers()[1], np.uint8, len(values) * width, values.offset * width).reshape(-1, width)


def _rows(matrix: Bytes) -> pa.Array:
    offsets = np.arange(0, matrix.size + 1, matrix.shape[1], dtype=np.int32)
    return arrays.from_bytes(matrix.ravel(), offsets).view(pa.binary())


def _decimals(values: pa.Array, width: int | None) -> pa.Array:
    """Big-endian two's complement, in the given width or else the least."""
    little = _matrix(values)
    signs = (little[:, -1].view(np.int8) >> 7).view(np.uint8)
    if width is not None:
        padding = np.repeat(signs[:, None], max(width - little.shape[1], 0), axis=1)
        return _rows(np.hstack([padding, little[:, :width][:, ::-1]]))
    most = (10**values.type.precision).bit_length() // 8 + 1
    sizes = np.ones(len(values), np.int32)
    for index in range(1, most):
        sizes[(little[:, index] != signs) | ((little[:, index - 1] ^ signs) > 127)] = index + 1
    ends = np.arange(1, len(values) + 1, dtype=np.int32) * most
    return arrays.slices(little[:, :most][:, ::-1].ravel(), ends - sizes, ends).view(pa.binary())
