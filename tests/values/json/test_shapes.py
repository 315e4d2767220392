"""Canonical text by shape, against the reference and against the work token by token."""

import json
import random

import pyarrow as pa
import pytest
from hypothesis import given, settings, strategies as st

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.values.json import canonical, reference, shapes
from tests.support.strategies import json_texts

WAYS = {
    "whole shapes": {"_MIN_BYTES": 1, "_FEW": 1, "_TOO_MANY": 2, "_is_mostly_lists_of_scalars": lambda _: False},
    "lists cut out": {"_MIN_BYTES": 1, "_FEW": 0, "_TOO_MANY": 2, "_is_mostly_lists_of_scalars": lambda _: False},
    "token by token": {"_MIN_BYTES": 2**31},
}
KEYS = st.sampled_from(['"b"', '"a"', '"\\u0061"', '"[1]"', '"\\":"', '"ÿ :"', '""'])
COLONS = st.sampled_from([":", ": ", " : ", "\n:"])
MAPS = st.lists(st.tuples(KEYS, COLONS, json_texts).map("".join), max_size=4).map(lambda own: f"{{{', '.join(own)} }}")


def convert_by(way, convert, texts):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in WAYS[way].items():
            patch.setattr(shapes, name, value)
        return convert(pa.array(["sliced off", *texts], pa.string())[1:])


def list_members(texts):
    members = canonical.fields(texts)
    return members.containers, members.parents.tolist(), members.keys.to_pylist(), members.values.to_pylist()


def unsorted(texts):
    return canonical.canonicalise(texts, sort_keys=False).to_pylist()


@settings(max_examples=80)
@given(st.lists(json_texts | MAPS | st.none(), max_size=5))
def test_values_equal_the_reference(texts):
    texts += texts[::-2]
    expected = [text and reference.canonical(text) for text in texts]
    for way in WAYS:
        assert convert_by(way, canonical.canonicalise, texts).to_pylist() == expected


@settings(max_examples=50)
@given(st.lists(MAPS, min_size=1, max_size=4))
def test_every_way_gives_the_same_members_in_the_same_order(texts):
    texts += texts[::-2]
    for convert in (list_members, unsorted):
        whole, cut, plain = (convert_by(way, convert, texts) for way in WAYS)
        assert whole == cut == plain


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("convert", [canonical.canonicalise, canonical.fields])
def test_limits_count_across_a_list(way, convert):
    def nest(depth, leaf):
        return '{"a":' * 50 + "[" + '{"b":' * (depth - 51) + leaf + "}" * (depth - 51) + "]" + "}" * 50

    convert_by(way, convert, [nest(100, "1")])
    for leaf in ("1", "1" * 200_001):
        with pytest.raises(DataError, match="deeper than the limit"):
            convert_by(way, convert, [nest(101, leaf)])
    with pytest.raises(DataError, match="longer than the limit"):
        convert_by(way, convert, ['{"a": [' + "1" * 200_001 + '], "a": 1}'])


@pytest.mark.parametrize("longest", [1, 60])
def test_only_the_distinct_shapes_of_many_documents_are_tokenised(longest, monkeypatch):
    chance = random.Random(1)
    items = [
        [{"z": chance.random() / 1e5, "é": "é/"}] * chance.randint(0, longest)
        for _ in range(2000 if longest == 1 else 100)
    ]
    texts = [json.dumps({"n": number * 1.0, "items": own}) for number, own in enumerate(items)]
    sizes, tokenise = [], canonical.Tokens.of
    monkeypatch.setattr(canonical.Tokens, "of", lambda data: sizes.append(len(data)) or tokenise(data))
    found = canonical.canonicalise(pa.array(texts)).to_pylist()
    assert found[::20] == list(map(reference.canonical, texts[::20]))
    assert 0 < sum(sizes) < 200


@given(st.lists(st.from_regex(r"-?[0-9](\.[0-9]{1,20})?[eE][+-]?[0-9]{1,3}", fullmatch=True) | st.none()))
def test_exponents_equal_the_reference(texts):
    found = canonical.numbers(pa.array(texts, pa.string()))
    assert found.to_pylist() == [text and reference.number(text) for text in texts]
