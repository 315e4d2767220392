"""Convert items in DynamoDB JSON, such as {"id": {"N": "1"}}, to canonical text, one nesting level at a time."""

import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import partial
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.runtime.splits import Split
from airflow_provider_megadiff.spec.limits import MAX_DEPTH
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Indices
from airflow_provider_megadiff.values.json import canonical, marks, reference
from airflow_provider_megadiff.values.json.documents import QUOTE, JsonType, Members, json_types, split
from airflow_provider_megadiff.values.json.marks import SET_PATHS
from airflow_provider_megadiff.values.json.shapes import Repeats, Scalars, Shapes, find_repeats, is_hole
from airflow_provider_megadiff.values.parse import JSON_NUMBER
from airflow_provider_megadiff.values.paths import Path, Wildcard, format_path
from airflow_provider_megadiff.values.schema import Column, Schema
from airflow_provider_megadiff.values.tables import batch_of, field_columns

_Sets = list[tuple[Path, Indices]]
"""Paths into some values, each with the values that hold a set there."""

_JSON_TYPES = {
    **dict.fromkeys(("S", "N", "B"), JsonType.STRING),
    **dict.fromkeys(("BOOL", "NULL"), JsonType.BOOLEAN),
    **dict.fromkeys(("L", "SS", "NS", "BS"), JsonType.LIST),
    "M": JsonType.MAP,
}


def schema_of(fields: Collection[str] | None) -> Schema:
    """Return a document column for each of `fields`. Without them, the columns are discovered while reading."""
    return Schema(tuple(map(Column.document, dict.fromkeys(fields or ()))), discovered=fields is None)


def read_items(
    lists: Sequence[bytes], fields: Collection[str] | None, label: str, marked: bool = False
) -> pa.RecordBatch:
    """Convert well-formed JSON lists of items to a batch, with each attribute that any item has, packed or not.

    If `marked`, bytes and sets can be told from strings and lists, as `values.marks` describes.
    """
    try:
        items = split(
            _require_type(canonical.compact(pa.array(lists, pa.string())), JsonType.LIST), JsonType.LIST
        ).values
        attributes, sets = _convert_items(_require_type(items, JsonType.MAP))
    except (ValueError, TypeError):
        raise DataError(f'{label}: an item is not in DynamoDB JSON, which reads {{"id": {{"N": "1"}}}}.') from None
    except DataError as error:
        raise DataError(f"{label}: {error}.") from None
    if not marked:
        attributes = attributes.with_values(marks.unmark(attributes.values))
    paths: dict[str, set[str]] = {}
    for name, *inner in sets:
        paths.setdefault(str(name), set()).add(format_path(tuple(inner)))
    batch = batch_of(field_columns(attributes, fields, label, unpacked=paths, sort=True), len(items))
    for index, field in enumerate(batch.schema):
        found = paths.get(field.name)
        if found:
            batch = batch.set_column(index, field.with_metadata({SET_PATHS: json.dumps(sorted(found))}), batch[index])
    return batch


def with_marks(split: Any) -> Split:
    """Make a split of a table or an export, which has the field `marked`, mark its bytes and sets."""
    return cast(Split, replace(split, marked=True))


def _require_type(texts: pa.Array, json_type: JsonType) -> pa.Array:
    if (json_types(texts) != json_type).any():
        raise ValueError("another JSON type")
    return texts


def _convert_items(items: pa.Array) -> tuple[Members, list[Path]]:
    """Return the attributes of items, and the paths of their sets. Where shapes repeat, each is converted once."""
    set_paths: list[Path] = []

    def convert(maps: pa.Array) -> Members:
        attributes, sets = _convert_members(maps, JsonType.MAP, 0)
        set_paths.extend(path for path, _ in sets)
        return attributes

    found = find_repeats(items, _take_apart)
    if found is None:
        return convert(items), set_paths
    numbers = np.flatnonzero(found.scalars.follow('{"N":'))
    written = canonical.content(found.scalars.take(numbers))
    fillers = canonical.canonical_fillers(found.scalars).put(numbers, _convert_numbers(written))
    return found.whole.split(convert, fillers), set_paths


def _take_apart(items: pa.Array) -> Repeats:
    """Cut out the strings, numbers and booleans that agree with their type. Other values stay in the shapes."""
    data, offsets = arrays.text_bytes(items)
    scalars = Scalars.find(data)
    texts = (scalars.follow('{"S":') | scalars.follow('{"N":')) & (scalars.first_bytes == QUOTE)
    scalars = scalars.select(texts | (scalars.follow('{"BOOL":') & np.isin(scalars.first_bytes, list(b"tf"))))
    return Repeats(scalars, Shapes.of(scalars, offsets), None)


def _convert_members(containers: pa.Array, json_type: JsonType, depth: int) -> tuple[Members, _Sets]:
    """Convert the members of lists or maps of attribute values to canonical text, in canonical order."""
    if depth > MAX_DEPTH:
        raise reference.depth_error()
    members = split(containers, json_type)
    values, inner = _convert_values(members.values, depth)
    sets = list(_lift_set_paths(members, inner))
    members = members.with_values(values)
    return canonical.sort_by_key(members) if json_type is JsonType.MAP else members, sets


def _lift_set_paths(members: Members, inner: _Sets) -> Iterator[tuple[Path, Indices]]:
    for path, holders in inner:
        parents = members.parents.take(holders)
        if members.keys is None:
            yield (Wildcard.ITEM, *path), parents
            continue
        groups = pa.table({"key": members.keys.take(holders), "parent": parents}).group_by("key", use_threads=False)
        for key, found in zip(*groups.aggregate([("parent", "list")]).columns, strict=True):
            yield (json.loads(key.as_py()), *path), found.values.to_numpy()


def _convert_values(attributes: pa.Array, depth: int) -> tuple[pa.Array, _Sets]:
    tagged = split(_require_type(attributes, JsonType.MAP), JsonType.MAP)
    if not np.array_equal(tagged.parents, np.arange(len(attributes))):
        raise ValueError("an attribute value has exactly one type")
    sets: _Sets = []

    def convert(tag: str, rows: Indices, texts: pa.Array) -> pa.Array:
        texts, found = _convert_type(tag, _require_type(texts, _JSON_TYPES.get(tag, JsonType.ABSENT)), depth)
        sets.extend((path, rows.take(holders)) for path, holders in found)
        return texts

    tags = pc.dictionary_encode(tagged.keys)
    codes = np.where(is_hole(tagged.values), -1, tags.indices.to_numpy())
    masks = {json.loads(tag): codes == code for code, tag in enumerate(tags.dictionary.to_pylist())}
    changes = [(mask, partial(convert, tag, np.flatnonzero(mask))) for tag, mask in masks.items()]
    return arrays.update_all(tagged.values, changes), sets


def _convert_type(tag: str, texts: pa.Array, depth: int) -> tuple[pa.Array, _Sets]:
    if tag in ("L", "M"):
        members, inner = _convert_members(texts, _JSON_TYPES[tag], depth + 1)
        return members.join(), inner
    if _JSON_TYPES[tag] is JsonType.LIST:
        sets = arrays.each(texts, _number_set if tag == "NS" else _string_set)
        if tag == "BS":
            elements = split(sets, JsonType.LIST)
            sets = elements.with_values(marks.mark_bytes(elements.values)).join()
        return marks.mark_sets(sets), [((), np.arange(len(texts)))]
    if tag == "B":
        return marks.mark_bytes(canonical.canonicalise(texts)), []
    if tag == "N":
        return _convert_numbers(canonical.content(texts)), []
    return pa.repeat("null", len(texts)) if tag == "NULL" else canonical.canonicalise(texts), []


def _convert_numbers(texts: pa.Array) -> pa.Array:
    if texts.null_count:
        raise ValueError("a number that is not even Unicode")
    usual = arrays.matching(texts, JSON_NUMBER)
    return arrays.update_all(
        texts, [(usual, canonical.numbers), (~usual, partial(arrays.each, function=reference.number))]
    )


def _string_set(text: str) -> str:
    return f"[{','.join(map(reference.string, sorted(json.loads(text))))}]"


def _number_set(text: str) -> str:
    return f"[{','.join(sorted(map(reference.number, json.loads(text)), key=Decimal))}]"
