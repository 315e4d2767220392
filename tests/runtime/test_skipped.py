"""Rows that a source leaves out are counted once, and shown wherever a result is."""

import pyarrow as pa
import pytest

import airflow_provider_megadiff as md

WINDOW = {"field": "at", "start": "2024-05-01T00:00:00Z", "end": "2024-05-02T00:00:00Z"}
NULLS = {"null_window_field": {"files": 0, "rows": 2, "names": []}}


@pytest.fixture
def events(tmp_path):
    path = tmp_path / "events.jsonl"
    path.write_text('{"id":1,"at":"2024-05-01T10:00:00Z"}\n{"id":2,"at":null}\n{"id":3}\n{"id":4,"at":"2020-01-01"}\n')
    return {"path": str(path), "window": WINDOW}


@pytest.mark.parametrize("count_only", [False, True])
def test_a_null_window_field_is_counted_in_a_comparison(events, count_only):
    result = md.compare(events, pa.table({"id": [1], "at": ["2024-05-01T10:00:00Z"]}), count_only=count_only)
    assert result.summary.to_dict()["skipped"] == {"left": NULLS}
    assert "Skipped on the left: 2 rows (null window field)" in result.to_html()


def test_rows_that_are_read_in_several_passes_count_once(events, tmp_path):
    sink = {"type": "avro", "path": str(tmp_path / "out")}  # Avro needs a pass to learn the shapes of documents
    assert md.ingest(source=events, sink=sink).to_dict()["skipped"] == NULLS


def test_a_table_is_the_same_source_only_as_itself():
    table = pa.table({"id": [1]})
    assert md.compare(table, table).summary.same_source
    assert not md.compare(table, pa.table({"id": [1]})).summary.same_source
