"""Finding or starting a session, and what stands in the way."""

import json
import socket

import pyarrow as pa
import pytest

from airflow_provider_megadiff import compare
from airflow_provider_megadiff.errors import JobError, TransientError
from airflow_provider_megadiff.spec.spark import SparkAccess
from tests.support.spark import QUICK_JVM, connect_url, run_driver

ROWS = pa.table({"id": [1]})


def command(tmp_path, *, before="", **environment):
    (tmp_path / "left.csv").write_text("id\n1\n")
    (tmp_path / "right.csv").write_text("id\n2\n")
    program = f"{before}from airflow_provider_megadiff.cli.main import main; main()"
    arguments = ["-c", program, "compare", "left.csv", "right.csv", "--engine", "spark", "--json"]
    return run_driver(
        arguments, tmp_path, {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_SUBMIT_OPTS": QUICK_JVM} | environment
    )


def test_the_command_starts_a_local_session_of_its_own(needs_server, tmp_path):
    done = command(tmp_path)
    assert done.returncode == 1, done.stderr
    assert json.loads(done.stdout)["left_only"] == 1
    assert "Warning" not in done.stderr
    assert sorted(file.name for file in tmp_path.iterdir()) == ["left.csv", "right.csv"]


@pytest.mark.parametrize(
    ("settings", "cure"),
    [
        ({"before": "import sys; sys.modules['pyspark'] = None; "}, "airflow-provider-megadiff[spark]"),
        ({"JAVA_HOME": "no-java-here"}, "needs Java 17"),
    ],
)
def test_what_is_missing_is_named(needs_server, tmp_path, settings, cure):
    done = command(tmp_path, **settings)
    assert done.returncode == 2
    assert cure in " ".join(done.stderr.split())


@pytest.mark.parametrize("settings", [{"master": "local[7]"}, {"conf": {"spark.sql.shuffle.partitions": 7}}])
def test_a_session_that_is_there_is_not_reconfigured(spark, settings):
    with pytest.raises(JobError, match="already has a SparkSession, with another spark"):
        compare(ROWS, ROWS, engine={"type": "spark", **settings})
    with pytest.raises(JobError, match="runs in its own SparkSession"):
        compare(spark.range(1), ROWS, engine={"type": "spark", **settings})


def test_a_connection_gives_the_master_and_settings(spark):
    def resolve(conn_id, wanted):
        assert (conn_id, wanted) == ("cluster", SparkAccess)
        return SparkAccess(connect_url(spark), {"spark.sql.session.timeZone": "Asia/Tokyo"})

    zone = {"type": "spark_sql", "query": "SELECT current_timezone() AS zone"}
    engine = {"type": "spark", "conn_id": "cluster"}
    assert compare(zone, pa.table({"zone": ["Asia/Tokyo"]}), engine=engine, resolve=resolve).matches
    assert spark.sql(zone["query"]).first().zone == "America/New_York"


@pytest.mark.filterwarnings("ignore:.RETRIES_EXCEEDED")
def test_a_server_that_is_down_is_a_passing_fault():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"sc://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(TransientError, match=f"Cannot reach Spark Connect at {address}\\. ") as raised:
            compare(
                ROWS,
                ROWS,
                engine={"type": "spark", "conn_id": "cluster"},
                resolve=lambda *_: SparkAccess(f"{address}/;token=hunter22"),
            )
    assert "hunter22" not in str(raised.value)


def test_a_file_system_in_the_drivers_memory_is_refused(engine):
    with pytest.raises(JobError, match="executors cannot see memory://out"):
        compare(ROWS, ROWS, out="memory://out", engine=engine)
