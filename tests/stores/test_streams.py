"""A pyarrow dataset, a polars LazyFrame and a DuckDB relation as sources."""

import uuid

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest

from airflow_provider_megadiff import DataError, JobError, compare
from tests.support.reading import ids, opened, read_texts, texts_of

ROWS = pa.table({"id": [2**53 + 1, 2, None], "part": ["a", "b", "b"], "items": [[{"n": 1}], None, []]})
UUID = uuid.UUID("f0000000-0000-0000-0000-000000000001")


@pytest.fixture(params=["dataset", "polars", "duckdb"])
def query(request):
    return {"dataset": ds.dataset, "polars": pl.LazyFrame, "duckdb": duckdb.connect().from_arrow}[request.param]


def test_a_query_gives_its_rows_each_time(query):
    source = query(ROWS)
    with opened(source) as reading:
        assert texts_of(reading) == texts_of(reading) == read_texts(ROWS)
    assert compare(source, source).summary.equal == 3


def test_a_query_without_rows_keeps_its_columns(query):
    with opened(query(ROWS[:0])) as reading:
        assert (reading.schema.names, texts_of(reading)) == (ROWS.column_names, [])


def test_a_long_query_is_not_kept_in_memory():
    before = pa.total_allocated_bytes()
    with opened(duckdb.connect().sql("SELECT range AS id FROM range(500000)")) as reading:
        assert pa.total_allocated_bytes() - before < 1_000_000
        assert sum(len(batch) for split in reading.splits for batch in split.read()) == 500_000


def test_a_dataset_keeps_its_partitions_and_its_filter(tmp_path):
    ds.write_dataset(ROWS, tmp_path, format="parquet", partitioning=["part"], partitioning_flavor="hive")
    dataset = ds.dataset(tmp_path, partitioning="hive")
    assert compare(dataset.filter(ds.field("part") == "b"), ROWS[1:]).summary.verdict == "match"


@pytest.mark.parametrize("frame", [pl.DataFrame, pl.LazyFrame])
def test_a_polars_object_column_is_refused_by_name(frame):
    with pytest.raises(DataError, match="column 'thing' of type Object"):
        read_texts(frame({"thing": pl.Series([object()], dtype=pl.Object)}))


@pytest.mark.parametrize("lossless", [False, True])
@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        (f"'{2**127 - 1}'::HUGEINT", pa.array([str(2**127 - 1)]).cast(pa.decimal256(39, 0))),
        (f"'{2**128 - 1}'::UHUGEINT", pa.array([str(2**128 - 1)]).cast(pa.decimal256(39, 0))),
        (f"'{10**80}'::BIGNUM", pa.array([str(10**80)], pa.json_())),
        ("sum(7)", pa.array([7])),
        (f"'{UUID}'::UUID", pa.array([UUID.bytes], pa.uuid())),
        ("""'{"b": 0.12345678901234567890123}'::JSON""", pa.array(['{"b":0.12345678901234567890123}'], pa.json_())),
        ("'01:02:03+05:30'::TIMETZ", pa.array(["01:02:03+05:30"])),
        ("INTERVAL '14 months 3 days 5 microseconds'", pa.array([pa.MonthDayNano([14, 3, 5000])])),
        ("'101'::BIT", pa.array(["101"])),
        ("{'a b': [1::HUGEINT, NULL], 'c': 'x'}", pa.array([{"a b": [1, None], "c": "x"}])),
        ("MAP {'k': '01:00:00+02'::TIMETZ}", pa.array([[("k", "01:00:00+02")]], pa.map_(pa.string(), pa.string()))),
    ],
)
def test_duckdb_values_arrive_exact(sql, expected, lossless):
    connection = duckdb.connect(config={"arrow_lossless_conversion": lossless})
    relation, table = connection.sql(f'SELECT {sql} AS "a ""v"""'), pa.table({'a "v"': expected})
    assert read_texts(relation) == read_texts(table)
    assert compare(relation, table).summary.verdict == "match"


def test_duckdb_values_that_arrow_cannot_hold_are_refused():
    with pytest.raises(DataError, match="INTERVAL has a million hours"):
        read_texts(duckdb.connect().sql("SELECT [INTERVAL 3000000 HOURS] AS v"))
    with pytest.raises(JobError, match="'v' of type VARIANT"):
        read_texts(duckdb.connect().sql("SELECT 1::VARIANT AS v"))


def test_a_relation_that_was_fetched_before_is_read_from_its_start():
    relation = duckdb.connect().sql("SELECT range AS id FROM range(3)")
    relation.fetchall()
    assert ids(read_texts(relation)) == [0, 1, 2]


def test_a_query_that_fails_midway_gives_no_verdict_and_quotes_no_value():
    sql = "SELECT CASE WHEN range < 300000 THEN '1' ELSE 'private' END::INT AS n FROM range(300001)"
    with pytest.raises(DataError, match="failed with") as raised:
        compare(duckdb.connect().sql(sql), pa.table({"n": [1]}))
    assert "private" not in str(raised.value)


def test_a_reader_that_was_used_up_is_refused():
    reader = ROWS.to_reader()
    assert len(read_texts(reader)) == 3
    with pytest.raises(JobError, match="has been read already"):
        read_texts(reader)
