"""An update leaves the ignored and tolerated values inside lists alone, or skips the row."""

import json
import random

import pytest

from airflow_provider_megadiff import repair
from tests.support.dynamodb import client, create_table
from tests.support.postgres import execute

IGNORE = {"path": "v[*].seen", "ignore": True}
UNORDERED = {"path": "v", "unordered": True}
BY_SKU = {"path": "v", "match_by": "sku"}
CLOSE = {"path": "v", "tolerance": "0.1"}
SKIPPED = object()


def items(seen, *names):
    """Make an element for each name, such as a1 for the sku "a" in the quantity 1."""
    return [{"sku": name[0], "n": int(name[1:]), "seen": f"{seen} {name[0]}"} for name in names]


def mine(*names):
    return items("mine", *names)


def theirs(*names):
    return items("theirs", *names)


@pytest.fixture
def fix(postgres, name, tmp_path):
    def run(olds, news, rules, sql_type="jsonb"):
        execute(postgres, f"create table {name} (id int primary key, v {sql_type})")
        rows = "select id - 1, v from json_array_elements(%s::json) with ordinality own (v, id)"
        value = "v #>> '{}'" if sql_type == "text" else "v::jsonb"
        execute(postgres, f"insert into {name} {rows.replace('1, v', f'1, {value}')}", [json.dumps(olds)])
        (tmp_path / "a.json").write_text(json.dumps([{"id": key, "v": new} for key, new in enumerate(news)]))
        right = {"type": "postgres", "url": postgres, "table": name}
        result = repair(tmp_path / "a.json", right, rules=rules, out=tmp_path / "out", apply=True)
        assert result.remaining == result.skipped
        return result, [value for (value,) in execute(postgres, f"select v from {name} order by id")]

    return run


@pytest.mark.parametrize(
    ("rules", "old", "new", "expected"),
    [
        ([IGNORE], mine("a1"), theirs("a1", "b1"), mine("a1") + theirs("b1")),
        ([IGNORE], mine("b1", "c1"), theirs("a1", "b1", "c1"), theirs("a1") + mine("b1", "c1")),
        ([IGNORE], mine("a1", "b1", "c1"), theirs("a2", "b1"), mine("a2", "b1")),
        ([IGNORE], mine("a1"), theirs("b1", "a2"), SKIPPED),
        ([IGNORE], mine("a1"), [], []),
        ([IGNORE, UNORDERED], mine("b1", "a1"), theirs("a1", "b1", "c1"), mine("a1", "b1") + theirs("c1")),
        ([IGNORE, UNORDERED], mine("b1", "a1"), theirs("a1", "b2"), SKIPPED),
        ([IGNORE, BY_SKU], mine("c1", "b1", "a1"), theirs("a1", "b2", "d1"), mine("a1", "b2") + theirs("d1")),
        ([IGNORE, BY_SKU], mine("a1", "a2"), theirs("a3"), SKIPPED),
        ([CLOSE], [1.05, 2.05], [0, 1, 2], [0, 1.05, 2.05]),
        ([CLOSE], [1.05, 7, 3.05], [1, 8, 9, 3], [1.05, 8, 9, 3.05]),
        ([CLOSE], [7, 2.05, 7], [8, 8, 2, 8], SKIPPED),
        ([UNORDERED | {"trim": True}], ["b ", "x"], ["a", "b"], ["a", "b "]),
        ([UNORDERED], mine("a1", "b1"), theirs("c1"), theirs("c1")),
        ([{"path": "v[0]", "ignore": True}], ["mine", 1], ["theirs", 2, 3], ["mine", 2, 3]),
        ([{"path": "v[2]", "ignore": True}], [0, 1, "mine"], [0], SKIPPED),
        (
            [{"path": "v.all", "unordered": True}, {"path": "v.all[*].seen", "ignore": True}],
            {"all": mine("b1", "a1"), "n": 1},
            {"all": theirs("a1", "b1"), "n": 2},
            {"all": mine("b1", "a1"), "n": 2},
        ),
    ],
)
def test_a_list_keeps_what_the_rules_forgive(fix, rules, old, new, expected):
    result, [value] = fix([old], [new], rules)
    assert value == (old if expected is SKIPPED else expected)
    assert [(row.key, row.column) for row in result.skipped_rows] == ([("[0]", "v")] if expected is SKIPPED else [])


def test_json_in_a_text_column_keeps_its_ignored_values(fix):
    rules = [{"path": "v", "as": "json"}, IGNORE]
    _, [value] = fix([json.dumps(mine("a1"))], [json.dumps(theirs("a2"))], rules, "text")
    assert json.loads(value) == mine("a2")


def test_a_list_in_text_is_skipped_only_if_something_would_be_lost(fix):
    rules = [{"path": "v", "split": ","}, {"path": "v[0]", "ignore": True}]
    result, values = fix(["mine,1", "same,1"], ["theirs,2", "same,2"], rules, "text")
    assert (values, result.skipped) == (["mine,1", "same,2"], 1)


@pytest.mark.parametrize("rules", [[IGNORE], [IGNORE, UNORDERED], [IGNORE, BY_SKU]])
def test_no_element_ever_gets_the_ignored_value_of_another(fix, rules):
    rng, olds, news = random.Random(1), [], []
    for _ in range(40):
        names = [f"{sku}1" for sku in "abcdef"]
        olds.append(mine(*sorted(rng.sample(names, rng.randrange(6)))))
        lengths = [length for length in range(6) if length != len(olds[-1])]
        news.append(theirs(*sorted(rng.sample(names, rng.choice(lengths)))))
    result, values = fix(olds, news, rules)
    assert result.updated > 15
    for old, value in zip(olds, values, strict=True):
        known = {element["sku"]: element for element in old}
        assert all(element == known[element["sku"]] for element in value if element["sku"] in known)


def test_a_set_stays_a_set(moto, name, tmp_path):
    left = create_table(moto, f"lists_{name}_source", [{"id": 1, "v": {"a", "b"}}])
    right = create_table(moto, f"lists_{name}", [{"id": 1, "v": {"B", "x"}}])
    result = repair(left, right, rules=[{"path": "v", "ignore_case": True}], out=tmp_path, apply=True)
    [item] = client(moto).scan(TableName=right["table"])["Items"]
    assert (result.remaining, sorted(item["v"]["SS"])) == (0, ["B", "a"])
