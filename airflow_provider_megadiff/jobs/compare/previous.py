"""Remove the verdict of an earlier comparison, so that it cannot be mistaken for that of a run that fails."""

import os
import posixpath
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from airflow_provider_megadiff.errors import JobError, MegadiffError
from airflow_provider_megadiff.spec.access import Resolver, no_connections
from airflow_provider_megadiff.spec.base import Location, Spec
from airflow_provider_megadiff.spec.overlap import reads
from airflow_provider_megadiff.spec.registry import AnySource
from airflow_provider_megadiff.spec.result_files import REPORT_FILE, SUMMARY_FILE
from airflow_provider_megadiff.spec.summary import SIDES

_VERDICT_FILES = (SUMMARY_FILE, REPORT_FILE)
_SETTING_LINE = re.compile(r"""^['"]?(?:out|out_conn_id|junit|left|right)['"]? *:.*""", re.MULTILINE)
_JSON_SETTING = re.compile(r'"(?:out|out_conn_id|junit|left|right)"\s*:\s*"(?:[^"\\\n]|\\.)*"')


class _Setting(Spec):
    """Parses the few settings that matter here, one at a time, as a job would."""

    out: Location | None = None
    out_conn_id: str | None = None
    junit: Location | None = None
    left: AnySource | None = None
    right: AnySource | None = None


def remove_previous_result(out: str, conn_id: str | None, resolve: Resolver) -> None:
    """Remove the summary and the report from a folder of results."""
    from airflow_provider_megadiff.fs.paths import locate

    folder = locate(out, conn_id, resolve)
    for name in _VERDICT_FILES:
        (folder / name).remove()


def remove_previous_junit(path: str) -> None:
    """Remove the JUnit file of an earlier reconciliation. Any other file stays, in case the path is mistyped."""
    from airflow_provider_megadiff.fs.paths import locate
    from airflow_provider_megadiff.report.junit import SUITE

    file = locate(path, None, no_connections)
    if file.exists() and SUITE.encode() in file.read_bytes(0, 200):
        file.remove()


@contextmanager
def remove_result_if_invalid(
    job: object, variables: object, settings: Mapping[str, object], resolve: Resolver | None, folder: str = ""
) -> Iterator[None]:
    """Remove the earlier verdict if the block, which builds a compare or reconcile job, fails.

    Args:
        job: The job as the user gave it: a spec, a dict, a file or None. It may be wrong in any way.
        variables: The values for the job file's variables.
        settings: The settings that override the job's.
        resolve: Looks up `out_conn_id`.
        folder: Where relative paths start.
    """
    try:
        yield
    except BaseException:
        with suppress(MegadiffError):  # the first error says more
            _remove_named_result(_salvage(job, variables, settings, folder), resolve or no_connections)
        raise


def _remove_named_result(found: Mapping[str, Any], resolve: Resolver) -> None:
    """Remove the verdict in `out`, unless a source reads those files: they may then be the user's data."""
    if junit := found.get("junit"):
        remove_previous_junit(junit)
    if out := found.get("out"):
        files = [posixpath.join(out, name) for name in _VERDICT_FILES]
        if not any(reads(found[side], file) for side in SIDES if found.get(side) for file in files):
            remove_previous_result(out, found.get("out_conn_id"), resolve)


def _salvage(job: object, variables: object, settings: Mapping[str, object], folder: str) -> dict[str, Any]:
    """Parse each setting that says where results go and where sources lie. One that is wrong becomes None."""
    from airflow_provider_megadiff.spec.job_files import fill_in

    is_file = isinstance(job, str | os.PathLike)
    file = os.path.join(folder, str(job))
    in_job: Mapping[str, Any] = {}
    if is_file:
        in_job = _read_settings(file)
    elif isinstance(job, Spec | Mapping):
        in_job = vars(job) if isinstance(job, Spec) else job
    found: dict[str, Any] = {}
    for name in _Setting.model_fields:
        value, start = settings.get(name), folder
        found[name] = None
        with suppress(JobError, RecursionError):
            if value is None and is_file:
                value = fill_in(in_job.get(name), variables if isinstance(variables, Mapping) else {})
                start = os.path.dirname(file)
            elif value is None:
                value = in_job.get(name)
            found[name] = getattr(_Setting.parse({name: value}, folder=start), name)
    return found


def _read_settings(file: str) -> dict[str, Any]:
    """Read a job file. If its syntax is broken, read the settings that still stand on their own."""
    from airflow_provider_megadiff.spec.yaml_text import parse_yaml

    text = _read_any_encoding(file)
    if text.lstrip().startswith("{"):
        pieces = [f"{{{setting}}}" for setting in _JSON_SETTING.findall(text)]
    else:
        pieces = _SETTING_LINE.findall(text)
    found: dict[str, Any] = {}
    for piece in [*pieces, text]:
        with suppress(JobError):
            if isinstance(parsed := parse_yaml(piece, file), dict):
                found |= parsed
    return found


def _read_any_encoding(file: str) -> str:
    try:
        with open(os.path.expanduser(file), "rb") as opened:
            data = opened.read()
    except OSError:
        return ""
    return data.decode("utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig", "replace")
