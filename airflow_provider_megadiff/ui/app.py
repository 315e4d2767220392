"""The routes of megadiff's pages. Airflow's API server does not check access to them, so each route does."""

from typing import Annotated
from urllib.parse import quote, urlencode
from uuid import UUID

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity, DagDetails
from airflow.api_fastapi.core_api.security import GetUserDep, requires_access_dag
from airflow.models.dag import DagModel
from fastapi import APIRouter, Depends, FastAPI, HTTPException, Path, Query, Request
from fastapi.responses import HTMLResponse, JSONResponse, PlainTextResponse, RedirectResponse, Response
from pydantic import BeforeValidator

from airflow_provider_megadiff.errors import MegadiffError
from airflow_provider_megadiff.operators.links import URL_PREFIX, airflow_url
from airflow_provider_megadiff.report.html import SERVING_POLICY
from airflow_provider_megadiff.ui import notices, pages
from airflow_provider_megadiff.ui.folders import WorkFolder
from airflow_provider_megadiff.ui.tries import (
    Try,
    find_try,
    list_all_tries,
    list_current_tries,
    list_recent_tries,
    list_tasks,
)

_HEADERS = {"X-Content-Type-Options": "nosniff", "Referrer-Policy": "no-referrer", "Cache-Control": "no-store"}
_PAGE_POLICY = (
    "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'; "
    "frame-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'"
)
"""For the pages around a report, which need the user's cookie. Each also allows only its own script, by its hash."""
_TASK_INSTANCE = "{dag_id}/{run_id:path}/{task_id}/{map_index}"


def _default_map_index(index: str) -> str:
    """Return -1 for a task that is not mapped, where the UI leaves the placeholder in the URL."""
    return "-1" if index == "{MAP_INDEX}" else index


MapIndex = Annotated[int, Path(ge=-1, lt=2**31), BeforeValidator(_default_map_index)]

app = FastAPI(openapi_url=None)
_dag_routes = APIRouter(dependencies=[Depends(requires_access_dag("GET", DagAccessEntity.XCOM))])


@app.get("/")
def overview(user: GetUserDep) -> Response:
    """List the comparisons and reconciliations of the DAGs whose XComs the user may read."""
    tasks = list_tasks()
    readable = {
        dag_id
        for dag_id in {dag_id for dag_id, _ in tasks}
        if get_auth_manager().is_authorized_dag(
            method="GET",
            access_entity=DagAccessEntity.XCOM,
            details=DagDetails(id=dag_id, team_name=DagModel.get_team_name(dag_id)),
            user=user,
        )
    }
    return _page(pages.render_overview([task for task in tasks if task[0] in readable], "Comparisons"))


@_dag_routes.get("/history/{dag_id}/{task_id}")
def history(
    dag_id: str,
    task_id: str,
    map_index: Annotated[int | None, Query(ge=-1, lt=2**31)] = None,
    page: Annotated[int, Query(ge=1)] = 1,
) -> Response:
    """Chart a task's runs. For a mapped task without a `map_index`, list its indexes."""
    tasks = list_tasks(dag_id=dag_id, task_id=task_id)
    if map_index is None and any(run.map_index >= 0 for run in list_recent_tries(dag_id, task_id, pages.TREND_RUNS)):
        return _page(pages.render_overview(tasks, task_id)) if tasks else _notice(notices.NO_HISTORY)
    runs = list_current_tries(dag_id, task_id, map_index=-1 if map_index is None else map_index) if tasks else []
    return _page(pages.render_history(runs, page)) if runs else _notice(notices.NO_HISTORY)


@_dag_routes.get(f"/tab/{_TASK_INSTANCE}")
def tab(dag_id: str, run_id: str, task_id: str, map_index: MapIndex, try_id: UUID | None = None) -> Response:
    """Show a try under a bar that names it and links the others. The default is the current try."""
    tries = list_all_tries(dag_id, run_id, task_id, map_index)
    shown = _pick_try(tries, try_id)
    return _page(pages.render_tab(tries, shown)) if shown else _notice(notices.NO_SUCH_TRY)


@_dag_routes.get(f"/state/{_TASK_INSTANCE}")
def state(dag_id: str, run_id: str, task_id: str, map_index: MapIndex) -> Response:
    """Tell an open tab the current try and its state."""
    current = list_current_tries(dag_id, task_id, run_id=run_id, map_index=map_index)
    return PlainTextResponse("".join(map(pages.describe_state, current)), headers=_HEADERS)


@_dag_routes.get(f"/report/{_TASK_INSTANCE}")
def report(dag_id: str, run_id: str, task_id: str, map_index: MapIndex, try_id: UUID | None = None) -> Response:
    """Serve a try's report on its own. The default is the current try."""
    attempt = _pick_try(list_all_tries(dag_id, run_id, task_id, map_index), try_id)
    WorkFolder().load_records([attempt] if attempt else [])
    if attempt and attempt.result and attempt.result.kind == "reconciliation":
        return RedirectResponse(pages.try_report_url(attempt), headers=_HEADERS)
    return _serve_report(attempt)


@_dag_routes.get("/tries/{dag_id}/{try_id}/report.html")
def try_report(dag_id: str, try_id: UUID) -> Response:
    """Serve a try's report, at an address from which its links to the reports of tables work."""
    return _serve_report(find_try(dag_id, try_id))


@_dag_routes.get("/tries/{dag_id}/{try_id}/tables/{table}/report.html")
def table_report(dag_id: str, try_id: UUID, table: str) -> Response:
    """Serve the report of one table of a reconciliation."""
    return _serve_report(find_try(dag_id, try_id), table)


app.include_router(_dag_routes)


@app.exception_handler(HTTPException)
def refuse(request: Request, error: HTTPException) -> Response:
    """Send a browser that is not logged in to the login page, and from there back to the page that it asked for."""
    if "text/html" not in request.headers.get("Accept", ""):
        return JSONResponse({"detail": error.detail}, error.status_code, _HEADERS)
    if error.status_code == 403 and error.detail != "Invalid JWT token":  # as Airflow's own UI tells them apart
        return _notice(notices.FORBIDDEN, 403)
    path = quote(request.scope["path"].removeprefix(request.scope["root_path"]))
    query = request.scope["query_string"].decode(errors="replace")
    wanted = airflow_url(URL_PREFIX + path) + (f"?{query}" if query else "")
    return RedirectResponse(f"{airflow_url('/api/v2/auth/login')}?{urlencode({'next': wanted})}", headers=_HEADERS)


def _pick_try(tries: list[Try], try_id: UUID | None) -> Try | None:
    return next((attempt for attempt in reversed(tries) if try_id in (None, attempt.id)), None)


def _serve_report(attempt: Try | None, table: str | None = None) -> Response:
    if attempt is None:
        return _notice(notices.NO_SUCH_TRY)
    work = WorkFolder()
    try:
        if not work.has_report(attempt):
            work.load_records([attempt])
            return _notice(notices.explain_missing_report(attempt, work))
        content = work.read_report(attempt, table)
    except MegadiffError as error:
        return _notice(notices.explain_unreadable(error), 503)
    return _notice(notices.NO_SUCH_TABLE) if content is None else _page(content, policy=SERVING_POLICY)


def _notice(notice: notices.Notice, status: int = 404) -> Response:
    return _page(pages.render_notice(notice), status, SERVING_POLICY)


def _page(content: str | bytes, status: int = 200, policy: str = _PAGE_POLICY) -> Response:
    return HTMLResponse(content, status, _HEADERS | {"Content-Security-Policy": policy})
