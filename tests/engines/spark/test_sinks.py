"""Spark reads what a sink commits, and nothing else."""

import pyarrow as pa
import pytest

from airflow_provider_megadiff import ingest
from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.spec.access import no_connections
from airflow_provider_megadiff.spec.sinks import ParquetSink
from airflow_provider_megadiff.stores.dataset.writer import DatasetWriter
from tests.support.datasets import write, write_parts
from tests.support.ingest import Jobs, cast, rows_of
from tests.support.outside_readers import EXPECTED, ROWS


def test_spark_reads_every_type(spark, tmp_path):
    write(ParquetSink(path=tmp_path), *ROWS.to_batches())
    assert spark.read.parquet(str(tmp_path)).toArrow().to_pylist() == EXPECTED


def test_spark_reads_documents_of_mixed_types(spark, tmp_path):
    (tmp_path / "in.jsonl").write_text('{"v": 1, "w": {"a": [1, "x"]}}\n{"v": "a"}\n')
    result = ingest(source=tmp_path / "in.jsonl", sink={"type": "parquet", "path": tmp_path / "out"})
    rows = spark.read.parquet(result.path).toArrow().to_pylist()
    assert rows == [{"v": "1", "w": {"a": ["1", '"x"']}}, {"v": '"a"', "w": None}]


def test_spark_does_not_see_the_parts_of_a_writer_that_never_committed(spark, engine, tmp_path):
    sink = ParquetSink(path=tmp_path / "out")
    write(ParquetSink(path=tmp_path / "in"), pa.record_batch({"id": [1, 2]}))
    ingest(source=tmp_path / "in", sink=sink, engine=engine)
    write_parts(DatasetWriter(sink, no_connections), {"id": [3]})
    assert sorted(row.id for row in spark.read.parquet(sink.path).collect()) == [1, 2]


def test_a_job_in_place_keeps_its_quarantine_and_its_rows(engine, tmp_path):
    jobs = Jobs(tmp_path)
    settings = {"sink": jobs.sink(), "quarantine": jobs.sink(), "engine": engine}
    path = jobs.run("n\n1\nx\n", sink=settings["sink"]).path
    jobs.run(path, cast({"n": "int"}), **settings)
    with pytest.raises(DataError, match="would empty"):
        jobs.run(path, cast({"n": "uuid"}), **settings)
    assert rows_of(path) == [{"n": 1}]
    assert [row["n"] for row in rows_of(settings["quarantine"]["path"])] == ["x", 1]
