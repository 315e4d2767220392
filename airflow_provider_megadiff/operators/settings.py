"""The `[megadiff]` section of Airflow's configuration, and the work folder that it names."""

import os
import re
from typing import Any, Literal, NamedTuple
from uuid import UUID

from airflow.sdk import conf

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


class StorageLocation(NamedTuple):
    """A path or URL, with its connection."""

    path: str
    conn_id: str | None


def work_location(
    kind: Literal["datasets", "reports"], dag_id: str, run_id: str, task_id: str | None = None, map_index: int = -1
) -> StorageLocation:
    """Return the folder of one DAG run, or of one task instance in it. No id can lead out of the work folder."""
    root = _option("work_folder") or os.path.join(os.environ.get("AIRFLOW_HOME", "~/airflow"), "megadiff")
    if not is_url(root):
        root = os.path.abspath(os.path.expanduser(root))
    names = [dag_id, run_id, task_id, str(map_index) if map_index >= 0 else None]
    return StorageLocation(
        "/".join([root.rstrip("/"), kind, *map(_folder_name, filter(None, names))]), _option("work_conn_id")
    )


def report_location(dag_id: str, run_id: str, task_id: str, map_index: int, try_id: UUID) -> StorageLocation:
    """Return the folder of one try's report. Each try has its own id, so an earlier report is never shown for it."""
    path, conn_id = work_location("reports", dag_id, run_id, task_id, map_index)
    return StorageLocation(f"{path}/{try_id}", conn_id)


def _folder_name(name: str) -> str:
    """Percent-encode the characters of an id that have a meaning in a path."""
    # fsspec reads two colons as a chain of URLs.
    return re.sub(r"^\.|(?<=:):|[^\w.:+-]", lambda match: "%" + match[0].encode().hex("%").upper(), name)
