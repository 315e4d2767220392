"""The engine that runs in this process, on threads: Arrow, numpy and DuckDB all release the interpreter's lock."""

import os
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import cast

import pyarrow as pa

from airflow_provider_megadiff.engines.base import Rows, S, T, Work
from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.monitor import Monitor
from airflow_provider_megadiff.runtime.batches import Batches
from airflow_provider_megadiff.runtime.partitioning import Partition, Partitioner, hashed
from airflow_provider_megadiff.runtime.spill import SpillBuffer
from airflow_provider_megadiff.runtime.splits import Split
from airflow_provider_megadiff.runtime.workspace import Workspace, private_folder
from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.source import Source
from airflow_provider_megadiff.stores.base import FULL_SCAN, OpenSource, ScanRequest
from airflow_provider_megadiff.stores.registry import open_source

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_MEMORY_PER_THREAD = 250_000_000


def default_memory_limit() -> int:
    """Half of the memory of the machine, or of the container if that has less."""
    sizes = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for file in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # no container, or the word "max"
            sizes.append(int(Path(file).read_text()))
    return min(sizes) // 2


@contextmanager
def local_workspace(
    memory_limit: int | None, temp_folder: str | None, monitor: Monitor, threads: int | None = None
) -> Iterator[Workspace]:
    memory = memory_limit or default_memory_limit()
    threads = threads or max(1, min(pa.cpu_count(), memory // _MEMORY_PER_THREAD))
    with private_folder(temp_folder) as folder, closing(Workspace(folder, memory, threads, monitor)) as workspace:
        yield workspace


def drain(batches: Generator[pa.RecordBatch, None, T], take: Callable[[pa.RecordBatch], object]) -> T:
    """Hand on every batch of some work, and give what it returns."""
    with closing(batches):
        while True:
            try:
                batch = next(batches)
            except StopIteration as end:
                result: T = end.value
                return result
            take(batch)


@dataclass(frozen=True)
class _Watched:
    """A split that reports its progress, and stops when the run is cancelled."""

    split: Split
    monitor: Monitor

    def read(self) -> Batches:
        for batch in self.split.read():
            self.monitor.check()
            yield batch
            self.monitor.advance(batch.num_rows)

    def location(self, row: int) -> str:
        return self.split.location(row)


@dataclass(frozen=True)
class _Staged:
    read: Callable[[], Batches]
    location: Callable[[int], str]


class Merged:
    """Several splits, read as one."""

    def __init__(self, splits: Sequence[Split]) -> None:
        self._splits = splits
        self._starts: list[tuple[int, Split]] = []

    def read(self) -> Batches:
        self._starts, rows = [], 0
        for split in self._splits:
            self._starts.append((rows, split))
            for batch in split.read():
                rows += batch.num_rows
                yield batch

    def location(self, row: int) -> str:
        start, split = next(entry for entry in reversed(self._starts) if entry[0] <= row)
        return split.location(row - start)


@dataclass(frozen=True)
class _LocalRows:
    splits: Sequence[Split]
    workspace: Workspace

    def run(self, task: Callable[[Split], T]) -> list[T]:
        return self.workspace.map(lambda split: task(_Watched(split, self.workspace.monitor)), self.splits)

    def stage(self, work: Work[T]) -> tuple[Rows, list[T]]:
        def keep(split: Split) -> tuple[Split, T]:
            spool = SpillBuffer(self.workspace)
            return _Staged(spool.read, split.location), drain(work(split), spool.add)

        staged = self.run(keep)
        return _LocalRows([split for split, _ in staged], self.workspace), [result for _, result in staged]

    def merged(self) -> Rows:
        return _LocalRows([Merged(self.splits)], self.workspace)


class LocalEngine:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    @contextmanager
    def open(
        self, source: Source, resolve: Resolver, request: ScanRequest = FULL_SCAN
    ) -> Iterator[tuple[OpenSource, Rows]]:
        if engine := source.required_engine:
            raise JobError(f"Only {engine.title()} can read a source of type {source.type!r}. Set 'engine: {engine}'.")
        with open_source(source, resolve, request) as reading:
            yield reading, self.rows(reading.splits)

    def rows(self, splits: Sequence[Split]) -> Rows:
        return _LocalRows(splits, self._workspace)

    def shuffle(
        self,
        inputs: Sequence[tuple[Rows, Work[S]]],
        by: Sequence[str],
        task: Callable[[Partition], T],
        merge: Callable[[list[T]], T] | None = None,
    ) -> tuple[list[list[S]], list[T]]:
        partitioner = Partitioner(len(inputs), self._workspace)

        def feed(item: tuple[int, Split]) -> S:
            index, split = item
            batches = inputs[index][1](_Watched(split, self._workspace.monitor))
            return drain(batches, lambda batch: partitioner.add(index, hashed(batch, by, self._workspace)))

        # The inputs share the threads, so that one large split on each does not leave a core idle.
        splits = [cast(_LocalRows, rows).splits for rows, _ in inputs]
        results = iter(self._workspace.map(feed, [(index, split) for index, own in enumerate(splits) for split in own]))
        fed = [list(islice(results, len(own))) for own in splits]
        self._workspace.monitor.begin("Matching rows")
        return fed, [task(part) for part in partitioner.parts()]

    def require_shared(self, path: str) -> None:
        """There is one worker, so every path is shared."""
