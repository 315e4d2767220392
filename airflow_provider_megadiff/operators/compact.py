"""The operator that merges datasets."""

from collections.abc import Sequence
from typing import Any

from airflow.sdk import Context

from airflow_provider_megadiff.hooks import resolve
from airflow_provider_megadiff.operators.base import run_time
from airflow_provider_megadiff.operators.dataset import DatasetOperator
from airflow_provider_megadiff.operators.lineage import Lineage
from airflow_provider_megadiff.operators.mapping import claim_outputs, list_folders
from airflow_provider_megadiff.operators.parameters import (
    EngineArg,
    PathArg,
    SinkArg,
    SourceArg,
    Templated,
)
from airflow_provider_megadiff.spec.job import CompactJob
from airflow_provider_megadiff.spec.sinks import Sink


class CompactOperator(DatasetOperator[CompactJob]):
    """Merge tagged datasets into one that holds the latest row for each primary key. Every argument is templated.

    :param sources: The datasets to merge, or the `.output` of a mapped operator. The sink may be one of them.
    :param sink: Where to write. The default is a private dataset in the work folder, which `CleanupOperator` removes.
    :param engine: "embedded", "spark", or the Spark engine's settings. The default is `[megadiff] engine`.
    :param memory_limit: The memory that the job may use, such as "2GB". The default is `[megadiff] memory_limit`.
    :param temp_folder: Where rows that do not fit in memory go. The default is `[megadiff] temp_folder`.
    """

    template_fields: Sequence[str] = ("sources", *DatasetOperator.template_fields)

    def __init__(
        self,
        *,
        sources: SourceArg | Sequence[SourceArg],
        sink: SinkArg = None,
        engine: EngineArg = None,
        memory_limit: Templated[int] = None,
        temp_folder: PathArg = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(sink=sink, engine=engine, memory_limit=memory_limit, temp_folder=temp_folder, **kwargs)
        self._store_arguments(sources=sources)

    def _write(self, settings: dict[str, Any], context: Context) -> tuple[Sink, dict[str, Any]]:
        from airflow_provider_megadiff.jobs.compact.run import compact

        job = self._job(CompactJob, settings)
        if all(source.location != job.sink.location for source in job.sources):  # else it keeps what is there
            claim_outputs(context, *list_folders(job.sink))
        self._lineage = Lineage(job.sources, job.sink)
        now = run_time(context)
        return job.sink, self._run(lambda monitor: compact(job, now=now, resolve=resolve, monitor=monitor)).to_dict()
