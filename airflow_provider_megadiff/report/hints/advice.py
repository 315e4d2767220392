"""Choose the hints and the suggested rule for a path that differs, from the examples in `Evidence`."""

from collections import Counter
from dataclasses import dataclass, replace
from decimal import Decimal
from weakref import WeakKeyDictionary

from airflow_provider_megadiff.diff.evidence import Evidence, ValueChange, is_cut
from airflow_provider_megadiff.diff.rules.normalise import MASKED
from airflow_provider_megadiff.report.hints.lists import find_differing_lists, find_pairing_field, is_only_reordered
from airflow_provider_megadiff.report.hints.suggestion import (
    Suggestion,
    Symptom,
    accepts,
    has_tolerance,
    holds_bytes,
    replaces_automatic_reading,
)
from airflow_provider_megadiff.report.hints.values import find_closeness, find_symptoms
from airflow_provider_megadiff.spec.summary import PathCount
from airflow_provider_megadiff.values.paths import Path, Wildcard, format_path, parse_path

_MAX_HINTS = 4
_CHANCE_SHARE = 0.3
_BYTES = Symptom("One side holds bytes, and the other their base64 as a string.", (("as", "bytes"),))
"""The only cause of a difference between two values whose text is the same."""


@dataclass(frozen=True)
class Hint:
    """A likely cause. It fits `count` of the `examined` changes of one reason, or of the examined rows."""

    text: str
    count: int
    examined: int
    unit: str
    sampled: bool

    @property
    def extent(self) -> str:
        """How much the hint explains, such as `3 of 40 sampled changes`."""
        things = f"sampled {self.unit}" if self.sampled else self.unit
        if self.count < self.examined:
            return f"{self.count:,} of {self.examined:,} {things}s"
        return f"all {self.count:,} {things}s" if self.count > 1 else f"the one {things}"


@dataclass(frozen=True)
class Advice:
    """The hints for one path, and a rule to suggest if there is one."""

    hints: tuple[Hint, ...] = ()
    rule: Suggestion | None = None
    clears: bool = False
    """Whether the rule accepts every examined change. If not, it only pairs the elements of a list better."""
    sampled: bool = False

    @property
    def promise(self) -> str:
        """The sentence that introduces the rule."""
        if not self.clears:
            return "This rule would pair the elements"
        if self.sampled:
            return "This rule would ignore the sampled differences"
        return "This rule would ignore these differences"


_known_advice: WeakKeyDictionary[Evidence, dict[str | Path, Advice]] = WeakKeyDictionary()
"""A cache, by path pattern and by list path. The report and the terminal both ask, and paths can share a list."""


def advise(count: PathCount, evidence: Evidence) -> Advice:
    """Return the advice for one path of the summary. A reordered list is looked for before a changed value."""
    path, known = parse_path(count.path), _known_advice.setdefault(evidence, {})
    by_order = Advice()
    for list_path in (path[:end] for end in range(1, len(path)) if path[end] is Wildcard.ITEM):
        by_order = known[list_path] = known.get(list_path) or _advise_on_order(list_path, evidence)
        if by_order.hints:
            break
    if by_order.clears:
        return by_order
    by_value = known[count.path] = known.get(count.path) or _advise_on_values(count, evidence)
    return by_value if by_value.clears else replace(by_order, hints=by_order.hints + by_value.hints)


def _advise_on_values(count: PathCount, evidence: Evidence) -> Advice:
    samples = evidence.at(count.path)
    hints: list[Hint] = []
    causes: list[Symptom] = []
    all_fit = set(samples) == set(count.reasons)
    for reason, sample in samples.items():
        are_bytes = reason == "value" and holds_bytes(parse_path(count.path), evidence)
        found = {} if are_bytes else _pick_symptoms(sample.items, evidence.zone)
        unit = "change" if len(samples) == 1 else f"{reason.replace('_', ' ')} change"
        sampled = not evidence.is_whole(sample)
        hints += [Hint(symptom.text, fits, len(sample.ranked), unit, sampled) for symptom, fits in found.items()]
        causes += found
        all_fit &= sum(fits for symptom, fits in found.items() if symptom.settings) == len(sample.ranked)
    settings = _combine_settings(causes) if all_fit else None
    if settings and "null_equals_missing" in settings and count.path.endswith("[*]"):
        return Advice()  # the lists differ in length
    rule = Suggestion(count.path, tuple(settings.items())) if settings else None
    if rule and not accepts(rule, [change for sample in samples.values() for change in sample.items], evidence):
        rule = None
    may_have_equal_values = count.rows < evidence.paired_rows or "*" in count.path
    if rule and may_have_equal_values and replaces_automatic_reading(rule, evidence):
        rule = None
    return Advice(tuple(hints[:_MAX_HINTS]), rule, rule is not None, any(hint.sampled for hint in hints))


def _pick_symptoms(changes: list[ValueChange], zone: str) -> dict[Symptom, int]:
    """Pick the few symptoms that explain the most changes, each with the number that it explains."""
    whole = [(left, right) for _, _, left, right in changes if not (is_cut(left) or is_cut(right))]
    whole.sort(key=repr)  # so that the hashes of the keys do not decide between symptoms that explain equally many
    rest = Counter(values for values in whole if not any(MASKED in (text or "") for text in values))
    fitting = {(left, right): [_BYTES] if left == right else find_symptoms(left, right, zone) for left, right in rest}
    found: dict[Symptom, int] = {}
    while rest and len(found) < _MAX_HINTS:
        counts: Counter[Symptom] = Counter()
        for values, repeats in rest.items():
            for symptom in fitting[values]:
                counts[symptom] += repeats
        enough = max(_CHANCE_SHARE * len(changes), min(2, len(changes)))
        likely = [
            symptom
            for symptom, fits in counts.items()
            # One change can suggest a rule, but it cannot show a pattern.
            if not symptom.by_chance or (fits >= enough and (fits > 1 or symptom.settings or symptom.stands_alone))
        ]
        if not likely:
            close = find_closeness(list(rest))
            if close:
                found[close] = rest.total()
            return found
        best = max(likely, key=lambda symptom: (not symptom.by_chance, counts[symptom]))
        found[best] = counts[best]
        rest = Counter({values: repeats for values, repeats in rest.items() if best not in fitting[values]})
    return found


def _advise_on_order(list_path: Path, evidence: Evidence) -> Advice:
    sample = evidence.nested.get(str(list_path[0]))
    if sample is None:
        return Advice()
    cells, sampled = find_differing_lists(sample.items, list_path[1:]), not evidence.is_whole(sample)
    reordered = sum(lists is not None and is_only_reordered(lists) for lists in cells)
    path = format_path(list_path)
    hint = Hint(f"Only the order of {path} differs.", reordered, len(cells), "row", sampled)
    if cells and reordered == len(cells) and not has_tolerance(list_path, evidence):
        return Advice((hint,), Suggestion(path, (("unordered", True),)), True, sampled)
    field = find_pairing_field([pair for lists in cells for pair in lists or ()])
    # If the field itself never differs, the elements are paired by it already.
    if field is not None and evidence.at(format_path((*list_path, Wildcard.ITEM, field))):
        moved = sum(lists is not None and find_pairing_field(lists) is not None for lists in cells)
        hint = Hint(f"Elements of {path} were moved, added or removed.", moved, len(cells), "row", sampled)
        return Advice((hint,), Suggestion(path, (("match_by", format_path((field,))),)), False, sampled)
    return Advice((hint,)) if reordered else Advice()


def _combine_settings(causes: list[Symptom]) -> dict[str, bool | str | Decimal] | None:
    """Merge the settings of all these causes into one rule. Return None if they conflict."""
    # A setting that converts the values could break the fix for a cause that does not expect it.
    if len({tuple(name for name, _ in cause.settings if name in ("as", "time_precision")) for cause in causes}) > 1:
        return None
    settings: dict[str, bool | str | Decimal] = {}
    for name, value in (setting for cause in causes for setting in cause.settings):
        before = settings.setdefault(name, value)
        if isinstance(value, Decimal) and isinstance(before, Decimal):
            settings[name] = max(before, value)
        elif before != value:
            return None
    return settings
