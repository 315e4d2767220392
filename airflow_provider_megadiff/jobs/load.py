"""Build a job from any of its forms: a spec, a dict, or a file in YAML, JSON or DIL's `.pull` format."""

import os
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.spec.base import Spec, absolute, given_settings
from airflow_provider_megadiff.spec.job import EmbeddedEngine, IngestJob, Job
from airflow_provider_megadiff.spec.job_files import JobFile, fill_in, load_job
from airflow_provider_megadiff.spec.source import Source, parse_instant
from airflow_provider_megadiff.spec.spark import SparkEngine

J = TypeVar("J", bound=Job)

Settings: TypeAlias = Mapping[str, Any]
"""A job or a part of one as a dict, with the same keys as in a job file."""

PathLike: TypeAlias = str | os.PathLike[str]
NamesLike: TypeAlias = str | Sequence[str]
EngineLike: TypeAlias = str | EmbeddedEngine | SparkEngine | Settings

STORE_SETTINGS = ("source", "left", "right", "sink", "quarantine")


def build_job(
    kind: type[J],
    job: object,
    variables: Mapping[str, str] | None,
    settings: Mapping[str, object],
    *,
    defaults: Mapping[str, object] | None = None,
    folder: str = "",
    amend_stores: bool = False,
) -> J:
    """Build a job from three layers: `defaults`, then `job`, then `settings`.

    Args:
        kind: The class of the job.
        job: A spec, a dict, the path of a job file, or None.
        variables: The values of `{{name}}` in a job file.
        settings: Override those of `job`. One that is None counts as not given.
        defaults: Apply where neither of those has a setting.
        folder: Where relative paths start, except those inside a job file.
        amend_stores: Whether a source or sink in `settings` that has no type keeps the other settings of the job's.
    """
    given = {name: value for name, value in settings.items() if value is not None}
    if isinstance(job, str | os.PathLike):
        job = _load_file(kind, os.path.join(folder, job), variables, given)
    if isinstance(job, kind):
        job = given_settings(job)
    if job is None:
        job = {}
    if not isinstance(job, Mapping):
        raise JobError(f"'job' must be a {kind.__name__}, a dict or the path of a job file.")
    if amend_stores:
        given |= {name: _amend_store(job.get(name), given[name]) for name in STORE_SETTINGS if name in given}
    return kind.parse({**(defaults or {}), **job, **given}, folder=folder)


def pick_settings(kind: type[Job], arguments: Mapping[str, object], unknown: Mapping[str, object]) -> dict[str, Any]:
    """Pick a job's settings from the arguments of an entry point, with the unknown ones, for the job to refuse."""
    return {name: value for name, value in arguments.items() if name in kind.model_fields} | dict(unknown)


def load_ingest_job(
    file: JobFile,
    variables: Mapping[str, str] | None = None,
    input: str | None = None,
    out: str | None = None,
    *,
    given: Mapping[str, object] | None = None,
) -> IngestJob:
    """Read an ingest job from a file.

    Args:
        file: A job file in YAML, JSON or DIL's `.pull` format.
        variables: The values of `{{name}}` in the file.
        input: Replaces the path of the job's source.
        out: Replaces the path of the job's sink.
        given: The settings that the caller will add, which the file may therefore lack.
    """
    if Path(file).suffix.lower() == ".pull":
        from airflow_provider_megadiff.dil import translate

        return translate(file, variables, input, out)
    return load_job(IngestJob, file, variables, partial(_fill_in_ingest, input, out), given=given)


def _load_file(kind: type[Job], file: str, variables: Mapping[str, str] | None, given: Mapping[str, object]) -> Job:
    if kind is IngestJob:
        return load_ingest_job(file, variables, given=given)
    return load_job(kind, file, variables, given=given)


def _amend_store(in_job: object, given: object) -> object:
    """Lay a source or sink that has no type, such as a bare path, over the job's."""
    kept = given_settings(in_job) if isinstance(in_job, Spec) else in_job
    if not isinstance(kept, dict):
        return given
    if isinstance(given, str | os.PathLike) and not str(given).lstrip().startswith("{"):
        given = {"path": given}
    if not isinstance(given, dict) or "type" in given:
        return given
    if "path" in given and "path" not in kept:  # a file in place of a table keeps only what all sources have
        kept = {name: value for name, value in kept.items() if name in Source.model_fields and name != "type"}
    return kept | given


def _fill_in_ingest(
    input: str | None, out: str | None, settings: dict[str, Any], variables: Mapping[str, str]
) -> object:
    """Fill in the variables of an ingest job's file. Those of its units stay, since each unit fills in its own."""
    settings = dict(settings)
    if input is not None:
        source = settings.get("source")
        settings["source"] = _amend_store(source if isinstance(source, dict) else {}, {"path": absolute(input)})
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


def read_now(now: datetime | str | None) -> datetime:
    """Return the time that a job's steps see: the caller's `now` in UTC, or else the present."""
    try:
        return datetime.now(UTC) if now is None else parse_instant(now)
    except ValueError as error:
        raise JobError(f"now: {error}") from None
