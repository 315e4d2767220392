import json
from datetime import UTC, datetime, timedelta

import pytest

from airflow_provider_megadiff import JobError, TransientError
from airflow_provider_megadiff.jobs.reconcile import tables
from airflow_provider_megadiff.operators import ReconcileOperator
from airflow_provider_megadiff.operators.reconcile import build_totals
from airflow_provider_megadiff.spec.reconcile_summary import ReconcileSummary, TableResult
from tests.support.airflow import run_dag
from tests.support.reconcile import make_shops

pytestmark = pytest.mark.xdist_group("airflow")


def test_only_reports_are_kept_and_an_error_always_fails_the_task(dag, work, tmp_path):
    left, right = make_shops(tmp_path, right="DELETE FROM orders WHERE id = 1")
    settings = {"left": left, "right": right, "fail_on_difference": "{{ false }}"}
    ReconcileOperator(task_id="differs", **settings)
    ReconcileOperator(task_id="broken", tables={"log": {"keys": "nothing"}}, retries=1, **settings)
    outcome = run_dag(dag)
    assert (outcome.states, outcome.tasks["broken"].try_number) == ({"differs": "success", "broken": "failed"}, 1)
    totals = outcome.xcom("differs")
    assert (totals["failed"], totals["states"]["match"], totals["rows"]["left_only"]) == ({"orders": "differ"}, 3, 1)
    assert outcome.xcom("broken", "summary")["failed"] == {"log": "error", "orders": "differ"}
    assert len(list(work.glob("reports/*/*/differs/*/tables/*/report.html"))) == 4
    assert not list(work.rglob("*.parquet"))


def test_a_retry_resumes_after_a_transient_error(dag, work, tmp_path, monkeypatch):
    compare_in, compared = tables.compare_in, []

    def lose_the_connection_once(session, job, **options):
        compared.append(job.left.table)
        if job.left.table == "orders" and compared.count("orders") == 1:
            raise TransientError("The connection was lost.")
        return compare_in(session, job, **options)

    monkeypatch.setattr(tables, "compare_in", lose_the_connection_once)
    left, right = make_shops(tmp_path)
    options = {"retries": 1, "retry_delay": timedelta(0)}
    ReconcileOperator(task_id="reconcile", left=left, right=right, out=str(tmp_path / "out"), resume=True, **options)
    outcome = run_dag(dag)
    assert (outcome.state, sorted(compared)) == ("success", ["customers", "log", "orders", "orders", "unused"])
    assert len(list(work.glob(f"reports/*/*/reconcile/{outcome.tasks['reconcile'].id}/tables/*/report.html"))) == 4


def test_a_password_in_the_side_of_one_table_is_refused():
    sides = {"task_id": "sign_off", "left": "old", "right": "new"}
    ReconcileOperator(**sides, tables={"users": {"left": {"rename": {"password": "password_hash"}}}})
    with pytest.raises(JobError, match="holds a password"):
        ReconcileOperator(**sides, tables={"users": {"left": {"user": "ann", "password": "s3cret"}}})


@pytest.mark.parametrize("url", ["postgresql://ann:s3cret@db/shop", "jdbc:sqlserver://db;password=s3cret"])
def test_a_password_in_a_side_is_refused(url):
    with pytest.raises(JobError, match="holds a password"):
        ReconcileOperator(task_id="reconcile", left=url)


def test_the_xcom_stays_small_with_many_tables():
    times = dict.fromkeys(("started_at", "finished_at"), datetime.now(UTC))
    lost = [TableResult(name=f"a_table_with_a_long_name_{number}", state="left_only") for number in range(2000)]
    summary = ReconcileSummary(verdict="differ", passed=False, left="a", right="b", version="1", tables=lost, **times)
    totals = build_totals(summary)
    assert (totals["states"]["left_only"], len(json.dumps(totals)) < 4000) == (2000, True)
