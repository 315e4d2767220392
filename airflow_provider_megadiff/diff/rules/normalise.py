"""Apply rules to canonical text. Afterwards equal values are identical, except where a tolerance applies.

A masked value becomes a token: its HMAC under a key that is made for the run. Tokens can be compared, and are replaced
by `MASKED` before anything is shown or saved.
"""

import base64
import hmac
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.diff.rules import coerce
from airflow_provider_megadiff.diff.rules.scope import RuleSettings, Scope
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Flags
from airflow_provider_megadiff.values.json import canonical, documents, marks
from airflow_provider_megadiff.values.json.documents import JsonType, Members, container_of, json_types
from airflow_provider_megadiff.values.parse import TextReader
from airflow_provider_megadiff.values.parse.decimal_marks import count_fractions, count_marks
from airflow_provider_megadiff.values.paths import Path, Wildcard, parse_path

MASKED = '"<masked>"'
_EMPTY = pa.array(['""', f'"{marks.BYTES}"', "[]", "{}"])


@dataclass
class Normaliser:
    """Rewrites the values of one split, and records which rules met a value."""

    zone: str
    secret: bytes = field(repr=False)
    used: set[int] = field(default_factory=set)
    marks: Counter[str] = field(default_factory=Counter)
    changes: Counter[tuple[int, str]] = field(default_factory=Counter)
    """How many values were rewritten, by the rank of the rule and the name of its setting."""

    def without_counting(self) -> "Normaliser":
        """Return a normaliser for values whose changes have been counted already."""
        return replace(self, changes=Counter())

    def _count_changes(self, scope: Scope, setting: str, before: pa.Array, after: pa.Array) -> pa.Array:
        """Count the values that a setting rewrote, if a rule gave it, and return `after`."""
        rank = scope.find_rule(setting)
        if rank is not None and after is not before:
            self.changes[rank, setting.removesuffix("_")] += int(np.count_nonzero(~arrays.same(before, after)))
        return after

    def column(self, texts: pa.Array, scope: Scope, inner: Path = ()) -> pa.Array:
        """Normalise a column, or the values at the path `inner` in it.

        A row without that path gives a missing value.
        """
        to_mask = np.zeros(len(texts), np.bool_)
        for segment in inner:
            texts = self.read(texts, scope)
            to_mask |= _find_values_to_mask(texts, scope)
            texts, scope = documents.pick(texts, (segment,)), scope.enter(segment)
        if scope.clauses:
            texts = arrays.update(texts, arrays.present(texts), partial(self._normalise, scope=scope))
        return self._mask(texts, to_mask & (json_types(texts) > JsonType.NULL)) if to_mask.any() else texts

    def _normalise(self, texts: pa.Array, scope: Scope) -> pa.Array:
        """Normalise values, none of which is missing. Those that are ignored come back as missing."""
        if not scope.clauses:
            return texts
        self.used.update(clause.rank for clause in scope.here)
        if scope.ignored:
            return self._count_changes(scope, "ignore", texts, pa.nulls(len(texts), pa.string()))
        settings = scope.settings
        texts = self.read(texts, scope)
        types = json_types(texts)
        strings = types == JsonType.STRING
        if settings.trim or settings.ignore_case:  # in base64, another letter case is another value
            strings &= ~marks.is_bytes(texts) & (settings.as_ != "bytes")
        texts = arrays.update_all(
            texts,
            [
                (strings, partial(self._normalise_strings, scope=scope)),
                (types == JsonType.LIST, partial(self._normalise_lists, scope=scope)),
                (types == JsonType.MAP, partial(self._normalise_maps, scope=scope)),
            ],
        )
        if settings.ignore:
            texts = self._count_changes(scope, "ignore", texts, arrays.keep(texts, types >= JsonType.LIST))
        if settings.empty_equals_null:
            as_nulls = pc.if_else(pc.is_in(texts, _EMPTY), "null", texts)
            texts = self._count_changes(scope, "empty_equals_null", texts, as_nulls)
        return self._apply_masks(texts, scope) if scope.masks_any else texts

    def _apply_masks(self, texts: pa.Array, scope: Scope) -> pa.Array:
        to_mask = _find_values_to_mask(texts, scope)
        if not scope.settings.mask and to_mask.any():  # a mask that cannot enter a value is used on all of it
            self.used.update(clause.rank for clause in scope.inside if clause.settings.get("mask"))
        return self._mask(texts, to_mask)

    def cells(self, cells: pa.Array, to: pa.DataType, settings: RuleSettings) -> tuple[pa.Array, pa.Array]:
        """Parse untyped cells as a scalar type. Return the values, and the canonical text of those that do not fit."""
        if settings.marks_field:
            count_marks(cells, settings.marks_field, self.marks)
        return coerce.parse_cells(cells, to, self._reader(settings))

    def _reader(self, settings: RuleSettings) -> TextReader:
        return settings.reader or TextReader(self.zone)

    def read(self, texts: pa.Array, scope: Scope) -> pa.Array:
        """Read values as what they stand for, such as the list that a string spells. This forgives nothing."""
        settings = scope.settings
        if settings.marks_field:
            strings = canonical.content(texts.filter(json_types(texts) == JsonType.STRING))
            count_marks(strings, settings.marks_field, self.marks)
            if settings.may_be_whole:
                count_fractions(strings, settings.marks_field, self.marks)
        if settings.as_ in ("bytes", "json", "string"):
            texts = marks.unmark(texts) if settings.as_ == "string" else marks.unmark_bytes(texts)
        if settings.read:
            texts = settings.read(self._trim(texts, scope))
        if settings.as_ == "bytes":
            texts = self._trim(texts, scope)
        elif settings.as_:
            texts = self._count_changes(scope, "as_", texts, coerce.convert_as(texts, settings, self._reader(settings)))
        if settings.split:
            texts = self._count_changes(scope, "split", texts, coerce.split_strings(texts, settings.split))
        return texts

    def _trim(self, texts: pa.Array, scope: Scope) -> pa.Array:
        if not scope.settings.trim:
            return texts
        trimmed = arrays.update(texts, ~marks.is_bytes(texts), coerce.trim_strings)
        return self._count_changes(scope, "trim", texts, trimmed)

    def _normalise_strings(self, texts: pa.Array, scope: Scope) -> pa.Array:
        settings = scope.settings
        if settings.trim:
            texts = self._count_changes(scope, "trim", texts, coerce.trim_strings(texts))
        if settings.ignore_case:
            texts = self._count_changes(scope, "ignore_case", texts, coerce.fold_case(texts))
        if settings.time_precision:
            truncated = coerce.truncate_times(texts, settings.time_precision)
            texts = self._count_changes(scope, "time_precision", texts, truncated)
        return texts

    def _mask(self, texts: pa.Array, where: Flags) -> pa.Array:
        return arrays.update(texts, where, lambda found: tokenise(marks.unmark_sets(found), self.secret))

    def _must_look_inside(self, scope: Scope) -> bool:
        return scope.rewrites_members or any(clause.rank not in self.used for clause in scope.inside)

    def _normalise_maps(self, maps: pa.Array, scope: Scope) -> pa.Array:
        def member(inner: Scope, texts: pa.Array) -> pa.Array:
            texts = self._normalise(texts, inner)
            if not scope.drops_null(inner):
                return texts
            present = documents.nulls_as_absent(texts)
            return (
                present if scope.settings.struct else self._count_changes(inner, "null_equals_missing", texts, present)
            )

        if not (self._must_look_inside(scope) or scope.settings.struct):
            return maps
        members = documents.split(maps, JsonType.MAP)
        branches = scope.branches(Wildcard.KEY, members.at, scope.find_aliases(members))
        values = arrays.update_all(members.values, [(at, partial(member, inner)) for at, inner in branches])
        return maps if values is members.values else members.with_values(values).join()

    def _normalise_lists(self, lists: pa.Array, scope: Scope) -> pa.Array:
        settings = scope.settings
        if not (self._must_look_inside(scope) or settings.sorts):
            return lists
        members = documents.split(lists, JsonType.LIST)
        branches = scope.branches(Wildcard.ITEM, members.at)
        values = arrays.update_all(
            members.values, [(at, partial(self._normalise, scope=inner)) for at, inner in branches]
        )
        if settings.sorts:
            values = values if settings.match_by else marks.unmark_sets(values)  # the list differs as a whole
            unsorted = members.with_values(values)
            ordered = _sort_members(unsorted, settings.match_by).join()
            setting = "match_by" if settings.match_by else "unordered"
            if scope.find_rule(setting) is not None:
                self._count_changes(scope, setting, unsorted.join(), ordered)
            return ordered
        if values is members.values:
            return lists
        joined = members.with_values(_keep_positions(members, values)).join()
        return arrays.update(joined, marks.is_set(lists), marks.mark_sets) if settings.some_sets else joined


def _find_values_to_mask(texts: pa.Array, scope: Scope) -> Flags:
    """Flag the values to mask whole.

    That includes those that a mask's path cannot enter, since they may hold the secret in another shape.
    """
    types = json_types(texts)
    to_mask: Flags = np.full(len(texts), scope.settings.mask)
    for clause in scope.inside:
        if clause.settings.get("mask") and not clause.mid_name:
            to_mask |= types != container_of(clause.path[0])
    to_mask &= types > JsonType.NULL
    return to_mask


def _keep_positions(members: Members, values: pa.Array) -> pa.Array:
    """Replace each ignored element with null if a later one remains, so that positions do not shift."""
    if not values.null_count:
        return values
    kept = np.flatnonzero(arrays.present(values))
    last = np.full(members.containers, -1)
    np.maximum.at(last, members.parents.take(kept), kept)
    return arrays.keep(values.fill_null("null"), np.arange(len(values)) <= last.take(members.parents))


def pick_labels(elements: pa.Array, match_by: str) -> pa.Array:
    """Return the `match_by` field of each list element."""
    return documents.pick(elements, parse_path(match_by)).fill_null("null")


def sort_lists(lists: pa.Array) -> pa.Array:
    """Put the elements of lists and sets in the order in which unordered lists are compared."""
    return _sort_members(documents.split(lists, JsonType.LIST), None).join()


def _sort_members(members: Members, match_by: str | None) -> Members:
    """Sort the elements of each list. Any fixed order would work, but numbers sort by value to be readable."""
    labels = members.values if match_by is None else pick_labels(members.values, match_by)
    sizes = arrays.keep(labels, arrays.matching(labels, r"-?[0-9.]+")).cast(pa.float64())
    order = pa.table({"parent": members.parents, "size": sizes, "label": labels, "text": members.values})
    return members.take(
        pc.sort_indices(order, [(name, "ascending") for name in order.column_names]).to_numpy().view(np.int64)
    )


def tokenise(texts: pa.Array, secret: bytes) -> pa.Array:
    """Replace values with tokens that are equal exactly where the values are, and reveal nothing else."""
    digests = arrays.each(texts.view(pa.binary()), lambda text: base64.b64encode(hmac.digest(secret, text, "sha256")))
    return arrays.concat(f'"{marks.MASK_TOKEN}', digests, '"')


def count_tokens(texts: pa.Array) -> arrays.Indices:
    """Count the masked values in each text."""
    counts: arrays.Indices = pc.count_substring(texts, marks.MASK_TOKEN).fill_null(0).to_numpy()
    return counts


def redact_tokens(texts: pa.Array) -> pa.Array:
    """Replace each token in canonical text, at any depth, with `MASKED`."""
    return pc.replace_substring_regex(texts, f'"{marks.MASK_TOKEN}[^"]*"', MASKED)
