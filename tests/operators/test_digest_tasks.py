"""`method: digest` through the operators."""

import pytest

from airflow_provider_megadiff.operators import CompareOperator, RepairOperator
from airflow_provider_megadiff.ui import pages
from airflow_provider_megadiff.ui.folders import WorkFolder
from airflow_provider_megadiff.ui.tries import list_current_tries
from tests.support.airflow import run_dag
from tests.support.postgres import execute

pytestmark = [pytest.mark.xdist_group("airflow"), pytest.mark.usefixtures("work")]


def test_tasks_find_and_repair_a_difference_by_digests(dag, postgres, name, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_COPY", postgres)
    settings = {"method": "digest", "keys": "id"}
    for side, changed in (("left", 0), ("right", 7)):
        table = f"{name}_{side}"
        execute(postgres, f"CREATE TABLE {table} AS SELECT id, id = {changed} AS flag FROM generate_series(1, 500) id")
        settings[side] = {"type": "postgres", "conn_id": "copy", "table": table}
    before = CompareOperator(task_id="before", fail_on_difference=False, **settings)
    before >> RepairOperator(task_id="repair", apply=True, **settings) >> CompareOperator(task_id="after", **settings)
    assert run_dag(dag).states == {"before": "success", "repair": "success", "after": "success"}

    [found], [repaired], [proved] = (list_current_tries(dag.dag_id, task) for task in ("before", "repair", "after"))
    assert [(own.result.rows, own.result.differing_rows) for own in (found, proved)] == [(500, 1), (500, 0)]
    assert (repaired.result.rows, repaired.result.changed) == (500, 1)
    assert b"digests disagreed in 1 of" in WorkFolder().read_report(found, None)
    assert "500" in pages.render_history([found], 1)
