"""Bring the counts of skipped rows back from the tasks of any engine, and count each row once."""

from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, field, replace
from functools import partial

import pyarrow as pa

from airflow_provider_megadiff.engines.base import Engine, Rows, S, T, Work
from airflow_provider_megadiff.runtime.partitioning import Partition
from airflow_provider_megadiff.runtime.skipped import collect_skipped, merge_skipped
from airflow_provider_megadiff.runtime.splits import Split
from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.source import Source
from airflow_provider_megadiff.spec.summary import Skips
from airflow_provider_megadiff.stores.base import FULL_SCAN, OpenSource, ScanRequest


@dataclass(frozen=True)
class AccountedRows:
    """The rows of one source, which remember what the passes over them left out."""

    rows: Rows
    skipped: Skips = field(default_factory=dict)
    """Shared with the staged and merged forms of these rows."""

    def run(self, task: Callable[[Split], T]) -> list[T]:
        return self.record_pass(self.rows.run(partial(_run_task, task)))

    def stage(self, work: Work[T]) -> tuple["AccountedRows", list[T]]:
        staged, results = self.rows.stage(partial(_run_work, work))
        return replace(self, rows=staged), self.record_pass(results)

    def as_one_split(self) -> Rows:
        return replace(self, rows=self.rows.as_one_split())

    def record_pass(self, results: Sequence[tuple[T, Skips]]) -> list[T]:
        """Keep what one pass left out, and return the tasks' own results.

        Every pass that meets a cause meets the same rows, so the largest count stands, and counts are never added.
        """
        for cause, found in merge_skipped(noted for _, noted in results).items():
            self.skipped[cause] = max(found, self.skipped.get(cause, found), key=lambda skipped: skipped.rows)
        return [result for result, _ in results]


@dataclass(frozen=True)
class AccountingEngine:
    """An engine whose shuffle also takes `AccountedRows`."""

    engine: Engine

    def open(
        self, source: Source, resolve: Resolver, request: ScanRequest = FULL_SCAN
    ) -> AbstractContextManager[tuple[OpenSource, Rows]]:
        return self.engine.open(source, resolve, request)

    def rows(self, splits: Sequence[Split]) -> Rows:
        return self.engine.rows(splits)

    def shuffle(
        self,
        inputs: Sequence[tuple[Rows, Work[S]]],
        by: Sequence[str],
        task: Callable[[Partition], T],
        merge: Callable[[list[T]], T] | None = None,
        *,
        one_worker: bool = False,
    ) -> tuple[list[list[S]], list[T]]:
        sources = [rows if isinstance(rows, AccountedRows) else AccountedRows(rows) for rows, _ in inputs]
        noting = [(source.rows, partial(_run_work, work)) for source, (_, work) in zip(sources, inputs, strict=True)]
        by_input, by_partition = self.engine.shuffle(noting, by, task, merge, one_worker=one_worker)
        return [source.record_pass(results) for source, results in zip(sources, by_input, strict=True)], by_partition

    def require_shared(self, path: str) -> None:
        self.engine.require_shared(path)


def _run_task(task: Callable[[Split], T], split: Split) -> tuple[T, Skips]:
    context, noted = collect_skipped()
    return context.run(task, split), noted


def _run_work(work: Work[T], split: Split) -> Generator[pa.RecordBatch, None, tuple[T, Skips]]:
    context, noted = collect_skipped()
    with closing(context.run(work, split)) as batches:
        while True:
            try:
                batch = context.run(next, batches)
            except StopIteration as end:
                return end.value, noted
            yield batch
