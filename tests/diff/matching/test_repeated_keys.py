"""Rows that share a key pair so that as many as possible are within the tolerance."""

import numpy as np
import pyarrow as pa
import pytest

from airflow_provider_megadiff import compare

RULES = [{"path": "*", "tolerance": "0.01"}]


def counts(left, right, rules=RULES, **settings):
    sides = (pa.table({"id": [1] * len(side["v"]), **side}) for side in (left, right))
    summary = compare(*sides, keys="id", rules=rules, **settings).summary
    return summary.equal, summary.changed, summary.left_only, summary.right_only


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [
        ([9.999, 20], [10, 20.001], (2, 0, 0, 0)),
        ([1.0, 1.01], [1.01, 1.02], (2, 0, 0, 0)),  # identical rows must not cancel first
        ([1.0, 1.0, 1.01, 1.01], [1.01, 1.01, 1.02, 1.03], (3, 1, 0, 0)),
        ([1, 5, 9.999], [10.0], (1, 0, 2, 0)),
        ([None, -0.001, 7], [0, None, 8], (2, 1, 0, 0)),
        ([{"a": [9.999]}, {"a": [20]}], [{"a": [10]}, {"a": [20.001]}], (2, 0, 0, 0)),
    ],
)
def test_one_tolerance(left, right, expected):
    assert counts({"v": left}, {"v": right}) == expected


def test_several_columns_and_times():
    assert counts({"v": [1.001, 1.002], "w": [5, 6]}, {"v": [1.003, 1.0], "w": [5, 6]}) == (2, 0, 0, 0)
    left = {"v": ["2024-05-01T10:00:00Z", "2024-05-01T10:00:01Z"], "w": ["a", "b"]}
    assert counts(left, left | {"w": ["b", "a"]}, [{"path": "v", "time_tolerance": 1}]) == (2, 0, 0, 0)


@pytest.mark.parametrize("keys", [1, 5_000])
def test_many_rows(keys):
    values = np.arange(-10_000, 10_000)
    left = pa.table({"id": values % keys, "v": values * 0.5})
    right = pa.table({"id": values % keys, "v": np.where(values == 77, 1e9, values * 0.5 - 0.001)})
    summary = compare(left, right, keys="id", rules=RULES, keep_rows=False).summary
    assert (summary.equal, summary.changed) == (19_999, 1)
