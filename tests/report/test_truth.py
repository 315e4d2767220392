"""The page against the saved result: whatever it shows or marks is there, and nothing that is there is missing."""

import json
from collections import Counter, defaultdict
from html.parser import HTMLParser

import pyarrow as pa
from hypothesis import HealthCheck, given, settings, strategies as st

from airflow_provider_megadiff.jobs.compare.run import compare

LEAVES = st.sampled_from([None, 0, 1, 1.05, 7, "a", "a ", "<b>", True])
VALUES = st.recursive(
    LEAVES,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["k", "pin", "x y"]), inner),
    max_leaves=5,
)
ROWS = st.lists(st.fixed_dictionaries({"id": st.integers(0, 4), "v": VALUES, "w": LEAVES}), min_size=1, max_size=6)
RULES = [
    {"path": "id", "mask": True},
    {"path": "w", "mask": True},
    {"path": "v.pin", "mask": True},
    {"path": "*", "tolerance": 0.1},
    {"path": "*", "trim": True},
    {"path": "v", "match_by": "k"},
]


class Page(HTMLParser):
    """Reads the marked lines of each changed row, the one-sided rows, and the paths."""

    def __init__(self, html):
        super().__init__()
        self.changed, self.only, self.paths = [], defaultdict(Counter), []
        self.section = self.line = self.mark = None
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        found = dict(attributes)
        if tag == "section":
            self.section = found.get("id")
        elif tag == "details" and self.section == "paths":
            self.paths.append(found["data-path"])
        elif tag == "tbody" and self.section == "changed":
            self.changed.append((found["data-key"], []))
        elif tag == "tr" and self.section == "changed":
            self.line = {"path": found.get("data-path")}
        elif tag == "tr" and "data-key" in found and self.section.endswith("-only"):
            self.only[self.section][found["data-key"]] += int(found.get("data-repeats", 1))
        elif tag in ("del", "ins") and self.section == "changed":
            self.mark = tag
            if len(self.line) == 1:
                self.changed[-1][1].append(self.line)
            self.line[tag] = ""

    def handle_endtag(self, tag):
        if tag == self.mark:
            self.mark = None

    def handle_data(self, data):
        if self.mark:
            self.line[self.mark] += data


def as_shown(text):
    return {None: "missing", '"<masked>"': "masked"}.get(text, text)


def assert_true_to_the_result(result):
    page, summary = Page(result.to_html()), result.summary
    saved = result.changes.to_arrow().to_pylist()
    marked = [(key, line["path"], line["del"], line["ins"]) for key, lines in page.changed for line in lines]
    assert Counter(marked) == Counter((c["key"], c["path"], as_shown(c["left"]), as_shown(c["right"])) for c in saved)
    assert len(page.changed) == summary.changed
    assert page.paths == [count.path for count in summary.paths]
    patterns = {change["path"]: change["pattern"] for change in saved}
    rows = Counter(pattern for _, lines in page.changed for pattern in {patterns[line["path"]] for line in lines})
    assert rows == {count.path: count.rows for count in summary.paths}
    for side in ("left", "right"):
        keys = getattr(result, f"{side}_only").to_arrow()["id"].to_pylist()
        assert page.only[f"{side}-only"] == Counter(f"[{key}]" for key in keys)


@settings(max_examples=25, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(ROWS, ROWS, st.sets(st.sampled_from(range(len(RULES)))))
def test_the_page_agrees_with_the_saved_result(documents, left, right, chosen):
    with documents(left, right, keys="id", rules=[RULES[index] for index in sorted(chosen)]) as result:
        assert_true_to_the_result(result)


def test_marks_follow_the_row_under_a_masked_key():
    left = pa.table({"id": range(4), "phone": ["1"] * 4, "plan": ["a"] * 4})
    right = pa.table({"id": range(4), "phone": ["2", "1", "1", "1"], "plan": ["a", "b", "b", "b"]})
    rules = [{"path": name, "mask": True} for name in ("id", "phone")]
    assert_true_to_the_result(compare(left, right, keys="id", rules=rules))


def test_a_tolerated_value_is_not_marked_among_many_changes():
    left, right = (
        pa.table({"id": range(50), "price": [1 + n / 100] * 50, **{f"c{c}": [n] * 50 for c in range(61)}})
        for n in (0, 1)
    )
    assert_true_to_the_result(compare(left, right, keys="id", rules=[{"path": "price", "tolerance": 0.1}]))


def test_the_first_rows_shown_are_a_fair_sample():
    left = pa.table({"id": range(10_000)})
    for keys in (["id"], []):
        rows = compare(left, left[2000:], keys=keys).evidence.read_only("left")
        blocks = Counter(json.loads(next(rows).values[0]) // 500 for _ in range(50))
        assert all(blocks[block] >= 5 for block in range(4))


def test_a_mask_that_covers_a_whole_string_is_used(documents):
    rows = [{"id": 1, "raw": '{"ssn": 1}'}]
    assert documents(rows, rows, keys="id", rules=[{"path": "raw.ssn", "mask": True}]).summary.unused_rules == []
