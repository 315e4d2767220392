"""Operators that load a table."""

import json
from urllib.parse import urlsplit

import pytest
from airflow.providers.openlineage.extractors.base import DefaultExtractor

from airflow_provider_megadiff.operators import CompareOperator, IngestOperator
from airflow_provider_megadiff.operators.arguments import ArgumentError
from tests.support.airflow import asset_events, run_dag
from tests.support.postgres import PASSWORD

pytestmark = [pytest.mark.xdist_group("airflow"), pytest.mark.usefixtures("work")]


@pytest.fixture
def sink(warehouse, postgres, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", postgres)
    return {"type": "postgres", "conn_id": "warehouse", "table": f"{warehouse.schema}.t", "mode": "replace"}


def test_a_load_gives_a_source_an_asset_event_and_lineage(dag, jsonl, sink, warehouse, postgres):
    outputs = []

    def extract(context):
        outputs.extend(DefaultExtractor(context["task"]).extract_on_complete(context["ti"]).outputs)

    source = jsonl("in", [{"id": 1}, {"id": 2}])
    load = IngestOperator(task_id="load", source=source, sink=sink, on_success_callback=extract)
    CompareOperator(task_id="prove", left=source, right=load.output, keys="id")
    outcome = run_dag(dag)

    assert outcome.state == "success"
    assert outcome.xcom("load") == {"type": "postgres", "conn_id": "warehouse", "table": sink["table"]}
    server = f"postgres://127.0.0.1:{urlsplit(postgres).port}"
    [(uri, extra)] = asset_events(dag.dag_id)
    assert (uri, extra["rows_written"], extra["verified"]) == (f"{server}/postgres/{warehouse.schema}/t", 2, True)
    assert [(output.namespace, output.name) for output in outputs] == [(server, f"postgres.{sink['table']}")]
    assert PASSWORD not in json.dumps([extra, outcome.xcom("load", "summary")])


def test_a_password_in_the_sink_is_refused(dag):
    with pytest.raises(ArgumentError, match="this holds a password"):
        IngestOperator(task_id="load", source="a.csv", sink={"type": "postgres", "url": "postgresql://a:b@c/d"})


def test_mapped_tasks_may_replace_a_window_each_but_not_all_the_whole_table(dag, jsonl, sink, warehouse):
    path = jsonl("in", [{"at": "2024-05-01"}, {"at": "2024-05-02"}])
    days = [
        {"path": path, "window": {"field": "at", "start": f"2024-05-0{day}", "end": f"2024-05-0{day + 1}"}}
        for day in (1, 2)
    ]
    IngestOperator.partial(task_id="days", sink=sink).expand(source=days)
    IngestOperator.partial(task_id="whole", sink=sink | {"table": f"{warehouse.schema}.u"}).expand(source=[path, path])
    outcome = run_dag(dag)

    assert warehouse.rows() == [("2024-05-01",), ("2024-05-02",)]
    assert sorted(outcome.tasks[f"whole[{index}]"].state for index in (0, 1)) == ["failed", "success"]
