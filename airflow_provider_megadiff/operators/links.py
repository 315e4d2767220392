"""The address of a task's report in the Airflow UI."""

from typing import TYPE_CHECKING
from urllib.parse import quote, urlsplit

from airflow.sdk import BaseOperator, BaseOperatorLink, conf

if TYPE_CHECKING:
    from airflow.sdk.types import TaskInstanceKey

URL_PREFIX = "/megadiff"


def report_url(*task_instance: str) -> str:
    """Build a report's URL from the quoted DAG id, run id, task id and map index. It has no host, to suit any proxy."""
    base = urlsplit(conf.get("api", "base_url", fallback=None) or "").path.rstrip("/")
    return "/".join([f"{base}{URL_PREFIX}/report", *task_instance])


class ReportLink(BaseOperatorLink):
    """The button that opens the report of a comparison's task instance."""

    name = "megadiff report"

    def get_link(self, operator: BaseOperator, *, ti_key: "TaskInstanceKey") -> str:
        """Return the URL of this task instance's report."""
        index = -1 if ti_key.map_index is None else ti_key.map_index
        return report_url(
            *(quote(str(part), safe="") for part in (ti_key.dag_id, ti_key.run_id, ti_key.task_id, index))
        )
