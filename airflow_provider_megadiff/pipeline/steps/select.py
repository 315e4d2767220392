"""The step `select`: keep some columns in a given order, or drop some."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from airflow_provider_megadiff.errors import JobError, suggest
from airflow_provider_megadiff.pipeline.base import Context, Move, PlannedStep, StepCounts
from airflow_provider_megadiff.pipeline.lineage import rearrange_schema
from airflow_provider_megadiff.spec.steps import SelectStep
from airflow_provider_megadiff.values.aliases import fold
from airflow_provider_megadiff.values.paths import Path
from airflow_provider_megadiff.values.schema import Column, Schema, find_name
from airflow_provider_megadiff.values.tables import batch_of
from airflow_provider_megadiff.values.union import column_or_nulls


def plan(step: SelectStep, schema: Schema, context: Context) -> Iterator[PlannedStep]:
    """Plan which columns stay, and in what order."""
    listed = [_find_column(name, schema, optional=step.optional) for name in step.columns or step.drop]
    if step.columns:
        kept = [column or Column.document(name) for name, column in zip(step.columns, listed, strict=True)]
        if len({column.name for column in kept}) < len(kept):
            raise JobError("'columns' lists one column twice. Remove one of the two.")
    else:
        kept = [column for column in schema.columns if column not in listed]
        _refuse_other_spellings(step.drop, kept)
        if not kept and listed and not schema.discovered:
            raise JobError("'drop' lists every column. Keep at least one.")
    names = [column.name for column in kept if column.name in schema.names]
    tagged = replace(schema, primary_key=_keep_whole(schema.primary_key, names), delta=_keep_whole(schema.delta, names))
    if schema.delta and not tagged.delta:
        tagged = replace(tagged, lost_tags=schema.lost_tags | {"delta"})
    after = rearrange_schema(tagged, kept, [Move((name,), (name,)) for name in names])
    yield _Select(replace(after, discovered=schema.discovered and not step.columns), accepts_marks=True)


def _find_column(name: str, schema: Schema, *, optional: bool) -> Column | None:
    if find_name(name, schema.names) is not None:
        return schema[name]
    parent = name.replace("[", ".").partition(".")[0]
    if parent in schema.names:
        raise JobError(f"{name!r} lies inside the column {parent!r}. Derive a column from each part that you need.")
    if optional:
        return None
    raise JobError(
        f"There is no column {name!r}. {suggest(name, schema.names)} If it may be absent, set 'optional: true'."
    )


def _refuse_other_spellings(dropped: Sequence[str], kept: Sequence[Column]) -> None:
    """Refuse to drop `ssn` and keep `SSN`, which some documents may have in its place."""
    spellings = {fold(name): name for name in dropped}
    for column in kept:
        if name := spellings.get(fold(column.name)):
            raise JobError(
                f"The column {column.name!r} is another spelling of {name!r}, and would be kept. "
                "Drop it too, or list what to keep in 'columns'."
            )


def _keep_whole(tag: tuple[Path, ...], names: Sequence[str]) -> tuple[Path, ...]:
    """Keep a key or delta only if all its fields stay. A part of a key is not unique."""
    return tag if all(path[0] in names for path in tag) else ()


@dataclass(frozen=True)
class _Select(PlannedStep):
    def convert(self, batch: pa.RecordBatch, counts: StepCounts) -> pa.RecordBatch:
        return batch_of(
            {own.name: column_or_nulls(batch, own.name, own.type) for own in self.schema.columns}, len(batch)
        )
