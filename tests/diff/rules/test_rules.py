from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given, strategies as st

from airflow_provider_megadiff import DataError, JobError
from airflow_provider_megadiff.diff.rules.scope import RuleSettings
from airflow_provider_megadiff.diff.rules.tolerance import are_numbers_close, are_times_close, find_tolerated
from airflow_provider_megadiff.values.json import reference
from tests.support.strategies import number_spellings


def one(value):
    return [{"id": 1, "v": value}]


@pytest.mark.parametrize(
    ("rule", "left", "same", "other"),
    [
        ({"as": "number"}, 7, "007.0", "7a"),
        ({"as": "boolean"}, True, "Yes", "on"),
        ({"as": "boolean"}, 0, "false", 2),
        ({"as": "string"}, 1.50, "1.5", "1.50"),
        ({"as": "json"}, {"a": [1]}, '{ "a": [1.0] }', '{"a": [1]'),
        ({"as": "timestamp"}, "2024-05-01T10:00:00Z", "2024-05-01 12:00:00.000+02:00", "2024-05-01T10:00:00.001Z"),
        ({"as": "timestamp", "format": "dd/MM/yyyy"}, "2024-02-01", "01/02/2024", "02/01/2024"),
        ({"as": "timestamp", "unit": "ms"}, "1970-01-01T00:00:01.5Z", 1500, 1501),
        ({"as": "timestamp", "unit": "s"}, "1969-12-31T23:59:58.5Z", -1.5, 1.5),
        ({"trim": True}, "a b", "\t a b\u00a0\n", "a  b"),
        ({"ignore_case": True}, "Straße\n", "STRASSE\n", "strase\n"),
        ({"empty_equals_null": True}, None, "", " "),
        ({"empty_equals_null": True}, [], None, [None]),
        ({"empty_equals_null": True, "trim": True}, None, " ", 0),
        ({"null_equals_missing": True}, {"a": {"b": None}}, {"a": {}, "c": None}, {}),
        (
            {"time_precision": "ms"},
            "2024-05-01T10:00:00.123999Z",
            "2024-05-01T10:00:00.123Z",
            "2024-05-01T10:00:00.124Z",
        ),
        ({"time_precision": "ms"}, "10:00:00.0009", "10:00:00", "10:00:00.001"),
        ({"time_precision": "s"}, "2024-05-01T10:00:10.9", "2024-05-01T10:00:10", "2024-05-01T10:00:11"),
        ({"time_precision": "us"}, "10:00:00.1000009", "10:00:00.1", "10:00:00.100001"),
        ({"unordered": True}, [1, 1, "a", {"b": 2}], [{"b": 2}, 1, "a", 1], [1, "a", "a", {"b": 2}]),
        ({"unordered": True}, [[1, 2], [3]], [[3], [1, 2]], [[2, 1], [3]]),
        ({"unordered": True, "ignore_case": True}, ["a", "B"], ["b", "A"], ["b", "b"]),
        ({"match_by": "k"}, [{"k": 1}, {"k": 2}], [{"k": 2}, {"k": 1}], [{"k": 2}, {"k": 1}, {"k": 1}]),
        ({"mask": True}, {"a": 1.0}, {"a": 1}, {"a": "1"}),
        ({"tolerance": 0.01}, 1.00, 1.01, 1.0100001),
        ({"tolerance": 1}, {"a": [1]}, {"a": [2]}, {"a": ["1"]}),
        ({"tolerance": "1e40"}, 0, 1e40, 1.1e40),
        ({"relative_tolerance": 0.1}, 90, 100, 100.1),
        ({"relative_tolerance": 0.1, "tolerance": 1}, 0, -1, 1.5),
        (
            {"time_tolerance": 1.5},
            "2024-05-01T10:00:00Z",
            "2024-05-01T12:00:01.5+02:00",
            "2024-05-01T10:00:01.500000001Z",
        ),
        ({"time_tolerance": 1}, "0001-01-01T00:00:00Z", "0001-01-01T00:00:01", "0001-01-01T00:00:02"),
    ],
)
def test_a_rule_forgives_what_it_names_and_no_more(changes, rule, left, same, other):
    for path, wrap in (("v", one), ("v.items[*]", lambda value: one({"items": [value]}))):
        ruled = {"path": path, **rule}
        assert changes(wrap(left), wrap(same), ruled) == []
        assert changes(wrap(left), wrap(other), ruled) != []
    assert "mask" in rule or changes(one(left), one(same)) != []


def test_each_reason(changes):
    left = {"gone": 1, "null": None, "type": 1, "value": [1, 2], "a.b": 1}
    right = {"new": None, "null": 1, "type": "1", "value": [1, 3, 4], "a.b": 2}
    assert changes(one(left), one(right)) == [
        ("v.gone", "1", None, "missing_right"),
        ("v.new", None, "null", "missing_left"),
        ("v.null", "null", "1", "null"),
        ("v.type", "1", '"1"', "type"),
        ("v.value[1]", "2", "3", "value"),
        ("v.value[2]", None, "4", "missing_left"),
        ('v["a.b"]', "1", "2", "value"),
    ]


def test_with_match_by_one_insertion_is_one_change(changes):
    left = [{"sku": "b", "price": 1}, {"sku": "c", "price": 2}]
    right = [{"sku": "a", "price": 9}, {"sku": "b", "price": 1.01}, {"sku": "c", "price": 3}]
    rules = {"path": "v", "match_by": "sku"}, {"path": "v[*].price", "tolerance": 0.01}
    assert changes(one(left), one(right), *rules) == [
        ("v[0]", None, '{"price":9,"sku":"a"}', "missing_left"),
        ("v[1].price", "2", "3", "value"),
    ]


def test_null_equals_missing_may_name_the_field_itself(changes):
    rule = {"path": "v.b", "null_equals_missing": True}
    assert changes(one({"b": None, "c": None}), one({}), rule) == [("v.c", "null", None, "missing_right")]
    assert changes(one({"b": None}), one({"b": 1}), rule) == [("v.b", "null", "1", "null")]


def test_the_later_rule_wins(changes):
    left, right = one({"a": "x", "b": "x"}), one({"a": "X", "b": "X"})
    everywhere, but_b = {"path": "*", "ignore_case": True}, {"path": "v.b", "ignore_case": False}
    assert [path for path, *_ in changes(left, right, everywhere, but_b)] == ["v.b"]
    assert changes(left, right, but_b, everywhere) == []
    only_b = {"path": "v", "ignore": True}, {"path": "v.b", "ignore": False}
    assert [path for path, *_ in changes(left, right, *only_b)] == ["v.b"]


def test_an_ignored_element_moves_no_other(changes):
    assert changes(one([1, 2, 3]), one([9, 2, 4]), ignore="v[0]") == [("v[2]", "3", "4", "value")]
    assert changes(one([1, 2]), one([1]), ignore="v[1]") == []


def test_a_star_spares_the_keys(diff):
    left, right = [{"id": "a", "v": "a"}], [{"id": "A", "v": "A"}]
    assert diff(left, right, keys="id", rules=[{"path": "*", "ignore_case": True}]).summary.left_only == 1
    assert diff(left, right, keys="id", rules=[{"path": path, "ignore_case": True} for path in ("*", "id")]).matches


def test_another_case_in_base64_is_other_bytes(changes):
    left, right = (pa.table({"id": [1], "v": [{"raw": raw}]}) for raw in (b"\x00\x00\x00", b"\x68\x00\x00"))
    assert changes(left, right, {"path": "*", "ignore_case": True}) == [("v.raw", '"AAAA"', '"aAAA"', "value")]


def test_rules_apply_to_typed_columns(changes):
    def table(text, amount, moment):
        return pa.table({"id": [1], "text": [text], "amount": [Decimal(amount)], "at": [moment]})

    left = table("a ", "1.00", datetime(2024, 5, 1, 0, 0, 0, 123456, UTC))
    right = table("A", "1.01", datetime(2024, 5, 1, 0, 0, 0, 123000, UTC))
    assert len(changes(left, right)) == 3
    assert (
        changes(
            left, right, {"path": "*", "trim": True, "ignore_case": True, "tolerance": "0.01", "time_precision": "ms"}
        )
        == []
    )


def test_tolerated_rows_are_counted_among_the_equal(diff):
    left, right = ([{"id": n, "v": value} for n, value in enumerate(values)] for values in ([1, 1, 1], [1, 2, 3]))
    summary = diff(left, right, keys="id", rules=[{"path": "v", "tolerance": 1}]).summary
    assert (summary.equal, summary.tolerated, summary.changed, summary.column_changes) == (2, 1, 1, {"v": 1})


def test_rules_that_meet_nothing_are_listed(diff):
    rules = [{"path": path, "tolerance": 1} for path in ("v.a", "v.b", "w", "v.a[*]")]
    assert diff(one({"a": 1}), one({"a": 1}), keys="id", rules=rules, ignore="x").summary.unused_rules == [
        "v.b",
        "w",
        "v.a[*]",
        "x",
    ]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"ignore": "id"}, "ignores the key 'id'"),
        ({"ignore": "amuont"}, "no column 'amuont'. Did you mean 'amount'"),
        ({"ignore": "amount.cents"}, "matches nothing: the column holds double"),
        ({"ignore": "items[*].colour"}, "matches nothing"),
        ({"ignore": "a..b"}, "is not a path"),
        ({"ignore": "[0]"}, "must start with the name of a column"),
        ({"keys": "items[*].sku"}, "no wildcard"),
        ({"keys": "amount.cents"}, "has no key"),
        ({"keys": "di"}, "has no key 'di'"),
        ({"keys": "items[5].sku"}, "No row has that path inside 'items'"),
        ({"keys": "items[0].sku", "rules": [{"path": "items", "match_by": "n"}]}, "order does not count"),
        ({"ignore": "items" + ".a" * 101}, "limit of 100 levels"),
        ({"ignore": "\udcff"}, "is not valid Unicode"),
        ({"rules": [{"path": "items", "match_by": "skew"}]}, "matches elements by 'skew'"),
        ({"rules": [{"path": "items[*].m", "as": "number"}]}, "matches nothing"),
        ({"fields": ["amuont"]}, "no row of either side has it. Did you mean 'amount'"),
        ({"keys": [], "rules": [{"path": "amount", "tolerance": 1}]}, "needs pairs of rows"),
        ({"rules": [{"path": "id", "tolerance": 1}]}, "tolerance on the key"),
        ({"rules": [{"path": "amount", "tolerance": 1, "mask": True}]}, "masked or protected"),
        ({"rules": [{"path": "items", "unordered": True}, {"path": "items[*].n", "tolerance": 1}]}, "unordered list"),
        ({"rules": [{"path": "day", "tolerance": 1}]}, "needs a number"),
        ({"rules": [{"path": "amount", "trim": True}]}, "needs a string"),
        ({"rules": [{"path": "amount", "unordered": True}]}, "needs a list"),
        ({"rules": [{"path": "amount", "time_tolerance": 0}]}, "needs a time"),
        ({"rules": [{"path": "amount", "tolerence": 1}]}, "Did you mean 'tolerance'"),
    ],
)
def test_a_rule_that_cannot_apply_is_refused(diff, settings, message):
    table = pa.table({"id": [1], "amount": [1.5], "day": [date(2024, 5, 1)], "items": [[{"sku": "a", "n": 1}]]})
    with pytest.raises(JobError, match=message):
        diff(table, table, **{"keys": "id", **settings})


def test_a_tolerance_on_cells_needs_a_partner_that_can_hold_numbers(diff):
    with pytest.raises(JobError, match="needs a number"):
        diff("id,v\n1,1\n", pa.table({"id": [1], "v": ["1"]}), keys="id", rules=[{"path": "v", "tolerance": 1}])


@pytest.mark.parametrize(
    ("left", "right", "rules"),
    [
        ({"n": "1"}, {"n": "2"}, [{"path": "v", "tolerance": 1}, {"path": "v.n", "as": "number"}]),
        ({"j": '{"n":1}'}, {"j": '{"n":2}'}, [{"path": "v.j", "as": "json"}, {"path": "v.*.n", "tolerance": 1}]),
        (None, None, [{"path": "v", "trim": True}, {"path": "v.n", "tolerance": 1}]),
        ([], [], [{"path": "v", "match_by": "sku", "ignore_case": True}]),
    ],
)
def test_a_rule_that_can_apply_is_not_refused(changes, left, right, rules):
    assert changes(pa.Table.from_pylist(one(left)), pa.Table.from_pylist(one(right)), *rules) == []


def test_a_field_of_documents_may_be_named_bare_though_that_is_no_path(diff):
    assert diff([{"no [#]": 1, "net [EUR]": 1}], [{"no [#]": 1}], keys="no [#]", ignore="net [EUR]").matches
    with pytest.raises(JobError, match="is not a path"):
        diff(one(1), one(1), ignore="net [EUR]")


@pytest.mark.parametrize(("outside", "inside"), [(0, 150), (95, 99)])
def test_json_text_that_is_too_deep_is_refused_with_its_column(diff, outside, inside):
    value = '{"a":' * inside + "1" + "}" * inside
    for _ in range(outside):
        value = {"a": value}
    rules = [{"path": "v", "trim": True}, {"path": "v" + ".a" * outside, "as": "json"}]
    with pytest.raises(DataError, match="left column 'v': a value is nested"):
        diff(one(value), one(1), rules=rules)


def test_it_is_refused_before_a_document_is_read(diff, tmp_path):
    (broken := tmp_path / "broken.jsonl").write_text('{"id": 1}\n{"id": ')
    with pytest.raises(JobError, match="needs pairs of rows"):
        diff(broken, broken, rules=[{"path": "v", "tolerance": 1}])


bounds = st.sampled_from(["0", "0.01", "1", "1e-25", "1e15", "0.5"]).map(Decimal)


@given(st.lists(st.tuples(number_spellings, number_spellings | bounds.map(str)), max_size=6), bounds, bounds)
def test_numeric_tolerance_is_as_defined(pairs, absolute, relative):
    pairs = [tuple(map(reference.canonical, pair)) for pair in pairs]
    left, right = (pa.array([pair[index] for pair in pairs], pa.string()) for index in (0, 1))
    found = find_tolerated(left, right, RuleSettings(tolerance=absolute, relative_tolerance=relative), "UTC")
    assert found.tolist() == [are_numbers_close(absolute, relative, *pair) for pair in pairs]


moments = st.builds(
    "{}{}{}".format,
    st.sampled_from(["", "1700-01-01T", "2199-12-31T", "2024-03-31 ", "2024-02-30T", "0001-01-01T"]),
    st.sampled_from(["00:00:00", "01:00:00", "02:30:00", "00:00:00.000000001", "24:00:00", "00:00:01.0000000001"]),
    st.sampled_from(["", "Z", "+01:00"]),
) | st.sampled_from(["2024-03-31", "infinity", "12345"])


@given(st.lists(st.tuples(moments, moments), max_size=20), st.sampled_from(["0", "1", "3600", "1e30"]).map(Decimal))
def test_time_tolerance_is_as_defined(pairs, seconds):
    left, right = (pa.array([f'"{pair[index]}"' for pair in pairs], pa.string()) for index in (0, 1))
    found = find_tolerated(left, right, RuleSettings(time_tolerance=seconds), "Europe/Berlin")
    assert found.tolist() == [are_times_close(seconds, "Europe/Berlin", *pair) for pair in pairs]
