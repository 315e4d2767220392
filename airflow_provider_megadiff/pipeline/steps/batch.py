"""The step `batch`, DIL's normalizer: it folds columns into one, and gathers neighbouring rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.pipeline.base import Chunk, Context, Move, PlannedStep, StepCounts
from airflow_provider_megadiff.pipeline.lineage import rearrange_schema
from airflow_provider_megadiff.spec.steps import BatchStep
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Indices
from airflow_provider_megadiff.values.json import documents
from airflow_provider_megadiff.values.json.from_arrow import column_texts
from airflow_provider_megadiff.values.paths import Wildcard
from airflow_provider_megadiff.values.schema import Column, ColumnKind, Notation, Schema
from airflow_provider_megadiff.values.tables import batch_of


def plan(step: BatchStep, schema: Schema, context: Context) -> Iterator[PlannedStep]:
    """Plan the folding of all but the kept columns into one."""
    kept = {schema[name].name: schema[name] for name in step.keep}
    folded = tuple(column for column in schema.columns if column.name not in kept)
    if step.into in kept:
        raise JobError(f"{step.into!r} is both kept and the column to fold into. Give 'into' another name.")
    if not folded and not schema.discovered:
        raise JobError("Every column is kept, so there is nothing to fold. Take some out of 'keep'.")
    inside = (step.into, Wildcard.ITEM) if step.container == "array" else (step.into,)
    moves = (*(Move((name,), (name,)) for name in kept), *(Move((c.name,), (*inside, c.name)) for c in folded))
    decimal_mark = next((column.notation.decimal_mark for column in folded if column.notation.decimal_mark), None)
    container = replace(_describe_container(step, folded), notation=Notation(decimal_mark))
    after = rearrange_schema(schema, [*kept.values(), container], moves)
    size = step.size if step.container == "array" else 1
    yield _Batch(replace(after, discovered=False), folded, step.container, size, moves=moves, accepts_marks=True)


def _describe_container(step: BatchStep, folded: tuple[Column, ...]) -> Column:
    """Describe the new column: typed if one type holds the folded values, and otherwise a document column."""
    types = {column.type for column in folded}
    if not folded or any(c.kind is ColumnKind.DOCUMENT for c in folded) or (step.container == "map" and len(types) > 1):
        return replace(Column.document(step.into), nullable=False)
    record = pa.struct([(column.name, column.type) for column in folded])
    by_container = {"array": pa.list_(record), "map": pa.map_(pa.string(), types.pop()), "record": record}
    return Column(step.into, by_container[step.container], nullable=False)


@dataclass(frozen=True)
class _Batch(PlannedStep):
    folded: tuple[Column, ...]
    container: str
    size: int

    @property
    def joins_rows(self) -> bool:
        return self.size > 1

    def count_ready_rows(self, batch: pa.RecordBatch) -> int:
        return int(self._find_starts(batch)[-1]) if self.joins_rows else len(batch)

    def apply(self, chunk: Chunk, counts: StepCounts) -> Chunk:
        starts = self._find_starts(chunk.batch)
        offsets = np.append(starts, len(chunk)).astype(np.int32)
        *kept, into = self.schema.columns
        values = (
            self._fold_documents(chunk.batch, offsets)
            if into.kind is ColumnKind.DOCUMENT
            else self._fold_typed(chunk.batch, offsets)
        )
        firsts = replace(chunk, batch=chunk.batch.select([column.name for column in kept])).take(starts)
        columns = dict(zip(self.schema.names, [*firsts.batch.columns, values], strict=True))
        origin_offsets = arrays.offsets_of(chunk.origins.value_lengths().to_numpy())
        bounds = origin_offsets[offsets]
        origins = pa.ListViewArray.from_arrays(bounds[:-1], np.diff(bounds), chunk.origins.flatten())
        return Chunk(batch_of(columns, len(starts)), firsts.metadata, origins)

    def _find_starts(self, batch: pa.RecordBatch) -> Indices:
        """Find the rows that start a group: those whose kept values change, and those that follow a full group."""
        rows = np.arange(len(batch))
        changed = rows == 0
        for column in self.schema.columns[:-1] if self.joins_rows else ():
            texts = column_texts(column, batch.column(column.name))
            changed[1:] |= ~arrays.same(texts[1:], texts[:-1])
        return np.flatnonzero((rows - np.maximum.accumulate(np.where(changed, rows, 0))) % self.size == 0)

    def _fold_documents(self, batch: pa.RecordBatch, offsets: Indices) -> pa.Array:
        fields = {column.name: column_texts(column, batch.column(column.name)) for column in self.folded}
        if self.container != "map":
            fields = {name: texts.fill_null("null") for name, texts in fields.items()}
        objects = documents.objects(fields, len(batch))
        if self.container != "array":
            return objects
        return documents.Members(
            len(offsets) - 1, np.repeat(np.arange(len(offsets) - 1), np.diff(offsets)), objects
        ).join()

    def _fold_typed(self, batch: pa.RecordBatch, offsets: Indices) -> pa.Array:
        names = [column.name for column in self.folded]
        if self.container == "map":
            return _build_maps(batch.select(sorted(names)))
        records = pa.StructArray.from_arrays(batch.select(names).columns, names)
        return pa.ListArray.from_arrays(offsets, records) if self.container == "array" else records


def _build_maps(batch: pa.RecordBatch) -> pa.Array:
    """Turn each row into a map of its values that are not null."""
    given = np.column_stack([arrays.present(values) for values in batch.columns])
    rows, columns = np.nonzero(given)
    values = pa.concat_arrays(batch.columns).take(columns * len(batch) + rows)
    return pa.MapArray.from_arrays(
        arrays.offsets_of(given.sum(axis=1)), pa.array(batch.schema.names).take(columns), values
    )
