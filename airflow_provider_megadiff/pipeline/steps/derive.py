"""The step `derive`. Each field is planned by itself, so that it can use those before it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.pipeline.base import BadValues, Chunk, Context, PlannedStep, StepCounts, set_column
from airflow_provider_megadiff.pipeline.casting.nested import Caster, cast_column, leaves
from airflow_provider_megadiff.pipeline.java_regex import Expression
from airflow_provider_megadiff.pipeline.lineage import with_tags
from airflow_provider_megadiff.pipeline.origins import Lookup, Template, clock_value
from airflow_provider_megadiff.spec.steps import CLOCK, DerivedField, DeriveStep
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.json import canonical
from airflow_provider_megadiff.values.parse.decimal_marks import check_marks
from airflow_provider_megadiff.values.parse.reader import TextReader, check_format, is_time, takes_format
from airflow_provider_megadiff.values.schema import Column, Schema
from airflow_provider_megadiff.values.type_names import NamedType, parse_type


def plan(step: DeriveStep, schema: Schema, context: Context) -> Iterator[PlannedStep]:
    for field in step.fields:
        try:
            planned = _plan_field(field, schema, context)
        except JobError as error:
            raise JobError(f"field {field.name!r}: {error}") from None
        yield planned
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
        expression = _expression(field) if field.type.lower() == "regexp" else None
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
            cause = "does not match the field's regular expression. Mend either, or set 'optional: true' for a null."
            raise BadValues(missed, (self.name,), canonical.quote(values.filter(missed)), lambda _: cause)
        return groups


def _expression(field: DerivedField) -> Expression:
    expression = Expression.of(field.format[0] if field.format else "(.*)")
    if len(field.format) > 1 or not expression.groups:
        raise JobError("'format' must be one regular expression, with parentheses around the part to keep.")
    return expression


def _plan_field(field: DerivedField, schema: Schema, context: Context) -> PlannedStep:
    formula = _Formula.of(field, context)
    if field.source is None:
        template = Template.of(field.value or "", context)
        if len(template.pieces) == 1:
            return _constant(formula, pa.array(template.pieces), schema)
        column = replace(formula.column(template.column), nullable=field.optional)
        return _Derive(schema.with_column(column), formula, template)
    if CLOCK.fullmatch(field.source) and (is_time(formula.to) or field.source not in schema.names):
        formula = _Formula.of(field.changed(truncate_times=True), context)
        return _constant(formula, clock_value(field.source, field.timezone, context.now), schema)
    lookup = Lookup.of(field.source, schema, context, optional=field.optional)
    holder = {lookup.holder.name: lookup.holder} if lookup.holder else {}
    in_row = [move for move in lookup.moves(field.name, intact=True) if move.source[0] in holder]
    tagged = with_tags(replace(lookup.column, name=field.name), holder, in_row)
    if tagged.encrypted and formula.expression:
        raise JobError(f"{field.source!r} is encrypted. Put this step before 'encrypt', or after 'decrypt'.")
    column = with_tags(formula.column(tagged), holder, in_row)
    intact = formula.to.name in ("any", "json") or bool(formula.to.members)
    return _Derive(schema.with_column(column), formula, lookup, moves=lookup.moves(field.name, intact=intact))


def _constant(formula: _Formula, value: pa.Array, schema: Schema) -> PlannedStep:
    origin = Column("", value.type)
    try:
        value = formula.values(origin, value)
    except BadValues as misfit:
        raise JobError(f"the value {misfit.explain(misfit.values[0].as_py())}") from None
    column = replace(formula.column(origin), nullable=bool(value.null_count))
    return _Constant(schema.with_column(column), formula.name, value)


@dataclass(frozen=True)
class _Constant(PlannedStep):
    name: str
    value: pa.Array

    def convert(self, batch: pa.RecordBatch, counts: StepCounts) -> pa.RecordBatch:
        return set_column(batch, self.name, self.value.take(np.zeros(len(batch), np.int32)))


@dataclass(frozen=True)
class _Derive(PlannedStep):
    formula: _Formula
    origin: Lookup | Template

    def apply(self, chunk: Chunk, counts: StepCounts) -> Chunk:
        values, found = self.origin.read(chunk)
        counts["found" if found else "missed"] += 1
        values = self.formula.values(self.origin.column, values, counts)
        return replace(chunk, batch=set_column(chunk.batch, self.formula.name, values))

    def check(self, counts: StepCounts) -> None:
        check_marks(counts)
        if counts["missed"] and not counts["found"] and not self.formula.optional:
            raise JobError(
                f"field {self.formula.name!r}: no row has the source {self.origin.column.name!r}. "
                "Mend its spelling and letter case, or set 'optional: true' if it may be absent."
            )
