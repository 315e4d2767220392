"""The rules for what a migration changes: UUIDs stored as bytes or text, and lists stored as delimited text."""

import base64
import itertools
import uuid

import pyarrow as pa
import pytest

from airflow_provider_megadiff import compare
from airflow_provider_megadiff.errors import JobError

ID, OTHER_ID = uuid.UUID("0f8fad5b-d9cb-469f-a165-70867728950e"), uuid.UUID(int=2**127 + 1)
AS_UUID = {"path": "x", "as": "uuid"}
SPLIT = {"path": "x", "split": ","}


def table(*values, type=None):
    return pa.table({"id": range(len(values)), "x": pa.array(values, type)})


def documents(*values):
    return [{"id": index, "x": value} for index, value in enumerate(values)]


def stored_forms(value):
    return [
        table(value.bytes, None),
        table(value.bytes, None, type=pa.binary(16)),
        table(value.bytes, None, type=pa.uuid()),
        table(str(value).upper(), None),
        table(value.hex, None),
        documents(str(value), None),
        documents(base64.b64encode(value.bytes).decode(), None),
    ]


def test_every_form_of_a_uuid_matches_every_other(changes):
    for left, right in itertools.combinations(stored_forms(ID), 2):
        assert changes(left, right, AS_UUID) == []


def test_other_uuids_differ_and_are_shown_as_uuids(changes):
    for right in stored_forms(OTHER_ID):
        assert changes(table(ID.bytes, None), right, AS_UUID) == [("x", f'"{ID}"', f'"{OTHER_ID}"', "value")]


@pytest.mark.parametrize("cell", [str(ID).upper(), ID.hex, f"\\x{ID.hex}"])
def test_csv_cells_match_uuid_bytes(changes, cell):
    assert changes(table(ID.bytes), f"id,x\n0,{cell}\n", AS_UUID) == []


def test_values_that_are_not_uuids_are_left_alone(changes):
    assert changes(table(b"\xff\x00"), table("/wA="), AS_UUID) == [("x", '"/wA="', '"/wA="', "type")]
    assert changes(table("ABC"), table("abc"), AS_UUID) == [("x", '"ABC"', '"abc"', "value")]
    assert changes(table(base64.b64decode(ID.hex)), table(str(ID)), AS_UUID)[0][3] == "type"


def test_nested_uuids_and_uuid_keys(changes):
    left, right = table([{"ref": ID.bytes}]), table([{"ref": str(ID).upper()}])
    assert changes(left, right, {"path": "x[*].ref", "as": "uuid"}) == []
    left, right = table(ID.bytes, OTHER_ID.bytes), table(str(ID).upper(), OTHER_ID.hex)
    assert compare(left, right, keys="x", rules=[AS_UUID]).matches


def test_split_text_matches_a_list(changes):
    lists = (["a", "b"], [], None, ["a", "", 'q"'])
    for right in (table(*lists), documents(*lists)):
        assert changes(table("a,b", "", None, 'a,,q"'), right, SPLIT) == []
    assert changes(table(""), table([""]), SPLIT) == [("x[0]", None, '""', "missing_left")]
    assert changes('id,x\n0,"a,b"\n1,c\n', documents(["a", "b"], "c"), SPLIT) == []
    assert changes(table({"tags": "a||b"}), table({"tags": ["a", "b"]}), {"path": "x.tags", "split": "||"}) == []


def test_order_counts_after_a_split_unless_unordered(changes):
    for right in (table(["b", "a"]), table("b,a")):
        assert [path for path, *_ in changes(table("a,b"), right, SPLIT)] == ["x[0]", "x[1]"]
        assert changes(table("a,b"), right, SPLIT | {"unordered": True}) == []
        assert changes(table("a,b,a"), right, SPLIT | {"unordered": True}) != []


def test_rules_reach_the_split_elements(changes):
    assert changes(table("a, b"), table(["a", "b"]), SPLIT | {"trim": True}) == []
    assert changes(table("1,2"), table("1.0,2"), SPLIT, {"path": "x[*]", "as": "number"}) == []


def test_saved_rows_keep_the_source_text_unless_it_is_masked(diff):
    rows = table("b,secret"), table(["a"]).slice(0, 0)
    assert diff(*rows, rules=[SPLIT]).left_only.to_arrow()["x"].to_pylist() == ["b,secret"]
    masked = diff(*rows, rules=[SPLIT, {"path": "x[1]", "mask": True}])
    assert masked.left_only.to_arrow()["x"].to_pylist() == ['["b","<masked>"]']
    assert "secret" not in masked.to_html()


@pytest.mark.parametrize(
    ("value", "rule", "cause"),
    [(1, SPLIT, "needs a string"), ("a", SPLIT | {"split": ""}, "split"), ("a", SPLIT | {"as": "number"}, r"x\[\*\]")],
)
def test_a_split_that_cannot_apply_is_refused(value, rule, cause):
    with pytest.raises(JobError, match=cause):
        compare(table(value), table(value), keys="id", rules=[rule])
