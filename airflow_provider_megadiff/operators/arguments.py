"""Converts operator arguments to plain data, which Airflow can render and store, and refuses secrets in them."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from types import FunctionType
from typing import Any

from airflow.sdk import Context, ObjectStoragePath
from airflow.sdk.exceptions import AirflowFailException
from jinja2 import UndefinedError

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.jobs.load import STORE_SETTINGS
from airflow_provider_megadiff.secrets import has_password, has_secret_setting
from airflow_provider_megadiff.spec.base import Spec
from airflow_provider_megadiff.spec.reconcile import expand_side
from airflow_provider_megadiff.spec.registry import literal_secrets
from airflow_provider_megadiff.spec.spark import holds_secret
from airflow_provider_megadiff.spec.steps import PythonStep

_DATE_VARIABLES = ("'data_interval_", "'logical_date'", "'ds'", "'ds_nodash'", "'ts'", "'ts_nodash")


class ArgumentError(JobError, AirflowFailException):
    """A bad argument, found when the DAG is parsed or a task is prepared. The task is not retried."""


@dataclass(frozen=True)
class _StepFunction:
    """Prints a step's function without its address, for which Airflow would store a new DAG version at each parse."""

    function: Callable[..., object]

    def __repr__(self) -> str:
        return PythonStep(function=self.function).name


def specs_to_dicts(value: Any) -> Any:
    """Replace each spec in `value` with a dict, and wrap each function in it.

    A value without specs is returned as the same object, which is how Airflow knows not to render XCom values.
    """
    if isinstance(value, Spec):
        return _keep_functions(value, value.settings())
    if isinstance(value, dict) and any(map(_needs_converting, _walk(value))):
        return {name: _convert_member(member) for name, member in value.items()}
    if isinstance(value, list | tuple) and any(map(_needs_converting, _walk(value))):
        return [_convert_member(member) for member in value]
    return value


def _convert_member(value: object) -> object:
    """Convert a part of an argument. A function that is a whole argument is left for Airflow, which calls it."""
    return _StepFunction(value) if isinstance(value, FunctionType | partial) else specs_to_dicts(value)


def _needs_converting(value: object) -> bool:
    return isinstance(value, Spec | FunctionType | partial)


def _keep_functions(original: object, settings: Any) -> Any:
    """Put the functions of `python` steps back in a spec's settings. One from a DAG file has no import path."""
    if isinstance(original, PythonStep):
        return settings | {"function": _convert_member(original.function)}
    if isinstance(original, Spec) and isinstance(settings, dict):
        return {name: _keep_functions(getattr(original, name, None), member) for name, member in settings.items()}
    if isinstance(original, tuple) and isinstance(settings, list):
        return list(map(_keep_functions, original, settings))
    return settings


def _walk(value: object) -> Iterator[object]:
    """Yield `value` and everything nested in it."""
    yield value
    if isinstance(value, dict | list | tuple):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _walk(member)


def to_job_setting(value: Any) -> Any:
    """Convert Airflow's own types to job settings: the output of a mapped task, and an `ObjectStoragePath`."""
    if isinstance(value, _StepFunction):
        return value.function
    if isinstance(value, ObjectStoragePath):
        url = str(value).replace(f"://{value.conn_id}@", "://", 1)
        return {"path": url, "conn_id": value.conn_id} if value.conn_id else url
    if isinstance(value, Mapping):
        settings = {name: to_job_setting(member) for name, member in value.items()}
        location = settings.get("path")
        return settings | location if isinstance(location, dict) and "path" in location else settings
    if isinstance(value, Sequence) and not isinstance(value, str | bytes):
        return [to_job_setting(member) for member in value]
    return value


def refuse_secrets(name: str, value: Any) -> None:
    """Raise if the argument holds a password. Airflow stores arguments in clear text, and shows them in its UI."""
    texts = [member for member in _walk(specs_to_dicts(value)) if isinstance(member, str)]
    stores = [value, *map(_parse_inline_json, texts), *map(expand_side, texts), *_complete_stores(name, value)]
    if literal_secrets(stores) or any(map(has_password, texts)):
        raise ArgumentError(
            f"{name}: this holds a password, which Airflow would store and show. "
            "Put the login in a connection, and give its 'conn_id'."
        )


def _complete_stores(name: str, value: Any) -> Iterator[dict[str, Any]]:
    """Give a type to each source or sink that has none, since it amends a store that is set elsewhere.

    Only SQL stores take a login among their settings, so it is checked as one of those.
    """
    if isinstance(value, Mapping) and "type" not in value:
        if name in STORE_SETTINGS:
            yield {**value, "type": "sql"}
        for own, member in value.items():
            yield from _complete_stores(own, member)


def refuse_literal_secrets(name: str, value: Any) -> None:
    """Raise if the argument, as written in the DAG file, holds a secret.

    This also checks the names of variables and Spark settings. A template is allowed there: Airflow masks its value.
    """
    refuse_secrets(name, value)
    holds = {"variables": has_secret_setting, "engine": holds_secret}.get(name)
    if holds and any(isinstance(member, dict) and holds(member) for member in _walk(specs_to_dicts(value))):
        raise ArgumentError(
            f"{name}: this holds a secret, which Airflow would store in clear text. "
            "Take it from a connection, with 'conn_id' or as in {{ conn.my_connection.password }}."
        )


def _parse_inline_json(text: str) -> object:
    """Parse a source given as inline JSON. Return None for any other text."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def explain_undefined(name: str, error: UndefinedError, context: Context) -> ArgumentError:
    """Build the error for an argument whose template names something that this run lacks. A retry cannot help."""
    cause = str(error)
    if cause.startswith(_DATE_VARIABLES) and not context.get("logical_date"):
        return ArgumentError(
            f"{name}: this run has no logical date, so {cause}. Trigger the DAG with a logical date, or backfill it."
        )
    if "InletEventsAccessor" in cause:
        return ArgumentError(
            f"{name}: the asset that this task reads has no such event yet. First run the DAG that updates the asset."
        )
    return ArgumentError(f"{name}: its template cannot be filled in: {cause}. Correct the name, or give it a value.")
