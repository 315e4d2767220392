"""On an executor: what a task does with one partition of a DataFrame."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version

import pyarrow as pa

from airflow_provider_megadiff.engines.base import Work
from airflow_provider_megadiff.engines.embedded import drain, local_workspace
from airflow_provider_megadiff.engines.spark.failures import sealed_failure
from airflow_provider_megadiff.engines.spark.records import Content, Outcome, Record, as_batches, pack
from airflow_provider_megadiff.engines.spark.splits import Reader, StreamedSplit
from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.monitor import Monitor
from airflow_provider_megadiff.redaction import collect_quotes, mark_quotes
from airflow_provider_megadiff.runtime.batches import Batches
from airflow_provider_megadiff.runtime.spill import SpillBuffer
from airflow_provider_megadiff.runtime.spill_cipher import SpillCipher
from airflow_provider_megadiff.runtime.splits import Split
from airflow_provider_megadiff.runtime.workspace import Workspace

Given = Iterable[pa.RecordBatch]
Body = Callable[[Workspace, Given], Iterator[Record]]


@cache
def versions() -> str:
    """These decide a row's hash. Executors that disagreed about it would send equal rows to different places."""
    return " and ".join(f"{name} {version(name)}" for name in ("airflow-provider-megadiff", "duckdb"))


@dataclass(frozen=True)
class TaskConfig:
    """What every task of a run works under."""

    seal: SpillCipher
    memory: int
    temp_folder: str | None
    versions: str
    shared: tuple[tuple[str, str], ...] = ()
    """Files that each executor must see, with the user's path that each stands for."""

    def workspace(self) -> AbstractContextManager[Workspace]:
        sparks_own = os.environ.get("SPARK_LOCAL_DIRS", "").partition(",")[0]
        return local_workspace(self.memory, self.temp_folder or sparks_own or None, Monitor(), threads=1)

    def perform(self, body: Body, given: Given) -> Batches:
        try:
            self._check()
            with self.workspace() as workspace:
                workspace.seal = self.seal
                yield from as_batches(body(workspace, given))
            return
        except Exception as error:
            failure = sealed_failure(self.seal, mark_quotes(error, *collect_quotes(error)))
        raise failure  # outside the handler, or Spark would log the error itself as the context

    def _check(self) -> None:
        if versions() != self.versions:
            raise JobError(
                f"An executor has {versions()}, but the driver has {self.versions}. Install the same everywhere."
            )
        for file, path in self.shared:
            if not os.path.exists(file):
                raise unseen(path)


def unseen(path: str) -> JobError:
    return JobError(
        f"Spark's executors cannot see {path}. "
        "Use a URL such as s3://..., or a folder that is mounted at the same path on every machine."
    )


def look_for(file: str, workspace: Workspace, given: Given) -> Iterator[Record]:
    yield Record(0, 0, Content.OUTCOME, pack(workspace.seal, Outcome(0, 0, os.path.exists(file))))


def outcome_of(split: StreamedSplit, result: object) -> Outcome:
    return Outcome(0, split.number, result, split.rows, tuple(split.origins))


def run(reader: Reader, task: Callable[[Split], object], workspace: Workspace, given: Given) -> Iterator[Record]:
    for split in reader(workspace.seal, given):
        yield Record(split.number, 0, Content.OUTCOME, pack(workspace.seal, outcome_of(split, task(split))))


def stage(reader: Reader, work: Work[object], workspace: Workspace, given: Given) -> Iterator[Record]:
    for split in reader(workspace.seal, given):
        spool = SpillBuffer(workspace)  # a reader needs the outcome and the places first, and they are known last
        outcome = outcome_of(split, drain(work(split), spool.add))
        yield Record(split.number, 0, Content.OUTCOME, pack(workspace.seal, outcome))
        yield Record(split.number, 1, Content.SPLIT, pack(workspace.seal, split.places))
        for position, batch in enumerate(spool.read(), 2):
            yield Record(split.number, position, Content.BATCH, workspace.seal.seal(batch))
        spool.discard()


def copy(split: Split) -> Generator[pa.RecordBatch, None, None]:
    yield from split.read()
