"""An ingest job: a source, the steps that convert its rows, and a sink."""

import os
from collections.abc import Iterator
from itertools import product
from typing import Annotated, Self

from pydantic import Field, model_validator

from airflow_provider_megadiff.spec.base import Names
from airflow_provider_megadiff.spec.job import Job
from airflow_provider_megadiff.spec.registry import AnySink
from airflow_provider_megadiff.spec.sinks import Sink
from airflow_provider_megadiff.spec.sources import AnySource
from airflow_provider_megadiff.spec.steps import AnyStep, ValidateStep


def _same_place(first: Sink, second: Sink) -> bool:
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
    def _rejected_rows_have_a_place(self) -> Self:
        if self.quarantine is None:
            if any(isinstance(step, ValidateStep) and step.limits_rejections for step in self.steps):
                raise ValueError(
                    "a limit on rejected rows needs a place for them. Add 'quarantine: {type: jsonl, path: ...}'."
                )
        elif _same_place(self.quarantine, self.sink):
            raise ValueError("'quarantine' and 'sink' have the same path. Give each a folder of its own.")
        elif _lies_in(self.source.location, self.quarantine.location):
            raise ValueError(
                "'quarantine' would replace the source, even if the job then failed. Give it a folder of its own."
            )
        return self

    def each_unit(self) -> Iterator[dict[str, str]]:
        """The variables of each unit of work. A job without units is one unit."""
        for values in product(*self.units.values()):
            yield dict(zip(self.units, values, strict=True))
