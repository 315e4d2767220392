"""What every job does first: start its engine, and open its sources."""

import errno
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from os import PathLike
from typing import TypeVar, cast

from airflow_provider_megadiff.engines.accounting import AccountingEngine
from airflow_provider_megadiff.engines.base import Engine, Rows
from airflow_provider_megadiff.engines.embedded import LocalEngine, local_workspace
from airflow_provider_megadiff.errors import JobError, TransientError
from airflow_provider_megadiff.monitor import CURRENT, Monitor
from airflow_provider_megadiff.pipeline.envelope import add_envelope
from airflow_provider_megadiff.redaction import Redactor
from airflow_provider_megadiff.spec.access import Resolver, no_connections
from airflow_provider_megadiff.spec.job import Job
from airflow_provider_megadiff.spec.source import Source
from airflow_provider_megadiff.spec.spark import SparkEngine
from airflow_provider_megadiff.stores.base import FULL_SCAN, OpenSource, ScanRequest
from airflow_provider_megadiff.values.schema import ColumnKind, Schema

J = TypeVar("J", bound=Job)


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
        reading, rows = self.cleanup.enter_context(opening)
        if tagged := [column.name for column in reading.schema.columns if column.protected or column.encrypted]:
            self.redactor.add_tagged_names(tagged)
        else:
            self.hide_undeclared_names(source, reading.schema)
        return reading, rows

    def hide_undeclared_names(self, source: Source, schema: Schema) -> None:
        """Keep the names that no schema declares out of messages."""
        names = (column.name for column in schema.columns if column.kind is not ColumnKind.TYPED)
        self.redactor.add_doubtful_names([source.rename.get(name, name) for name in names])


def job_of(kind: type[J], job: object, variables: Mapping[str, str] | None, settings: Mapping[str, object]) -> J:
    """A job from a spec, a dict or a file, with these settings on top. A setting of None counts as not given."""
    given = {name: value for name, value in settings.items() if value is not None}
    if isinstance(job, str | PathLike):
        from airflow_provider_megadiff.spec.job_files import load_job

        job = load_job(kind, job, variables, given=given)
    if isinstance(job, kind):
        return job.changed(**given)
    if job is None or isinstance(job, Mapping):
        return kind.parse({**(job or {}), **given})
    raise JobError(f"'job' must be a {kind.__name__}, a dict or the path of a job file.")


@contextmanager
def start(job: Job, resolve: Resolver | None, monitor: Monitor | None) -> Iterator[Run]:
    # One login for each connection: paths that were reached through two would never be equal.
    resolve = cast(Resolver, cache(resolve or no_connections))
    monitor = monitor or Monitor()
    redactor = Redactor()
    redactor.add_settings(job)
    with redactor.guard_logs(), redactor.guard_errors(), _explain_full_disk(), ExitStack() as cleanup:
        cleanup.callback(CURRENT.reset, CURRENT.set(monitor))
        engine: Engine
        if isinstance(job.engine, SparkEngine):
            from airflow_provider_megadiff.engines.spark import start_spark

            engine = cleanup.enter_context(start_spark(job, job.engine, resolve, monitor, redactor))
        else:
            engine = LocalEngine(cleanup.enter_context(local_workspace(job.memory_limit, job.temp_folder, monitor)))
        yield Run(AccountingEngine(engine), resolve, monitor, cleanup, redactor)


@contextmanager
def _explain_full_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise TransientError("The disk is full. Free some space, or point 'temp_folder' at a larger disk.") from None
