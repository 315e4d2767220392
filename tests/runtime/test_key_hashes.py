from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, strategies as st

from airflow_provider_megadiff.monitor import Monitor
from airflow_provider_megadiff.runtime.partitioning import HASH, add_hash
from airflow_provider_megadiff.runtime.workspace import local_workspace

ROWS = pa.record_batch(
    {
        "id": [1, 2, None, None, 1, 2, 0, 1],
        "text": [None, None, None, "x", "y", None, "", "long" * 20],
        "ratio": [None] * 5 + [0.5, 0.0, None],
    }
)
BYTES = st.lists(st.sampled_from([b"\0", b"a", b"b" * 7, b"c" * 23]), max_size=6).map(b"".join)
VALUES = {
    pa.binary(): BYTES,
    pa.string(): BYTES.map(bytes.decode),
    pa.binary(16): st.binary(min_size=16, max_size=16),
    pa.bool_(): st.booleans(),
    pa.int8(): st.integers(-128, 127),
    pa.uint64(): st.integers(0, 2**64 - 1),
    pa.decimal32(9, 0): st.integers(-(10**8), 10**8).map(Decimal),
    pa.decimal128(38, 0): st.integers(-(10**25), 10**25).map(Decimal),
}


@pytest.fixture(scope="module")
def hash_rows():
    with local_workspace(None, None, Monitor()) as workspace:
        yield lambda rows: add_hash(rows, rows.schema.names, workspace)[HASH].to_pylist()


def check_hashes(hash_rows, rows):
    together = hash_rows(rows)
    assert together == [hash_rows(rows[row : row + 1])[0] for row in range(len(rows))]
    values = [tuple(row.values()) for row in rows.to_pylist()]
    assert len(set(together)) == len(set(values)) == len(set(zip(together, values, strict=True)))


@pytest.mark.parametrize("by", [["id"], ["id", "text"], ["text"], ["text", "id", "ratio"]])
def test_a_row_has_one_hash_whatever_batch_it_is_in(hash_rows, by):
    check_hashes(hash_rows, ROWS.select(by))


@given(data=st.data(), data_type=st.sampled_from(list(VALUES)))
def test_values_share_a_hash_just_when_they_are_equal(hash_rows, data, data_type):
    values = pa.array(data.draw(st.lists(st.none() | VALUES[data_type], min_size=1, max_size=8)), data_type)
    check_hashes(hash_rows, pa.record_batch({"v": pa.concat_arrays([values, values])}))


@pytest.mark.parametrize("text", ["short", "long" * 20])
@pytest.mark.parametrize("width", [np.float32, np.float64])
def test_both_zeros_and_all_nans_hash_alike(hash_rows, text, width):
    floats = np.array([0.0, -0.0, np.nan, -np.nan, np.nan], width)
    floats.view(f"u{floats.itemsize}")[-1] += 1
    hashes = hash_rows(pa.record_batch({"v": floats, "text": [text] * 5}))
    assert hashes[0] == hashes[1] != hashes[2] == hashes[3] == hashes[4]


@pytest.mark.parametrize("values", [pa.array([1, 2]), pa.array(["a", "long" * 20])])
def test_what_lies_under_a_null_does_not_count(hash_rows, values):
    nulls = pa.Array.from_buffers(values.type, 2, [pa.py_buffer(b"\0"), *values.buffers()[1:]])
    first, second, _ = hash_rows(pa.record_batch({"v": pa.concat_arrays([nulls, values[:1]])}))
    assert first == second


def test_similar_keys_spread_evenly(hash_rows):
    numbers = np.arange(2**16)
    texts = pa.array([f"customer-{number:012}" for number in numbers])
    for rows in ({"text": texts}, {"a": numbers % 256, "b": numbers // 256}, {"v": numbers / 2}):
        hashes = np.array(hash_rows(pa.record_batch(rows)), np.uint64)
        assert len(set(hashes)) == len(numbers)
        for shift in (0, 20, 56):
            assert np.bincount((hashes >> shift).astype(np.uint8)).max() < 340


def test_no_rows_have_no_hashes(hash_rows):
    assert hash_rows(ROWS[:0]) == []
