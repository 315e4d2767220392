"""The route that serves a task's report. Airflow's API server does not check access to it, so the route does."""

from typing import Annotated
from uuid import UUID

from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity
from airflow.api_fastapi.core_api.security import requires_access_dag
from airflow.models.taskinstance import TaskInstance
from airflow.utils.session import create_session
from fastapi import Depends, FastAPI, Path
from fastapi.responses import HTMLResponse
from markupsafe import escape
from pydantic import BeforeValidator
from sqlalchemy import select

from airflow_provider_megadiff.errors import MegadiffError
from airflow_provider_megadiff.fs.paths import locate
from airflow_provider_megadiff.hooks import resolve
from airflow_provider_megadiff.operators.settings import report_location
from airflow_provider_megadiff.report.html import SERVING_POLICY

_HEADERS = {
    "Content-Security-Policy": SERVING_POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
_NOTICE = (
    '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="color-scheme" content="light dark">'
    '<title>megadiff</title><body style="font: 15px/1.5 system-ui; margin: 3em auto; max-width: 40em">'
    "<h3>{title}</h3><p>{text}</p>"
)
_NO_REPORT = (
    "A CompareOperator has a report once its current try has finished comparing, with or without differences. "
    "If it has finished, check that the API server can read the workers' [megadiff] work_folder."
)


def _default_map_index(index: str) -> str:
    """Return -1 for a task that is not mapped, where the UI leaves the placeholder in the URL."""
    return "-1" if index == "{MAP_INDEX}" else index


MapIndex = Annotated[int, Path(ge=-1, lt=2**31), BeforeValidator(_default_map_index)]

app = FastAPI(openapi_url=None)


@app.get(
    "/report/{dag_id}/{run_id:path}/{task_id}/{map_index}",
    dependencies=[Depends(requires_access_dag("GET", DagAccessEntity.XCOM))],
)
def report(dag_id: str, run_id: str, task_id: str, map_index: MapIndex) -> HTMLResponse:
    """Serve the report of a task instance's current try, to users who may read the DAG's XComs."""
    try:
        if try_id := _current_try(dag_id, run_id, task_id, map_index):
            folder = locate(*report_location(dag_id, run_id, task_id, map_index, try_id), resolve)
            if (folder / "summary.json").exists():  # it is written last
                return HTMLResponse((folder / "report.html").read_bytes(), headers=_HEADERS)
    except MegadiffError as error:
        return _notice(503, "The report cannot be read", str(error))
    return _notice(404, "This task has no report", _NO_REPORT)


def _current_try(dag_id: str, run_id: str, task_id: str, map_index: int) -> UUID | None:
    query = select(TaskInstance.id).filter_by(dag_id=dag_id, run_id=run_id, task_id=task_id, map_index=map_index)
    with create_session(scoped=False) as session:
        return session.scalar(query)


def _notice(status: int, title: str, text: str) -> HTMLResponse:
    return HTMLResponse(_NOTICE.format(title=title, text=escape(text)), status, _HEADERS)
