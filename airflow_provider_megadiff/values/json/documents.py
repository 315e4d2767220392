"""Split arrays of compact JSON text into their members and join them again, one level at a time.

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
WHITE_SPACE = " \t\r\n"
OPENER, CLOSER = b"{}"  # "[" and "]" differ from these only in bit 5


class JsonType(IntEnum):
    """The type of a JSON value. The order matters: values come after NULL, and containers come last."""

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
    """Return the `JsonType` of each value."""
    data, offsets = arrays.text_bytes(arrays.without_validity(texts))
    if not len(data):
        return np.zeros(len(texts), np.uint8)
    types = _TYPE_BY_FIRST_BYTE.take(data.take(offsets[:-1], mode="clip"))
    types *= offsets[1:] != offsets[:-1]
    if texts.null_count:
        types *= arrays.present(texts)
    return types


def nulls_as_absent(texts: pa.Array) -> pa.Array:
    """Turn JSON nulls into Arrow nulls, as a whole column holds them."""
    return arrays.keep(texts, json_types(texts) != JsonType.NULL)


def outside_strings(data: Bytes) -> Flags:
    """Return a mask of the bytes of JSON text that lie outside strings. The text must not start in one."""
    quotes = data == QUOTE
    slashes = np.flatnonzero(data == BACKSLASH)
    if len(slashes):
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


def find_brackets(data: Bytes) -> Flags:
    """Return a mask of the brackets of lists and maps, including those in strings."""
    folded = data | 32
    found: Flags = folded == OPENER
    found |= folded == CLOSER
    return found


def find_delimiters(data: Bytes) -> Flags:
    """Return a mask of the brackets, commas and colons, including those in strings."""
    found = find_brackets(data)
    found |= data == COMMA
    found |= data == COLON
    return found


def punctuation(data: Bytes) -> tuple[Indices, Bytes, Indices]:
    """Find the brackets, commas and colons of JSON text. Return their positions, bytes and the depth after each."""
    found = find_delimiters(data)
    found &= outside_strings(data)
    positions = np.flatnonzero(found)
    marks = data.take(positions)
    return positions, marks, np.cumsum(_DEPTH_CHANGE.take(marks), dtype=np.int32)


@dataclass(frozen=True)
class Members:
    """The members of some lists, or of some maps, grouped by the container that holds them."""

    containers: int
    """How many lists or maps there are, including empty ones."""
    parents: Indices
    """The index of each member's container."""
    values: pa.Array
    keys: pa.Array | None = None
    """For maps: the JSON text of each key, quotes included."""

    @cached_property
    def offsets(self) -> Indices:
        """Where the members of each container start, and where the last ones end."""
        return arrays.offsets_of(np.bincount(self.parents, minlength=self.containers))

    @property
    def positions(self) -> Indices:
        """The position of each member within its container."""
        return np.arange(len(self.parents)) - self.offsets.take(self.parents)

    def at(self, segment: Segment) -> Flags:
        """Return a mask of the members that a path segment leads to."""
        if self.keys is not None and isinstance(segment, str):
            return arrays.to_flags(pc.equal(self.keys, reference.string(segment)))
        if self.keys is None and isinstance(segment, int):
            return np.equal(self.positions, segment)
        return np.full(len(self.parents), segment is (Wildcard.ITEM if self.keys is None else Wildcard.KEY))

    def child(self, segment: str | int) -> pa.Array:
        """Return each container's member of that name or position. It is absent if there is none."""
        chosen = self.at(segment)
        filled = np.zeros(self.containers, np.bool_)
        filled[self.parents[chosen]] = True
        return arrays.spread(self.values.filter(chosen), filled)

    def to_columns(self, targets: Indices, count: int) -> list[pa.Array]:
        """Sort the members into `count` columns, each with a row for every container.

        `targets` has the column of each member, or -1 to leave it out. A row that no member fills is absent.
        """
        grid = np.full((count + 1, self.containers), -1, np.int32)  # the extra line takes the members left out
        grid[targets, self.parents] = np.arange(len(self.parents), dtype=np.int32)
        return [self.values.take(pa.array(line, mask=line < 0)) for line in grid[:count]]

    def take(self, indices: Indices) -> "Members":
        """Select members by index. They must stay grouped by container."""
        keys = None if self.keys is None else self.keys.take(indices)
        return Members(self.containers, self.parents.take(indices), self.values.take(indices), keys)

    def with_values(self, values: pa.Array) -> "Members":
        """Replace the members' values. A member whose new value is absent is removed."""
        changed = Members(self.containers, self.parents, values, self.keys)
        return changed.take(np.flatnonzero(arrays.present(values))) if values.null_count else changed

    def join(self) -> pa.Array:
        """Return the text of the containers."""
        if self.keys is None:
            opener, closer, members = "[", "]", self.values
        else:
            opener, closer, members = "{", "}", pc.binary_join_element_wise(self.keys, self.values, ":")
        return arrays.concat(opener, pc.binary_join(pa.ListArray.from_arrays(self.offsets, members), ","), closer)


def split(containers: pa.Array, json_type: JsonType) -> Members:
    """Split compact, well-formed lists or maps, all of the given type, into their members."""
    data, _ = arrays.text_bytes(containers)
    positions, marks, depths = punctuation(data)
    # A container's own marks: its opener, commas and colons leave the depth at 1, and its closer at 0.
    own = np.flatnonzero(depths + ((marks | 32) == CLOSER) == 1)
    positions, marks = positions.take(own), marks.take(own)
    owners = np.cumsum((marks | 32) == OPENER, dtype=np.int32) - 1
    if json_type == JsonType.LIST:
        # What follows a closer is not a member, but may be the mark of a set.
        starts = np.flatnonzero((np.diff(positions) > 1) & ((marks[:-1] | 32) != CLOSER))
        values = arrays.slices(data, positions.take(starts) + 1, positions.take(starts + 1))
        return Members(len(containers), owners.take(starts), values)
    colons = np.flatnonzero(marks == COLON)
    colon_positions = positions.take(colons)
    keys = arrays.slices(data, positions.take(colons - 1) + 1, colon_positions)
    return Members(
        len(containers), owners.take(colons), arrays.slices(data, colon_positions + 1, positions.take(colons + 1)), keys
    )


def container_of(segment: Segment) -> JsonType:
    """Return the type of container that a path segment leads into."""
    return JsonType.MAP if isinstance(segment, str) or segment is Wildcard.KEY else JsonType.LIST


def pick(texts: pa.Array, path: Path) -> pa.Array:
    """Return the value at a path without wildcards. It is absent where the path does not exist."""
    for segment in path:
        if isinstance(segment, Wildcard):
            raise ValueError("a path with a wildcard leads to no single value")
        is_container = json_types(texts) == container_of(segment)
        texts = arrays.spread(
            split(arrays.select(texts, is_container), container_of(segment)).child(segment), is_container
        )
    return texts


def rewrite(texts: pa.Array, path: Path, change: Transform, blocked: Transform = lambda texts: texts) -> pa.Array:
    """Change every value at a path, including JSON nulls. A member that `change` makes absent is removed.

    `blocked` receives the values, other than null, that the path cannot enter, such as a string where it expects a map.
    """
    if not path:
        return arrays.update(texts, arrays.present(texts), change)
    types, expected = json_types(texts), container_of(path[0])

    def rewrite_members(containers: pa.Array) -> pa.Array:
        members = split(containers, expected)
        values = arrays.update(members.values, members.at(path[0]), lambda v: rewrite(v, path[1:], change, blocked))
        return containers if values is members.values else members.with_values(values).join()

    return arrays.update_all(
        texts, [(types == expected, rewrite_members), ((types != expected) & (types > JsonType.NULL), blocked)]
    )


def objects(fields: dict[str, pa.Array], length: int) -> pa.Array:
    """Build canonical maps from one array of canonical text for each key. An absent value leaves its key out."""
    names = sorted(fields)
    if not names:
        return pa.repeat("{}", length)
    members = [arrays.concat(f",{reference.string(name)}:", fields[name]) for name in names]
    joined = pc.binary_join_element_wise(*members, "", null_handling="replace")
    return arrays.concat("{", pc.utf8_replace_slice(joined, 0, 1, ""), "}")
