"""Items that are converted by shape, against the conversion level by level."""

import json

import pytest
from hypothesis import given, settings, strategies as st

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.stores.dynamodb.items import read_items
from airflow_provider_megadiff.values.json import shapes
from tests.stores.dynamodb.test_items import attributes, names


def read_by_shape(text):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shapes, "_MIN_BYTES", 1)
        patch.setattr(shapes, "_TOO_MANY", 1)
        patch.setattr(shapes, "_MAX_COMMAS_PER_KEY", 100)
        return read_level_by_level(text)


def read_level_by_level(text):
    return read_items([text.encode()], None, "the table", marked=True)


@settings(max_examples=60)
@given(st.lists(st.dictionaries(names, attributes, max_size=4), max_size=4), st.booleans())
def test_both_ways_give_the_same_batch(items, escaped):
    text = json.dumps(items + items[::-2], ensure_ascii=escaped)
    assert read_by_shape(text).equals(read_level_by_level(text), check_metadata=True)


@pytest.mark.parametrize("read", [read_by_shape, read_level_by_level])
@pytest.mark.parametrize(
    "attribute",
    [
        {"S": 1},
        {"N": 1},
        {"N": "one"},
        {"N": "\ud800"},
        {"BOOL": "true"},
        {"BOOL": None},
        {"S": "a", "N": "1"},
        {"M": {"S": "a"}},
        {"SS": [{"S": "a"}]},
        {"NS": [{"N": "1"}]},
        "a",
    ],
    ids=ascii,
)
def test_both_ways_refuse_what_is_not_dynamodb_json(read, attribute):
    with pytest.raises(DataError, match="not in DynamoDB JSON"):
        read(json.dumps([{"S": attribute}]))
