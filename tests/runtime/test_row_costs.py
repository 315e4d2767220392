"""A row that the memory limit cannot hold is refused, with its place and the limit that would hold it."""

import re

import numpy as np
import pyarrow as pa
import pytest

from airflow_provider_megadiff import DataError, compare
from airflow_provider_megadiff.runtime import memory
from airflow_provider_megadiff.values.sizes import count_members

OTHER = pa.table({"id": [1]})


def test_a_million_maps_are_refused_before_they_are_parsed(tmp_path):
    file = tmp_path / "rows.jsonl"
    file.write_text('{"id": 1}\n{"id": 2, "items": [' + ",".join(['{"k":"secret","v":1}'] * 10**6) + "]}\n")
    with pytest.raises(DataError) as raised:
        compare(file, OTHER, keys="id", memory_limit="256MB")
    assert str(raised.value) == (
        f"{file}, line 2: this row has 21 MB, with about 2,000,000 values in lists and maps, and could take 1,204 MB "
        "of memory. Under this 'memory_limit', a row may take 512 MB. Raise the limit to 603MB or more, or split the "
        "row."
    )


@pytest.mark.parametrize(
    "values", [pa.array(["", "x" * 2_000_000]), pa.ListArray.from_arrays([0, 1, 100_000], np.ones(100_000, bool))]
)
def test_the_limit_that_the_message_gives_is_enough(monkeypatch, values):
    monkeypatch.setattr(memory, "_MIN_LIMIT_FOR_ROWS", 0)
    table = pa.table({"id": [1, 2], "value": values})
    with pytest.raises(DataError, match="row 2: this row has") as raised:
        compare(table, table, keys="id", memory_limit="16MB")
    needed = re.search(r"\d+MB", str(raised.value))[0]
    assert compare(table, table, keys="id", memory_limit=needed).summary.equal == 2


def test_a_small_limit_or_the_default_takes_a_large_row():
    table = pa.table({"id": [1], "text": ["a, b, c" * 10**6]})
    for limit in ("16MB", None):
        assert compare(table, table, keys="id", memory_limit=limit).summary.equal == 1


@pytest.mark.parametrize(
    ("values", "members"),
    [
        (pa.array(["[1,2,3]", "a,b", None, ' {"a":1,"b":2}']), 3),
        (pa.array([[{"a": 1, "b": [1, 2]}], None]), 5),
        (pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int8())), 2),
        (pa.array([1]), 0),
    ],
)
def test_members_are_counted_at_any_depth(values, members):
    assert count_members(values) == members
