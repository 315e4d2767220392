"""A pandas frame arrives with its values intact: in memory, as an Arrow table, and as a Parquet file."""

from datetime import UTC, date, datetime
from decimal import Decimal
from itertools import count

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from airflow_provider_megadiff import DataError, all_strings, compare


@pytest.fixture(params=["frame", "table", "parquet"])
def source(request, tmp_path):
    names = count()

    def save(frame):
        path = tmp_path / f"{next(names)}.parquet"
        frame.to_parquet(path, row_group_size=3)
        return path

    return {"frame": lambda frame: frame, "table": pa.Table.from_pandas, "parquet": save}[request.param]


def objects(*values):
    return pd.DataFrame({"v": pd.Series(values, dtype=object)})


@pytest.mark.parametrize("ids", [range(1, 5), [4, 1, 3, 9]])
def test_a_named_index_is_a_column(source, ids):
    columns = {"v": list("abcd")}
    frame = pd.DataFrame(columns, index=pd.Index(ids, name="id"))
    assert compare(source(frame), pa.table(columns | {"id": ids}), keys="id").matches
    assert compare(source(frame), source(frame.set_axis(frame.index + 10))).summary.equal == 0


def test_an_unnamed_index_of_row_numbers_is_no_column(source):
    frame = pd.DataFrame({"v": [3, 1, 4, 2]})
    assert compare(source(frame.sort_values("v")), source(frame)).matches
    assert compare(source(frame[frame.v != 4]), pa.table({"v": [1, 2, 3]})).matches


def test_an_unnamed_index_of_other_values_is_compared(source):
    left, right = (pd.DataFrame({"v": [1]}, index=[label]) for label in "ab")
    assert not compare(source(left), source(right)).matches


def test_periods_keep_their_frequency_and_intervals_their_closed_side(source):
    months, days = (pd.DataFrame({"v": [pd.Period(ordinal=648, freq=freq), None]}) for freq in "MD")
    assert compare(source(months), source(days)).summary.equal == 1
    assert compare(source(months), months).matches
    left, right = (pd.DataFrame({"v": [pd.Interval(0, 1, closed=side)]}) for side in ("left", "right"))
    assert not compare(source(left), source(right)).matches


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ([date(2024, 5, 1), datetime(2024, 5, 1, 10, 30)], [date(2024, 5, 1), datetime(2024, 5, 1, 23, 59)]),
        ([2.5, True], [2.5, 1.0]),
        ([pd.Timestamp(1)], [pd.Timestamp(2)]),
        ([pd.Timedelta(1)], [pd.Timedelta(2)]),
        ([2**70], [2**70 + 1]),
        ([0.5, 2**53 + 1], [0.5, 2**53]),
        ([datetime(2024, 5, 1), datetime(2024, 5, 1, tzinfo=UTC), 1], [datetime(2024, 5, 1), datetime(2024, 5, 2), 1]),
        ([[2.5, True]], [[2.5, 1.0]]),
        ([{"a": [pd.Timestamp(1)]}], [{"a": [pd.Timestamp(2)]}]),
        ([1, "a", Decimal("1.5")], [1, "b", Decimal("1.5")]),
    ],
)
def test_objects_that_arrow_would_merge_stay_apart(left, right):
    assert not compare(objects(*left), objects(*right)).matches
    assert compare(objects(*left), objects(*left)).matches


def test_mixed_objects_are_read_as_documents():
    frame = objects(2**70, "a", np.nan, None, np.float32(0.5), np.True_, np.array([1, 2]), {"b": date(2024, 5, 1)})
    texts = [str(2**70), '"a"', None, None, "0.5", "true", "[1,2]", '{"b":"2024-05-01"}']
    assert all_strings(frame)["v"].to_pylist() == texts
    assert all_strings(objects(2.5, True, None).astype("category"))["v"].to_pylist() == ["2.5", "true", None]


@pytest.mark.parametrize("values", [["a", b"a"], [b"a", "a"], [{1, 2}], [object()], [1j], [{1: 2}], ["\ud800"]])
def test_a_column_that_cannot_be_read_exactly_is_refused_by_name(values):
    with pytest.raises(DataError, match=r"The column 'v' of the pandas\.DataFrame"):
        all_strings(objects(*values))


def test_repeated_names_are_refused():
    with pytest.raises(DataError, match="two columns named 'a'"):
        all_strings(pd.DataFrame([[1, 2]], columns=["a", "a"]))
    assert all_strings(pd.DataFrame({"a": [1]}).set_index("a", drop=False)).to_pylist() == [{"a": "1"}]
