"""Find where inside two values they differ, and why. All pairs are processed together, one nesting level at a time."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.diff.rules.normalise import pick_labels, sort_lists
from airflow_provider_megadiff.diff.rules.scope import Scope
from airflow_provider_megadiff.diff.rules.tolerance import find_tolerated
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Flags, Indices, Transform
from airflow_provider_megadiff.values.json import documents, marks, reference
from airflow_provider_megadiff.values.json.documents import JsonType, Members, json_types
from airflow_provider_megadiff.values.paths import Segment, Wildcard, format_path, format_segment, is_plain_name

REASONS = ("missing_left", "missing_right", "null", "type", "value")


@dataclass(frozen=True)
class Differences:
    """Pairs of unequal values, as canonical text. An Arrow null means that the value is missing."""

    rows: Indices
    """The index of the pair of rows that each difference belongs to."""
    paths: pa.Array
    patterns: pa.Array
    """The paths as the summary lists them, with wildcards for list positions and for keys that could be data."""
    left: pa.Array
    right: pa.Array

    @classmethod
    def in_column(cls, name: str, rows: Indices, left: pa.Array, right: pa.Array) -> "Differences":
        """Wrap the unequal values of a whole column, where a missing value counts as null."""
        paths = pa.repeat(format_path((name,)), len(rows))
        return cls(rows, paths, paths, _absent_as_null(left), _absent_as_null(right))

    @classmethod
    def concat(cls, pieces: list["Differences"], ranks: list[Indices]) -> "Differences":
        """Combine several sets of differences, sorted by row and then by `ranks`. Ties keep the order of the pieces."""
        if len(pieces) == 1:
            return pieces[0]
        rows = np.concatenate([piece.rows for piece in pieces])
        order = np.lexsort((np.concatenate(ranks), rows))
        columns = zip(*(piece._texts for piece in pieces), strict=True)
        return cls(rows.take(order), *(pa.concat_arrays(column).take(order) for column in columns))

    @property
    def _texts(self) -> tuple[pa.Array, ...]:
        return self.paths, self.patterns, self.left, self.right

    def select(self, where: Flags) -> "Differences":
        """Keep the flagged differences."""
        return Differences(self.rows[where], *(arrays.select(texts, where) for texts in self._texts))

    def with_values(self, change: Transform) -> "Differences":
        """Apply a function to the values of both sides."""
        return replace(self, left=change(self.left), right=change(self.right))

    def reasons(self) -> Indices:
        """Return the reason for each difference, as an index into `REASONS`."""
        left, right = json_types(self.left), json_types(self.right)
        null = (left == JsonType.NULL) | (right == JsonType.NULL)
        other_type = (left != right) | (marks.is_bytes(self.left) != marks.is_bytes(self.right))
        return np.select([left == JsonType.ABSENT, right == JsonType.ABSENT, null, other_type], range(4), 4)


def _absent_as_null(texts: pa.Array) -> pa.Array:
    return texts.fill_null("null")


def explain(
    found: Differences, scope: Scope, zone: str, tolerated: Counter[int] | None = None
) -> Iterator[Differences]:
    """Yield the innermost values that differ by more than their tolerance. `tolerated` counts the others, by rule."""
    # With recursion, each level would hold its text until the innermost was done.
    pending = [(found, scope)]
    while pending:
        found, scope = pending.pop()
        leaves, maps, lists = _find_leaves(found, scope, zone, tolerated)
        if len(leaves.rows):
            yield leaves
        pending += reversed(list(_open_containers(found, scope, maps, lists)))


def _find_leaves(
    found: Differences, scope: Scope, zone: str, tolerated: Counter[int] | None
) -> tuple[Differences, Flags, Flags]:
    """Return the pairs that differ as a whole, and masks of the pairs of maps and of lists that must be opened."""
    settings = scope.settings
    left_types, right_types = json_types(found.left), json_types(found.right)
    maps = (left_types == JsonType.MAP) & (right_types == JsonType.MAP)
    # The elements of an unordered list cannot be paired, so it differs as a whole.
    lists = (
        (left_types == JsonType.LIST)
        & (right_types == JsonType.LIST)
        & bool(settings.match_by or not settings.unordered)
    )
    opened = maps | lists
    if settings.some_sets:
        sets = lists & (marks.is_set(found.left) | marks.is_set(found.right))
        if sets.any():
            unordered = found.select(sets).with_values(sort_lists)
            lists &= ~sets
            opened[sets] = arrays.same(unordered.left, unordered.right)
    leaves = found.select(~opened)
    close = find_tolerated(leaves.left, leaves.right, settings, zone)
    if tolerated is not None and close.any():
        _count_tolerated(arrays.select(leaves.left, close), scope, tolerated)
    return leaves.select(~close), maps, lists


def _open_containers(
    found: Differences, scope: Scope, maps: Flags, lists: Flags
) -> Iterator[tuple[Differences, Scope]]:
    """Yield the unequal members of the flagged maps and lists, in groups that have the same rules."""
    for where, compare, others in ((maps, _compare_maps, Wildcard.KEY), (lists, _compare_lists, Wildcard.ITEM)):
        if where.any():
            members = compare(found.select(where), scope)
            for branch, inner in scope.branches(others, members.at):
                if branch.any():
                    unequal = members.differences.select(branch)
                    as_nulls = others is Wildcard.KEY and scope.drops_null(inner)
                    unequal = unequal.with_values(_absent_as_null) if as_nulls else unequal
                    yield unequal, inner


def _count_tolerated(values: pa.Array, scope: Scope, tolerated: Counter[int]) -> None:
    numbers = int(np.count_nonzero(json_types(values) == JsonType.NUMBER))
    for rank, count in (
        (scope.find_rule("tolerance", "relative_tolerance"), numbers),
        (scope.find_rule("time_tolerance"), len(values) - numbers),
    ):
        if rank is not None:
            tolerated[rank] += count


@dataclass(frozen=True)
class _UnequalMembers:
    """The members that differ in pairs of lists or maps, each with its position or the JSON text of its key."""

    differences: Differences
    segments: pa.Array

    def at(self, segment: Segment) -> Flags:
        """Flag the members that one segment of a path leads to."""
        if isinstance(segment, Wildcard):
            return np.ones(len(self.segments), np.bool_)
        return arrays.to_flags(
            pc.equal(self.segments, reference.string(segment) if isinstance(segment, str) else segment)
        )


def _compare_maps(found: Differences, scope: Scope) -> _UnequalMembers:
    left, right = (documents.split(side, JsonType.MAP) for side in (found.left, found.right))
    keys = pa.concat_arrays([left.keys, right.keys])
    members, origins = _pair_members(found, left, right, _encode_texts(keys))
    keys = keys.take(origins)
    paths = arrays.concat(members.paths, arrays.each(keys, _format_key))
    patterns = arrays.concat(members.patterns, arrays.each(keys, _format_key_pattern))
    return _UnequalMembers(replace(members, paths=paths, patterns=patterns), keys)


def _format_key(key: str) -> str:
    name = str(reference.parse(key))
    return format_segment(name) if is_plain_name(name) else f"[{key}]"


def _format_key_pattern(key: str) -> str:
    name = str(reference.parse(key))
    return format_segment(name if is_plain_name(name) else Wildcard.KEY)


def _compare_lists(found: Differences, scope: Scope) -> _UnequalMembers:
    left, right = (documents.split(side, JsonType.LIST) for side in (found.left, found.right))
    labels = positions = np.concatenate([left.positions, right.positions])
    match_by = scope.settings.match_by
    if match_by:
        labels = _encode_texts(
            pa.concat_arrays([_number_repeats(side, pick_labels(side.values, match_by)) for side in (left, right)])
        )
    members, origins = _pair_members(found, left, right, labels)
    segments = pa.array(positions.take(origins))
    paths = arrays.concat(members.paths, "[", segments.cast(pa.string()), "]")
    return _UnequalMembers(replace(members, paths=paths, patterns=arrays.concat(members.patterns, "[*]")), segments)


def _number_repeats(members: Members, labels: pa.Array) -> pa.Array:
    """Make sorted labels unique by numbering them, so that elements with the same label are paired in order."""
    indexes = np.arange(len(labels))
    first = (np.diff(_encode_texts(labels), prepend=-1) != 0) | (members.positions == 0)
    repeats = indexes - np.maximum.accumulate(np.where(first, indexes, 0))
    return arrays.concat(labels, ",", pa.array(repeats).cast(pa.string()))


def _encode_texts(texts: pa.Array) -> Indices:
    codes: Indices = pc.dictionary_encode(texts).indices.to_numpy()
    return codes


def _pair_members(found: Differences, left: Members, right: Members, labels: Indices) -> tuple[Differences, Indices]:
    """Pair the members that have the same container and label.

    Returns:
        The pairs that differ, with the path of their container, and the index of each pair's first member. Left members
            are indexed before right ones.
    """
    parents = np.concatenate([left.parents, right.parents]).astype(np.int64)
    _, origins, pairs = np.unique(
        parents * (int(labels.max(initial=0)) + 1) + labels, return_index=True, return_inverse=True
    )
    sides = []
    for members, indexes in zip((left, right), np.split(pairs, [len(left.parents)]), strict=True):
        indices = np.full(len(origins), -1)
        indices[indexes] = np.arange(len(indexes))
        sides.append(members.values.take(pa.array(indices, mask=indices < 0)))
    differ = ~arrays.same(*sides)
    origins = origins[differ]
    containers = parents.take(origins)
    paths, patterns = found.paths.take(containers), found.patterns.take(containers)
    return Differences(found.rows.take(containers), paths, patterns, *(side.filter(differ) for side in sides)), origins
