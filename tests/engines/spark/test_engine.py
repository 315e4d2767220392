"""The `Engine` protocol, which both engines must keep alike."""

import logging
import threading
from dataclasses import replace
from functools import partial
from importlib import import_module

import psutil
import pyarrow as pa
import pytest

from airflow_provider_megadiff.engines.spark.executor import pack, unpack
from airflow_provider_megadiff.engines.spark.shuffle import Sender
from airflow_provider_megadiff.errors import CancelledError, DataError, JobError, TransientError
from airflow_provider_megadiff.jobs.session import start
from airflow_provider_megadiff.monitor import Monitor
from airflow_provider_megadiff.runtime.spill_cipher import SpillCipher
from airflow_provider_megadiff.spec.job import Job
from airflow_provider_megadiff.spec.spark import SparkSqlSource
from tests.support import spark_tasks as tasks
from tests.support.spark import wait_until
from tests.support.spark_tasks import Numbers

SPLITS = [Numbers(0, 12), Numbers(12, 12), Numbers(100, 107)]
LISTED = [[(n, f"number {n}") for n in range(split.start, split.end)] for split in SPLITS]
ALL = [entry for split in LISTED for entry in split]


@pytest.fixture
def engines(engine, connect):
    return {"embedded": "embedded", "spark": engine, "connect": connect}


@pytest.fixture(params=["embedded", "spark"])
def either(request, engines):
    with start(Job(engine=engines[request.param], memory_limit="16MB"), None, None) as run:
        yield run.engine


def test_staged_rows_keep_their_order_places_and_metadata(either):
    staged, counts = either.rows(SPLITS).stage(tasks.counted)
    assert counts == [12, 0, 7]
    assert staged.run(tasks.listed) == LISTED
    assert staged.as_one_split().run(tasks.listed) == [ALL]
    again, _ = either.rows(SPLITS).as_one_split().stage(tasks.marked)
    assert again.run(tasks.listed) == [ALL]
    assert again.run(tasks.marks) == [{b"kept"}]


def test_a_shuffle_brings_equal_keys_together(either):
    inputs = [(either.rows(SPLITS), tasks.counted), (either.rows([Numbers(5, 103)]), tasks.counted)]
    counts, parts = either.shuffle(inputs, ["n"], tasks.part_numbers)
    assert counts == [[12, 0, 7], [98]]
    assert sorted(n for left, _ in parts for n in left) == [n for n, _ in ALL]
    assert sorted(n for _, right in parts for n in right) == list(range(5, 103))
    assert sorted(n for left, right in parts for n in set(left) & set(right)) == [*range(5, 12), 100, 101, 102]


def test_the_results_of_many_partitions_are_merged_before_they_reach_the_driver(engine, monkeypatch):
    monkeypatch.setattr("airflow_provider_megadiff.engines.spark.engine._FAN_IN", 3)
    with start(Job(engine=engine | {"partitions": 6}), None, None) as run:
        inputs = [(run.engine.rows([Numbers(0, 60), Numbers(60, 100)]), tasks.counted)]
        counts, sizes = run.engine.shuffle(inputs, ["n"], tasks.part_rows, sum)
    assert (counts, len(sizes), sum(sizes)) == ([[60, 40]], 2, 100)


def test_a_source_that_changes_between_two_attempts_at_a_shuffle_is_noticed(engine, monkeypatch):
    with start(Job(engine=engine), None, None) as run:
        cluster = run.engine.engine._cluster
        outcomes = cluster.outcomes
        # The partitions got the rows of one attempt, and the driver hears of another.
        monkeypatch.setattr(cluster, "outcomes", lambda frame: [*other, *(o for o in outcomes(frame) if o.input)])
        rows = run.engine.rows([Numbers(1, 11)])
        sender = Sender(0, rows.reader, tasks.counted, ("n",), 1)
        other = outcomes(cluster.map(rows.frame, sender))
        with pytest.raises(TransientError, match="the rows had changed"):
            run.engine.shuffle([(run.engine.rows([Numbers(0, 10)]), tasks.counted)], ["n"], tasks.part_rows)


def test_no_splits_still_make_a_part_and_a_merged_split(either):
    staged, results = either.rows([]).stage(tasks.counted)
    assert results == []
    assert either.shuffle([(staged, tasks.counted)], ["n"], tasks.part_numbers) == ([[]], [[[]]])
    assert staged.as_one_split().run(tasks.listed) == [[]]


def test_a_hot_key_spills_and_arrives_whole(either):
    _, parts = either.shuffle([(either.rows([Numbers(0, 100)] * 2), tasks.one_key)], ["n"], tasks.part_size)
    assert parts == [(False, 400_000)]


@pytest.mark.parametrize("name", ["embedded", "spark", "connect"])
def test_an_error_keeps_its_kind_and_its_one_line(engines, name):
    with pytest.raises(DataError) as raised, start(Job(engine=engines[name]), None, None) as run:
        run.engine.rows([Numbers(3, 9)]).run(tasks.refuse)
    assert str(raised.value) == "number 4: the value 'naïve' is wrong. Correct it."


def test_no_secret_reaches_sparks_plans_configuration_or_logs(spark, engine, spark_folder, caplog):
    caplog.set_level(logging.NOTSET, "py4j")
    caplog.set_level(logging.DEBUG)
    secret = "correct-horse-battery"
    with start(Job(engine=engine), None, None) as run:
        staged, _ = run.engine.rows([Numbers(0, 3, secret)]).stage(tasks.counted)
        with pytest.raises(KeyError, match=secret) as raised:
            staged.run(tasks.crash)
        assert "in crash" in raised.value.__notes__[0]
        spark.sparkContext._jsc.sc().listenerBus().waitUntilEmpty()
        files = {file: file.read_bytes() for file in spark_folder.rglob("*") if file.is_file()}
    assert not [record for record in caplog.records if record.name.startswith("py4j")]
    assert any(b"megadiff-sealed-error" in content for content in files.values())
    assert any(file.name.startswith("rdd_") for file in files)
    assert [file for file, content in files.items() if secret.encode() in content] == []


def test_a_run_leaves_the_session_as_it_was(spark, engine):
    before = dict(spark.conf.getAll)
    with start(Job(engine="spark"), None, None) as run:
        run.engine.rows(SPLITS).stage(tasks.counted)
        assert spark.sparkContext._jsc.getPersistentRDDs()
    assert not spark.sparkContext._jsc.getPersistentRDDs()
    assert (dict(spark.conf.getAll), spark.getTags()) == (before, set())
    assert spark.range(3).count() == 3


@pytest.mark.parametrize("name", ["spark", "connect"])
def test_cancelling_ends_sparks_job(spark, engines, name, tmp_path):
    monitor, flag = Monitor(), tmp_path / "started"

    def cancel_once_started():
        wait_until(lambda: flag.exists() and flag.read_text())
        monitor.cancel()

    threading.Thread(target=cancel_once_started, daemon=True).start()
    with pytest.raises(CancelledError), start(Job(engine=engines[name]), None, monitor) as run:
        run.engine.rows(SPLITS[:1]).run(partial(tasks.hang, flag))
    wait_until(lambda: not psutil.pid_exists(int(flag.read_text())))
    assert not spark.sparkContext.statusTracker().getActiveJobsIds()


def test_staged_rows_that_were_lost_must_come_back_the_same(spark, engine, tmp_path):
    with start(Job(engine=engine), None, None) as run:
        staged, _ = run.engine.rows([tasks.Growing(tmp_path / "reads")]).stage(tasks.counted)
        assert staged.run(tasks.listed) == [[(0, "0")]]
        spark.catalog.clearCache()
        with pytest.raises(TransientError, match="the rows had changed"):
            staged.run(tasks.listed)


def test_a_frames_lost_rows_may_come_back_beside_another_input(spark, engine):
    with start(Job(engine=engine), None, None) as run:
        staged, _ = run.plan(SparkSqlSource(query="SELECT id AS n FROM range(0, 5, 1, 2)"))[1].stage(tasks.counted)
        spark.catalog.clearCache()
        inputs = [(run.engine.rows(SPLITS[:1]), tasks.counted), (staged, tasks.counted)]
        assert run.engine.shuffle(inputs, ["n"], tasks.part_rows)[0] == [[12], [2, 3]]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"versions": "duckdb 0.1"}, r"but the driver has duckdb 0\.1\. Install the same everywhere"),
        ({"shared": (("/no/such/probe", "diff"),)}, r"executors cannot see diff\. Use a URL"),
    ],
)
def test_every_task_checks_its_executors_versions_and_paths(engine, config, message):
    with start(Job(engine=engine), None, None) as run:
        cluster = run.engine.engine._cluster
        cluster.config = replace(cluster.config, **config)
        with pytest.raises(JobError, match=message):
            run.engine.rows(SPLITS).run(tasks.listed)


def test_a_module_that_executors_lack_is_named(engine, tmp_path, monkeypatch):
    (tmp_path / "shop_steps.py").write_text("def task(split): ...")
    monkeypatch.syspath_prepend(tmp_path)
    task = import_module("shop_steps").task
    cure = r"executors cannot import shop_steps\. Install"
    with pytest.raises(JobError, match=cure), start(Job(engine=engine), None, None) as run:
        run.engine.rows(SPLITS).run(task)


def test_a_slice_of_a_table_travels_without_the_rest():
    seal, rows = SpillCipher(), pa.record_batch({"n": range(100_000)})[5:10]
    assert len(blob := pack(seal, [rows])) < 2_000
    assert unpack(seal, blob) == [rows]
