"""The examples in the pages on lake tables and Excel."""

import json
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import write_deltalake
from openpyxl import Workbook

from airflow_provider_megadiff import compare
from airflow_provider_megadiff.hooks import resolve
from tests.support.docs import blocks
from tests.support.lakes import iceberg_catalog
from tests.support.transcripts import run_transcripts


@pytest.fixture(autouse=True)
def orders(tmp_path, monkeypatch):
    """Each table has the order 1. The Delta table then gains the order 2."""
    monkeypatch.chdir(tmp_path)
    for number in (1, 2):
        write_deltalake("lake/orders", pa.table({"id": [number]}), mode="append")
    catalog, rows = iceberg_catalog(tmp_path), pa.table({"id": [1]})
    catalog.create_table("shop.orders", rows.schema).append(rows)
    connection = {"conn_type": "iceberg", "host": catalog.properties["uri"], "extra": {"type": "sql"}}
    monkeypatch.setenv("AIRFLOW_CONN_LAKE", json.dumps(connection))
    book = Workbook()
    sheet = book.create_sheet("Orders")
    sheet["A1"], sheet["A2"] = "id", 1
    book.save("orders.xlsx")


@pytest.mark.parametrize("page", ["docs/lakes.md", "docs/excel.md"])
def test_jobs_run(page):
    for block in blocks(page, "yaml"):
        Path("job.yaml").write_text(block)
        summary = compare(job="job.yaml", resolve=resolve).summary
        assert (summary.equal, summary.left_only, summary.right_only) == (1, 0, 1)


def test_a_workbook_is_compared_by_its_path():
    assert run_transcripts("docs/excel.md") == [1]


def test_python_runs():
    for block in blocks("docs/lakes.md", "python"):
        exec(block, {})
