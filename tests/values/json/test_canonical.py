"""Canonical text: the exact definition by example, and the vectorised path against it."""

import json
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given, settings, strategies as st

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.values.json import canonical, documents, reference
from airflow_provider_megadiff.values.paths import parse_path
from tests.support.strategies import awkward_text, json_texts, number_spellings


def strings(*values):
    return pa.array(["sliced off", *values], pa.string())[1:]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1.0", "1"),
        ("1e0", "1"),
        ("-0.0", "0"),
        ("1E+2", "100"),
        ("0.10000000000000000001", "0.10000000000000000001"),
        ("1e130", "1" + "0" * 130),
        ("15e130", "1.5e131"),
        ("1e-130", "0." + "0" * 129 + "1"),
        ("0.1e-130", "1e-131"),
        ("9" * 5000, "9." + "9" * 4999 + "e4999"),
        ("-Infinity", "-Infinity"),
        ('"\\u001f\\u00e9\\/\\n"', '"\\u001Fé/\\n"'),
        ('"\\ud800"', '"\\uD800"'),
        ('{"b": 1, "a": {"d": null, "c": [2, 1]}, "b": 2}', '{"a":{"c":[2,1],"d":null},"b":2}'),
        ('{"😀": 1, "\\uffff": 2, "a b": 3, "a": 4, "\\u0061": 5}', '{"a":5,"a b":3,"\uffff":2,"😀":1}'),
    ],
    ids=lambda text: text[:20],
)
def test_examples(text, expected):
    assert reference.canonical(text) == expected
    assert canonical.canonicalise(strings(text)).to_pylist() == [expected]


@given(number_spellings.filter(lambda text: text != "NaN"))
def test_a_number_keeps_its_value(text):
    assert Decimal(reference.canonical(text)) == Decimal(text)


@settings(max_examples=200)
@given(st.lists(json_texts | st.none(), max_size=6))
def test_vectorised_equals_exact(texts):
    expected = [text and reference.canonical(text) for text in texts]
    assert canonical.canonicalise(strings(*texts)).to_pylist() == expected
    assert canonical.read_json(strings(*texts)).to_pylist() == expected


@given(st.lists(awkward_text | st.none()))
def test_quoting_and_back(values):
    quoted = canonical.quote(strings(*values))
    assert quoted.to_pylist() == [None if value is None else reference.string(value) for value in values]
    assert canonical.content(quoted).to_pylist() == values


@pytest.mark.parametrize("text", ["[draft]", "[1,]", "{'a':1}", "01", "1 2", "", "nan", '"a\tb"'])
def test_malformed_text_is_not_json(text):
    assert canonical.read_json(strings(text)).to_pylist() == [None]


@pytest.mark.parametrize("read", [reference.canonical, lambda text: canonical.read_json(strings(text))])
def test_limits(read):
    read("[" * 100 + "]" * 100)
    for depth in (101, 100_000):
        with pytest.raises(DataError, match="deeper than the limit"):
            read("[" * depth + "]" * depth)
    with pytest.raises(DataError, match="longer than the limit"):
        read("1" * 200_001)


def test_fields_keep_their_order_and_the_last_of_a_key():
    members = canonical.fields(strings('{"b": 1.0, "a": 2, "b": {"y": 1, "x": 2}}', "{}", '{"a": null}'))
    assert members.parents.tolist() == [0, 0, 2]
    assert members.keys.to_pylist() == ['"a"', '"b"', '"a"']
    assert members.values.to_pylist() == ["2", '{"x":2,"y":1}', "null"]


@given(st.lists(st.lists(st.tuples(st.sampled_from(['"b"', '"a"', '"\\u0061"']), json_texts), max_size=4), max_size=3))
def test_fields_equal_exact(maps):
    texts = ["{ " + " , ".join(f"{key}: {value}" for key, value in members) + "}" for members in maps]
    found = canonical.fields(strings(*texts))
    assert sorted(zip(found.parents.tolist(), found.keys.to_pylist(), found.values.to_pylist(), strict=True)) == [
        (row, reference.string(key), reference.dump(value))
        for row, text in enumerate(texts)
        for key, value in sorted(reference.parse(text).items())
    ]


def test_pick():
    texts = strings('{"a":[{"b":1},{"b":null}]}', '{"a":[]}', '"a"', None)
    assert documents.pick(texts, parse_path("a[1].b")).to_pylist() == ["null", None, None, None]
    assert documents.pick(texts, parse_path("a")).to_pylist() == ['[{"b":1},{"b":null}]', "[]", None, None]


def test_rewrite_reports_what_it_cannot_enter():
    texts = strings('[{"b":1,"c":2},null,"x",{}]', "5")
    changed = documents.rewrite(
        texts, parse_path("[*].b"), lambda found: pa.nulls(len(found), pa.string()), lambda v: pa.repeat("0", len(v))
    )
    assert [json.loads(text) for text in changed.to_pylist()] == [[{"c": 2}, None, 0, {}], 0]
