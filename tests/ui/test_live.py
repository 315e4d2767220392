"""A real scheduler, API server and browser: what `make airflow` starts, used as a person would."""

import csv
import json
import re
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import quote

import httpx
import psutil
import pytest
from playwright.sync_api import expect

from airflow_provider_megadiff.report.html import SERVING_POLICY
from airflow_provider_megadiff.spec.access import FileAccess
from airflow_provider_megadiff.spec.files import DatasetSource
from tests.support.browser import chromium
from tests.support.datasets import read
from tests.support.docs import ROOT
from tests.support.postgres import PASSWORD, execute, free_port

pytestmark = [pytest.mark.xdist_group("airflow-live"), pytest.mark.usefixtures("needs_server")]

PATIENCE = 1500
"""Seconds for all these tests, on a machine that is busy with much else. Then Airflow stops, and every wait fails."""
EDITOR = "https://cdn.jsdelivr.net/npm/monaco-editor@"
"""Airflow 3.2's own trigger form asks for this. The browser refuses it, as it does every host but this machine."""


@dataclass
class Airflow:
    url: str
    home: Path
    password: str

    def client(self, user):
        client = httpx.Client(base_url=self.url, timeout=PATIENCE, trust_env=False, headers={"Connection": "close"})
        if user:
            token = client.post("/auth/token", json={"username": user, "password": self.password}).json()
            client.headers["Authorization"] = f"Bearer {token['access_token']}"
        return client

    def __post_init__(self):
        self.admin = self.client("admin")

    def api(self, method, path, **body):
        response = self.admin.request(method, f"/api/v2/{path}", json=body or None)
        assert response.is_success, response.text
        return response.json()

    def sql(self, statement, parameters=None, database="postgres"):
        port = self.api("GET", "connections/warehouse")["port"]
        return execute(f"postgresql://postgres:{PASSWORD}@127.0.0.1:{port}/{database}", statement, parameters)

    def rows(self, path):
        endpoint = json.loads(self.api("GET", "connections/aws")["extra"])["endpoint_url"]
        return read(DatasetSource(path=path, conn_id="aws"), lambda *_: FileAccess({"endpoint_url": endpoint}))[1]

    def trigger(self, dag_id):
        self.api("PATCH", f"dags/{dag_id}", is_paused=False)
        self.api("POST", f"dags/{dag_id}/dagRuns", logical_date=None)

    def finished(self, dag_id, count=1):
        def runs():
            found = self.api("GET", f"dags/{dag_id}/dagRuns")["dag_runs"]
            return len(found) >= count and all(run["state"] in ("success", "failed") for run in found) and found

        return eventually(runs)


def eventually(look):
    while not (found := look()):
        time.sleep(1)
    return found


def stop(script):
    """As Ctrl-C does. Gives the processes that outlive that, which are then killed."""
    if script.poll() is not None:
        return []
    processes = psutil.Process(script.pid).children(recursive=True)
    script.send_signal(signal.SIGINT)
    with suppress(subprocess.TimeoutExpired):
        script.wait(180)
    script.kill()
    left = []
    for process in psutil.wait_procs(processes, timeout=30)[1]:
        with suppress(psutil.NoSuchProcess):
            if process.status() != psutil.STATUS_ZOMBIE:
                left.append(process.cmdline())
                process.kill()
    return left


@contextmanager
def local_airflow(folder):
    """Gives the lines that the script prints."""
    command = [sys.executable, ROOT / "scripts" / "local_airflow.py", "--port", str(free_port()), "--folder", folder]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as script:
        watchdog = threading.Timer(PATIENCE, stop, [script])
        watchdog.start()
        try:
            yield script.stdout
        finally:
            in_time = not watchdog.finished.is_set()
            watchdog.cancel()
            left = stop(script)
            assert in_time, f"Airflow was stopped after {PATIENCE} s: see {folder}"
    assert (script.returncode, left) == (0, [])


@pytest.fixture(scope="module")
def airflow(tmp_path_factory):
    folder = tmp_path_factory.mktemp("live")
    with local_airflow(folder) as lines:
        invitation = next((line for line in lines if line.startswith("Open")), None)
        assert invitation, f"Airflow did not start: see {folder}"
        started = Airflow(invitation.split()[1], folder / "home", invitation.split()[-1])

        examples = sum(file.read_text().count("with DAG(") for file in (ROOT / "dags").glob("*.py"))

        def parsed():
            assert not started.api("GET", "importErrors")["import_errors"]
            return started.api("GET", "dags")["total_entries"] == examples

        eventually(parsed)
        yield started


@pytest.fixture(scope="module")
def page(airflow):
    """Logged in. At the end, nothing but Airflow's editor may have been asked of any other host."""
    requests = []
    with chromium() as browser:
        page = browser.new_page(base_url=airflow.url, viewport={"width": 1600, "height": 1050})
        page.set_default_timeout(300_000)
        page.on("request", lambda request: requests.append(request.url))
        page.goto("/dags")
        page.fill("input[name=username]", "admin")
        page.fill("input[name=password]", airflow.password)
        page.click("button[type=submit]")
        page.get_by_role("link", name="quickstart").first.wait_for()
        page.goto("about:blank")  # an open page keeps asking the API server for news
        yield page
    assert not [url for url in requests if url.startswith("http") and not url.startswith((airflow.url, EDITOR))]


def test_a_week_is_backfilled_three_days_at_a_time_and_one_day_is_corrected(airflow):
    today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    week = {"from_date": (today - timedelta(7)).isoformat(), "to_date": (today - timedelta(1)).isoformat()}
    airflow.api("POST", "backfills", dag_id="daily_load", max_active_runs=3, run_backwards=True, **week)
    airflow.api("PATCH", "dags/daily_load", is_paused=False)

    def check():
        runs = airflow.finished("daily_load", 7)
        assert {run["state"] for run in runs} == {"success"}
        latest = airflow.sql(
            "select distinct on (shipment_id) * from shipment_events where updated_at >= %s and updated_at < %s"
            " order by shipment_id, updated_at desc",
            [today - timedelta(7), max(run["data_interval_end"] for run in runs)],
        )
        rows = sorted(tuple(row.values()) for row in airflow.rows("s3://lake/shipments/latest").to_pylist())
        assert len(rows) > 7 * 48
        assert rows == latest
        return runs, rows

    runs, _ = check()
    spans = [(run["start_date"], run["end_date"]) for run in runs if run["run_type"] == "backfill"]
    assert max(sum(start <= moment < end for start, end in spans) for moment, _ in spans) == 3

    day = runs[3]
    airflow.sql(
        "update shipment_events set status = 'returned' where status = 'delivered' and updated_at >= %s"
        " and updated_at < %s",
        [day["data_interval_start"], day["data_interval_end"]],
    )
    airflow.api("POST", f"dags/daily_load/dagRuns/{quote(day['dag_run_id'])}/clear", dry_run=False)
    assert [row[1] for row in check()[1]].count("returned") == 48


def open_report(page, task):
    page.goto(task)
    page.locator("a[href$='/plugin/megadiff']").click()
    return page.frame_locator("iframe").frame_locator("iframe").locator("body")


def test_the_form_is_filled_in_and_the_failed_tasks_report_is_read(airflow, page):
    page.goto("/dags/compare_form")
    page.get_by_role("button", name="Trigger").first.click()
    page.fill("[name=element_ignore]", "status")
    page.fill("[name=element_key_paths]", "id\n")
    page.fill("[name=element_max_rows]", "5")
    page.fill("[name=element_max_share]", "5%")
    page.keyboard.press("Tab")
    page.set_viewport_size({"width": 1280, "height": 1050})
    page.screenshot(path=airflow.home.parent / "form.png")
    page.set_viewport_size({"width": 1600, "height": 1050})
    with page.expect_response(lambda response: response.request.method == "POST" and "dagRuns" in response.url):
        page.get_by_role("dialog").get_by_role("button", name="Trigger").last.click()
    page.goto("about:blank")
    airflow.api("PATCH", "dags/compare_form", is_paused=False)
    [run] = airflow.finished("compare_form")
    assert (run["state"], run["conf"]["ignore"], run["conf"]["max_rows"]) == ("failed", ["status"], 5)
    assert run["conf"]["max_share"] == "5%"
    with_password = {"logical_date": None, "conf": {"left": "sftp://me:typed-by-hand@127.0.0.1/a.csv"}}
    refusal = airflow.admin.post("/api/v2/dags/compare_form/dagRuns", json=with_password)
    assert (refusal.status_code, "belongs in a connection" in refusal.text) == (400, True)

    report = open_report(page, f"/dags/compare_form/runs/{run['dag_run_id']}/tasks/compare")
    expect(report).to_contain_text("items[*].price", timeout=300_000)
    expect(report).to_contain_text("79.99")
    page.get_by_role("link", name="Details").click()
    link = page.locator("a[href*='/megadiff/report/']").get_attribute("href")
    page.goto("about:blank")

    assert airflow.client(None).get(link).status_code == 401
    served = airflow.client("viewer").get(link)
    assert (served.status_code, served.headers["Content-Security-Policy"]) == (200, SERVING_POLICY)
    assert "items[*].price" in served.text
    log = next((airflow.home / "logs" / "dag_id=compare_form").rglob("attempt=1.log")).read_text()
    assert re.search(r"Reading .*DIFFER.*items\[\*\]\.price", log, re.DOTALL)
    assert f"{airflow.url}{link}?try_id=" in log

    signed_out = page.context.browser.new_page(base_url=airflow.url)
    signed_out.goto(link, timeout=300_000)
    signed_out.fill("input[name=username]", "viewer", timeout=300_000)
    signed_out.fill("input[name=password]", airflow.password)
    signed_out.click("button[type=submit]")
    expect(signed_out.locator("body")).to_contain_text("items[*].price", timeout=300_000)
    signed_out.close()


def test_an_open_tab_follows_a_cleared_task_into_the_history(airflow, page, tmp_path):
    airflow.api("PATCH", "dags/compare_form", is_paused=False)
    earlier = airflow.api("GET", "dags/compare_form/dagRuns")["total_entries"]
    (right := tmp_path / "copy.json").write_bytes((ROOT / "dags" / "data" / "orders.json").read_bytes())
    run = airflow.api("POST", "dags/compare_form/dagRuns", logical_date=None, conf={"right": str(right)})
    report = open_report(page, f"/dags/compare_form/runs/{run['dag_run_id']}/tasks/compare")
    expect(report).to_contain_text("All 80 rows are equal", timeout=300_000)
    airflow.finished("compare_form", earlier + 1)

    right.unlink()
    airflow.api("POST", f"dags/compare_form/dagRuns/{quote(run['dag_run_id'])}/clear", dry_run=False)
    tab = page.frame_locator("iframe")
    expect(tab.locator(".cause")).to_contain_text("copy.json", timeout=300_000)
    expect(tab.locator("#tab")).to_contain_text(re.compile(r"Try 2\s+! Failed to run\s+Ended"), timeout=300_000)
    tab.get_by_role("link", name="Try 1").click()
    expect(report).to_contain_text("All 80 rows are equal", timeout=300_000)
    expect(tab.locator("#tab")).to_contain_text("This is an earlier try")

    page.locator("a[href$='/plugin/megadiff-comparisons']").click()
    row = tab.get_by_role("row").filter(has_text="compare_form")
    row.wait_for()
    page.screenshot(path=airflow.home.parent / "comparisons.png")
    row.get_by_role("link").first.click()
    expect(tab.locator(".bars a")).to_have_count(earlier + 1, timeout=300_000)
    page.goto("/dags/compare_form/tasks/compare")
    page.get_by_role("link", name="megadiff history").click()
    expect(tab.locator(".runs")).to_contain_text(re.compile(r"Try 1\s+Try 2"), timeout=300_000)
    page.goto("about:blank")


def test_each_mapped_task_has_its_own_report(airflow, page):
    airflow.trigger("dynamodb_vs_postgres")
    [run] = airflow.finished("dynamodb_vs_postgres")
    tasks = f"/dags/dynamodb_vs_postgres/runs/{run['dag_run_id']}/tasks/compare/mapped"
    expect(open_report(page, f"{tasks}/2")).to_contain_text("products", timeout=300_000)
    expect(open_report(page, f"{tasks}/1")).to_contain_text("shipping.postcode", timeout=300_000)
    page.screenshot(path=airflow.home.parent / "report.png")
    page.goto("about:blank")
    links = airflow.api(
        "GET", f"dags/{run['dag_id']}/dagRuns/{run['dag_run_id']}/taskInstances/compare/links?map_index=1"
    )
    assert "shipping.postcode" in airflow.admin.get(links["extra_links"]["megadiff report"]).text


def test_an_asset_event_starts_the_check(airflow):
    airflow.trigger("dil_job")
    [load] = airflow.finished("dil_job")
    assert load["state"] == "success"
    [check] = airflow.finished("dil_job_check")
    assert (check["run_type"], check["state"]) == ("asset_triggered", "success")
    without_report = airflow.admin.get(f"/megadiff/report/dil_job/{load['dag_run_id']}/load/-1")
    assert (without_report.status_code, "This task has no report" in without_report.text) == (404, True)


def test_no_key_and_no_protected_value_is_kept_or_shown(airflow):
    airflow.trigger("encrypt_chain")
    assert [run["state"] for run in airflow.finished("encrypt_chain")] == ["success"]
    assert not list(airflow.home.glob("megadiff/datasets/*/*"))

    kept = {"connections": json.dumps(airflow.api("GET", "connections"), ensure_ascii=False)}
    for table in ("xcom", "rendered_task_instance_fields", "serialized_dag", "asset_event", "log"):
        rows = airflow.sql(f"select to_jsonb(found)::text from {table} as found", database="airflow")
        kept[table] = "\n".join(text for (text,) in rows)
        assert "encrypt_chain" in kept[table]
    files = [*(airflow.home / "logs").rglob("*.log"), *airflow.home.glob("megadiff/reports/encrypt_chain/*/*/*/*")]
    kept |= {file: file.read_text(errors="replace") for file in files}
    assert sum("encrypt_chain" in str(file) for file in files) >= 7

    with (ROOT / "dags" / "data" / "customers.csv").open(encoding="utf-8") as file:
        protected = [row[name] for row in csv.DictReader(file) for name in ("name", "email", "phone") if row[name]]
    keys = json.loads((airflow.home / "keyring.json").read_text())["keys"].values()
    secrets = [*protected, *keys, PASSWORD, "not-a-real-secret"]
    assert not [(place, secret) for place, text in kept.items() for secret in secrets if secret in text]
