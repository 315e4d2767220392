import json
import re
import shlex
from ast import literal_eval
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from itertools import combinations

import pyarrow as pa
import pytest
import yaml

from airflow_provider_megadiff.jobs.compare.run import compare
from airflow_provider_megadiff.report.hints.advice import Advice, advise
from airflow_provider_megadiff.report.hints.suggestion import Suggestion
from airflow_provider_megadiff.spec.summary import PathCount

NOON = datetime(2024, 5, 1, 12, tzinfo=UTC)
MASK = (("mask", True),)
CLEARED = {
    "whitespace at the ends": (["a ", "\tb", "c\u00a0"], ["a", "b", "c"], "trim: true"),
    "letter case differs": (["Ab", "STRASSE"], ["aB", "straße"], "ignore_case: true"),
    "case and whitespace": (["A ", " B"], ["a", "b"], "trim: true, ignore_case: true"),
    "right value is the other one rounded to 2": ([1.234, 1.204, 7.995], [1.23, 1.2, 8], "tolerance: 0.005"),
    "left value is the other one rounded to whole": ([1, 3], [1.4, 2.5], "tolerance: 0.5"),
    "cut to 1 decimal place": ([1.29, 1.21, -3.58], [1.2, 1.2, -3.5], "tolerance: 0.1"),
    "rounded to 1 decimal": (["1.26", "2.04"], ["1.3", "2.0"], "as: number, tolerance: 0.05"),
    "floating-point noise": (
        [0.1 + 0.2, 1e20 / 3],
        [0.30000000000000010, 3.3333333333333e19],
        "relative_tolerance: 0.000000000001",
    ),
    "32-bit float": ([0.1, 2.3], [0.10000000149011612, 2.299999952316284], "relative_tolerance: 0.0000001"),
    "same number as a string": ([1, 2.5], ["1", "2.50"], "as: number"),
    "are the same number": (["1.0", "1e2"], ["1", "100"], "as: number"),
    "leading zeros": (["00501", "007"], [501, "7"], "as: number"),
    "same boolean": (["TRUE", "false"], [True, False], "as: boolean"),
    "0 or 1 where": ([0, "1"], [False, True], "as: boolean"),
    "JSON in a string": ([{"a": 1}, [1]], ['{"a": 1.0}', "[1]"], "as: json"),
    "is empty where": (["", None, []], [None, "", None], "empty_equals_null: true"),
    "is blank where": (["  "], [None], "trim: true, empty_equals_null: true"),
    "written in two ways": (["2024-05-01T12:00:00Z"], ["2024-05-01 14:00:00+02:00"], "as: timestamp"),
    "milliseconds since 1970": ([1714564800000], ["2024-05-01T12:00:00Z"], "as: timestamp, unit: ms"),
    "whole milliseconds": (["2024-05-01T12:00:00.123999Z"], ["2024-05-01T12:00:00.123Z"], "time_precision: ms"),
    "whole seconds": (["2024-05-01T12:00:00.9Z"], ["2024-05-01 13:00:00+01"], "as: timestamp, time_precision: s"),
    "rounded to seconds": (["2024-05-01T12:00:00.7Z"], ["2024-05-01T12:00:01Z"], "time_tolerance: 0.5"),
    "order of": ([[1, 2, 3], [{"a": 1}, {"a": 2}]], [[3, 1, 2], [{"a": 2}, {"a": 1}]], "unordered: true"),
}
NOT_CLEARED = {
    "Unicode form": (["caf\u00e9"], ["cafe\u0301"]),
    "whitespace inside": (["a b"], ["a\u00a0 b"]),
    "invisible characters": (["ab"], ["a\u200bb"]),
    "read as Latin-1": (["Zürich"], ["ZÃ¼rich"]),
    "cut off after character 5": (["Amsterdam", "Brussels"], ["Amste", "Bruss"]),
    "ambiguous": (["1,234"], [1234]),
    "whitespace at the ends": (["1 ", "2.0"], ["1", "2"]),
    "30 days later": (["2024-04-01", "2024-06-01"], ["2024-05-01", "2024-07-01"]),
    "within 0.04": ([100.01, 200.57], [100.02, 200.538]),
    "2 hours later. That suggests a time zone": (["2024-05-01T23:00:00"], ["2024-05-02T01:00:00"]),
    "within 4 seconds": (["10:00:00"] * 4, ["10:00:01", "10:00:02", "10:00:03", "10:00:04"]),
    "cut to whole numbers": ([1.9, 7.8], [1, 7]),
    "look-alike": (["CAT", "5\u00b5g"], ["\u0421\u0410\u0422", "5\u03bcg"]),
    "100 times": ([1.5, 2], [150, 200]),
    "sign": ([1, -2], [-1, 2]),
    "letter case": (["a", "b"], ["A", "something else"]),
}


@pytest.fixture
def pasted(tmp_path):
    """Compare through a job file, with these rules pasted under `rules`."""

    def run(left, right, *rules):
        for name, rows in (("left", left), ("right", right)):
            (tmp_path / f"{name}.json").write_text(json.dumps([{"id": n, **row} for n, row in enumerate(rows)]))
        lines = ["left: left.json", "right: right.json", "keys: [id]", *["rules:"] * bool(rules)]
        (tmp_path / "job.yaml").write_text("\n".join([*lines, *(rule.for_job() for rule in rules)]), "utf-8")
        return compare(job=tmp_path / "job.yaml")

    return run


def first_advice(result):
    return advise(result.summary.paths[0], result.evidence)


def rows(values, name="v"):
    return [{name: value} for value in values]


def side_by_side(cases, wrap=lambda value: value):
    """Both sides' rows, with a column for each case."""
    return [
        [{f"c{n}": wrap(case[side][row]) for n, case in enumerate(cases) if row < len(case[side])} for row in range(4)]
        for side in (0, 1)
    ]


def all_advice(result):
    """By the number of the column."""
    return {int(re.search("[0-9]+", count.path)[0]): advise(count, result.evidence) for count in result.summary.paths}


@pytest.mark.parametrize(("wrap", "path"), [(lambda v: v, "c{}"), (lambda v: [{"b": v}], '"c{}[*].b"')])
def test_the_pasted_rules_clear_their_paths(wrap, path, pasted):
    sides = side_by_side(CLEARED.values(), wrap)
    found = all_advice(pasted(*sides))
    for n, (phrase, (_, _, settings)) in enumerate(CLEARED.items()):
        assert phrase in found[n].hints[0].text
        assert found[n].promise == "This rule would ignore these differences"
        assert found[n].rule.for_job() == f"  - {{path: {path.format(n)}, {settings}}}"
    assert pasted(*sides, *(advice.rule for advice in found.values())).matches


@pytest.mark.parametrize(
    "values",
    [
        [1, "1", " 1", "01", "1.0", "+1", "1,0", 1.004, "1.004", -1, 0, "0", "00", 1e-25, True],
        [
            None,
            "",
            " ",
            "\x1c",
            "\u200b",
            [],
            {},
            "[]",
            " {} ",
            "null",
            "NaN",
            float("nan"),
            "İ",
            "i̇",
            "\ud800",
            "\ud800 ",
        ],
        [
            *("2024-01-02", "2024-01-02T00:00", "2024-01-02T00:00:00Z", "2024-01-02 01:00:00.0004+01", "01/02/2024"),
            *("2024-01-02t00:00:00.9999999999z", "+12024-01-02", "00:00", "00:00:00", "00:00:00.25", "24:00:00"),
            *(1704153600, 1704153600 * 10**9, "1704153600"),
        ],
    ],
    ids=["numbers", "blanks", "times"],
)
def test_no_promise_is_broken(values, pasted):
    pairs = list(combinations(values, 2))
    sides = [[{"m": {f"c{n}": pair[side] for n, pair in enumerate(pairs)}}] for side in (0, 1)]
    evidence = pasted(*sides).evidence
    counts = [PathCount(path=path, rows=1, reasons={reason: 1}) for path, reason in evidence.changes]
    promised = {count.path: advice.rule for count in counts if (advice := advise(count, evidence)).clears}
    remaining = pasted(*sides, *promised.values()).changes.to_arrow().to_pylist()
    assert len(promised) > 10
    assert [(change, promised[change["path"]]) for change in remaining if change["path"] in promised] == []


def test_hints_without_a_rule(pasted):
    found = all_advice(pasted(*side_by_side(NOT_CLEARED.values())))
    for n, phrase in enumerate(NOT_CLEARED):
        assert phrase in found[n].hints[0].text
        assert found[n].rule is None


def test_real_changes_get_no_hint(pasted):
    cases = [
        (["a", "b"], ["x", "y"]),
        ([10, 25.5], [17, 3]),
        ([[1, None]], [[1]]),
        ([[1, 1, 2]], [[5, 7, 9]]),
        ([float("nan"), 1e300, "\ud800"], [float("inf"), 1e-300, "b"]),
    ]
    assert all_advice(pasted(*side_by_side(cases))) == dict.fromkeys(range(len(cases)), Advice())


def test_wrong_values_get_no_rule(pasted):
    cases = [
        ([14155550100, 14155550111], [14235550100, 14155550112]),
        (["14155550100", "14155550111"], ["14235550100", "14155550112"]),
        ([2019, 2020], [2020, 2018]),
        ([1234567890123456, 10**30 + 1], [1234567890123457, 10**30 + 2]),
        ([16777217, 16777219], [16777216, 16777220]),
        ([25000.5], [25100.5]),
        ([100000000000.01], [100000000000.02]),
    ]
    assert [advice.rule for advice in all_advice(pasted(*side_by_side(cases))).values()] == [None] * len(cases)


def test_times_without_a_zone_are_read_in_that_of_the_job():
    sides = [pa.table({"id": [1], "v": [text]}) for text in ("2024-01-01 10:00:00", "2024-01-01T09:00:00Z")]
    advice = first_advice(compare(*sides, keys="id", timezone="Europe/Berlin"))
    assert "Europe/Berlin" in advice.hints[0].text
    assert advice.rule == Suggestion("v", (("as", "timestamp"),))
    advice = first_advice(compare(*sides, keys="id"))
    assert ("Set the job's 'timezone'" in advice.hints[0].text, advice.rule) == (True, None)


EQUAL_UNDER_SOME_RULE = [
    *(("00501 ", "00501"), ("\u00a0007", "007"), ("1E2", "1e2"), ("TRUE ", "true"), ("", None), ("[1] ", "[1]")),
    *(("[TRUE]", "[true]"), ("2024-01-01t00:00:00z", "2024-01-01T00:00:00Z"), ("1,5", "1,5"), (1.0, 1.04)),
    *(("2024-01-01T00:00:00.9Z", "2024-01-01T00:00:01.1Z"), ("2024-01-01 00:00:00.25", "2024-01-01 00:00:00.5")),
]


@pytest.mark.parametrize(
    "setting",
    [
        {"trim": True},
        {"ignore_case": True},
        {"empty_equals_null": True},
        {"time_precision": "s"},
        {"time_tolerance": 0.3},
        {"tolerance": 0.05},
    ],
)
def test_no_rule_breaks_a_row_that_is_equal(setting, documents):
    cases = [(left, right) for left, right, _ in CLEARED.values()]
    sides = [
        [*own, *(dict.fromkeys(own[0], pair[side]) for pair in EQUAL_UNDER_SOME_RULE)]
        for side, own in enumerate(side_by_side(cases))
    ]
    left, right = ([{"id": n, **row} for n, row in enumerate(side)] for side in sides)
    rules = [{"path": "*", **setting}]
    found = all_advice(documents(left[:4], right[:4], keys="id", rules=rules))
    offered = [literal_eval(advice.rule.for_python()) for advice in found.values() if advice.rule]

    def differing(rules):
        changes = documents(left, right, keys="id", rules=rules).changes.to_arrow().to_pylist()
        return {(change["key"], change["path"].split("[")[0]) for change in changes}

    assert len(offered) > 5
    assert differing([*rules, *offered]) < differing(rules)


def test_elements_are_paired_by_their_identity(pasted):
    items = [{"amount": n, "price": n + 0.5, "sku": f"A{n}"} for n in range(5)]
    assert first_advice(pasted(rows([items]), rows([items[1:]]))).rule == Suggestion("v", (("match_by", "sku"),))


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["01/02/2024", "12/02/2024"], [date(2024, 2, 1), date(2024, 2, 12)]),
        (["1.2.2024 9:30"], [datetime(2024, 1, 2, 9, 30)]),
    ],
)
def test_ambiguous_dates_in_a_csv_file_get_their_format(cells, values, tmp_path):
    (tmp_path / "a.csv").write_text("id,v\n" + "".join(f"{n},{cell}\n" for n, cell in enumerate(cells)))
    sides = tmp_path / "a.csv", pa.table({"id": range(len(values)), "v": values})
    advice = first_advice(compare(*sides, keys="id"))
    assert "dates need a format" in advice.hints[0].text
    assert compare(*sides, keys="id", rules=[literal_eval(advice.rule.for_python())]).matches


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_a_format_is_only_named_where_other_spellings_are_equal_now(name, tmp_path):
    cells = ["01/02/2024", "13/02/2024"]
    (tmp_path / "a.csv").write_text("id,v\n" + "".join(f"{n},{cell}\n" for n, cell in enumerate(cells)))
    (tmp_path / "a.jsonl").write_text("\n".join(json.dumps({"id": n, "v": cell}) for n, cell in enumerate(cells)))
    right = pa.table({"id": [0, 1], "v": [date(2024, 1, 2), date(2024, 2, 13)]})
    advice = first_advice(compare(tmp_path / name, right, keys="id"))
    assert ("'M/d/yyyy'" in advice.hints[0].text, advice.rule) == (True, None)


@pytest.mark.parametrize("value", [None, ""])
def test_null_or_empty_against_missing(value, pasted):
    left, right = rows([{"a": 1, "b": value}, {"a": 1}]), rows([{"a": 1}, {"a": 1, "b": value}])
    assert pasted(left, right, first_advice(pasted(left, right)).rule).matches


def test_one_rule_can_clear_several_causes(pasted):
    left, right = rows(["a ", "B", ""]), rows(["a", "b", None])
    advice = first_advice(pasted(left, right))
    assert len(advice.hints) == 3
    assert pasted(left, right, advice.rule).matches


def test_a_rule_can_name_any_column(pasted):
    names = ["unit price", "no", "a.b", 'say "x"\\', "{{x}}", "größe", "a\u200b: #\n😀", "*", "1"]
    left, right = [dict.fromkeys(names, "a ")], [dict.fromkeys(names, "a")]
    result = pasted(left, right)
    after = pasted(left, right, *(advise(count, result.evidence).rule for count in result.summary.paths))
    assert (len(result.summary.paths), after.matches, after.summary.unused_rules) == (len(names), True, [])


def test_a_rule_survives_the_shell():
    rule = Suggestion('["it\'s $HOME"]', (("tolerance", Decimal("0.50")),))
    option, text = shlex.split(rule.for_shell())
    assert (option, yaml.safe_load(text)) == ("--rule", {"path": rule.path, "tolerance": 0.5})


def test_an_insertion_suggests_pairing_by_a_field_once(pasted):
    items = [{"sku": sku, "qty": qty} for sku, qty in zip("bcde", (1, 2, 3, 3), strict=True)]
    left, right = rows([items]), rows([[{"sku": "a", "qty": 9}, *items]])
    advice = first_advice(pasted(left, right))
    assert (advice.rule.for_job(), advice.clears) == ("  - {path: v, match_by: sku}", False)
    after = pasted(left, right, advice.rule)
    assert after.changes.to_arrow().num_rows == 1
    assert first_advice(after).rule is None


def test_masked_values_get_no_hint(pasted):
    assert first_advice(pasted(rows(["a "]), rows(["a"]), Suggestion("v", MASK))) == Advice()
    left, right = rows([[{"n": 1, "pin": 1}, {"n": 2, "pin": 2}]]), rows([[{"n": 2, "pin": 7}, {"n": 1, "pin": 8}]])
    assert not first_advice(pasted(left, right, Suggestion("v[*].pin", MASK))).clears


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ([Decimal("1.234"), Decimal("5.678")], [1.23, 5.68]),
        (
            [NOON + timedelta(microseconds=1500)],
            pa.array([NOON + timedelta(milliseconds=1)], pa.timestamp("ms", "UTC")),
        ),
        ([0, 1], [False, True]),
        ([[1, 2]], [[2, 1]]),
        ([7], ["7"]),
    ],
)
def test_rules_clear_typed_columns(left, right):
    left, right = (pa.table({"id": range(len(values)), "v": values}) for values in (left, right))
    rule = first_advice(compare(left, right, keys="id")).rule
    assert compare(left, right, keys="id", rules=[literal_eval(rule.for_python())]).matches


@pytest.mark.parametrize(
    ("left", "right", "settings"),
    [
        (["0"], [""], {}),
        (["2024-01-01T00:00:00"], ["2024-01-01T00:00:00Z"], {"timezone": "Asia/Tokyo"}),
        (["00501", "007 "], ["501", "007"], {"rules": [{"path": "*", "trim": True}]}),
        (["2024-01-01T00:00:00"], [1704067200], {"timezone": "Asia/Tokyo"}),
        ([b"\0"], [b"h"], {}),  # AA== and aA==
        ([1, 2], ["1.0", "2"], {"rules": [{"path": "v", "as": "string"}]}),
        ([[1, 5]], [[5, 1]], {"rules": [{"path": "v[*]", "tolerance": 0.1}]}),
    ],
)
def test_no_rule_is_offered_that_the_job_would_refuse_or_defeat(left, right, settings):
    left, right = (pa.table({"id": range(len(values)), "v": values}) for values in (left, right))
    assert first_advice(compare(left, right, keys="id", **settings)).rule is None


def test_a_reordered_list_with_a_tolerance_is_paired_by_a_field(pasted):
    items, tolerance = [{"id": "a", "price": 1}, {"id": "b", "price": 5}], (("tolerance", Decimal("0.1")),)
    job = rows([items]), rows([items[::-1]]), Suggestion("v[*].price", tolerance)
    rule = first_advice(pasted(*job)).rule
    assert rule.for_job() == "  - {path: v, match_by: id}"
    assert pasted(*job, rule).matches


def test_a_sample_is_called_a_sample_and_a_rare_reason_stops_the_rule():
    ids = range(3000)
    left, right = (pa.table({"id": ids, "v": [f"{n}x{end}" for n in ids]}) for end in (" ", ""))
    advice = first_advice(compare(left, right, keys="id"))
    assert (advice.hints[0].extent, advice.promise) == (
        "all 500 sampled changes",
        "This rule would ignore the sampled differences",
    )
    right = right.set_column(1, "v", pa.array([None, *right["v"].to_pylist()[1:]]))
    assert first_advice(compare(left, right, keys="id")).rule is None
