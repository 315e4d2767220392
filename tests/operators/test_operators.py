"""The operators, run by Airflow's own task runner."""

import json
import os
import signal
import stat
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from airflow.sdk import DAG, Asset, ObjectStoragePath, task, task_group

from airflow_provider_megadiff.errors import TransientError
from airflow_provider_megadiff.monitor import current_monitor
from airflow_provider_megadiff.operators import (
    CleanupOperator,
    CompactOperator,
    CompareOperator,
    IngestOperator,
    TagOperator,
    ValidateOperator,
)
from airflow_provider_megadiff.spec.files import JsonSource
from airflow_provider_megadiff.spec.sinks import ParquetSink
from airflow_provider_megadiff.spec.steps import TagStep
from tests.support.airflow import asset_events, register, run_dag

pytestmark = [pytest.mark.xdist_group("airflow"), pytest.mark.usefixtures("work")]

ROWS = [{"id": 1, "v": "a"}, {"id": 2, "v": "b"}]
RETRIES = {"retries": 1, "retry_delay": timedelta(0)}


def rows_in(folder):
    rows = [row for part in Path(folder).glob("*.parquet") for row in pq.read_table(part).to_pylist()]
    return sorted(rows, key=lambda row: row["id"])


def keeping(errors):
    def keep(context):
        errors.append(context["exception"])

    return {"on_failure_callback": keep, "on_retry_callback": keep}


def test_specs_are_rendered_and_outputs_chain(dag, jsonl, tmp_path, work):
    jsonl("in", ROWS)
    dag.params["name"] = "in"
    load = IngestOperator(
        task_id="load",
        source=JsonSource(path=f"{tmp_path}/{{{{ params.name }}}}.jsonl"),
        steps=[TagStep(primary_key="id")],
    )
    sink = ParquetSink(path=f"{tmp_path}/out-{{{{ params.name }}}}")
    ValidateOperator(task_id="check", source=load.output, sink=sink, min_rows="{{ 1 + 1 }}")
    outcome = run_dag(dag)

    folder = work / "datasets" / dag.dag_id / outcome.run.run_id / "load"
    assert outcome.xcom("load") == {"type": "dataset", "path": str(folder)}
    assert not folder.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)
    assert rows_in(tmp_path / "out-in") == ROWS
    counts = {"format": 1, "rows_read": 2, "rows_rejected": 0, "rows_written": 2, "path": str(tmp_path / "out-in")}
    counts |= {"rows_superseded": 0, "verified": False}
    counts["skipped"] = {}
    assert outcome.xcom("check", "summary") == counts
    assert asset_events(dag.dag_id) == [(str(tmp_path / "out-in"), counts)]


def test_a_sink_starts_the_dags_that_are_scheduled_on_its_path(dag, jsonl, tmp_path):
    from airflow.models.asset import AssetDagRunQueue
    from airflow.utils.session import create_session
    from sqlalchemy import select

    folder = str(tmp_path / "Aufträge")
    consumer = DAG("consumer", schedule=[Asset(f"{tmp_path}/Auftr%C3%A4ge")], is_paused_upon_creation=False)
    register(consumer)
    IngestOperator(task_id="load", source=jsonl("in", ROWS), sink={"type": "parquet", "path": folder})
    assert run_dag(dag).state == "success"
    with create_session() as session:
        assert "consumer" in session.scalars(select(AssetDagRunQueue.target_dag_id)).all()


def test_a_subclass_may_have_templated_arguments_of_its_own(dag, jsonl):
    class NotedTagOperator(TagOperator):
        template_fields = (*TagOperator.template_fields, "note")
        note = "{{ run_id }}"

    NotedTagOperator(task_id="tag", source=jsonl("in", ROWS), primary_key="id")
    assert run_dag(dag).state == "success"


def test_mapped_outputs_are_compacted(dag, jsonl, tmp_path):
    days = [[{"id": 1, "at": 1}, {"id": 2, "at": 5}], [{"id": 1, "at": 2}, {"id": 2, "at": 4}]]
    sources = [JsonSource(path=jsonl(f"day{number}", rows)) for number, rows in enumerate(days)]
    tag = TagOperator.partial(task_id="tag", primary_key="id", delta="at").expand(source=sources)
    sink = {"type": "parquet", "path": str(tmp_path / "latest")}
    CompactOperator(task_id="compact", sources=tag.output, sink=sink, outlets=[Asset("latest")])
    outcome = run_dag(dag)

    assert outcome.state == "success"
    assert outcome.xcom("tag[0]") != outcome.xcom("tag[1]")
    assert rows_in(tmp_path / "latest") == [{"id": 1, "at": 2}, {"id": 2, "at": 5}]
    assert [(uri, extra["rows_read"], extra["rows_written"]) for uri, extra in asset_events(dag.dag_id)] == [
        ("latest", 4, 2)
    ]


def test_mapped_sinks_work_and_values_from_xcom_stay_text(dag, jsonl, tmp_path):
    folder = str(tmp_path / "{{ 6 * 7 }}")

    @task
    def sinks():
        return [{"type": "parquet", "path": folder}]

    IngestOperator.partial(task_id="load", source=jsonl("in", ROWS)).expand(sink=sinks())
    assert run_dag(dag).state == "success"
    assert rows_in(folder) == ROWS


def test_mapped_tasks_cannot_replace_each_others_output(dag, jsonl, tmp_path):
    errors, sources = [], [jsonl("a", ROWS[:1]), jsonl("b", ROWS[1:])]
    sink, options = {"type": "parquet", "path": f"{tmp_path}/{{{{ dag.dag_id }}}}"}, RETRIES | keeping(errors)
    IngestOperator.partial(task_id="load", sink=sink, **options).expand(source=sources)
    CompareOperator.partial(task_id="compare", left=sources[0], out=str(tmp_path / "out"), **options).expand(
        right=[sources[0]] * 2
    )
    outcome = run_dag(dag)

    for name in ("load", "compare"):
        assert sorted(outcome.states[f"{name}[{index}]"] for index in range(2)) == ["failed", "success"]
    assert ["also writes to" in str(error) for error in errors] == [True, True]
    assert rows_in(tmp_path / dag.dag_id) == [ROWS[outcome.states["load[1]"] == "success"]]


def test_mapped_tasks_may_swap_their_sinks_after_a_clear(dag, jsonl, tmp_path):
    """Until a cleared task starts again, it still has the XComs of its last try."""
    load = IngestOperator.partial(task_id="load", source=jsonl("in", ROWS)).expand(
        sink=[{"type": "parquet", "path": str(tmp_path / name)} for name in "ab"]
    )

    @task
    def earlier_try(dag_run):
        from airflow.models.xcom import XComModel

        for index, name in enumerate("ba"):
            claim = {"map_index": index, "places": [[str(tmp_path / name), None]]}
            instance = {"dag_id": dag.dag_id, "task_id": "load", "run_id": dag_run.run_id, "map_index": index}
            XComModel.set("writes", claim, serialize=False, **instance)

    earlier_try() >> load
    assert run_dag(dag).state == "success"


def test_an_output_that_never_came_is_not_taken_for_an_argument_left_out(dag, jsonl, tmp_path):
    errors, source = [], jsonl("in", ROWS)
    (tmp_path / "job.json").write_text(json.dumps({"left": source, "right": source}))
    load = IngestOperator(task_id="load", source=jsonl("other", ROWS[:1]), do_xcom_push=False)
    CompareOperator(task_id="compare", job=str(tmp_path / "job.json"), right=load.output, **RETRIES, **keeping(errors))
    assert run_dag(dag).states["compare"] == "failed"
    assert [str(error).partition(".")[0] for error in errors] == ["right: the task 'load' gave no value"]


def test_a_bare_path_keeps_what_the_job_file_protects(dag, jsonl, tmp_path, work):
    sides = {
        "left": {"path": "old.jsonl", "protect": ["v"]},
        "right": {"type": "postgres", "conn_id": "old", "table": "old", "rename": {"w": "v"}},
    }
    (tmp_path / "job.json").write_text(json.dumps(sides | {"keys": ["id"]}))
    left, right = jsonl("left", [{"id": 1, "v": "hidden-1"}]), jsonl("right", [{"id": 1, "w": "hidden-2"}])
    CompareOperator(task_id="compare", job=str(tmp_path / "job.json"), left=left, right=right)
    summary = run_dag(dag).xcom("compare", "summary")
    assert "hidden-" not in next(work.rglob("report.html")).read_text()
    assert summary["column_changes"] == {"v": 1}


def test_a_job_file_may_leave_its_sources_to_the_task_and_an_output_takes_settings(dag, jsonl, tmp_path):
    (tmp_path / "steps.yaml").write_text("steps: [{type: tag, primary_key: id}]")
    (tmp_path / "rules.yaml").write_text("rules: [{path: w, ignore_case: true}]")
    sink = {"type": "parquet", "path": str(tmp_path / "out")}
    load = IngestOperator(task_id="load", job=str(tmp_path / "steps.yaml"), source=jsonl("in", ROWS), sink=sink)
    left, right = jsonl("left", [{"id": 1, "w": "A"}, {"id": 2, "w": "B"}]), {"path": load.output, "rename": {"v": "w"}}
    CompareOperator(task_id="compare", job=str(tmp_path / "rules.yaml"), left=left, right=right)
    summary = run_dag(dag).xcom("compare")
    assert (summary["keys"], summary["equal"]) == (["id"], 2)


def test_a_password_that_arrives_at_run_time_is_not_stored_or_retried(dag, monkeypatch):
    from airflow.models.renderedtifields import RenderedTaskInstanceFields

    monkeypatch.setenv("AIRFLOW_VAR_SHOP", url := "postgresql://ann:hunter22@127.0.0.1/shop")

    @task
    def sources():
        return [{"type": "postgres", "url": url, "table": "t"}]

    IngestOperator(task_id="plain", source={"type": "postgres", "url": "{{ var.value.shop }}", "table": "t"}, **RETRIES)
    IngestOperator.partial(task_id="mapped", **RETRIES).expand(source=sources())
    outcome = run_dag(dag)
    for name in ("plain", "mapped[0]"):
        assert (outcome.states[name], outcome.tasks[name].try_number) == ("failed", 1)
        assert "hunter22" not in str(RenderedTaskInstanceFields.get_templated_fields(outcome.tasks[name]))


def test_a_difference_fails_once_and_keeps_its_evidence(dag, jsonl, tmp_path, work):
    errors = []
    sides = {"left": jsonl("left", ROWS), "right": jsonl("right", [ROWS[0], {"id": 2, "v": "c"}]), "keys": "id"}
    CompareOperator(task_id="strict", **sides, **RETRIES, **keeping(errors), out=str(tmp_path / "out"))
    CompareOperator(task_id="within_limit", **sides, max_differing_rows="{{ 1 }}")
    CompareOperator(task_id="past_limit", **sides, max_differing_share=0.1)
    CompareOperator(task_id="lenient", **sides, fail_on_difference="{{ 1 > 2 }}")
    outcome = run_dag(dag)

    assert outcome.states == {
        "strict": "failed",
        "within_limit": "success",
        "past_limit": "failed",
        "lenient": "success",
    }
    assert [str(error).partition(",")[0] for error in errors] == ["The sources differ. Rows changed: 1"]
    assert outcome.xcom("strict", "summary") == json.loads((tmp_path / "out" / "summary.json").read_text())
    assert outcome.xcom("lenient")["verdict"] == "differ"
    reports = work / "reports" / dag.dag_id / outcome.run.run_id
    assert sorted(page.parents[1].name for page in reports.glob("*/*/report.html")) == sorted(outcome.states)
    assert (tmp_path / "out" / "report.html").exists()


def test_bad_jobs_and_bad_data_are_not_retried(dag, jsonl, tmp_path):
    errors, source = [], jsonl("in", ROWS)
    (tmp_path / "cut.json").write_text('[{"id": 1}, {"id"')
    (tmp_path / "job.yaml").write_text('source: "{{name}}.jsonl"\nsink: {type: parquet, path: out}')
    options = RETRIES | keeping(errors)
    first = IngestOperator(task_id="a", source={"type": "json", "path": source, "feilds": ["id"]}, **options)
    options["trigger_rule"] = "all_done"
    (
        first
        >> IngestOperator(task_id="b", source=str(tmp_path / "cut.json"), **options)
        >> ValidateOperator(task_id="c", source=source, min_rows=3, **options)
        >> CompareOperator(task_id="d", left=source, right={"path": "s3://b/k", "conn_id": "nobody"}, **options)
        >> IngestOperator(task_id="e", job=str(tmp_path / "job.yaml"), variables="{{ {'name': 'in'} }}", **options)
    )
    outcome = run_dag(dag)

    assert [(task.state, task.try_number) for task in outcome.tasks.values()] == [("failed", 1)] * 5
    causes = ["Did you mean 'fields'?", "cut.json", "min_rows", "'nobody'", "variables: "]
    for error, cause in zip(errors, causes, strict=True):
        assert cause in str(error)


def test_a_transient_error_is_retried(dag, jsonl, monkeypatch):
    from airflow_provider_megadiff.stores.dataset.writer import DatasetWriter

    commit, errors = DatasetWriter.commit, [TransientError("The store is unavailable.")]

    def commit_at_second_try(*arguments):
        if errors:
            raise errors.pop()
        return commit(*arguments)

    monkeypatch.setattr(DatasetWriter, "commit", commit_at_second_try)
    IngestOperator(task_id="load", source=jsonl("in", ROWS), **RETRIES)
    outcome = run_dag(dag)
    assert (outcome.state, outcome.tasks["load"].try_number) == ("success", 2)
    assert rows_in(outcome.xcom("load")["path"]) == ROWS


def interrupted(batch, number):
    """Sends the signal with which Airflow stops a task, and is still at work when it arrives."""
    os.kill(os.getpid(), number)
    current_monitor().check(wait=120)
    return batch


@pytest.mark.parametrize(
    ("number", "error"), [(signal.SIGALRM, "AirflowTaskTimeout"), (signal.SIGTERM, "CancelledError")]
)
def test_a_time_out_or_a_kill_leaves_the_old_data(dag, jsonl, tmp_path, number, error):
    errors, sink = [], {"type": "parquet", "path": str(tmp_path / "out")}
    step = {"type": "python", "function": f"{__name__}:interrupted", "options": {"number": int(number)}}
    IngestOperator(task_id="old", source=jsonl("old", ROWS), sink=sink) >> IngestOperator(
        task_id="new",
        source=jsonl("new", [{"id": 3, "v": "c"}]),
        steps=[step],
        sink=sink,
        execution_timeout=timedelta(hours=1),
        **keeping(errors),
    )
    outcome = run_dag(dag)

    assert outcome.states == {"old": "success", "new": "failed"}
    assert [type(found).__name__ for found in errors] == [error]
    assert rows_in(tmp_path / "out") == ROWS


def test_a_kill_that_comes_before_the_work_starts_is_not_lost(dag, jsonl, tmp_path):
    sink = {"type": "parquet", "path": str(tmp_path / "out")}
    IngestOperator(
        task_id="load", source=jsonl("in", ROWS), sink=sink, pre_execute=lambda _: signal.raise_signal(signal.SIGTERM)
    )
    assert (run_dag(dag).state, rows_in(tmp_path / "out")) == ("failed", [])


def test_a_cleanup_leaves_the_datasets_of_other_chains(dag, jsonl, work):
    left = []

    def look(context, result):
        left.append(len(list(work.rglob("_manifest.json"))))

    @task_group
    def chain(source):
        return IngestOperator(task_id="load", source=source) >> CleanupOperator(task_id="cleanup", post_execute=look)

    other = IngestOperator(task_id="other", source=jsonl("in", ROWS))
    chain.expand(source=[jsonl("in", ROWS)] * 2)
    last = CleanupOperator(task_id="last", post_execute=look)
    [other, dag.get_task("chain.cleanup")] >> last
    assert run_dag(dag).state == "success"
    assert left == [2, 1, 0]
    assert not list(work.glob("datasets/*/*"))


def test_the_teardown_runs_after_a_failure_and_does_not_hide_it(dag, jsonl, work):
    load = IngestOperator(task_id="load", source=jsonl("in", ROWS))
    compare = CompareOperator(task_id="compare", left=load.output, right=jsonl("other", ROWS[:1]))
    compare >> CleanupOperator(task_id="cleanup").as_teardown(setups=load)
    other_run = work / "datasets" / dag.dag_id / "another run"
    other_run.mkdir(parents=True)
    outcome = run_dag(dag)

    assert (outcome.state, outcome.states["cleanup"]) == ("failed", "success")
    assert list(other_run.parent.iterdir()) == [other_run]
    assert len(list(work.rglob("report.html"))) == 1


def test_a_job_file_gets_variables_arguments_and_the_runs_own_time(dag, jsonl, tmp_path):
    jsonl("in", ROWS)
    (tmp_path / "job.yaml").write_text(
        'source: "{{name}}.jsonl"\n'
        "steps: [{type: derive, fields: [{name: at, type: timestamp, source: currentdate}]}]\n"
        "sink: {type: parquet, path: unused}\n"
    )
    (tmp_path / "dag.py").write_text("# Airflow keeps the code of each DAG.")
    dag.fileloc = str(tmp_path / "dag.py")
    sink = {"path": ObjectStoragePath(f"file://{tmp_path}/out")}
    IngestOperator(task_id="load", job="job.yaml", variables={"name": "{{ 'in' }}"}, sink=sink)
    moment = datetime(2024, 5, 6, 7, tzinfo=UTC)
    assert run_dag(dag, run_after=moment).state == "success"
    assert rows_in(tmp_path / "out") == [row | {"at": moment} for row in ROWS]


def test_configured_defaults_yield_to_the_job(dag, jsonl, tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW__MEGADIFF__MEMORY_LIMIT", "lots")
    errors, source = [], jsonl("in", ROWS)
    (tmp_path / "job.json").write_text(json.dumps({"left": source, "right": source, "memory_limit": "200MB"}))
    CompareOperator(task_id="default", left=source, right=source, **keeping(errors))
    CompareOperator(task_id="argument", left=source, right=source, memory_limit="200MB")
    CompareOperator(task_id="file", job=str(tmp_path / "job.json"))
    assert run_dag(dag).states == {"default": "failed", "argument": "success", "file": "success"}
    assert str(errors[0]).startswith("memory_limit: ")
