"""Where a derived field's value comes from: a path in the row or its envelope, the clock, or a text with variables."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime, time, timedelta
from itertools import product

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.errors import JobError, suggest
from airflow_provider_megadiff.pipeline.base import Chunk, Context
from airflow_provider_megadiff.pipeline.channels import ENVELOPE, envelope_column, unit_column
from airflow_provider_megadiff.pipeline.lineage import Move
from airflow_provider_megadiff.spec.job_files import VARIABLE, fill_in
from airflow_provider_megadiff.spec.steps import CLOCK
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.bad_rows import BadRows
from airflow_provider_megadiff.values.fields import FieldRef, refuse_wildcard
from airflow_provider_megadiff.values.json import canonical, documents
from airflow_provider_megadiff.values.json.from_arrow import column_texts
from airflow_provider_megadiff.values.parse.nested import from_texts
from airflow_provider_megadiff.values.paths import Path, Segment, parse_path
from airflow_provider_megadiff.values.schema import Column, ColumnKind, Schema, find_name, path_among
from airflow_provider_megadiff.values.time.reference import find_zone
from airflow_provider_megadiff.values.types import is_list, types_at

_INDEX = re.compile(r"[0-9]{1,9}")
_MAX_BARE_INDICES = 8


def clock_value(text: str, zone: str, now: datetime) -> pa.Array:
    """The run's own time, or for P7D the start of the day seven days before it."""
    if (match := CLOCK.fullmatch(text)) and match["days"]:
        local = find_zone(zone)
        now = datetime.combine(now.astimezone(local).date() - timedelta(int(match["days"])), time(), local)
    return pa.array([now.astimezone(UTC)], pa.timestamp("us", "UTC"))


@dataclass(frozen=True)
class Template:
    """A text that holds the variables of units, and so differs from row to row."""

    pieces: tuple[str, ...]
    """Literal text and the names of variables, by turns."""
    column: Column = Column("", pa.string())  # noqa: RUF009 - frozen

    @classmethod
    def of(cls, text: str, context: Context) -> "Template":
        pieces = VARIABLE.split(text)
        merged = [pieces[0]]
        for name, literal in zip(pieces[1::2], pieces[2::2], strict=True):
            if unit_column(name) in context.metadata_columns:
                merged += [name, literal]
            else:
                merged[-1] += fill_in(f"{{{{{name}}}}}", context.variables) + literal
        return cls(tuple(merged))

    def read(self, chunk: Chunk) -> tuple[pa.Array, bool]:
        pieces = [
            canonical.content(chunk.metadata.column(unit_column(piece))) if index % 2 else piece
            for index, piece in enumerate(self.pieces)
        ]
        return arrays.concat(*pieces), True


@dataclass(frozen=True)
class Lookup:
    """A path. Where the row lacks it, its envelope may have it."""

    column: Column
    """Describes the values that are found."""
    holder: Column | None
    inner: Path
    envelope: str | None

    @classmethod
    def of(cls, text: str, schema: Schema, context: Context, *, optional: bool) -> "Lookup":
        first, *inner = path = path_among(text, schema.names)
        refuse_wildcard(text, path)
        envelope = envelope_column(text) if envelope_column(text) in context.metadata_columns else None
        if find_name(str(first), schema.names) is None:
            if envelope is None and not optional:
                raise JobError(
                    f"There is no column {first!r}. {suggest(str(first), schema.names)} "
                    "If it may be absent, set 'optional: true'."
                )
            return cls(Column.document(text), None, (), envelope)
        holder = schema[str(first)]
        steps = tuple(inner) if holder.kind is ColumnKind.DOCUMENT else _typed_path(holder.type, inner)
        if sum(len(_readings(step)) - 1 for step in steps) > _MAX_BARE_INDICES:
            raise JobError(f"The path {text!r} has too many bare numbers. Write an index in brackets, as in a[0].")
        for reading in product(*map(_readings, steps)) if holder.kind is ColumnKind.DOCUMENT else [steps]:
            FieldRef(holder, reading).check_reachable()
            if FieldRef(holder, reading).is_encrypted:
                envelope = None  # its value is in clear, and would pass for ciphertext
        if holder.kind is ColumnKind.DOCUMENT:
            return cls(Column.document(text), holder, steps, envelope)
        if not steps:
            return cls(replace(holder, encrypted=()), holder, (), None)
        return cls(Column(text, types_at(holder.type, steps)[0]), holder, steps, None)

    def moves(self, name: str, *, intact: bool) -> tuple[Move, ...]:
        """From every path that the value may come from, into the column of that name."""
        moves = [Move((ENVELOPE, *parse_path(self.column.name)), (name,), intact)] if self.envelope else []
        if self.holder:
            readings = product(*map(_readings, self.inner))
            moves += [Move((self.holder.name, *inner), (name,), intact) for inner in readings]
        return tuple(moves)

    def read(self, chunk: Chunk) -> tuple[pa.Array, bool]:
        """The values, and whether any row has the path."""
        values = chunk.batch.column(self.holder.name) if self.holder else pa.nulls(len(chunk), pa.string())
        if self.holder and self.holder.kind is not ColumnKind.DOCUMENT:
            return self._typed(values), True
        for step in self.inner:
            values = pc.coalesce(*(documents.pick(values, (reading,)) for reading in _readings(step)))
        if self.envelope:
            values = pc.coalesce(values, chunk.metadata.column(self.envelope))
        is_column = bool(self.holder and not self.inner)
        return documents.nulls_as_absent(values), is_column or values.null_count < len(values)

    def _typed(self, values: pa.Array) -> pa.Array:
        inner = self.inner
        while inner and pa.types.is_struct(values.type):
            values, inner = values.flatten()[values.type.get_field_index(inner[0])], inner[1:]
        if not inner:
            return values
        texts = documents.pick(column_texts(Column("", values.type), values), inner)
        picked, misfits = from_texts(texts, self.column.type)
        if misfits.any():
            cause = f"the value cannot be read as {self.column.type}. Cast the column that holds it to json first."
            raise BadRows(misfits, self.column.name, cause)
        return picked


def _readings(step: Segment) -> list[Segment]:
    """DIL writes `scores.1` for an item of a list."""
    return [step, int(step)] if isinstance(step, str) and _INDEX.fullmatch(step) else [step]


def _typed_path(data_type: pa.DataType, steps: Iterable[Segment]) -> Path:
    path: Path = ()
    for step in steps:
        path = (*path, _readings(step)[-1] if any(map(is_list, types_at(data_type, path))) else step)
    return path
