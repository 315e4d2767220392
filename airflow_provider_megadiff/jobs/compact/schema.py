"""The one schema and window that hold all the inputs of a compaction."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from airflow_provider_megadiff.errors import DataError, JobError
from airflow_provider_megadiff.spec.source import Window
from airflow_provider_megadiff.values.paths import format_path
from airflow_provider_megadiff.values.row_windows import age_order, period_of
from airflow_provider_megadiff.values.schema import Schema
from airflow_provider_megadiff.values.union import union_schemas


@dataclass(frozen=True)
class Increment:
    """What is known of one input before its rows are read."""

    label: str
    schema: Schema
    window: Window | None


def span_windows(increments: Sequence[Increment]) -> Window | None:
    """Return the window from the earliest start to the latest end, if any input has one."""
    windows = [increment.window for increment in increments if increment.window]
    if not windows:
        return None
    return max(windows, key=lambda window: window.end).with_settings(start=min(window.start for window in windows))


def refuse_gaps(increments: Sequence[Increment], label: str) -> None:
    """Refuse windows that do not cover their whole span, for a sink that would drop the rows in between."""
    windows = sorted((own.window for own in increments if own.window), key=lambda window: window.start)
    for covered, following in zip(accumulate((own.end for own in windows), max), windows[1:], strict=False):
        if covered < following.start:
            raise JobError(
                f"The sources' windows leave a gap from {covered.isoformat()} to {following.start.isoformat()}, and "
                f"the job would delete the rows of {label} in it. Add a source for the gap, or compact each side alone."
            )


def unite_increments(increments: Sequence[Increment]) -> Schema:
    """Return the schema of the output. The columns of the oldest input come first.

    Raises:
        JobError: The inputs are not tagged alike, or their columns have no union.
    """
    oldest_first = sorted(increments, key=lambda increment: age_order(period_of(increment.window)))
    _check_tags(oldest_first)
    try:
        return union_schemas([(increment.label, increment.schema) for increment in oldest_first])
    except DataError as error:  # the ingest jobs decide these schemas
        raise JobError(str(error)) from None


def _check_tags(increments: Sequence[Increment]) -> None:
    first = increments[0]
    for increment in increments:
        if not increment.schema.primary_key:
            raise JobError(
                f"{increment.label} has no primary key to compact by. "
                "Ingest it with a step such as {type: tag, primary_key: [id], delta: [updated_at]}."
            )
        if _describe_tags(increment.schema) != _describe_tags(first.schema):
            raise JobError(
                f"{first.label} is tagged with {_describe_tags(first.schema)}, but {increment.label} with "
                f"{_describe_tags(increment.schema)}. Tag them alike."
            )


def _describe_tags(schema: Schema) -> str:
    key, delta = (", ".join(map(format_path, paths)) for paths in (schema.primary_key, schema.delta))
    return f"primary key [{key}] and delta [{delta}]"
