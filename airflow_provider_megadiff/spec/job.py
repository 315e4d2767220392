"""The settings that every job has, and the ingest and compaction jobs. The compare job is in `compare`."""

import os
from collections.abc import Iterator
from itertools import product
from os import PathLike
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ByteSize, Field, SerializeAsAny, model_validator

from airflow_provider_megadiff.spec.base import Location, Names, Spec, as_list
from airflow_provider_megadiff.spec.registry import SINKS, AnySink, AnySource
from airflow_provider_megadiff.spec.sinks import Sink
from airflow_provider_megadiff.spec.spark import SparkEngine
from airflow_provider_megadiff.spec.steps import AnyStep, ValidateStep


class EmbeddedEngine(Spec):
    """Runs in this process, on all its cores, and spills to local disk."""

    type: Literal["embedded"] = "embedded"


def _expand_engine(engine: object) -> object:
    return {"type": engine} if isinstance(engine, str) else engine


def _check_memory_limit(size: ByteSize) -> ByteSize:
    if size < 16_000_000:
        raise ValueError("this must be at least 16MB. Give it a unit, as in 2GB.")
    return size


class Job(Spec):
    """What compare, ingest and compact jobs share."""

    engine: Annotated[EmbeddedEngine | SparkEngine, Field(discriminator="type"), BeforeValidator(_expand_engine)] = (
        Field(default_factory=EmbeddedEngine)
    )
    memory_limit: Annotated[ByteSize, AfterValidator(_check_memory_limit)] | None = None
    """Such as "1GB". The default is half of what the machine or container has."""
    temp_folder: Location | None = None
    """Where rows spill. The default is the system's temporary folder."""


def _expand_sink(sink: object) -> object:
    """Let a bare path, or settings without a type, stand for a dataset in the format that is already in use."""
    sink = {"path": sink} if isinstance(sink, str | PathLike) else sink
    return {"type": "dataset", **sink} if isinstance(sink, dict) else sink


_SINKS = SINKS.including("dataset", "airflow_provider_megadiff.spec.sinks:SameFormatSink")


class CompactJob(Job):
    """Merge tagged datasets into one that has a single row for each primary key."""

    sources: Annotated[tuple[AnySource, ...], BeforeValidator(as_list), Field(min_length=1)]
    """Where deltas and windows are equal, the later source wins."""
    sink: Annotated[SerializeAsAny[Sink], BeforeValidator(_SINKS.validate), BeforeValidator(_expand_sink)]
    """May be one of the sources."""


def _is_same_location(first: Sink, second: Sink) -> bool:
    if first.location and second.location:
        return os.path.realpath(first.location) == os.path.realpath(second.location)
    return first.as_source() == second.as_source()


def _lies_in(path: str | None, folder: str | None) -> bool:
    if path is None or folder is None:
        return False
    return os.path.realpath(folder) in (os.path.realpath(path), os.path.dirname(os.path.realpath(path)))


class IngestJob(Job):
    """Read a source, convert its rows, and commit them as a dataset."""

    source: AnySource
    units: dict[str, Annotated[Names, Field(min_length=1)]] = {}  # noqa: RUF012 - pydantic copies defaults
    """Read the source once for each value of these variables. The source and derived values may use them."""
    steps: tuple[AnyStep, ...] = ()
    sink: AnySink
    quarantine: AnySink | None = None
    """Where rejected rows go. Without it, the first one fails the job."""

    @model_validator(mode="after")
    def _check_quarantine(self) -> Self:
        if self.quarantine is None:
            if any(isinstance(step, ValidateStep) and step.limits_rejections for step in self.steps):
                raise ValueError(
                    "a limit on rejected rows needs a place for them. Add 'quarantine: {type: jsonl, path: ...}'."
                )
        elif _is_same_location(self.quarantine, self.sink):
            raise ValueError("'quarantine' and 'sink' have the same path. Give each a folder of its own.")
        elif _lies_in(self.source.location, self.quarantine.location):
            raise ValueError(
                "'quarantine' would replace the source, even if the job then failed. Give it a folder of its own."
            )
        return self

    def each_unit(self) -> Iterator[dict[str, str]]:
        """Yield the variables of each unit of work. A job without units is one unit."""
        for values in product(*self.units.values()):
            yield dict(zip(self.units, values, strict=True))
