"""Why a path differs, and the rule that would accept it. This is advice, drawn from the sample in `Evidence`."""

from collections import Counter
from dataclasses import dataclass, replace
from decimal import Decimal
from weakref import WeakKeyDictionary

from airflow_provider_megadiff.diff.evidence import Evidence, ValueChange, is_cut
from airflow_provider_megadiff.diff.rules.normalise import MASKED
from airflow_provider_megadiff.report.hints.lists import differing_lists, only_reordered, pairing_field
from airflow_provider_megadiff.report.hints.suggestion import Suggestion, Symptom, accepts, holds_bytes, needs_pairs
from airflow_provider_megadiff.report.hints.values import closeness, symptoms
from airflow_provider_megadiff.spec.summary import PathCount
from airflow_provider_megadiff.values.paths import Path, Wildcard, format_path, parse_path

_MAX_HINTS = 4
_CHANCE_SHARE = 0.3
_BYTES = Symptom("One side holds bytes, and the other their base64 as a string.", (("as", "bytes"),))
"""The only way for two values to differ that are shown alike."""


@dataclass(frozen=True)
class Hint:
    """It fits `count` of the `examined` changes of one reason, or of the examined rows."""

    text: str
    count: int
    examined: int
    unit: str
    sampled: bool

    @property
    def extent(self) -> str:
        things = f"{'sampled ' * self.sampled}{self.unit}"
        if self.count < self.examined:
            return f"{self.count:,} of {self.examined:,} {things}s"
        return f"all {self.count:,} {things}s" if self.count > 1 else f"the one {things}"


@dataclass(frozen=True)
class Advice:
    hints: tuple[Hint, ...] = ()
    rule: Suggestion | None = None
    clears: bool = False
    """The rule accepts every change that was examined. Otherwise it only pairs the elements of a list better."""
    sampled: bool = False

    @property
    def promise(self) -> str:
        if not self.clears:
            return "This rule pairs them"
        return "This rule clears every sampled change" if self.sampled else "This rule clears the path"


_known_advice: WeakKeyDictionary[Evidence, dict[str | Path, Advice]] = WeakKeyDictionary()
"""By pattern, and by the path of a list. The report and the terminal both ask, and paths share their lists."""


def advise(count: PathCount, evidence: Evidence) -> Advice:
    path, known = parse_path(count.path), _known_advice.setdefault(evidence, {})
    by_order = Advice()
    for place in (path[:end] for end in range(1, len(path)) if path[end] is Wildcard.ITEM):
        by_order = known[place] = known.get(place) or _by_order(place, evidence)
        if by_order.hints:
            break
    if by_order.clears:
        return by_order
    by_value = known[count.path] = known.get(count.path) or _by_value(count, evidence)
    return by_value if by_value.clears else replace(by_order, hints=by_order.hints + by_value.hints)


def _by_value(count: PathCount, evidence: Evidence) -> Advice:
    samples = evidence.at(count.path)
    hints: list[Hint] = []
    causes: list[Symptom] = []
    all_fit = set(samples) == set(count.reasons)
    for reason, sample in samples.items():
        found = {} if reason == "value" and holds_bytes(parse_path(count.path), evidence) else _cover(sample.items)
        unit = "change" if len(samples) == 1 else f"{reason.replace('_', ' ')} change"
        sampled = not evidence.is_whole(sample)
        hints += [Hint(symptom.text, fits, len(sample.ranked), unit, sampled) for symptom, fits in found.items()]
        causes += found
        all_fit &= sum(fits for symptom, fits in found.items() if symptom.settings) == len(sample.ranked)
    settings = _combined(causes) if all_fit else None
    if settings and "null_equals_missing" in settings and count.path.endswith("[*]"):
        return Advice()  # the lists differ in length
    rule = Suggestion(count.path, tuple(settings.items())) if settings else None
    if rule and not accepts(rule, [change for sample in samples.values() for change in sample.items], evidence):
        rule = None
    return Advice(tuple(hints[:_MAX_HINTS]), rule, rule is not None, any(hint.sampled for hint in hints))


def _cover(changes: list[ValueChange]) -> dict[Symptom, int]:
    """The few symptoms that explain the most changes, each with the number that it explains."""
    whole = [(left, right) for _, _, left, right in changes if not (is_cut(left) or is_cut(right))]
    rest = Counter(values for values in whole if not any(MASKED in (text or "") for text in values))
    fitting = {(left, right): [_BYTES] if left == right else symptoms(left, right) for left, right in rest}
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
            # One change can suggest a rule, but it cannot show a habit.
            if not symptom.by_chance or (fits >= enough and (fits > 1 or symptom.settings))
        ]
        if not likely:
            return found | ({close: rest.total()} if (close := closeness(list(rest))) else {})
        best = max(likely, key=lambda symptom: (not symptom.by_chance, counts[symptom]))
        found[best] = counts[best]
        rest = Counter({values: repeats for values, repeats in rest.items() if best not in fitting[values]})
    return found


def _by_order(place: Path, evidence: Evidence) -> Advice:
    sample = evidence.nested.get(str(place[0]))
    if sample is None:
        return Advice()
    cells, sampled = differing_lists(sample.items, place[1:]), not evidence.is_whole(sample)
    reordered = sum(lists is not None and only_reordered(lists) for lists in cells)
    path = format_path(place)
    hint = Hint(f"Only the order of {path} differs.", reordered, len(cells), "row", sampled)
    if cells and reordered == len(cells) and not needs_pairs(place, evidence):
        return Advice((hint,), Suggestion(path, (("unordered", True),)), True, sampled)
    field = pairing_field([pair for lists in cells for pair in lists or ()])
    # If the field itself never differs, the elements are paired by it already.
    if field is not None and evidence.at(format_path((*place, Wildcard.ITEM, field))):
        moved = sum(lists is not None and pairing_field(lists) is not None for lists in cells)
        hint = Hint(f"Elements of {path} were moved, added or removed.", moved, len(cells), "row", sampled)
        return Advice((hint,), Suggestion(path, (("match_by", format_path((field,))),)), False, sampled)
    return Advice((hint,)) if reordered else Advice()


def _combined(causes: list[Symptom]) -> dict[str, bool | str | Decimal] | None:
    """The settings of one rule that accepts all these causes, if there is one."""
    # Settings that read values anew would spoil the cure for a cause that does not expect them.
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
