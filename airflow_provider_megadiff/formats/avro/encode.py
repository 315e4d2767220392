"""Arrow arrays as Avro values, a column at a time.

The bytes of a value are a row of *pieces*, binary arrays that are joined only once. A piece is null where the node
cannot hold the value. Joining passes that null up to the row, and lets a union try its next branch.

Values come in their node's own type, or as canonical text (Arrow's JSON type), which is read as that type exactly.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.formats.avro import scalars
from airflow_provider_megadiff.formats.avro.nodes import Node
from airflow_provider_megadiff.formats.avro.scalars import Pieces, constant, varints
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Flags, Indices
from airflow_provider_megadiff.values.json import canonical, documents, reference
from airflow_provider_megadiff.values.json.documents import JsonType, json_types
from airflow_provider_megadiff.values.nested import items_of
from airflow_provider_megadiff.values.parse.nested import from_texts
from airflow_provider_megadiff.values.types import is_number

_CONTAINERS = {"record": JsonType.MAP, "recursion": JsonType.MAP, "map": JsonType.MAP, "array": JsonType.LIST}


def wrap_as_json(texts: pa.Array) -> pa.Array:
    """Mark canonical text as such."""
    return pa.json_().wrap_array(texts)


def join_pieces(pieces: Pieces, length: int) -> pa.Array:
    if len(pieces) < 2:
        return pieces[0] if pieces else pa.repeat(b"", length)
    return pc.binary_join_element_wise(*pieces, b"")


def encode(node: Node, values: pa.Array) -> Pieces:
    if not len(values):
        return []
    if node.kind == "recursion":
        return encode(node.children[0], values)
    if isinstance(values.type, pa.JsonType) and not _holds_text(node):
        return _texts(node, documents.nulls_as_absent(values.storage))
    match node.kind:
        case "null":
            return []
        case "union":
            return _optional(node, values, arrays.present(values))
        case "record" | "array" | "map":
            given = arrays.present(values)
            return _spread(_containers(node, arrays.select(values, given)), given)
    return scalars.encode(node, values)


def _holds_text(node: Node) -> bool:
    """Whether this is a string of JSON, perhaps an optional one. There, the text `null` is a value."""
    node = node.optional or node
    return node.kind == "string" and isinstance(node.type, pa.JsonType)


def _spread(pieces: Pieces, given: Flags) -> Pieces:
    return pieces if given.all() else [arrays.spread(join_pieces(pieces, int(given.sum())), given)]


def _containers(node: Node, values: pa.Array) -> Pieces:
    if node.kind == "record":
        return _record(node, values.flatten())
    offsets, items = items_of(values)
    return _array(offsets, encode(node.children[0], items))


def _record(record: Node, fields: list[pa.Array]) -> Pieces:
    return [piece for node, values in zip(record.children, fields, strict=True) for piece in encode(node, values)]


def _array(offsets: Indices, items: Pieces) -> Pieces:
    counts = np.diff(offsets)
    lists = pa.ListArray.from_arrays(offsets, join_pieces(items, int(offsets[-1])))
    return [varints(counts), pc.binary_join(lists, b""), pa.array([b"", b"\0"]).take(np.sign(counts))]


def _optional(union: Node, values: pa.Array, given: Flags) -> Pieces:
    """For a union with one branch that is not null."""
    kinds = [branch.kind for branch in union.children]
    index = next(index for index, kind in enumerate(kinds) if kind != "null")
    pieces = encode(union.children[index], values)
    held = ~given
    if "null" not in kinds or not held.any():
        return [varints(np.full(len(values), index)), *pieces]
    refused = np.zeros(len(values), np.bool_)
    for piece in pieces:
        refused |= given & ~arrays.present(piece)
    tags = arrays.keep(varints(np.where(given, index, kinds.index("null"))), ~refused)
    return [tags, *(piece.fill_null(b"") for piece in pieces)]


def _texts(node: Node, texts: pa.Array) -> Pieces:
    if node.kind == "null":
        return [constant(b"", ~arrays.present(texts))]
    if node.kind == "union":
        return _optional(node, wrap_as_json(texts), arrays.present(texts)) if node.optional else [_union(node, texts)]
    if node.kind not in _CONTAINERS:
        return scalars.encode(node, from_texts(texts, node.type)[0])
    given = json_types(texts) == _CONTAINERS[node.kind]
    members = documents.split(arrays.select(texts, given), _CONTAINERS[node.kind])
    if node.kind == "array":
        return _spread(_array(members.offsets, encode(node.children[0], wrap_as_json(members.values))), given)
    if node.kind == "map":
        entries = _record(node.children[0], [canonical.content(members.keys), wrap_as_json(members.values)])
        return _spread(_array(members.offsets, entries), given)
    known = pa.array([reference.string(name) for name in node.names], pa.string())
    whole = np.ones(members.containers, np.bool_)
    whole[members.parents[~arrays.to_flags(pc.is_in(members.keys, known))]] = False
    fields = [wrap_as_json(members.child(name)) for name in node.names]
    return _spread([constant(b"", whole), *_record(node, fields)], given)


def _union(union: Node, texts: pa.Array) -> pa.Array:
    """The first branch that holds a value as the JSON type that it has, or else the first that can read it."""
    types = json_types(texts)
    encoded = pa.nulls(len(texts), pa.binary())
    for alike in (True, False):
        for index, branch in enumerate(union.children):
            waiting = ~arrays.present(encoded) & ((types == _json_type(branch)) == alike)
            if count := int(waiting.sum()):
                pieces = [varints(np.full(count, index)), *encode(branch, wrap_as_json(texts.filter(waiting)))]
                encoded = arrays.put(encoded, waiting, join_pieces(pieces, count))
    return encoded


def _json_type(node: Node) -> JsonType:
    scalar = JsonType.NUMBER if is_number(node.type) else JsonType.STRING
    return {**_CONTAINERS, "null": JsonType.ABSENT, "boolean": JsonType.BOOLEAN}.get(node.kind, scalar)
