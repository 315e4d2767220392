"""What the operators that have a report share: its link, and the record of each try for the history pages."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import TYPE_CHECKING, TypeVar

from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowFailException, AirflowTaskTimeout

from airflow_provider_megadiff.errors import MegadiffError
from airflow_provider_megadiff.hooks import resolve
from airflow_provider_megadiff.operators.base import JobOperator, run_time
from airflow_provider_megadiff.operators.compat import mask_secrets
from airflow_provider_megadiff.operators.jobs import J, build_operator_job
from airflow_provider_megadiff.operators.links import ReportLink, absolute_url, task_instance_url
from airflow_provider_megadiff.operators.mapping import map_index
from airflow_provider_megadiff.operators.settings import (
    index_location,
    report_location,
    reports_location,
    retention_days,
)
from airflow_provider_megadiff.spec.base import Spec
from airflow_provider_megadiff.spec.compare import CompareJob
from airflow_provider_megadiff.spec.history import Result, TryRecord
from airflow_provider_megadiff.spec.reconcile import ReconcileJob

if TYPE_CHECKING:
    from airflow_provider_megadiff.fs.paths import FilePath
    from airflow_provider_megadiff.jobs.compare.result import Comparison

RECORD_KEY = "megadiff_record"
"""The XCom with a copy of `record.json`, so that one query can chart a year of runs."""

_log = logging.getLogger("airflow.task.megadiff")

C = TypeVar("C", CompareJob, ReconcileJob)


class ReportingOperator(JobOperator[J]):
    """The base of the operators that have a report and a history in the UI. `execute` must use `record_try`."""

    operator_extra_links = (ReportLink(),)

    def _prepare_job(self, kind: type[C], context: Context) -> tuple[C, Mapping[str, str] | None, bool]:
        """Build the job from the arguments. If they are wrong, an earlier verdict in `out` is removed.

        Returns:
            The job, its variables, and whether differences fail the task.
        """
        from airflow_provider_megadiff.jobs.compare.previous import remove_result_if_invalid

        settings = self._arguments()
        variables = settings.get("variables")
        with remove_result_if_invalid(settings.get("job"), variables, settings, resolve, self._folder()):
            fails = FailureSetting(fail_on_difference=settings.pop("fail_on_difference", True)).fail_on_difference
            job = build_operator_job(kind, settings, self._folder())
        return job.with_settings(now=job.now or run_time(context)), variables, fails

    def _note_render_failure(self, context: Context, error: Exception) -> None:
        Attempt(context).record_failure(error)


class Attempt:
    """One try of a task. A failure to record it is logged, and never changes the task's outcome.

    Attributes:
        location: The folder for the try's report.
        is_recorded: Whether the try has reached a verdict.
    """

    def __init__(self, context: Context) -> None:
        self._context = context
        self._task = task = context["ti"]
        self._map_index = map_index(context)
        self.location = report_location(task.dag_id, task.run_id, task.task_id, self._map_index, task.id)
        self.is_recorded = False

    def record(self, result: Result) -> None:
        """Add a verdict to the task's history. Call this once the report is saved."""
        with self._record_verdict():
            self._save(TryRecord(try_id=self._task.id, result=result))

    def record_comparison(self, comparison: "Comparison") -> None:
        """Do as `record` does, and also compare the differing keys with those of the run before."""
        from airflow_provider_megadiff.jobs.history.keys import track_keys
        from airflow_provider_megadiff.jobs.history.records import IndexEntry, add_to_index, find_run_before

        task, run = self._task, self._context["dag_run"]
        run_time = run.logical_date or run.run_after
        with self._record_verdict():
            index = _locate(*index_location(task.dag_id, task.task_id, self._map_index))
            before = None
            if entry := find_run_before(index, run_time):
                earlier = report_location(task.dag_id, entry.run_id, task.task_id, self._map_index, entry.try_id)
                before = entry, _locate(*earlier)
            record = track_keys(
                comparison.summary,
                comparison.evidence.keys,
                _locate(*self.location),
                try_id=task.id,
                label=task.rendered_map_index,
                before=before,
            )
            self._save(record)
            add_to_index(index, run_time, IndexEntry(task.run_id, task.id))

    def record_failure(self, error: BaseException) -> None:
        """Keep the cause for the task's tab. It may quote data, so it lies beside the report and expires with it."""
        from airflow_provider_megadiff.jobs.history.records import CAUSE

        with _warn_on_failure("The cause of the failure could not be kept for the megadiff tab"):
            (_locate(*self.location) / CAUSE).write_bytes(_describe_failure(error).encode(errors="replace"))
            self._save(TryRecord(try_id=self._task.id, result=Result(outcome="error", headline="No verdict")))

    @contextmanager
    def _record_verdict(self) -> Iterator[None]:
        self.is_recorded = True
        task = self._task
        url = task_instance_url("report", task.dag_id, task.run_id, task.task_id, self._map_index)
        _log.info("The report is at %s", absolute_url(f"{url}?try_id={task.id}"))
        with _warn_on_failure("This run could not be added to the history"):
            yield

    def _save(self, record: TryRecord) -> None:
        from airflow_provider_megadiff.jobs.history.records import write_record

        write_record(_locate(*self.location), record)
        self._task.xcom_push(RECORD_KEY, record.model_dump(mode="json"))


@contextmanager
def record_try(context: Context) -> Iterator[Attempt]:
    """Record the cause if the block fails before it has recorded a verdict. Then apply the retention setting."""
    attempt = Attempt(context)
    try:
        yield attempt
    except (Exception, AirflowTaskTimeout) as error:
        if not attempt.is_recorded:
            attempt.record_failure(error)
        raise
    finally:
        _apply_retention()


def _apply_retention() -> None:
    from airflow_provider_megadiff.jobs.history.retention import expire_reports

    with _warn_on_failure("Old reports could not be removed"):
        if days := retention_days():
            removed = expire_reports(_locate(*reports_location()), days, datetime.now(UTC))
            _log.log(logging.INFO if removed else logging.DEBUG, "Files of expired reports removed: %d", removed)


def _describe_failure(error: BaseException) -> str:
    """Give megadiff's own message. Any other error's text has passed no redactor, so only its type is named."""
    if isinstance(error, MegadiffError | AirflowFailException):
        return mask_secrets(str(error))
    if isinstance(error, AirflowTaskTimeout):
        return "The task ran longer than its execution_timeout. Raise that, or compare fewer rows."
    return f"The task failed with {type(error).__name__}. Its log has the details."


@contextmanager
def _warn_on_failure(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        _log.warning("%s: %s", what, error if isinstance(error, MegadiffError) else type(error).__name__)


def _locate(path: str, conn_id: str | None) -> "FilePath":
    from airflow_provider_megadiff.fs.paths import locate

    return locate(path, conn_id, resolve)


class FailureSetting(Spec):
    """Parses `fail_on_difference` like any other setting, because a template renders it as the text "False"."""

    fail_on_difference: bool
