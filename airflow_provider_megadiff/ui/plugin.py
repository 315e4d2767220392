"""The plugin that puts the report in the Airflow UI. Every task loads it too, so it imports little."""

from typing import Any

from airflow.sdk.plugins_manager import AirflowPlugin

from airflow_provider_megadiff.operators.links import URL_PREFIX, report_url


async def _app(scope: Any, receive: Any, send: Any) -> None:
    """Import the real app on the first request, since FastAPI is slow to import."""
    from airflow_provider_megadiff.ui.app import app

    await app(scope, receive, send)


class MegadiffPlugin(AirflowPlugin):
    """Adds the route that serves reports, and a tab on each task instance that shows its report."""

    name = "megadiff"
    fastapi_apps = [{"name": "megadiff", "app": _app, "url_prefix": URL_PREFIX}]  # noqa: RUF012 - as Airflow declares it
    external_views = [  # noqa: RUF012
        {
            "name": "megadiff",
            "destination": "task_instance",
            "url_route": "megadiff",
            "href": report_url("{DAG_ID}", "{RUN_ID}", "{TASK_ID}", "{MAP_INDEX}"),
        }
    ]
