"""Change a list or map only where it differs, so that its ignored and tolerated parts stay as they are."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import product, zip_longest

import numpy as np
import pyarrow as pa

from airflow_provider_megadiff.diff.matching.explain import Differences, explain
from airflow_provider_megadiff.diff.rules.normalise import Normaliser, pick_labels
from airflow_provider_megadiff.diff.rules.scope import FIXED, IMPLIED, Scope
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Flags
from airflow_provider_megadiff.values.json import documents, marks, reference
from airflow_provider_megadiff.values.json.documents import JsonType, json_types
from airflow_provider_megadiff.values.paths import Wildcard

_MAX_SCALAR_PAIRS = 1_000_000
_MAX_NESTED_PAIRS = 1_000
_UNPAIRED = (
    "the elements of a list cannot be paired, and replacing them would overwrite ignored or tolerated values. "
    "Give the list a 'match_by' rule, or repair this row without the rules."
)
_IN_TEXT = (
    "the value is text that holds a list, and replacing it would overwrite ignored or tolerated values. "
    "Repair this row without the rules."
)


class UnpatchableError(Exception):
    """No value both equals the left's and keeps what the rules forgive. The message quotes no data."""


def has_rules(scope: Scope) -> bool:
    """Tell whether the job's rules may make unlike values equal, here or further inside."""
    return any(IMPLIED < clause.rank < FIXED and clause.settings.keys() != {"mask"} for clause in scope.clauses)


@dataclass(frozen=True)
class Patcher:
    """Merges the target's old value with the left's new one. Both are canonical text, as the target would give it."""

    normaliser: Normaliser

    def patch_column(self, old: pa.Array, new: pa.Array, scope: Scope) -> list[str | UnpatchableError | None]:
        """Merge pairs of values that differ. Return each result, or the error that says why there is none."""
        merged: list[str | UnpatchableError | None] = new.to_pylist()
        is_nested = [json_types(self.normaliser.read(texts, scope)) >= JsonType.LIST for texts in (old, new)]
        for row in np.flatnonzero(is_nested[0] & is_nested[1]):
            try:
                merged[row] = self._patch(old[row].as_py(), new[row].as_py(), scope)
            except UnpatchableError as error:
                merged[row] = error
        return merged

    def _patch(self, old: str | None, new: str | None, scope: Scope, *, drops_null: bool = False) -> str | None:
        """Merge two values, of which None is a missing one. With `drops_null`, a missing value equals null."""
        if old == new or not has_rules(scope):
            return new
        if scope.ignored or self._find_equal([old], [new], scope, drops_null=drops_null)[0]:
            return old
        if old is None or new is None:
            return new
        read = self.normaliser.read(pa.array([old, new]), scope)
        kind, other = map(JsonType, json_types(read))
        if kind is not other or kind < JsonType.LIST:
            return new
        merged = self._patch_map(read, scope) if kind is JsonType.MAP else self._patch_list(read, scope)
        if merged == read[1].as_py():
            return new
        return self._write_as_text(merged, scope) if new.startswith('"') else merged

    def _write_as_text(self, merged: str, scope: Scope) -> str:
        """Return the string that holds a list or map as JSON, if the job would read it back as that."""
        text = reference.string(merged)
        if self.normaliser.read(pa.array([text]), scope)[0].as_py() != merged:
            raise UnpatchableError(_IN_TEXT)
        return text

    def _patch_map(self, pair: pa.Array, scope: Scope) -> str:
        old, new = _list_entries(pair[:1]), _list_entries(pair[1:])
        entries = []
        for key in sorted(old.keys() | new.keys()):
            inner = scope.enter(key)
            merged = self._patch(old.get(key), new.get(key), inner, drops_null=scope.drops_null(inner))
            if merged is not None:
                entries.append(f"{reference.string(key)}:{merged}")
        return f"{{{','.join(entries)}}}"

    def _patch_list(self, pair: pa.Array, scope: Scope) -> str:
        old, new = _list_elements(pair[:1]), _list_elements(pair[1:])
        is_set, inner = marks.is_set(pair), scope.enter(Wildcard.ITEM)
        names_positions = any(isinstance(clause.path[0], int) for clause in scope.inside)
        if scope.settings.sorts or is_set.any():
            elements = self._patch_unordered(old, new, inner, scope.settings.match_by)
        elif len(old) == len(new) or names_positions:
            elements = self._patch_by_position(old, new, scope)
        else:
            elements = self._patch_in_order(old, new, inner)
        text = f"[{','.join(elements)}]"
        return marks.mark_sets(pa.array([text]))[0].as_py() if is_set[1] else text

    def _patch_by_position(self, old: Sequence[str], new: Sequence[str], scope: Scope) -> list[str]:
        merged = [self._patch(*pair, scope.enter(index)) for index, pair in enumerate(zip_longest(old, new))]
        while merged and merged[-1] is None:
            merged.pop()
        filled = [own or given for own, given in zip_longest(merged, new[: len(merged)])]
        if None in filled:  # an ignored element lies beyond one that must go
            raise UnpatchableError(_UNPAIRED)
        return list(filter(None, filled))

    def _patch_in_order(self, old: Sequence[str], new: Sequence[str], scope: Scope) -> list[str]:
        """Merge lists of unlike lengths, in which an element that was added or lost has moved the others."""
        matcher = SequenceMatcher(None, self._normalise(old, scope), self._normalise(new, scope), autojunk=False)
        merged: list[str] = []
        for _, old_start, old_end, new_start, new_end in matcher.get_opcodes():
            merged += self._patch_run(old[old_start:old_end], new[new_start:new_end], scope)
        return merged

    def _patch_run(self, old: Sequence[str], new: Sequence[str], scope: Scope) -> list[str]:
        """Merge the elements that lie at the same place in two lists. Those at either end may be tolerated."""
        if len(old) == len(new):
            return [self._patch(own, given, scope) or given for own, given in zip(old, new, strict=True)]
        head = self._count_equal(old, new, scope)
        tail = self._count_equal(old[head:][::-1], new[head:][::-1], scope)
        old_end, new_end = len(old) - tail, len(new) - tail
        self._check_replaceable(old[head:old_end], new[head:new_end], scope)
        return [*old[:head], *new[head:new_end], *old[old_end:]]

    def _patch_unordered(self, old: Sequence[str], new: Sequence[str], scope: Scope, match_by: str | None) -> list[str]:
        """Keep each old element that equals a new one. Only `match_by` can tell that an element has changed."""
        spare = defaultdict[str | None, list[str]](list)
        # An element that both lists have is taken first, so that it is not the one of two equal ones that goes.
        given = set(new)
        old = sorted(old, key=lambda element: element not in given)
        for compared, element in zip(self._normalise(old, scope), old, strict=True):
            spare[compared].append(element)
        merged, unpaired = list(new), defaultdict[str, list[int]](list)
        compared_new = self._normalise(new, scope)
        for index, label in enumerate(_list_labels(compared_new, match_by)):
            if spare[compared_new[index]]:
                merged[index] = spare[compared_new[index]].pop(0)
            else:
                unpaired[label].append(index)
        left_over = defaultdict[str, list[str]](list)
        for label, elements in zip(_list_labels(list(spare), match_by), spare.values(), strict=True):
            left_over[label] += elements
        for label, indexes in unpaired.items():
            if match_by and len(indexes) == len(left_over[label]) == 1:
                [merged[indexes[0]]] = self._patch_run(left_over[label], [new[indexes[0]]], scope)
            else:
                self._check_replaceable(left_over[label], [new[index] for index in indexes], scope)
        return merged

    def _check_replaceable(self, old: Sequence[str], new: Sequence[str], scope: Scope) -> None:
        """Refuse to replace elements if any of them, were it the one that changed, would have something to keep."""
        if not (old and new and has_rules(scope)):
            return
        is_nested = (json_types(self.normaliser.read(pa.array(old), scope)) >= JsonType.LIST).any()
        if len(old) * len(new) > (_MAX_NESTED_PAIRS if is_nested else _MAX_SCALAR_PAIRS):
            raise UnpatchableError(_UNPAIRED)
        pairs = [(own, given) for own, given in product(old, new) if own != given]
        if is_nested:
            would_keep = any(self._patch(own, given, scope) != given for own, given in pairs)
        else:
            would_keep = self._find_equal([own for own, _ in pairs], [given for _, given in pairs], scope).any().item()
        if would_keep:
            raise UnpatchableError(_UNPAIRED)

    def _count_equal(self, old: Sequence[str], new: Sequence[str], scope: Scope) -> int:
        """Count the elements at the start of two lists that are equal."""
        length = min(len(old), len(new))
        return int(np.argmin([*self._find_equal(old[:length], new[:length], scope), False]))

    def _find_equal(
        self, old: Sequence[str | None], new: Sequence[str | None], scope: Scope, *, drops_null: bool = False
    ) -> Flags:
        """Flag the pairs that the comparison takes for equal."""
        right, left = (self.normaliser.column(pa.array(texts, pa.string()), scope) for texts in (old, new))
        if drops_null:
            left, right = left.fill_null("null"), right.fill_null("null")
        paths, is_equal = pa.repeat("", len(old)), np.ones(len(old), np.bool_)
        unlike = Differences(np.arange(len(old)), paths, paths, left, right).select(~arrays.same(left, right))
        for found in explain(unlike, scope, self.normaliser.zone):
            is_equal[found.rows] = False
        return is_equal

    def _normalise(self, elements: Sequence[str], scope: Scope) -> list[str | None]:
        return list(self.normaliser.column(pa.array(elements, pa.string()), scope).to_pylist())


def _list_labels(elements: Sequence[str | None], match_by: str | None) -> list[str]:
    return (
        list(pick_labels(pa.array(elements, pa.string()), match_by).to_pylist()) if match_by else [""] * len(elements)
    )


def _list_elements(one_list: pa.Array) -> list[str]:
    return list(documents.split(one_list, JsonType.LIST).values.to_pylist())


def _list_entries(one_map: pa.Array) -> dict[str, str]:
    members = documents.split(one_map, JsonType.MAP)
    assert members.keys is not None
    keys = (str(reference.parse(key)) for key in members.keys.to_pylist())
    return dict(zip(keys, members.values.to_pylist(), strict=True))
