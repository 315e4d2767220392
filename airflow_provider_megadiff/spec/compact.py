"""A compaction job: increments, and the dataset that gets the latest version of each of their rows."""

from os import PathLike
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from airflow_provider_megadiff.spec.job import Job
from airflow_provider_megadiff.spec.sinks import AvroSink, DatasetSink, JsonlSink, ParquetSink
from airflow_provider_megadiff.spec.sources import AnySource


def _listed(sources: object) -> object:
    return sources if isinstance(sources, list | tuple) else (sources,)


def _typed(sink: object) -> object:
    sink = {"path": sink} if isinstance(sink, str | PathLike) else sink
    return {"type": "dataset", **sink} if isinstance(sink, dict) else sink


class SameFormatSink(DatasetSink):
    """In the format of the dataset that is there, or else of the first source. A bare path stands for it."""

    type: Literal["dataset"] = "dataset"


class CompactJob(Job):
    """Merge tagged datasets into one that has a single row for each primary key."""

    sources: Annotated[tuple[AnySource, ...], BeforeValidator(_listed), Field(min_length=1)]
    """Where deltas and windows are equal, the later source wins."""
    sink: Annotated[
        AvroSink | ParquetSink | JsonlSink | SameFormatSink, Field(discriminator="type"), BeforeValidator(_typed)
    ]
    """May be one of the sources."""
