"""Detect lists whose elements only moved. This needs whole values, since a single changed element cannot show it."""

import json
from collections.abc import Iterator
from typing import Any

from airflow_provider_megadiff.diff.evidence import ValueChange, is_cut
from airflow_provider_megadiff.diff.rules.normalise import MASKED
from airflow_provider_megadiff.values.aliases import split_words
from airflow_provider_megadiff.values.paths import Path, Wildcard, segment_matches

Lists = list[tuple[list[Any], list[Any]]]

# Numbers are parsed as bytes, so that Python's == and repr compare values exactly and quickly.
_parse = json.JSONDecoder(parse_int=str.encode, parse_float=str.encode, parse_constant=str.encode).decode
_MASKED = repr(_parse(MASKED))
_ID_WORDS = frozenset({"id", "key", "sku", "code", "uuid", "no", "number", "name"})


def find_differing_lists(cells: list[ValueChange], path: Path) -> list[Lists | None]:
    """Return the pairs of unequal lists at a path, for each cell that has any. A cell that was cut short gives None."""
    found: list[Lists | None] = []
    for cell in cells:
        if is_cut(cell.left) or is_cut(cell.right):
            found.append(None)
            continue
        lists = list(_lists_at(_parse(cell.left or "null"), _parse(cell.right or "null"), path))
        if lists:
            found.append(lists)
    return found


def is_only_reordered(lists: Lists) -> bool:
    """Check that each pair has the same elements. Masked values look alike, so a list with one never passes."""
    return all(
        sorted(map(repr, left)) == sorted(map(repr, right)) and _MASKED not in repr(left) for left, right in lists
    )


def find_pairing_field(lists: Lists) -> str | None:
    """Find a field that identifies the elements, if pairing by it leaves far fewer differences than by position."""
    elements = [element for pair in lists for side in pair for element in side]
    if not elements or not all(isinstance(element, dict) for element in elements):
        return None
    shared: list[str] = sorted(set(elements[0]).intersection(*elements))
    names = [name for name in shared if all(_can_identify(element[name]) for element in elements)]
    names.sort(key=lambda name: (not _is_named_as_id(name), isinstance(elements[0][name], bytes)))
    by_position = _count_differences(lists, None) or 0
    costs = {name: cost for name in names[:20] if (cost := _count_differences(lists, name)) is not None}
    helpful = [name for name, cost in costs.items() if 2 * cost <= by_position]
    return min(helpful, key=lambda name: (not _is_named_as_id(name), costs[name]), default=None)


def _can_identify(value: object) -> bool:
    """Check for text or a whole number. A price may be unique too, but only by chance."""
    return isinstance(value, str) or (isinstance(value, bytes) and value.isdigit())


def _is_named_as_id(name: str) -> bool:
    return not _ID_WORDS.isdisjoint(split_words(name)[-1:])


def _count_differences(lists: Lists, field: str | None) -> int | None:
    """Count the differences left after pairing by a field, or by position. Return None if the field repeats."""
    cost = 0
    for pair in lists:
        left, right = (_index_elements(side, field) for side in pair)
        if len(left) + len(right) < sum(map(len, pair)):
            return None
        for label in left.keys() & right.keys():
            first, second = left[label], right[label]
            if first != second:
                cost += sum(first.get(name, ...) != second.get(name, ...) for name in first | second)
        cost += len(left.keys() ^ right.keys())
    return cost


def _index_elements(elements: list[Any], field: str | None) -> dict[object, Any]:
    return {position if field is None else repr(element[field]): element for position, element in enumerate(elements)}


def _lists_at(left: object, right: object, path: Path) -> Iterator[tuple[list[Any], list[Any]]]:
    if isinstance(left, dict) and isinstance(right, dict) and path:
        for name in left:
            if name in right and segment_matches(path[0], name):
                yield from _lists_at(left[name], right[name], path[1:])
    elif isinstance(left, list) and isinstance(right, list):
        if path and path[0] is Wildcard.ITEM:
            for first, second in zip(left, right, strict=False):
                yield from _lists_at(first, second, path[1:])
        elif not path and left != right:
            yield left, right
