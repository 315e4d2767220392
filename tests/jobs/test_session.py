import logging
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

from airflow_provider_megadiff import CompareJob, DataError, JobError, Monitor, compare
from airflow_provider_megadiff.errors import CancelledError
from airflow_provider_megadiff.jobs.compare.run import compare_in
from airflow_provider_megadiff.jobs.session import Session
from airflow_provider_megadiff.spec.job import Job

WAIT = 60
"""Seconds after which a thread gives up, so that a broken test ends."""


def write_lines(file, ids, last=""):
    file.write_text("".join(f'{{"id": {own}, "tags": ["a"]}}\n' for own in ids) + last)
    return str(file)


@pytest.fixture
def good(tmp_path):
    left, right = write_lines(tmp_path / "left.jsonl", range(50)), write_lines(tmp_path / "right.jsonl", range(48))
    return CompareJob(left=left, right=right, keys="id")


@pytest.fixture
def bad(tmp_path, good):
    return good.with_settings(right=write_lines(tmp_path / "bad.jsonl", range(48), last="{oops\n"))


@pytest.fixture
def temp(tmp_path):
    (tmp_path / "temp").mkdir()
    return tmp_path / "temp"


class OnPhase(Monitor):
    """Calls a function when a job begins to match rows."""

    def __init__(self, call):
        super().__init__()
        self.call = call

    def begin(self, phase, total_rows=None):
        if phase == "Matching rows":
            self.call()


def test_each_comparison_gives_back_its_memory_and_files(good, bad, temp):
    table = pa.table({"id": np.arange(300_000)})
    spilling = CompareJob(left=table, right=table, keys="id")
    with Session(Job(memory_limit="16MB", temp_folder=temp)) as session:
        budget, held = session.host.budget, []
        watcher = OnPhase(lambda: held.append((budget.reserved, len(list(temp.glob("*/*.spool"))))))
        for job in [good, bad] * 8 + [spilling]:
            if job is bad:
                with pytest.raises(DataError, match="line 49"):
                    compare_in(session, job)
            else:
                compare_in(session, job, monitor=watcher).close()
            assert (budget.reserved, list(temp.iterdir())) == (0, [])
    assert all(reserved > 0 for reserved, _ in held[:-1])
    assert held[-1][1] > 0


def test_a_failure_stops_neither_a_running_job_nor_the_monitor(good, bad):
    matching, failed, monitor = threading.Event(), threading.Event(), Monitor()
    pause = OnPhase(lambda: (matching.set(), failed.wait(WAIT)))
    with Session(Job(), monitor=monitor, max_jobs=2) as session, ThreadPoolExecutor(1) as pool:
        running = pool.submit(compare_in, session, good, monitor=pause, keep_rows=False)
        assert matching.wait(WAIT)
        with pytest.raises(DataError):
            compare_in(session, bad)
        failed.set()
        assert running.result().summary.equal == 48
        assert session.host.budget.reserved == 0
    assert compare(job=good, monitor=monitor, keep_rows=False).summary.equal == 48


def test_jobs_share_the_memory_limit():
    with Session(Job(memory_limit="64MB"), max_jobs=4) as session, session.start(Job()) as run:
        _, memory = run.engine.shuffle([], ["id"], lambda partition: partition.workspace.memory)
    assert memory == [16_000_000]


def test_a_job_waits_for_room_and_can_be_cancelled_meanwhile(good):
    cancelled = Monitor()
    cancelled.cancel()
    with Session(Job()) as session:
        with session.start(Job()), pytest.raises(CancelledError), session.start(Job(), cancelled):
            pytest.fail("a second job started")
        assert compare_in(session, good, keep_rows=False).summary.equal == 48


def test_the_sessions_monitor_cancels_a_job_that_has_its_own(good):
    monitor = Monitor()
    with Session(Job(), monitor=monitor) as session, pytest.raises(CancelledError):
        compare_in(session, good, monitor=OnPhase(monitor.cancel))


def test_a_job_cannot_change_the_sessions_settings(good):
    with Session(Job()) as session, pytest.raises(JobError, match="share one 'memory_limit'"):
        compare_in(session, good.with_settings(memory_limit="1GB"))


def test_only_the_job_that_protects_a_field_is_redacted(good, caplog):
    def log(job):
        with session.start(job):
            logging.getLogger("airflow_provider_megadiff.test").warning("in/name=Ann/1.csv")

    protected = good.with_settings(left=good.left.with_settings(protect=["name"]))
    with Session(Job(), max_jobs=2) as session, session.start(protected), ThreadPoolExecutor(1) as pool:
        pool.submit(log, good).result()
        logging.getLogger("airflow_provider_megadiff.test").warning("in/name=Bob/1.csv")
    assert caplog.messages == ["in/name=Ann/1.csv", "in/name=<withheld>/1.csv"]


def test_spark_runs_jobs_at_once_and_keeps_none_of_their_rows(spark, engine, good, bad, temp):
    monitor = Monitor()
    with Session(Job(engine=engine, temp_folder=temp), monitor=monitor, max_jobs=2) as session:
        with ThreadPoolExecutor(2) as pool:
            failing, passing = (pool.submit(compare_in, session, job, keep_rows=False) for job in (bad, good))
        assert isinstance(failing.exception(), DataError)
        assert passing.result().summary.equal == 48
        assert spark.sparkContext._jsc.getPersistentRDDs().isEmpty()
        assert not list(temp.iterdir())
    monitor.check()
