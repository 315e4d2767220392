"""What happens when a DAG is parsed."""

import subprocess
import sys

import pytest
from airflow.sdk import ObjectStoragePath

from airflow_provider_megadiff import operators
from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.operators.arguments import to_job_setting
from airflow_provider_megadiff.operators.links import task_instance_url
from airflow_provider_megadiff.operators.settings import job_defaults, work_location
from airflow_provider_megadiff.spec.databases import PostgresSource
from tests.support.docs import ROOT


@pytest.mark.parametrize(
    "source",
    [
        {"type": "postgres", "url": "postgresql://ann:hunter22@db/shop", "table": "t"},
        {"type": "jdbc", "url": "jdbc:h2:tcp://db/shop", "user": "ann", "password": "hunter22", "table": "t"},
        '{"type": "jdbc", "url": "jdbc:sqlserver://db;password=hunter22", "table": "t"}',
        PostgresSource(url="postgresql://ann:hunter22@db/shop", table="t"),
        "sftp://ann:hunter22@files/orders.csv",
        "zip://orders.csv::sftp://ann:hunter22@files/orders.zip",
    ],
    ids=["url", "password", "inline", "spec", "file", "chained"],
)
@pytest.mark.parametrize(
    "make",
    [
        lambda left: operators.CompareOperator(task_id="compare", left=left, right="b.csv"),
        lambda left: operators.CompareOperator.partial(task_id="compare", left=left).expand(right=["b.csv"]),
        lambda left: operators.CompareOperator.partial(task_id="compare").expand(left=[left]),
        lambda left: operators.CompareOperator.partial(task_id="compare").expand_kwargs([{"left": left}]),
    ],
    ids=["plain", "partial", "expand", "expand_kwargs"],
)
def test_a_literal_password_is_refused(source, make):
    with pytest.raises(JobError, match=r"^left: .*'conn_id'") as refusal:
        make(source)
    assert "hunter22" not in str(refusal.value)


@pytest.mark.parametrize(
    ("name", "holding"),
    [
        ("variables", lambda secret: {"db_password": secret}),
        ("variables", lambda secret: {"api_token": secret}),
        ("variables", lambda secret: {"s3.secret.key": secret}),
        ("engine", lambda secret: {"type": "spark", "conf": {"spark.sql.catalog.lake.s3.secret-key": secret}}),
        ("engine", lambda secret: {"type": "spark", "conf": {"spark.hadoop.fs.s3a.secret.key": secret}}),
    ],
)
def test_a_setting_that_is_named_as_a_secret_must_be_a_template(name, holding):
    operators.IngestOperator(task_id="load", **{name: holding("{{ conn.shop.password }}")})
    with pytest.raises(JobError, match=f"^{name}: .*clear text"):
        operators.IngestOperator(task_id="load", **{name: holding("hunter22")})


def test_a_token_in_sparks_address_is_refused():
    with pytest.raises(JobError, match=r"^engine: .*'conn_id'"):
        operators.IngestOperator(task_id="load", engine={"type": "spark", "master": "sc://spark/;token=hunter22"})


def test_an_object_storage_path_brings_its_connection():
    path = ObjectStoragePath("s3://lake/orders", conn_id="aws")
    location = {"path": "s3://lake/orders", "conn_id": "aws"}
    assert to_job_setting([path, {"type": "csv", "path": path}]) == [location, {"type": "csv", **location}]


def test_each_id_names_one_folder_inside_the_work_folder(work):
    assert work_location("reports", "dag", "..", "a/b::c", 3).path == f"{work}/reports/dag/%2E./a%2Fb:%3Ac/3"
    assert work_location("datasets", "dag", "a%2Fb").path != work_location("datasets", "dag", "a/b").path


def test_the_configuration_gives_defaults(monkeypatch):
    assert job_defaults() == {"engine": "embedded"}
    for name, value in {"ENGINE": "spark", "SPARK_CONN_ID": "cluster", "MEMORY_LIMIT": "1GB"}.items():
        monkeypatch.setenv(f"AIRFLOW__MEGADIFF__{name}", value)
    assert job_defaults() == {"engine": {"type": "spark", "conn_id": "cluster"}, "memory_limit": "1GB"}


def test_the_reports_address_follows_a_path_prefix(monkeypatch):
    monkeypatch.setenv("AIRFLOW__API__BASE_URL", "https://example.com/team/airflow/")
    assert task_instance_url("report", "d", "r", "t", -1) == "/team/airflow/megadiff/report/d/r/t/-1"


@pytest.mark.slow
def test_parsing_the_examples_and_loading_the_plugin_import_no_engine():
    program = """
import pathlib, runpy, sys
import airflow_provider_megadiff.ui.plugin
for file in pathlib.Path("dags").glob("*.py"):
    runpy.run_path(str(file))
heavy = {"boto3", "duckdb", "fastapi", "numpy", "pandas", "psycopg", "pyarrow", "pyspark"}
print("imported:", *sorted(heavy & sys.modules.keys()))
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True, check=True)
    assert done.stdout.splitlines()[-1] == "imported:"
