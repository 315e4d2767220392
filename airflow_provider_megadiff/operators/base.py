"""What every operator that runs a job does: build it, run it so that it can be stopped, and sort its failures."""

import contextvars
import logging
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from airflow.sdk import Asset, BaseOperator, Context, XComArg
from airflow.sdk.exceptions import AirflowFailException

from airflow_provider_megadiff.errors import DataError, JobError
from airflow_provider_megadiff.monitor import Monitor
from airflow_provider_megadiff.operators.arguments import (
    Argument,
    ArgumentError,
    plain,
    refuse_literal_secrets,
    refuse_secrets,
    rendered,
)
from airflow_provider_megadiff.operators.jobs import J, build_job
from airflow_provider_megadiff.operators.lineage import Lineage
from airflow_provider_megadiff.operators.mapping import CheckedPartial

if TYPE_CHECKING:
    from airflow.providers.openlineage.extractors import OperatorLineage

R = TypeVar("R")

_STOPPING_SECONDS = 30


@contextmanager
def without_retry() -> Iterator[None]:
    """Fail the task for good on a bad job or bad data. Passing faults go on to Airflow's retries."""
    try:
        yield
    except (JobError, DataError) as error:
        raise AirflowFailException(str(error)) from None


class JobOperator(BaseOperator, Generic[J]):
    """The base of megadiff's operators. Every argument is templated, and one that is None counts as not given.

    :param engine: "embedded", "spark", or the Spark engine's settings. The default is `[megadiff] engine`.
    :param memory_limit: Such as "2GB". The default is `[megadiff] memory_limit`.
    :param temp_folder: Where rows spill. The default is `[megadiff] temp_folder`.
    """

    template_fields: Sequence[str] = ("engine", "memory_limit", "temp_folder")
    ui_color = "#dcefe9"

    def __init__(
        self, *, engine: Argument = None, memory_limit: Argument = None, temp_folder: Argument = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self._kept: list[str] = []  # not `template_fields`, to which a user's subclass may add
        self._keep(engine=engine, memory_limit=memory_limit, temp_folder=temp_folder)
        self._monitor: Monitor | None = None
        self._killed = False
        self._lineage: Lineage | None = None

    if not TYPE_CHECKING:  # type checkers keep Airflow's signature

        @classmethod
        def partial(cls, **kwargs: Any) -> CheckedPartial:
            made = super().partial(**kwargs)
            made.__class__ = CheckedPartial
            return made

    def on_kill(self) -> None:
        self._killed = True  # the work may not have started yet
        if self._monitor:
            self._monitor.cancel()

    def get_openlineage_facets_on_complete(self, task_instance: object) -> "OperatorLineage[Any, Any] | None":
        """OpenLineage also asks this of a task that failed."""
        return self._lineage.facets() if self._lineage else None

    def _keep(self, **arguments: Argument) -> None:
        for name, value in arguments.items():
            refuse_literal_secrets(name, value)
            setattr(self, name, plain(value))
            self._kept.append(name)

    def _do_render_template_fields(self, *args: Any, **kwargs: Any) -> None:
        """The one step that mapped tasks take too, before Airflow stores the rendered arguments."""
        before = {name: getattr(self, name) for name in self._kept}
        super()._do_render_template_fields(*args, **kwargs)
        for name, template in before.items():
            refuse_secrets(name, value := getattr(self, name))
            if value is None and isinstance(template, XComArg):
                upstream, _ = next(template.iter_references())
                raise ArgumentError(
                    f"{name}: the task {upstream.task_id!r} gave no value. "
                    "Check that it has run and returned one, and that its do_xcom_push is not off."
                )

    def _arguments(self) -> dict[str, Any]:
        """The rendered arguments that were given."""
        return {name: rendered(value) for name in self._kept if (value := getattr(self, name)) is not None}

    def _job(self, kind: type[J], arguments: dict[str, Any], load: Callable[..., J] | None = None) -> J:
        return build_job(kind, arguments, self._folder(), load)

    def _folder(self) -> str:
        """Give the DAG file's folder, at which relative paths start."""
        return os.path.dirname(dag.fileloc) if (dag := self.get_dag()) else ""

    def _run(self, work: Callable[[Monitor], R]) -> R:
        """Work in a second thread. Signals reach only the first, and only while it is not inside a driver or engine."""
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
            if not outcome.done():  # a time-out: let the work remove what it has not committed
                monitor.cancel()
                wait([outcome], _STOPPING_SECONDS)

    def _announce(self, context: Context, summary: dict[str, Any]) -> None:
        """Give the summary to XCom, and to the events of the task's assets."""
        context["ti"].xcom_push("summary", summary)
        for outlet in self.outlets:
            if isinstance(outlet, Asset):
                context["outlet_events"][outlet].extra.update(summary)
