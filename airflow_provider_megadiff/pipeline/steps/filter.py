"""The step `filter`: keep the rows for which an expression is true, and count the others."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.pipeline.base import Chunk, Context, PlannedStep, StepCounts
from airflow_provider_megadiff.pipeline.expressions.evaluate import SqlExpression, plan_expression
from airflow_provider_megadiff.runtime.skipped import note_skipped
from airflow_provider_megadiff.spec.steps import FilterStep
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.schema import Schema
from airflow_provider_megadiff.values.type_names import format_type


def plan(step: FilterStep, schema: Schema, context: Context) -> Iterator[PlannedStep]:
    """Plan the test that keeps or drops each row."""
    condition = plan_expression(step.where, step.parameters, schema, context, label="where", optional=step.optional)
    is_always_null = condition.copied is not None and all(own.type == pa.null() for own in condition.inputs.values())
    if condition.type not in (pa.bool_(), pa.null()) and not is_always_null:
        raise JobError(
            f"'where' must be true or false, but its type is {format_type(condition.type)}. Write a condition, such "
            "as total > 0. A variable is one value, and cannot hold a condition."
        )
    yield _Filter(schema, condition, accepts_marks=True)


@dataclass(frozen=True)
class _Filter(PlannedStep):
    condition: SqlExpression

    def apply(self, chunk: Chunk, counts: StepCounts) -> Chunk:
        kept = np.flatnonzero(arrays.to_flags(self.condition.evaluate(chunk).cast(pa.bool_())))
        note_skipped("filter", len(chunk) - len(kept))
        return chunk if len(kept) == len(chunk) else chunk.take(kept)
