"""Finding where values begin and end.

An Avro value can only be found by passing over all those before it. But blocks are independent, and so are the rows
once they are found, so numpy passes over one value in each of many *lanes* at once. Where few lanes are left, a plain
loop is quicker. Bytes that make no sense raise `ValueError` or `IndexError`.
"""

from array import array
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from airflow_provider_megadiff.formats.avro.nodes import Node
from airflow_provider_megadiff.values import arrays

Longs = npt.NDArray[np.int64]
Words = npt.NDArray[np.uint64]
_Skip = Callable[[int], int]

_FEW_LANES = 24
_PADDING = bytes(16)  # so that a whole word can be read around any byte
_ONE = np.uint64(1)
_TOP_BITS = np.uint64(0x8080808080808080)
_MAX_EMPTY_VALUES = 2**24  # nulls take no bytes, so the size of the data does not limit their number


class Walker:
    """Every method takes the places of some values, and gives the places after them as its last result."""

    def __init__(self, blocks: Sequence[bytes]) -> None:
        self.data = b"".join([_PADDING, *blocks, _PADDING])
        self.bounds = np.cumsum([len(_PADDING), *map(len, blocks)], dtype=np.int64)
        self.bytes = np.frombuffer(self.data, np.uint8)
        self.words: Words = np.ndarray(len(self.data) - 7, "<u8", self.data, strides=1)
        """The eight bytes from each place on."""
        self._skips: dict[Node, _Skip] = {}

    def longs(self, places: Longs) -> tuple[Longs, Longs]:
        words: npt.NDArray[Any] = self.words[places]
        own_bits, sizes, longer = self._extents(places, words)
        words &= own_bits
        words = (words & 0x007F007F007F007F) | (words >> 1 & 0x3F803F803F803F80)
        words = (words & 0x00003FFF00003FFF) | (words >> 2 & 0x0FFFC0000FFFC000)
        words = (words & 0x000000000FFFFFFF) | (words >> 4 & 0x00FFFFFFF0000000)
        if len(longer):
            ninth, tenth = (self.bytes[places[longer] + index].astype(np.uint64) for index in (8, 9))
            if (tenth[ninth > 127] > 1).any():
                raise ValueError("more than 64 bits")
            words[longer] |= (ninth & 127) << 56 | (tenth & ninth >> 7) << 63
        return ((words >> 1) ^ -(words & 1)).view(np.int64), places + sizes

    def _extents(self, places: Longs, words: Words) -> tuple[Words, arrays.Bytes, arrays.Indices]:
        """For varints that begin with these words: the bits that are theirs, their sizes, and which are longer."""
        stops = ~words & _TOP_BITS
        own_bits = stops ^ (stops - _ONE)
        sizes = np.bitwise_count(own_bits) >> 3
        longer = np.logical_not(stops).nonzero()[0]
        if len(longer):
            sizes[longer] += 1 + (self.bytes[places[longer] + 8] >> 7)
        return own_bits, sizes, longer

    def sizes(self, places: Longs) -> tuple[Longs, Longs]:
        """Longs that are lengths or positions in a schema, and so mostly one byte."""
        first = self.bytes.take(places)
        if not np.count_nonzero(first & 0x81):
            return (first >> 1).astype(np.int64), places + 1
        sizes, places = self.longs(places)
        if sizes.view(np.uint64).max() >= 2**31:
            raise ValueError("no size")
        return sizes, places

    def skip(self, node: Node, places: Longs) -> Longs:
        if node.width is not None:
            return places + node.width
        if len(places) < _FEW_LANES:
            return np.array(list(map(self._skip_one(node), places.tolist())), np.int64)
        match node.kind:
            case "int" | "long" | "enum":
                return places + self._extents(places, self.words[places])[1]
            case "bytes" | "string":
                sizes, places = self.sizes(places)
                return places + sizes
            case "array" | "map":
                return self.items(node, places)[-1]
            case "union":
                return self._skip_union(node, places)
        for child in node.children:
            places = self.skip(child, places)
        return places

    def _skip_union(self, union: Node, places: Longs) -> Longs:
        """A branch that does not exist is noticed later, when the values are read."""
        chosen, places = self.sizes(places)
        for index, branch in enumerate(union.children):
            if branch.width == 0:
                continue
            lanes = (chosen == index).nonzero()[0]
            if len(lanes) == len(places):
                return self.skip(branch, places)
            places[lanes] = self.skip(branch, places.take(lanes))
        return places

    def items(self, node: Node, places: Longs) -> tuple[Longs, Longs, Longs]:
        """For arrays or maps: how many items each has, and where all the items begin, in order."""
        item = node.children[0]
        runs: list[Longs] = []
        totals, ends, lanes = np.zeros_like(places), places.copy(), np.arange(len(places))
        # A writer may cut an array into runs, and gives the size of those with a negative count.
        while len(lanes) and (len(lanes) >= _FEW_LANES or len(runs) < 2):
            counts, places = self.longs(ends[lanes])
            if (sized := counts < 0).any():
                places[sized] = self.longs(places[sized])[1]
            starts, ends[lanes] = self.repeat(item, places, counts := np.abs(counts), int(totals.sum()))
            totals[lanes] += counts
            runs += [starts] if len(starts) else []
            lanes = lanes[counts > 0]
        for lane in lanes.tolist():
            starts, ends[lane] = self._later_runs(item, int(ends[lane]), self._room(item) - int(totals.sum()))
            totals[lane] += len(starts)
            runs.append(starts)
        return totals, runs[0] if len(runs) == 1 else np.sort(np.concatenate([ends[:0], *runs])), ends

    def _later_runs(self, item: Node, place: int, room: int) -> tuple[Longs, int]:
        """Where the items begin of one array, which may have a run for each."""
        starts, skip = array("q"), self._skip_one(item)
        while (run := _run_at(self.data, place))[0]:
            count, place = run
            if len(starts) + count > room:
                raise ValueError("more values than bytes")
            for _ in range(count):
                starts.append(place)
                place = skip(place)
        return np.array(starts, np.int64), run[1]

    def _room(self, node: Node) -> int:
        return _MAX_EMPTY_VALUES if node.width == 0 else len(self.data)

    def repeat(self, node: Node, places: Longs, counts: Longs, earlier: int = 0) -> tuple[Longs, Longs]:
        """Where each begins of so many values, one after the other. With the `earlier` ones, they must have room."""
        room = self._room(node) - earlier
        if counts.view(np.uint64).max(initial=0) > room or counts.sum() > room:
            raise ValueError("more values than bytes")
        offsets = np.cumsum(counts) - counts
        if node.width is not None:
            starts = np.repeat(places - offsets * node.width, counts) + np.arange(counts.sum()) * node.width
            return starts, places + counts * node.width
        starts, ends = np.empty(counts.sum(), np.int64), places.copy()
        lanes, step = np.flatnonzero(counts), 0
        while len(lanes) >= _FEW_LANES:
            places, slots, left = ends.take(lanes), offsets.take(lanes), counts.take(lanes)
            for step in range(step, left.min()):  # noqa: B020 - it goes on where it stopped
                starts[slots + step] = places
                places = self.skip(node, places)
            step += 1
            ends[lanes] = places
            lanes = lanes[left > step]
        skip = self._skip_one(node)
        for lane in lanes.tolist():
            place = int(ends[lane])
            for slot in range(offsets[lane] + step, offsets[lane] + counts[lane]):
                starts[slot], place = place, skip(place)
            ends[lane] = place
        return starts, ends

    def _skip_one(self, node: Node) -> _Skip:
        if node not in self._skips:
            self._skips[node] = _one_lane(node, self.data, self._skip_one)
        return self._skips[node]


def long_at(data: bytes, place: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        byte, place = data[place], place + 1
        value |= (byte & 127) << shift
        if byte < 128:
            return (value >> 1) ^ -(value & 1), place
    raise ValueError("more than 64 bits")


def _run_at(data: bytes, place: int) -> tuple[int, int]:
    """How many items a run has, and where the first begins."""
    count, place = long_at(data, place)
    return (count, place) if count >= 0 else (-count, long_at(data, place)[1])


def _one_lane(node: Node, data: bytes, skip_of: Callable[[Node], _Skip]) -> _Skip:  # noqa: C901 - one closure a kind
    """`Walker.skip` for a single place."""
    if node.width is not None:
        return node.width.__add__
    if node.kind == "recursion":
        return lambda place: skip_of(node.children[0])(place)
    inner = [skip_of(child) for child in node.children]

    def number(place: int) -> int:
        while data[place] > 127:
            place += 1
        return place + 1

    def size_at(place: int) -> tuple[int, int]:
        size, place = long_at(data, place)
        if size < 0:
            raise ValueError("no size")
        return size, place

    def text(place: int) -> int:
        return sum(size_at(place)) if (byte := data[place]) & 0x81 else place + 1 + (byte >> 1)

    def union(place: int) -> int:
        index, place = size_at(place) if (byte := data[place]) & 0x81 else (byte >> 1, place + 1)
        return inner[index](place)

    def record(place: int) -> int:
        for skip in inner:
            place = skip(place)
        return place

    def runs(place: int) -> int:
        width = node.children[0].width
        while (run := _run_at(data, place))[0]:
            count, place = run
            if width is None:
                for _ in range(count):
                    place = inner[0](place)
            else:
                place += count * width
        return run[1]

    kinds = {"bytes": text, "string": text, "union": union, "record": record, "array": runs, "map": runs}
    return kinds.get(node.kind, number)
