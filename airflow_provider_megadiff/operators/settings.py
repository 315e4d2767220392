"""The `[megadiff]` section of Airflow's configuration, and the work folder that it names."""

import os
import re
from typing import Any, Literal, NamedTuple
from uuid import UUID

from airflow.sdk import conf

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.spec.base import is_url


def _option(name: str) -> str | None:
    return conf.get("megadiff", name, fallback=None) or None


def job_defaults() -> dict[str, Any]:
    """Return the configured settings, for jobs that leave them out."""
    engine, conn_id = _option("engine"), _option("spark_conn_id")
    defaults = {
        "engine": {"type": engine, "conn_id": conn_id} if engine == "spark" else engine,
        "memory_limit": _option("memory_limit"),
        "temp_folder": _option("temp_folder"),
    }
    return {name: value for name, value in defaults.items() if value}


def retention_days() -> int | None:
    """Return the days for which reports are kept, or None to keep them for ever."""
    days = _option("report_retention_days")
    if days is not None and not (days.isdecimal() and int(days)):
        raise JobError(
            f"[megadiff] report_retention_days is {days!r}. Give a whole number from 1, or nothing to keep all reports."
        )
    return int(days) if days else None


class StorageLocation(NamedTuple):
    """A path or URL, with its connection."""

    path: str
    conn_id: str | None


def work_location(
    kind: Literal["datasets", "reports"], dag_id: str, run_id: str, task_id: str | None = None, map_index: int = -1
) -> StorageLocation:
    """Return the folder of one DAG run, or of one task instance in it. No id can lead out of the work folder."""
    return _join_work_folder(kind, dag_id, run_id, task_id, str(map_index) if map_index >= 0 else None)


def reports_location() -> StorageLocation:
    """Return the folder that holds the reports of all DAGs."""
    return _join_work_folder("reports")


def index_location(dag_id: str, task_id: str, map_index: int) -> StorageLocation:
    """Return the folder that lists the runs of a task, or of one map index of it."""
    return _join_work_folder("history", dag_id, task_id, str(map_index))


def report_location(dag_id: str, run_id: str, task_id: str, map_index: int, try_id: UUID) -> StorageLocation:
    """Return the folder of one try's report. Each try has its own id, so an earlier report is never shown for it."""
    path, conn_id = work_location("reports", dag_id, run_id, task_id, map_index)
    return StorageLocation(f"{path}/{try_id}", conn_id)


def _join_work_folder(*names: str | None) -> StorageLocation:
    root = _option("work_folder") or os.path.join(os.environ.get("AIRFLOW_HOME", "~/airflow"), "megadiff")
    if not is_url(root):
        root = os.path.abspath(os.path.expanduser(root))
    path = "/".join([root.rstrip("/"), *map(_folder_name, filter(None, names))])
    return StorageLocation(path, _option("work_conn_id"))


def _folder_name(name: str) -> str:
    """Percent-encode the characters of an id that have a meaning in a path."""
    # fsspec reads two colons as a chain of URLs.
    return re.sub(r"^\.|(?<=:):|[^\w.:+-]", lambda match: "%" + match[0].encode().hex("%").upper(), name)
