"""The base of the operators that write a dataset or a table."""

from abc import abstractmethod
from collections.abc import Sequence
from string import punctuation
from typing import Any
from urllib.parse import quote

from airflow.sdk import Asset, AssetAlias, Context

from airflow_provider_megadiff.hooks import resolve
from airflow_provider_megadiff.operators.base import JobOperator, without_retry
from airflow_provider_megadiff.operators.jobs import J
from airflow_provider_megadiff.operators.mapping import map_index
from airflow_provider_megadiff.operators.parameters import (
    SinkArg,
)
from airflow_provider_megadiff.operators.settings import work_location
from airflow_provider_megadiff.spec.sinks import Sink

_COUNTS = (
    "Read {rows_read:,} rows, rejected {rows_rejected:,}, and wrote {rows_written:,} to {path}. Verified: {verified}"
)


class DatasetOperator(JobOperator[J]):
    """Writes to a sink, and returns the source that reads it. Its counts go to the XCom `summary`."""

    template_fields: Sequence[str] = ("sink", *JobOperator.template_fields)

    def __init__(self, *, sink: SinkArg = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._store_arguments(sink=sink)
        # A mapped task is always given `outlets`, and the scheduler would not know of one that is added here.
        self._needs_outlet = "outlets" not in kwargs and not self.outlets
        if sink is not None:
            self._declare_outlet()

    def execute(self, context: Context) -> dict[str, Any]:
        """Run the job, and return the settings of a source that reads its output."""
        with without_retry():
            settings = self._arguments()
            if "sink" not in settings and "job" not in settings:
                task = context["ti"]
                location = work_location("datasets", task.dag_id, task.run_id, task.task_id, map_index(context))
                scratch = {"private": True, "replace": True, "allow_empty": True}  # it holds only this task's last try
                settings["sink"] = {"type": "parquet", **scratch, **location._asdict()}
            sink, summary = self._write(settings, context)
        self.log.info("%s", _COUNTS.format_map(summary))
        if summary.get("skipped"):
            self.log.warning("Skipped: %s", summary["skipped"])
        if self._lineage:
            self._lineage.rows_written = summary["rows_written"]
        self._publish_summary(context, summary)
        for outlet in self.outlets:
            if isinstance(outlet, AssetAlias):
                context["outlet_events"][outlet].add(Asset(_quote_asset_name(sink.asset_uri(resolve))), summary)
        return sink.as_source().settings()

    @abstractmethod
    def _write(self, settings: dict[str, Any], context: Context) -> tuple[Sink, dict[str, Any]]:
        """Run the job that these settings describe, and return its sink and its counts."""

    def _declare_outlet(self) -> None:
        """Add an asset alias as the outlet, unless the task has outlets already.

        It is an alias because the path is known only once it is rendered, and an S3 asset would import boto3.
        """
        if self._needs_outlet:
            self.outlets = [AssetAlias(_quote_asset_name(f"{self.dag_id}.{self.task_id}"))]


def _quote_asset_name(name: str) -> str:
    """Percent-encode what is not ASCII, which Airflow's database refuses in an asset."""
    return quote(name, safe=f"{punctuation} ")
