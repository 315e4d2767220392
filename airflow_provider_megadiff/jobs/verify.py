"""Prove that a sink holds the rows that were sent to it, before they are published.

Each task stages its rows in parts, reads every part back from the store, and compares it with the rows that it still
holds. So the proof runs in parallel on either engine, and its memory does not grow with the input.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain
from typing import Generic, Self

import pyarrow as pa

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.plurals import format_count
from airflow_provider_megadiff.runtime.splits import Split
from airflow_provider_megadiff.stores.sink import R, SinkWriter, Transaction, Verification
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.json import reference
from airflow_provider_megadiff.values.json.from_arrow import render
from airflow_provider_megadiff.values.paths import Path, Wildcard, format_path
from airflow_provider_megadiff.values.schema import ColumnKind, Schema, find_name

PART_BYTES = 48 * 2**20
"""How much of its rows a task holds until they are verified."""

_OUTCOMES = {
    Verification.BEFORE_COMMIT: "Nothing was published.",
    Verification.AFTER_WRITE: "This store cannot stage rows, so it now holds some of the job's rows.",
}


@dataclass(frozen=True)
class Loader(Generic[R]):
    """Stages the rows of one task, and verifies them if the sink asks for that. Picklable."""

    writer: SinkWriter[R]
    schema: Schema
    label: str
    verification: Verification | None

    @classmethod
    def of(cls, transaction: Transaction[R], writer: SinkWriter[R], schema: Schema) -> Self:
        """Make the loader for a writer that the transaction prepared for this schema."""
        return cls(writer, schema, transaction.label, transaction.verification)

    def write(self, batches: Iterable[pa.RecordBatch], origin: Split | None = None) -> list[R]:
        """Stage the batches, and return their receipts.

        Raises:
            DataError: The store gave back other rows than it was sent.
        """
        if self.verification is None:
            return self.writer.write(batches, origin)
        receipts: list[R] = []
        rest = (batch for batch in batches if batch.num_rows)
        for first in rest:
            sent: list[pa.RecordBatch] = []
            part = self.writer.write(_take_part(chain([first], rest), sent), origin)
            if fault := self._find_fault(part, sent):
                raise DataError(
                    f"{self.label} failed verification: {fault}. {_OUTCOMES[self.verification]} "
                    "Look for what changes rows on their way in, such as a trigger, a proxy or a faulty disk."
                )
            receipts += part
        return receipts

    def _find_fault(self, receipts: Sequence[R], sent: Sequence[pa.RecordBatch]) -> str | None:
        """Describe the first way in which the store's rows differ from those that were sent. It quotes no value."""
        expected = deque(map(self.writer.convert, sent))
        rows_sent, rows_read, path = sum(map(len, sent)), 0, None
        with closing(self.writer.read_back(receipts, tuple(expected))) as batches:
            for batch in batches:
                rows_read += batch.num_rows
                for before, after in _pair_rows(expected, batch):
                    path = path or self._find_changed_path(before, after)
        if rows_read != rows_sent:
            return f"it was sent {format_count(rows_sent, 'row')}, and gave back {rows_read:,}"
        return f"a value at {format_path(path)!r} is not the one that was sent" if path else None

    def _find_changed_path(self, sent: pa.RecordBatch, read: pa.RecordBatch) -> Path | None:
        for name, before in zip(sent.schema.names, sent.columns, strict=True):
            after = read.column(name)
            if before.equals(after):
                continue
            # NaN is not equal to itself, and one value may be held in several types. Canonical text decides.
            texts = [render(values) for values in (before, after)]
            changed = ~arrays.same(*texts)
            if changed.any():
                return (name, *self._find_inner_path(name, *(own[int(changed.argmax())].as_py() for own in texts)))
        return None

    def _find_inner_path(self, name: str, before: str | None, after: str | None) -> Path:
        """Find where two values differ. Where any field is protected, even the key of a map is not shown."""
        hidden = any(column.holds_secrets for column in self.schema.columns)
        if hidden or before is None or after is None or find_name(name, self.schema.names) is None:
            return ()
        values = [reference.parse(text) for text in (before, after)]
        column = self.schema[name]
        if column.kind is ColumnKind.DOCUMENT or pa.types.is_nested(column.type):
            values = list(map(_open_document, values))
        return _descend(*values)


def _take_part(batches: Iterator[pa.RecordBatch], taken: list[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Yield batches until they fill a part, and add each to `taken`."""
    size = 0
    for batch in batches:
        taken.append(batch)
        yield batch
        size += batch.nbytes
        if size >= PART_BYTES:
            return


def _pair_rows(expected: deque[pa.RecordBatch], read: pa.RecordBatch) -> Iterator[tuple[pa.RecordBatch, ...]]:
    """Take as many expected rows as were read, and yield both in slices of equal length."""
    while expected and read.num_rows:
        sent = expected.popleft()
        count = min(sent.num_rows, read.num_rows)
        if count < sent.num_rows:
            expected.appendleft(sent[count:])
        yield sent[:count], read[:count]
        read = read[count:]


def _open_document(value: reference.Value) -> reference.Value:
    """Parse a string that holds a map or a list, as a document column does."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        try:
            return reference.parse(value)
        except ValueError:
            return value
    return value


def _descend(before: reference.Value, after: reference.Value) -> Path:
    """Return the path to the first difference between two values."""
    if isinstance(before, dict) and isinstance(after, dict):
        for key in sorted(before.keys() | after.keys()):
            if key not in before or key not in after or before[key] != after[key]:
                return (key, *_descend(before.get(key), after.get(key)))
    if isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for first, second in zip(before, after, strict=True):
            if first != second:
                return (Wildcard.ITEM, *_descend(first, second))
    return ()
