"""Executors in processes of their own. A process has one SparkContext, so this file runs itself as the driver."""

import json
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyspark
import pytest
from pyspark.sql import SparkSession

from airflow_provider_megadiff import compare, ingest
from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.jobs.session import start
from airflow_provider_megadiff.spec.job import Job
from tests.support import spark_tasks as tasks
from tests.support.spark import ENVIRONMENT, LOOPBACK, QUICK_JVM, run_driver

# Each process has its own working folder, as each machine has its own disk.
UNSHARED = "/proc/self/cwd"
JVM = f"{QUICK_JVM} -XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote"
NO_WAITING = {"spark.shuffle.io.maxRetries": 0, "spark.locality.wait": 0}
# A killed executor's connections close at once, so these would only mistake a slow machine for a dead one.
PATIENCE = {
    "spark.network.timeout": "600s",
    "spark.worker.timeout": 600,
    "spark.python.authenticate.socketTimeout": "600s",
}
ENGINE = {
    "type": "spark",
    "master": "local-cluster[2,1,1024]",
    "partitions": 4,
    "conf": LOOPBACK | {"spark.executor.extraJavaOptions": JVM} | NO_WAITING | PATIENCE,
}

pytestmark = [pytest.mark.xdist_group("spark-cluster"), pytest.mark.usefixtures("needs_server")]


def drive(folder):
    seen = {}
    with start(Job(engine=ENGINE), None, None) as run:
        splits = [tasks.Numbers(first, first + 50) for first in range(0, 200, 50)]
        staged, _ = run.engine.rows(splits).stage(tasks.counted)
        for checksums in ("false", "true"):  # as in a session of megadiff's, and in one with Spark's defaults
            for name in ("enabled", "enableFullRetryOnMismatch"):
                SparkSession.active().conf.set(f"spark.sql.shuffle.orderIndependentChecksum.{name}", checksums)
            task = partial(tasks.dying_part_numbers, folder / f"killed-in-shuffle-{checksums}", folder / checksums)
            (counts,), parts = run.engine.shuffle([(staged, tasks.counted)], ["n"], task)
            seen[checksums] = [counts, sorted(n for (numbers,) in parts for n in numbers)]

        # These runs share the session that the first one started.
        rows = pa.Table.from_batches(pa.table({"id": range(900)}).to_batches(50))
        options = {"flag": str(folder / "killed-in-ingest"), "at": 850}
        step = {"type": "python", "function": "tests.support.spark_tasks:dying_step", "options": options}
        written = ingest(source=rows, steps=[step], sink={"type": "parquet", "path": folder / "out"}, engine=ENGINE)
        seen["written"] = written.rows_written
        seen["equal"] = compare(
            pa.table({"id": range(900)}), written.dataset, temp_folder=UNSHARED, engine=ENGINE
        ).summary.equal

        (folder / "rows.csv").write_text("id\n1\n")
        for name, job in {"source": {"left": f"{UNSHARED}/rows.csv"}, "out": {"out": f"{UNSHARED}/diff"}}.items():
            try:
                compare(**{"left": rows, "right": rows} | job, engine=ENGINE)
            except JobError as error:
                seen[name] = str(error)
    seen["stopped"] = pyspark.SparkContext._active_spark_context is None
    (folder / "seen.json").write_text(json.dumps(seen))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("cluster")


@pytest.fixture(scope="module")
def seen(folder):
    home = folder / "spark"  # workers keep their logs in SPARK_HOME
    home.mkdir()
    for name in ("bin", "jars", "python"):
        (home / name).symlink_to(Path(pyspark.__file__).with_name(name))
    (home / "RELEASE").touch()
    done = run_driver([__file__], folder, ENVIRONMENT | {"SPARK_HOME": str(home), "SPARK_SUBMIT_OPTS": JVM})
    assert done.returncode == 0, done.stderr[-4000:]
    return json.loads((folder / "seen.json").read_text())


@pytest.mark.parametrize("checksums", ["false", "true"])
def test_an_executor_lost_in_a_shuffle_doubles_no_row(seen, folder, checksums):
    assert (folder / f"killed-in-shuffle-{checksums}").exists()
    assert seen[checksums] == [[50] * 4, list(range(200))]


def test_an_executor_lost_while_writing_leaves_no_stray_part(seen, folder):
    assert (folder / "killed-in-ingest").exists()
    assert (seen["written"], seen["equal"]) == (900, 900)
    listed = {part["name"] for part in json.loads((folder / "out/_manifest.json").read_text())["parts"]}
    assert {file.name for file in (folder / "out").glob("part-*")} == listed


def test_a_path_that_executors_cannot_see_is_named(seen, folder):
    assert seen["source"].startswith(f"Spark's executors cannot see {UNSHARED}/rows.csv. Use a URL")
    assert seen["out"].startswith(f"Spark's executors cannot see {UNSHARED}/diff. Use a URL")
    assert not list(folder.rglob(".megadiff-probe-*"))


def test_the_session_that_megadiff_started_is_stopped(seen):
    assert seen["stopped"]


if __name__ == "__main__":
    drive(Path.cwd())
