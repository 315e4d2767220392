"""Values that differ, and whose difference a source could lose on the way to the comparison."""

import sqlite3
from contextlib import closing

import fastavro
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from openpyxl import Workbook

from airflow_provider_megadiff import DataError, JobError, all_strings, compact, compare, ingest
from tests.support.dynamodb import write_export

BYTES, BASE64 = b"\xff\x00", "/wA="


def matches(left, right, **settings):
    with compare(left, right, **settings) as result:
        return result.matches


def load_nights(folder, sink_type, *values):
    for number, value in enumerate(values):
        export = write_export(folder / f"export{number}", [[{"id": {"N": str(number)}, "x": {"M": value}}]])
        sink = {"type": sink_type, "path": str(folder / f"nights/{number}")}
        ingest(source=export, steps=[{"type": "tag", "primary_key": ["id"]}], sink=sink)
    nights = str(folder / "nights/*")
    return nights, compact(sources=[nights], sink=folder / "snapshot").dataset


@pytest.mark.parametrize("sink_type", ["parquet", "jsonl"])
def test_a_set_in_one_dataset_does_not_excuse_a_list_in_another(sink_type, tmp_path):
    values = {"tags": {"SS": ["a", "b"]}}, {"tags": {"L": [{"S": "first"}, {"S": "second"}]}}
    for source in load_nights(tmp_path, sink_type, *values):
        for tags, expected in ((["first", "second"], True), (["second", "first"], False)):
            other = pa.table({"id": [0, 1], "x": [{"tags": ["a", "b"]}, {"tags": tags}]})
            assert matches(source, other, keys=["id"]) is expected


def test_a_dataset_without_the_path_leaves_it_a_set(tmp_path):
    (tmp_path / "other.jsonl").write_text('{"id": 0, "x": {"tags": ["b", "a"]}}\n{"id": 1, "x": {"n": 1}}\n')
    for source in load_nights(tmp_path, "parquet", {"tags": {"SS": ["a", "b"]}}, {"n": {"N": "1"}}):
        assert matches(source, tmp_path / "other.jsonl", keys=["id"])


def test_bytes_in_a_recursive_avro_record(tmp_path):
    fields = [{"name": "x", "type": ["bytes", "string"]}, {"name": "next", "type": ["null", "Link"]}]
    for name, value in {"bytes": BYTES, "text": BASE64}.items():
        with (tmp_path / f"{name}.avro").open("wb") as file:
            rows = [{"x": "", "next": {"x": value, "next": None}}]
            fastavro.writer(file, {"type": "record", "name": "Link", "fields": fields}, rows)
    (tmp_path / "text.jsonl").write_text('{"x": "", "next": {"x": "/wA=", "next": null}}')
    assert not matches(tmp_path / "bytes.avro", tmp_path / "text.avro")
    assert matches(tmp_path / "bytes.avro", tmp_path / "bytes.avro")
    assert matches(tmp_path / "bytes.avro", tmp_path / "text.jsonl")


def test_bytes_in_a_sqlite_column_of_several_types(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db", isolation_level=None)) as connection:
        for name, value in {"blobs": BYTES, "texts": BASE64}.items():
            connection.execute(f"CREATE TABLE {name} (x)")
            connection.execute(f"INSERT INTO {name} VALUES (?), (1)", [value])
    database = {"type": "sql", "url": f"sqlite:///{tmp_path}/shop.db"}
    assert not matches(database | {"table": "blobs"}, database | {"table": "texts"})


def test_an_arrow_dataset_keeps_the_index_of_each_file(tmp_path):
    for first in (1, 11):
        frame = pd.DataFrame({"v": [7, 8]}, index=pd.RangeIndex(first, first + 2, name="id"))
        frame.to_parquet(tmp_path / f"{first}.parquet")
    assert not matches(ds.dataset(tmp_path / "1.parquet"), ds.dataset(tmp_path / "11.parquet"))
    assert matches(ds.dataset(tmp_path), pa.table({"id": [1, 2, 11, 12], "v": [7, 8, 7, 8]}))
    with pytest.raises(DataError, match="pandas index"):
        all_strings(ds.dataset(tmp_path).filter(ds.field("v") == 8))


def test_an_arrow_dataset_has_no_column_of_row_numbers(tmp_path):
    frame = pd.DataFrame({"v": [2, 3, 1]})
    frame.sort_values("v").to_parquet(tmp_path / "sorted.parquet")
    assert matches(ds.dataset(tmp_path), frame)


def test_an_arrow_dataset_reads_legacy_dates(tmp_path):
    table = pa.table({"day": pa.array([-719164], pa.date32())}, metadata={"org.apache.spark.legacyDateTime": ""})
    pq.write_table(table, tmp_path / "old.parquet")
    assert all_strings(ds.dataset(tmp_path)).to_pylist() == [{"day": '"0001-01-01"'}]


def test_a_thousands_separator_opposite_a_decimal_without_places(tmp_path):
    (tmp_path / "counts.csv").write_text("n\n1.000\n")
    cells = {"type": "csv", "path": str(tmp_path / "counts.csv")}
    one, thousand = (pa.table({"n": pa.array([value], pa.decimal128(9, 0))}) for value in (1, 1000))
    assert not matches(cells, one)
    assert matches(cells | {"decimal_mark": ","}, thousand)
    steps = [{"type": "cast", "columns": {"n": "decimal(9,0)"}}]
    with pytest.raises(DataError, match="two numbers"):
        ingest(source=cells, steps=steps, sink={"type": "jsonl", "path": str(tmp_path / "out")})


def test_an_old_workbook_among_new_ones_stops_the_job(tmp_path):
    workbook = Workbook()
    workbook.active.append(["id"])
    workbook.active.append([1])
    workbook.save(tmp_path / "new.xlsx")
    (tmp_path / "old.xls").write_bytes(b"\xd0\xcf\x11\xe0")
    with pytest.raises(JobError, match=r"old\.xls is a kind of workbook"):
        all_strings(tmp_path)
    assert matches({"path": str(tmp_path), "exclude": ["*.xls"]}, pa.table({"id": [1]}))
