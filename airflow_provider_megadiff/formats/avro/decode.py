"""Decode blocks of Avro records into Arrow batches, a column at a time."""

import json
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import partial

import numpy as np
import pyarrow as pa

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.formats.avro.container import Block, damage_error
from airflow_provider_megadiff.formats.avro.nodes import Node, parse_schema, record_of
from airflow_provider_megadiff.formats.avro.varint import decode_long
from airflow_provider_megadiff.formats.avro.walk import Longs, Walker
from airflow_provider_megadiff.runtime.batches import BATCH_BYTES, BATCH_ROWS, Batches, cut_by_size
from airflow_provider_megadiff.spec.limits import MAX_DEPTH, MAX_NUMBER_LENGTH, MAX_RECORD_BYTES
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.json import canonical, reference
from airflow_provider_megadiff.values.json.unions import render_marked
from airflow_provider_megadiff.values.shredding import Shredding
from airflow_provider_megadiff.values.tables import batch_of
from airflow_provider_megadiff.values.time import iso
from airflow_provider_megadiff.values.type_names import format_type
from airflow_provider_megadiff.values.uuids import parse_uuids

_MAX_DECIMAL_BYTES = 1024  # Arrow's widest has 32, and the rest can only be padding
_LOW_BYTES = np.array([2 ** (8 * count) - 1 for count in range(9)], np.uint64)


def parse_row_schema(avro_schema: bytes) -> Node:
    """Parse a file's schema as the record of its rows. A schema that is not a record gives one column, `value`."""
    try:
        content = json.loads(avro_schema)
    except (ValueError, RecursionError):
        raise damage_error("its schema is not JSON") from None
    node = parse_schema(content)
    return node if node.kind == "record" else record_of({"value": node})


def decode_blocks(record: Node, blocks: Iterable[Block], *, mark_bytes: bool = False) -> Batches:
    """Decode blocks into batches whose columns are the record's fields, optionally marking bytes in JSON text."""
    pending: list[Block] = []
    rows = size = 0
    for block in blocks:
        pending.append(block)
        rows, size = rows + block.rows, size + len(block.data)
        if rows >= BATCH_ROWS or size >= 2 * BATCH_BYTES:
            yield from _decode_batches(record, pending, mark_bytes)
            pending, rows, size = [], 0, 0
    if rows:
        yield from _decode_batches(record, pending, mark_bytes)


def _decode_batches(record: Node, blocks: Sequence[Block], mark_bytes: bool) -> Batches:
    walker = Walker([block.data for block in blocks], mark_bytes=mark_bytes)
    try:
        starts, ends = walker.repeat(record, walker.bounds[:-1], np.array([block.rows for block in blocks], np.int64))
        if not np.array_equal(ends, walker.bounds[1:]):
            raise ValueError("bytes are left over, or missing")
        sizes = np.diff(starts, append=ends[-1])
        if sizes.max() > MAX_RECORD_BYTES:
            raise DataError(f"a record is larger than the limit of {MAX_RECORD_BYTES >> 20} MiB. Split such records.")
        # One block may hold many batches. A row counts for at least its share of one.
        for rows in cut_by_size(np.maximum(sizes, BATCH_BYTES // BATCH_ROWS), 3 * BATCH_BYTES):
            positions = starts[rows]
            yield batch_of(
                dict(zip(record.names, _decode_fields(walker, record, positions)[0], strict=True)), len(positions)
            )
    except (ValueError, IndexError, OverflowError):
        raise damage_error("a block does not hold what the schema says") from None
    except RecursionError:
        raise DataError(f"a value is nested deeper than the limit of {MAX_DEPTH} levels. Flatten it.") from None


def _decode_fields(walker: Walker, record: Node, positions: Longs) -> tuple[list[pa.Array], Longs]:
    fields = []
    for name, node in zip(record.names, record.children, strict=True):
        try:
            values, positions = _decode_values(walker, node, positions)
        except pa.ArrowInvalid:
            type_name = format_type(node.type)
            raise damage_error(f"the field {name!r} holds a value that is not a valid {type_name}") from None
        fields.append(values)
    return fields, positions


def _decode_values(walker: Walker, node: Node, positions: Longs) -> tuple[pa.Array, Longs]:
    """Decode the values that start at `positions`. Return them, and the positions after them."""
    if node.kind == "null" or not len(positions):
        return pa.nulls(len(positions), node.type), positions
    match node.kind:
        case "record":
            fields, ends = _decode_fields(walker, node, positions)
            return pa.Array.from_buffers(node.type, len(positions), [None], children=fields), ends
        case "array" | "map":
            counts, starts, ends = walker.items(node, positions)
            items, offsets = _decode_values(walker, node.children[0], starts)[0], arrays.offsets_of(counts)
            if node.kind == "array":
                return pa.ListArray.from_arrays(offsets, items, node.type), ends
            return pa.MapArray.from_arrays(offsets, *items.flatten(), node.type), ends
        case "union":
            return _decode_union(walker, node, positions)
        case "recursion":
            records, ends = _decode_values(walker, node.children[0], positions)
            return node.type.wrap_array(_to_json(walker, records)), ends
    return _decode_scalars(walker, node, positions)


def _decode_union(walker: Walker, union: Node, positions: Longs) -> tuple[pa.Array, Longs]:
    branches, positions = walker.sizes(positions)
    if branches.max() >= len(union.children):
        raise ValueError("no such branch")
    texts = pa.nulls(len(positions), pa.string())
    for index, branch in enumerate(union.children):
        if branch.kind != "null":
            lanes = branches == index
            selected = slice(None) if lanes.all() else lanes.nonzero()[0]
            values, positions[selected] = _decode_values(walker, branch, positions[selected])
            if union.optional:
                return arrays.spread(values, lanes), positions
            texts = arrays.put(texts, lanes, _to_json(walker, values))
    return union.type.wrap_array(texts), positions


def _to_json(walker: Walker, values: pa.Array) -> pa.Array:
    """Convert values to JSON text. Unlike `render`, this does not parse nested JSON text again."""
    if walker.mark_bytes:
        return render_marked(values, json_is_canonical=True)
    return Shredding(values.type).unshred(values)


def _decode_scalars(walker: Walker, node: Node, positions: Longs) -> tuple[pa.Array, Longs]:
    match node.kind:
        case "int" | "long":
            numbers, ends = walker.longs(positions)
            return pa.array(numbers).cast(iso.storage_type(node.type)).view(node.type), ends
        case "enum":
            indices, ends = walker.sizes(positions)
            return pa.array(node.names, pa.string()).take(indices), ends
        case "boolean":
            return pa.array([False, True]).take(walker.bytes[positions]), positions + 1
        case "float":
            return pa.array(walker.words[positions].astype(np.uint32).view(np.float32)), positions + 4
        case "double":
            return pa.array(walker.words[positions].view(np.float64)), positions + 8
    sizes, starts = walker.sizes(positions) if node.width is None else (np.full(len(positions), node.width), positions)
    ends = starts + sizes
    if pa.types.is_decimal(node.type):
        return _decode_decimals(walker, node.type, sizes, ends), ends
    return _from_bytes(node, arrays.slices(walker.bytes, starts, ends).view(pa.binary())), ends


def _from_bytes(node: Node, values: pa.Array) -> pa.Array:
    if node.is_wide_decimal:
        return node.type.wrap_array(arrays.each(values, partial(_decode_wide_decimal, node)))
    if pa.types.is_interval(node.type):
        return arrays.each(values, _decode_duration, node.type)
    if node.kind != "string":
        return values.cast(node.type if node.width is None else pa.binary(node.width)).cast(node.type)
    strings = values.cast(pa.string())
    if isinstance(node.type, pa.JsonType):
        texts = canonical.read_json(strings)
        if texts.null_count:
            raise pa.ArrowInvalid("invalid JSON")
        return node.type.wrap_array(texts)
    return _parse_uuids(strings) if isinstance(node.type, pa.UuidType) else strings


def _parse_uuids(strings: pa.Array) -> pa.Array:
    uuids = parse_uuids(strings)
    if uuids.null_count:
        raise pa.ArrowInvalid("invalid UUID")
    return uuids


def _decode_decimals(walker: Walker, data_type: pa.DataType, sizes: Longs, ends: Longs) -> pa.Array:
    """Decode decimals from big-endian two's complement with any amount of padding."""
    if sizes.max() > _MAX_DECIMAL_BYTES:
        raise pa.ArrowInvalid("too many digits")
    signs = np.where(sizes > 0, walker.bytes.take(ends - sizes).view(np.int8) >> 7, 0).astype(np.uint64)
    words = np.repeat(signs, data_type.byte_width // 8).reshape(len(signs), -1)
    lanes, index = np.arange(len(sizes)), 0
    while len(lanes := lanes[sizes[lanes] > 8 * index]):
        value_bits = _LOW_BYTES.take(sizes[lanes] - 8 * index, mode="clip")
        word = walker.words[ends[lanes] - 8 * (index + 1)].byteswap() & value_bits | signs[lanes] & ~value_bits
        if index < words.shape[1]:
            words[lanes, index] = word
        elif (word != signs[lanes]).any():
            raise pa.ArrowInvalid("too many digits")
        index += 1
    if (words[:, -1] >> 63 != signs >> 63).any():
        raise pa.ArrowInvalid("too many digits")
    decimals = pa.Array.from_buffers(data_type, len(words), [None, pa.py_buffer(words)])
    decimals.validate(full=True)
    return decimals


def _decode_wide_decimal(node: Node, data: bytes) -> str:
    scale = node.spec.get("scale", 0)
    if node.spec["logicalType"] == "big-decimal":
        size, start = decode_long(data, 0)
        data, scale = data[start : start + size], decode_long(data, start + size)[0]
    if len(data) > MAX_NUMBER_LENGTH // 2:
        raise DataError(f"a number is longer than the limit of {MAX_NUMBER_LENGTH:,} digits. Store it as a string.")
    return str(reference.number(f"{Decimal(int.from_bytes(data, signed=True))}e{-scale}"))


def _decode_duration(data: bytes) -> tuple[int, int, int]:
    months, days, milliseconds = np.frombuffer(data, "<u4").tolist()
    return months, days, milliseconds * 10**6
