"""What crosses Spark: records of three small integers and a sealed blob."""

import io
import os
import pickle
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

import pyarrow as pa
from pyspark import cloudpickle

from airflow_provider_megadiff.runtime.batches import BATCH_BYTES
from airflow_provider_megadiff.runtime.spill_cipher import SpillCipher

DDL = "slot int, position int, content int, blob binary"
SCHEMA = pa.schema({"slot": pa.int32(), "position": pa.int32(), "content": pa.int32(), "blob": pa.binary()})


class Content(IntEnum):
    SPLIT = 0
    BATCH = 1
    OUTCOME = 2


class Record(NamedTuple):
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
    """The tally of the rows that it put into a shuffle, less that of those that it took out."""
    attempt: bytes = field(default_factory=lambda: os.urandom(16))


def _reduce_batch(batch: pa.RecordBatch) -> tuple[Callable[[bytes], pa.RecordBatch], tuple[bytes]]:
    """Arrow would pickle the whole of the buffers that a slice lies in."""
    stream = io.BytesIO()
    with pa.ipc.new_stream(stream, batch.schema) as writer:
        writer.write_batch(batch)
    return _read_batch, (stream.getvalue(),)


def _read_batch(stream: bytes) -> pa.RecordBatch:
    return pa.ipc.open_stream(stream).read_next_batch()


class _Pickler(cloudpickle.CloudPickler):
    dispatch_table = cloudpickle.CloudPickler.dispatch_table.new_child({pa.RecordBatch: _reduce_batch})


def pack(seal: SpillCipher, value: object) -> bytes:
    stream = io.BytesIO()
    _Pickler(stream).dump(value)  # type: ignore[no-untyped-call]
    return seal.encrypt(stream.getbuffer())


def unpack(seal: SpillCipher, blob: bytes | memoryview) -> Any:
    """The seal is checked first, so only what this run packed is ever unpickled."""
    return pickle.loads(seal.decrypt(blob))


def as_batches(records: Iterable[Record]) -> Iterator[pa.RecordBatch]:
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
    for batch in batches:
        *numbers, blobs = batch.columns
        for slot, position, content, blob in zip(*(column.to_pylist() for column in numbers), blobs, strict=True):
            yield Record(slot, position, content, memoryview(blob.as_buffer()))
