"""What the operators that write a dataset share."""

from abc import abstractmethod
from collections.abc import Sequence
from string import punctuation
from typing import Any
from urllib.parse import quote

from airflow.sdk import Asset, AssetAlias, Context

from airflow_provider_megadiff.operators.arguments import Argument
from airflow_provider_megadiff.operators.base import JobOperator, without_retry
from airflow_provider_megadiff.operators.jobs import J
from airflow_provider_megadiff.operators.mapping import map_index
from airflow_provider_megadiff.operators.settings import work_place
from airflow_provider_megadiff.spec.sinks import Sink

_COUNTS = "Read {rows_read:,} rows, rejected {rows_rejected:,}, and wrote {rows_written:,} to {path}"


class DatasetOperator(JobOperator[J]):
    """Writes a dataset, and returns the source that reads it. Its counts go to the XCom `summary`.

    :param sink: Where to write. The default is private Parquet in the work folder, which `CleanupOperator` removes.
    """

    template_fields: Sequence[str] = ("sink", *JobOperator.template_fields)

    def __init__(self, *, sink: Argument = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._keep(sink=sink)
        # A mapped task is always given `outlets`, and the scheduler would not know of one that is added here.
        self._needs_outlet = "outlets" not in kwargs and not self.outlets
        if sink is not None:
            self._declare_outlet()

    def execute(self, context: Context) -> dict[str, Any]:
        with without_retry():
            settings = self._arguments()
            if "sink" not in settings and "job" not in settings:
                task = context["ti"]
                place = work_place("datasets", task.dag_id, task.run_id, task.task_id, map_index(context))
                scratch = {"private": True, "replace": True, "allow_empty": True}  # it holds only this task's last try
                settings["sink"] = {"type": "parquet", **scratch, **place._asdict()}
            sink, summary = self._write(settings, context)
        self.log.info("%s", _COUNTS.format_map(summary))
        if summary.get("skipped"):
            self.log.warning("Skipped: %s", summary["skipped"])
        if self._lineage:
            self._lineage.rows_written = summary["rows_written"]
        self._announce(context, summary)
        for outlet in self.outlets:
            if isinstance(outlet, AssetAlias):
                context["outlet_events"][outlet].add(Asset(_ascii(sink.path)), summary)
        return sink.dataset.settings()

    @abstractmethod
    def _write(self, settings: dict[str, Any], context: Context) -> tuple[Sink, dict[str, Any]]:
        """Run the job that these settings describe. Gives its sink and its counts."""

    def _declare_outlet(self) -> None:
        """An alias, because the path is known only once it is rendered, and an S3 asset would import boto3."""
        if self._needs_outlet:
            self.outlets = [AssetAlias(_ascii(f"{self.dag_id}.{self.task_id}"))]


def _ascii(name: str) -> str:
    """Airflow's database refuses any other asset."""
    return quote(name, safe=f"{punctuation} ")
