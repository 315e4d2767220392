"""Edit a buffer of compact JSON lists and maps at every depth at once, so that the cost does not grow with depth."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Bytes, Indices
from airflow_provider_megadiff.values.json.documents import CLOSER, COLON, OPENER, punctuation


def splice(data: Bytes, starts: Indices, ends: Indices, strings: pa.Array) -> Bytes:
    """Replace each byte range with a string. The ranges must ascend and must not overlap."""
    kept = arrays.from_bytes(data, np.concatenate([[0], np.column_stack([starts, ends]).ravel(), [len(data)]]))
    picks = np.arange(len(kept))
    picks[1::2] = len(kept) + np.arange(len(strings))
    return arrays.text_bytes(pa.concat_arrays([kept, strings]).take(picks))[0]


@dataclass(frozen=True)
class Tokens:
    """JSON text, split into tokens.

    A token is a bracket or comma with the text up to the next one: a key, a scalar, both, or nothing. So each member of
    a list or map is a run of tokens that starts with its container's opening bracket or comma.
    """

    data: Bytes
    bounds: Indices
    """Where each token starts, and where the last one ends."""
    marks: Bytes
    """The bracket or comma that each token starts with."""
    levels: Indices
    """The depth of the container that each token's mark belongs to, from 1."""
    keyed: Indices
    """The tokens that hold a key."""
    value_starts: Indices
    """In each token, the position after its mark and key."""

    @classmethod
    def of(cls, data: Bytes) -> Self:
        """Split compact, well-formed lists and maps into tokens."""
        positions, marks, depths = punctuation(data)
        is_colon = marks == COLON
        colons, others = np.flatnonzero(is_colon), np.flatnonzero(~is_colon)
        keyed = colons - np.arange(1, len(colons) + 1)
        bounds, marks = np.append(positions.take(others), len(data)), marks.take(others)
        value_starts = bounds[:-1] + 1
        value_starts[keyed] = positions.take(colons) + 1
        return cls(data, bounds, marks, depths.take(others) + ((marks | 32) == CLOSER), keyed, value_starts)

    def keys(self, tokens: Indices) -> pa.Array:
        """Return the key in each of these tokens, with its quotes."""
        return arrays.slices(self.data, self.bounds.take(tokens) + 1, self.value_starts.take(tokens) - 1)

    def scalars(self, tokens: Indices) -> pa.Array:
        """Return the scalar in each of these tokens."""
        return arrays.slices(self.data, self.value_starts.take(tokens), self.bounds.take(tokens + 1))

    def with_scalars(self, tokens: Indices, scalars: pa.Array) -> "Tokens":
        """Replace the scalars in these tokens."""
        starts, ends = self.value_starts.take(tokens), self.bounds.take(tokens + 1)
        growth = np.cumsum(np.diff(arrays.text_bytes(scalars)[1]) - (ends - starts))
        shifts = np.repeat(np.append(0, growth), np.diff(tokens, prepend=-1, append=len(self.marks)))
        data = splice(self.data, starts, ends, scalars)
        return Tokens(data, self.bounds + shifts, self.marks, self.levels, self.keyed, self.value_starts + shifts[:-1])

    @cached_property
    def siblings(self) -> Indices:
        """The tokens by container, outermost first: an opening bracket, its commas, and its closing bracket."""
        return np.argsort(self.levels.astype(np.uint8), kind="stable")

    def key_order(self, ranks: Indices) -> tuple[Indices, Indices]:
        """Sort the members of each map by the ranks of their keys, which start at 1.

        Returns:
            The new order of `siblings`, and those of them whose key is repeated later in the same map.
        """
        slots = np.zeros(len(self.marks), np.int64)
        slots[self.keyed] = ranks
        slots = slots.take(self.siblings)
        brackets = self.marks.take(self.siblings) | 32
        # Counting closers as well keeps each after the members of its container.
        slots |= np.cumsum((brackets == OPENER) | (brackets == CLOSER)) << 32
        order = np.argsort(slots, kind="stable")
        slots = slots.take(order)
        return order, order[:-1][(slots[1:] == slots[:-1]) & (slots[1:].astype(np.int32) > 0)]

    def drop_members(self, members: Indices) -> Bytes:
        """Return the text without these `siblings`. None of them may be the last member of its container."""
        dropping = np.zeros(len(self.data), np.int8)
        dropping[self.bounds.take(self.siblings.take(members)) + 1] += 1
        dropping[self.bounds.take(self.siblings.take(members + 1)) + 1] -= 1
        return self.data.compress(np.cumsum(dropping, dtype=np.int8) == 0)

    def reorder(self, order: Indices) -> Bytes:
        """Return the text with `siblings` in this order.

        If a container's own members keep their order, they also keep their byte positions.
        """
        siblings, count = self.siblings, len(self.marks)
        if (order[1:] > order[:-1]).all():
            return self.data
        # A member moves by so many tokens within its container, and so does everything inside it.
        lengths = np.diff(siblings, append=count)
        moved = lengths.take(order)
        shifts = np.empty(count, np.int64)
        shifts[order] = np.cumsum(moved) - moved
        shifts -= siblings - siblings[0]
        increments = np.empty(count, np.int64)
        increments[siblings] = np.diff(shifts, prepend=0) + 1
        sources = np.empty(count, np.int32)
        sources[np.cumsum(increments) - 1] = np.arange(count, dtype=np.int32)
        # The member that comes first takes over the opener.
        data = self.data.copy()
        data[self.bounds.take(siblings.take(order))] = self.marks.take(siblings)
        return arrays.text_bytes(arrays.from_bytes(data, self.bounds).take(sources))[0]
