"""On the driver: running one Spark action, so that it can be cancelled and leaves no task running."""

import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress

from pyspark.sql import DataFrame, Row, SparkSession
from pyspark.util import inheritable_thread_target

from airflow_provider_megadiff.engines.spark.session import is_classic
from airflow_provider_megadiff.monitor import Monitor

_POLL_SECONDS = 0.05
_PATIENCE_SECONDS = 20


def collect(session: SparkSession, frame: DataFrame, monitor: Monitor) -> list[Row]:
    """On a thread of its own, which leaves the caller's tags alone and lets a signal handler reach Spark."""
    tag = f"megadiff-{uuid.uuid4().hex}"
    add_tag: Callable[[str], object] = session.addTag
    interrupt_tag: Callable[[str], object] = session.interruptTag

    def act() -> list[Row]:
        add_tag(tag)
        return frame.collect()

    def interrupt() -> None:
        with suppress(Exception):  # the session may have gone, and its jobs with it
            interrupt_tag(tag)

    if is_classic(session):  # where a session's tags are known only to the thread that added them
        add_tag, interrupt_tag = session.sparkContext.addJobTag, session.sparkContext.cancelJobsWithTag
        act = inheritable_thread_target(session)(act)
    with ThreadPoolExecutor(1, "megadiff") as pool, monitor.stopping(interrupt):
        action = pool.submit(act)
        try:
            while wait([action], _POLL_SECONDS).not_done:
                monitor.check()
        finally:
            while not action.done():  # one interrupt may fall before the job, or between two of its stages
                interrupt()
                wait([action], _POLL_SECONDS)
            if is_classic(session):
                _await_stragglers(session, tag)
        return action.result()


def _await_stragglers(session: SparkSession, tag: str) -> None:
    """A cancelled task, or the slower copy of a speculative one, could write a file after the driver has tidied up."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    with suppress(Exception):  # as above
        tracker = session.sparkContext.statusTracker()
        jobs = map(tracker.getJobInfo, session.sparkContext._jsc.sc().statusTracker().getJobIdsForTag(tag))
        for stage in [stage for job in jobs if job for stage in job.stageIds]:
            while (info := tracker.getStageInfo(stage)) and info.numActiveTasks and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)
