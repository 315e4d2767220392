"""The base of the operators that run a job: builds it, runs it so that it can be stopped, and classifies errors."""

import contextvars
import logging
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from airflow.sdk import Asset, Context, XComArg
from airflow.sdk.exceptions import AirflowFailException

from airflow_provider_megadiff.errors import DataError, JobError
from airflow_provider_megadiff.monitor import Monitor
from airflow_provider_megadiff.operators.arguments import (
    ArgumentError,
    refuse_literal_secrets,
    refuse_secrets,
    specs_to_dicts,
    to_job_setting,
)
from airflow_provider_megadiff.operators.compat import CheckedOperator
from airflow_provider_megadiff.operators.jobs import J, build_operator_job
from airflow_provider_megadiff.operators.lineage import Lineage
from airflow_provider_megadiff.operators.parameters import (
    EngineArg,
    PathArg,
    Templated,
)
from airflow_provider_megadiff.runtime.process import rare_garbage_collection

if TYPE_CHECKING:
    from airflow.providers.openlineage.extractors import OperatorLineage

R = TypeVar("R")

_STOPPING_SECONDS = 30


@contextmanager
def without_retry() -> Iterator[None]:
    """Fail the task without a retry on a bad job or bad data. Transient errors are left to Airflow's retries."""
    try:
        yield
    except (JobError, DataError) as error:
        raise AirflowFailException(str(error)) from None


class JobOperator(CheckedOperator, Generic[J]):
    """The base of megadiff's operators. Every argument is templated, and one that is None counts as not given.

    Each public operator repeats the parameters of its bases, so that an editor can complete all of them.
    """

    template_fields: Sequence[str] = ("engine", "memory_limit", "temp_folder")
    ui_color = "#dcefe9"

    def __init__(
        self,
        *,
        engine: EngineArg = None,
        memory_limit: Templated[int] = None,
        temp_folder: PathArg = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._argument_names: list[str] = []  # not `template_fields`, to which a user's subclass may add
        self._store_arguments(engine=engine, memory_limit=memory_limit, temp_folder=temp_folder)
        self._monitor: Monitor | None = None
        self._killed = False
        self._lineage: Lineage | None = None

    def on_kill(self) -> None:
        """Cancel the job, or make it stop as soon as it starts."""
        self._killed = True  # the work may not have started yet
        if self._monitor:
            self._monitor.cancel()

    def get_openlineage_facets_on_complete(self, task_instance: object) -> "OperatorLineage[Any, Any] | None":
        """Return what the task read and wrote. OpenLineage also calls this for a task that failed."""
        return self._lineage.facets() if self._lineage else None

    def _store_arguments(self, **arguments: object) -> None:
        """Check the arguments for secrets, and set them as attributes that Airflow can render."""
        for name, value in arguments.items():
            refuse_literal_secrets(name, value)
            setattr(self, name, specs_to_dicts(value))
            self._argument_names.append(name)

    def _check_rendered(self, templates: dict[str, Any]) -> None:
        for name in self._argument_names:
            value, template = getattr(self, name), templates[name]
            refuse_secrets(name, value)
            if value is None and isinstance(template, XComArg):
                upstream, _ = next(template.iter_references())
                raise ArgumentError(
                    f"{name}: the task {upstream.task_id!r} gave no value. "
                    "Check that it has run and returned one, and that its do_xcom_push is not off."
                )

    def _arguments(self) -> dict[str, Any]:
        """Return the rendered arguments, without those that are None."""
        values = {name: getattr(self, name) for name in self._argument_names}
        return {name: to_job_setting(value) for name, value in values.items() if value is not None}

    def _job(self, kind: type[J], arguments: dict[str, Any]) -> J:
        return build_operator_job(kind, arguments, self._folder())

    def _folder(self) -> str:
        """Return the DAG file's folder, where relative paths start."""
        return os.path.dirname(dag.fileloc) if (dag := self.get_dag()) else ""

    @rare_garbage_collection()
    def _run(self, work: Callable[[Monitor], R]) -> R:
        """Run `work` in a second thread, so that the task can be stopped.

        Python handles signals only in the main thread, and only while that is not inside a driver or an engine.
        """
        from airflow_provider_megadiff.report.progress import LogMonitor

        self._monitor = monitor = LogMonitor(logging.getLogger("airflow.task.megadiff"))
        if self._killed:
            monitor.cancel()
        outcome: Future[R] = Future()

        def attempt() -> None:
            try:
                outcome.set_result(work(monitor))
            except BaseException as error:
                outcome.set_exception(error)

        threading.Thread(target=contextvars.copy_context().run, args=(attempt,), name="megadiff", daemon=True).start()
        try:
            return outcome.result()
        finally:
            if not outcome.done():  # the task timed out: let the job remove what it has not committed
                monitor.cancel()
                wait([outcome], _STOPPING_SECONDS)

    def _publish_summary(self, context: Context, summary: dict[str, Any]) -> None:
        """Push the summary to XCom, and add it to the events of the task's assets."""
        context["ti"].xcom_push("summary", summary)
        for outlet in self.outlets:
            if isinstance(outlet, Asset):
                context["outlet_events"][outlet].extra.update(summary)


def run_time(context: Context) -> datetime:
    """Return the time that steps see: that of the DAG run, so that a retry or a backfill gives the same rows."""
    return context.get("data_interval_end") or context["dag_run"].run_after
