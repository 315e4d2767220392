"""Arrays of compact JSON text, taken apart and put together one level at a time.

Values stay text throughout, so no number is ever rounded. In these arrays an Arrow null means that the value is
absent, and a JSON null is the text `null`. Only a whole column uses an Arrow null for both.
"""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Bytes, Flags, Indices, Transform
from airflow_provider_megadiff.values.json import reference
from airflow_provider_megadiff.values.paths import Path, Segment, Wildcard

QUOTE, BACKSLASH, COMMA, COLON = b'"\\,:'
OPENER, CLOSER = b"{}"  # "[" and "]" differ from these only in bit 5


class JsonType(IntEnum):
    ABSENT = 0
    NULL = 1
    BOOLEAN = 2
    NUMBER = 3
    STRING = 4
    LIST = 5
    MAP = 6


_TYPE_BY_FIRST_BYTE = np.full(256, JsonType.NUMBER, np.uint8)
_TYPE_BY_FIRST_BYTE[list(b'ntf"[{')] = [1, 2, 2, 4, 5, 6]
_DEPTH_CHANGE = np.zeros(256, np.int8)
_DEPTH_CHANGE[list(b"[{]}")] = [1, 1, -1, -1]


def json_types(texts: pa.Array) -> Bytes:
    """The `JsonType` of each value."""
    data, offsets = arrays.text_bytes(texts)
    if not len(data):
        return np.zeros(len(texts), np.uint8)
    types = _TYPE_BY_FIRST_BYTE.take(data.take(offsets[:-1], mode="clip"))
    types[offsets[1:] == offsets[:-1]] = JsonType.ABSENT
    return types


def nulls_as_absent(texts: pa.Array) -> pa.Array:
    """The form of a whole column, where null and absent are the same."""
    return arrays.keep(texts, json_types(texts) != JsonType.NULL)


def outside_strings(data: Bytes) -> Flags:
    """Which bytes of JSON text lie outside strings. The text must not start inside one."""
    quotes = data == QUOTE
    if len(slashes := np.flatnonzero(data == BACKSLASH)):
        # In a run of backslashes, every other one escapes the byte after it.
        run_start = np.maximum.accumulate(np.where(np.diff(slashes, prepend=-2) > 1, slashes, 0))
        escaped = slashes[(slashes - run_start) % 2 == 0] + 1
        quotes[escaped[escaped < len(data)]] = False
    # A running parity of the quotes, 64 bytes at a time.
    words = np.zeros(len(data) // 64 + 1, "<u8")
    packed = np.packbits(quotes, bitorder="little")
    words.view(np.uint8)[: len(packed)] = packed
    for shift in (1, 2, 4, 8, 16, 32):
        words ^= words << shift
    words[1:] ^= -np.bitwise_xor.accumulate(words[:-1] >> 63)
    return np.unpackbits((~words).view(np.uint8), count=len(data), bitorder="little").view(np.bool_)


def punctuation(data: Bytes) -> tuple[Indices, Bytes, Indices]:
    """The brackets, commas and colons of JSON text: their places, their bytes, and the depth after each."""
    folded = data | 32
    found = folded == OPENER
    found |= folded == CLOSER
    found |= data == COMMA
    found |= data == COLON
    found &= outside_strings(data)
    places = np.flatnonzero(found)
    marks = data.take(places)
    return places, marks, np.cumsum(_DEPTH_CHANGE.take(marks), dtype=np.int32)


@dataclass(frozen=True)
class Members:
    """The members of some lists, or of some maps, grouped by the container that holds them."""

    containers: int
    parents: Indices
    values: pa.Array
    keys: pa.Array | None = None
    """For maps: the JSON text of each key, quotes included."""

    @cached_property
    def offsets(self) -> Indices:
        return arrays.offsets_of(np.bincount(self.parents, minlength=self.containers))

    @property
    def positions(self) -> Indices:
        return np.arange(len(self.parents)) - self.offsets.take(self.parents)

    def at(self, step: Segment) -> Flags:
        """The members that one step of a path leads to."""
        if self.keys is not None and isinstance(step, str):
            return arrays.to_flags(pc.equal(self.keys, reference.string(step)))
        if self.keys is None and isinstance(step, int):
            return np.equal(self.positions, step)
        return np.full(len(self.parents), step is (Wildcard.ITEM if self.keys is None else Wildcard.KEY))

    def child(self, step: str | int) -> pa.Array:
        """For each container, its member of that name or position."""
        chosen = self.at(step)
        filled = np.zeros(self.containers, np.bool_)
        filled[self.parents[chosen]] = True
        return arrays.spread(self.values.filter(chosen), filled)

    def take(self, indices: Indices) -> "Members":
        keys = None if self.keys is None else self.keys.take(indices)
        return Members(self.containers, self.parents.take(indices), self.values.take(indices), keys)

    def with_values(self, values: pa.Array) -> "Members":
        """The same members with other values. One whose value is now absent is left out."""
        changed = Members(self.containers, self.parents, values, self.keys)
        return changed.take(np.flatnonzero(arrays.present(values))) if values.null_count else changed

    def join(self) -> pa.Array:
        """The containers as text."""
        if self.keys is None:
            opener, closer, members = "[", "]", self.values
        else:
            opener, closer, members = "{", "}", pc.binary_join_element_wise(self.keys, self.values, ":")
        return arrays.concat(opener, pc.binary_join(pa.ListArray.from_arrays(self.offsets, members), ","), closer)


def split(containers: pa.Array, json_type: JsonType) -> Members:
    """The members of compact, well-formed lists or maps, all of the given type."""
    data, _ = arrays.text_bytes(containers)
    places, marks, depths = punctuation(data)
    # A container's own marks: its opener, commas and colons leave the depth at 1, and its closer at 0.
    own = np.flatnonzero(depths + ((marks | 32) == CLOSER) == 1)
    places, marks = places.take(own), marks.take(own)
    owners = np.cumsum((marks | 32) == OPENER, dtype=np.int32) - 1
    if json_type == JsonType.LIST:
        # What follows a closer is no member, but may be the mark of a set.
        starts = np.flatnonzero((np.diff(places) > 1) & ((marks[:-1] | 32) != CLOSER))
        values = arrays.slices(data, places.take(starts) + 1, places.take(starts + 1))
        return Members(len(containers), owners.take(starts), values)
    colons = np.flatnonzero(marks == COLON)
    middles = places.take(colons)
    keys = arrays.slices(data, places.take(colons - 1) + 1, middles)
    return Members(
        len(containers), owners.take(colons), arrays.slices(data, middles + 1, places.take(colons + 1)), keys
    )


def container_of(step: Segment) -> JsonType:
    """The type of value that a step leads into."""
    return JsonType.MAP if isinstance(step, str) or step is Wildcard.KEY else JsonType.LIST


def pick(texts: pa.Array, path: Path) -> pa.Array:
    """The value at a path without wildcards. It is absent where the path leads nowhere."""
    for step in path:
        if isinstance(step, Wildcard):
            raise ValueError("a path with a wildcard leads to no single value")
        fits = json_types(texts) == container_of(step)
        texts = arrays.spread(split(arrays.select(texts, fits), container_of(step)).child(step), fits)
    return texts


def rewrite(texts: pa.Array, path: Path, change: Transform, blocked: Transform = lambda texts: texts) -> pa.Array:
    """Change every value at a path, JSON nulls too. A member that `change` makes absent is removed.

    `blocked` is given the values, other than null, that the path runs into and cannot enter: a string or a list
    where it expects a map, say.
    """
    if not path:
        return arrays.update(texts, arrays.present(texts), change)
    types, expected = json_types(texts), container_of(path[0])

    def inside(containers: pa.Array) -> pa.Array:
        members = split(containers, expected)
        values = arrays.update(members.values, members.at(path[0]), lambda v: rewrite(v, path[1:], change, blocked))
        return containers if values is members.values else members.with_values(values).join()

    return arrays.update_all(
        texts, [(types == expected, inside), ((types != expected) & (types > JsonType.NULL), blocked)]
    )


def objects(fields: dict[str, pa.Array], length: int) -> pa.Array:
    """Canonical maps from arrays of canonical text, one for each key. An absent value leaves its key out."""
    names = sorted(fields)
    if not names:
        return pa.repeat("{}", length)
    members = [arrays.concat(f",{reference.string(name)}:", fields[name]) for name in names]
    joined = pc.binary_join_element_wise(*members, "", null_handling="replace")
    return arrays.concat("{", pc.utf8_replace_slice(joined, 0, 1, ""), "}")
