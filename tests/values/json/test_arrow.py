"""Typed arrays to canonical text and back."""

import base64
import uuid
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given, settings, strategies as st

from airflow_provider_megadiff.values.json import reference
from airflow_provider_megadiff.values.json.from_arrow import render
from airflow_provider_megadiff.values.nested import to_plain
from airflow_provider_megadiff.values.parse import parse_scalars
from airflow_provider_megadiff.values.parse.nested import from_texts
from airflow_provider_megadiff.values.time import iso
from airflow_provider_megadiff.values.time.reference import TimeKind, parse_exact_time
from tests.support.strategies import SCALARS, arrays_of, arrow_types


def one_by_one(scalar):
    kind = scalar.type
    if not scalar.is_valid:
        return None
    if pa.types.is_struct(kind):
        return {name: one_by_one(value) for name, value in scalar.items()}
    if pa.types.is_map(kind):
        return {entry[0].as_py(): one_by_one(entry[1]) for entry in scalar.values}
    if pa.types.is_list(kind):
        return [one_by_one(value) for value in scalar.values]
    if iso.time_kind(kind):
        return iso.format_ticks(kind, scalar.value)
    if pa.types.is_temporal(kind):
        return reference.parse(render(pa.array([scalar]))[0].as_py())
    if pa.types.is_floating(kind):
        return reference.binary_float(scalar.as_py(), kind.bit_width)
    if pa.types.is_binary(kind):
        return base64.b64encode(scalar.as_py()).decode()
    return scalar.as_py() if kind in (pa.string(), pa.bool_()) else reference.number(str(scalar.as_py()))


def check_both_ways(array):
    texts = render(array)
    assert texts.to_pylist() == [reference.dump(one_by_one(value)) if value.is_valid else None for value in array]
    typed, refused = from_texts(texts, array.type)
    assert not refused.any()
    assert typed.type == array.type
    assert render(typed) == texts


@pytest.mark.parametrize("data_type", SCALARS, ids=str)
@given(data=st.data())
def test_scalars(data_type, data):
    check_both_ways(data.draw(arrays_of(data_type)))


@settings(max_examples=150)
@given(arrow_types.flatmap(arrays_of))
def test_nested(array):
    check_both_ways(array)


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (pa.array([5.0, -0.0, 2.0**63, 1e22, 1.5e-7]), ["5", "0", str(2**63), "1" + "0" * 22, "0.00000015"]),
        (pa.array([0.1, float("nan")], pa.float32()), ["0.1", "NaN"]),
        (pa.array([Decimal("1.50"), Decimal(0)], pa.decimal128(20, 10)), ["1.5", "0"]),
        (pa.array([datetime(2017, 5, 20, 10, 22, 10)]), ['"2017-05-20T10:22:10"']),
        (pa.array([1500], pa.timestamp("ms", "Asia/Tokyo")), ['"1970-01-01T00:00:01.5Z"']),
        (pa.array([2**31 - 1, -719_529, 2_932_897], pa.date32()), ['"infinity"', '"-0001-12-31"', '"+10000-01-01"']),
        (pa.array([uuid.UUID(int=255).bytes], pa.uuid()), ['"00000000-0000-0000-0000-0000000000ff"']),
        (pa.array([(1, 0, 0), (0, 30, 5)], pa.month_day_nano_interval()), ['"P1M0DT0S"', '"P0M30DT0.000000005S"']),
        (pa.array([[(10, "a"), (9, None)]], pa.map_(pa.int8(), pa.string())), ['{"10":"a","9":null}']),
        (pa.array(["a", None, "a"]).dictionary_encode(), ['"a"', None, '"a"']),
        (pa.array([["a"], None], pa.large_list(pa.string_view())), ['["a"]', None]),
        (pa.ListViewArray.from_arrays([1, 0], [2, 1], [1, 2, 3]), ["[2,3]", "[1]"]),
        (pa.array(['{"b": 1.0, "a": 2}'], pa.json_()), ['{"a":2,"b":1}']),
        (
            pa.UnionArray.from_sparse(pa.array([0, 1, 0], "int8"), [pa.array([1, 2, 3]), pa.array([*"abc"])])[1:],
            ['"b"', "3"],
        ),
    ],
)
def test_examples(array, expected):
    assert render(array).to_pylist() == expected


@pytest.mark.parametrize(
    ("to", "cells"),
    [
        (
            pa.int32(),
            {"7": 7, "+7": 7, "7.0": 7, "1e3": 1000, "007": None, "0x7": None, "1.9": None, "3000000000": None},
        ),
        (pa.int64(), {"9007199254740993": 2**53 + 1, "1,234,567": 1234567, "1,234": None, " 7": None, "": None}),
        (
            pa.decimal128(4, 2),
            {"1.5": Decimal("1.5"), "1.500": Decimal("1.5"), "1.505": None, "100": None, "NaN": None},
        ),
        (pa.decimal128(8, 2), {"12,5": Decimal("12.5"), "1.234,56": Decimal("1234.56"), "1e999999999": None}),
        (
            pa.float64(),
            {"0.1": 0.1, "0.10000000000000001": 0.1, "9007199254740993": None, "1e999": None, "1e-999": None},
        ),
        (pa.float32(), {"0.5": 0.5, "16777217": None, "3.14159265358": None, "-inf": float("-inf")}),
        (pa.bool_(), {"TRUE": True, "false": False, "yes": None, "1": None}),
        (pa.date32(), {"25/12/2024": date(2024, 12, 25), "1 May 2024": date(2024, 5, 1), "01/02/2024": None}),
        (pa.date32(), {"2024-02-30": None, "2024-02-03 00:00:00": date(2024, 2, 3), "2024-02-03T00:00:01": None}),
        (pa.timestamp("ms", "UTC"), {"2024/5/1 2:30 PM": datetime(2024, 5, 1, 14, 30, tzinfo=UTC)}),
        (pa.timestamp("ms", "UTC"), {"2024-05-01T00:00:00.0001Z": None}),
        (pa.timestamp("ns"), {"9999-01-01T00:00:00": None}),
    ],
    ids=str,
)
def test_cells_fit_exactly_or_not_at_all(to, cells):
    assert parse_scalars(pa.array(list(cells)), to).to_pylist() == list(cells.values())


def test_a_struct_refuses_a_field_that_it_lacks():
    texts = pa.array(['{"a":[1]}', '{"a":[1],"b":2}', '{"a":["x"]}', "[]", "{}", None])
    _, refused = from_texts(texts, pa.struct({"a": pa.list_(pa.int8())}))
    assert refused.tolist() == [False, True, True, True, False, False]


time_texts = st.builds(
    "{}{}".format,
    st.sampled_from(["2024-03-31", "2024-10-27", "2024-06-01", "2060-07-01", "1890-01-01", "0000-01-01", "2023-02-29"]),
    st.from_regex(r"([T ]0[0-3]:[03]0:00(\.[0-9]{1,10})?(Z|[+-]0[0-2](:?30)?)?)?", fullmatch=True),
)


@pytest.mark.parametrize("zone", ["UTC", "Europe/Berlin"])
@pytest.mark.parametrize("form", TimeKind)
@given(texts=st.lists(time_texts | st.sampled_from(["10:00:00.50", "soon"]), max_size=6))
def test_vectorised_times_equal_exact(zone, form, texts):
    moments = [parse_exact_time(text) for text in texts]
    expected = [moment and str(moment.to(form, zone) or moment) for moment in moments]
    assert iso.normalise_times(pa.array(texts, pa.string()), form, zone).to_pylist() == expected


@pytest.mark.parametrize(
    ("local", "instant"),
    [
        ("2060-07-01T12:00:00", "2060-07-01T10:00:00Z"),
        ("2024-10-27T02:30:00", "2024-10-27T00:30:00Z"),
        ("2024-03-31T02:30:00", None),
    ],
)
def test_a_repeated_local_time_is_the_earlier_instant_and_a_skipped_one_is_none(local, instant):
    assert parse_exact_time(local).to(TimeKind.INSTANT, "Europe/Berlin") == (instant and parse_exact_time(instant))
    assert parse_exact_time("2024-10-27T01:30:00Z").to(TimeKind.LOCAL, "Europe/Berlin") is None


def test_nested_layouts_keep_their_values_in_the_plain_type():
    inner = pa.struct({"text": pa.large_string(), "nulls": pa.list_(pa.null(), 3)})
    rows = [None, [("k", [{"text": "a", "nulls": [None] * 3}, None]), ("l", None)], [], None, [("m", [])]]
    found = to_plain(pa.array(rows, pa.map_(pa.large_string(), pa.large_list(inner)))[1:])
    found.validate(full=True)
    assert found.type == pa.map_(pa.string(), pa.list_(pa.struct({"text": pa.string(), "nulls": pa.list_(pa.null())})))
    assert found.to_pylist() == rows[1:]
