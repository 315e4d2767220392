"""The step `validate`. Rows that lack a required field are rejected first, and the other checks see what is left."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

import pyarrow as pa

from airflow_provider_megadiff.errors import JobError, ValidationFailedError
from airflow_provider_megadiff.pipeline.base import (
    ROWS_READ,
    ROWS_REJECTED,
    Chunk,
    Context,
    FailedRows,
    PlannedStep,
    StepCounts,
)
from airflow_provider_megadiff.pipeline.rate import percent, plan_rate
from airflow_provider_megadiff.pipeline.unique import UniqueKey
from airflow_provider_megadiff.spec.steps import ValidateStep
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.fields import FieldRef
from airflow_provider_megadiff.values.schema import Schema


def plan(step: ValidateStep, schema: Schema, context: Context) -> Iterator[PlannedStep]:
    if step.max_rows is not None and (step.min_rows or 0) > step.max_rows:
        raise JobError("'min_rows' is above 'max_rows', so no run could pass.")
    if step.required:
        yield _Required(schema, tuple(FieldRef.parse(schema, text) for text in step.required))
    yield _Counts(schema, step)
    if step.rate:
        yield plan_rate(step.rate, schema, context)
    if step.unique:
        yield PlannedStep(schema, unique_key=_plan_unique_key(step.unique, schema))
    if step.discard_rows:
        yield _Discard(schema)


def _plan_unique_key(paths: Sequence[str], schema: Schema) -> UniqueKey:
    fields = tuple(FieldRef.parse(schema, text) for text in paths)
    for field in fields:
        if field.is_encrypted:
            raise JobError(f"{field.name!r} is encrypted, so equal values look different. Validate before 'encrypt'.")
    return UniqueKey(fields)


@dataclass(frozen=True)
class _Required(PlannedStep):
    fields: tuple[FieldRef, ...]

    def convert(self, batch: pa.RecordBatch, counts: StepCounts) -> pa.RecordBatch:
        for field in self.fields:
            values = field.read(batch) if field.inner else batch.column(field.column.name)
            if values.null_count:
                cause = "it is required, but is null or absent. Mend the row, or take the field out of 'required'."
                raise FailedRows(~arrays.present(values), field.name, cause)
        return batch


@dataclass(frozen=True)
class _Counts(PlannedStep):
    step: ValidateStep

    def convert(self, batch: pa.RecordBatch, counts: StepCounts) -> pa.RecordBatch:
        counts["rows"] += len(batch)
        return batch

    def check(self, counts: StepCounts) -> None:
        step, rows, read, rejected = self.step, counts["rows"], counts[ROWS_READ], counts[ROWS_REJECTED]
        rejections = f"{rejected:,} of {read:,} rows were rejected"
        if step.max_rejected_rows is not None and rejected > step.max_rejected_rows:
            failure = f"{rejections}, but 'max_rejected_rows' is {step.max_rejected_rows:,}."
        elif step.max_rejected_share is not None and rejected > Fraction(step.max_rejected_share) * read:
            share = percent(Fraction(rejected, read))
            failure = f"{rejections} ({share}), but 'max_rejected_share' is {step.max_rejected_share}."
        elif step.min_rows is not None and rows < step.min_rows:
            failure = f"the number of rows is {rows:,}, but 'min_rows' is {step.min_rows:,}."
        elif step.max_rows is not None and rows > step.max_rows:
            failure = f"the number of rows is {rows:,}, but 'max_rows' is {step.max_rows:,}."
        else:
            return
        raise ValidationFailedError(failure)


@dataclass(frozen=True)
class _Discard(PlannedStep):
    def apply(self, chunk: Chunk, counts: StepCounts) -> Chunk:
        return chunk[:0]
