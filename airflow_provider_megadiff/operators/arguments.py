"""Operator arguments as plain data, which Airflow can render, map over and store."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from airflow.sdk import ObjectStoragePath
from airflow.sdk.exceptions import AirflowFailException

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.secrets import has_password, has_secret_setting
from airflow_provider_megadiff.spec.base import Spec
from airflow_provider_megadiff.spec.databases import literal_secrets
from airflow_provider_megadiff.spec.spark import holds_secret

Argument = Any
"""A setting as in a job file, or a spec, a template, or another task's `.output`. It is checked when the task runs."""


class ArgumentError(JobError, AirflowFailException):
    """Raised before `execute`: when the DAG is parsed, or while a task is prepared, which is then not retried."""


def plain(value: Argument) -> Argument:
    """Specs become dicts. What holds none stays the same object, by which Airflow knows not to render XCom values."""
    if isinstance(value, Spec):
        return value.settings()
    if isinstance(value, dict) and any(isinstance(member, Spec) for member in _members(value)):
        return {name: plain(member) for name, member in value.items()}
    if isinstance(value, list | tuple) and any(isinstance(member, Spec) for member in _members(value)):
        return [plain(member) for member in value]
    return value


def _members(value: object) -> Iterator[object]:
    yield value
    if isinstance(value, dict | list | tuple):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _members(member)


def rendered(value: Argument) -> Argument:
    """Airflow's own kinds of value, as a job spells them: the output of a mapped task, and an ObjectStoragePath."""
    if isinstance(value, ObjectStoragePath):
        url = str(value).replace(f"://{value.conn_id}@", "://", 1)
        return {"path": url, "conn_id": value.conn_id} if value.conn_id else url
    if isinstance(value, Mapping):
        settings = {name: rendered(member) for name, member in value.items()}
        place = settings.get("path")
        return settings | place if isinstance(place, dict) and "path" in place else settings
    if isinstance(value, Sequence) and not isinstance(value, str | bytes):
        return [rendered(member) for member in value]
    return value


def refuse_secrets(name: str, value: Argument) -> None:
    """Airflow stores arguments in clear text, and shows them in its UI."""
    texts = [member for member in _members(plain(value)) if isinstance(member, str)]
    if literal_secrets([value, *map(_inline, texts)]) or any(map(has_password, texts)):
        raise ArgumentError(
            f"{name}: this holds a password, which Airflow would store and show. "
            "Put the login in a connection, and give its 'conn_id'."
        )


def refuse_literal_secrets(name: str, value: Argument) -> None:
    """Also by their names, among variables and Spark's settings. There a template will do: Airflow masks its value."""
    refuse_secrets(name, value)
    holds = {"variables": has_secret_setting, "engine": holds_secret}.get(name)
    if holds and any(isinstance(member, dict) and holds(member) for member in _members(plain(value))):
        raise ArgumentError(
            f"{name}: this holds a secret, which Airflow would store in clear text. "
            "Take it from a connection, with 'conn_id' or as in {{ conn.my_connection.password }}."
        )


def _inline(text: str) -> object:
    """The source that this text spells as JSON, if it does."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None
