"""What runs on a Spark executor: decode one partition of a DataFrame as splits, and run a task on them.

All that crosses Spark is records of three small integers and an encrypted blob.
"""

import io
import os
import pickle
import traceback
from base64 import b64encode
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cache
from importlib.metadata import version
from itertools import groupby
from typing import Any, NamedTuple

import pyarrow as pa
from pyspark import cloudpickle

from airflow_provider_megadiff.engines.base import Work
from airflow_provider_megadiff.engines.embedded import drain
from airflow_provider_megadiff.errors import JobError, MegadiffError
from airflow_provider_megadiff.monitor import Monitor
from airflow_provider_megadiff.redaction import collect_quotes, mark_quotes
from airflow_provider_megadiff.runtime.batches import BATCH_BYTES, Batches
from airflow_provider_megadiff.runtime.memory import MEMORY_LIMIT
from airflow_provider_megadiff.runtime.spill import SpillBuffer
from airflow_provider_megadiff.runtime.spill_cipher import SpillCipher
from airflow_provider_megadiff.runtime.splits import JoinedLocations, RowLocations, Split
from airflow_provider_megadiff.runtime.workspace import Workspace, local_workspace

DDL = "slot int, position int, content int, blob binary"
SCHEMA = pa.schema({"slot": pa.int32(), "position": pa.int32(), "content": pa.int32(), "blob": pa.binary()})


class Content(IntEnum):
    """What a record's blob holds."""

    SPLIT = 0
    BATCH = 1
    OUTCOME = 2


class Record(NamedTuple):
    """One row of a DataFrame that megadiff passes through Spark."""

    slot: int
    """The number of the split. In a shuffle, that of the partition."""
    position: int
    """The order within the split. In a shuffle, the number of the input."""
    content: int
    blob: bytes | memoryview


@dataclass(frozen=True)
class Outcome:
    """How one attempt at a split, or at a partition of a shuffle, ended."""

    input: int
    number: int
    result: Any
    rows: int = 0
    """How many rows it read from its split."""
    origins: tuple["Outcome", ...] = ()
    """The outcomes of the staging that those rows came from."""
    balance: int = 0
    """The checksum of the rows that it put into a shuffle, less that of those that it took out."""
    attempt: bytes = field(default_factory=lambda: os.urandom(16))


def _reduce_batch(batch: pa.RecordBatch) -> tuple[Callable[[bytes], pa.RecordBatch], tuple[bytes]]:
    """Pickle a batch as an IPC stream, since Arrow would pickle all of the buffers that a slice points into."""
    stream = io.BytesIO()
    with pa.ipc.new_stream(stream, batch.schema) as writer:
        writer.write_batch(batch)
    return _read_batch, (stream.getvalue(),)


def _read_batch(stream: bytes) -> pa.RecordBatch:
    return pa.ipc.open_stream(stream).read_next_batch()


class _Pickler(cloudpickle.CloudPickler):
    dispatch_table = cloudpickle.CloudPickler.dispatch_table.new_child({pa.RecordBatch: _reduce_batch})


def pack(cipher: SpillCipher, value: object) -> bytes:
    """Pickle and encrypt a value."""
    stream = io.BytesIO()
    _Pickler(stream).dump(value)  # type: ignore[no-untyped-call]
    return cipher.encrypt(stream.getbuffer())


def unpack(cipher: SpillCipher, blob: bytes | memoryview) -> Any:
    """Decrypt and unpickle a value. Decryption authenticates it, so only what this job packed is unpickled."""
    return pickle.loads(cipher.decrypt(blob))


def as_batches(records: Iterable[Record]) -> Iterator[pa.RecordBatch]:
    """Group records into Arrow batches of a few megabytes."""
    pending: list[Record] = []
    size = 0
    for record in records:
        pending.append(record)
        size += len(record.blob)
        if size >= BATCH_BYTES // 2:
            yield _batch(pending)
            pending, size = [], 0
    if pending:
        yield _batch(pending)


def _batch(records: list[Record]) -> pa.RecordBatch:
    *numbers, blobs = map(list, zip(*records, strict=True))
    return pa.record_batch([*numbers, list(map(bytes, blobs))], schema=SCHEMA)


def records_in(batches: Iterable[pa.RecordBatch]) -> Iterator[Record]:
    """Yield the records of Arrow batches, without copying their blobs."""
    for batch in batches:
        *numbers, blobs = batch.columns
        for slot, position, content, blob in zip(*(column.to_pylist() for column in numbers), blobs, strict=True):
            yield Record(slot, position, content, memoryview(blob.as_buffer()))


@dataclass
class StreamedSplit:
    """A split whose batches stream past, and so can be read only once."""

    number: int
    locations: RowLocations
    batches: Batches
    origins: list[Outcome] = field(default_factory=list)
    rows: int = 0
    started: bool = False

    def read(self) -> Batches:
        if self.started:
            raise RuntimeError("a task must not read its split twice")
        self.started = True
        for batch in self.batches:
            self.rows += batch.num_rows
            yield batch

    def location(self, row: int) -> str:
        return self.locations.location(row)


SplitReader = Callable[[SpillCipher, Iterable[pa.RecordBatch]], Iterator[StreamedSplit]]
"""Finds the splits in what Spark gives a task. Each is valid only until the next is requested."""


def read_planned(cipher: SpillCipher, given: Iterable[pa.RecordBatch]) -> Iterator[StreamedSplit]:
    """Read records that each hold a split, which then reads its own store."""
    for record in records_in(given):
        split: Split = unpack(cipher, record.blob)
        yield StreamedSplit(record.slot, split, split.read())


def read_staged(cipher: SpillCipher, given: Iterable[pa.RecordBatch]) -> Iterator[StreamedSplit]:
    """Read staged splits. The records of each are the outcome of its staging, its locations, and its batches."""
    for number, records in groupby(records_in(given), lambda record: record.slot):
        blobs = (record.blob for record in records)
        origin, locations = unpack(cipher, next(blobs)), unpack(cipher, next(blobs))
        yield StreamedSplit(number, locations, map(cipher.decrypt_batch, blobs), [origin])


def read_merged(cipher: SpillCipher, given: Iterable[pa.RecordBatch]) -> Iterator[StreamedSplit]:
    """Read splits that were copied into one partition as one split, with the outcomes of their first staging."""
    joined = JoinedLocations()

    def batches() -> Batches:
        for copy in read_staged(cipher, given):
            joined.add(whole.rows, copy.locations)
            whole.origins += copy.origins[0].origins
            yield from copy.batches

    whole = StreamedSplit(0, joined, batches())
    yield whole


PartitionBatches = Iterable[pa.RecordBatch]
TaskBody = Callable[[Workspace, PartitionBatches], Iterator[Record]]


@cache
def versions() -> str:
    """Name the versions that decide a row's hash. Executors that differ would send equal rows to different tasks."""
    return " and ".join(f"{name} {version(name)}" for name in ("airflow-provider-megadiff", "duckdb"))


@dataclass(frozen=True)
class TaskConfig:
    """The settings that all the tasks of a job share."""

    cipher: SpillCipher
    memory: int
    temp_folder: str | None
    versions: str
    shared: tuple[tuple[str, str], ...] = ()
    """Files that each executor must see, with the user's path that each stands for."""

    def workspace(self) -> AbstractContextManager[Workspace]:
        """Open one task's workspace, by default in Spark's own local folder."""
        sparks_own = os.environ.get("SPARK_LOCAL_DIRS", "").partition(",")[0]
        return local_workspace(self.memory, self.temp_folder or sparks_own or None, Monitor(), threads=1)

    def perform(self, body: TaskBody, given: PartitionBatches) -> Batches:
        """Run a task's body on one partition. Any error leaves it encrypted."""
        try:
            self._check()
            MEMORY_LIMIT.set(self.memory)
            with self.workspace() as workspace:
                workspace.cipher = self.cipher
                yield from as_batches(body(workspace, given))
            return
        except Exception as error:
            failure = _encrypt_failure(self.cipher, mark_quotes(error, *collect_quotes(error)))
        raise failure  # outside the handler, or Spark would log the error itself as the context

    def _check(self) -> None:
        if versions() != self.versions:
            raise JobError(
                f"An executor has {versions()}, but the driver has {self.versions}. Install the same everywhere."
            )
        for file, path in self.shared:
            if not os.path.exists(file):
                raise unseen_path_error(path)


def unseen_path_error(path: str) -> JobError:
    """Build the error for a path that only the driver can reach."""
    return JobError(
        f"Spark's executors cannot see {path}. "
        "Use a URL such as s3://..., or a folder that is mounted at the same path on every machine."
    )


def look_for(file: str, workspace: Workspace, given: PartitionBatches) -> Iterator[Record]:
    """Report whether this executor can see a file."""
    yield Record(0, 0, Content.OUTCOME, pack(workspace.cipher, Outcome(0, 0, os.path.exists(file))))


def outcome_of(split: StreamedSplit, result: object) -> Outcome:
    """Record how the reading of a split ended."""
    return Outcome(0, split.number, result, split.rows, tuple(split.origins))


def run_task(
    reader: SplitReader, task: Callable[[Split], object], workspace: Workspace, given: PartitionBatches
) -> Iterator[Record]:
    """Run a task on each split, and yield its outcome."""
    for split in reader(workspace.cipher, given):
        yield Record(split.number, 0, Content.OUTCOME, pack(workspace.cipher, outcome_of(split, task(split))))


def stage_work(
    reader: SplitReader, work: Work[object], workspace: Workspace, given: PartitionBatches
) -> Iterator[Record]:
    """Run some work on each split, and yield the records that `read_staged` reads."""
    for split in reader(workspace.cipher, given):
        buffer = SpillBuffer(workspace)  # a reader needs the outcome and the locations first, and they are known last
        outcome = outcome_of(split, drain(work(split), buffer.add))
        yield Record(split.number, 0, Content.OUTCOME, pack(workspace.cipher, outcome))
        yield Record(split.number, 1, Content.SPLIT, pack(workspace.cipher, split.locations))
        for position, batch in enumerate(buffer.read(), 2):
            yield Record(split.number, position, Content.BATCH, workspace.cipher.encrypt_batch(batch))
        buffer.discard()


def copy_split(split: Split) -> Generator[pa.RecordBatch, None, None]:
    """Yield a split's batches unchanged."""
    yield from split.read()


def _encrypt_failure(cipher: SpillCipher, error: Exception) -> Exception:
    """Wrap an error so that only the driver can read it, since Spark logs whatever a task raises."""
    trace = "".join(traceback.format_exception(error))
    try:
        if not isinstance(error, MegadiffError):
            error.add_note(f"On an executor:\n{trace}")
        unpack(cipher, blob := pack(cipher, error))
    except Exception:  # a user's step may raise something that does not survive pickling
        blob = pack(cipher, RuntimeError(f"On an executor:\n{trace}"))
    return RuntimeError(f"megadiff-sealed-error<{b64encode(blob).decode()}>")
