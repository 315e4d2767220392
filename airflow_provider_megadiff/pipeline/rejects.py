"""Rejected rows, as the error that ends a job or as rows of its quarantine. No protected value reaches either."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.errors import DataError, ValidationFailedError
from airflow_provider_megadiff.pipeline.base import BadValues, FailedRows, QuotedRows
from airflow_provider_megadiff.redaction import redact_folders
from airflow_provider_megadiff.runtime.splits import Split
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.aliases import may_overlap
from airflow_provider_megadiff.values.bad_rows import BadRows
from airflow_provider_megadiff.values.paths import Path
from airflow_provider_megadiff.values.schema import Column, Schema

_NOTES = ("_place", "_step", "_field", "_cause")
FIRST_NOTE = -len(_NOTES)
"""The position of the first note, which is the row's location. The notes are a quarantine's last columns."""
_LONGEST_QUOTE = 80


def quote_value(text: str) -> str:
    """Shorten canonical text for a message, and escape anything that a terminal would act on."""
    shown = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text[:_LONGEST_QUOTE])
    return f"{shown}..." if len(text) > _LONGEST_QUOTE else shown


@dataclass(frozen=True)
class Rejection:
    """Rows that one step refused for one field."""

    step: str
    error: BadRows
    origins: pa.ListViewArray
    protected: bool
    """Whether the job protects any field, so that no value and no partition folder may be quoted."""

    @property
    def first_row(self) -> int:
        """The number of the earliest rejected row."""
        return int(pc.min(self.origins.flatten().field(0)).as_py())

    @property
    def owners(self) -> arrays.Indices:
        """For each source row, the refused row that it went into."""
        return np.repeat(np.arange(len(self.origins)), self.origins.value_lengths().to_numpy())

    def to_error(self, split: Split) -> DataError:
        """Build the error that names the first of the rows."""
        first = pc.index(self.origins.flatten().field(0), self.first_row).as_py()
        kind = ValidationFailedError if isinstance(self.error, FailedRows) else DataError
        cause = self.causes(self.owners[first : first + 1])[0].as_py()
        step = f"{self.step}, " if self.step else ""
        return kind(f"{split.location(self.first_row)}: {step}field {self.error.field!r}: {cause}")

    def causes(self, rows: arrays.Indices) -> pa.Array:
        """Say why each of these rows was rejected, without quoting a protected value."""
        error = self.error
        if self.protected and isinstance(error, QuotedRows):
            return pa.repeat("the function rejects it. Its cause is withheld, as it quotes the row.", len(rows))
        if not isinstance(error, BadValues):
            return pa.repeat(error.cause, len(rows))

        def cause(text: str) -> str:
            return f"{'the protected value' if self.protected else quote_value(text)} {error.explain(text)}"

        return arrays.each(error.values.take(rows), cause)


def quarantine_schema(source: Schema, protected: Collection[Path]) -> Schema:
    """Build the schema of a quarantine: the source's columns, and four notes on each rejected row.

    A column is left out whole if any part is protected, since a malformed row may hold that part anywhere in it.
    So is another spelling of its name, for which the row may well have been rejected.
    """
    columns = [
        replace(column, nullable=True)
        for column in source.columns
        if not any(may_overlap(path[:1], (column.name,)) or may_overlap(path, (column.name,)) for path in protected)
    ]
    prefix = ""
    while {prefix + note for note in _NOTES} & set(source.names):
        prefix += "_"
    return Schema(
        (*columns, *(Column(prefix + note, pa.string(), nullable=False) for note in _NOTES)),
        discovered=source.discovered,
    )


def is_quarantine(schema: Schema) -> bool:
    """Tell whether a schema ends with the notes that `quarantine_schema` adds."""
    return [name.lstrip("_") for name in schema.names[FIRST_NOTE:]] == [note.lstrip("_") for note in _NOTES]


def build_quarantine_rows(rejections: Sequence[Rejection], schema: Schema, split: Split) -> pa.RecordBatch:
    """Return the source rows behind the rejected ones, in the source's order."""
    origins = pa.concat_arrays([rejection.origins.flatten() for rejection in rejections])
    notes = pa.concat_batches(list(map(_notes, rejections)))
    # After `explode`, several rejected rows may come from one source row. It is listed once, for the first of them.
    _, order = np.unique(origins.field(0).to_numpy(), return_index=True)
    rows, *columns = origins.take(order).flatten()
    found = map(split.location, rows.to_pylist())
    locations = pa.array(map(redact_folders, found) if rejections[0].protected else found, pa.string())
    return pa.record_batch([*columns, locations, *notes.take(order).columns], schema=schema.arrow)


def _notes(rejection: Rejection) -> pa.RecordBatch:
    rows = rejection.owners
    notes = [pa.repeat(rejection.step, len(rows)), pa.repeat(rejection.error.field, len(rows)), rejection.causes(rows)]
    return pa.record_batch(notes, _NOTES[1:])
