"""Which page the route gives, and to whom. test_live.py opens it on a real API server."""

import json
from datetime import timedelta
from pathlib import Path

import boto3
import pytest
from airflow.api_fastapi import app as api
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity
from airflow.api_fastapi.auth.managers.simple.simple_auth_manager import SimpleAuthManager
from airflow.api_fastapi.auth.managers.simple.user import SimpleAuthManagerUser
from airflow.models.taskinstance import clear_task_instances
from airflow.utils.session import create_session
from fastapi import FastAPI
from fastapi.testclient import TestClient

from airflow_provider_megadiff.operators import CleanupOperator, CompareOperator, IngestOperator
from airflow_provider_megadiff.ui.app import report
from airflow_provider_megadiff.ui.plugin import MegadiffPlugin
from tests.support.airflow import run_dag

pytestmark = pytest.mark.xdist_group("airflow")


def test_the_work_folder_may_be_in_s3(moto, dag, jsonl, monkeypatch):
    load = IngestOperator(task_id="load", source=jsonl("in", [{"id": 1, "v": "before"}]))
    compare = CompareOperator(task_id="compare", left=load.output, right=jsonl("b", [{"id": 1, "v": "after"}]))
    compare >> CleanupOperator(task_id="cleanup").as_teardown()
    s3 = boto3.client("s3", endpoint_url=moto)
    s3.create_bucket(Bucket="work")
    monkeypatch.setenv("AIRFLOW_CONN_WORK", json.dumps({"conn_type": "aws", "extra": {"endpoint_url": moto}}))
    monkeypatch.setenv("AIRFLOW__MEGADIFF__WORK_FOLDER", "s3://work/megadiff/")
    monkeypatch.setenv("AIRFLOW__MEGADIFF__WORK_CONN_ID", "work")
    outcome = run_dag(dag)
    run_id, try_id = outcome.run.run_id, outcome.tasks["compare"].id

    kept = [found["Key"] for found in s3.list_objects_v2(Bucket="work")["Contents"]]
    folder = f"megadiff/reports/{dag.dag_id}/{run_id}/compare/{try_id}"
    assert kept[0].startswith(f"megadiff/history/{dag.dag_id}/compare/-1/")
    assert kept[1:] == [f"{folder}/{name}" for name in ("record.json", "report.html", "summary.json")]
    assert b"before" in report(dag.dag_id, run_id, "compare", -1).body

    monkeypatch.setenv("AIRFLOW__MEGADIFF__WORK_CONN_ID", "<gone>")
    refusal = report(dag.dag_id, run_id, "compare", -1)
    assert (refusal.status_code, b"&lt;gone&gt;" in refusal.body) == (503, True)


def test_an_earlier_trys_report_is_not_shown(dag, jsonl, work):
    source, seen = jsonl("in", [{"id": 1}]), []

    def lose_the_source(context, summary):
        seen.append(report(dag.dag_id, context["run_id"], "compare", -1).status_code)
        Path(source).unlink()
        raise OSError

    options = {"post_execute": lose_the_source, "retries": 1, "retry_delay": timedelta(0)}
    CompareOperator(task_id="compare", left=source, right=source, **options)
    run_id = run_dag(dag).run.run_id

    assert len(list(work.rglob("report.html"))) == 1
    assert [*seen, report(dag.dag_id, run_id, "compare", -1).status_code] == [200, 404]


def test_a_cleared_task_has_no_report_even_if_it_never_runs_again(dag, jsonl, work):
    source = jsonl("in", [{"id": 1}])
    CompareOperator(task_id="compare", left=source, right=source)
    outcome = run_dag(dag)
    assert report(dag.dag_id, outcome.run.run_id, "compare", -1).status_code == 200
    with create_session() as session:
        clear_task_instances([session.merge(outcome.tasks["compare"])], session)
    assert report(dag.dag_id, outcome.run.run_id, "compare", -1).status_code == 404


def test_only_those_who_may_read_that_dags_xcoms_get_its_report(dag, jsonl, work, monkeypatch):
    rights = {
        "owner": (dag.dag_id, DagAccessEntity.XCOM),
        "neighbour": ("another_dag", DagAccessEntity.XCOM),
        "onlooker": (dag.dag_id, DagAccessEntity.TASK_INSTANCE),
    }

    class PerDagAuthManager(SimpleAuthManager):
        def is_authorized_dag(self, *, method, user, access_entity=None, details=None):
            return method == "GET" and rights[user.username] == (details.id, access_entity)

    monkeypatch.setenv("AIRFLOW__API_AUTH__JWT_SECRET", "x" * 64)
    monkeypatch.setattr(api._AuthManagerState, "instance", manager := PerDagAuthManager())
    [mounted], server = MegadiffPlugin.fastapi_apps, FastAPI()
    server.mount(mounted["url_prefix"], mounted["app"])
    CompareOperator(task_id="compare", left=jsonl("a", [{"v": "private"}]), right=jsonl("b", [{"v": "other"}]))
    url = f"/megadiff/report/{dag.dag_id}/{run_dag(dag).run.run_id}/compare/-1"

    def ask(name):
        cookies = {"_token": manager.generate_jwt(SimpleAuthManagerUser(username=name, role="viewer"))} if name else {}
        response = TestClient(server, cookies=cookies).get(url)
        return response.status_code, "private" in response.text

    assert [ask(name) for name in (*rights, None)] == [(200, True), (403, False), (403, False), (401, False)]
