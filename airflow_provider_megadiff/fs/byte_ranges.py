"""Text files in splits of about one size: a large file is cut into pieces, and small files share a split."""

import math
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Protocol, TypeVar

import numpy as np

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.fs.paths import FilePath
from airflow_provider_megadiff.fs.text_blocks import Cursor, read_text
from airflow_provider_megadiff.runtime.batches import BATCH_BYTES, Batches, coalesce
from airflow_provider_megadiff.spec.files import EncodedSource
from airflow_provider_megadiff.values.arrays import Indices

T = TypeVar("T")

SPLIT_BYTES = 16 * 2**20
_FILES_PER_SPLIT = 256
_SAMPLE_BYTES = 2**20


@dataclass(frozen=True)
class TextFile:
    """A file of text, and the offsets at which it is cut."""

    path: FilePath
    encoding: str
    cuts: tuple[int, ...] = ()
    _line_counts: dict[int, int] = field(default_factory=dict, init=False, compare=False)

    @property
    def worth_cutting(self) -> bool:
        """Only plain UTF-8 can be read from the middle."""
        return self.encoding == "utf-8" and self.path.codec is None and (self.path.size or 0) > SPLIT_BYTES

    def lines_before(self, index: int) -> int:
        """Counted only when a message needs it."""
        for earlier in set(range(index)) - set(self._line_counts):
            self._line_counts[earlier] = Piece(self, earlier).cursor().count_lines()
        return sum(self._line_counts[earlier] for earlier in range(index))


@dataclass(frozen=True)
class Piece:
    """The text between two cuts."""

    file: TextFile
    index: int = 0

    @property
    def start(self) -> int:
        return self.file.cuts[self.index - 1] if self.index else 0

    @property
    def end(self) -> int | None:
        return self.file.cuts[self.index] if self.index < len(self.file.cuts) else None

    @property
    def size(self) -> int:
        return (self.end or self.file.path.size or SPLIT_BYTES) - self.start

    def blocks(self) -> Iterator[bytes]:
        return read_text(self.file.path, self.file.encoding, self.start, self.end)

    def cursor(self) -> Cursor:
        return Cursor(self.blocks(), self.location)

    def location(self, line: int) -> str:
        """Lines count from 0, at the start of the piece."""
        return f"{self.file.path}, line {self.file.lines_before(self.index) + line + 1}"


class TextFormat(Protocol):
    """How one kind of text holds rows. Picklable."""

    def batches(self, piece: Piece) -> Batches:
        """The rows, in one schema for all pieces."""

    def lines(self, piece: Piece) -> Iterator[Indices]:
        """The line at which each of those rows starts."""


@dataclass(frozen=True)
class TextSplit:
    format: TextFormat
    pieces: Sequence[Piece]
    batch_bytes: int = BATCH_BYTES

    def read(self) -> Batches:
        return coalesce(chain.from_iterable(map(self.format.batches, self.pieces)), self.batch_bytes)

    def location(self, row: int) -> str:
        return self._places.find(row)

    @cached_property
    def _places(self) -> "_Places":
        return _Places(self)


class _Places:
    """Finds the lines of rows by reading a split again, as far as it is asked. Reading itself keeps no such record."""

    def __init__(self, split: TextSplit) -> None:
        self._split = split
        self._first_rows: list[int] = []
        self._runs: list[tuple[Piece, Indices, Indices]] = []
        self._rows = 0

    def find(self, row: int) -> str:
        if row >= self._rows:
            self._read(2 * row)
        index = bisect_right(self._first_rows, row) - 1
        piece, starts, shifts = self._runs[index]
        row -= self._first_rows[index]
        return piece.location(row + int(shifts[np.searchsorted(starts, row, "right") - 1]))

    def _read(self, last_row: int) -> None:
        first_rows, runs, rows = [], [], 0
        found = ((piece, lines) for piece in self._split.pieces for lines in self._split.format.lines(piece))
        with suppress(DataError):  # a fault further on is no concern of this row's
            for piece, lines in found:
                # Rows mostly follow line by line, so only the places where they do not are kept.
                shifts = lines - np.arange(len(lines))
                starts = np.flatnonzero(np.diff(shifts, prepend=shifts[:1] - 1))
                first_rows.append(rows)
                runs.append((piece, starts, shifts[starts]))
                if (rows := rows + len(lines)) > last_row:
                    break
        self._first_rows, self._runs, self._rows = first_rows, runs, rows


def group_into_splits(items: Iterable[T], size: Callable[[T], int]) -> Iterator[list[T]]:
    """The items in order, in groups that each make a split."""
    group: list[T] = []
    total = 0
    for item in items:
        group.append(item)
        total += size(item)
        if total >= SPLIT_BYTES * 3 // 4 or len(group) == _FILES_PER_SPLIT:
            yield group
            group, total = [], 0
    if group:
        yield group


def as_text_files(paths: Iterable[FilePath], source: EncodedSource) -> list[TextFile]:
    """Pair files with the source's word on how their text is stored."""
    return [TextFile(replace(path, compression=source.compression), source.encoding) for path in paths]


def plan_pieces(whole: Iterable[TextFile], cuts: Callable[[TextFile], Iterable[int]]) -> Iterator[list[Piece]]:
    """The pieces of each split. `cuts` finds offsets in a large file, about `SPLIT_BYTES` apart, between its rows."""
    files = (replace(file, cuts=tuple(cuts(file))) if file.worth_cutting else file for file in whole)
    pieces = (Piece(file, index) for file in files for index in range(len(file.cuts) + 1))
    return group_into_splits(pieces, lambda piece: piece.size)


def find_cuts(boundary: re.Pattern[bytes], file: TextFile) -> Iterator[int]:
    """Cuts for a format in which a pattern always ends between two rows. Only small samples are read."""
    size = file.path.size or 0
    count = math.ceil(size / SPLIT_BYTES)
    for offset in (size * index // count for index in range(1, count)):  # a short last piece would idle a thread
        if found := boundary.search(file.path.read_bytes(offset, offset + _SAMPLE_BYTES)):
            yield offset + found.end()


def choose_cuts(offsets: Iterable[int]) -> Iterator[int]:
    """Cuts for a format that must be followed from its start, which gives these offsets between rows."""
    last = 0
    for offset in offsets:
        if offset - last >= SPLIT_BYTES:
            yield (last := offset)
