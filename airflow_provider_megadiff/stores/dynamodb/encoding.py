"""Convert rows to DynamoDB items, exactly, and reject the rows that DynamoDB cannot hold. This reverses `items.py`.

Items have the form that boto3's client takes, such as {"id": {"N": "1"}, "photo": {"B": b"..."}}.
"""

import base64
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np
import pyarrow as pa

from airflow_provider_megadiff.stores.dynamodb.items import read_items
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Indices
from airflow_provider_megadiff.values.bad_rows import BadRows, belonging_to, reject_rows
from airflow_provider_megadiff.values.json import canonical, documents, marks, reference
from airflow_provider_megadiff.values.json.documents import JsonType, json_types, split
from airflow_provider_megadiff.values.json.from_arrow import render
from airflow_provider_megadiff.values.json.unions import render_marked
from airflow_provider_megadiff.values.parse import JSON_NUMBER, parse_scalars
from airflow_provider_megadiff.values.paths import Path
from airflow_provider_megadiff.values.schema import Column, ColumnKind, Schema
from airflow_provider_megadiff.values.sparse import read_columns
from airflow_provider_megadiff.values.tables import batch_of

Attribute = dict[str, Any]
Item = dict[str, Attribute]

MAX_ITEM_BYTES = 400 * 1024
KEY_BYTES = {"HASH": 2048, "RANGE": 1024}
"""The longest partition key and sort key."""

_MAX_DEPTH = 32
_MAX_DIGITS = 38
_MAX_NAME_BYTES = 65_535
_CONTAINER_BYTES = 3
_BAD_NAME = "DynamoDB refuses a name that is empty, or has 64 KB or more. Rename the field, or fix the row."
_TYPE_NAMES = {"S": "a string", "N": "a number", "B": "binary"}


class KeyAttribute(NamedTuple):
    """An attribute in the key of a table or of one of its indexes."""

    name: str
    type: str
    """S, N or B."""
    max_bytes: int


@dataclass(frozen=True)
class TableKeys:
    """The keys of a table. Every item needs the primary key, and may lack the key of an index."""

    primary: tuple[KeyAttribute, ...]
    indexed: tuple[KeyAttribute, ...] = ()

    @classmethod
    def of(cls, table: Mapping[str, Any]) -> Self:
        """Read the keys from the `Table` that DescribeTable returns."""
        types = {own["AttributeName"]: own["AttributeType"] for own in table["AttributeDefinitions"]}

        def read(owner: Mapping[str, Any]) -> Iterator[KeyAttribute]:
            for key in sorted(owner["KeySchema"], key=lambda key: key["KeyType"]):  # HASH, and then RANGE
                yield KeyAttribute(key["AttributeName"], types[key["AttributeName"]], KEY_BYTES[key["KeyType"]])

        indexes = [*table.get("LocalSecondaryIndexes", ()), *table.get("GlobalSecondaryIndexes", ())]
        return cls(tuple(read(table)), tuple(key for index in indexes for key in read(index)))

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the primary key's attributes, with the partition key first."""
        return tuple(key.name for key in self.primary)

    def pick(self, item: Item) -> Item:
        """Return the attributes of an item's primary key."""
        return {name: item[name] for name in self.names}

    def identify(self, item: Item) -> tuple[object, ...]:
        """Return a hashable value that is equal for items with the same primary key."""
        values = ((key.type, item[key.name][key.type]) for key in self.primary)
        return tuple(Decimal(value) if key_type == "N" else value for key_type, value in values)


class Encoded(NamedTuple):
    """Items or attribute values, and the bytes that DynamoDB counts for each."""

    values: list[Any]
    sizes: Indices


def encode_items(schema: Schema, batch: pa.RecordBatch, keys: TableKeys) -> Encoded:
    """Convert rows to items. A column that is null gives no attribute.

    Raises:
        BadRows: Some rows lack their key, are too large, or have a value that DynamoDB cannot hold exactly.
    """
    key_types = {key.name: key.type for key in (*keys.primary, *keys.indexed)}
    columns = {
        column.name: _encode_column(column, batch.column(column.name), key_types.get(column.name))
        for column in schema.columns
    }
    absent = Encoded([None] * batch.num_rows, np.zeros(batch.num_rows, np.int64))
    for key in keys.primary:
        missing = np.array([value is None for value in columns.get(key.name, absent).values], np.bool_)
        reject_rows(
            missing, key.name, "the table's key is null or missing. Fix the row, or rename a field to that name."
        )
    for key in (*keys.primary, *keys.indexed):
        _check_key(key, columns.get(key.name, absent))
    _check_names(columns)
    _check_size(columns)
    rows = zip(*(encoded.values for encoded in columns.values()), strict=True)
    items = [{name: value for name, value in zip(columns, row, strict=True) if value is not None} for row in rows]
    return Encoded(items, sum((_count_bytes(name, own) for name, own in columns.items()), absent.sizes))


def decode_items(items: Sequence[Item], names: Sequence[str], label: str) -> pa.RecordBatch:
    """Convert items to these columns of canonical text, in which bytes and sets are marked."""
    batch = read_items([msgspec.json.encode(items)], names, label, marked=True)
    types = dict.fromkeys(names, pa.string())
    return batch_of(dict(zip(types, read_columns(batch, types), strict=True)), len(items))


def is_storable_number(number: str) -> bool:
    """Tell whether DynamoDB can hold a number, given as canonical text, exactly."""
    value = Decimal(number)
    return value.is_finite() and -130 <= value.adjusted() <= 125 and _count_digits(number) <= _MAX_DIGITS


def _count_digits(number: str) -> int:
    return len(number.replace(".", "").strip("-0"))


def _count_bytes(name: str, attributes: Encoded) -> Indices:
    """Count what a column adds to the size of each item."""
    is_present = np.array([value is not None for value in attributes.values], np.bool_)
    sizes: Indices = attributes.sizes + is_present * len(name.encode())
    return sizes


def _check_key(key: KeyAttribute, attributes: Encoded) -> None:
    is_present = np.array([value is not None for value in attributes.values], np.bool_)
    is_other_type = np.array([key.type not in (value or ()) for value in attributes.values], np.bool_)
    subject = "a key of the table or of an index"
    reject_rows(
        is_present & is_other_type, key.name, f"as {subject}, it must be {_TYPE_NAMES[key.type]}. Cast or fix it."
    )
    reject_rows(is_present & (attributes.sizes == 0), key.name, f"{subject} cannot be empty. Fix the row.")
    too_long = attributes.sizes > key.max_bytes
    reject_rows(too_long, key.name, f"{subject} can have at most {key.max_bytes:,} bytes. Shorten it.")


def _check_names(columns: Mapping[str, Encoded]) -> None:
    for name, attributes in columns.items():
        if not 0 < len(name.encode()) <= _MAX_NAME_BYTES:
            reject_rows(np.array([value is not None for value in attributes.values], np.bool_), name[:100], _BAD_NAME)


def _check_size(columns: Mapping[str, Encoded]) -> None:
    """Reject the items that are too large, and name the largest attribute of each."""
    sizes = np.array([_count_bytes(name, attributes) for name, attributes in columns.items()])
    too_large, largest = sizes.sum(axis=0) > MAX_ITEM_BYTES, sizes.argmax(axis=0)
    for position, name in enumerate(columns):
        cause = "the item is larger than DynamoDB's limit of 400 KB, and this is its largest field. Shorten or drop it."
        reject_rows(too_large & (largest == position), name, cause)


def _encode_column(column: Column, values: pa.Array, key_type: str | None) -> Encoded:
    is_document = column.kind is ColumnKind.DOCUMENT
    texts = documents.nulls_as_absent(values if is_document else render_marked(values))
    for path in column.sets:
        texts = _mark_sets_at(path, texts)
    if key_type == "N" and column.kind is ColumnKind.UNTYPED:
        texts = arrays.update(texts, arrays.matching(values, JSON_NUMBER), partial(_read_key_numbers, column))
    if key_type == "B":
        texts = arrays.update(texts, (json_types(texts) == JsonType.STRING) & ~marks.is_bytes(texts), _read_key_bytes)
    return _encode(texts, column.name, 0)


def _read_key_numbers(column: Column, strings: pa.Array) -> pa.Array:
    """Read cells as numbers, but only in their one canonical spelling, so that distinct cells stay distinct keys."""
    cells = canonical.content(strings)
    is_ambiguous = arrays.matching(cells, r".*\..*") & (column.notation.decimal_mark != ".")
    return arrays.update(strings, arrays.same(canonical.numbers(cells), cells) & ~is_ambiguous, canonical.content)


def _read_key_bytes(strings: pa.Array) -> pa.Array:
    """Read base64 as bytes, since that is how a text format holds a binary key."""
    is_base64 = arrays.same(render(parse_scalars(canonical.content(strings), pa.binary())), strings)
    return arrays.update(strings, is_base64, marks.mark_bytes)


def _mark_sets_at(path: Path, texts: pa.Array) -> pa.Array:
    types, is_unmarked = json_types(texts), ~marks.is_set(texts)
    if not path:
        return arrays.update(texts, (types == JsonType.LIST) & is_unmarked, marks.mark_sets)
    container = documents.container_of(path[0])

    def mark_members(containers: pa.Array) -> pa.Array:
        members = split(containers, container)
        marked = arrays.update(members.values, members.at(path[0]), partial(_mark_sets_at, path[1:]))
        return members.with_values(marked).join()

    return arrays.update(texts, (types == container) & is_unmarked, mark_members)


def _encode(texts: pa.Array, field: str, depth: int) -> Encoded:
    """Convert marked canonical text to attribute values, one level at a time. An absent value gives None."""
    values, sizes = np.full(len(texts), None, object), np.zeros(len(texts), np.int64)
    types = json_types(texts)
    for json_type in map(JsonType, np.unique(types[types > JsonType.ABSENT])):
        rows = np.flatnonzero(types == json_type)
        with belonging_to(rows, len(texts)):
            values[rows], sizes[rows] = _encode_type(json_type, texts.take(rows), field, depth)
    return Encoded(values.tolist(), sizes)


def _encode_type(json_type: JsonType, texts: pa.Array, field: str, depth: int) -> Encoded:
    one_byte = np.ones(len(texts), np.int64)
    match json_type:
        case JsonType.NULL:
            return Encoded([{"NULL": True}] * len(texts), one_byte)
        case JsonType.BOOLEAN:
            return Encoded([{"BOOL": text == "true"} for text in texts.to_pylist()], one_byte)
        case JsonType.NUMBER:
            return _encode_numbers(texts.to_pylist(), field)
        case JsonType.STRING:
            return _encode_strings(texts, field)
    if depth + 1 >= _MAX_DEPTH:  # its members count as a level too
        cause = f"a value is nested deeper than DynamoDB's limit of {_MAX_DEPTH} levels. Cast it to a string."
        raise BadRows(np.ones(len(texts), np.bool_), field, cause)
    return _encode_containers(json_type, texts, field, depth)


def _encode_numbers(numbers: list[reference.Number], field: str) -> Encoded:
    cause = (
        f"DynamoDB holds only finite numbers of up to {_MAX_DIGITS} digits, from 1e-130 to below 1e126. "
        "Round the number, or cast it to a string."
    )
    reject_rows(~np.array(list(map(is_storable_number, numbers))), field, cause)
    # Digits are stored in pairs, after a byte for the exponent. A negative number has one more.
    sizes = [_count_digits(number) // 2 + 2 + number.startswith("-") for number in numbers]
    return Encoded([{"N": number} for number in numbers], np.array(sizes))


def _encode_strings(texts: pa.Array, field: str) -> Encoded:
    contents = zip(_unquote(marks.unmark_bytes(texts), field), marks.is_bytes(texts), strict=True)
    values: list[Attribute] = [
        {"B": base64.b64decode(text)} if is_bytes else {"S": text} for text, is_bytes in contents
    ]
    return Encoded(values, np.array([len(own["B"] if "B" in own else own["S"].encode()) for own in values]))


def _unquote(strings: pa.Array, field: str) -> list[str]:
    contents = canonical.content(strings)
    reject_rows(
        ~arrays.present(contents), field, "a string has half of a surrogate pair, which is not text. Fix the row."
    )
    return list(contents.to_pylist())


def _encode_containers(json_type: JsonType, texts: pa.Array, field: str, depth: int) -> Encoded:
    members = split(marks.unmark_outer_sets(texts), json_type)
    with belonging_to(members.parents, len(texts)):
        values, member_sizes = _encode(members.values, field, depth + 1)
        names = [] if members.keys is None else _unquote(members.keys, field)
        if members.keys is not None:
            name_sizes = np.array([len(name.encode()) for name in names], np.int64)
            reject_rows((name_sizes == 0) | (name_sizes > _MAX_NAME_BYTES), field, _BAD_NAME)
            member_sizes += name_sizes
    spans = [slice(*span) for span in pairwise(members.offsets.tolist())]
    sizes = np.bincount(members.parents, member_sizes, len(texts)).astype(np.int64)
    if json_type is JsonType.MAP:
        containers: list[Attribute] = [{"M": dict(zip(names[span], values[span], strict=True))} for span in spans]
    else:
        lists = zip(spans, marks.is_set(texts), strict=True)
        containers = [(is_set and _build_set(values[span])) or {"L": values[span]} for span, is_set in lists]
    has_overhead = np.array(["L" in own or "M" in own for own in containers])
    return Encoded(containers, sizes + has_overhead * (_CONTAINER_BYTES + np.diff(members.offsets)))


def _build_set(elements: Sequence[Attribute]) -> Attribute | None:
    """Build a set, or return None if only a list can hold the elements: there are none, or they repeat or are mixed."""
    for tag in _TYPE_NAMES:
        values = [element[tag] for element in elements if tag in element]
        if values and len(set(values)) == len(elements):
            return {f"{tag}S": values}
    return None
