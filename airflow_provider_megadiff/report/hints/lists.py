"""Lists whose elements only moved. A changed leaf cannot show that, so this looks at whole values."""

import json
from collections.abc import Iterator
from typing import Any

from airflow_provider_megadiff.diff.evidence import ValueChange, is_cut
from airflow_provider_megadiff.diff.rules.normalise import MASKED
from airflow_provider_megadiff.values.paths import Path, Wildcard, segment_matches

Lists = list[tuple[list[Any], list[Any]]]

# With the numbers of canonical text as bytes, Python's own == and repr tell values apart exactly, and quickly.
_parse = json.JSONDecoder(parse_int=str.encode, parse_float=str.encode, parse_constant=str.encode).decode
_BLANK = repr(_parse(MASKED))


def differing_lists(cells: list[ValueChange], path: Path) -> list[Lists | None]:
    """For each cell that may differ at the path, its pairs of lists. None where the cell is too long to tell."""
    found: list[Lists | None] = []
    for cell in cells:
        if is_cut(cell.left) or is_cut(cell.right):
            found.append(None)
        elif lists := list(_lists_at(_parse(cell.left or "null"), _parse(cell.right or "null"), path)):
            found.append(lists)
    return found


def only_reordered(lists: Lists) -> bool:
    """Masked values all look alike, so nothing can be said of a list that holds one."""
    return all(
        sorted(map(repr, left)) == sorted(map(repr, right)) and _BLANK not in repr(left) for left, right in lists
    )


def pairing_field(lists: Lists) -> str | None:
    """A field that tells the elements apart, if pairing by it leaves far fewer differences than pairing by place."""
    elements = [element for pair in lists for side in pair for element in side]
    if not elements or not all(isinstance(element, dict) for element in elements):
        return None
    shared: list[str] = sorted(set(elements[0]).intersection(*elements))
    costs = {name: cost for name in shared[:20] if (cost := _cost(lists, name)) is not None}
    best = min(costs, key=costs.__getitem__, default=None)
    return best if best is not None and 2 * costs[best] <= (_cost(lists, None) or 0) else None


def _cost(lists: Lists, field: str | None) -> int | None:
    """The differences left after pairing by a field, or by place. None if the field's values repeat."""
    cost = 0
    for pair in lists:
        left, right = (_by_field(side, field) for side in pair)
        if len(left) + len(right) < sum(map(len, pair)):
            return None
        for label in left.keys() & right.keys():
            if (first := left[label]) != (second := right[label]):
                cost += sum(first.get(name, ...) != second.get(name, ...) for name in first | second)
        cost += len(left.keys() ^ right.keys())
    return cost


def _by_field(elements: list[Any], field: str | None) -> dict[object, Any]:
    return {place if field is None else repr(element[field]): element for place, element in enumerate(elements)}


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
