"""The engine that runs in this process, on threads: Arrow, numpy and DuckDB all release the interpreter's lock."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from typing import cast

import pyarrow as pa

from airflow_provider_megadiff.engines.base import Engine, Rows, S, T, Work
from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.monitor import Monitor
from airflow_provider_megadiff.redaction import Redactor
from airflow_provider_megadiff.runtime.batches import Batches
from airflow_provider_megadiff.runtime.memory import StagingBudget, default_memory_limit
from airflow_provider_megadiff.runtime.partitioning import Partition, Partitioner, add_hash
from airflow_provider_megadiff.runtime.spill import SpillBuffer
from airflow_provider_megadiff.runtime.splits import JoinedSplit, Split, WrappedSplit
from airflow_provider_megadiff.runtime.workspace import Workspace, count_threads, local_workspace
from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.job import Job
from airflow_provider_megadiff.spec.source import Source
from airflow_provider_megadiff.stores.base import FULL_SCAN, OpenSource, ScanRequest
from airflow_provider_megadiff.stores.registry import open_source


def drain(batches: Generator[pa.RecordBatch, None, T], take: Callable[[pa.RecordBatch], object]) -> T:
    """Pass every batch of some work to `take`, and return the work's result."""
    with closing(batches):
        while True:
            try:
                batch = next(batches)
            except StopIteration as end:
                result: T = end.value
                return result
            take(batch)


@dataclass(frozen=True)
class _MonitoredSplit(WrappedSplit):
    """A split that reports its progress, and stops when the run is cancelled."""

    monitor: Monitor

    def read(self) -> Batches:
        for batch in self.split.read():
            self.monitor.check()
            yield batch
            self.monitor.advance(batch.num_rows)


@dataclass(frozen=True)
class _StagedSplit:
    read: Callable[[], Batches]
    location: Callable[[int], str]


@dataclass(frozen=True)
class _LocalRows:
    splits: Sequence[Split]
    workspace: Workspace

    def run(self, task: Callable[[Split], T]) -> list[T]:
        return self.workspace.map(lambda split: task(_MonitoredSplit(split, self.workspace.monitor)), self.splits)

    def stage(self, work: Work[T]) -> tuple[Rows, list[T]]:
        def keep(split: Split) -> tuple[Split, T]:
            buffer = SpillBuffer(self.workspace)
            return _StagedSplit(buffer.read, split.location), drain(work(split), buffer.add)

        staged = self.run(keep)
        return _LocalRows([split for split, _ in staged], self.workspace), [result for _, result in staged]

    def as_one_split(self) -> Rows:
        return _LocalRows([JoinedSplit(self.splits)], self.workspace)


class EmbeddedRunner:
    """Runs the tasks of one job in its workspace."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    @contextmanager
    def open(
        self, source: Source, resolve: Resolver, request: ScanRequest = FULL_SCAN
    ) -> Iterator[tuple[OpenSource, Rows]]:
        if engine := source.required_engine:
            raise JobError(f"Only {engine.title()} can read a source of type {source.type!r}. Set 'engine: {engine}'.")
        with open_source(source, resolve, replace(request, temp_folder=self._workspace.folder)) as store:
            yield store, self.rows(store.splits)

    def rows(self, splits: Sequence[Split]) -> Rows:
        return _LocalRows(splits, self._workspace)

    def shuffle(
        self,
        inputs: Sequence[tuple[Rows, Work[S]]],
        by: Sequence[str],
        task: Callable[[Partition], T],
        merge: Callable[[list[T]], T] | None = None,
        *,
        one_worker: bool = False,
    ) -> tuple[list[list[S]], list[T]]:
        partitioner = Partitioner(len(inputs), self._workspace)

        def feed(item: tuple[int, Split]) -> S:
            index, split = item
            batches = inputs[index][1](_MonitoredSplit(split, self._workspace.monitor))
            return drain(batches, lambda batch: partitioner.add(index, add_hash(batch, by, self._workspace)))

        # The inputs share the threads, so that one large split on each does not leave a core idle.
        splits = [cast(_LocalRows, rows).splits for rows, _ in inputs]
        results = iter(self._workspace.map(feed, [(index, split) for index, own in enumerate(splits) for split in own]))
        fed = [list(islice(results, len(own))) for own in splits]
        self._workspace.monitor.begin("Matching rows")
        return fed, [task(each) for each in partitioner.partitions()]

    def require_shared(self, path: str) -> None:
        """Do nothing: there is one worker, so every path is shared."""


class EmbeddedHost:
    """Shares one memory limit among the jobs that run at once.

    Attributes:
        budget: The memory for staged rows, which goes to whichever job asks first. The rest is shared out equally.
    """

    def __init__(self, settings: Job, max_jobs: int, max_threads: int | None = None) -> None:
        limit = settings.memory_limit or default_memory_limit()
        self.budget = StagingBudget(limit)
        self._memory_per_job = limit // max_jobs
        self._threads = min(count_threads(self._memory_per_job), max_threads) if max_threads else None
        self._temp_folder = settings.temp_folder

    @contextmanager
    def start_job(self, monitor: Monitor, redactor: Redactor) -> Iterator[Engine]:
        with local_workspace(self._memory_per_job, self._temp_folder, monitor, self._threads, self.budget) as workspace:
            yield EmbeddedRunner(workspace)
