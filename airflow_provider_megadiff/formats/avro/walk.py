"""Find where Avro values begin and end.

An Avro value can only be found by skipping all the values before it. But blocks are independent, and so are rows once
they are found, so numpy skips one value in each of many *lanes* at once, as SIMD code does. When few lanes are left, a
plain loop is faster. Invalid bytes raise `ValueError` or `IndexError`.
"""

from array import array
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from airflow_provider_megadiff.formats.avro.nodes import Node
from airflow_provider_megadiff.formats.avro.varint import decode_long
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
    """Moves through the values of several blocks at once.

    Each method takes the byte positions of some values. Its last result is the positions that follow them.
    """

    def __init__(self, blocks: Sequence[bytes], *, mark_bytes: bool = False) -> None:
        self.mark_bytes = mark_bytes
        """Whether bytes are marked in the values that are decoded to JSON text."""
        self.data = b"".join([_PADDING, *blocks, _PADDING])
        self.bounds = np.cumsum([len(_PADDING), *map(len, blocks)], dtype=np.int64)
        self.bytes = np.frombuffer(self.data, np.uint8)
        self.words: Words = np.ndarray(len(self.data) - 7, "<u8", self.data, strides=1)
        """The eight bytes that start at each position."""
        self._skips: dict[Node, _Skip] = {}

    def longs(self, positions: Longs) -> tuple[Longs, Longs]:
        """Decode the varint at each position."""
        words: npt.NDArray[Any] = self.words[positions]
        value_bits, sizes, longer = self._measure_varints(positions, words)
        words &= value_bits
        words = (words & 0x007F007F007F007F) | (words >> 1 & 0x3F803F803F803F80)
        words = (words & 0x00003FFF00003FFF) | (words >> 2 & 0x0FFFC0000FFFC000)
        words = (words & 0x000000000FFFFFFF) | (words >> 4 & 0x00FFFFFFF0000000)
        if len(longer):
            ninth, tenth = (self.bytes[positions[longer] + index].astype(np.uint64) for index in (8, 9))
            if (tenth[ninth > 127] > 1).any():
                raise ValueError("more than 64 bits")
            words[longer] |= (ninth & 127) << 56 | (tenth & ninth >> 7) << 63
        return ((words >> 1) ^ -(words & 1)).view(np.int64), positions + sizes

    def _measure_varints(self, positions: Longs, words: Words) -> tuple[Words, arrays.Bytes, arrays.Indices]:
        """Measure the varints that begin with these words.

        Return a mask of each one's bits, its size in bytes, and the indices of those that are longer than a word.
        """
        stops = ~words & _TOP_BITS
        value_bits = stops ^ (stops - _ONE)
        sizes = np.bitwise_count(value_bits) >> 3
        longer = np.logical_not(stops).nonzero()[0]
        if len(longer):
            sizes[longer] += 1 + (self.bytes[positions[longer] + 8] >> 7)
        return value_bits, sizes, longer

    def sizes(self, positions: Longs) -> tuple[Longs, Longs]:
        """Decode lengths or schema indices, which are never negative and usually take one byte."""
        first = self.bytes.take(positions)
        if not np.count_nonzero(first & 0x81):
            return (first >> 1).astype(np.int64), positions + 1
        sizes, positions = self.longs(positions)
        if sizes.view(np.uint64).max() >= 2**31:
            raise ValueError("invalid size")
        return sizes, positions

    def skip(self, node: Node, positions: Longs) -> Longs:
        """Skip one value of the node's type at each position."""
        if node.width is not None:
            return positions + node.width
        if len(positions) < _FEW_LANES:
            return np.array(list(map(self._skip_one(node), positions.tolist())), np.int64)
        match node.kind:
            case "int" | "long" | "enum":
                return positions + self._measure_varints(positions, self.words[positions])[1]
            case "bytes" | "string":
                sizes, positions = self.sizes(positions)
                return positions + sizes
            case "array" | "map":
                return self.items(node, positions)[-1]
            case "union":
                return self._skip_union(node, positions)
        for child in node.children:
            positions = self.skip(child, positions)
        return positions

    def _skip_union(self, union: Node, positions: Longs) -> Longs:
        """Skip unions. A branch that does not exist is reported later, when the values are decoded."""
        branches, positions = self.sizes(positions)
        for index, branch in enumerate(union.children):
            if branch.width == 0:
                continue
            lanes = (branches == index).nonzero()[0]
            if len(lanes) == len(positions):
                return self.skip(branch, positions)
            positions[lanes] = self.skip(branch, positions.take(lanes))
        return positions

    def items(self, node: Node, positions: Longs) -> tuple[Longs, Longs, Longs]:
        """Find the items of arrays or maps. Return how many each has, and where all the items begin, in order."""
        item = node.children[0]
        runs: list[Longs] = []
        totals, ends, lanes = np.zeros_like(positions), positions.copy(), np.arange(len(positions))
        # A writer may cut an array into runs, and gives the size of those with a negative count.
        while len(lanes) and (len(lanes) >= _FEW_LANES or len(runs) < 2):
            counts, positions = self.longs(ends[lanes])
            sized = counts < 0
            if sized.any():
                positions[sized] = self.longs(positions[sized])[1]
            counts = np.abs(counts)
            starts, ends[lanes] = self.repeat(item, positions, counts, int(totals.sum()))
            totals[lanes] += counts
            if len(starts):
                runs.append(starts)
            lanes = lanes[counts > 0]
        for lane in lanes.tolist():
            starts, ends[lane] = self._find_remaining_items(
                item, int(ends[lane]), self._max_values(item) - int(totals.sum())
            )
            totals[lane] += len(starts)
            runs.append(starts)
        return totals, runs[0] if len(runs) == 1 else np.sort(np.concatenate([ends[:0], *runs])), ends

    def _find_remaining_items(self, item: Node, position: int, max_values: int) -> tuple[Longs, int]:
        """Find the remaining items of one array, which may have a separate run for each item."""
        starts, skip = array("q"), self._skip_one(item)
        while (run := _read_run_header(self.data, position))[0]:
            count, position = run
            if len(starts) + count > max_values:
                raise ValueError("more values than bytes")
            for _ in range(count):
                starts.append(position)
                position = skip(position)
        return np.array(starts, np.int64), run[1]

    def _max_values(self, node: Node) -> int:
        return _MAX_EMPTY_VALUES if node.width == 0 else len(self.data)

    def repeat(self, node: Node, positions: Longs, counts: Longs, earlier: int = 0) -> tuple[Longs, Longs]:
        """Find the starts of `counts` consecutive values at each position.

        Together with the `earlier` values, there may be no more than the data can hold.
        """
        max_values = self._max_values(node) - earlier
        if counts.view(np.uint64).max(initial=0) > max_values or counts.sum() > max_values:
            raise ValueError("more values than bytes")
        offsets = np.cumsum(counts) - counts
        if node.width is not None:
            starts = np.repeat(positions - offsets * node.width, counts) + np.arange(counts.sum()) * node.width
            return starts, positions + counts * node.width
        starts, ends = np.empty(counts.sum(), np.int64), positions.copy()
        lanes, step = np.flatnonzero(counts), 0
        while len(lanes) >= _FEW_LANES:
            positions, slots, left = ends.take(lanes), offsets.take(lanes), counts.take(lanes)
            for step in range(step, left.min()):  # noqa: B020 - resumes at the last step
                starts[slots + step] = positions
                positions = self.skip(node, positions)
            step += 1
            ends[lanes] = positions
            lanes = lanes[left > step]
        skip = self._skip_one(node)
        for lane in lanes.tolist():
            position = int(ends[lane])
            for slot in range(offsets[lane] + step, offsets[lane] + counts[lane]):
                starts[slot], position = position, skip(position)
            ends[lane] = position
        return starts, ends

    def _skip_one(self, node: Node) -> _Skip:
        if node not in self._skips:
            self._skips[node] = _build_skip(node, self.data, self._skip_one)
        return self._skips[node]


def _read_run_header(data: bytes, position: int) -> tuple[int, int]:
    """Read the header of a run of items. Return their count, and where the first begins."""
    count, position = decode_long(data, position)
    return (count, position) if count >= 0 else (-count, decode_long(data, position)[1])


def _build_skip(node: Node, data: bytes, skip_of: Callable[[Node], _Skip]) -> _Skip:  # noqa: C901 - one closure for each kind
    """Build a function that does what `Walker.skip` does, for a single position."""
    if node.width is not None:
        return node.width.__add__
    if node.kind == "recursion":
        return lambda position: skip_of(node.children[0])(position)
    inner = [skip_of(child) for child in node.children]

    def number(position: int) -> int:
        while data[position] > 127:
            position += 1
        return position + 1

    def size_at(position: int) -> tuple[int, int]:
        size, position = decode_long(data, position)
        if size < 0:
            raise ValueError("invalid size")
        return size, position

    def text(position: int) -> int:
        byte = data[position]
        return sum(size_at(position)) if byte & 0x81 else position + 1 + (byte >> 1)

    def union(position: int) -> int:
        byte = data[position]
        index, position = size_at(position) if byte & 0x81 else (byte >> 1, position + 1)
        return inner[index](position)

    def record(position: int) -> int:
        for skip in inner:
            position = skip(position)
        return position

    def runs(position: int) -> int:
        width = node.children[0].width
        while (run := _read_run_header(data, position))[0]:
            count, position = run
            if width is None:
                for _ in range(count):
                    position = inner[0](position)
            else:
                position += count * width
        return run[1]

    kinds = {"bytes": text, "string": text, "union": union, "record": record, "array": runs, "map": runs}
    return kinds.get(node.kind, number)
