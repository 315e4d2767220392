"""The interface of a planned step, and what a step works with."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Protocol, TypeVar

import pyarrow as pa

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.pipeline.unique import UniqueKey
from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.source import Source
from airflow_provider_megadiff.values.arrays import Flags, Indices
from airflow_provider_megadiff.values.bad_rows import BadRows
from airflow_provider_megadiff.values.fields import field_name
from airflow_provider_megadiff.values.paths import Path, overlap
from airflow_provider_megadiff.values.schema import Schema
from airflow_provider_megadiff.values.tables import batch_of

T = TypeVar("T")

StepCounts = Counter[Any]
"""What one step counts, under keys of its own choice. The counts of all batches and splits are added up."""

ROWS_READ, ROWS_REJECTED = "rows read", "rows rejected"
"""The whole job's counts, which every step finds in the counts that it checks."""


@dataclass(frozen=True)
class Move:
    """The value at one path of a step's input goes into the value at a path of its output."""

    source: Path
    target: Path
    intact: bool = True
    """Whether what lies inside the value keeps its place there."""

    def reverse(self) -> "Move":
        """Return the move from the target back to the source."""
        return Move(self.target, self.source, self.intact)


def follow_moves(path: Path, moves: Iterable[Move]) -> Iterator[Path]:
    """Yield each path at which the moves put the value at this path, or a part of it."""
    for move in moves:
        if overlap(path, move.source):
            yield move.target + path[len(move.source) :] if move.intact else move.target


class Scan(Protocol):
    """Lets a step that is being planned read the rows. `Context.scan` is one."""

    def __call__(self, look: Callable[[Schema, pa.RecordBatch], T], source: Source | None = None) -> list[T]:
        """Call a picklable function on each batch of a source, or else of the rows that reach this step."""


@dataclass(frozen=True)
class Context:
    """What a step may use while it is planned. It stays on the driver."""

    now: datetime
    resolve: Resolver
    scan: Scan
    variables: Mapping[str, str] = field(default_factory=dict)
    metadata_columns: Sequence[str] = ()
    """The columns of `Chunk.metadata`."""
    protect_only: bool = False
    """Whether `encrypt` only tags its fields as protected, because the rows are compared or shown and not stored."""


@dataclass(frozen=True)
class Chunk:
    """A batch on its way through the steps, with what the stream knows about each of its rows."""

    batch: pa.RecordBatch
    metadata: pa.RecordBatch
    """Canonical text from around the row: its unit's variables and its envelope. It is never written."""
    origins: pa.ListViewArray
    """The source rows that went into the row. Rows that are repeated share them, without a copy."""

    @property
    def row_numbers(self) -> pa.Array:
        """For each row, the number in the split of the first source row that went into it."""
        return self.origins.values.field(0).take(self.origins.offsets)

    def __len__(self) -> int:
        return len(self.origins)

    def __getitem__(self, rows: slice) -> "Chunk":
        return Chunk(self.batch[rows], self.metadata[rows], self.origins[rows])

    def take(self, rows: Indices) -> "Chunk":
        """Select rows, with their metadata columns and origins."""
        return Chunk(_take(self.batch, rows), _take(self.metadata, rows), self.origins.take(rows))

    @classmethod
    def concat(cls, chunks: Sequence["Chunk"]) -> "Chunk":
        """Join chunks into one, in order."""
        return cls(
            pa.concat_batches([chunk.batch for chunk in chunks]),
            pa.concat_batches([chunk.metadata for chunk in chunks]),
            pa.concat_arrays([chunk.origins for chunk in chunks]),
        )


def set_column(batch: pa.RecordBatch, name: str, values: pa.Array) -> pa.RecordBatch:
    """Replace the column of this name, or else add it at the end."""
    index = batch.schema.get_field_index(name)
    return batch.append_column(name, values) if index < 0 else batch.set_column(index, name, values)


def _take(batch: pa.RecordBatch, rows: Indices) -> pa.RecordBatch:
    return batch.take(rows) if batch.num_columns else batch_of({}, len(rows))


@dataclass(frozen=True)
class PlannedStep:
    """A planned step. It is picklable and keeps no state, since many threads or machines use it at once."""

    schema: Schema
    """The schema of the batches that it gives."""
    moves: tuple[Move, ...] = field(default=(), kw_only=True)
    """Where it puts values, other than under the name that they had. Protection follows them."""
    clear: tuple[Path, ...] | None = field(default=None, kw_only=True)
    """For a step that encrypts: the paths that the job allows to be stored in clear."""
    protected: tuple[Path, ...] = field(default=(), kw_only=True)
    """Paths in its output to treat as if they were encrypted: they and the fields they were made from are protected."""
    accepts_marks: bool = field(default=False, kw_only=True)
    """Whether its documents may mark their bytes and sets. Otherwise the stream takes the marks off around it."""
    unique_key: UniqueKey | None = field(default=None, kw_only=True)
    """A key that must be unique among all the rows that it gives."""

    @property
    def joins_rows(self) -> bool:
        """Whether it joins neighbouring rows, and so must see all of them in order."""
        return False

    @property
    def may_grow(self) -> bool:
        """Whether it can make rows far larger, so that it must be tried on a few before it gets a whole batch."""
        return False

    @property
    def opaque(self) -> bool:
        """Whether `inputs_of` is a cautious guess."""
        return False

    def with_fixed_columns(self, names: frozenset[str]) -> "PlannedStep":
        """Make an opaque step fail if it changes the values of these columns."""
        return self

    def with_copy_check(self, protected: frozenset[Path], names: frozenset[str]) -> "PlannedStep":
        """Make an opaque step fail if it copies the values at these paths of its input into these columns."""
        return self

    def convert(self, batch: pa.RecordBatch, counts: StepCounts) -> pa.RecordBatch:
        """Convert the rows one for one. After `BadRows` it is called again without those rows, with new counts."""
        return batch

    def apply(self, chunk: Chunk, counts: StepCounts) -> Chunk:
        """Convert a chunk. Override this to read its metadata, or to drop or repeat rows with `chunk.take`."""
        return replace(chunk, batch=self.convert(chunk.batch, counts))

    def apply_in_pieces(self, chunk: Chunk, counts: StepCounts) -> Iterable[Chunk]:
        """Convert a chunk into any number of chunks. A step that repeats rows makes each only when it is needed.

        It raises its errors and fills `counts` before it returns. Only a step that accepts marks may override it.
        """
        return [self.apply(chunk, counts)]

    def count_ready_rows(self, batch: pa.RecordBatch) -> int:
        """Count the rows that can be converted without the later ones. The rest come again with the next batch."""
        return len(batch)

    def check(self, counts: StepCounts) -> None:
        """Raise an error if the counts of the whole run show a problem. Called before any result is used."""

    def outputs_of(self, path: Path) -> list[Path]:
        """List the paths in the step's output that may reveal the value at a path in its input."""
        return [path, *follow_moves(path, self.moves)]

    def inputs_of(self, path: Path) -> list[Path]:
        """List the paths in the step's input that may reveal the value at a path in its output."""
        return [path, *follow_moves(path, [move.reverse() for move in self.moves])]


class BadValues(BadRows):
    """Rows that are refused for a value each. Only in a job that protects no field may a message quote it."""

    def __init__(self, rows: Flags, path: Path, values: pa.Array, explain: Callable[[str], str]) -> None:
        super().__init__(rows, field_name(path), "a value does not fit.")
        self.path = path
        self.values = values
        """The offending canonical text of each refused row."""
        self.explain = explain
        """Gives the words that follow one of them in a message. They hold no part of it."""


class FailedRows(BadRows):
    """Rows that are well formed, but fail a check that the job asks for."""


class QuotedRows(BadRows):
    """Rows that a user's function refuses. The cause is the user's own text, and quotes a part of those rows."""


class StepError(DataError):
    """A step raised an unexpected error. The detail may hold any value, so it is kept out of the message."""

    def __init__(self, message: str, detail: str = "") -> None:
        super().__init__(message)
        self.detail = detail
