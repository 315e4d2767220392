"""An operator does not empty a dataset unless its sink allows it."""

import pytest

from airflow_provider_megadiff import ingest
from airflow_provider_megadiff.operators import IngestOperator
from tests.support.airflow import run_dag
from tests.support.ingest import rows_of

pytestmark = [pytest.mark.xdist_group("airflow"), pytest.mark.usefixtures("work")]


def test_a_sink_argument_allows_it_for_a_job_file(dag, jsonl, tmp_path):
    (tmp_path / "empty.json").write_text("[]")
    for name, sink in {"kept": None, "emptied": {"allow_empty": True}}.items():
        ingest(source=jsonl("in", [{"id": 1}]), sink={"type": "jsonl", "path": tmp_path / name})
        job = tmp_path / f"{name}.yaml"
        job.write_text(f"source: empty.json\nsink: {{type: jsonl, path: {name}}}")
        IngestOperator(task_id=name, job=str(job), sink=sink)
    tasks = run_dag(dag).tasks
    assert (tasks["kept"].state, rows_of(tmp_path / "kept")) == ("failed", [{"id": 1}])
    assert (tasks["emptied"].state, rows_of(tmp_path / "emptied")) == ("success", [])
