"""Separate JSON text into shapes and scalars, so that the structure is worked on once for each distinct shape.

A shape is a value's text with a hole in place of each scalar: `{"id": 7, "tags": ["a"]}` has the shape
`{"id": _, "tags": [_]}`. The documents of one source seldom have many shapes. So the holes of each distinct shape are
numbered, the shape is rewritten as if it were a document, and the result is a template for all the rows that have it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Bytes, Flags, Indices, Transform
from airflow_provider_megadiff.values.json import documents
from airflow_provider_megadiff.values.json.documents import (
    COLON,
    COMMA,
    OPENER,
    Members,
    find_brackets,
    find_delimiters,
    outside_strings,
)
from airflow_provider_megadiff.values.json.tokens import splice

_HOLE = b"\xff"  # UTF-8 never has this byte
_SPACE = ord(" ")
_MIN_BYTES = 2**16
_MAX_COMMAS_PER_KEY = 2
_ROWS_PER_SAMPLED_ROW = 32
# These three are sizes of the distinct shapes, as a share of the size of all shapes.
_FEW = 1 / 24
_TOO_MANY = 1 / 5
_TOO_MANY_IN_SAMPLE = 3 / 4


@dataclass(frozen=True)
class Fillers:
    """The values that go in the holes. To save a copy, most of them stay in the text in which they were found."""

    sources: tuple[pa.Array, ...]
    indices: Indices
    """For each hole, the index of its value among the strings of all the `sources`."""

    def put(self, holes: Indices, values: pa.Array) -> "Fillers":
        """Give some holes new values."""
        indices = self.indices.copy()
        indices[holes] = self._number(values)
        return Fillers((*self.sources, values), indices)

    def gather(self, codes: Indices, literals: pa.Array) -> pa.Array:
        """Return the value of each hole in `codes`. A negative code is an index from the end of `literals`."""
        indices = np.concatenate([self.indices, self._number(literals)]).take(codes)
        return pc.take(pa.concat_arrays([*self.sources, literals]), indices, boundscheck=False)

    def _number(self, values: pa.Array) -> Indices:
        """Return the indices that the values have when they follow the `sources`."""
        first = sum(map(len, self.sources))
        return np.arange(first, first + len(values), dtype=np.int32)


@dataclass(frozen=True)
class Scalars:
    """Where the scalars are in the text of well-formed lists and maps."""

    data: Bytes
    bounds: Indices
    """The start of the text, the start and the end of each scalar, and the end of the text."""
    first_bytes: Bytes

    @classmethod
    def find(cls, data: Bytes) -> Self:
        """Find the scalars. A key that has white space before its colon is taken for one."""
        between = find_delimiters(data)
        between |= data <= _SPACE
        between &= outside_strings(data)
        # Each key and scalar as a pair of positions: the byte before it, and its last byte.
        words = np.flatnonzero(between[1:] != between[:-1]).reshape(-1, 2)
        scalars = words.take(np.flatnonzero(data[1:].take(words[:, 1]) != COLON), axis=0)
        bounds = np.empty(scalars.size + 2, np.int32)
        bounds[0], bounds[1:-1], bounds[-1] = -1, scalars.ravel(), len(data) - 1
        bounds += 1
        return cls(data, bounds, data[1:].take(scalars[:, 0]))

    def take(self, indices: Indices) -> pa.Array:
        """Return the text of some scalars."""
        return arrays.from_bytes(self.data, self.bounds).take(2 * indices + 1)

    def follow(self, text: str) -> Flags:
        """Return a mask of the scalars that come directly after some text."""
        return arrays.to_flags(pc.ends_with(arrays.from_bytes(self.data, self.bounds), text))[:-1:2]

    def select(self, where: Flags) -> "Scalars":
        """Keep the flagged scalars. The others become part of the shapes."""
        bounds = self.bounds.compress(np.concatenate([[True], where.repeat(2), [True]]))
        return Scalars(self.data, bounds, self.first_bytes.compress(where))

    def find_holders(self, positions: Indices) -> Indices:
        """Return the indices of the scalars that hold any of these byte positions."""
        return np.flatnonzero(arrays.rows_at(positions, self.bounds)[1::2])

    def as_fillers(self) -> Fillers:
        """Return the scalars as they are written."""
        indices = np.arange(1, len(self.bounds) - 1, 2, dtype=np.int32)
        return Fillers((arrays.from_bytes(self.data, self.bounds),), indices)


@dataclass(frozen=True)
class Shapes:
    """The shape of each of some values."""

    texts: pa.Array

    @classmethod
    def of(cls, scalars: Scalars, offsets: Indices) -> Self:
        """Cut the scalars out of the values that start at `offsets`."""
        # The first byte of each scalar stays with the text before it, and becomes its hole.
        bounds = scalars.bounds.copy()
        bounds[1:-1:2] += 1
        gaps = arrays.from_bytes(scalars.data, bounds).take(np.arange(0, len(bounds), 2, dtype=np.int32))
        data, gap_offsets = arrays.text_bytes(gaps)
        data = data.copy()
        data[gap_offsets[1:-1] - np.intp(1)] = ord(_HOLE)
        first_gaps = np.searchsorted(bounds[1:-1:2], offsets)
        offsets = offsets - bounds.take(2 * first_gaps) + gap_offsets.take(first_gaps)
        return cls(arrays.from_bytes(data, offsets))

    @cached_property
    def _encoded(self) -> pa.DictionaryArray:
        return pc.dictionary_encode(self.texts)

    @property
    def size(self) -> int:
        """The size of all the shapes, in bytes."""
        return len(arrays.text_bytes(self.texts)[0])

    @property
    def distinct_bytes(self) -> int:
        """The size of the distinct shapes."""
        return len(arrays.text_bytes(self._encoded.dictionary)[0])

    @property
    def depth(self) -> int:
        """The deepest nesting of any value."""
        return int(documents.punctuation(arrays.text_bytes(self._encoded.dictionary)[0])[2].max(initial=0))

    @property
    def has_hole_for_key(self) -> bool:
        """Whether `Scalars.find` took a key for a scalar."""
        distinct = self._encoded.dictionary.view(pa.binary())
        return bool(pc.match_substring_regex(distinct, r"\xff\s+:").true_count)

    def rewrite(self, change: Transform, fillers: Fillers) -> pa.Array:
        """Apply a function that does not look at scalars, and return the values with their holes filled."""
        pieces = _Pieces.of(change(self._number_holes()))
        counts = np.diff(pieces.offsets).take(self._shape_of_row)
        return _join_runs(self._fill(pieces, pieces.offsets, fillers), counts)

    def split(self, split: Callable[[pa.Array], Members], fillers: Fillers) -> Members:
        """Split maps with a function that does not look at scalars, and fill the holes of their members."""
        members = split(self._number_holes())
        pieces = _Pieces.of(members.values)
        counts = np.diff(members.offsets).take(self._shape_of_row)
        picks = arrays.ranges(members.offsets.take(self._shape_of_row), counts)
        filled = self._fill(pieces, pieces.offsets.take(members.offsets), fillers)
        values = _join_runs(filled, np.diff(pieces.offsets).take(picks))
        parents = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
        return Members(len(counts), parents, values, pc.dictionary_encode(members.keys).take(picks))

    @cached_property
    def _shape_of_row(self) -> Indices:
        indices: Indices = self._encoded.indices.to_numpy().astype(np.intp)
        return indices

    @cached_property
    def _hole_counts(self) -> Indices:
        """The number of holes in each distinct shape."""
        counts: Indices = pc.count_substring(self._encoded.dictionary.view(pa.binary()), _HOLE).to_numpy()
        return counts

    def _number_holes(self) -> pa.Array:
        """Return the distinct shapes, with each hole as a word that holds its number within the shape."""
        data, offsets = arrays.text_bytes(self._encoded.dictionary)
        holes = np.flatnonzero(data == ord(_HOLE))
        numbers = pa.array(arrays.ranges(np.zeros_like(self._hole_counts), self._hole_counts)).cast(pa.string())
        words = pc.binary_join_element_wise(_HOLE, numbers.view(pa.binary()), _HOLE, b"").view(pa.string())
        return _splice_values(data, offsets, holes, holes + 1, words)

    def _fill(self, pieces: "_Pieces", offsets: Indices, fillers: Fillers) -> pa.Array:
        """Return the pieces of each row's template in turn. Those of each distinct shape start at `offsets`."""
        counts = np.diff(offsets).take(self._shape_of_row)
        codes = pieces.codes.take(arrays.ranges(offsets.take(self._shape_of_row), counts))
        first_holes = arrays.offsets_of(self._hole_counts.take(self._shape_of_row))[:-1]
        codes += np.repeat(first_holes, counts) * (codes >= 0)
        return fillers.gather(codes, pieces.literals)


def _join_runs(pieces: pa.Array, counts: Indices) -> pa.Array:
    """Join runs of so many strings, without copying their text."""
    data, offsets = arrays.text_bytes(pieces)
    return arrays.from_bytes(data, offsets.take(arrays.offsets_of(counts)))


@dataclass(frozen=True)
class CutLists:
    """Values whose outermost lists are cut out. Lists of many lengths make many shapes, but their items have few."""

    around: Shapes
    """The values, with one hole for all that is in each list."""
    items: Shapes
    """What is in the lists, cut after each list or map. So an item includes any commas and scalars before it."""
    item_offsets: Indices
    """Where the items of each list start, and where the last ones end."""
    first_holes: Indices
    """Among the holes before the cut, the first in each list."""
    hole_counts: Indices

    @classmethod
    def of(cls, shapes: Shapes) -> Self:
        """Cut the lists out of some values."""
        data, offsets = arrays.text_bytes(shapes.texts)
        cuts, is_start, is_end = _find_item_bounds(data)
        starts, ends = cuts[is_start], cuts[is_end]
        found = np.flatnonzero(~is_end[:-1] & (np.diff(cuts) > 0))
        items = arrays.slices(data, cuts.take(found), cuts.take(found + 1))
        item_offsets = np.append(np.searchsorted(found, np.flatnonzero(is_start)), len(found))
        around = _splice_values(data, offsets, starts, ends, pa.repeat(_HOLE, len(starts)).view(pa.string()))
        first_holes, end_holes = np.searchsorted(np.flatnonzero(data == ord(_HOLE)), [starts, ends])
        return cls(Shapes(around), Shapes(items), item_offsets, first_holes, end_holes - first_holes)

    def rewrite_items(self, change: Transform, fillers: Fillers) -> Fillers:
        """Rewrite the lists as `Shapes.rewrite` would, and return the fillers for `around`, which include them."""

        def change_items(items: pa.Array) -> pa.Array:
            lists = change(arrays.concat("[", pc.ascii_ltrim(items, documents.WHITE_SPACE + ","), "]"))
            contents = pc.binary_slice(lists.view(pa.binary()), 1, -1).view(pa.string())
            return pc.ascii_rtrim(arrays.concat(",", contents), ",")  # white space alone gets no comma

        inner = arrays.ranges(self.first_holes, self.hole_counts)
        items = self.items.rewrite(change_items, replace(fillers, indices=fillers.indices.take(inner)))
        data, offsets = arrays.text_bytes(items)
        bounds = offsets.take(self.item_offsets)
        joined = arrays.slices(data, np.minimum(bounds[:-1] + 1, bounds[1:]), bounds[1:])  # without the first comma
        places = self.first_holes - arrays.offsets_of(self.hole_counts)[:-1]
        outer = replace(fillers, indices=np.insert(np.delete(fillers.indices, inner), places, 0))
        return outer.put(places + np.arange(len(places)), joined)


def _find_item_bounds(data: Bytes) -> tuple[Indices, Flags, Flags]:
    """Find where the content of each outermost list starts and ends, and where each list or map directly in it ends.

    Returns:
        Those positions, which of them start the content of a list, and which end it.
    """
    brackets = np.flatnonzero(find_brackets(data) & outside_strings(data))
    marks = data.take(brackets)
    opens, of_list = (marks | 32) == OPENER, marks < OPENER
    steps = opens.view(np.int8) * 2 - 1
    list_depths = np.cumsum(steps * of_list, dtype=np.int32)
    is_start, is_end = of_list & opens & (list_depths == 1), of_list & (list_depths == 0)
    inside = (list_depths > 0) & ~is_start
    ends_item = inside & (np.cumsum(steps * inside, dtype=np.int32) == 0)
    found = np.flatnonzero(is_start | ends_item | is_end)
    return brackets.take(found) + ~is_end.take(found), is_start.take(found), is_end.take(found)


@dataclass(frozen=True)
class Repeats:
    """Lists and maps, taken apart so that their shapes repeat as much as possible."""

    scalars: Scalars
    whole: Shapes
    cut: CutLists | None

    @classmethod
    def of(cls, containers: pa.Array) -> Self:
        """Cut out the scalars, and the lists too unless the shapes are few without that."""
        data, offsets = arrays.text_bytes(containers)
        scalars = Scalars.find(data)
        whole = Shapes.of(scalars, offsets)
        are_few = len(containers) * _FEW >= 1 and whole.distinct_bytes <= whole.size * _FEW
        return cls(scalars, whole, None if are_few else CutLists.of(whole))

    @property
    def parts(self) -> list[Shapes]:
        """The shapes of the values, and then those of any items that were cut out."""
        return [self.cut.around, self.cut.items] if self.cut else [self.whole]

    @property
    def distinct_share(self) -> float:
        """How much of the text of the shapes is left once the repeats are dropped."""
        return sum(part.distinct_bytes for part in self.parts) / self.whole.size


def find_repeats(containers: pa.Array, take_apart: Callable[[pa.Array], Repeats] = Repeats.of) -> Repeats | None:
    """Take well-formed lists and maps apart, or return None if their shapes do not repeat enough to save time."""
    data, _ = arrays.text_bytes(containers)
    if len(data) < _MIN_BYTES or _is_mostly_lists_of_scalars(data):
        return None
    sample = containers[: len(containers) // _ROWS_PER_SAMPLED_ROW]
    if len(sample) > 1 and take_apart(sample).distinct_share > _TOO_MANY_IN_SAMPLE:
        return None
    found = take_apart(containers)
    return found if found.distinct_share <= _TOO_MANY else None


def _is_mostly_lists_of_scalars(data: Bytes) -> bool:
    """Tell from its start whether text has few keys. It is the work on keys that shapes save."""
    start = data[:_MIN_BYTES]
    return bool(np.count_nonzero(start == COMMA) > _MAX_COMMAS_PER_KEY * np.count_nonzero(start == COLON))


def is_hole(texts: pa.Array) -> Flags:
    """Return a mask of the values that are holes."""
    return arrays.to_flags(pc.starts_with(texts.view(pa.binary()), _HOLE))


def _splice_values(data: Bytes, offsets: Indices, starts: Indices, ends: Indices, strings: pa.Array) -> pa.Array:
    """Replace byte ranges inside the values that start at `offsets`, and return the new values."""
    growth = arrays.offsets_of(np.diff(arrays.text_bytes(strings)[1]) - (ends - starts))
    return arrays.from_bytes(
        splice(data, starts, ends, strings), offsets + growth.take(np.searchsorted(starts, offsets))
    )


@dataclass(frozen=True)
class _Pieces:
    """Templates, each as a series of literal texts and holes."""

    literals: pa.Array
    codes: Indices
    """For a hole, its number. For a literal, its index counted from the end of `literals`, which is negative."""
    offsets: Indices
    """Where the pieces of each template start, and where the last ones end."""

    @classmethod
    def of(cls, templates: pa.Array) -> Self:
        parts = pc.split_pattern(templates.view(pa.binary()), _HOLE)
        texts, offsets = parts.values.view(pa.string()), parts.offsets.to_numpy()
        is_hole = arrays.ranges(np.zeros(len(parts), np.int32), np.diff(offsets)) % 2 == 1
        codes = np.arange(-len(texts), 0, dtype=np.int32)
        codes[is_hole] = texts.filter(is_hole).cast(pa.int32()).to_numpy()
        has_text = np.diff(arrays.text_bytes(texts)[1]) > 0
        return cls(texts, codes[has_text], arrays.offsets_of(has_text.view(np.int8)).take(offsets))
