"""The examples in the page on reconciling."""

import shlex
from pathlib import Path

import pytest

from airflow_provider_megadiff import ReconcileJob
from airflow_provider_megadiff.spec.reconcile_summary import ReconcileSummary, TableResult
from tests.support.cli import run_command
from tests.support.docs import ROOT, blocks
from tests.support.reconcile import make_shops

PAGE = "docs/reconciling.md"
STOCK = "DROP TABLE unused; CREATE TABLE {} ({} INTEGER PRIMARY KEY, updated_at TEXT); INSERT INTO {} VALUES (1, '{}');"


@pytest.fixture(autouse=True)
def shops(tmp_path, monkeypatch):
    right = STOCK.format("stock", "id", "stock", "today") + "UPDATE orders SET total = 11 WHERE id = 1"
    make_shops(tmp_path, STOCK.format("inventory", "inventory_id", "inventory", "yesterday"), right)
    monkeypatch.chdir(tmp_path)


def test_the_command_prints_what_the_page_shows():
    ((command, *shown),) = map(str.splitlines, blocks(PAGE, "console"))
    done = run_command(*shlex.split(command)[2:])
    assert done.returncode == 1
    assert [line for line in shown if line not in [*done.stdout.splitlines(), "..."]] == []


def test_the_job_matches_and_leaves_the_files_that_the_page_shows():
    Path("signoff.yaml").write_text(*blocks(PAGE, "yaml"))
    assert run_command("reconcile", "--job", "signoff.yaml").stdout.startswith("MATCH  All 4 tables match")
    assert Path("signoff/tables/orders/checkpoint.json").exists()
    assert run_command("compare", "--job", "signoff/tables/orders/job.yaml").returncode == 0


def test_python_runs():
    exec(*blocks(PAGE, "python"), {})


@pytest.mark.parametrize("model", [ReconcileJob, ReconcileSummary, TableResult])
def test_every_setting_and_field_is_described(model):
    text = (ROOT / PAGE).read_text()
    assert [name for name in model.model_fields if f"`{name}`" not in text] == []
