"""What every job does first: start its engine, and open its sources."""

import errno
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, partial
from os import PathLike
from typing import TypeVar, cast

from airflow_provider_megadiff.engines.accounting import AccountedRows, AccountingEngine
from airflow_provider_megadiff.engines.base import Engine, Rows
from airflow_provider_megadiff.engines.embedded import LocalEngine, local_workspace
from airflow_provider_megadiff.errors import JobError, TransientError
from airflow_provider_megadiff.monitor import CURRENT, Monitor
from airflow_provider_megadiff.redaction import Redactor
from airflow_provider_megadiff.runtime.skipped import merge_skipped
from airflow_provider_megadiff.spec.access import Resolver, no_connections
from airflow_provider_megadiff.spec.job import Job
from airflow_provider_megadiff.spec.source import Source
from airflow_provider_megadiff.spec.spark import SparkEngine
from airflow_provider_megadiff.spec.summary import Skips
from airflow_provider_megadiff.stores.base import OpenSource
from airflow_provider_megadiff.stores.sets import find_sets_and_lists, settle_sets
from airflow_provider_megadiff.stores.view import DocumentStats, View, survey
from airflow_provider_megadiff.values.paths import Path
from airflow_provider_megadiff.values.schema import ColumnKind, Schema

J = TypeVar("J", bound=Job)


@dataclass(frozen=True)
class Input:
    """An open source whose schema is complete. Read each split of `rows` through `view`."""

    reading: OpenSource
    view: View
    rows: AccountedRows
    survey: DocumentStats | None
    """What the documents hold, if the source has any."""
    redactor: Redactor
    some_sets: Mapping[str, tuple[Path, ...]] = field(default_factory=dict)
    """By column, the paths that hold a set in some rows and a list in others."""

    @property
    def skipped(self) -> Skips:
        """What the source left out. The counts of rows are complete once all the rows have been read."""
        return {
            cause: found.model_copy(update={"names": list(map(self.redactor.redact_path, found.names))})
            for cause, found in merge_skipped([self.reading.skipped, self.rows.skipped]).items()
        }


@dataclass(frozen=True)
class Run:
    """One run of a job."""

    engine: Engine
    resolve: Resolver
    monitor: Monitor
    cleanup: ExitStack
    """Closed when the run ends, before its engine stops."""
    redactor: Redactor

    def open(self, source: Source) -> Input:
        return self.complete(source, *self.plan(source))

    def plan(self, source: Source) -> tuple[OpenSource, Rows]:
        """Open a source without reading its rows."""
        self.redactor.add_settings(source)
        reading, rows = self.cleanup.enter_context(self.engine.open(source, self.resolve))
        if tagged := [column.name for column in reading.schema.columns if column.protected or column.encrypted]:
            self.redactor.add_tagged_names(tagged)
        else:
            self._doubt_names(source, reading.schema)
        return reading, rows

    def _doubt_names(self, source: Source, schema: Schema) -> None:
        """Keep the names that no schema declares out of messages."""
        names = (column.name for column in schema.columns if column.kind is not ColumnKind.TYPED)
        self.redactor.add_doubtful_names([source.rename.get(name, name) for name in names])

    def complete(self, source: Source, reading: OpenSource, planned: Rows) -> Input:
        """Documents are read at once, and staged, since only the data can tell their fields and types."""
        if reading.with_marks:
            planned = self.engine.rows(list(map(reading.with_marks, reading.splits)))
        schema, rows = reading.schema, AccountedRows(planned)
        if not schema.discovered and all(column.kind is not ColumnKind.DOCUMENT for column in schema.columns):
            view = View.of(source, schema, reading.label)
            if not view.undeclared_paths.paths:
                return Input(reading, view, rows, None, self.redactor)
        self.monitor.begin(f"Reading {reading.label}", reading.rows)
        rows, surveys = rows.stage(partial(survey, schema, reading.label))
        found = DocumentStats.merged(surveys)
        schema = found.complete(schema, reading.label)
        self._doubt_names(source, schema)
        view = View.of(source, schema, reading.label, empty=not found.rows)
        if (undeclared := view.undeclared_paths).paths:
            self.monitor.begin("Looking for protected fields")
            undeclared.check(rows.run(undeclared.follow), reading.label)
        if not reading.with_marks:
            return Input(reading, view, rows, found, self.redactor)
        some_sets: dict[str, tuple[Path, ...]] = {}
        if found.sets:
            self.monitor.begin("Telling sets from lists")
            view, some_sets = settle_sets(view, set().union(*rows.run(partial(find_sets_and_lists, view))))
        return Input(reading, replace(view, drops_marks=True), rows, found, self.redactor, some_sets)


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
