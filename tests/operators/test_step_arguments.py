"""Templates in expressions stay values, and a step may be a plain function."""

from airflow.serialization.serialized_objects import DagSerialization

from airflow_provider_megadiff import FilterStep, JsonSource, PythonStep
from airflow_provider_megadiff.operators import CompareOperator, IngestOperator
from tests.support.airflow import run_dag
from tests.support.ingest import rows_of

AWKWARD = "x' or 'a' = 'a"


def test_templates_and_functions(dag, work, jsonl):
    def rename(batch):
        return batch.rename_columns(["w"])

    dag.params["v"] = AWKWARD
    path = jsonl("rows", [{"v": AWKWARD}, {"v": "other"}])
    steps = [FilterStep(where="v = '{{ params['v'] }}'"), rename]
    load = IngestOperator(task_id="load", source=path, steps=steps)
    left = JsonSource(path=path, steps=[steps[0], PythonStep(function=rename)])
    CompareOperator(task_id="check", left=left, right=load.output)
    IngestOperator.partial(task_id="mapped", source=path).expand(
        steps=[[{"type": "filter", "where": "v = {{ params.v }}"}]]
    )
    # An address in the stored DAG would make a new version of it each time that the file is parsed.
    assert " at 0x" not in str([load.steps, dag.get_task("check").left, DagSerialization.to_dict(dag)])
    outcome = run_dag(dag)
    assert outcome.state == "success"
    assert rows_of(outcome.xcom("load")) == [{"w": AWKWARD}]
    assert rows_of(outcome.xcom("mapped[0]")) == [{"v": AWKWARD}]
