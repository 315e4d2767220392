"""Rows that Spark itself produces, and results as DataFrames."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest

from airflow_provider_megadiff import compare, ingest
from airflow_provider_megadiff.errors import DataError, JobError
from tests.support.datasets import read
from tests.support.docs import blocks

ONE_ROW = pa.table({"id": [1]})


def sql(query):
    return {"type": "spark_sql", "query": query}


@pytest.fixture(scope="module")
def orders(spark):
    spark.sql("CREATE TABLE orders (id BIGINT, code CHAR(5), amount DECIMAL(12, 2)) USING hive")
    spark.sql("INSERT INTO orders VALUES (1, 'AB', 1.10), (2, 'CD', 2.20), (3, NULL, 3.30)")
    return pa.table({"id": [1, 2, 4], "code": ["AB", "CD", "EF"], "amount": [1.1, 2.25, 4.0]})


def test_a_hive_table(engine, orders):
    result = compare(sql("SELECT * FROM orders -- all of it"), orders, keys=["id"], engine=engine)
    assert (result.summary.equal, result.summary.left_only, result.summary.right_only) == (1, 1, 1)
    assert result.changes.select("path", "left", "right").to_arrow().to_pylist() == [
        {"path": "amount", "left": "2.2", "right": "2.25"}
    ]


def test_the_manuals_example(spark, orders, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    ingest(source=orders, sink={"type": "parquet", "path": "lake/orders"})
    exec(blocks("docs/spark.md", "python")[0], {"spark": spark})
    assert "2.25" in capsys.readouterr().out


def test_a_statement_that_is_no_query_is_not_run(spark, engine, orders):
    with pytest.raises(JobError, match="cannot plan the Spark SQL query"):
        compare(sql("DROP TABLE orders;"), ONE_ROW, engine=engine)
    assert spark.catalog.tableExists("orders")


def test_sparks_types_arrive_exactly(spark, tmp_path):
    cases = {
        "name": ("'a '", "a "),
        "NAME": ("1Y", 1),
        "a.b`": ("NULL", None),
        "single": ("CAST(0.5 AS FLOAT)", 0.5),
        "exact": (f"{'9' * 38}BD", Decimal("9" * 38)),
        "bytes": ("X'00FF'", b"\0\xff"),
        "day": ("DATE '0001-01-01'", date.min),
        "instant": ("TIMESTAMP '2024-03-10 07:30:00.000001Z'", datetime(2024, 3, 10, 7, 30, 0, 1, UTC)),
        "skipped": ("TIMESTAMP_NTZ '2024-03-10 02:30:00'", datetime(2024, 3, 10, 2, 30)),
        "span": ("INTERVAL '1' DAY", timedelta(1)),
        "nested": (
            "named_struct('at', array(TIMESTAMP '1970-01-01 00:00:00Z', NULL), 'by', map('k', 1))",
            {"at": [datetime(1970, 1, 1, tzinfo=UTC), None], "by": [("k", 1)]},
        ),
        "variant": (
            """parse_json('{"b": 12345678901234567890.10, "a": null}')""",
            '{"a":null,"b":12345678901234567890.1}',
        ),
    }
    frame = spark.range(0, 1, 1, 3).selectExpr(*(text for text, _ in cases.values())).toDF(*cases)
    schema, table = read(ingest(source=frame, sink={"type": "parquet", "path": tmp_path}, engine="spark").dataset)
    assert table.to_pylist() == [{name: value for name, (_, value) in cases.items()}]
    assert schema["instant"].type == pa.timestamp("us", "UTC")


def test_an_empty_frame(spark):
    summary = compare(spark.range(5).where("id > 9"), ONE_ROW, engine="spark").summary
    assert (summary.left_rows, summary.right_only) == (0, 1)


@pytest.mark.parametrize(
    ("query", "kind", "message"),
    [
        ("SELECT * FROM nowhere", JobError, "cannot plan the Spark SQL query: .TABLE_OR_VIEW_NOT_FOUND"),
        ("SELECT array(parse_json('1')) AS id", JobError, "'id' of the Spark SQL query has the type array<variant>"),
        ("SELECT make_interval(1) AS id", JobError, "'id' of the Spark SQL query has the type interval"),
        ("SELECT 'secret' || string(X'FF') AS id", DataError, "'id' of the Spark SQL query holds .* not UTF-8"),
        ("SELECT 1 AS id, 2 AS id", DataError, "two columns named 'id'"),
        ("SELECT CAST('secret' || id AS INT) AS id FROM range(1)", DataError, "CAST_INVALID_INPUT"),
        ("SELECT CAST('secret' AS INT) AS id", DataError, "CAST_INVALID_INPUT"),
    ],
)
def test_a_bad_query_gives_one_line_without_values(engine, query, kind, message):
    with pytest.raises(kind, match=message) as raised:
        compare(sql(query), ONE_ROW, engine=engine)
    assert "secret" not in str(raised.value)
    assert "\n" not in str(raised.value)


def test_the_embedded_engine_names_the_cure():
    with pytest.raises(JobError, match="Set 'engine: spark'"):
        compare(sql("SELECT 1"), ONE_ROW)


@pytest.mark.parametrize("on_spark", [False, True])
def test_a_table_as_a_frame_loses_no_digit(spark, engine, on_spark, tmp_path):
    cases = {
        "large": (pa.array([2**64 - 1], pa.uint64()), "decimal(20,0)", "18446744073709551615"),
        "nanos": (pa.array([1], pa.timestamp("ns", "UTC")), "string", "1970-01-01T00:00:00.000000001Z"),
        "millis": (pa.array([1], pa.timestamp("ms", "Asia/Tokyo")), "timestamp", "1969-12-31 19:00:00.001"),
        "local": (pa.array([0], pa.timestamp("ms")), "timestamp_ntz", "1970-01-01 00:00:00"),
        "wide": (pa.array([10**40], pa.decimal256(50, 0)), "string", str(10**40)),
        "clocks": (pa.array([[1]], pa.list_(pa.time64("ns"))), "string", '["00:00:00.000000001"]'),
        "a.b": (pa.array([200], pa.uint8()), "smallint", "200"),
        "clock": (pa.array([1], pa.time32("ms")), "string", "00:00:00.001"),
        "uuid": (pa.array([bytes(16)], pa.uuid()), "string", "00000000-0000-0000-0000-000000000000"),
    }
    table = pa.table({name: values for name, (values, _, _) in cases.items()})
    result = compare(table, table[:0], out=tmp_path, engine=engine if on_spark else "embedded")
    frame = result.left_only.to_spark(spark)
    assert frame.dtypes == [(name, kind) for name, (_, kind, _) in cases.items()]
    (row,) = frame.selectExpr(*(f"string(`{name}`)" for name in cases)).collect()
    assert list(row) == [text for *_, text in cases.values()]
    assert result.right_only.to_spark(spark).count() == 0


def test_executors_read_the_difference_that_they_saved(connect, tmp_path, monkeypatch):
    left, right = pa.table({"id": [1, 2], "v": ["a", "b"]}), pa.table({"id": [2, 3], "v": ["B", "c"]})
    result = compare(left, right, keys=["id"], out=tmp_path, engine=connect)
    monkeypatch.setattr("pyarrow.parquet.ParquetFile.iter_batches", None)  # for the driver
    frame = result.side_by_side.drop("left.v").to_spark(connect["session"])
    assert sorted(map(tuple, frame.collect())) == [("changed", 2, "B"), ("left_only", 1, None), ("right_only", 3, "c")]
