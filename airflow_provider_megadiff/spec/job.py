"""The settings that every job has: who runs it, and in how much memory."""

from os import PathLike
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, ByteSize, Field, SerializeAsAny

from airflow_provider_megadiff.spec.base import Location, Spec, as_list
from airflow_provider_megadiff.spec.registry import SINKS
from airflow_provider_megadiff.spec.sinks import Sink
from airflow_provider_megadiff.spec.sources import AnySource
from airflow_provider_megadiff.spec.spark import SparkEngine


class EmbeddedEngine(Spec):
    """Runs in this process, on all its cores, and spills to local disk."""

    type: Literal["embedded"] = "embedded"


def _named(engine: object) -> object:
    return {"type": engine} if isinstance(engine, str) else engine


def _enough(size: ByteSize) -> ByteSize:
    if size < 16_000_000:
        raise ValueError("this must be at least 16MB. Give it a unit, as in 2GB.")
    return size


class Job(Spec):
    """What compare, ingest and compact jobs share."""

    engine: Annotated[EmbeddedEngine | SparkEngine, Field(discriminator="type"), BeforeValidator(_named)] = Field(
        default_factory=EmbeddedEngine
    )
    memory_limit: Annotated[ByteSize, AfterValidator(_enough)] | None = None
    """Such as "1GB". The default is half of what the machine or container has."""
    temp_folder: Location | None = None
    """Where rows spill. The default is the system's temporary folder."""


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
