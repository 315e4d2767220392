"""A compaction job: increments, and the dataset that gets the latest version of each of their rows."""

from os import PathLike
from typing import Annotated

from pydantic import BeforeValidator, Field, SerializeAsAny

from airflow_provider_megadiff.spec.base import as_list
from airflow_provider_megadiff.spec.job import Job
from airflow_provider_megadiff.spec.registry import SINKS
from airflow_provider_megadiff.spec.sinks import Sink
from airflow_provider_megadiff.spec.sources import AnySource


def _expand_sink(sink: object) -> object:
    """A bare path, or settings without a type, stand for a dataset in the format that is already in use."""
    sink = {"path": sink} if isinstance(sink, str | PathLike) else sink
    return {"type": "dataset", **sink} if isinstance(sink, dict) else sink


_SINKS = SINKS.including("dataset", "airflow_provider_megadiff.spec.sinks:SameFormatSink")


class CompactJob(Job):
    """Merge tagged datasets into one that has a single row for each primary key."""

    sources: Annotated[tuple[AnySource, ...], BeforeValidator(as_list), Field(min_length=1)]
    """Where deltas and windows are equal, the later source wins."""
    sink: Annotated[SerializeAsAny[Sink], BeforeValidator(_SINKS.validate), BeforeValidator(_expand_sink)]
    """May be one of the sources."""
