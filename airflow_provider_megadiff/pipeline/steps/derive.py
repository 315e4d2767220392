"""The step `derive`. Each field is planned by itself, so that it can use those before it."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, time, timedelta
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.errors import JobError, error_context, suggest
from airflow_provider_megadiff.pipeline.base import BadValues, Chunk, Context, Move, PlannedStep, StepCounts, set_column
from airflow_provider_megadiff.pipeline.casting.nested import Caster, cast_column, leaves
from airflow_provider_megadiff.pipeline.channels import ENVELOPE, envelope_column, unit_column
from airflow_provider_megadiff.pipeline.expressions.evaluate import SqlExpression, plan_expression
from airflow_provider_megadiff.pipeline.java_regex import Expression
from airflow_provider_megadiff.pipeline.lineage import with_tags
from airflow_provider_megadiff.runtime.batches import BATCH_BYTES, BATCH_ROWS
from airflow_provider_megadiff.spec.job_files import VARIABLE, fill_in
from airflow_provider_megadiff.spec.steps import CLOCK, DerivedField, DeriveStep
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.bad_rows import BadRows
from airflow_provider_megadiff.values.fields import AROUND_ENCRYPTION, FieldRef, refuse_wildcard
from airflow_provider_megadiff.values.json import canonical, documents, marks
from airflow_provider_megadiff.values.json.from_arrow import column_texts
from airflow_provider_megadiff.values.parse.decimal_marks import check_marks
from airflow_provider_megadiff.values.parse.nested import from_texts
from airflow_provider_megadiff.values.parse.reader import TextReader, check_format, is_time, takes_format
from airflow_provider_megadiff.values.paths import Path, Segment, format_path, parse_path
from airflow_provider_megadiff.values.schema import Column, ColumnKind, Schema, find_name, path_among
from airflow_provider_megadiff.values.time.reference import find_zone
from airflow_provider_megadiff.values.type_names import NamedType, parse_type
from airflow_provider_megadiff.values.types import is_list, types_at

_INDEX = re.compile(r"[0-9]{1,9}")
_MAX_BARE_INDICES = 8


def _read_clock(text: str, zone: str, now: datetime) -> pa.Array:
    """Return the time of the run, or for P7D the start of the day seven days before it."""
    if (match := CLOCK.fullmatch(text)) and match["days"]:
        local = find_zone(zone)
        now = datetime.combine(now.astimezone(local).date() - timedelta(int(match["days"])), time(), local)
    return pa.array([now.astimezone(UTC)], pa.timestamp("us", "UTC"))


@dataclass(frozen=True)
class _Template:
    """A text that holds the variables of units, and so differs from row to row."""

    pieces: tuple[str, ...]
    """Literal text and the names of variables, alternating."""
    column: Column = Column("", pa.string())  # noqa: RUF009 - frozen

    @classmethod
    def of(cls, text: str, context: Context) -> "_Template":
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
class _Computed:
    """Evaluates an SQL expression."""

    sql: SqlExpression
    column: Column

    def read(self, chunk: Chunk) -> tuple[pa.Array, bool]:
        values = self.sql.evaluate(chunk)
        return (pa.nulls(len(chunk), self.column.type) if values.type == pa.null() else values), True


@dataclass(frozen=True)
class _Lookup:
    """Reads a path from the row or, where the row lacks it, from its envelope."""

    column: Column
    """Describes the values that are found."""
    holder: Column | None
    inner: Path
    envelope: str | None

    @classmethod
    def of(cls, text: str, schema: Schema, context: Context, *, optional: bool) -> "_Lookup":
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
        steps = tuple(inner) if holder.kind is ColumnKind.DOCUMENT else _resolve_typed_path(holder.type, inner)
        if sum(len(_list_readings(step)) - 1 for step in steps) > _MAX_BARE_INDICES:
            raise JobError(f"The path {text!r} has too many bare numbers. Write an index in brackets, as in a[0].")
        for reading in product(*map(_list_readings, steps)) if holder.kind is ColumnKind.DOCUMENT else [steps]:
            FieldRef(holder, reading).check_reachable()
            if FieldRef(holder, reading).is_encrypted:
                envelope = None  # its value is in clear, and would pass for ciphertext
        if holder.kind is ColumnKind.DOCUMENT:
            return cls(Column.document(text), holder, steps, envelope)
        if not steps:
            return cls(replace(holder, encrypted=()), holder, (), None)
        return cls(Column(text, types_at(holder.type, steps)[0]), holder, steps, None)

    def moves(self, name: str, *, intact: bool) -> tuple[Move, ...]:
        """List a move into the column of that name from every path that the value may come from."""
        moves = [Move((ENVELOPE, *parse_path(self.column.name)), (name,), intact)] if self.envelope else []
        if self.holder:
            readings = product(*map(_list_readings, self.inner))
            moves += [Move((self.holder.name, *inner), (name,), intact) for inner in readings]
        return tuple(moves)

    def read(self, chunk: Chunk) -> tuple[pa.Array, bool]:
        """Return the values, and whether any row has the path."""
        values = chunk.batch.column(self.holder.name) if self.holder else pa.nulls(len(chunk), pa.string())
        if self.holder and self.holder.kind is not ColumnKind.DOCUMENT:
            return self._typed(values), True
        for step in self.inner:
            values = pc.coalesce(*(documents.pick(values, (reading,)) for reading in _list_readings(step)))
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
        picked, cast_errors = from_texts(texts, self.column.type)
        if cast_errors.any():
            cause = f"the value cannot be read as {self.column.type}. Cast the column that holds it to json first."
            raise BadRows(cast_errors, self.column.name, cause)
        return picked


def _list_readings(step: Segment) -> list[Segment]:
    """List what a segment may mean: a number is a key or, as in DIL's `scores.1`, an index."""
    return [step, int(step)] if isinstance(step, str) and _INDEX.fullmatch(step) else [step]


def _resolve_typed_path(data_type: pa.DataType, steps: Iterable[Segment]) -> Path:
    path: Path = ()
    for step in steps:
        path = (*path, _list_readings(step)[-1] if any(map(is_list, types_at(data_type, path))) else step)
    return path


def plan(step: DeriveStep, schema: Schema, context: Context) -> Iterator[PlannedStep]:
    """Plan a stage for each derived field."""
    for field in step.fields:
        with error_context(f"field {field.name!r}"):
            planned = _plan_field(field, schema, context)
        yield replace(planned, accepts_marks=True)
        schema = planned.schema


@dataclass(frozen=True)
class _Formula:
    name: str
    to: NamedType
    caster: Caster
    expression: Expression | None
    optional: bool

    @classmethod
    def of(cls, field: DerivedField, context: Context) -> "_Formula":
        expression = _parse_expression(field) if field.type.lower() == "regexp" else None
        to = parse_type("string" if expression else field.type)
        formatted = [(path, leaf) for path, leaf in leaves(to, (field.name,)) if field.format and takes_format(leaf)]
        if field.format and not formatted and not expression:
            raise JobError(f"The type {to} takes no 'format'. Set 'type' to regexp, or to a time such as timestamp.")
        for _, leaf in formatted:
            check_format(leaf, field.format)
        formats = {path: field.format for path, _ in formatted}
        reader = TextReader(
            field.timezone,
            this_year=context.now.year,
            truncate_times=field.truncate_times,
            nearest_float=field.nearest_float,
            leading_zeros=field.leading_zeros,
            prefix=field.prefix,
        )
        return cls(field.name, to, Caster(reader, formats, blank_is_null=True), expression, field.optional)

    def column(self, origin: Column) -> Column:
        found = cast_column(origin, self.to)
        return Column(self.name, found.type, found.kind, nullable=not self.to.required, notation=found.notation)

    def values(self, origin: Column, values: pa.Array, counts: StepCounts | None = None) -> pa.Array:
        values = replace(self.caster, counts=counts).cast(origin, values, self.to, self.name)
        if self.expression is None:
            return values
        groups = self.expression.first_group(values)
        if groups.null_count > values.null_count and not self.optional:
            missed = arrays.present(values) & ~arrays.present(groups)
            cause = (
                "does not match the field's regular expression. Fix one of them, or set 'optional: true' for a null."
            )
            raise BadValues(missed, (self.name,), canonical.quote(values.filter(missed)), lambda _: cause)
        return groups


def _parse_expression(field: DerivedField) -> Expression:
    expression = Expression.of(field.format[0] if field.format else "(.*)")
    if len(field.format) > 1 or not expression.groups:
        raise JobError("'format' must be one regular expression, with parentheses around the part to keep.")
    return expression


def _plan_field(field: DerivedField, schema: Schema, context: Context) -> PlannedStep:
    formula = _Formula.of(field, context)
    if field.sql is not None:
        sql = plan_expression(field.sql, field.parameters, schema, context, label=field.name, optional=field.optional)
        if sql.copied is None or sql.copied.column.name not in schema.names:
            return _plan_computed(formula, sql, schema)
        # A field by itself is copied, so it keeps its tags, and its values keep their own types.
        return _plan_lookup(formula, _Lookup.of(format_path(sql.copied.path), schema, context, optional=True), schema)
    if field.source is None:
        template = _Template.of(field.value or "", context)
        if len(template.pieces) == 1:
            return _plan_constant(formula, pa.array(template.pieces), schema)
        column = replace(formula.column(template.column), nullable=field.optional)
        return _Derive(schema.with_column(column), formula, template)
    if CLOCK.fullmatch(field.source) and (is_time(formula.to) or field.source not in schema.names):
        formula = _Formula.of(field.with_settings(truncate_times=True), context)
        return _plan_constant(formula, _read_clock(field.source, field.timezone, context.now), schema)
    return _plan_lookup(formula, _Lookup.of(field.source, schema, context, optional=field.optional), schema)


def _plan_computed(formula: _Formula, sql: SqlExpression, schema: Schema) -> PlannedStep:
    origin = _Computed(sql, Column.document("") if sql.type == pa.null() else Column("", sql.type))
    moves = tuple(Move(own.field.path, (formula.name,), intact=False) for own in sql.inputs.values())
    return _Derive(schema.with_column(formula.column(origin.column)), formula, origin, moves=moves)


def _plan_lookup(formula: _Formula, lookup: _Lookup, schema: Schema) -> PlannedStep:
    holder = {lookup.holder.name: lookup.holder} if lookup.holder else {}
    in_row = [move for move in lookup.moves(formula.name, intact=True) if move.source[0] in holder]
    tagged = with_tags(replace(lookup.column, name=formula.name), holder, in_row)
    if tagged.encrypted and formula.expression:
        raise JobError(f"{lookup.column.name!r} is encrypted. {AROUND_ENCRYPTION}")
    column = with_tags(formula.column(tagged), holder, in_row)
    intact = formula.to.name in ("any", "json") or bool(formula.to.members)
    return _Derive(schema.with_column(column), formula, lookup, moves=lookup.moves(formula.name, intact=intact))


def _plan_constant(formula: _Formula, value: pa.Array, schema: Schema) -> PlannedStep:
    origin = Column("", value.type)
    try:
        value = formula.values(origin, value)
    except BadValues as error:
        raise JobError(f"the value {error.explain(error.values[0].as_py())}") from None
    column = replace(formula.column(origin), nullable=bool(value.null_count))
    return _Constant(schema.with_column(column), formula.name, value)


@dataclass(frozen=True)
class _Constant(PlannedStep):
    name: str
    value: pa.Array

    @property
    def may_grow(self) -> bool:
        return bool(self.value.nbytes * BATCH_ROWS > BATCH_BYTES)

    def convert(self, batch: pa.RecordBatch, counts: StepCounts) -> pa.RecordBatch:
        return set_column(batch, self.name, self.value.take(np.zeros(len(batch), np.int32)))


@dataclass(frozen=True)
class _Derive(PlannedStep):
    formula: _Formula
    origin: _Lookup | _Template | _Computed

    @property
    def may_grow(self) -> bool:
        return isinstance(self.origin, _Computed) and not pa.types.is_primitive(self.origin.sql.type)

    def apply(self, chunk: Chunk, counts: StepCounts) -> Chunk:
        values, found = self.origin.read(chunk)
        counts["found" if found else "missed"] += 1
        marked = values
        if self.origin.column.kind is ColumnKind.DOCUMENT:
            values = marks.unmark(values)
        had_marks = values is not marked
        values = self.formula.values(self.origin.column, values, counts)
        if had_marks and self.schema[self.formula.name].kind is ColumnKind.DOCUMENT:
            values = marks.restore(marked, values)
        return replace(chunk, batch=set_column(chunk.batch, self.formula.name, values))

    def check(self, counts: StepCounts) -> None:
        check_marks(counts)
        if counts["missed"] and not counts["found"] and not self.formula.optional:
            raise JobError(
                f"field {self.formula.name!r}: no row has the source {self.origin.column.name!r}. "
                "Fix its spelling and letter case, or set 'optional: true' if it may be absent."
            )
