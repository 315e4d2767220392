import base64
import json
from decimal import Decimal

import pytest
from hypothesis import given, strategies as st

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.stores.dynamodb.items import read_items
from airflow_provider_megadiff.values.json import reference
from airflow_provider_megadiff.values.json.marks import SET_PATHS

names = st.text('ab"\\é😀 SNM:{', max_size=2)
numbers = st.from_regex(r"[+-]?[0-9]{1,38}(\.[0-9]{1,3})?([eE]-?[0-9]{1,2})?", fullmatch=True)
binaries = st.binary(max_size=4).map(lambda value: base64.b64encode(value).decode())
leaves = {"S": names | st.text(max_size=4), "N": numbers, "B": binaries, "BOOL": st.booleans(), "NULL": st.just(True)}
leaves |= {f"{tag}S": st.lists(leaves[tag], min_size=1, max_size=3) for tag in "SNB"}


def tagged(kinds):
    return st.one_of([st.fixed_dictionaries({tag: values}) for tag, values in kinds.items()])


attributes = st.recursive(
    tagged(leaves),
    lambda inner: tagged({"L": st.lists(inner, max_size=3), "M": st.dictionaries(names, inner, max_size=3)}),
    max_leaves=6,
)


def plain(attribute):
    [(tag, value)] = attribute.items()
    match tag:
        case "M":
            return {name: plain(member) for name, member in value.items()}
        case "L":
            return list(map(plain, value))
        case "NS":
            return sorted(map(reference.number, value), key=Decimal)
        case "SS" | "BS":
            return sorted(value)
    return reference.number(value) if tag == "N" else None if tag == "NULL" else value


def batch_of(*items, fields=None):
    return read_items([json.dumps(items).encode()], fields, "the table")


@given(st.lists(st.dictionaries(names, attributes, max_size=4), max_size=5), st.booleans())
def test_items_become_canonical_text(items, escaped):
    batch = read_items([json.dumps(part, ensure_ascii=escaped).encode() for part in (items[:2], items[2:])], None, "")
    assert batch.num_rows == len(items)
    assert batch.to_pydict() == {
        name: [reference.dump(plain(item[name])) if "NULL" not in item.get(name, "NULL") else None for item in items]
        for name in {name for item in items for name in item}
    }


def test_the_paths_of_sets_are_noted():
    inner = {
        "M": {"a.b": {"NS": ["10", "9"]}, "list": {"L": [{"L": []}]}, "in": {"L": [{"M": {"x": {"BS": ["AA=="]}}}]}}
    }
    batch = batch_of({"plain": {"L": []}, "v": {"S": "a"}}, {"v": {"SS": ["b", "a"]}}, {"v": inner})
    assert batch.schema.field("plain").metadata is None
    assert json.loads(batch.schema.field("v").metadata[SET_PATHS]) == ["", '["a.b"]', "in[*].x"]
    assert batch["v"].to_pylist()[1:] == ['["a","b"]', '{"a.b":[9,10],"in":[{"x":["AA=="]}],"list":[[]]}']


def test_only_listed_fields_that_some_item_has_become_columns():
    batch = batch_of({"a": {"NULL": True}, "b": {"SS": ["x"]}}, {}, fields=["a", "c"])
    assert batch.to_pydict() == {"a": [None, None]}


@pytest.mark.parametrize(
    "value", [1, {}, {"X": "1"}, {"S": 1}, {"S": "a", "N": "1"}, {"N": "one"}, {"L": ["a"]}, {"SS": [1]}, {"NS": [""]}]
)
def test_what_is_not_dynamodb_json_is_refused(value):
    with pytest.raises(DataError, match="the table: an item is not in DynamoDB JSON"):
        batch_of({"v": value})


def test_deep_nesting_is_refused():
    with pytest.raises(DataError, match=r"the table.*deeper than the limit"):
        read_items([b'[{"v":' + b'{"L":[' * 101 + b"]}" * 101 + b"}]"], None, "the table")
