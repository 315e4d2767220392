"""Rows as versions of a key: each with the numbers that say how recent it is."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.convert.fields import field_texts
from airflow_provider_megadiff.stores.base import Batches, Split
from airflow_provider_megadiff.values import arrays, deltas
from airflow_provider_megadiff.values.bad_rows import BadRows
from airflow_provider_megadiff.values.paths import Path, format_path
from airflow_provider_megadiff.values.schema import Column, Kind, Schema
from airflow_provider_megadiff.values.times import storage_of
from airflow_provider_megadiff.values.union import column_or_nulls, conform

KEY = "key"
ORDER = "order"
"""A struct of integers. Of two versions, the later has the greater in the first field where they differ."""
ROW = "row"
"""The row itself. It is null in a placeholder, which stands for a key of the dataset that the job replaces."""

WINDOW = "window"
"""The field of `ORDER` that ranks the row's window among all the windows of the job, from the oldest."""
POSITION = "position"
"""The field of `ORDER` that gives the position of the row's input in the list of sources."""

WINDOW_COLUMN = Column("\0window", pa.int32())
"""Carries the window's rank beside the rows of a snapshot, whose rows have windows of their own."""

Forms = set[tuple[str, str]]
"""Each delta field that is held as text, with what was seen in it: "numbers" or "times"."""


@dataclass(frozen=True)
class SnapshotSplit:
    """A split of a snapshot, whose batches also have `WINDOW_COLUMN`."""

    split: Split
    ranks: Sequence[int]
    """The rank of the window of each run of rows."""
    lengths: Sequence[int]

    def read(self) -> Batches:
        ranks = pa.array(np.repeat(np.array(self.ranks, np.int32), np.array(self.lengths, np.int64)))
        start = 0
        for batch in self.split.read():
            yield batch.append_column(WINDOW_COLUMN.name, ranks.slice(start, batch.num_rows))
            start += batch.num_rows

    def place(self, row: int) -> str:
        return self.split.place(row)


@dataclass(frozen=True)
class Versions:
    """Turns the batches of one input into batches of `KEY`, `ORDER` and `ROW`. Sent to workers."""

    schema: Schema
    """That of all the inputs together."""
    label: str
    own_names: Sequence[str]
    position: int
    window: int
    """The rank of the input's window, for rows that have none of their own."""
    native_key: bool
    """Whether `KEY` is the key column itself, which is faster than its canonical text."""

    @property
    def own_schema(self) -> Schema:
        """The columns that this input has, in the types of all the inputs together."""
        names = set(self.own_names)
        return Schema(tuple(column for column in self.schema.columns if column.name in names))

    def widen(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Bring a batch of this input into the schema of all the inputs."""
        return conform(batch, self.schema.columns, self.label)

    def of(self, batch: pa.RecordBatch, forms: Forms) -> pa.RecordBatch:
        """Return the rows as versions, and add to `forms` what their deltas hold."""
        windows = column_or_nulls(batch, WINDOW_COLUMN.name, WINDOW_COLUMN.type).fill_null(self.window)
        batch = self.widen(batch)
        key = self._key(self.schema, batch)
        numbers = [each for path in self.schema.delta for each in self._delta(batch, path, forms)]
        order = {f"delta {index}": each for index, each in enumerate(numbers)}
        order[WINDOW] = windows
        order[POSITION] = pa.repeat(pa.scalar(self.position, pa.int32()), len(batch))
        return pa.record_batch(
            {KEY: key, ORDER: pa.record_batch(order).to_struct_array(), ROW: batch.to_struct_array()}
        )

    def placeholders(self, schema: Schema, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Return the keys of a batch in any schema as versions without a row, which lose to every real version."""
        shape = self.of(pa.RecordBatch.from_pylist([], self.schema.arrow), set()).schema
        order = {field.name: pa.repeat(pa.scalar(0, field.type), len(batch)) for field in shape.field(ORDER).type}
        rows = pa.nulls(len(batch), shape.field(ROW).type)
        return pa.record_batch([self._key(schema, batch), pa.record_batch(order).to_struct_array(), rows], shape)

    def _key(self, schema: Schema, batch: pa.RecordBatch) -> pa.Array:
        """Return values that are equal exactly where the keys' canonical texts are."""
        paths = self.schema.primary_key
        if self.native_key:
            return _require(batch.column(paths[0][0]), paths[0], "primary key")
        texts = [_require(field_texts(schema, batch, path), path, "primary key") for path in paths]
        return pc.binary_join_element_wise(*texts, ",")

    def _delta(self, batch: pa.RecordBatch, path: Path, forms: Forms) -> list[pa.Array]:
        column = self.schema[str(path[0])]
        if len(path) == 1 and column.kind is Kind.TYPED and deltas.is_ordered_type(column.type):
            values = _require(batch.column(column.name), path, "delta")
            return [values if pa.types.is_integer(values.type) else values.view(storage_of(values.type))]
        found = deltas.read_deltas(_require(field_texts(self.schema, batch, path), path, "delta"))
        field = format_path(path)
        if found.invalid.any():
            raise BadRows(found.invalid, field, f"the delta {deltas.NOT_A_DELTA}")
        forms.update((field, form) for form, rows in (("numbers", found.numbers), ("times", found.times)) if rows.any())
        return found.order


def has_native_key(primary_key: Sequence[Path], schemas: Sequence[Schema]) -> bool:
    """Tell whether the key is one whole column of integers or text, of the same type and kind in all the schemas."""
    [name, *inner], *others = primary_key
    if inner or others:
        return False
    first, *rest = [schema[str(name)] for schema in schemas]
    is_alike = all((column.name, column.type, column.kind) == (first.name, first.type, first.kind) for column in rest)
    return is_alike and bool(pa.types.is_integer(first.type) or first.type == pa.string())


def check_forms(forms: Forms) -> None:
    """Refuse a delta that is a number in some rows and a time in others."""
    for field in sorted({field for field, _ in forms}):
        deltas.check_unmixed(field, has_numbers=(field, "numbers") in forms, has_times=(field, "times") in forms)


def _require(values: pa.Array, path: Path, role: str) -> pa.Array:
    if values.null_count:
        cause = f"the {role} is null or missing. Correct the row, or set it aside with a 'validate' step."
        raise BadRows(~arrays.present(values), format_path(path), cause)
    return values
