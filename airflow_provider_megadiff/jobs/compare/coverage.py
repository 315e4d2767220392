"""What a summary says of its run, its rules and its sources, so that a reader knows what the verdict covers."""

from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from typing import Any

from airflow_provider_megadiff.diff.planning.plan import ScanStats
from airflow_provider_megadiff.jobs.compare.settings import record_rule, record_settings
from airflow_provider_megadiff.jobs.inputs import Input
from airflow_provider_megadiff.spec.compare import CompareJob
from airflow_provider_megadiff.spec.source import Source
from airflow_provider_megadiff.spec.summary import RuleEffect, Side
from airflow_provider_megadiff.stores.base import OpenSource

_FILE_LOCATION = ("type", "path", "conn_id", "exclude")
_LOGIN = ("type", "conn_id", "url", "user", "password", "iam_region", "driver", "jars")
_IN_MEMORY = ("data", "frame")


def describe_run(started_at: datetime) -> dict[str, Any]:
    """Return the fields of the summary that say when the comparison ran, and with which version. Call it last."""
    return {"version": find_version(), "started_at": started_at, "finished_at": datetime.now(UTC)}


@cache
def find_version() -> str:
    """Look up the installed version of megadiff."""
    return version("airflow-provider-megadiff")


def list_rule_effects(job: CompareJob, scans: Iterable[ScanStats], tolerated: Counter[int]) -> list[RuleEffect]:
    """List each rule of the job with the values that it changed, and those that it tolerated."""
    changes = sum((scan.rule_changes for scan in scans), Counter[tuple[int, str]]())
    return [
        RuleEffect(
            path=rule.path,
            settings=record_rule(rule),
            changed={setting: count for (own, setting), count in sorted(changes.items()) if own == rank},
            tolerated=tolerated[rank],
        )
        for rank, rule in enumerate(job.all_rules)
    ]


def describe_sources(job: CompareJob, inputs: Mapping[Side, Input]) -> dict[str, Any]:
    """Return the fields of the summary that describe its sources. Call it once the rows have been read."""
    left, right = _identify(job.left, inputs["left"].store), _identify(job.right, inputs["right"].store)
    dialects = {side: source.store.dialect for side, source in inputs.items() if source.store.dialect}
    return {
        "job": record_settings(job, {side: used.name for side, used in dialects.items()}, inputs["left"].redactor),
        "sources": {side: source.store.origin for side, source in inputs.items()},
        "skipped": {side: skipped for side, source in inputs.items() if (skipped := source.skipped)},
        "detected": {side: source.store.detected for side, source in inputs.items() if source.store.detected},
        "dialects": dialects,
        "same_source": left == right,
    }


def _identify(source: Source, store: OpenSource) -> object:
    """Return a value that is equal for two sources that read the same data with the same settings."""
    defaults = type(source).model_fields
    # A table or a frame in memory is the same only as itself.
    settings = {name: id(value) if name in _IN_MEMORY else value for name, value in source if name != "protect"}
    chosen = {name: value for name, value in settings.items() if value != defaults[name].default}
    if store.files:
        return store.files, {name: value for name, value in chosen.items() if name not in _FILE_LOCATION}
    origin = store.origin
    if origin.host and origin.database and "." in str(chosen.get("table", "")):  # a bare name may depend on the login
        address = origin.host, origin.port, origin.database
        return address, {name: value for name, value in chosen.items() if name not in _LOGIN}
    return source.type, chosen
