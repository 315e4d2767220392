"""Lazy frames, DuckDB relations and Arrow datasets give only the columns that a comparison needs."""

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest

from airflow_provider_megadiff import compare
from airflow_provider_megadiff.spec.access import no_connections
from airflow_provider_megadiff.spec.registry import parse_source
from airflow_provider_megadiff.stores.base import ScanRequest
from airflow_provider_megadiff.stores.registry import open_source

TABLE = pa.table({"text": ["x", "y"], "id": [1, 2], "^a.*$": [3, 4], "ab": [5, 6]})


@pytest.mark.parametrize("wrap", [lambda table: pl.from_arrow(table).lazy(), duckdb.from_arrow, ds.dataset])
def test_batches_have_the_requested_columns_and_the_schema_has_all(wrap):
    request = ScanRequest(columns=frozenset({"ID", "^a.*$"}))
    with open_source(parse_source(wrap(TABLE)), no_connections, request) as opened:
        batches = [batch for split in opened.splits for batch in split.read()]
    assert opened.schema.names == TABLE.column_names
    assert pa.Table.from_batches(batches).to_pydict() == {"id": [1, 2], "^a.*$": [3, 4]}


@pytest.mark.parametrize(
    "failing",
    [
        lambda: pl.from_arrow(TABLE).lazy().with_columns(pl.col("text").cast(pl.Int64)),
        lambda: duckdb.from_arrow(TABLE).project("id, ab, text::BIGINT AS text"),
    ],
)
def test_a_query_does_not_compute_the_other_columns(failing):
    assert compare(failing(), TABLE, keys="id", fields="ab").summary.equal == 2


def test_a_query_that_can_run_only_once_is_opened_after_a_side_that_needs_more_columns(tmp_path):
    (tmp_path / "lines.txt").write_text("1\n2\n")
    once = duckdb.from_arrow(pa.RecordBatchReader.from_batches(TABLE.schema, iter(TABLE.to_batches())))
    summary = compare(once, {"type": "text", "path": str(tmp_path / "lines.txt")}, fields="id").summary
    assert (summary.verdict, summary.equal) == ("match", 2)
