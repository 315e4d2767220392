"""The rules for titles and empty rows, on cells that come from no particular file format."""

import pyarrow as pa
import pytest

from airflow_provider_megadiff.formats.sheets import count_title_rows, has_identifier


@pytest.mark.parametrize(
    ("rows", "count"),
    [
        ([["Report", ""], ["id", "name"], ["1", "Ann"]], 1),
        ([["Staff", ""], ["", ""], ["name", "city"], ["Ann", "Rome"]], 2),
        ([["id", "name"], ["1", "Ann"]], 0),
        ([["name", ""], ["Ann", "Rome"], ["Bo", "Oslo"]], 0),
        ([["2024", ""], ["id", "name"], ["1", "Ann"]], 0),
        ([["Report", ""], ["id", "id"], ["1", "2"]], 0),
        ([["Report", ""], ["id", "name"]], 0),
        ([*[["Note", ""]] * 11, ["id", "name"], ["1", "Ann"]], 0),
        ([], 0),
    ],
)
def test_title_rows(rows, count):
    assert count_title_rows(rows) == count


@pytest.mark.parametrize(("values", "expected"), [([1, 2], True), ([1, 1], False), ([1, None], False), ([], False)])
def test_an_identifier_is_filled_and_unique(values, expected):
    assert has_identifier([pa.record_batch({"id": pa.array(values, pa.int64())})]) is expected


def test_only_the_sample_is_read_to_find_an_identifier():
    batches = iter([pa.record_batch({"id": range(1000)}), pa.record_batch({"id": [0]})])
    assert has_identifier(batches)
    assert len(list(batches)) == 1
