"""Unions that can hold both bytes and strings."""

import itertools

import fastavro
import pyarrow as pa
import pytest

from airflow_provider_megadiff import all_strings, compare, ingest

RAW, BASE64 = b"\xff\x00", "/wA="
TYPE_CHANGE = ('"/wA="', '"/wA="', "type")
UNION = ["null", "bytes", "string"]


def table(*values):
    return pa.table({"id": range(len(values)), "x": list(values)})


def arrow_union(value):
    branch = pa.array([0 if isinstance(value, bytes) else 1], pa.int8())
    return pa.UnionArray.from_sparse(branch, [pa.array([RAW]), pa.array([BASE64])])


@pytest.fixture
def avro(tmp_path):
    numbers = itertools.count()

    def write(kind, value):
        path = tmp_path / f"{next(numbers)}.avro"
        fields = [{"name": "id", "type": "int"}, {"name": "x", "type": kind}]
        with path.open("wb") as file:
            fastavro.writer(file, {"type": "record", "name": "r", "fields": fields}, [{"id": 0, "x": value}])
        return path

    return write


@pytest.fixture(params=["arrow", "avro"])
def union(request, avro):
    if request.param == "avro":
        return lambda value: avro(UNION, value)
    return lambda value: pa.table({"id": [0], "x": arrow_union(value)})


def test_bytes_in_a_union_differ_from_their_base64(changes, union):
    for raw, text in [(union(RAW), table(BASE64)), (table(RAW), union(BASE64)), (union(RAW), union(BASE64))]:
        assert changes(raw, text) == [("x", *TYPE_CHANGE)]
        assert changes(raw, text, {"path": "x", "as": "bytes"}) == []
    assert not compare(union(RAW), union(BASE64)).matches


def test_a_union_matches_the_same_value(changes, union):
    for value in (RAW, BASE64):
        for other in (union(value), table(value), [{"id": 0, "x": BASE64}], f"id,x\n0,{BASE64}\n"):
            assert changes(union(value), other) == []


def test_marks_are_not_stored_or_shown(changes, union, tmp_path):
    dataset = ingest(source=union(RAW), sink={"type": "jsonl", "path": tmp_path / "copy"}).dataset
    assert all_strings(dataset)["x"].to_pylist() == all_strings(union(RAW))["x"].to_pylist() == ['"/wA="']
    assert changes(union(RAW), dataset) == []


def test_a_nested_union_beside_typed_bytes(changes, avro):
    fields = [{"name": "raw", "type": "bytes"}, {"name": "any", "type": {"type": "array", "items": UNION}}]
    from_avro = avro({"type": "record", "name": "inner", "fields": fields}, {"raw": RAW, "any": [RAW]})
    members = [pa.array([RAW]), pa.ListArray.from_arrays([0, 1], arrow_union(RAW))]
    from_arrow = pa.table({"id": [0], "x": pa.StructArray.from_arrays(members, ["raw", "any"])})
    assert changes(from_avro, from_arrow) == []
    for stored in (from_avro, from_arrow):
        assert changes(stored, table({"raw": RAW, "any": [RAW]})) == []
        assert changes(stored, [{"id": 0, "x": {"raw": BASE64, "any": [BASE64]}}]) == []
        assert changes(stored, table({"raw": RAW, "any": [BASE64]})) == [("x.any[0]", *TYPE_CHANGE)]
        assert changes(stored, table({"raw": BASE64, "any": [RAW]})) == [("x.raw", *TYPE_CHANGE)]


def test_a_string_in_a_union_without_bytes_is_not_bytes(changes, avro):
    text = avro(["string", {"type": "array", "items": "int"}], BASE64)
    assert changes(table(RAW), text) == [("x", *TYPE_CHANGE)]
