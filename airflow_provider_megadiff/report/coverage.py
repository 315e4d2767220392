"""Say what a verdict covers: what was read, when, and what was ignored or forgiven."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from airflow_provider_megadiff.plurals import format_count, format_counts
from airflow_provider_megadiff.spec.summary import SIDES, Origin, RuleEffect, Summary

_NAMES_IN_HEADLINE = 3


def qualify_match(summary: Summary) -> str:
    """Return what a headline must add to "All rows are equal". It is empty if everything was compared exactly."""
    limits = []
    if summary.job.get("fields"):
        limits.append(f"comparing only {_list_names(summary.job['fields'], 'field')}")
    if ignored := list_ignored(summary):
        limits.append(f"ignoring {_list_names(ignored, 'path')}")
    if changed := sum(sum(effect.changed.values()) for effect in summary.rule_effects if effect.path not in ignored):
        limits.append(f"after rules made {format_count(changed, 'change')}")
    if tolerated := sum(effect.tolerated for effect in summary.rule_effects):
        limits.append(f"with {format_count(tolerated, 'value')} within a tolerance")
    skipped = [found for causes in summary.skipped.values() for found in causes.values()]
    if counts := format_counts(file=sum(found.files for found in skipped), row=sum(found.rows for found in skipped)):
        limits.append(f"skipping {counts}")
    return "".join(f", {limit}" for limit in limits)


def _list_names(names: Sequence[str], noun: str) -> str:
    return " and ".join(names) if len(names) < _NAMES_IN_HEADLINE else format_count(len(names), noun)


def list_ignored(summary: Summary) -> list[str]:
    """List the paths that the job ignores and that exist."""
    paths = (effect.path for effect in summary.rule_effects if effect.settings.get("ignore"))
    return [path for path in dict.fromkeys(paths) if path not in summary.unused_rules]


def describe_origin(origin: Origin) -> str:
    """Describe what was read, such as `db:5432, database shop` or `3 files, 1,200 bytes`."""
    parts = [
        origin.host and (f"{origin.host}:{origin.port}" if origin.port else origin.host),
        origin.database and f"database {origin.database}",
        origin.region and f"region {origin.region}",
        origin.files is not None and format_count(origin.files, "file"),
        origin.bytes is not None and format_count(origin.bytes, "byte"),
        origin.snapshot and f"snapshot {origin.snapshot}",
        origin.version and f"version {origin.version}",
    ]
    return ", ".join(part for part in parts if part)


def describe_rule(effect: RuleEffect) -> str:
    """Describe what a rule sets, such as `trim, tolerance: 0.01`."""
    return ", ".join(name if value is True else f"{name}: {value}" for name, value in effect.settings.items())


def describe_effect(effect: RuleEffect) -> str:
    """Describe what a rule did, such as `trim changed 3 values`."""
    parts = ["not compared"] if effect.settings.get("ignore") else []
    parts += [f"{name} changed {format_count(n, 'value')}" for name, n in effect.changed.items() if name != "ignore"]
    if effect.tolerated:
        parts.append(f"tolerated {format_count(effect.tolerated, 'value')}")
    if effect.settings.get("mask"):
        parts.append("values hidden")
    return ", ".join(parts) or "no effect"


def describe_run(summary: Summary) -> str | None:
    """Say when the comparison ran, and with which version. Return None for a summary that does not record it."""
    if summary.started_at is None or summary.finished_at is None:
        return None
    seconds = (summary.finished_at - summary.started_at).total_seconds()
    compared = "digests" if summary.method == "digest" else "rows"
    started = f"{summary.started_at:%Y-%m-%d %H:%M:%S} UTC"
    return f"megadiff {summary.version} compared {compared} at {started}, in {seconds:,.1f} s."


def list_settings(summary: Summary) -> list[tuple[str, str]]:
    """List the job's settings as names and text, apart from the rules, which are listed with their effects."""
    own = {name: value for name, value in summary.job.items() if name not in (*SIDES, "rules", "ignore")}
    of_sides = {f"{side}.{name}": value for side in SIDES for name, value in summary.job.get(side, {}).items()}
    return [(name, format_setting(value)) for name, value in (of_sides | own).items() if value is not None]


def format_setting(value: Any) -> str:
    """Show a setting as its text, or else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def list_coverage(summary: Summary) -> Iterator[tuple[str, list[str]]]:
    """Yield the titles and entries with which the terminal says what the verdict covers."""
    ignored = list_ignored(summary)
    yield "Only these fields were compared", summary.job.get("fields") or []
    yield "Ignored", ignored
    rules = (effect for effect in summary.rule_effects if effect.path not in (*ignored, *summary.unused_rules))
    yield "Rules", [f"{effect.path} ({describe_effect(effect)})" for effect in rules]
    for side in SIDES:
        settings = summary.job.get(side, {})
        limits = (name for name in ("query", "filter", "window", "steps") if settings.get(name))
        yield f"The {side} has", [f"{name} {format_setting(settings[name])}" for name in limits]


def describe_reading(summary: Summary) -> str | None:
    """Say in one line which version read what, and when."""
    origins = [f"{side}: {text}" for side, origin in summary.sources.items() if (text := describe_origin(origin))]
    run = describe_run(summary)
    return f"{run} Read on the {'; '.join(origins)}." if run and origins else run
