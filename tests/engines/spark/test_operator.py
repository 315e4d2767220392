"""Operators on the Spark that a connection names, run by Airflow's own task runner."""

import json
import os
import signal
import threading

import psutil
import pytest
from airflow.sdk import DAG

from airflow_provider_megadiff.operators import CompareOperator, IngestOperator
from tests.support.airflow import run_dag
from tests.support.datasets import read
from tests.support.spark import connect_url, wait_until

ENGINE = {"type": "spark", "conn_id": "cluster"}


@pytest.fixture
def dag(spark, monkeypatch, request):
    host, _, port = connect_url(spark).removeprefix("sc://").partition(":")
    monkeypatch.setenv("AIRFLOW_CONN_CLUSTER", json.dumps({"conn_type": "spark_connect", "host": host, "port": port}))
    with DAG(request.node.name, default_args={"engine": ENGINE}) as dag:
        yield dag


@pytest.fixture
def job(tmp_path):
    (tmp_path / "in.csv").write_text("id,v\n1,a\n2,b\n")
    return {"source": str(tmp_path / "in.csv"), "sink": {"type": "avro", "path": str(tmp_path / "out")}}


def test_a_load_is_proved_on_spark(dag, job, tmp_path):
    (tmp_path / "drifted.csv").write_text("id,v\n1,a\n2,B\n")
    load = IngestOperator(task_id="load", **job)
    CompareOperator(task_id="same", left=job["source"], right=load.output, keys="id")
    CompareOperator(task_id="drifted", left=str(tmp_path / "drifted.csv"), right=load.output, keys="id")
    outcome = run_dag(dag)

    assert outcome.states == {"load": "success", "same": "success", "drifted": "failed"}
    summaries = [outcome.xcom(name, "summary") for name in ("same", "drifted")]
    assert [(found["equal"], found["changed"]) for found in summaries] == [(2, 0), (1, 1)]


def test_killing_the_task_ends_sparks_job_and_leaves_the_old_data(spark, dag, job, tmp_path):
    flag = tmp_path / "started"
    step = {"type": "python", "function": "tests.support.spark_tasks:hanging_step", "options": {"flag": str(flag)}}
    IngestOperator(task_id="old", **job) >> IngestOperator(task_id="new", steps=[step], **job)

    def kill_once_started():
        wait_until(lambda: flag.exists() and flag.read_text())
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=kill_once_started, daemon=True).start()
    assert run_dag(dag).states == {"old": "success", "new": "failed"}
    wait_until(lambda: not psutil.pid_exists(int(flag.read_text())))
    assert not spark.sparkContext.statusTracker().getActiveJobsIds()
    assert read(tmp_path / "out")[1].sort_by("id")["v"].to_pylist() == ["a", "b"]
