"""Encode Arrow arrays as Avro values, a column at a time.

The bytes of a value are a row of *pieces*, binary arrays that are joined only once. A piece is null where the node
cannot hold the value. Joining passes that null up to the row, and lets a union try its next branch.

Values come in their node's own type, or as canonical text (Arrow's JSON type), which is read as that type exactly.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.formats.avro.nodes import Node
from airflow_provider_megadiff.formats.avro.primitives import Pieces, encode_scalars, encode_varints, repeat_bytes
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Flags, Indices
from airflow_provider_megadiff.values.json import canonical, documents, reference
from airflow_provider_megadiff.values.json.documents import JsonType, json_types
from airflow_provider_megadiff.values.nested import items_of
from airflow_provider_megadiff.values.parse.nested import from_texts
from airflow_provider_megadiff.values.sparse import Cells, is_worth_packing
from airflow_provider_megadiff.values.types import is_number

_CONTAINERS = {"record": JsonType.MAP, "recursion": JsonType.MAP, "map": JsonType.MAP, "array": JsonType.LIST}


def wrap_as_json(texts: pa.Array) -> pa.Array:
    """Give canonical text Arrow's JSON type, so that `encode` parses it."""
    return pa.json_().wrap_array(texts)


def join_pieces(pieces: Pieces, length: int) -> pa.Array:
    """Concatenate the pieces of each of `length` values. A null piece makes the result null."""
    if len(pieces) < 2:
        return pieces[0] if pieces else pa.repeat(b"", length)
    return pc.binary_join_element_wise(*pieces, b"")


def encode(node: Node, values: pa.Array) -> Pieces:
    """Encode values as the node's type. A value that does not fit gets a null piece."""
    if not len(values):
        return []
    if node.kind == "recursion":
        return encode(node.children[0], values)
    if isinstance(values.type, pa.JsonType) and not _holds_text(node):
        return _encode_json(node, documents.nulls_as_absent(values.storage))
    match node.kind:
        case "null":
            return []
        case "union":
            return _encode_optional(node, values, arrays.present(values))
        case "record" | "array" | "map":
            present = arrays.present(values)
            return _spread(_encode_containers(node, arrays.select(values, present)), present)
    return encode_scalars(node, values)


def encode_sparse_records(record: Node, fields: Sequence[pa.Array]) -> pa.Array | None:
    """Encode records whose fields are mostly null, by writing the values into a run of the bytes that stand for null.

    Fields of one Arrow type must have the same Avro type, but for names and for whether they are optional.

    Returns:
        None if the records must be encoded field by field: they are not sparse, or a value does not fit.
    """
    rows = len(fields[0]) if fields else 0
    if not is_worth_packing(sum(rows - values.null_count for values in fields), rows, len(fields)):
        return None
    groups: dict[tuple[str, bool], dict[int, pa.Array]] = {}
    for number, (node, values) in enumerate(zip(record.children, fields, strict=True)):
        is_optional = node.kind == "union" and node.children[0].kind == "null"  # so a null is one byte of zero
        if values.null_count and not is_optional:
            return None
        if values.null_count < rows:
            groups.setdefault((str(values.type), is_optional), {})[number] = values
    parts = []
    for columns in groups.values():
        cells = Cells.of_columns(columns)
        pieces = encode(record.children[next(iter(columns))], cells.values)
        parts.append(replace(cells, values=join_pieces(pieces, len(cells)).view(pa.string())))
    cells = Cells.concat(parts).sort()
    return None if cells.values.null_count else _write_among_nulls(cells, rows, len(fields))


def _write_among_nulls(cells: Cells, rows: int, width: int) -> pa.Array:
    encoded, offsets = arrays.text_bytes(cells.values)
    extra_before = offsets - np.arange(len(offsets))  # each value takes the place of one byte
    data = np.zeros(rows * width + extra_before[-1], np.uint8)
    data[arrays.ranges(cells.rows * width + cells.columns + extra_before[:-1], np.diff(offsets))] = encoded
    starts = np.arange(rows + 1)
    return arrays.from_bytes(data, starts * width + extra_before[cells.rows.searchsorted(starts)]).view(pa.binary())


def _holds_text(node: Node) -> bool:
    """Tell whether the node is a string of JSON, perhaps an optional one. There, the text `null` is a value."""
    node = node.optional or node
    return node.kind == "string" and isinstance(node.type, pa.JsonType)


def _spread(pieces: Pieces, present: Flags) -> Pieces:
    return pieces if present.all() else [arrays.spread(join_pieces(pieces, int(present.sum())), present)]


def _encode_containers(node: Node, values: pa.Array) -> Pieces:
    if node.kind == "record":
        return _encode_record(node, values.flatten())
    offsets, items = items_of(values)
    return _encode_array(offsets, encode(node.children[0], items))


def _encode_record(record: Node, fields: list[pa.Array]) -> Pieces:
    return [piece for node, values in zip(record.children, fields, strict=True) for piece in encode(node, values)]


def _encode_array(offsets: Indices, items: Pieces) -> Pieces:
    counts = np.diff(offsets)
    lists = pa.ListArray.from_arrays(offsets, join_pieces(items, int(offsets[-1])))
    return [encode_varints(counts), pc.binary_join(lists, b""), pa.array([b"", b"\0"]).take(np.sign(counts))]


def _encode_optional(union: Node, values: pa.Array, present: Flags) -> Pieces:
    """Encode a union that has exactly one branch besides null."""
    kinds = [branch.kind for branch in union.children]
    index = next(index for index, kind in enumerate(kinds) if kind != "null")
    pieces = encode(union.children[index], values)
    if "null" not in kinds or present.all():
        return [encode_varints(np.full(len(values), index)), *pieces]
    invalid = np.zeros(len(values), np.bool_)
    for piece in pieces:
        invalid |= present & ~arrays.present(piece)
    tags = arrays.keep(encode_varints(np.where(present, index, kinds.index("null"))), ~invalid)
    return [tags, *(piece.fill_null(b"") for piece in pieces)]


def _encode_json(node: Node, texts: pa.Array) -> Pieces:
    if node.kind == "null":
        return [repeat_bytes(b"", ~arrays.present(texts))]
    if node.kind == "union":
        return (
            _encode_optional(node, wrap_as_json(texts), arrays.present(texts))
            if node.optional
            else [_encode_union(node, texts)]
        )
    if node.kind not in _CONTAINERS:
        return encode_scalars(node, from_texts(texts, node.type)[0])
    present = json_types(texts) == _CONTAINERS[node.kind]
    members = documents.split(arrays.select(texts, present), _CONTAINERS[node.kind])
    if node.kind == "array":
        return _spread(_encode_array(members.offsets, encode(node.children[0], wrap_as_json(members.values))), present)
    if node.kind == "map":
        entries = _encode_record(node.children[0], [canonical.content(members.keys), wrap_as_json(members.values)])
        return _spread(_encode_array(members.offsets, entries), present)
    known = pa.array([reference.string(name) for name in node.names], pa.string())
    has_known_keys = np.ones(members.containers, np.bool_)
    has_known_keys[members.parents[~arrays.to_flags(pc.is_in(members.keys, known))]] = False
    fields = [wrap_as_json(members.child(name)) for name in node.names]
    return _spread([repeat_bytes(b"", has_known_keys), *_encode_record(node, fields)], present)


def _encode_union(union: Node, texts: pa.Array) -> pa.Array:
    """Encode each value in the first branch of its own JSON type that fits, or else in the first that fits."""
    types = json_types(texts)
    encoded = pa.nulls(len(texts), pa.binary())
    for same_type in (True, False):
        for index, branch in enumerate(union.children):
            pending = ~arrays.present(encoded) & ((types == _json_type(branch)) == same_type)
            if count := int(pending.sum()):
                pieces = [encode_varints(np.full(count, index)), *encode(branch, wrap_as_json(texts.filter(pending)))]
                encoded = arrays.put(encoded, pending, join_pieces(pieces, count))
    return encoded


def _json_type(node: Node) -> JsonType:
    scalar = JsonType.NUMBER if is_number(node.type) else JsonType.STRING
    return {**_CONTAINERS, "null": JsonType.ABSENT, "boolean": JsonType.BOOLEAN}.get(node.kind, scalar)
