"""Plan text files as splits of similar size: a large file is cut into pieces, and small files share a split."""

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
        """Whether the file is large and can be read from the middle, which only uncompressed UTF-8 can."""
        return self.encoding == "utf-8" and self.path.codec is None and (self.path.size or 0) > SPLIT_BYTES

    def lines_before(self, index: int) -> int:
        """Count the lines before a piece. This reads the file, so call it only for a message."""
        for earlier in set(range(index)) - set(self._line_counts):
            self._line_counts[earlier] = Piece(self, earlier).cursor().count_lines()
        return sum(self._line_counts[earlier] for earlier in range(index))


@dataclass(frozen=True)
class Piece:
    """The byte range of a text file between two cuts."""

    file: TextFile
    index: int = 0

    @property
    def start(self) -> int:
        """The offset of the first byte."""
        return self.file.cuts[self.index - 1] if self.index else 0

    @property
    def end(self) -> int | None:
        """The offset after the last byte, or None for the file's last piece."""
        return self.file.cuts[self.index] if self.index < len(self.file.cuts) else None

    @property
    def size(self) -> int:
        """The number of bytes, which is an estimate if the file's size is unknown."""
        return (self.end or self.file.path.size or SPLIT_BYTES) - self.start

    def blocks(self) -> Iterator[bytes]:
        """Read the piece as blocks of UTF-8."""
        return read_text(self.file.path, self.file.encoding, self.start, self.end)

    def cursor(self) -> Cursor:
        """Open a cursor at the start of the piece."""
        return Cursor(self.blocks(), self.location)

    def location(self, line: int) -> str:
        """Describe a line for a message. `line` counts from 0 at the start of the piece."""
        return f"{self.file.path}, line {self.file.lines_before(self.index) + line + 1}"


class TextFormat(Protocol):
    """Reads the rows of one text format. It is sent to workers, so it must be picklable."""

    def batches(self, piece: Piece) -> Batches:
        """Read the rows of a piece. All pieces give the same schema."""

    def lines(self, piece: Piece) -> Iterator[Indices]:
        """Yield the line at which each of those rows starts."""


@dataclass(frozen=True)
class TextSplit:
    """A split that reads pieces of text files in one format."""

    format: TextFormat
    pieces: Sequence[Piece]
    batch_bytes: int = BATCH_BYTES

    def read(self) -> Batches:
        """Read the rows of all pieces."""
        return coalesce(chain.from_iterable(map(self.format.batches, self.pieces)), self.batch_bytes)

    def location(self, row: int) -> str:
        """Give the file and line of a row, for a message."""
        return self._locator.find(row)

    @cached_property
    def _locator(self) -> "_RowLocator":
        return _RowLocator(self)


class _RowLocator:
    """Finds the line of a row by reading the split again up to it, so that normal reads need not track lines."""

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
        with suppress(DataError):  # an error later in the file does not affect this row's location
            for piece, lines in found:
                # Rows mostly follow line by line, so only the exceptions are stored.
                shifts = lines - np.arange(len(lines))
                starts = np.flatnonzero(np.diff(shifts, prepend=shifts[:1] - 1))
                first_rows.append(rows)
                runs.append((piece, starts, shifts[starts]))
                rows += len(lines)
                if rows > last_row:
                    break
        self._first_rows, self._runs, self._rows = first_rows, runs, rows


def group_into_splits(items: Iterable[T], size: Callable[[T], int]) -> Iterator[list[T]]:
    """Group consecutive items so that each group is about the size of one split."""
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
    """Apply the source's encoding and compression settings to its files."""
    return [TextFile(replace(path, compression=source.compression), source.encoding) for path in paths]


def plan_pieces(text_files: Iterable[TextFile], cuts: Callable[[TextFile], Iterable[int]]) -> Iterator[list[Piece]]:
    """Yield the pieces of each split. `cuts` finds row boundaries in a large file, about `SPLIT_BYTES` apart."""
    files = (replace(file, cuts=tuple(cuts(file))) if file.worth_cutting else file for file in text_files)
    pieces = (Piece(file, index) for file in files for index in range(len(file.cuts) + 1))
    return group_into_splits(pieces, lambda piece: piece.size)


def find_cuts(boundary: re.Pattern[bytes], file: TextFile) -> Iterator[int]:
    """Find cuts with a pattern that always ends between two rows. Only small samples of the file are read."""
    size = file.path.size or 0
    count = math.ceil(size / SPLIT_BYTES)
    for offset in (size * index // count for index in range(1, count)):  # a short last piece would idle a thread
        if found := boundary.search(file.path.read_bytes(offset, offset + _SAMPLE_BYTES)):
            yield offset + found.end()


def choose_cuts(offsets: Iterable[int]) -> Iterator[int]:
    """Choose cuts about `SPLIT_BYTES` apart from the row boundaries that a pass through a file found."""
    last = 0
    for offset in offsets:
        if offset - last >= SPLIT_BYTES:
            last = offset
            yield offset
