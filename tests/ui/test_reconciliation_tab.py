"""A reconciliation's report in the task's tab. Its frame has no origin, yet its links must carry the user's cookie."""

import socket
import threading
from contextlib import contextmanager

import pytest
import uvicorn
from airflow.api_fastapi import app as api
from airflow.api_fastapi.auth.managers.simple.simple_auth_manager import SimpleAuthManager
from airflow.api_fastapi.auth.managers.simple.user import SimpleAuthManagerUser
from fastapi import FastAPI
from playwright.sync_api import expect

from airflow_provider_megadiff.operators import ReconcileOperator
from airflow_provider_megadiff.ui.plugin import MegadiffPlugin
from tests.support.airflow import run_dag
from tests.support.browser import chromium
from tests.support.reconcile import make_shops

pytestmark = pytest.mark.xdist_group("airflow")

ODD_TABLE = 'CREATE TABLE "a/b 50%" (id INTEGER PRIMARY KEY, v TEXT); INSERT INTO "a/b 50%" VALUES (1, \'{}\')'


@contextmanager
def serve_plugin():
    [mounted], app = MegadiffPlugin.fastapi_apps, FastAPI()
    app.mount(mounted["url_prefix"], mounted["app"])
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


def test_the_tab_shows_the_report_and_follows_its_links(needs_server, dag, work, tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW__API_AUTH__JWT_SECRET", "x" * 64)
    monkeypatch.setattr(api._AuthManagerState, "instance", manager := SimpleAuthManager())
    left, right = make_shops(tmp_path, ODD_TABLE.format("before"), ODD_TABLE.format("after"))
    ReconcileOperator(task_id="reconcile", left=left, right=right)
    run_id = run_dag(dag).run.run_id
    token = manager.generate_jwt(SimpleAuthManagerUser(username="ann", role="viewer"))
    with serve_plugin() as url, chromium() as browser:
        page = browser.new_page()
        page.context.add_cookies([{"name": "_token", "value": token, "url": url, "httpOnly": True, "sameSite": "Lax"}])
        page.goto(f"{url}/megadiff/tab/{dag.dag_id}/{run_id}/reconcile/-1", timeout=120_000)
        report = page.frame_locator("iframe")
        expect(report.locator("h1")).to_have_text("1 of 5 tables does not match", timeout=120_000)
        report.get_by_role("link", name="a/b 50%").click()
        expect(report.locator("h1")).to_have_text("1 of 1 row differs", timeout=30_000)
        page.evaluate("history.back()")
        expect(report.locator("h1")).to_have_text("1 of 5 tables does not match", timeout=30_000)
