"""The marks that travel inside canonical text, and the functions for those of bytes and sets.

Bytes and strings, and sets and lists, are otherwise the same in canonical text. That text holds no control character,
so no data can be mistaken for a mark. Marks exist only inside a run, and are never shown or stored.
"""

from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Flags
from airflow_provider_megadiff.values.json.documents import JsonType, Members, json_types, split

BYTES = "\x02"
"""Follows the opening quote of base64 that stands for bytes."""
SET = "\x03"
"""Follows the closing bracket of a list that stands for a set."""
REFUSED = "\x01"
"""Replaces a value that a step refuses, at any depth, until the step has found the rows to reject."""
UNREACHABLE = "\x04"
"""The same, for a value that a path cannot enter."""
MASK_TOKEN = "\x01"
"""Follows the opening quote of a masked value's HMAC. It can equal `REFUSED`, since that never leaves its step."""

SET_PATHS = b"megadiff.sets"
"""Field metadata on a batch: a JSON list of the paths inside that column at which this batch held a set."""


def mark_bytes(texts: pa.Array) -> pa.Array:
    """Mark the strings among these values as bytes."""
    strings = json_types(texts) == JsonType.STRING
    return arrays.update(texts, strings, lambda found: pc.binary_replace_slice(found, 1, 1, BYTES))


def mark_sets(lists: pa.Array) -> pa.Array:
    """Mark lists as sets."""
    return arrays.concat(lists, SET)


def is_bytes(texts: pa.Array) -> Flags:
    """Find the values that are marked as bytes."""
    return arrays.to_flags(pc.starts_with(texts, f'"{BYTES}'))


def is_set(texts: pa.Array) -> Flags:
    """Find the values that are marked as sets."""
    return arrays.to_flags(pc.ends_with(texts, SET))


def unmark(texts: pa.Array, marks: str = BYTES + SET) -> pa.Array:
    """Remove marks at any depth."""
    data, _ = arrays.text_bytes(texts)
    if data.min(initial=255) > ord(SET):
        return texts
    for mark in marks:
        texts = pc.replace_substring(texts, mark, "")
    return texts


def unmark_bytes(texts: pa.Array) -> pa.Array:
    """Make bytes, at any depth, the same as their base64 strings."""
    return unmark(texts, BYTES)


def unmark_inner_bytes(texts: pa.Array) -> pa.Array:
    """Make the bytes inside lists and maps the same as their base64 strings."""
    return arrays.update(texts, json_types(texts) >= JsonType.LIST, unmark_bytes)


def unmark_sets(texts: pa.Array) -> pa.Array:
    """Make sets, at any depth, the same as lists."""
    return unmark(texts, SET)


def unmark_outer_sets(texts: pa.Array) -> pa.Array:
    """Make sets the same as lists, but leave the marks inside other values."""
    return pc.ascii_rtrim(texts, SET)


def restore(marked: pa.Array, texts: pa.Array) -> pa.Array:
    """Put the marks back on unmarked values that may have changed since, wherever a value is still in its place."""
    plain = unmark(marked)
    if plain is marked:
        return texts
    unchanged, types = arrays.same(plain, texts), json_types(texts)
    partly_changed = ~unchanged & ~arrays.same(plain, marked) & (types == json_types(marked))
    for kind in (JsonType.LIST, JsonType.MAP):
        rows = partly_changed & (types == kind)
        texts = arrays.update(texts, rows, partial(_restore_members, kind, marked.filter(rows)))
    return pc.if_else(unchanged, marked, texts)


def _restore_members(kind: JsonType, marked: pa.Array, texts: pa.Array) -> pa.Array:
    before, after = split(marked, kind), split(texts, kind)
    twins = before.values.take(pc.index_in(_name_members(after), _name_members(before)))
    return after.with_values(restore(twins, after.values)).join()


def _name_members(members: Members) -> pa.Array:
    """Give each member a name that no member of any other container has."""
    names = pa.array(members.positions).cast(pa.string()) if members.keys is None else members.keys
    return arrays.concat(pa.array(members.parents).cast(pa.string()), ":", names)
