"""Helpers for mapped tasks."""

import os

from airflow.sdk import Context

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.hooks import resolve
from airflow_provider_megadiff.operators.settings import StorageLocation
from airflow_provider_megadiff.spec.base import is_url
from airflow_provider_megadiff.spec.sinks import Sink
from airflow_provider_megadiff.spec.source import Source

_CLAIM_KEY = "writes"


def map_index(context: Context) -> int:
    """Return the task instance's map index, or -1 if the task is not mapped."""
    index = context["ti"].map_index
    return -1 if index is None else index


def list_folders(*sinks: Sink | None) -> list[StorageLocation]:
    """List the folders that these sinks replace."""
    return [StorageLocation(sink.own_folder, dict(sink).get("conn_id")) for sink in sinks if sink and sink.own_folder]


def list_replaced_tables(sink: Sink, source: Source) -> list[StorageLocation]:
    """Name the rows of a table that a load replaces: all, or a window's. A dataset may bring a window of its own."""
    window = source.window
    if not sink.replaces_by_window or (window is None and source.keeps_window):
        return []
    rows = f" from {window.start.isoformat()} to {window.end.isoformat()}" if window else ""
    return [StorageLocation(f"{sink.asset_uri(resolve)}{rows}", dict(sink).get("conn_id"))]


def claim_outputs(context: Context, *locations: StorageLocation) -> None:
    """Raise if another instance of this mapped task writes to the same place, since one would replace the other.

    Each instance pushes its paths to XCom before it reads the others', so a race is always seen.
    """
    task, index = context["ti"], map_index(context)
    if index < 0 or not locations:
        return
    own = [[path.rstrip("/") if is_url(path) else os.path.realpath(path), conn_id] for path, conn_id in locations]
    task.xcom_push(_CLAIM_KEY, {"map_index": index, "places": own})
    claims = task.xcom_pull(task_ids=task.task_id, key=_CLAIM_KEY)
    conflicts = {
        other["map_index"]: location[0]
        for other in (claims if isinstance(claims, list) else [claims])
        for location in other["places"]
        if location in own and other["map_index"] != index
    }
    if not conflicts:
        return
    states = task.get_task_states(task.dag_id, task_ids=[task.task_id], run_ids=[task.run_id])[task.run_id]
    for other_index, path in conflicts.items():
        # A cleared task keeps its XComs until it starts again.
        if states.get(f"{task.task_id}_{other_index}") in ("running", "success", "failed"):
            raise JobError(
                f"Map index {other_index} of this task also writes to {path}, and one would replace the other. "
                "Give each a path of its own, with expand_kwargs or {{ ti.map_index }}, or for a table a window."
            )
