import pyarrow as pa
import pytest

import airflow_provider_megadiff as md


@pytest.mark.parametrize("kind", ["parquet", "delta"])
def test_the_right_sides_tags_keep_values_out_of_the_left_sides_errors(tmp_path, kind):
    source = {"type": "arrow", "data": pa.table({"id": [1], "email": ["ann@example.com"]}), "protect": ["email"]}
    sink = {"type": kind, "path": str(tmp_path / "table")} | ({"mode": "replace"} if kind == "delta" else {})
    loaded = md.ingest(source=source, sink=sink)
    without_header = tmp_path / "left.csv"
    without_header.write_text("ann@example.com,ann@example.com\n")
    with pytest.raises(md.MegadiffError) as raised:
        md.compare({"type": "csv", "path": without_header, "header": True}, loaded.dataset)
    assert "left.csv" in str(raised.value)
    assert "ann@example.com" not in str(raised.value)
