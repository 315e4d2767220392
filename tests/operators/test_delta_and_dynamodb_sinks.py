"""Operators that load a Delta or a DynamoDB table."""

import pytest
from airflow.providers.openlineage.extractors.base import DefaultExtractor

from airflow_provider_megadiff import DeltaSink
from airflow_provider_megadiff.operators import CompactOperator, CompareOperator, IngestOperator
from tests.support.airflow import asset_events, run_dag
from tests.support.dynamodb import create_table

pytestmark = [pytest.mark.xdist_group("airflow"), pytest.mark.usefixtures("work")]


def test_loads_give_sources_asset_events_and_lineage(dag, jsonl, tmp_path, moto, name):
    outputs = []

    def extract(context):
        outputs.extend(DefaultExtractor(context["task"]).extract_on_complete(context["ti"]).outputs)

    source, lake, table = jsonl("in", [{"id": 1}, {"id": 2}]), str(tmp_path / "lake"), create_table(moto, name, [])
    steps = [{"type": "tag", "primary_key": "id"}]
    first = IngestOperator(
        task_id="lake", source=source, steps=steps, sink=DeltaSink(path=lake), on_success_callback=extract
    )
    second = CompactOperator(task_id="items", sources=[first.output], sink=table, on_success_callback=extract)
    CompareOperator(task_id="prove", left=source, right=second.output, keys="id")
    outcome = run_dag(dag)

    assert outcome.state == "success"
    assert (outcome.xcom("lake"), outcome.xcom("items")) == ({"type": "delta", "path": lake}, table)
    assert [(uri, extra["verification"]) for uri, extra in asset_events(dag.dag_id)] == [
        (lake, "before_commit"),
        (f"dynamodb://us-east-1/{name}", "after_write"),
    ]
    assert [(own.namespace, own.name) for own in outputs] == [("file", lake), ("dynamodb://us-east-1", name)]
