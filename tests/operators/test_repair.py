"""What a repair's task leaves for the Airflow UI and for OpenLineage."""

import pytest
from airflow.providers.openlineage.extractors.base import DefaultExtractor

from airflow_provider_megadiff.operators import RepairOperator
from airflow_provider_megadiff.ui import pages
from airflow_provider_megadiff.ui.folders import WorkFolder
from airflow_provider_megadiff.ui.tries import list_current_tries
from tests.support.airflow import run_dag
from tests.support.postgres import execute

pytestmark = [pytest.mark.xdist_group("airflow"), pytest.mark.usefixtures("work")]


def test_a_repair_has_a_report_a_history_and_an_output(dag, jsonl, postgres, name, monkeypatch):
    execute(
        postgres, f"create table {name} (id text primary key, v varchar(6)); insert into {name} values ('a', 'old')"
    )
    monkeypatch.setenv("AIRFLOW_CONN_COPY", postgres)
    rows = [{"id": "a", "v": "s3cret"}, {"id": "<img src=x>", "v": "far too long"}]
    sides = {"left": jsonl("left", rows), "right": {"type": "postgres", "conn_id": "copy", "table": name}}
    outputs = {}

    def extract(context):
        outputs[context["ti"].task_id] = DefaultExtractor(context["task"]).extract_on_failure(context["ti"]).outputs

    options = {"fail_on_remaining": False, "on_success_callback": extract}
    RepairOperator(task_id="dry", **sides, **options) >> RepairOperator(task_id="real", apply=True, **sides, **options)
    RepairOperator(task_id="refused", keys="nothing", **sides)
    assert run_dag(dag).states == {"dry": "success", "real": "success", "refused": "failed"}

    [dry], [real], [refused] = (list_current_tries(dag.dag_id, task) for task in ("dry", "real", "refused"))
    assert "<iframe" in pages.render_tab([real], real)
    assert "nothing" in pages.render_tab([refused], refused)
    assert "Dry run: would insert 0, update 1" in pages.render_history([dry], 1)
    assert (real.status, real.result.differing_rows, real.result.rows) == ("differ", 2, 2)
    report = WorkFolder().read_report(real, None).decode()
    assert [text in report for text in ("updated 1 and", "&lt;img", "<img", "s3cret")] == [True, True, False, False]
    assert outputs["dry"] == []
    assert outputs["real"][0].outputFacets["outputStatistics"].rowCount == 1
