"""What people type in the form, and runs that are triggered too early or without a date."""

import pytest
from airflow.sdk import Asset
from jsonschema import Draft202012Validator

from airflow_provider_megadiff.operators import CompareOperator
from tests.support.airflow import examples, run_dag

pytestmark = [pytest.mark.xdist_group("airflow"), pytest.mark.usefixtures("work")]


def test_the_form_takes_a_percentage_and_blank_lines():
    outcome = run_dag(examples()["compare_form"], run_conf={"key_paths": ["id", " ", ""], "max_share": "5%"})
    summary = outcome.xcom("compare", "summary")
    assert (outcome.state, summary["keys"], summary["max_differing_share"]) == ("failed", ["id"], 0.05)


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("max_share", ["5%", "0.5 %", "100%", "0.05", 0.05, "0", None], ["5", 5, "1", 1, "0,05", "101%", "five"]),
        (
            "left",
            ["s3://lake/a@b.csv", "secrets/tokens.csv", '{"type": "postgres", "conn_id": "a", "table": "tokens"}'],
            ["sftp://me:p/w@host/a.csv", '{"url": "postgresql://me:pw@host/db"}', '{"password": "pw"}', "a?Token=1"],
        ),
    ],
)
def test_the_form_refuses_doubtful_shares_and_passwords(name, good, bad):
    schema = examples()["compare_form"].params.get_param(name).schema
    assert [value for value in good + bad if Draft202012Validator(schema).is_valid(value)] == good


def test_every_example_has_a_description_and_a_tag():
    assert [name for name, dag in examples().items() if not (dag.description and dag.tags)] == []


@pytest.mark.parametrize(
    ("template", "cure"),
    [
        ("{{ data_interval_start | ds }}", "Trigger the DAG with a logical date"),
        ("{{ inlet_events[inlets[0]][-1].extra.path }}", "First run the DAG that updates the asset"),
    ],
)
def test_a_run_that_lacks_its_date_or_its_asset_event_fails_once_with_the_cure(dag, work, template, cure):
    CompareOperator(task_id="check", left=template, right="b.csv", inlets=[Asset("never_updated")], retries=2)
    outcome = run_dag(dag)
    assert (outcome.state, outcome.tasks["check"].try_number) == ("failed", 1)
    assert cure in next(work.rglob("cause.txt")).read_text()
