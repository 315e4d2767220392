"""The `Engine` protocol on Spark, as DataFrames of encrypted records."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial, reduce
from math import ceil
from typing import cast

from pyspark.sql import DataFrame, SparkSession

from airflow_provider_megadiff.engines.base import Engine, Rows, S, T, Work
from airflow_provider_megadiff.engines.spark.cluster import Cluster
from airflow_provider_megadiff.engines.spark.executor import (
    Content,
    Outcome,
    Record,
    SplitReader,
    copy_split,
    pack,
    read_merged,
    read_planned,
    read_staged,
    run_task,
    stage_work,
)
from airflow_provider_megadiff.engines.spark.frames import open_frame
from airflow_provider_megadiff.engines.spark.shuffle import Sender, combine, receive
from airflow_provider_megadiff.errors import TransientError
from airflow_provider_megadiff.monitor import Monitor
from airflow_provider_megadiff.redaction import Redactor
from airflow_provider_megadiff.runtime.partitioning import Partition, Partitioner
from airflow_provider_megadiff.runtime.splits import JoinedSplit, Split
from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.job import Job
from airflow_provider_megadiff.spec.source import Source
from airflow_provider_megadiff.spec.spark import MAX_PARTITIONS, SparkSource
from airflow_provider_megadiff.stores.base import FULL_SCAN, OpenSource, ScanRequest
from airflow_provider_megadiff.stores.registry import open_source

_TASKS_PER_CORE = 4
_SPLITS_PER_TASK = 8
_FAN_IN = 64


def _rows_changed_error() -> TransientError:
    return TransientError(
        "Spark had to read a source again after it lost an executor, and the rows had changed. Run the job again."
    )


@dataclass(frozen=True)
class _Rows:
    cluster: Cluster
    frame: DataFrame
    reader: SplitReader
    size: int
    """About how many splits' worth of rows there are."""
    planned: Sequence[Split] | None = None
    staging: Sequence[Outcome] = ()
    """What the driver was told of each staged split, and has acted on."""

    def run(self, task: Callable[[Split], T]) -> list[T]:
        return self.results(self.cluster.outcomes(self.cluster.map(self.frame, partial(run_task, self.reader, task))))

    def stage(self, work: Work[T]) -> tuple[Rows, list[T]]:
        frame = self.cluster.keep(self._stage_frame(work))
        outcomes = self.cluster.outcomes(frame)
        return _Rows(self.cluster, frame, read_staged, self.size, staging=outcomes), self.results(outcomes)

    def as_one_split(self) -> Rows:
        if self.planned is not None:
            return _distribute(self.cluster, [JoinedSplit(self.planned)])
        # Spark runs no task on an empty partition, so one split that has no rows is always there.
        copies = self._stage_frame(copy_split).union(
            _distribute(self.cluster, [JoinedSplit([])], -1)._stage_frame(copy_split)
        )
        return replace(self, frame=copies.repartition(1).sortWithinPartitions("slot", "position"), reader=read_merged)

    def _stage_frame(self, work: Work[T]) -> DataFrame:
        return self.cluster.map(self.frame, partial(stage_work, self.reader, work))

    def results(self, outcomes: Sequence[Outcome]) -> list[T]:
        """Return the tasks' results. Fail if Spark had to read lost rows again, and found them changed."""
        origins = {origin.attempt: origin for outcome in outcomes for origin in outcome.origins}
        # By order, not by number: a DataFrame's partition has another when it is made again beside a second input.
        lost = [known for known in self.staging if origins.pop(known.attempt, None) is None]
        if [(each.rows, each.result) for each in lost] != [(each.rows, each.result) for each in origins.values()]:
            raise _rows_changed_error()
        return [outcome.result for outcome in outcomes]


def _distribute(cluster: Cluster, planned: Sequence[Split], first: int = 0, max_tasks: int | None = None) -> _Rows:
    """Send splits to the executors as encrypted rows, since they hold credentials and may be many."""
    count = max(1, min(len(planned), cluster.cores * _TASKS_PER_CORE), len(planned) // _SPLITS_PER_TASK)
    count = min(count, max_tasks or count)
    frame = cluster.frame(
        Record(number, 0, Content.SPLIT, pack(cluster.config.cipher, split))
        for number, split in enumerate(planned, first)
    )
    return _Rows(cluster, frame.repartitionById(count, "slot"), read_planned, len(planned), planned)


class SparkRunner:
    """Runs the tasks of one job on Spark.

    Args:
        cluster: The job's use of the SparkSession.
        partitions: How many a shuffle has, if the job says.
        max_readers: How many tasks may read SQL databases at once. Each of the two sides of a shuffle gets half.
    """

    def __init__(self, cluster: Cluster, partitions: int | None, max_readers: int | None = None) -> None:
        self._cluster = cluster
        self._partitions = partitions
        self._readers_per_source = max_readers and max(1, max_readers // 2)
        self._reads_database = False

    @contextmanager
    def open(
        self, source: Source, resolve: Resolver, request: ScanRequest = FULL_SCAN
    ) -> Iterator[tuple[OpenSource, Rows]]:
        if isinstance(source, SparkSource):
            self._cluster.sees_values = True
            store, frame, reader = open_frame(self._cluster.session, source)
            yield store, _Rows(self._cluster, frame, reader, self._cluster.files_behind(frame))
            return
        with open_source(source, resolve, request) as store:
            for path in source.worker_paths:
                self._cluster.require_readable(path)
            self._reads_database |= store.dialect is not None
            yield store, self.rows(store.splits) if store.dialect else _distribute(self._cluster, store.splits)

    def rows(self, splits: Sequence[Split]) -> Rows:
        return _distribute(self._cluster, splits, max_tasks=self._readers_per_source if self._reads_database else None)

    def shuffle(
        self,
        inputs: Sequence[tuple[Rows, Work[S]]],
        by: Sequence[str],
        task: Callable[[Partition], T],
        merge: Callable[[list[T]], T] | None = None,
        *,
        one_worker: bool = False,
    ) -> tuple[list[list[S]], list[T]]:
        cluster, sources = self._cluster, [cast(_Rows, rows) for rows, _ in inputs]
        wanted = max(cluster.cores, ceil(sum(rows.size for rows in sources) / _SPLITS_PER_TASK))
        partitions = 1 if one_worker else self._partitions or min(wanted, MAX_PARTITIONS)
        sent = [
            cluster.map(rows.frame, Sender(index, rows.reader, work, tuple(by), partitions))
            for index, (rows, (_, work)) in enumerate(zip(sources, inputs, strict=True))
        ]
        moved = reduce(lambda first, second: first.union(second), sent).repartitionById(partitions, "slot")
        done = cluster.map(moved, partial(receive, len(inputs), task, merge))
        if merge and partitions > _FAN_IN:
            fewer = done.repartitionById(ceil(partitions / _FAN_IN), "slot")
            done = cluster.map(fewer, partial(combine, len(inputs), merge))
        # A lost sender's new blobs differ from its first. If Spark notices, it runs all the receivers again. It refuses
        # to do that to the last stage of a job. So they get a stage after them.
        outcomes = cluster.outcomes(done.repartition(1))
        if sum(outcome.balance for outcome in outcomes):
            raise _rows_changed_error()
        *fed, received = ([each for each in outcomes if each.input == index] for index in range(len(inputs) + 1))
        results = [result for outcome in received for result in outcome.result]
        if not received:  # there are no rows, but there is always a partition
            with cluster.config.workspace() as workspace:
                results = list(map(task, Partitioner(len(inputs), workspace).partitions()))
        return [rows.results(outcomes) for rows, outcomes in zip(sources, fed, strict=True)], results

    def require_shared(self, path: str) -> None:
        self._cluster.require_shared(path)


@dataclass(frozen=True)
class SparkHost:
    """Runs jobs in one SparkSession. Each has its own key, and its own Spark jobs to cancel."""

    session: SparkSession
    settings: Job
    partitions: int | None
    max_readers: int | None = None

    @contextmanager
    def start_job(self, monitor: Monitor, redactor: Redactor) -> Iterator[Engine]:
        with ExitStack() as cleanup:
            cluster = Cluster(self.session, self.settings, monitor, cleanup, redactor)
            yield SparkRunner(cluster, self.partitions, self.max_readers)
