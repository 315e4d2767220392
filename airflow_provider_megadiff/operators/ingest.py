"""Operators that read a source, convert its rows and write a dataset."""

from collections.abc import Sequence
from typing import Any

from airflow.sdk import Context

from airflow_provider_megadiff.errors import ValidationFailedError
from airflow_provider_megadiff.hooks import resolve
from airflow_provider_megadiff.operators.arguments import Argument
from airflow_provider_megadiff.operators.dataset import DatasetOperator
from airflow_provider_megadiff.operators.lineage import Lineage
from airflow_provider_megadiff.operators.mapping import claim
from airflow_provider_megadiff.operators.settings import Place
from airflow_provider_megadiff.spec.ingest import IngestJob
from airflow_provider_megadiff.spec.sinks import Sink
from airflow_provider_megadiff.spec.steps import ValidateStep


class SourceOperator(DatasetOperator[IngestJob]):
    """Runs an ingest job. Its clock is the run's own time, so that a retry or a backfill gives the same rows.

    :param source: A path, a source's settings, or another operator's `.output`.
    :param quarantine: A sink for rejected rows. Without it, the first one fails the task.
    """

    template_fields: Sequence[str] = ("source", "quarantine", *DatasetOperator.template_fields)

    def __init__(self, *, source: Argument = None, quarantine: Argument = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._keep(source=source, quarantine=quarantine)

    def _write(self, settings: dict[str, Any], context: Context) -> tuple[Sink, dict[str, Any]]:
        from airflow_provider_megadiff.jobs.ingest.run import ingest, load_ingest_job

        job, variables = self._job(IngestJob, settings, load_ingest_job), settings.get("variables")
        claim(context, *(Place(sink.path, sink.conn_id) for sink in (job.sink, job.quarantine) if sink))
        now = context.get("data_interval_end") or context["dag_run"].run_after
        self._lineage = lineage = Lineage([job.source], job.sink)
        try:
            result = self._run(
                lambda monitor: ingest(job, variables=variables, now=now, resolve=resolve, monitor=monitor)
            )
        except ValidationFailedError:
            lineage.valid = False
            raise
        if any(isinstance(step, ValidateStep) for step in job.steps):
            lineage.valid = True
        return job.sink, result.to_dict()


class IngestOperator(SourceOperator):
    """Read `source`, run `steps` on its rows in one pass, and commit them to `sink`.

    :param steps: The steps, in order.
    :param units: Read the source once for each value of these variables.
    :param job: A `.yaml`, `.json` or `.pull` file. The other arguments replace its settings.
    :param variables: The values of the job file's `{{name}}` variables.
    """

    template_fields: Sequence[str] = ("steps", "units", "job", "variables", *SourceOperator.template_fields)

    def __init__(
        self,
        *,
        steps: Argument = None,
        units: Argument = None,
        job: Argument = None,
        variables: Argument = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._keep(steps=steps, units=units, job=job, variables=variables)
        if job is not None:
            self._declare_outlet()


class TransformOperator(IngestOperator):
    """`IngestOperator` by the name that suits a task in the middle of a chain."""
