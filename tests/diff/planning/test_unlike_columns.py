from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pytest

from airflow_provider_megadiff import DataError, JobError

AN_ID = UUID("abcdef01-0000-4000-8000-000000000000")
NOON = datetime(2024, 5, 1, 12)


def typed(value, data_type=None):
    return pa.table({"id": [1], "v": pa.array([value], data_type)})


def document(value):
    return [{"id": 1, "v": value}]


def cell(text):
    return f"id,v\n1,{text}\n"


@pytest.mark.parametrize(
    ("left", "same", "other"),
    [
        (typed(1), document(1.0), document("1")),
        (typed("1"), document("1"), document(1)),
        (typed(True), document(True), document("true")),
        (typed(None, pa.string()), [{"id": 1}], document("")),
        (typed(2**53), typed(float(2**53)), typed(2**53 + 1, pa.uint64())),
        (typed(2**53 + 1), typed(Decimal(2**53 + 1)), typed(float(2**53))),
        (typed(Decimal("1.10")), typed(Decimal("1.1000")), typed(Decimal("1.1001"))),
        (typed(1, pa.int8()), typed(1, pa.int64()), typed(257, pa.int64())),
        (typed(0.1, pa.float32()), document(0.1), typed(0.1)),
        (typed([0.5, 0.1], pa.list_(pa.float32())), document([0.5, 0.1]), typed([0.5, 0.1])),
        (typed(0.0), typed(-0.0), typed(5e-324)),
        (typed(float("nan")), document(float("nan")), typed(None, pa.float64())),
        (typed(b"\xff"), document("/w=="), document("/W==")),
        (typed(AN_ID.bytes, pa.uuid()), document(str(AN_ID).upper()), document(AN_ID.hex)),
        (typed(NOON), document("2024-05-01 14:00:00.000+02:00"), document("2024-05-01T12:00:00.0000000001")),
        (typed(NOON), typed(NOON.replace(tzinfo=UTC)), typed("2024-05-01 12:00:00")),
        (typed(NOON, pa.timestamp("ms")), typed(NOON, pa.timestamp("ns")), typed(NOON.replace(microsecond=1))),
        (typed(date(2024, 5, 1)), typed(datetime(2024, 5, 1)), typed(NOON)),
        (typed(time(12)), document("12:00:00.0"), document("2024-05-01T12:00:00")),
        (typed([{"at": NOON}]), document([{"at": "2024-05-01T12:00Z"}]), document([{"at": "2024-05-01"}])),
        (typed({"a": 1, "b": None}), document({"a": 1, "c": None}), document({"a": 1, "b": 0})),
        (typed([("a", None)], pa.map_(pa.string(), pa.int8())), document({"a": None}), document({})),
        (typed('{"b": 1.0, "a": []}'), document({"a": [], "b": 1}), document('{"a":[],"b":1}')),
        (document({"a": 1}), typed(' {"a": 1}'), document('{"a":1}')),
        (typed(501), cell("501.0"), cell("00501")),
        (typed(None, pa.int64()), cell(""), cell("x")),
        (typed(""), cell('""'), cell("")),
        (typed(Decimal("1.01")), cell("1.010"), cell("1.011")),
        (typed(0.1, pa.float32()), cell("0.1"), cell("0.10000001")),
        (typed(True), cell("TRUE"), cell("2")),
        (typed(date(2024, 12, 25)), cell("25/12/2024"), cell("2024-12-25T01:00:00")),
        (typed(date(2024, 2, 1)), cell("1 Feb 2024"), cell("01/02/2024")),
        (typed([1, 2]), cell('"[1, 2]"'), cell('"[1, 2"')),
        (document(1.5), cell("1.50"), cell("01.5")),
        (document("1.5"), cell("1.5"), cell("1.50")),
        (document(False), cell("no"), cell("none")),
        (document({"a": 1}), cell('"{""a"": 1.0}"'), cell("a")),
        (cell("1.5"), cell('"1.5"'), cell("1.50")),
    ],
)
def test_only_the_spelling_of_a_value_is_forgiven(changes, diff, left, same, other):
    assert changes(left, same) == changes(same, left) == []
    assert changes(left, other)
    assert changes(other, left)
    assert diff(left, same).matches
    assert not diff(other, left).matches


def test_cells_meet_mixed_documents_as_text(diff):
    documents = [{"id": 1, "v": 1.0}, {"id": 2, "v": "x"}, {"id": 3, "v": [1]}]
    summary = diff("id,v\n1,1\n2,x\n3,[1]\n", documents).summary
    assert summary.verdict == "match"
    assert "both sides are read as text" in summary.coercions[-1].coercion
    assert summary.types_seen["v"] == {"right": ["list", "number", "string"]}


def test_a_tolerance_reaches_the_numbers_among_mixed_documents(changes):
    documents = [{"id": 1, "v": 1.0}, {"id": 2, "v": "n/a"}, {"id": 3, "v": 3}]
    found = changes("id,v\n1,1.01\n2,n/a\n3,3.02\n", documents, {"path": "v", "tolerance": "0.01"})
    assert found == [("v", "3.02", "3", "value")]


@pytest.mark.parametrize("to", ["number", "boolean", "string", "json", "timestamp"])
def test_reading_as_another_type_undoes_no_coercion(diff, to):
    table = pa.table({"n": [1], "at": [NOON], "flag": [True], "uuid": pa.array([AN_ID.bytes], pa.uuid())})
    rules = [{"path": "*", "as": to} | ({"format": "dd/MM/yyyy"} if to == "timestamp" else {})]
    assert diff(table, f"n,at,flag,uuid\n1.0,2024-05-01 12:00:00,TRUE,{str(AN_ID).upper()}\n", rules=rules).matches


def test_a_format_decides_how_cells_spell_a_date(changes):
    rule = {"path": "v", "as": "timestamp", "format": "yyyy-dd-MM"}
    assert changes(cell("2024-01-02"), typed(datetime(2024, 2, 1)), rule) == []


def test_json_text_inside_a_struct_meets_typed_values(changes):
    text = typed({"inner": '{"at": "2024-05-01 12:00:00"}'})
    assert changes(text, typed({"inner": {"at": NOON, "none": None}}), {"path": "v.inner", "as": "json"}) == []


def test_a_struct_with_two_fields_of_one_name_is_refused(diff):
    left, right = (pa.table({"v": pa.StructArray.from_arrays([[1], [n]], ["a", "a"])}) for n in (2, 3))
    with pytest.raises(DataError, match="two fields of one name"):
        diff(left, right)


def test_a_union_may_lie_in_a_struct_that_is_sometimes_null(diff):
    union = pa.UnionArray.from_sparse(pa.array([0, 1], pa.int8()), [pa.array([1, 2]), pa.array(["a", "b"])])
    table = pa.table({"v": pa.StructArray.from_arrays([union], ["u"], mask=pa.array([True, False]))})
    assert diff(table, [{}, {"v": {"u": "b"}}]).matches


def test_documents_outside_the_window_do_not_sway_the_verdict(diff, source):
    rows = source([{"at": "2023-06-01", "v": "n/a", "old": 1}, {"at": "2024-06-01", "v": 1.5}])
    cells = "at,v\n2024-06-01,1.50\n"
    window = {"field": "at", "start": "2024-01-01", "end": "2025-01-01"}
    assert diff({"path": rows, "window": window}, cells).matches
    wider = {"path": rows, "window": window | {"start": "2023-01-01"}}
    assert diff(wider, cells).summary.columns_left_only == ["old"]


def test_text_that_is_no_json_stays_a_string(diff):
    assert diff(pa.table({"v": ["[draft]", "[1]", "5"]}), [{"v": "[draft]"}, {"v": [1]}, {"v": "5"}]).matches


def test_a_cell_that_is_too_fine_is_still_a_number_or_a_time(changes):
    assert changes(typed(Decimal("1.01")), cell("1.011")) == [("v", "1.01", "1.011", "value")]
    assert changes(typed(Decimal("1.01")), cell("1.011"), {"path": "v", "tolerance": "0.001"}) == []
    assert (
        changes(
            typed(NOON, pa.timestamp("ms")), cell("2024-05-01 12:00:00.0004"), {"path": "v", "time_precision": "ms"}
        )
        == []
    )
    assert changes(typed(5), cell(" 5"), {"path": "v", "trim": True}) == []
    assert changes(cell("1.00"), cell("1.01"), {"path": "v", "tolerance": "0.01"}) == []


def test_a_zoneless_time_is_in_the_jobs_zone(changes, monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    instant = typed(datetime(2024, 5, 1, 10, tzinfo=UTC))
    for zoneless in (typed(NOON), document("2024-05-01T12:00:00"), cell("2024-05-01 12:00:00")):
        assert changes(zoneless, instant, timezone="Europe/Berlin") == []
        assert changes(zoneless, instant) == [("v", '"2024-05-01T12:00:00Z"', '"2024-05-01T10:00:00Z"', "value")]


def test_what_is_forgiven_is_listed(diff):
    left = pa.table({"ID": [1], "at": [NOON], "s": [{"a": 1}], "never": pa.nulls(1, pa.int8())})
    summary = diff(left, [{"id": 1, "at": "2024-05-01 12:00:00", "s": {"a": 1}}]).summary
    assert summary.verdict == "match"
    assert [note.path for note in summary.coercions] == ["ID", "at", "s", "never"]


def test_differing_types_are_listed_but_only_values_decide(diff):
    left = pa.table({"n": pa.array([1], pa.int32()), "s": [{"a": 1, "b": None}], "t": [["x"]]})
    summary = diff(left, pa.table({"n": [1.0], "s": [{"a": 1.0}], "t": [["x"]]})).summary
    assert summary.verdict == "match"
    assert [tuple(dict(each).values()) for each in summary.type_differences] == [
        ("n", "int", "double"),
        ("s.a", "long", "double"),
        ("s.b", "null", None),
    ]


def test_a_column_on_one_side_is_a_difference_and_the_rest_is_still_compared(diff):
    left, right = "id,old,v\n1,x,1\n2,x,2\n", "v,id,new\n1,1,y\n3,2,y\n"
    summary = diff(left, right, keys="id", max_differing_rows=5).summary
    assert (summary.columns_left_only, summary.columns_right_only) == (["old"], ["new"])
    assert (summary.verdict, summary.passed, summary.equal, summary.changed) == ("differ", False, 1, 1)
    assert diff(left, right, ignore=["old", "new", "v"]).matches
    assert diff(left, right, fields=["ID"]).matches


def test_any_name_works(changes):
    names = ["id", "userId", "userid", "user_id", "count", "select", "a.b", 'q"', "c0", "side", ""]
    left, right = (pa.table({name: [1 if name == "id" else value] for name in names}) for value in (1, 2))
    assert len(changes(left, right)) == len(names) - 1
    assert len(changes(left, right, ignore=['["a.b"]', "userid"])) == len(names) - 3


def test_names_that_differ_in_case_pair_only_if_that_is_unambiguous(diff):
    summary = diff(pa.table({"id": [1], "ab": [1], "AB": [1]}), pa.table({"Id": [1], "Ab": [1]})).summary
    assert (summary.columns, summary.columns_left_only, summary.columns_right_only) == (["id"], ["ab", "AB"], ["Ab"])


def test_a_listed_field_must_be_in_some_row(diff, source):
    listed = {"type": "json", "path": source([{"id": 1, "v": None}]), "fields": ["id", "v", "vv"]}
    with pytest.raises(JobError, match="'vv' is listed, but no row of either side has it"):
        diff(listed, listed)
    assert diff(listed, listed, fields=["id", "v"]).matches
    assert diff(listed, []).summary.left_only == 1
