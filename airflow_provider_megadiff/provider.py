"""The provider's metadata. Airflow reads it before its configuration exists, so this must not import Airflow."""

from typing import Any

_PACKAGE = "airflow_provider_megadiff"

_KEYRING_CONNECTION = {
    "connection-type": "megadiff_keyring",
    "hook-class-name": f"{_PACKAGE}.hooks.keyring.KeyringHook",
    "hook-name": "megadiff keyring",
    # Airflow masks by the name of a field, so the keys must be the password.
    "ui-field-behaviour": {
        "hidden-fields": ["host", "port", "schema", "login", "extra"],
        "relabeling": {"password": "Keyring"},
        "placeholders": {"password": "The text of the file that `megadiff keygen` wrote"},
    },
}


def _option(description: str, example: str, default: str | None = None, added: str = "0.1.0") -> dict[str, str | None]:
    return {
        "description": description,
        "version_added": added,
        "type": "string",
        "example": example,
        "default": default,
    }


_OPTIONS = {
    "work_folder": _option(
        "Where tasks keep reports, and datasets that have no sink. Every worker and the API server must reach it. "
        "The default is the folder megadiff in AIRFLOW_HOME.",
        "s3://my-bucket/megadiff",
    ),
    "work_conn_id": _option("The connection for a work folder that is a URL.", "aws_default"),
    "report_retention_days": _option(
        "Remove reports, which hold data values, after this many days. Their counts stay in the history. "
        "The default is to keep them for ever.",
        "30",
        added="0.2.0",
    ),
    "engine": _option("The default engine: embedded or spark.", "spark", "embedded"),
    "spark_conn_id": _option("The connection to the Spark master, when the default engine is spark.", "spark"),
    "memory_limit": _option("The memory that a job may use. The default is half of the worker's memory.", "2GB"),
    "temp_folder": _option(
        "Where rows that do not fit in memory go. The default is the system's temporary folder.", "/mnt/scratch"
    ),
}


def get_provider_info() -> dict[str, Any]:
    """Return the connection types, links and configuration options that the provider adds."""
    return {
        "package-name": "airflow-provider-megadiff",
        "name": "megadiff",
        "description": "Moves data and then proves that it arrived.",
        "connection-types": [_KEYRING_CONNECTION],
        "extra-links": [f"{_PACKAGE}.operators.links.ReportLink"],
        "config": {"megadiff": {"description": "Defaults for megadiff's operators.", "options": _OPTIONS}},
    }
