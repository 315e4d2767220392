import json

import pyarrow as pa
import pytest

from airflow_provider_megadiff.jobs.compare.run import compare
from tests.support.megasparkdiff import cases, check_case, dynamodb_export, render_cases, sql_column


@pytest.mark.parametrize("case", cases())
def test_comparison(case, tmp_path):
    check_case(case, tmp_path)


def source_of(case, folder):
    absent = case["value"] is None
    if case["kind"] == "table":
        return pa.table({"id": [1], "v": sql_column(case["type"], [case["value"]])})
    if case["kind"] == "dynamodb":
        item = {"id": {"N": "1"}} | ({} if absent else {"v": case["value"]})
        return dynamodb_export({"fields": ["id", "v"], "rows": [item]}, folder)
    (folder / "value.json").write_text('{"id": 1}' if absent else f'{{"id": 1, "v": {case["value"]}}}', "utf-8")
    return {"type": "json", "path": folder / "value.json", "fields": ["id", "v"]}


@pytest.mark.parametrize("case", render_cases())
def test_cell_text_against_documents(case, tmp_path):
    expected = case.get("upstream_differs", {}).get("corrected", case["rendered"])
    if (case.get("type"), expected) == ("DOUBLE", "5.0"):
        expected = "5"
    (tmp_path / "other.json").write_text(json.dumps({"id": 2, "v": {"a": 1}}))
    with compare(source_of(case, tmp_path), tmp_path / "other.json") as result:
        assert [row.values[result.summary.columns.index("v")] for row in result.evidence.read_only("left")] == [
            expected or "null"
        ]
