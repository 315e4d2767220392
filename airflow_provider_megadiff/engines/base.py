"""The little that a job asks of an engine. Tasks are picklable, and may run twice or on another machine."""

from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager
from typing import Protocol, TypeVar

import pyarrow as pa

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

        The batches may differ in schema. Each new split gives the places of the split that it came from.
        If the work has to be done again, it must return an equal result.
        """

    def merged(self) -> "Rows":
        """All the rows as one split, in order."""


class Engine(Protocol):
    def open(
        self, source: Source, resolve: Resolver, request: ScanRequest = FULL_SCAN
    ) -> AbstractContextManager[tuple[OpenSource, Rows]]:
        """Open the part of a source that the request asks for."""

    def rows(self, splits: Sequence[Split]) -> Rows:
        """The rows of these splits."""

    def shuffle(
        self,
        inputs: Sequence[tuple[Rows, Work[S]]],
        by: Sequence[str],
        task: Callable[[Partition], T],
        merge: Callable[[list[T]], T] | None = None,
    ) -> tuple[list[list[S]], list[T]]:
        """Bring together the rows that are equal in the columns `by`, and run a task on each part.

        All the batches that the inputs' work yields have one schema. There is always at least one part.
        Returns what the work returned, by input and split, and what the task returned, by part.
        With `merge`, a cluster may make one result of several, so that few come back however many parts there are.
        """

    def require_shared(self, path: str) -> None:
        """Raise a `JobError` unless every worker sees the same thing at this path or URL."""
