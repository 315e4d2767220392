"""A naive comparison of documents, one value at a time, and random documents to try it on."""

import json
from collections import Counter, defaultdict
from decimal import Decimal

from hypothesis import strategies as st

from airflow_provider_megadiff.values.json import reference

ABSENT = object()

_names = st.sampled_from(["a", "b", "c", "x y"])
_leaves = st.sampled_from([None, True, False, 0, 1, 1.0, 1.5, 2, 2**53, 2**53 + 1, "", "1", "a", "A", " a", 'q"\n'])
values = st.recursive(_leaves, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_names, inner), max_leaves=6)
_rows = st.fixed_dictionaries({"id": st.sampled_from([1, 2, 3, 4, 5, "1", None])}, optional={"a": values, "b": values})


@st.composite
def _drifted(draw, value):
    if isinstance(value, dict) and draw(st.integers(0, 4)):
        return {name: draw(_drifted(inner)) for name, inner in reversed(value.items()) if draw(st.integers(0, 9))}
    if isinstance(value, list) and draw(st.integers(0, 4)):
        return draw(st.permutations([draw(_drifted(inner)) for inner in value]))
    return value if draw(st.integers(0, 2)) else draw(values)


@st.composite
def sides(draw):
    """Two lists of documents that have much in common, with repeated and null keys."""
    left = draw(st.lists(_rows, min_size=1, max_size=7))
    right = [row if draw(st.booleans()) else {**row, "a": draw(_drifted(row.get("a")))} for row in left]
    return left, draw(st.permutations(right[draw(st.integers(0, 1)) :] + draw(st.lists(_rows, min_size=1, max_size=2))))


def write_lines(path, rows):
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return str(path)


def _normal(value, rule):
    if type(value) is str:
        value = value.strip() if rule.get("trim") else value
        value = value.casefold() if rule.get("ignore_case") else value
    elif isinstance(value, list):
        value = [_normal(inner, rule) for inner in value]
    elif isinstance(value, dict):
        value = {name: _normal(inner, rule) for name, inner in value.items()}
        value = {
            name: inner for name, inner in value.items() if inner is not None or not rule.get("null_equals_missing")
        }
    return None if rule.get("empty_equals_null") and value in ("", [], {}) else value


def _differences(left, right, path, rule):
    if isinstance(left, dict) and isinstance(right, dict):
        lacking = None if rule.get("null_equals_missing") else ABSENT
        for name in left.keys() | right.keys():
            step = f".{name}" if name.isidentifier() else f'["{name}"]'
            yield from _differences(left.get(name, lacking), right.get(name, lacking), path + step, rule)
    elif isinstance(left, list) and isinstance(right, list):
        for index in range(max(len(left), len(right))):
            pair = (side[index] if index < len(side) else ABSENT for side in (left, right))
            yield from _differences(*pair, f"{path}[{index}]", rule)
    elif left is ABSENT:
        yield path, None, reference.dump(right), "missing_left"
    elif right is ABSENT:
        yield path, reference.dump(left), None, "missing_right"
    elif reference.dump(left) != reference.dump(right):
        numbers = type(left) is type(right) is reference.Number
        if not (numbers and abs(Decimal(left) - Decimal(right)) <= Decimal(rule.get("tolerance", -1))):
            reason = "null" if None in (left, right) else "value" if type(left) is type(right) else "type"
            yield path, reference.dump(left), reference.dump(right), reason


def _texts(rows, rule):
    for row in map(reference.parse, map(json.dumps, rows)):
        row = {
            name: value if name == "id" and rule.get("keyed") else _normal(value, rule) for name, value in row.items()
        }
        yield reference.dump({name: value for name, value in row.items() if value is not None})


def expected(left, right, keyed, rule=None):
    """The counts and the changes. `rule` has the settings of a rule for `*`."""
    rule = {**(rule or {}), "keyed": keyed}
    lefts, rights = Counter(_texts(left, rule)), Counter(_texts(right, rule))
    counts = Counter(equal=(lefts & rights).total(), changed=0, left_only=0, right_only=0, tolerated=0)
    by_key, changes = defaultdict(lambda: ([], [])), Counter()
    for index, surplus in enumerate((lefts - rights, rights - lefts)):
        for text in sorted(surplus.elements()):
            row = reference.parse(text)
            by_key[reference.dump([row.get("id")]) if keyed else text][index].append(row)
    for key, (these, those) in by_key.items():
        for this, that in zip(these, those, strict=False):
            found = [change for name in "ab" for change in _differences(this.get(name), that.get(name), name, rule)]
            changes.update((key, *change) for change in found)
            counts.update(["changed"] if found else ["equal", "tolerated"])
        counts.update(left_only=max(0, len(these) - len(those)), right_only=max(0, len(those) - len(these)))
    return dict(counts), changes


def most_equal_pairs(left, right, rule):
    """Try every way to pair the rows that share a key."""

    def best(these, those):
        if not these:
            return 0
        this, *rest = these
        fitting = (
            index
            for index, that in enumerate(those)
            if reference.dump([this.get("id")]) == reference.dump([that.get("id")])
            and not any(any(_differences(this.get(name), that.get(name), name, rule)) for name in "ab")
        )
        return max([best(rest, those), *(1 + best(rest, those[:index] + those[index + 1 :]) for index in fitting)])

    return best(*([reference.parse(text) for text in _texts(rows, {**rule, "keyed": True})] for rows in (left, right)))


def actual(comparison):
    counts = {
        name: getattr(comparison.summary, name) for name in ("equal", "changed", "left_only", "right_only", "tolerated")
    }
    changes = comparison.changes.select("key", "path", "left", "right", "reason").to_arrow().to_pylist()
    return counts, Counter(tuple(change.values()) for change in changes)
