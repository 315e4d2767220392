"""The split, which is the unit of parallel work."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from airflow_provider_megadiff.runtime.batches import Batches


class RowLocations(Protocol):
    """Says where rows came from. It is picklable, once its rows have been read."""

    def location(self, row: int) -> str:
        """Describe where the row of this number (from 0) is, for a message: "orders.csv, line 12"."""


class Split(RowLocations, Protocol):
    """A piece of a source: a file, a row group, a byte range, a scan segment or a key range. It is picklable."""

    def read(self) -> Batches:
        """Yield the rows in order. Several splits are read at once, on threads or on other machines."""


@dataclass(frozen=True)
class WrappedSplit:
    """The base of a split that converts the batches of another, and keeps each row in its place."""

    split: Split

    def location(self, row: int) -> str:
        return self.split.location(row)


@dataclass
class JoinedLocations:
    """The locations of the rows of several splits that are read one after another."""

    _starts: list[int] = field(default_factory=list)
    _splits: list[RowLocations] = field(default_factory=list)

    def add(self, first_row: int, split: RowLocations) -> None:
        """Record that the next split starts at this row."""
        self._starts.append(first_row)
        self._splits.append(split)

    def location(self, row: int) -> str:
        """Describe where a row is, given its number among the rows of all the splits."""
        index = bisect_right(self._starts, row) - 1
        return self._splits[index].location(row - self._starts[index])


class JoinedSplit:
    """Several splits, read as one."""

    def __init__(self, splits: Sequence[Split]) -> None:
        self._splits = splits
        self._locations = JoinedLocations()

    def read(self) -> Batches:
        self._locations, rows = JoinedLocations(), 0
        for split in self._splits:
            self._locations.add(rows, split)
            for batch in split.read():
                rows += batch.num_rows
                yield batch

    def location(self, row: int) -> str:
        return self._locations.location(row)
