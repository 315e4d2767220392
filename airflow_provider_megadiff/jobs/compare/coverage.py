"""What a comparison's summary says of its sources, so that a reader knows what the verdict covers."""

from collections.abc import Mapping
from typing import Any

from airflow_provider_megadiff.jobs.inputs import Input
from airflow_provider_megadiff.spec.compare import CompareJob
from airflow_provider_megadiff.spec.source import Source
from airflow_provider_megadiff.spec.summary import Side
from airflow_provider_megadiff.stores.base import OpenSource

_FILE_LOCATION = ("type", "path", "conn_id", "exclude")
_IN_MEMORY = ("data", "frame")


def describe_sources(job: CompareJob, inputs: Mapping[Side, Input]) -> dict[str, Any]:
    """Return the fields of the summary that describe its sources. Call it once the rows have been read."""
    left, right = _identify(job.left, inputs["left"].reading), _identify(job.right, inputs["right"].reading)
    return {
        "skipped": {side: skipped for side, source in inputs.items() if (skipped := source.skipped)},
        "detected": {side: source.reading.detected for side, source in inputs.items() if source.reading.detected},
        "dialects": {side: source.reading.dialect for side, source in inputs.items() if source.reading.dialect},
        "same_source": left == right,
    }


def _identify(source: Source, reading: OpenSource) -> object:
    """Return a value that is equal for two sources that read the same data with the same settings."""
    defaults = type(source).model_fields
    # A table or a frame in memory is the same only as itself.
    settings = {name: id(value) if name in _IN_MEMORY else value for name, value in source if name != "protect"}
    chosen = {name: value for name, value in settings.items() if value != defaults[name].default}
    if reading.files:
        return reading.files, {name: value for name, value in chosen.items() if name not in _FILE_LOCATION}
    return source.type, chosen
