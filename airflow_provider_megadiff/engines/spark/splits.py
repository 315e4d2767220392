"""On an executor: the splits that lie in one partition of a DataFrame."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Protocol

import pyarrow as pa

from airflow_provider_megadiff.engines.spark.records import Outcome, records_in, unpack
from airflow_provider_megadiff.runtime.batches import Batches
from airflow_provider_megadiff.runtime.spill_cipher import SpillCipher
from airflow_provider_megadiff.runtime.splits import Split


class RowLocations(Protocol):
    """Picklable, once its rows have been read."""

    def location(self, row: int) -> str: ...


@dataclass
class StreamedSplit:
    """A split whose batches stream past, and so can be read only once."""

    number: int
    places: RowLocations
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
        return self.places.location(row)


Reader = Callable[[SpillCipher, Iterable[pa.RecordBatch]], Iterator[StreamedSplit]]
"""Finds the splits in what Spark gives a task. Each is valid until the next is asked for."""


def planned(seal: SpillCipher, given: Iterable[pa.RecordBatch]) -> Iterator[StreamedSplit]:
    """Each record is a split, which reads its own store."""
    for record in records_in(given):
        split: Split = unpack(seal, record.blob)
        yield StreamedSplit(record.slot, split, split.read())


def staged(seal: SpillCipher, given: Iterable[pa.RecordBatch]) -> Iterator[StreamedSplit]:
    """The records of each split are the outcome of its staging, its places, and then its batches."""
    for number, records in groupby(records_in(given), lambda record: record.slot):
        blobs = (record.blob for record in records)
        origin, places = unpack(seal, next(blobs)), unpack(seal, next(blobs))
        yield StreamedSplit(number, places, map(seal.open, blobs), [origin])


@dataclass
class _Joined:
    starts: list[int] = field(default_factory=list)
    places: list[RowLocations] = field(default_factory=list)

    def location(self, row: int) -> str:
        index = bisect_right(self.starts, row) - 1
        return self.places[index].location(row - self.starts[index])


def merged(seal: SpillCipher, given: Iterable[pa.RecordBatch]) -> Iterator[StreamedSplit]:
    """Splits that were copied into one partition, as one. The outcomes of the copying itself are of no interest."""
    joined = _Joined()

    def batches() -> Batches:
        for copy in staged(seal, given):
            joined.starts.append(whole.rows)
            joined.places.append(copy.places)
            whole.origins += copy.origins[0].origins
            yield from copy.batches

    whole = StreamedSplit(0, joined, batches())
    yield whole
