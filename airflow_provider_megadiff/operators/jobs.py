"""Builds an operator's job. Its arguments override its job file, which overrides the configured defaults."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.operators.settings import job_defaults
from airflow_provider_megadiff.spec.base import Spec
from airflow_provider_megadiff.spec.job import Job
from airflow_provider_megadiff.spec.job_files import load_job
from airflow_provider_megadiff.spec.source import Source

J = TypeVar("J", bound=Job)

_STORES = ("source", "left", "right", "sink", "quarantine")


def build_job(kind: type[J], arguments: dict[str, Any], folder: str, load: Callable[..., J] | None = None) -> J:
    """Build a job from rendered arguments. Relative paths start at `folder`."""
    settings = dict(arguments)
    job, variables = settings.pop("job", {}), settings.pop("variables", {})
    if not isinstance(variables, dict) or None in variables.values():
        raise JobError(
            "variables: give a dict with a value for each name. "
            "A template gives a dict only in a DAG with render_template_as_native_obj=True."
        )
    if isinstance(job, str | os.PathLike):
        job = _explicit_settings(
            (load or partial(load_job, kind))(os.path.join(folder, job), variables, given=settings)
        )
    if not isinstance(job, dict):
        raise JobError("job: give the path of a job file, or its settings as a dict.")
    merged = {name: _merge_store(job.get(name), settings[name]) for name in _STORES if name in settings}
    return kind.parse(job_defaults() | job | settings | merged, folder=folder)


def _explicit_settings(spec: Spec) -> dict[str, Any]:
    """Return the settings that were set explicitly."""
    return {name: getattr(spec, name) for name in spec.model_fields_set}


def _merge_store(in_job: object, argument: object) -> object:
    """Merge an argument into the job's source or sink. Without a `type`, it keeps the job's other settings."""
    kept = _explicit_settings(in_job) if isinstance(in_job, Spec) else in_job
    if not isinstance(kept, dict):
        return argument
    if isinstance(argument, str | os.PathLike) and not str(argument).lstrip().startswith("{"):
        argument = {"path": argument}
    if not isinstance(argument, dict) or "type" in argument:
        return argument
    if "path" in argument and "path" not in kept:  # a file in place of a table
        kept = {name: value for name, value in kept.items() if name in Source.model_fields and name != "type"}
    return kept | argument
