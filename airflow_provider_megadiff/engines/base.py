"""The contract between jobs and engines. Tasks are picklable, and may run twice or on another machine."""

from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager
from typing import Protocol, TypeVar

import pyarrow as pa

from airflow_provider_megadiff.monitor import Monitor
from airflow_provider_megadiff.redaction import Redactor
from airflow_provider_megadiff.runtime.partitioning import Partition
from airflow_provider_megadiff.runtime.splits import Split
from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.source import Source
from airflow_provider_megadiff.stores.base import FULL_SCAN, OpenSource, ScanRequest

S = TypeVar("S")
T = TypeVar("T")

Work = Callable[[Split], Generator[pa.RecordBatch, None, T]]
"""Turns a split into batches, and returns something small at the end, such as counts."""


class Rows(Protocol):
    """Rows in splits, wherever the engine keeps them. Results come back in the order of the splits.

    A task reads its split at most once.
    """

    def run(self, task: Callable[[Split], T]) -> list[T]:
        """Run a task on every split."""

    def stage(self, work: Work[T]) -> tuple["Rows", list[T]]:
        """Keep the batches that `work` yields, for further passes. They are encrypted before they reach a disk.

        The batches may differ in schema. Each new split gives the locations of the split that it came from.
        If the work has to be done again, it must return an equal result.
        """

    def as_one_split(self) -> "Rows":
        """Join all the splits into one, in order."""


class Engine(Protocol):
    """Runs the tasks of one job."""

    def open(
        self, source: Source, resolve: Resolver, request: ScanRequest = FULL_SCAN
    ) -> AbstractContextManager[tuple[OpenSource, Rows]]:
        """Open the part of a source that the request asks for."""

    def rows(self, splits: Sequence[Split]) -> Rows:
        """Wrap splits, so that tasks can run on them."""

    def shuffle(
        self,
        inputs: Sequence[tuple[Rows, Work[S]]],
        by: Sequence[str],
        task: Callable[[Partition], T],
        merge: Callable[[list[T]], T] | None = None,
        *,
        one_worker: bool = False,
    ) -> tuple[list[list[S]], list[T]]:
        """Bring together the rows that are equal in the columns `by`, and run a task on each partition.

        All the batches that the inputs' work yields have one schema. There is always at least one partition.
        Returns what the work returned, by input and split, and what the task returned, by partition.
        With `merge`, a cluster may merge several results, so that few come back however many partitions there are.
        With `one_worker`, a single process runs the tasks, one after another.
        """

    def require_shared(self, path: str) -> None:
        """Raise a `JobError` unless every worker sees the same thing at this path or URL."""


class EngineHost(Protocol):
    """What an engine keeps from one job to the next, such as a SparkSession. Several threads may use it at once."""

    def start_job(self, monitor: Monitor, redactor: Redactor) -> AbstractContextManager[Engine]:
        """Give one job its engine. Leaving the context releases all that the job staged or reserved."""
