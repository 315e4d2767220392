"""The list of comparisons, a task's history and its tab, from real task runs and from a database full of runs."""

import json
import os
import re
import shutil
from datetime import timedelta
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import boto3
import pytest
from airflow.models.taskinstance import clear_task_instances
from airflow.utils.session import create_session

from airflow_provider_megadiff.operators import CompareOperator
from airflow_provider_megadiff.operators.reporting import RECORD_KEY
from airflow_provider_megadiff.operators.settings import report_location
from airflow_provider_megadiff.ui import folders
from tests.support.airflow import run_dag
from tests.support.docs import ROOT
from tests.support.history import START, add_runs, build_record, open_client, read_text

pytestmark = [pytest.mark.xdist_group("airflow"), pytest.mark.usefixtures("work")]


@pytest.fixture
def get(dag, monkeypatch):
    """Open a page as the user who may read this test's DAG."""
    client = open_client(monkeypatch, dag.dag_id)
    return lambda path: client.get(path if path.startswith("/") else f"/megadiff/{path}")


def make_folder(dag, try_id):
    folder = Path(report_location(dag.dag_id, "run_0", "check", -1, try_id).path)
    folder.mkdir(parents=True)
    return folder


def test_runs_in_s3_are_split_into_new_persisting_and_healed_keys(moto, dag, jsonl, get, monkeypatch):
    boto3.client("s3", endpoint_url=moto).create_bucket(Bucket="history")
    monkeypatch.setenv("AIRFLOW_CONN_WORK", json.dumps({"conn_type": "aws", "extra": {"endpoint_url": moto}}))
    monkeypatch.setenv("AIRFLOW__MEGADIFF__WORK_FOLDER", "s3://history/megadiff")
    monkeypatch.setenv("AIRFLOW__MEGADIFF__WORK_CONN_ID", "work")
    left = jsonl("left", [{"id": key, "v": 0} for key in range(9)])
    CompareOperator(task_id="check", left=left, right=jsonl("right", []), keys="id", max_differing_rows=3)
    for day, wrong in enumerate([{1, 2, 3}, {3, 4, 5, 6}, set()]):
        jsonl("right", [{"id": key, "v": int(key in wrong)} for key in range(9)])
        run_dag(dag, logical_date=START + timedelta(day))

    page = get(f"history/{dag.dag_id}/check")
    assert read_text(page).endswith(
        "2025-01-03 00:00 = Match 0 of 9 0 0 4 Try 1 2025-01-02 00:00 ≠ Differ 4 of 9 3 1 2 Try 1 "
        "2025-01-01 00:00 ≈ Within limits 3 of 9 Cannot tell: no earlier run had been recorded Try 1"
    )
    tab = get(re.findall(r'href="([^"]*/tab/[^"]*)"', page.text)[-1])
    assert "3 of 9 rows differ" in get(re.search(r'<iframe .*src="(.*?)"', tab.text)[1]).text


def test_the_tab_shows_each_try_and_the_cause_of_a_failure(dag, jsonl, get):
    source = jsonl("<b>in", [{"id": 1}])

    def lose_the_source(context, summary):
        Path(source).unlink()
        raise OSError

    options = {"post_execute": lose_the_source, "retries": 1, "retry_delay": timedelta(0)}
    CompareOperator(task_id="check", left=source, right=source, **options)
    outcome = run_dag(dag)
    task = f"{dag.dag_id}/{outcome.run.run_id}/check/-1"

    tab, state = get(f"tab/{task}"), get(f"state/{task}").text
    assert re.search(r"Try 2 ! Failed to run Ended 20.* = Try 1 ! Try 2 .* failed to run .*/<b>in", read_text(tab))
    assert ("<b>in" in tab.text, f'data-state="{state}"' in tab.text) == (False, True)
    assert "<b>in" not in json.dumps(outcome.xcom("check", RECORD_KEY))
    first = re.search(r'href="([^"]*try_id[^"]*)"', tab.text)[1]
    assert re.search(r"Try 1 = Match .*This is an earlier try", read_text(get(first)))
    assert "The one row is equal" in get(first.replace("/tab/", "/report/")).text

    with create_session() as session:
        clear_task_instances([session.merge(outcome.tasks["check"])], session)
    assert get(f"state/{task}").text != state
    assert re.search(r"Try 3 · Waiting .* The task is waiting to run", read_text(get(f"tab/{task}")))


def test_retention_is_off_until_it_is_set_and_spares_the_counts(dag, jsonl, get, work, monkeypatch):
    CompareOperator(task_id="check", left=jsonl("a", [{"id": 1}]), right=jsonl("b", [{"id": 2}]), keys="id")
    first = run_dag(dag, logical_date=START)
    [folder] = work.glob("reports/*/*/*/*")
    for file in folder.iterdir():
        os.utime(file, (0, 0))
    run_dag(dag, logical_date=START + timedelta(1))
    assert (folder / "report.html").exists()

    monkeypatch.setenv("AIRFLOW__MEGADIFF__REPORT_RETENTION_DAYS", "30")
    run_dag(dag, logical_date=START + timedelta(2))
    assert sorted(file.name for file in folder.iterdir()) == ["record.json", "summary.json"]
    assert len(list(work.rglob("report.html"))) == 2
    tab = read_text(get(f"tab/{dag.dag_id}/{first.run.run_id}/check/-1"))
    assert "The report has been removed 2 of 2 rows differ" in tab
    assert read_text(get(f"history/{dag.dag_id}/check")).count("≠ Differ 2 of 2 0 2 0") == 2


@pytest.mark.parametrize(
    ("state", "operator", "sentence"),
    [
        ("success", "BashOperator", "Only comparisons, reconciliations and repairs have one"),
        ("queued", "CompareOperator", "The task is waiting to run"),
        ("running", "CompareOperator", "The comparison is running"),
        ("upstream_failed", "CompareOperator", "The task did not run"),
        ("failed", "CompareOperator", "It left neither a report nor a cause"),
    ],
)
def test_a_task_without_a_report_gets_a_plain_sentence(dag, get, state, operator, sentence):
    add_runs(dag.dag_id, "check", [None], state=state, operator=operator)
    text = read_text(get(f"tab/{dag.dag_id}/run_0/check/{{MAP_INDEX}}"))
    assert (sentence in text, "work_folder" in text) == (True, False)


def test_a_report_of_the_first_release_opens_and_is_in_the_history(dag, get):
    folder = make_folder(dag, *add_runs(dag.dag_id, "check", [None]))
    shutil.copy(ROOT / "tests" / "fixtures" / "format-1" / "difference" / "summary.json", folder)
    (folder / "report.html").write_text("as it was")
    assert get(f"report/{dag.dag_id}/run_0/check/-1").text == "as it was"
    assert all("≠ Differ" in read_text(get(page)) for page in ("", f"history/{dag.dag_id}/check"))

    (folder / "record.json").write_text('{"format": 2}')
    assert "a later megadiff wrote it" in read_text(get(f"history/{dag.dag_id}/check"))


def test_a_reconciliations_report_leads_to_its_tables(dag, get):
    record = {"result": {"kind": "reconciliation", "outcome": "differ", "headline": "1 of 2 tables differs"}}
    folder = make_folder(dag, *add_runs(dag.dag_id, "check", [record]))
    (folder / "tables" / "orders").mkdir(parents=True)
    for name in ("summary.json", "report.html", "tables/orders/report.html"):
        (folder / name).write_text(name)
    index = get(f"report/{dag.dag_id}/run_0/check/-1")
    assert get(index.url.join("tables/orders/report.html").path).text == "tables/orders/report.html"
    assert get(index.url.join("tables/other/report.html").path).status_code == 404
    assert "check reconciliation" in read_text(get(""))


def test_a_year_of_hourly_runs_needs_no_file_and_hides_no_failure(dag, get, monkeypatch):
    records = [build_record("match")] * 8760
    records[100] = build_record("differ", 1234)
    add_runs(dag.dag_id, "check", records)
    monkeypatch.setattr(folders, "locate", None)
    page = get(f"history/{dag.dag_id}/check")
    assert len(page.content) < 150_000
    worst = re.search(r'href="([^"]*)"\s+title="[^"]*1,234 differing rows', page.text)[1]
    assert "2025-01-05 04:00 ≠ Differ 1,234 of 50,000" in read_text(get(worst.replace("&amp;", "&")))
    assert "= Match All 50,000 rows are equal 2025-12-31 23:00" in read_text(get(""))


def test_a_mapped_task_lists_its_indexes_with_failures_first(dag, get):
    for index, (label, outcome) in enumerate([("good", "match"), ("<script>bad", "differ")]):
        add_runs(dag.dag_id, "check", [build_record(outcome, index)], map_index=index, label=label)
    assert re.findall(r"check \[(.*?)]", read_text(get(f"history/{dag.dag_id}/check"))) == ["<script>bad", "good"]
    assert "<script>bad" not in get(f"history/{dag.dag_id}/check?map_index=1").text


def test_every_page_keeps_to_the_dags_permissions(dag, get, monkeypatch):
    [try_id] = add_runs("not_mine", "check", [build_record("differ", 7)])
    add_runs(dag.dag_id, "check", [build_record("match")])
    assert (dag.dag_id in get("").text, "not_mine" in get("").text) == (True, False)
    pages = [f"{page}/not_mine/run_0/check/-1" for page in ("tab", "state", "report")]
    pages += ["history/not_mine/check", *(f"tries/not_mine/{try_id}/{path}report.html" for path in ("", "tables/a/"))]
    assert {get(page).status_code for page in pages} == {403}
    assert "no such task instance" in get(f"tries/{dag.dag_id}/{try_id}/report.html").text

    for page in ("", *pages, "history/not_mine/check?page=2"):
        response = open_client(monkeypatch, None).get(f"/megadiff/{page}", follow_redirects=False)
        login = urlsplit(response.headers["Location"])
        assert (login.path, parse_qs(login.query)) == ("/api/v2/auth/login", {"next": [f"/megadiff/{page}"]})
