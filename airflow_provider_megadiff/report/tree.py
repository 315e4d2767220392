"""Lay out a changed row as a tree. Its marked leaves are exactly the changes that the comparison found in it."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal, NamedTuple

import pyarrow as pa

from airflow_provider_megadiff.diff.evidence import ChangedRow, ValueChange
from airflow_provider_megadiff.diff.planning.columns import ColumnPlan
from airflow_provider_megadiff.diff.rules.normalise import pick_labels
from airflow_provider_megadiff.diff.rules.scope import Scope
from airflow_provider_megadiff.values.json import reference
from airflow_provider_megadiff.values.paths import Segment, is_plain_name, parse_path

_EQUAL_COLUMNS = 40
_EQUAL_MEMBERS = 12

_Members = Mapping[Segment, tuple[str | None, str | None]]
"""The left and right value of each member of a row, a map or a list."""

_parse_path = lru_cache(4096)(parse_path)


class Line(NamedTuple):
    """One line of a tree. Values are canonical text, and None means missing.

    A `branch` has changes below it. An `accepted` value looks different, but a rule made it equal. An `omitted` line
    stands for further equal members. Only a `changed` line has a path.
    """

    kind: Literal["branch", "changed", "equal", "accepted", "omitted"]
    depth: int
    label: str
    left: str | None = None
    right: str | None = None
    path: str = ""


@dataclass
class _Node:
    """The changes at one path, and below it. With `match_by`, a position can have both."""

    changes: list[ValueChange] = field(default_factory=list)
    children: dict[Segment, "_Node"] = field(default_factory=dict)


def list_lines(row: ChangedRow, columns: Mapping[str, ColumnPlan]) -> Iterator[Line]:
    """List a row's changes, the branches that lead to them and, if it has its values, those beside them."""
    if row.values is None and all(is_plain_name(change.path) for change in row.changes):  # a flat row needs no tree
        return (Line("changed", 0, path, left, right, path) for _, path, left, right in row.changes)
    root = _Node()
    for change in row.changes:
        node = root
        for step in _parse_path(change.path):
            node = node.children.get(step) or node.children.setdefault(step, _Node())
        node.changes.append(change)
    if row.values is None:
        return _walk(root, 0, {}, {})
    members: _Members = dict(zip(columns, zip(*row.values, strict=True), strict=True))
    return _walk(root, 0, members, {name: column.scope for name, column in columns.items()})


def _walk(node: _Node, depth: int, members: _Members, scopes: Mapping[Segment, Scope]) -> Iterator[Line]:
    room = _EQUAL_MEMBERS if depth else _EQUAL_COLUMNS
    for step in {**members, **node.children}:
        label = f"[{step}]" if isinstance(step, int) else str(step)
        child = node.children.get(step)
        if child is None:
            room -= 1
            if room >= 0:
                left, right = members[step]
                yield Line("equal" if left == right else "accepted", depth, label, left, right)
            continue
        for change in child.changes:
            yield Line("changed", depth, label, change.left, change.right, change.path)
        if child.children:
            yield Line("branch", depth, label)
            inner = _pair_members(*members[step], scopes[step]) if step in members else {}
            inner_scopes = {each: scopes[step].enter(each) for each in child.children if each in inner}
            yield from _walk(child, depth + 1, inner, inner_scopes)
    if room < 0:
        yield Line("omitted", depth, f"{-room:,} more equal")


def _pair_members(left: str | None, right: str | None, scope: Scope) -> _Members:
    """Pair the members of two maps or lists as the comparison did."""
    lefts, rights = _open(left), _open(right)
    match_by = scope.settings.match_by
    if match_by and 0 in lefts and 0 in rights:
        partners = dict(zip(_label_elements(rights, match_by), rights.values(), strict=True))
        labels = _label_elements(lefts, match_by)
        return {step: (lefts[step], partners.get(label)) for step, label in zip(lefts, labels, strict=True)}
    return {step: (lefts.get(step), rights.get(step)) for step in {**lefts, **rights}}


def _open(text: str | None) -> dict[Segment, str]:
    value = reference.parse(text or "null")
    if isinstance(value, dict):
        return {name: reference.dump(member) for name, member in value.items()}
    return dict(enumerate(map(reference.dump, value))) if isinstance(value, list) else {}


def _label_elements(elements: dict[Segment, str], match_by: str) -> Iterator[tuple[str, int]]:
    """Yield each element's `match_by` field, and which of the elements with that value it is."""
    seen: Counter[str] = Counter()
    for label in pick_labels(pa.array(list(elements.values()), pa.string()), match_by).to_pylist():
        seen[label] += 1
        yield label, seen[label]
