"""A session starts an engine once, and runs jobs on it. Each job releases what it held when it ends."""

import errno
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from typing import Self, cast

from airflow_provider_megadiff.engines.accounting import AccountingEngine
from airflow_provider_megadiff.engines.base import Engine, EngineHost, Rows
from airflow_provider_megadiff.engines.embedded import EmbeddedHost
from airflow_provider_megadiff.errors import JobError, TransientError
from airflow_provider_megadiff.monitor import Monitor, job_monitor
from airflow_provider_megadiff.pipeline.envelope import add_envelope
from airflow_provider_megadiff.redaction import Redactor
from airflow_provider_megadiff.spec.access import Resolver, no_connections
from airflow_provider_megadiff.spec.job import Job
from airflow_provider_megadiff.spec.source import Source
from airflow_provider_megadiff.spec.spark import SparkEngine
from airflow_provider_megadiff.stores.base import FULL_SCAN, OpenSource, ScanRequest
from airflow_provider_megadiff.values.schema import ColumnKind, Schema

_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Run:
    """One run of a job."""

    engine: Engine
    resolve: Resolver
    monitor: Monitor
    cleanup: ExitStack
    """Closed when the run ends, before its engine stops."""
    redactor: Redactor
    now: datetime = field(default_factory=lambda: datetime.now(UTC))
    """The time that steps see."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """The values of `{{name}}` in derived fields."""

    def plan(self, source: Source, request: ScanRequest = FULL_SCAN) -> tuple[OpenSource, Rows]:
        """Open a source without reading its rows."""
        self.redactor.add_settings(source)
        opening = self.engine.open(add_envelope(source, source.steps), self.resolve, request)
        store, rows = self.cleanup.enter_context(opening)
        if tagged := [column.name for column in store.schema.columns if column.holds_secrets]:
            self.redactor.add_tagged_names(tagged)
        else:
            self.hide_undeclared_names(source, store.schema)
        return store, rows

    def hide_undeclared_names(self, source: Source, schema: Schema) -> None:
        """Keep the names that no schema declares out of messages."""
        keys = {path[0] for path in schema.primary_key}
        names = (each.name for each in schema.columns if each.kind is not ColumnKind.TYPED and each.name not in keys)
        self.redactor.add_doubtful_names([source.rename.get(name, name) for name in names])


class Session:
    """Runs any number of jobs on one engine. Use it in a `with` block, and end every job before leaving that.

    Threads may start jobs at the same time. A job that fails affects no other.

    Args:
        settings: Gives the `engine`, `memory_limit` and `temp_folder` of all the jobs. It may be a whole job.
        resolve: Looks up a `conn_id`, once for the session.
        monitor: Receives the progress of the jobs that have no monitor of their own. Cancelling it stops all jobs.
        max_jobs: How many jobs may run at once. Further ones wait. On the embedded engine they share `memory_limit`.
        max_threads: How many tasks each job may run at once. On Spark it limits only those that read SQL databases.
    """

    def __init__(
        self,
        settings: Job,
        resolve: Resolver | None = None,
        monitor: Monitor | None = None,
        *,
        max_jobs: int = 1,
        max_threads: int | None = None,
    ) -> None:
        if max_jobs < 1:
            raise JobError(f"A session cannot run {max_jobs} jobs at once. Allow at least 1.")
        self.settings = settings
        self.resolve = cast(Resolver, cache(resolve or no_connections))
        self.host: EngineHost | None = None
        self._monitor = monitor or Monitor()
        self._max_jobs = max_jobs
        self._max_threads = max_threads
        self._free_slots = threading.Semaphore(max_jobs)
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        engine = self.settings.engine
        if isinstance(engine, SparkEngine):
            from airflow_provider_megadiff.engines.spark import start_spark

            spark = start_spark(self.settings, engine, self.resolve, self._monitor, self._max_threads)
            self.host = self._cleanup.enter_context(spark)
        else:
            self.host = EmbeddedHost(self.settings, self._max_jobs, self._max_threads)
        return self

    def __exit__(self, *_: object) -> None:
        self.host = None
        self._cleanup.close()

    @contextmanager
    def start(self, job: Job, monitor: Monitor | None = None) -> Iterator[Run]:
        """Start a job, once there is room for it.

        Leaving the block closes its sources, aborts what it did not commit, and drops its staged rows.

        Args:
            job: The job. Of the session's settings, it may only repeat those that the session has.
            monitor: Receives this job's progress, and can cancel it alone.
        """
        if self.host is None:
            raise RuntimeError("A session runs jobs only inside its `with` block.")
        self._check_settings(job)
        # Two threads may both look up a connection, but paths that one job reached through two would not be equal.
        resolve = cast(Resolver, cache(self.resolve))
        redactor = Redactor()
        redactor.add_settings(job)
        with (
            job_monitor(monitor or self._monitor, self._monitor) as own_monitor,
            self._take_slot(own_monitor),
            redactor.guard_logs(own_monitor),
            redactor.guard_errors(),
            _explain_full_disk(),
            self.host.start_job(own_monitor, redactor) as engine,
            ExitStack() as cleanup,
        ):
            yield Run(AccountingEngine(engine), resolve, own_monitor, cleanup, redactor)

    def _check_settings(self, job: Job) -> None:
        for name in Job.model_fields:
            if name in job.model_fields_set and getattr(job, name) != getattr(self.settings, name):
                raise JobError(f"All the jobs of a session share one {name!r}. Remove this job's own.")

    @contextmanager
    def _take_slot(self, monitor: Monitor) -> Iterator[None]:
        while not self._free_slots.acquire(timeout=_POLL_SECONDS):
            monitor.check()
        try:
            yield
        finally:
            self._free_slots.release()


@contextmanager
def start(job: Job, resolve: Resolver | None, monitor: Monitor | None) -> Iterator[Run]:
    """Start a job in a session of its own."""
    with Session(job, resolve, monitor) as session, session.start(job) as run:
        yield run


@contextmanager
def _explain_full_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise TransientError("The disk is full. Free some space, or point 'temp_folder' at a larger disk.") from None
