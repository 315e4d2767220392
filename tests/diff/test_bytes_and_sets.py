"""Bytes against strings and sets against lists, which are the same in canonical text."""

import itertools
from datetime import UTC, datetime

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_megadiff import all_strings, compare, ingest
from tests.support.dynamodb import write_export

RAW, BASE64 = b"\xff\x00", "/wA="
TYPE_CHANGE = ('"/wA="', '"/wA="', "type")


@pytest.fixture
def items(tmp_path):
    """Each attribute value becomes the `x` of an item in an export."""
    numbers = itertools.count()

    def make(*values, **shared):
        rows = [{"id": {"N": str(index)}, "x": value, **shared} for index, value in enumerate(values)]
        return write_export(tmp_path / f"export-{next(numbers)}", [rows])

    return make


def table(*values):
    return pa.table({"id": range(len(values)), "x": list(values)})


def documents(*values):
    return [{"id": index, "x": value} for index, value in enumerate(values)]


def listed(*strings):
    return {"L": [{"S": string} for string in strings]}


def test_bytes_differ_from_base64_where_both_stores_hold_bytes(changes, items):
    for raw, text in itertools.product([items({"B": BASE64}), table(RAW)], [items({"S": BASE64}), table(BASE64)]):
        assert changes(raw, text) == changes(text, raw) == [("x", *TYPE_CHANGE)]
        assert changes(raw, text, {"path": "*", "trim": True, "ignore_case": True})[0][3] == "type"
        assert changes(raw, text, {"path": "x", "as": "bytes", "ignore_case": True}) == []
        assert not compare(raw, text).matches
        assert not compare(raw, text, keys="x").matches
        assert not compare(raw, text, rules=[{"path": "x", "mask": True}]).matches
    assert changes(items({"B": BASE64}), table(RAW), {"path": "*", "trim": True, "ignore_case": True}) == []
    assert changes(items({"B": BASE64}, {"S": BASE64}), table(RAW, RAW)) == [("x", *TYPE_CHANGE)]
    assert "as" in compare(table(RAW), table(BASE64), keys="id").to_html().partition("their base64")[2]


def test_nested_bytes(changes, items):
    stored = items({"M": {"a": {"L": [{"B": BASE64}]}}})
    for raw in (stored, table({"a": [RAW]})):
        assert changes(raw, table({"a": [BASE64]})) == [("x.a[0]", *TYPE_CHANGE)]
        assert changes(raw, table({"a": [BASE64]}), {"path": "x.a[*]", "as": "bytes"}) == []
        assert changes(raw, table({"a": [RAW]})) == []
        assert changes(raw, documents({"a": [BASE64]})) == []
        assert changes(raw, table('{"a":["/wA="]}'), {"path": "x", "as": "json"}) == []
        assert changes(raw, 'id,x\n0,"{""a"":[""/wA=""]}"\n') == []
    assert changes(stored, table('{"a":["/wA="]}')) == []
    assert changes(items({"BS": [BASE64, "AA=="]}), table([RAW, b"\0"])) == []
    assert changes(items({"BS": [BASE64]}), items({"SS": [BASE64]})) == [("x", '["/wA="]', '["/wA="]', "value")]


def test_bytes_match_stores_that_can_only_spell_them(changes, items, tmp_path):
    stored = items({"B": BASE64})
    dataset = ingest(source=stored, sink={"type": "parquet", "path": tmp_path / "copy"}).dataset
    for raw, text in itertools.product([stored, table(RAW)], [documents(BASE64), f"id,x\n0,{BASE64}\n", dataset]):
        assert changes(raw, text) == []
    assert all_strings(stored)["x"].to_pylist() == all_strings(dataset)["x"].to_pylist() == ['"/wA="']


def test_avro_and_parquet_files(changes, tmp_path):
    def avro(name, kind, value):
        fields = [{"name": "id", "type": "int"}, {"name": "x", "type": kind}]
        with open(path := tmp_path / f"{name}.avro", "wb") as file:
            fastavro.writer(file, {"type": "record", "name": "r", "fields": fields}, documents(value))
        return path

    pq.write_table(table(BASE64), text := tmp_path / "text.parquet")
    for raw in (avro("plain", "bytes", RAW), avro("union", ["null", "long", "bytes"], RAW)):
        assert changes(raw, text) == [("x", *TYPE_CHANGE)]
        assert changes(raw, table(RAW)) == changes(raw, documents(BASE64)) == []


@pytest.mark.parametrize("keys", [["id"], [], ["x"], ["same"]])
def test_order_counts_in_a_row_where_neither_side_holds_a_set(diff, items, keys):
    stored = items({"SS": ["a", "b"]}, listed("first", "second"), same={"N": "1"})
    for second, differing in ((["first", "second"], 0), (["second", "first"], 1)):
        rows = [row | {"same": 1} for row in documents(["b", "a"], second)]
        for summary in (diff(stored, rows, keys=keys).summary, diff(rows, stored, keys=keys).summary):
            assert (summary.equal, summary.changed + summary.left_only) == (2 - differing, differing)
            assert summary.tolerated == 0


def test_nested_sets_under_rules(changes, diff, items):
    stored = items(*({"L": [{"M": {"t": inner}}]} for inner in ({"SS": ["B", "a"]}, listed("p", "q"))))
    rows = documents([{"t": ["b", "A"]}], [{"t": ["q", "p"]}])
    folded = {"path": "*", "ignore_case": True}
    assert [path for path, *_ in changes(stored, rows, folded)] == ["x[0].t[0]", "x[0].t[1]"]
    assert changes(stored, rows, folded, {"path": "x[*].t", "unordered": True}) == []
    assert changes(stored, stored, {"path": "x[*].t", "unordered": False}) == []
    assert changes(stored, documents([{"t": ["c"]}], [{"t": ["p", "q"]}])) == [
        ("x[0].t", '["B","a"]', '["c"]', "value")
    ]
    assert diff(stored, documents(0)).left_only.order_by("id").to_arrow()["x"][0].as_py() == '[{"t":["B","a"]}]'


def test_without_a_key_a_set_takes_the_list_that_no_list_matches(diff, items):
    stored = items({"SS": ["a", "b"]}, listed("a", "b"), listed("b", "a"))
    assert diff(stored, documents(["b", "a"], ["a", "b"], ["b", "a"]), fields="x").matches
    assert diff(stored, documents(["b", "a"], ["b", "a"], ["b", "a"]), fields="x").summary.equal == 2


def test_a_set_outside_the_window_or_in_another_row_of_a_dataset_excuses_no_list(diff, tmp_path):
    rows = [{"at": {"S": "2024-05-01"}, "x": listed("a", "b")}, {"at": {"S": "2024-06-01"}, "x": {"SS": ["c", "d"]}}]
    stored = write_export(tmp_path / "export", [rows])
    other = [{"at": "2024-05-01", "x": ["b", "a"]}, {"at": "2024-06-01", "x": ["c", "d"]}]
    may = {"field": "at", "start": "2024-05-01T00:00:00Z", "end": "2024-06-01T00:00:00Z"}
    assert diff(stored | {"window": may}, other[:1], keys="at").summary.changed == 1
    dataset = ingest(source=stored, sink={"type": "jsonl", "path": tmp_path / "copy"}).dataset
    assert diff(dataset, other, keys="at").summary.changed == 1
    assert diff(dataset, stored, keys="at").matches


@pytest.mark.parametrize(
    "loose",
    [
        pa.json_().wrap_array(pa.array(['"a"'])),
        pa.UnionArray.from_sparse(pa.array([0], pa.int8()), [pa.array(["a"]), pa.array([1])]),
    ],
)
def test_typed_fields_beside_json_or_a_union_are_coerced(changes, loose):
    at = datetime(2024, 5, 1, 10, tzinfo=UTC)
    struct = pa.StructArray.from_arrays([pa.array([at]), pa.array([RAW]), loose], ["at", "raw", "any"])
    typed = pa.table({"id": [0], "x": struct})
    assert changes(typed, documents({"at": "2024-05-01T12:00:00+02:00", "raw": BASE64, "any": "a"})) == []
    assert changes(typed, table({"at": at.replace(tzinfo=None), "raw": BASE64, "any": "a"})) == [
        ("x.raw", *TYPE_CHANGE)
    ]
