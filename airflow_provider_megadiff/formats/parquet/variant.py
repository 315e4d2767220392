"""Decode Parquet's VARIANT type as JSON documents.

Arrow gives a variant as a struct: `metadata` lists the field names, `value` is a binary encoding that refers to them,
and `typed_value`, if there is one, holds the parts that the writer shredded into ordinary columns.
"""

import struct
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import pyarrow as pa

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.spec.limits import MAX_DEPTH
from airflow_provider_megadiff.values.json import reference
from airflow_provider_megadiff.values.json.from_arrow import render
from airflow_provider_megadiff.values.json.reference import Value
from airflow_provider_megadiff.values.nested import replace_arrays
from airflow_provider_megadiff.values.time.reference import DAY_MICROSECONDS
from airflow_provider_megadiff.values.types import is_binary, plain_type

_PRIMITIVE, _SHORT_STRING, _OBJECT = 0, 1, 2
_VERSION = 1

# By the primitive type's number in the specification.
_CONSTANTS: dict[int, Value] = {0: None, 1: True, 2: False}
_INTEGER_BYTES = {3: 1, 4: 2, 5: 4, 6: 8}
_FLOAT_FORMATS = {7: "<d", 14: "<f"}
_DECIMAL_BYTES = {8: 4, 9: 8, 10: 16}
_BINARY, _STRING, _UUID = 15, 16, 20
_TIME_TYPES = {
    11: pa.date32(),
    12: pa.timestamp("us", "UTC"),
    13: pa.timestamp("us"),
    17: pa.time64("us"),
    18: pa.timestamp("ns", "UTC"),
    19: pa.timestamp("ns"),
}


def decode_variants(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Replace each variant, at any depth, with JSON text. Call it only for a file that declares variants."""
    return replace_arrays(batch, _decode_column)


def _decode_column(names: tuple[str, ...], array: pa.Array) -> pa.Array | None:
    if not _is_variant(array.type):
        return None
    rows = replace_arrays(pa.record_batch({"": array}), _render_shredded).column(0).to_pylist()
    try:
        texts = [row and reference.dump(_assemble(row, _read_field_names(row["metadata"]))) for row in rows]
    except (IndexError, KeyError, TypeError, ValueError, struct.error):
        raise DataError(f"the column {names[0]!r} holds a damaged VARIANT. Write the file again") from None
    return pa.ExtensionArray.from_storage(pa.json_(), pa.array(texts, pa.string()))


def _is_variant(data_type: pa.DataType) -> bool:
    """Tell a variant by its shape, since Arrow drops its annotation."""
    if not pa.types.is_struct(data_type):
        return False
    has_names = {"metadata"} < set(data_type.names) <= {"metadata", "value", "typed_value"}
    return has_names and all(is_binary(plain_type(own.type)) for own in data_type if own.name != "typed_value")


def _render_shredded(names: tuple[str, ...], array: pa.Array) -> pa.Array | None:
    return render(array) if names[-1] == "typed_value" and not pa.types.is_nested(array.type) else None


def _assemble(group: dict[str, Any], names: Sequence[str]) -> Value:
    """Join the shredded and the encoded parts of one value."""
    encoded, shredded = group.get("value"), group.get("typed_value")
    rest = None if encoded is None else _decode(memoryview(encoded), names, 0)
    if rest is not None and shredded is not None and not (isinstance(rest, dict) and isinstance(shredded, dict)):
        raise ValueError("only an object can be shredded in part")
    if isinstance(shredded, dict):
        fields = {name: _assemble(field, names) for name, field in shredded.items() if _is_present(field)}
        return rest | fields if isinstance(rest, dict) else fields
    if isinstance(shredded, list):
        return [_assemble(item or {}, names) for item in shredded]
    return rest if shredded is None else reference.parse(shredded)


def _is_present(group: dict[str, Any] | None) -> bool:
    return group is not None and any(part is not None for part in group.values())


def _read_field_names(metadata: bytes) -> list[str]:
    if metadata[0] & 15 != _VERSION:
        raise ValueError("another version of the encoding")
    data, width = memoryview(metadata), (metadata[0] >> 6) + 1
    (count,) = _read_unsigned(data[1:], width, 1)
    text = data[1 + width * (count + 2) :]
    offsets = _read_unsigned(data[1 + width :], width, count + 1)
    return [_take(text[start:], end - start).decode() for start, end in pairwise(offsets)]


def _decode(data: memoryview, names: Sequence[str], depth: int) -> Value:
    kind, header, body = data[0] & 3, data[0] >> 2, data[1:]
    if kind == _PRIMITIVE:
        return _decode_primitive(header, body)
    if kind == _SHORT_STRING:
        return _take(body, header).decode()
    if depth >= MAX_DEPTH:
        raise reference.depth_error()
    is_large = header & (16 if kind == _OBJECT else 4)
    count_width, offset_width = 4 if is_large else 1, (header & 3) + 1
    id_width = (header >> 2 & 3) + 1 if kind == _OBJECT else 0
    (count,) = _read_unsigned(body, count_width, 1)
    ids = body[count_width:]
    offsets = _read_unsigned(ids[count * id_width :], offset_width, count + 1)
    members = ids[count * id_width + (count + 1) * offset_width :]
    # Each member gets only its own bytes, so a small file cannot expand by reusing them.
    ends = dict(pairwise(sorted(offsets)))
    if len(ends) < count:
        raise ValueError("two members share their bytes")
    values = [_decode(members[start : ends[start]], names, depth + 1) for start in offsets[:-1]]
    if kind != _OBJECT:
        return values
    keys = [names[number] for number in _read_unsigned(ids, id_width, count)]
    if len(set(keys)) < count:
        raise ValueError("two members share their name")
    return dict(zip(keys, values, strict=True))


def _decode_primitive(kind: int, body: memoryview) -> Value:
    if kind in _CONSTANTS:
        return _CONSTANTS[kind]
    if kind in _INTEGER_BYTES:
        return reference.Number(_read_signed(body, _INTEGER_BYTES[kind]))
    if kind in _FLOAT_FORMATS:
        float_format = _FLOAT_FORMATS[kind]
        return reference.binary_float(struct.unpack_from(float_format, body)[0], 8 * struct.calcsize(float_format))
    if kind in _DECIMAL_BYTES:
        return reference.number(f"{_read_signed(body[1:], _DECIMAL_BYTES[kind])}e-{body[0]}")
    if kind in (_BINARY, _STRING):
        content = _take(body[4:], _read_unsigned(body, 4, 1)[0])
        return content.decode() if kind == _STRING else _as_text(content, pa.binary())
    if kind == _UUID:
        return _as_text(_take(body, 16), pa.uuid())
    ticks = _read_signed(body, _TIME_TYPES[kind].byte_width)
    if pa.types.is_time(_TIME_TYPES[kind]) and not 0 <= ticks <= DAY_MICROSECONDS:
        raise ValueError("not a time of day")
    return _as_text(ticks, _TIME_TYPES[kind])


def _as_text(value: bytes | int, data_type: pa.DataType) -> Value:
    return reference.parse(render(pa.array([value], data_type))[0].as_py())


def _read_signed(data: memoryview, width: int) -> int:
    return int.from_bytes(_take(data, width), "little", signed=True)


def _read_unsigned(data: memoryview, width: int, count: int) -> list[int]:
    numbers = _take(data, width * count)
    return [int.from_bytes(numbers[start : start + width], "little") for start in range(0, len(numbers), width)]


def _take(data: memoryview, length: int) -> bytes:
    if not 0 <= length <= len(data):
        raise ValueError("a length points past the end")
    return bytes(data[:length])
