"""Reading chosen columns and row groups of one Parquet file."""

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_megadiff.formats.parquet.file import plan_readers, read_footer
from airflow_provider_megadiff.fs.paths import locate
from airflow_provider_megadiff.spec.access import no_connections
from airflow_provider_megadiff.spec.files import CsvSource, ParquetSource
from airflow_provider_megadiff.stores.base import ScanRequest
from airflow_provider_megadiff.stores.files import csv, parquet


def open_file(path):
    footer = read_footer(locate(str(path), None, no_connections))
    return plan_readers([footer])[0], footer.row_groups


def read_columns(path, names):
    reader, groups = open_file(path)
    return [row for _, batch in reader.select(names).read(groups) for row in batch.to_pylist()]


def test_row_positions_are_right_when_row_groups_are_left_out(tmp_path):
    pq.write_table(pa.table({"position": range(500)}), tmp_path / "a.parquet", row_group_size=100)
    reader, groups = open_file(tmp_path / "a.parquet")
    found = []
    for first_row, batch in reader.read([groups[1], groups[2], groups[4]]):
        assert batch["position"].to_pylist() == list(range(first_row, first_row + batch.num_rows))
        found += batch["position"].to_pylist()
    assert found == [*range(100, 300), *range(400, 500)]


@pytest.mark.parametrize("names", [["a.b"], ["a"], ["time"], ["a.b", "absent"], ["absent"]])
def test_chosen_columns(tmp_path, names):
    table = pa.table({"a": [{"b": 1, "c": [2]}], "a.b": [3], "time": pa.array([1001], pa.timestamp("ns"))})
    pq.write_table(table, tmp_path / "a.parquet", use_deprecated_int96_timestamps=True)
    expected = table.select([name for name in names if name != "absent"]).to_pylist()
    assert read_columns(tmp_path / "a.parquet", names) == expected


@pytest.mark.parametrize("index", [pd.RangeIndex(5, 7, name="id"), pd.Index([9, 4])])
def test_chosen_columns_of_a_pandas_file(tmp_path, index):
    frame = pd.DataFrame({"month": pd.period_range("2024-01", periods=2, freq="M"), "v": [1, 2]}, index=index)
    frame.to_parquet(tmp_path / "a.parquet")
    assert read_columns(tmp_path / "a.parquet", ["v"]) == [{"v": 1}, {"v": 2}]
    assert read_columns(tmp_path / "a.parquet", ["id"]) == ([{"id": 5}, {"id": 6}] if index.name else [{}, {}])


@pytest.mark.parametrize(("store", "spec"), [(parquet, ParquetSource), (csv, CsvSource)])
@pytest.mark.parametrize(("name", "values"), [("b", ["x", "y"]), ("day", ["1", "1"])])
def test_a_source_reads_only_the_requested_columns(tmp_path, write, store, spec, name, values):
    write("day=1/a.csv", "a,b\n1,x\n2,y\n")
    pq.write_table(pa.table({"a": [1, 2], "b": ["x", "y"]}), tmp_path / "day=1/a.parquet")
    with store.open_source(spec(path=tmp_path), no_connections, ScanRequest(columns=frozenset([name]))) as opened:
        assert [batch.to_pydict() for split in opened.splits for batch in split.read()] == [{name: values}]
