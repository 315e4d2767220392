"""On an executor: the splits that lie in one partition of a DataFrame."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Protocol

import pyarrow as pa

from airflow_provider_megadiff.engines.spark.records import Outcome, records_in, unpack
from airflow_provider_megadiff.runtime.batches import Batches
from airflow_provider_megadiff.runtime.spill_cipher import Seal
from airflow_provider_megadiff.runtime.splits import Split


class Places(Protocol):
    """Picklable, once its rows have been read."""

    def place(self, row: int) -> str: ...


@dataclass
class Arrival:
    """A split whose batches stream past, and so can be read only once."""

    number: int
    places: Places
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

    def place(self, row: int) -> str:
        return self.places.place(row)


Reader = Callable[[Seal, Iterable[pa.RecordBatch]], Iterator[Arrival]]
"""Finds the splits in what Spark gives a task. Each is valid until the next is asked for."""


def planned(seal: Seal, given: Iterable[pa.RecordBatch]) -> Iterator[Arrival]:
    """Each record is a split, which reads its own store."""
    for record in records_in(given):
        split: Split = unpack(seal, record.blob)
        yield Arrival(record.slot, split, split.read())


def staged(seal: Seal, given: Iterable[pa.RecordBatch]) -> Iterator[Arrival]:
    """The records of each split are the outcome of its staging, its places, and then its batches."""
    for number, records in groupby(records_in(given), lambda record: record.slot):
        blobs = (record.blob for record in records)
        origin, places = unpack(seal, next(blobs)), unpack(seal, next(blobs))
        yield Arrival(number, places, map(seal.open, blobs), [origin])


@dataclass
class _Joined:
    starts: list[int] = field(default_factory=list)
    places: list[Places] = field(default_factory=list)

    def place(self, row: int) -> str:
        index = bisect_right(self.starts, row) - 1
        return self.places[index].place(row - self.starts[index])


def merged(seal: Seal, given: Iterable[pa.RecordBatch]) -> Iterator[Arrival]:
    """Splits that were copied into one partition, as one. The outcomes of the copying itself are of no interest."""
    joined = _Joined()

    def batches() -> Batches:
        for copy in staged(seal, given):
            joined.starts.append(whole.rows)
            joined.places.append(copy.places)
            whole.origins += copy.origins[0].origins
            yield from copy.batches

    whole = Arrival(0, joined, batches())
    yield whole
