"""The addresses of megadiff's pages in the Airflow UI."""

from typing import TYPE_CHECKING, Literal
from urllib.parse import quote, urljoin, urlsplit

from airflow.sdk import BaseOperator, BaseOperatorLink, conf

if TYPE_CHECKING:
    from airflow.sdk.types import TaskInstanceKey

URL_PREFIX = "/megadiff"


def _read_base_url() -> str:
    return conf.get("api", "base_url", fallback=None) or ""


def airflow_url(path: str) -> str:
    """Build the URL of a path on the API server. It has no host, to suit any proxy."""
    return urlsplit(_read_base_url()).path.rstrip("/") + path


def absolute_url(url: str) -> str:
    """Add the host of `[api] base_url`, if that is set, for a link in a log."""
    return urljoin(_read_base_url(), url)


def page_url(*parts: object) -> str:
    """Build the URL of one of megadiff's pages from the unquoted parts of its path."""
    return airflow_url(f"{URL_PREFIX}/" + "/".join(quote(str(part), safe="") for part in parts))


def task_instance_url(
    page: Literal["report", "tab", "state"], dag_id: str, run_id: str, task_id: str, map_index: int
) -> str:
    """Build the URL of a page about one task instance."""
    return page_url(page, dag_id, run_id, task_id, map_index)


class ReportLink(BaseOperatorLink):
    """The button that opens the report of a comparison's task instance."""

    name = "megadiff report"

    def get_link(self, operator: BaseOperator, *, ti_key: "TaskInstanceKey") -> str:
        """Return the URL of this task instance's report."""
        index = -1 if ti_key.map_index is None else ti_key.map_index
        return task_instance_url("report", ti_key.dag_id, ti_key.run_id, ti_key.task_id, index)
