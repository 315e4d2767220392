"""Builds an operator's job. Its arguments override its job file, which overrides the configured defaults."""

import os
from typing import Any, TypeVar

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.operators.settings import job_defaults
from airflow_provider_megadiff.spec.job import Job

J = TypeVar("J", bound=Job)


def build_operator_job(kind: type[J], arguments: dict[str, Any], folder: str) -> J:
    """Build a job from rendered arguments. Relative paths start at `folder`."""
    from airflow_provider_megadiff.jobs.load import build_job

    settings = dict(arguments)
    job, variables = settings.pop("job", {}), settings.pop("variables", {})
    if not isinstance(variables, dict) or None in variables.values():
        raise JobError(
            "variables: give a dict with a value for each name. "
            "A template gives a dict only in a DAG with render_template_as_native_obj=True."
        )
    if not isinstance(job, str | os.PathLike | dict):
        raise JobError("job: give the path of a job file, or its settings as a dict.")
    return build_job(kind, job, variables, settings, defaults=job_defaults(), folder=folder, amend_stores=True)
