"""On the driver: one job's use of a SparkSession. Only the DataFrame API is used, so Spark Connect works too."""

import os
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import pyarrow as pa
from pyspark import StorageLevel, cloudpickle
from pyspark.sql import DataFrame, Row, SparkSession
from pyspark.util import inheritable_thread_target

from airflow_provider_megadiff.engines.spark.executor import (
    DDL,
    SCHEMA,
    Content,
    Outcome,
    PartitionBatches,
    Record,
    TaskBody,
    TaskConfig,
    as_batches,
    look_for,
    unpack,
    unseen_path_error,
    versions,
)
from airflow_provider_megadiff.engines.spark.failures import translate_error
from airflow_provider_megadiff.engines.spark.session import is_classic, is_local
from airflow_provider_megadiff.errors import CancelledError, JobError
from airflow_provider_megadiff.monitor import Monitor
from airflow_provider_megadiff.redaction import Redactor
from airflow_provider_megadiff.runtime.batches import Batches
from airflow_provider_megadiff.runtime.spill_cipher import SpillCipher
from airflow_provider_megadiff.spec.job import Job

TASK_MEMORY = 1_000_000_000
_POLL_SECONDS = 0.05
_STRAGGLER_SECONDS = 20
_DAG_MODULE_PREFIX = "unusual_prefix_"


def _send_dag_functions_whole() -> None:
    """Pickle the functions of DAG files by value. Airflow imports each file under a name that no executor has."""
    for name, module in sys.modules.copy().items():
        if name.startswith(_DAG_MODULE_PREFIX):
            cloudpickle.register_pickle_by_value(module)  # type: ignore[no-untyped-call]


class Cluster:
    """Runs Spark jobs for one megadiff job, under one key and one monitor."""

    def __init__(
        self, session: SparkSession, job: Job, monitor: Monitor, cleanup: ExitStack, redactor: Redactor
    ) -> None:
        self.session = session
        self.monitor = monitor
        self.config = TaskConfig(SpillCipher(), job.memory_limit or TASK_MEMORY, job.temp_folder, versions())
        self.sees_values = False
        """Whether Spark itself produces some of the rows."""
        self._cleanup = cleanup
        self._redactor = redactor
        _send_dag_functions_whole()

    @cached_property
    def cores(self) -> int:
        """The number of tasks that Spark can run at once."""
        if is_classic(self.session):
            return self.session.sparkContext.defaultParallelism
        # Spark Connect does not tell, but it splits a range that many ways.
        last = self.session.range(2**14).selectExpr("spark_partition_id() AS part").selectExpr("max(part)")
        return int(self._collect(last)[0][0]) + 1

    def files_behind(self, frame: DataFrame) -> int:
        """Count a DataFrame's input files, which is all that Spark tells of its size without running a job."""
        with self._translate_errors():
            return len(frame.inputFiles())

    def frame(self, records: Iterable[Record]) -> DataFrame:
        """Make a DataFrame of records."""
        return self.session.createDataFrame(pa.Table.from_batches(as_batches(records), SCHEMA), DDL)

    def map(self, frame: DataFrame, body: TaskBody) -> DataFrame:
        """Apply a task's body to each partition of a DataFrame."""
        config, redactor = self.config, self._redactor.copy_for_worker()

        def megadiff(
            given: PartitionBatches,
        ) -> Batches:  # plans show this name, and nothing of what the function holds
            with redactor.guard_logs():
                yield from config.perform(body, given)

        return frame.mapInArrow(megadiff, DDL)

    def keep(self, frame: DataFrame) -> DataFrame:
        """Persist a DataFrame on the executors' disks until the job ends."""
        self._cleanup.callback(self._release, frame)
        return frame.persist(StorageLevel.DISK_ONLY)

    @staticmethod
    def _release(frame: DataFrame) -> None:
        with suppress(Exception):  # a session that has gone took the rows with it
            frame.unpersist()

    def outcomes(self, frame: DataFrame) -> list[Outcome]:
        """Compute a DataFrame, and return its outcomes in order. Spark gives those of one attempt at each task."""
        rows = self._collect(frame.where(f"content = {Content.OUTCOME.value}").select("blob"))
        outcomes: list[Outcome] = [unpack(self.config.cipher, row[0]) for row in rows]
        self.monitor.advance(sum(outcome.rows for outcome in outcomes))
        return sorted(outcomes, key=lambda outcome: outcome.number)

    def _collect(self, frame: DataFrame) -> list[Row]:
        with self._translate_errors():
            return collect(self.session, frame, self.monitor)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except CancelledError:
            raise
        except Exception as error:
            raise translate_error(self.config.cipher, error, quote=not self.sees_values) from None

    def require_readable(self, path: str) -> None:
        """Check that executors can see a source's file, or the folder above its glob."""
        if (local := self._local(path)) is not None:
            self._require(next(candidate for candidate in (local, *local.parents) if candidate.exists()), path)

    def require_shared(self, path: str) -> None:
        """Check that executors see the driver's folder, by a new file: they may have their own of that name."""
        if (local := self._local(path)) is None:
            return
        folder = next(candidate for candidate in (local, *local.parents) if candidate.is_dir())
        try:
            descriptor, probe = tempfile.mkstemp(prefix=".megadiff-probe-", dir=folder)
        except OSError as error:
            raise JobError(f"Cannot write {path}: {error.strerror}. Check the path and its access rights.") from None
        os.close(descriptor)
        self._cleanup.callback(Path(probe).unlink, missing_ok=True)
        self._require(Path(probe), path)

    def _require(self, file: Path, path: str) -> None:
        """Ask some executors now, and later every one that gets a task."""
        body = partial(look_for, str(file))  # it answers, since Spark would retry a failure and hold it against them
        answers = self.outcomes(self.map(self.session.range(0, self.cores, 1, self.cores), body))
        if not all(answer.result for answer in answers):
            raise unseen_path_error(path)
        self.config = replace(self.config, shared=(*self.config.shared, (str(file), path)))

    def _local(self, path: str) -> Path | None:
        """Return the path on the driver's disk, or None if executors are sure to see the same there."""
        scheme, _, rest = path.rpartition("://")
        if scheme == "memory":
            raise JobError(f"Spark's executors cannot see {path}, which is in this process. Use a folder or a URL.")
        return None if scheme not in ("", "file", "local") or is_local(self.session) else Path(rest).absolute()


def collect(session: SparkSession, frame: DataFrame, monitor: Monitor) -> list[Row]:
    """Collect a DataFrame so that the monitor can cancel it, and leave no task running.

    It uses a thread of its own, which leaves the caller's job tags alone and lets a signal handler reach Spark.
    """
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
    """Wait for cancelled and speculative tasks, which could write a file after the driver has cleaned up."""
    deadline = time.monotonic() + _STRAGGLER_SECONDS
    with suppress(Exception):  # as above
        tracker = session.sparkContext.statusTracker()
        jobs = map(tracker.getJobInfo, session.sparkContext._jsc.sc().statusTracker().getJobIdsForTag(tag))
        for stage in [stage for job in jobs if job for stage in job.stageIds]:
            while (info := tracker.getStageInfo(stage)) and info.numActiveTasks and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)
