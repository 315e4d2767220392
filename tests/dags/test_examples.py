"""The DAGs in dags/, through `dag.test`, on the sample data."""

import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from airflow_provider_megadiff.hooks import resolve
from airflow_provider_megadiff.spec.files import DatasetSource
from tests.support.airflow import asset_events, database, examples, run_dag
from tests.support.aws import moto_server
from tests.support.datasets import read
from tests.support.docs import ROOT, blocks
from tests.support.postgres import execute, postgres_server

pytestmark = [pytest.mark.xdist_group("airflow"), pytest.mark.usefixtures("work")]


@pytest.fixture(scope="module")
def warehouse(needs_server):
    database()
    with postgres_server() as url, moto_server() as aws:
        for _ in range(2):  # as after a restart of the containers
            subprocess.run([sys.executable, ROOT / "scripts" / "seed.py", "--postgres", url, "--aws", aws], check=True)
        yield url


def rows_at(path):
    return read(DatasetSource(path=path, conn_id="aws"), resolve)[1].to_pylist()


def counts(summary):
    return [summary[name] for name in ("equal", "changed", "left_only", "right_only")]


def test_quickstart():
    outcome = run_dag(examples()["quickstart"])
    assert outcome.state == "success"
    assert (outcome.xcom("prove")["keys"], counts(outcome.xcom("prove"))) == (["id"], [80, 0, 0, 0])
    assert len((ROOT / "dags" / "quickstart.py").read_text().splitlines()) <= 15


def test_the_demo_runs_on_the_seeded_connections(warehouse):
    assert run_dag(examples()["demo"]).state == "success"


def test_encrypt_chain(warehouse, work):
    outcome = run_dag(examples()["encrypt_chain"])
    assert set(outcome.states.values()) == {"success"}
    assert counts(outcome.xcom("compare")) == [40, 0, 0, 0]
    assert {row["email"][:4] for row in rows_at("s3://lake/customers")} == {"md1:"}
    assert not list(work.glob("datasets/*/*"))
    cleared_with_it = examples()["encrypt_chain"].get_task("encrypt").get_upstreams_only_setups_and_teardowns()
    assert {task.task_id for task in cleared_with_it} == {"ingest", "transform", "tag", "cleanup"}


def test_daily_load_in_any_order(warehouse):
    today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    for days_ago in (1, 2):
        assert run_dag(examples()["daily_load"], logical_date=today - timedelta(days_ago)).state == "success"
    latest = execute(
        warehouse,
        "select distinct on (shipment_id) shipment_id, status from shipment_events"
        " where updated_at >= %s and updated_at < %s order by shipment_id, updated_at desc",
        [today - timedelta(3), today - timedelta(1)],
    )
    assert len(latest) > 100
    assert sorted((row["shipment_id"], row["status"]) for row in rows_at("s3://lake/shipments/latest")) == latest


def test_daily_load_never_merges_a_day_that_failed_its_check(warehouse, monkeypatch):
    today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    dag, failed_day = examples()["daily_load"], today - timedelta(11)
    with monkeypatch.context() as patch:
        lost = {"type": "postgres", "conn_id": "warehouse", "query": "select * from shipment_events limit 1"}
        patch.setattr(dag.get_task("reconcile"), "left", lost)
        outcome = run_dag(dag, logical_date=failed_day + timedelta(1))
    assert (outcome.states["load"], outcome.states["reconcile"]) == ("success", "failed")
    assert run_dag(dag, logical_date=today - timedelta(1)).state == "success"
    assert rows_at(f"s3://lake/shipments/unchecked/{failed_day.date()}")
    assert failed_day.date() not in {row["updated_at"].date() for row in rows_at("s3://lake/shipments/latest")}


def test_daily_merge_in_any_order(warehouse):
    today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    outcomes = [run_dag(examples()["daily_merge"], logical_date=today - timedelta(days)) for days in (1, 3, 2)]
    assert [outcome.state for outcome in outcomes] == ["success"] * 3
    assert outcomes[-1].xcom("merge", "summary")["verified"]
    latest = execute(
        warehouse,
        "select distinct on (shipment_id) * from shipment_events"
        " where updated_at >= %s and updated_at < %s order by shipment_id, updated_at desc",
        [today - timedelta(4), today - timedelta(1)],
    )
    assert len(latest) > 150
    assert execute(warehouse, "select * from shipments order by shipment_id") == latest


def test_single_table(warehouse):
    orders = json.loads((ROOT / "dags/data/orders.json").read_bytes(), parse_float=Decimal)
    lines = [
        (order["id"], order["customer"]["id"], number, item["sku"], item["quantity"] * item["price"])
        for order in orders
        for number, item in enumerate(order["items"])
    ]
    outcome = run_dag(examples()["single_table"])
    assert set(outcome.states.values()) == {"success"}
    for table, rows in {"customers": 40, "orders": 80, "order_lines": len(lines)}.items():
        assert counts(outcome.xcom(f"{table}.prove")) == [rows, 0, 0, 0]
    joined = "shop.order_lines join shop.orders using (order_id) join shop.customers using (customer_id)"
    assert (
        execute(warehouse, f"select order_id, customer_id, line_no, sku, amount from {joined} order by 1, 3") == lines
    )


def test_dynamodb_vs_postgres(warehouse):
    outcome = run_dag(examples()["dynamodb_vs_postgres"])
    found = {
        task.rendered_map_index: (task.state, counts(outcome.xcom(name, "summary")))
        for name, task in outcome.tasks.items()
    }
    assert found == {
        "customers": ("success", [40, 0, 0, 0]),
        "orders": ("failed", [66, 12, 2, 1]),
        "products": ("success", [8, 0, 0, 0]),
    }


def test_sign_off(warehouse):
    outcome = run_dag(examples()["sign_off"])
    totals = outcome.xcom("reconcile", "summary")
    assert (outcome.state, totals["failed"], totals["states"]["match"]) == ("failed", {"orders": "differ"}, 2)
    assert totals["rows"]["changed"] == 12


def test_compare_form(warehouse):
    form = {
        "right": '{"type": "postgres", "conn_id": "warehouse", "table": "orders"}',
        "ignore": ["items[*].price", "status"],
        "max_rows": 6,
    }
    outcome = run_dag(examples()["compare_form"], run_conf=form)
    assert (outcome.state, counts(outcome.xcom("compare"))) == ("success", [75, 3, 2, 1])


def test_dil_job_and_its_check(warehouse):
    assert run_dag(examples()["dil_job"]).state == "success"
    assert [(uri, extra["rows_written"]) for uri, extra in asset_events("dil_job")] == [("reviews", 24)]
    assert rows_at("s3://lake/reviews")[0]["sku"] == "TEA-022"
    assert counts(run_dag(examples()["dil_job_check"]).xcom("check")) == [24, 0, 0, 0]


def test_the_manual_quotes_the_examples():
    files = {file.name: file.read_text() for file in (ROOT / "dags").glob("*.py")}
    quoted = [
        next((name for name in files if block in files[name]), block) for block in blocks("docs/airflow.md", "python")
    ]
    assert set(quoted) == files.keys() - {"demo.py"}
