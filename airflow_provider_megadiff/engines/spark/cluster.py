"""On the driver: one run's use of a SparkSession. Only the DataFrame API is used, so Spark Connect works too."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import pyarrow as pa
from pyspark import StorageLevel
from pyspark.sql import DataFrame, Row, SparkSession

from airflow_provider_megadiff.engines.spark.actions import collect
from airflow_provider_megadiff.engines.spark.failures import explained
from airflow_provider_megadiff.engines.spark.records import DDL, SCHEMA, Content, Outcome, Record, as_batches, unpack
from airflow_provider_megadiff.engines.spark.session import is_classic, is_local
from airflow_provider_megadiff.engines.spark.tasks import Body, Given, TaskConfig, look_for, unseen, versions
from airflow_provider_megadiff.errors import CancelledError, JobError
from airflow_provider_megadiff.monitor import Monitor
from airflow_provider_megadiff.redaction import Redactor
from airflow_provider_megadiff.runtime.batches import Batches
from airflow_provider_megadiff.runtime.spill_cipher import SpillCipher
from airflow_provider_megadiff.spec.job import Job

TASK_MEMORY = 1_000_000_000


class Cluster:
    def __init__(
        self, session: SparkSession, job: Job, monitor: Monitor, cleanup: ExitStack, redactor: Redactor
    ) -> None:
        self.session = session
        self.monitor = monitor
        self.terms = TaskConfig(SpillCipher(), job.memory_limit or TASK_MEMORY, job.temp_folder, versions())
        self.sees_values = False
        """Whether Spark itself produces some of the rows."""
        self._cleanup = cleanup
        self._redactor = redactor

    @cached_property
    def cores(self) -> int:
        if is_classic(self.session):
            return self.session.sparkContext.defaultParallelism
        # Spark Connect does not tell, but it splits a range that many ways.
        last = self.session.range(2**14).selectExpr("spark_partition_id() AS part").selectExpr("max(part)")
        return int(self._collect(last)[0][0]) + 1

    def files_behind(self, frame: DataFrame) -> int:
        """All that Spark tells of the size of its own rows without running a job."""
        with self._explaining():
            return len(frame.inputFiles())

    def frame(self, records: Iterable[Record]) -> DataFrame:
        return self.session.createDataFrame(pa.Table.from_batches(as_batches(records), SCHEMA), DDL)

    def map(self, frame: DataFrame, body: Body) -> DataFrame:
        terms, redactor = self.terms, self._redactor.copy_for_worker()

        def megadiff(given: Given) -> Batches:  # plans show this name, and nothing of what the function holds
            with redactor.guard_logs():
                yield from terms.perform(body, given)

        return frame.mapInArrow(megadiff, DDL)

    def keep(self, frame: DataFrame) -> DataFrame:
        self._cleanup.callback(self._release, frame)
        return frame.persist(StorageLevel.DISK_ONLY)

    @staticmethod
    def _release(frame: DataFrame) -> None:
        with suppress(Exception):  # a session that has gone took the rows with it
            frame.unpersist()

    def outcomes(self, frame: DataFrame) -> list[Outcome]:
        """Run the job. Of each task, Spark gives what one attempt yielded."""
        rows = self._collect(frame.where(f"content = {Content.OUTCOME.value}").select("blob"))
        outcomes: list[Outcome] = [unpack(self.terms.seal, row[0]) for row in rows]
        self.monitor.advance(sum(outcome.rows for outcome in outcomes))
        return sorted(outcomes, key=lambda outcome: outcome.number)

    def _collect(self, frame: DataFrame) -> list[Row]:
        with self._explaining():
            return collect(self.session, frame, self.monitor)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except CancelledError:
            raise
        except Exception as error:
            raise explained(self.terms.seal, error, quote=not self.sees_values) from None

    def require_readable(self, path: str) -> None:
        """Look for a source's file, or for the folder above its glob."""
        if (local := self._local(path)) is not None:
            self._require(next(place for place in (local, *local.parents) if place.exists()), path)

    def require_shared(self, path: str) -> None:
        """Look for a new file, since an executor may have a folder of the same name for itself."""
        if (local := self._local(path)) is None:
            return
        folder = next(place for place in (local, *local.parents) if place.is_dir())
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
            raise unseen(path)
        self.terms = replace(self.terms, shared=(*self.terms.shared, (str(file), path)))

    def _local(self, path: str) -> Path | None:
        """The path on the driver's disk, if executors might see something else there."""
        scheme, _, rest = path.rpartition("://")
        if scheme == "memory":
            raise JobError(f"Spark's executors cannot see {path}, which is in this process. Use a folder or a URL.")
        return None if scheme not in ("", "file", "local") or is_local(self.session) else Path(rest).absolute()
