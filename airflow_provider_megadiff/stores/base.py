"""What every store gives an engine."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import pyarrow as pa

from airflow_provider_megadiff.spec.files import TextSource
from airflow_provider_megadiff.spec.source import Window
from airflow_provider_megadiff.spec.summary import Skips
from airflow_provider_megadiff.values.row_windows import WindowRun
from airflow_provider_megadiff.values.schema import Schema

Batches = Iterator[pa.RecordBatch]

BATCH_ROWS = 131_072
BATCH_BYTES = 8 * 2**20
"""A batch should stop at about whichever of these it reaches first."""


def bytes_per_batch(columns: int) -> int:
    """Each column of a batch has a fixed cost too, so a wide table gets larger ones."""
    return min(max(BATCH_BYTES, columns * 2**16), 4 * BATCH_BYTES)


SET_PATHS = b"megadiff.sets"
"""Field metadata on a batch: a JSON list of the paths inside that column at which this batch held a set."""


class Split(Protocol):
    """A share of a source: a file, a row group, a byte range, a scan segment or a key range. Picklable."""

    def read(self) -> Batches:
        """The rows, in order. Several splits are read at once, on threads or on other machines."""

    def place(self, row: int) -> str:
        """Where the split's row of that number (from 0) lies, for a message: "orders.csv, line 12"."""


@dataclass(frozen=True)
class Reading:
    """An open source, under the store's own column names. It is valid until the store's context ends.

    Batches have the schema's Arrow types. Batches of documents may lack columns, which are then null; where
    `schema.discovered` is set they may also bring new ones, and the full schema is known only after the last.
    """

    label: str
    """What to call the source in messages and reports. Holds no secret."""
    schema: Schema
    splits: Sequence[Split]
    rows: int | None = None
    """The number of rows, if it is known beforehand. Only progress bars use it."""
    window: Window | None = None
    """The window that a dataset holds."""
    text: TextSource | None = None
    """For lines of text: how the other side of a comparison is flattened."""
    fetch: Callable[[pa.Table], Sequence[Split]] | None = None
    """For live tables: read again at least the rows that have these keys, given as canonical text by column."""
    skipped: Skips = field(default_factory=dict)
    """What the source is known to leave out before any row is read."""
    files: frozenset[str] = frozenset()
    """For files: where each really is, whichever path or link led to it."""
    with_marks: Callable[[Split], Split] | None = None
    """For documents that have bytes and sets: makes a split mark them, as `values.marks` describes."""
    row_windows: Sequence[Sequence[WindowRun]] = ()
    """For a snapshot: the windows that the rows of each split were loaded in. Without them, all have `window`."""


class Gatherer:
    """Joins small batches of one schema, since each batch has a fixed cost."""

    def __init__(self, batch_bytes: int = BATCH_BYTES) -> None:
        self._enough = batch_bytes // 2
        self._pending: list[pa.RecordBatch] = []
        self._rows = self._bytes = 0

    def add(self, batch: pa.RecordBatch) -> list[pa.RecordBatch]:
        """Gives a batch once there is enough for one."""
        self._pending.append(batch)
        self._rows += batch.num_rows
        self._bytes += batch.nbytes
        return self.rest() if self._rows >= BATCH_ROWS // 2 or self._bytes >= self._enough else []

    def rest(self) -> list[pa.RecordBatch]:
        pending, self._pending, self._rows, self._bytes = self._pending, [], 0, 0
        return [pa.concat_batches(pending)] if len(pending) > 1 else pending


def regrouped(batches: Iterable[pa.RecordBatch], batch_bytes: int = BATCH_BYTES) -> Batches:
    gatherer = Gatherer(batch_bytes)
    for batch in batches:
        yield from gatherer.add(batch)
    yield from gatherer.rest()
