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
from airflow_provider_megadiff.values.json.documents import COLON, JsonType, Members, find_delimiters, outside_strings
from airflow_provider_megadiff.values.json.tokens import splice

_HOLE = b"\xff"  # UTF-8 never has this byte
_SPACE, _LIST_OPENER, _LIST_CLOSER = b" []"
_MIN_BYTES = 2**16
_ROWS_PER_SAMPLED_ROW = 32
# These three are sizes of the distinct shapes, as a share of the size of all shapes.
_FEW = 1 / 8
_TOO_MANY = 1 / 3
_TOO_MANY_IN_SAMPLE = 3 / 4


@dataclass(frozen=True)
class Fillers:
    """The values that go in the holes. To save a copy, most of them stay in the text in which they were found."""

    sources: tuple[pa.Array, ...]
    indices: Indices
    """For each hole, the index of its value among the strings of all the `sources`."""

    def put(self, holes: Indices, values: pa.Array) -> "Fillers":
        """Give some holes new values."""
        indices, first = self.indices.copy(), sum(map(len, self.sources))
        indices[holes] = np.arange(first, first + len(values), dtype=np.int32)
        return Fillers((*self.sources, values), indices)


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
        templates = change(self._number_holes())
        return self._fill(templates, np.arange(len(templates) + 1), fillers)[0]

    def split(self, split: Callable[[pa.Array], Members], fillers: Fillers) -> Members:
        """Split maps with a function that does not look at scalars, and fill the holes of their members."""
        members = split(self._number_holes())
        values, picks = self._fill(members.values, members.offsets, fillers)
        counts = np.diff(members.offsets).take(self._encoded.indices.to_numpy())
        parents = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
        return Members(len(counts), parents, values, pc.dictionary_encode(members.keys).take(picks))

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

    def _fill(self, templates: pa.Array, groups: Indices, fillers: Fillers) -> tuple[pa.Array, Indices]:
        """Fill in, for each row, the templates of its shape.

        Args:
            templates: Text with numbered holes.
            groups: Where the templates of each distinct shape start, and where the last ones end.
            fillers: The values for the holes of all the rows.

        Returns:
            The texts, and the index of each one's template.
        """
        pieces = _Pieces.of(templates)
        shapes = self._encoded.indices.to_numpy().astype(np.intp)
        picks = arrays.ranges(groups.take(shapes), np.diff(groups).take(shapes))
        first_pieces = pieces.offsets.take(groups)
        counts = np.diff(first_pieces).take(shapes)
        chosen = arrays.ranges(first_pieces.take(shapes), counts)
        first_holes = arrays.offsets_of(self._hole_counts.take(shapes))[:-1]
        # A literal has a negative code, which counts from the end. A hole's number counts from its row's first hole.
        codes = pieces.codes.take(chosen)
        codes += np.repeat(first_holes, counts) * (codes >= 0)
        first_literal = sum(map(len, fillers.sources))
        literals = np.arange(first_literal, first_literal + len(pieces.literals), dtype=np.int32)
        indices = np.concatenate([fillers.indices, literals]).take(codes)
        filled = pa.concat_arrays([*fillers.sources, pieces.literals]).take(indices)
        data, offsets = arrays.text_bytes(filled)
        return arrays.from_bytes(data, offsets.take(arrays.offsets_of(np.diff(pieces.offsets).take(picks)))), picks


@dataclass(frozen=True)
class CutLists:
    """Values whose outermost lists are cut out. Lists of many lengths make many shapes, but their items have few."""

    around: Shapes
    """The values, with one hole for all the items of each list."""
    lists: Members
    items: Shapes
    first_holes: Indices
    """Among the holes before the cut, the first in each list."""
    hole_counts: Indices

    @classmethod
    def of(cls, shapes: Shapes) -> Self:
        """Cut the lists out of some values."""
        data, offsets = arrays.text_bytes(shapes.texts)
        brackets = np.flatnonzero(((data == _LIST_OPENER) | (data == _LIST_CLOSER)) & outside_strings(data))
        opens = data.take(brackets) == _LIST_OPENER
        depths = np.cumsum(np.where(opens, 1, -1))
        starts, ends = brackets[opens & (depths == 1)], brackets[depths == 0] + 1
        lists = documents.split(arrays.slices(data, starts, ends), JsonType.LIST)
        holes = np.flatnonzero(data == ord(_HOLE))
        first_holes = np.searchsorted(holes, starts)
        around = _splice_values(data, offsets, starts + 1, ends - 1, pa.repeat(_HOLE, len(starts)).view(pa.string()))
        return cls(Shapes(around), lists, Shapes(lists.values), first_holes, np.searchsorted(holes, ends) - first_holes)

    def rewrite_items(self, change: Transform, fillers: Fillers) -> Fillers:
        """Rewrite the items as `Shapes.rewrite` does, and return the fillers for `around`, which include them."""
        inner = arrays.ranges(self.first_holes, self.hole_counts)
        own = replace(fillers, indices=fillers.indices.take(inner))
        data, offsets = arrays.text_bytes(self.items.rewrite(lambda items: arrays.concat(",", change(items)), own))
        bounds = offsets.take(self.lists.offsets)
        joined = arrays.slices(data, np.minimum(bounds[:-1] + 1, bounds[1:]), bounds[1:])  # without the first comma
        places = self.first_holes - arrays.offsets_of(self.hole_counts)[:-1]
        outer = replace(fillers, indices=np.insert(np.delete(fillers.indices, inner), places, 0))
        return outer.put(places + np.arange(len(places)), joined)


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
    if len(arrays.text_bytes(containers)[0]) < _MIN_BYTES:
        return None
    sample = containers[: len(containers) // _ROWS_PER_SAMPLED_ROW]
    if len(sample) >= _ROWS_PER_SAMPLED_ROW and take_apart(sample).distinct_share > _TOO_MANY_IN_SAMPLE:
        return None
    found = take_apart(containers)
    return found if found.distinct_share <= _TOO_MANY else None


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
