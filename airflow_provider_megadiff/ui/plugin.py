"""The plugin that puts reports and their history in the Airflow UI. Tasks load it too, so it imports little."""

from typing import Any

from airflow.sdk.plugins_manager import AirflowPlugin

from airflow_provider_megadiff.operators.links import URL_PREFIX, page_url


async def _app(scope: Any, receive: Any, send: Any) -> None:
    """Import the real app on the first request, since FastAPI is slow to import."""
    from airflow_provider_megadiff.ui.app import app

    await app(scope, receive, send)


class MegadiffPlugin(AirflowPlugin):
    """Adds the list of comparisons to the menu, a history tab to each task, and a report tab to each task instance."""

    name = "megadiff"
    fastapi_apps = [{"name": "megadiff", "app": _app, "url_prefix": URL_PREFIX}]  # noqa: RUF012 - as Airflow declares it
    external_views = [  # noqa: RUF012
        {
            "name": "megadiff",
            "destination": "task_instance",
            "url_route": "megadiff",
            "href": page_url("tab") + "/{DAG_ID}/{RUN_ID}/{TASK_ID}/{MAP_INDEX}",
        },
        {
            "name": "megadiff history",
            "destination": "task",
            "url_route": "megadiff-history",
            "href": page_url("history") + "/{DAG_ID}/{TASK_ID}",
        },
        {"name": "megadiff", "destination": "nav", "url_route": "megadiff-comparisons", "href": page_url()},
    ]
