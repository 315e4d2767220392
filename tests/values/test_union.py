"""The union of schemas changes no value."""

from datetime import UTC, datetime, time, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest

from airflow_provider_megadiff import compare
from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.values.json.from_arrow import render
from airflow_provider_megadiff.values.schema import UNBOUNDED_DECIMAL, Column, Schema
from airflow_provider_megadiff.values.union import conform, union_schemas, union_types

NOON = datetime(2024, 5, 1, 12, tzinfo=UTC)


def unite(*values):
    schema = union_schemas([(f"input {n}", Schema((Column("v", own.type),))) for n, own in enumerate(values)])
    return [conform(pa.record_batch({"v": own}), schema.columns, "input")["v"] for own in values]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ((-(2**31), pa.int32()), (2**63 - 1, pa.int64()), pa.int64()),
        ((255, pa.uint8()), (-128, pa.int8()), pa.int16()),
        ((255, pa.uint8()), (2**64 - 1, pa.uint64()), pa.uint64()),
        ((2**64 - 1, pa.uint64()), (-1, pa.int8()), pa.decimal128(20, 0)),
        ((Decimal("999.99"), pa.decimal128(5, 2)), (Decimal("1.0001"), pa.decimal128(5, 4)), pa.decimal128(7, 4)),
        ((2**63 - 1, pa.int64()), (Decimal("5.25"), pa.decimal128(3, 2)), pa.decimal128(21, 2)),
        ((10**38 - 1, pa.decimal128(38, 0)), (Decimal("0.5"), pa.decimal128(38, 18)), pa.decimal256(56, 18)),
        ((0.5, pa.float32()), (0.1 + 0.2, pa.float64()), pa.float64()),
        ((float("-inf"), pa.float32()), (float("nan"), pa.float64()), pa.float64()),
        ((NOON, pa.timestamp("ms", "Asia/Tokyo")), (NOON, pa.timestamp("us", "UTC")), pa.timestamp("us", "UTC")),
        ((1, pa.timestamp("s")), (1, pa.timestamp("ns")), pa.timestamp("ns")),
        ((time(8), pa.time32("s")), (time(8, 0, 0, 1), pa.time64("us")), pa.time64("us")),
        ((timedelta(1), pa.duration("s")), (1, pa.duration("ms")), pa.duration("ms")),
        ((b"ab", pa.binary(2)), (b"abc", pa.binary()), pa.binary()),
        (([None], pa.list_(pa.null())), ([[1]], pa.list_(pa.list_(pa.int8()))), pa.list_(pa.list_(pa.int8()))),
        (
            ([(1, 1)], pa.map_(pa.int8(), pa.int64())),
            ([(300, 1)], pa.map_(pa.int16(), pa.int8())),
            pa.map_(pa.int16(), pa.int64()),
        ),
    ],
)
def test_types_widen_and_values_stay(first, second, expected):
    values = [pa.array([value, None], data_type) for value, data_type in (first, second)]
    for ordered in (values, values[::-1]):
        for before, after in zip(ordered, unite(*ordered), strict=True):
            assert (after.type, render(after)) == (expected, render(before))


def test_a_widened_float_still_matches_its_source():
    narrow = pa.array([0.1], pa.float32())
    widened, _ = unite(narrow, pa.array([0.1]))
    assert compare(pa.table({"v": narrow}), pa.table({"v": widened})).matches


def test_text_with_two_decimal_marks_has_no_union():
    with pytest.raises(DataError, match="b: the text in the column 'v' has a different 'decimal_mark' than in a"):
        union_schemas([("a", Schema((Column.untyped("v"),))), ("b", Schema((Column.untyped("v", ","),)))])


def test_a_declared_type_outlives_inputs_that_lack_it():
    columns = [Column.document("v"), Column.document("v", UNBOUNDED_DECIMAL), Column.document("v")]
    assert union_schemas([("input", Schema((column,))) for column in columns])["v"].declared == UNBOUNDED_DECIMAL


def test_the_fields_of_structs_pair_by_name():
    first, second = unite(pa.array([{"a": 1, "b": 2}, None]), pa.array([{"c": "x", "b": 3, "a": 4}]))
    assert first.to_pylist() == [{"a": 1, "b": 2, "c": None}, None]
    assert second.to_pylist() == [{"a": 4, "b": 3, "c": "x"}]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (pa.int64(), pa.float64()),
        (pa.string(), pa.binary()),
        (pa.timestamp("us"), pa.timestamp("us", "UTC")),
        (pa.date32(), pa.timestamp("us")),
        (pa.decimal256(76, 0), pa.decimal128(2, 1)),
        (pa.list_(pa.int8()), pa.struct({"a": pa.int8()})),
        (pa.struct({"a": pa.int8()}), pa.struct({"a": pa.string()})),
    ],
)
def test_types_that_would_change_a_value_have_no_union(first, second):
    assert union_types(first, second) is union_types(second, first) is None


def test_a_time_beyond_the_finer_unit_is_refused_by_column():
    with pytest.raises(DataError, match=r"input: a value in the column 'v' does not fit local_timestamp\(ns\)"):
        unite(pa.array([datetime(9999, 1, 1)]), pa.array([1], pa.timestamp("ns")))
