"""The operator that merges datasets."""

from collections.abc import Sequence
from typing import Any

from airflow.sdk import Context

from airflow_provider_megadiff.hooks import resolve
from airflow_provider_megadiff.operators.arguments import Argument
from airflow_provider_megadiff.operators.dataset import DatasetOperator
from airflow_provider_megadiff.operators.lineage import Lineage
from airflow_provider_megadiff.operators.mapping import claim
from airflow_provider_megadiff.operators.settings import Place
from airflow_provider_megadiff.spec.compact import CompactJob
from airflow_provider_megadiff.spec.sinks import Sink


class CompactOperator(DatasetOperator[CompactJob]):
    """Merge tagged datasets into one that holds the latest row for each primary key.

    :param sources: Datasets, or the `.output` of a mapped operator. The sink may be one of them.
    """

    template_fields: Sequence[str] = ("sources", *DatasetOperator.template_fields)

    def __init__(self, *, sources: Argument, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._keep(sources=sources)

    def _write(self, settings: dict[str, Any], context: Context) -> tuple[Sink, dict[str, Any]]:
        from airflow_provider_megadiff.jobs.compact.run import compact

        job = self._job(CompactJob, settings)
        if all(getattr(source, "path", None) != job.sink.path for source in job.sources):  # else it keeps what is there
            claim(context, Place(job.sink.path, job.sink.conn_id))
        self._lineage = Lineage(job.sources, job.sink)
        return job.sink, self._run(lambda monitor: compact(job, resolve=resolve, monitor=monitor)).to_dict()
