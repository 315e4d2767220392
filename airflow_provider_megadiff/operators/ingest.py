"""Operators that read a source, convert its rows and write a dataset."""

from collections.abc import Mapping, Sequence
from typing import Any

from airflow.sdk import Context

from airflow_provider_megadiff.errors import ValidationFailedError
from airflow_provider_megadiff.hooks import resolve
from airflow_provider_megadiff.operators.base import run_time
from airflow_provider_megadiff.operators.dataset import DatasetOperator
from airflow_provider_megadiff.operators.lineage import Lineage
from airflow_provider_megadiff.operators.mapping import claim_outputs, list_folders, list_replaced_tables
from airflow_provider_megadiff.operators.parameters import (
    EngineArg,
    JobArg,
    NamesArg,
    PathArg,
    Settings,
    SinkArg,
    SourceArg,
    StepsArg,
    Templated,
)
from airflow_provider_megadiff.spec.job import IngestJob
from airflow_provider_megadiff.spec.sinks import Sink
from airflow_provider_megadiff.spec.steps import ValidateStep


class SourceOperator(DatasetOperator[IngestJob]):
    """Runs an ingest job. Its clock is the DAG run's time, so that a retry or a backfill gives the same rows."""

    template_fields: Sequence[str] = ("source", "quarantine", *DatasetOperator.template_fields)

    def __init__(self, *, source: SourceArg = None, quarantine: SinkArg = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._store_arguments(source=source, quarantine=quarantine)

    def _write(self, settings: dict[str, Any], context: Context) -> tuple[Sink, dict[str, Any]]:
        from airflow_provider_megadiff.jobs.ingest.run import ingest

        job, variables = self._job(IngestJob, settings), settings.get("variables")
        claim_outputs(context, *list_folders(job.sink, job.quarantine), *list_replaced_tables(job.sink, job.source))
        now = run_time(context)
        self._lineage = lineage = Lineage([job.source], job.sink)
        try:
            result = self._run(
                lambda monitor: ingest(job, variables=variables, now=now, resolve=resolve, monitor=monitor)
            )
        except ValidationFailedError:
            lineage.valid = False
            raise
        if any(isinstance(step, ValidateStep) for step in (*job.source.steps, *job.steps)):
            lineage.valid = True
        return job.sink, result.to_dict()


class IngestOperator(SourceOperator):
    """Read `source`, run `steps` on its rows in one pass, and commit them to `sink`. Every argument is templated.

    :param source: What to read: a path, a source's settings, or another operator's `.output`.
    :param steps: The steps to run on the rows, in order.
    :param sink: Where to write. The default is a private dataset in the work folder, which `CleanupOperator` removes.
    :param quarantine: A sink for rejected rows. Without it, the first rejected row fails the task.
    :param units: Variables with a list of values each. The source is read once for each combination.
    :param job: A job file, or its settings as a dict. The other arguments replace its settings.
    :param variables: The values of the job file's `{{name}}` variables.
    :param engine: "embedded", "spark", or the Spark engine's settings. The default is `[megadiff] engine`.
    :param memory_limit: The memory that the job may use, such as "2GB". The default is `[megadiff] memory_limit`.
    :param temp_folder: Where rows that do not fit in memory go. The default is `[megadiff] temp_folder`.
    """

    template_fields: Sequence[str] = ("steps", "units", "job", "variables", *SourceOperator.template_fields)

    def __init__(
        self,
        *,
        source: SourceArg = None,
        steps: StepsArg = None,
        sink: SinkArg = None,
        quarantine: SinkArg = None,
        units: Templated[Mapping[str, NamesArg]] = None,
        job: JobArg = None,
        variables: Templated[Settings] = None,
        engine: EngineArg = None,
        memory_limit: Templated[int] = None,
        temp_folder: PathArg = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            source=source,
            sink=sink,
            quarantine=quarantine,
            engine=engine,
            memory_limit=memory_limit,
            temp_folder=temp_folder,
            **kwargs,
        )
        self._store_arguments(steps=steps, units=units, job=job, variables=variables)
        if job is not None:
            self._declare_outlet()


class TransformOperator(IngestOperator):
    """Run steps on another task's output. This is `IngestOperator`, named for a task in the middle of a chain."""
