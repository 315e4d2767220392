"""An ingest job from a file: YAML, JSON, or DIL's `.pull`."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from airflow_provider_megadiff.jobs.session import job_of
from airflow_provider_megadiff.spec.base import absolute
from airflow_provider_megadiff.spec.ingest import IngestJob
from airflow_provider_megadiff.spec.job_files import JobFile, fill_in, load_job


def load_ingest_job(
    file: JobFile,
    variables: Mapping[str, str] | None = None,
    input: str | None = None,
    out: str | None = None,
    *,
    given: Mapping[str, object] | None = None,
) -> IngestJob:
    """Read a job file. `input` and `out` replace the paths of its source and its sink. It may lack what is `given`."""
    if Path(file).suffix.lower() == ".pull":
        from airflow_provider_megadiff.dil import translate

        return translate(file, variables, input, out)
    return load_job(IngestJob, file, variables, partial(_prepared, input, out), given=given)


def ingest_job(job: object, variables: Mapping[str, str] | None, settings: Mapping[str, object]) -> IngestJob:
    """A job from any of its forms, with these settings on top."""
    given = {name: value for name, value in settings.items() if value is not None}
    loaded = load_ingest_job(job, variables, given=given) if isinstance(job, str | os.PathLike) else job
    return job_of(IngestJob, loaded, variables, settings)


def _prepared(input: str | None, out: str | None, settings: dict[str, Any], variables: Mapping[str, str]) -> object:
    """The file's settings with their variables filled in, but for those of units, which each run fills."""
    settings = dict(settings)
    if input is not None:
        settings["source"] = _moved(settings.get("source"), input)
    if out is not None:
        sink = settings.get("sink")
        settings["sink"] = (sink if isinstance(sink, dict) else {"type": "avro"}) | {"path": absolute(out)}
    units = settings.get("units")
    if not isinstance(units, dict):
        return fill_in(settings, variables)
    settings["units"] = {name: variables.get(name, values) for name, values in units.items()}
    still_open = {**variables, **{name: f"{{{{{name}}}}}" for name in units}}
    return {
        name: fill_in(value, still_open if name in ("source", "steps") else variables)
        for name, value in settings.items()
    }


def _moved(source: object, path: str) -> object:
    """A file source keeps its other settings. Any other keeps those that all sources have."""
    given = source if isinstance(source, dict) else {}
    kept = (
        given
        if "path" in given
        else {name: given[name] for name in ("rename", "protect", "window", "steps") if name in given}
    )
    return kept | {"path": absolute(path)}
