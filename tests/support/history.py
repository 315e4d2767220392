"""Runs of a comparison without a scheduler, and a client for megadiff's pages."""

import re
import uuid
from datetime import UTC, datetime, timedelta
from html import unescape

from airflow.api_fastapi import app as api
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity
from airflow.api_fastapi.auth.managers.simple.simple_auth_manager import SimpleAuthManager
from airflow.api_fastapi.auth.managers.simple.user import SimpleAuthManagerUser
from airflow.models.dagrun import DagRun
from airflow.models.taskinstance import TaskInstance
from airflow.models.xcom import XComModel
from airflow.utils.session import create_session
from fastapi import FastAPI
from fastapi.testclient import TestClient
from sqlalchemy import insert, select

from airflow_provider_megadiff.operators.reporting import RECORD_KEY
from airflow_provider_megadiff.spec.history import TryRecord
from airflow_provider_megadiff.ui.plugin import MegadiffPlugin
from tests.support.airflow import database

START = datetime(2025, 1, 1, tzinfo=UTC)


class PerDagAuthManager(SimpleAuthManager):
    """A user may read the XComs of the DAG of the same name, and all but the XComs of any other."""

    def is_authorized_dag(self, *, method, user, access_entity=None, details=None):
        return method == "GET" and (access_entity != DagAccessEntity.XCOM or user.username in (details.id, "admin"))


def open_client(monkeypatch, user):
    monkeypatch.setenv("AIRFLOW__API_AUTH__JWT_SECRET", "x" * 64)
    monkeypatch.setattr(api._AuthManagerState, "instance", manager := PerDagAuthManager())
    [mounted], server = MegadiffPlugin.fastapi_apps, FastAPI()
    server.mount(mounted["url_prefix"], mounted["app"])
    cookies = {"_token": manager.generate_jwt(SimpleAuthManagerUser(username=user, role="viewer"))} if user else {}
    return TestClient(server, cookies=cookies, headers={"Accept": "text/html"})


def read_text(response):
    """The words of a page, without its markup."""
    markup = re.sub(r"<(style|script)>.*?</\1>|<[^>]*>", " ", response.text, flags=re.DOTALL)
    return " ".join(unescape(markup).split())


def add_runs(dag_id, task_id, records, *, map_index=-1, label=None, state="success", operator="CompareOperator"):
    """Put an hourly run in the database for each record: `TryRecord`'s fields, or None. Gives the tries' ids."""
    database()
    times = {f"run_{hour}": START + timedelta(hours=hour) for hour in range(len(records))}
    ids = [uuid.uuid4() for _ in records]
    task = {"dag_id": dag_id, "task_id": task_id, "map_index": map_index}
    with create_session() as session:
        known = select(DagRun.run_id, DagRun.id).filter_by(dag_id=dag_id)
        run = {"dag_id": dag_id, "run_type": "scheduled", "state": "success"}
        for run_id in dict(session.execute(known).all()).keys() & times.keys():
            times[run_id] = None
        runs = [run | {"run_id": name, "logical_date": time, "run_after": time} for name, time in times.items() if time]
        if runs:
            session.execute(insert(DagRun.__table__), runs)
        numbers = dict(session.execute(known).all())
        instance = task | {"state": state, "try_number": 1, "pool": "default_pool", "operator": operator}
        instance |= {"rendered_map_index": label}
        instances = [instance | {"run_id": name, "id": try_id} for name, try_id in zip(times, ids, strict=True)]
        session.execute(insert(TaskInstance.__table__), instances)
        xcoms = [
            task
            | {"run_id": name, "dag_run_id": numbers[name]}
            | {"key": RECORD_KEY if record else "_link_ReportLink"}
            | {"value": TryRecord(try_id=try_id, **record).model_dump(mode="json") if record else "/"}
            for name, try_id, record in zip(times, ids, records, strict=True)
        ]
        if operator == "CompareOperator":
            session.execute(insert(XComModel.__table__), xcoms)
    return ids


def build_record(outcome, differing=0, keys=None):
    headline = f"{differing:,} of 50,000 rows differ" if differing else "All 50,000 rows are equal"
    return {"result": {"outcome": outcome, "headline": headline, "rows": 50_000, "changed": differing}, "keys": keys}
