"""The contract between a job and a store that it writes to.

A job opens a `Transaction` and asks it for a `SinkWriter`, which goes to the workers. Each task stages its rows with a
`TaskWriter`, and returns receipts. The job gathers them in a `Draft`, and commits it. A task may run twice, so only the
rows that the draft has receipts for may be published.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from typing import Generic, Protocol, Self, TypeVar

import pyarrow as pa

from airflow_provider_megadiff.errors import JobError, MegadiffError
from airflow_provider_megadiff.monitor import Monitor
from airflow_provider_megadiff.runtime.splits import Split
from airflow_provider_megadiff.spec.source import Source, Window
from airflow_provider_megadiff.values.inference import InferredType
from airflow_provider_megadiff.values.row_windows import WindowRun
from airflow_provider_megadiff.values.schema import Schema


class Receipt(Protocol):
    """Identifies some staged rows, such as one file. It is small and picklable."""

    @property
    def rows(self) -> int:
        """The number of rows that it stands for."""


R = TypeVar("R", bound=Receipt)


class TaskWriter(ABC, Generic[R]):
    """Stages the rows of one attempt at one task. One thread uses it."""

    @abstractmethod
    def write(self, batch: pa.RecordBatch) -> None:
        """Stage a batch, or buffer it. Raise `DataError` for a row that the store cannot hold exactly."""

    @abstractmethod
    def finish(self) -> list[R]:
        """Stage what is still buffered, and return receipts for all the rows, in order."""

    @abstractmethod
    def close(self) -> None:
        """Release files and connections. It is always called, with or without `finish`."""


class SinkWriter(ABC, Generic[R]):
    """Stages rows where no reader sees them. It is pickled, and sent to workers on any machine."""

    @abstractmethod
    def open(self, origin: Split | None = None) -> TaskWriter[R]:
        """Start one attempt at a task. It must share no file or table with another attempt.

        Args:
            origin: The split that the rows come from, to name in messages.
        """

    def write(self, batches: Iterable[pa.RecordBatch], origin: Split | None = None) -> list[R]:
        """Stage all these batches as one task, and return their receipts."""
        with closing(self.open(origin)) as task:
            for batch in batches:
                task.write(batch)
            return task.finish()

    @property
    def can_reject_rows(self) -> bool:
        """Whether a job should `check` each batch first, so that it can put bad rows in its quarantine."""
        return False

    def check(self, batch: pa.RecordBatch) -> None:
        """Raise `BadRows` for the rows that the store cannot hold exactly."""
        return

    @property
    def fraction_columns(self) -> Sequence[str]:
        """The job's columns that it stores as floats or decimals. The job checks the decimal marks of their text."""
        return ()

    def convert(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Return a batch as `read_back` should give it, if the store holds other columns or types than it is sent."""
        return batch

    def read_back(self, receipts: Sequence[R], sent: Sequence[pa.RecordBatch]) -> Generator[pa.RecordBatch]:
        """Read from the store the rows that a call of `write` has just staged, in the order in which they were sent.

        Args:
            receipts: What that call returned.
            sent: Its batches, after `convert`. A store that finds rows by key takes the keys from them.
        """
        raise JobError("This type of sink cannot read its rows back. Remove 'verify' from it.")

    @property
    def needs_document_types(self) -> bool:
        """Whether it stores documents as typed values. The job then reads every row first, and prepares it again."""
        return False

    def record_windows(self, receipts: list[R], runs: Iterable[WindowRun]) -> list[R]:
        """Add to a task's receipts the windows that its rows were loaded in, if the store can keep them."""
        return receipts


@dataclass(frozen=True)
class Draft(Generic[R]):
    """The staged rows that are to be published: those of one attempt at each task."""

    writer: SinkWriter[R]
    receipts: Sequence[R]
    superseded: int = 0
    """How many more rows the job left out, because it had a newer version of their `merge_key`."""

    @property
    def rows(self) -> int:
        """The number of rows, staged or superseded."""
        return self.superseded + sum(receipt.rows for receipt in self.receipts)


@dataclass(frozen=True)
class Contents:
    """What a sink held when a transaction began.

    Attributes:
        source: Reads those rows.
        schema: Their columns and tags.
        has_rows: Whether there is any row.
        window: The window that they were loaded for, if the store keeps it.
        owns_locations: Tells which of some row locations lie in exactly this version of the sink. Picklable.
    """

    source: Source
    schema: Schema
    has_rows: bool
    window: Window | None
    owns_locations: Callable[[pa.Array], pa.Array]


class Overlap(Enum):
    """How the rows that a source reads relate to those of a sink."""

    NONE = auto()
    MIXED = auto()
    """The source reads the sink's rows, and may read others too."""
    INSIDE = auto()
    """The source reads only the sink's rows, but perhaps not all of them."""
    SAME = auto()


class Verification(StrEnum):
    """When the written rows are read back and compared."""

    BEFORE_COMMIT = "before_commit"
    AFTER_WRITE = "after_write"
    """The store cannot stage rows, so readers may see them before they are verified."""


class Transaction(ABC, Generic[R]):
    """One job's change to one sink. Leaving its `with` block without a commit aborts it.

    A job opens it before any source. So if the sink is also a source, the commit can detect a change in between.

    Attributes:
        label: What to call the sink in messages. It holds no secret.
        previous: What the sink holds. None if it does not exist yet.
        may_delete_rows: Whether the user allows the commit to drop rows that the job did not read.
        verification: When the rows are verified, if at all. The job sets it, from the sink's settings.
        rows_superseded: After the commit, how many of the job's rows lost to a newer version of their key.
        merge_key: The columns of the key, for a store that must be sent only one row for each. The job then checks
            every row before it writes any, and keeps the one with the greatest delta.
        keeps_bytes_and_sets: Whether documents come with the marks that `values.json.marks` describes.
        needs_one_worker: Whether a single process must write all the rows, as it must to keep to a rate limit.
    """

    label: str = "the sink"
    previous: Contents | None = None
    may_delete_rows: bool = False
    verification: Verification | None = None
    rows_superseded: int = 0
    merge_key: tuple[str, ...] = ()
    keeps_bytes_and_sets: bool = False
    needs_one_worker: bool = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(MegadiffError):  # the job's own error says more, and the next commit removes what is left
            self.abort()

    @abstractmethod
    def prepare(self, schema: Schema, document_types: Mapping[str, InferredType] | None = None) -> SinkWriter[R]:
        """Make a writer for batches in this schema. A job may call it again before it writes, and use the last.

        Args:
            schema: The columns and tags of the rows.
            document_types: What each document column holds, if an earlier writer `needs_document_types`.
        """

    @abstractmethod
    def commit(self, draft: Draft[R], monitor: Monitor | None = None) -> None:
        """Publish the draft's rows, and remove all other staged rows. Check the monitor just before publishing."""

    @abstractmethod
    def abort(self) -> None:
        """Remove what this transaction staged. After a commit, do nothing."""

    def check(self, draft: Draft[R]) -> None:
        """Raise the `DataError` that a commit of this draft would raise, so that a job can stop before other writes."""
        return

    def set_window(self, window: Window | None, *, includes_previous: bool = False) -> None:
        """Record the window that the rows cover. Raise `JobError` if the sink may not take it.

        Args:
            window: The window of the job's source, or None.
            includes_previous: Whether the job writes the sink's previous rows again too.
        """
        return

    def take_defaults_from(self, source: Source) -> None:
        """Fill in what the sink's settings leave open, such as a file format, from the job's first source."""
        return

    def overlap_with(self, source: Source) -> Overlap:
        """Tell whether a source reads this sink."""
        return Overlap.NONE
