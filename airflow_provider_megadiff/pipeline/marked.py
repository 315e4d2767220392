"""Carry the marks of bytes and sets past a step that must not see them. `values.json.marks` describes the marks."""

from dataclasses import replace

import pyarrow as pa

from airflow_provider_megadiff.pipeline.base import Chunk, PlannedStep, StepCounts, set_column
from airflow_provider_megadiff.pipeline.channels import marked_column
from airflow_provider_megadiff.values.json import marks
from airflow_provider_megadiff.values.schema import ColumnKind, Schema


def unmark_documents(batch: pa.RecordBatch, schema: Schema) -> pa.RecordBatch:
    """Remove the marks from the document columns of a batch."""
    for name in _list_documents(schema):
        batch = set_column(batch, name, marks.unmark(batch[name]))
    return batch


def apply_without_marks(step: PlannedStep, before: Schema, chunk: Chunk, counts: StepCounts) -> Chunk:
    """Apply a step to unmarked rows, and then mark again each value that it left as it was.

    Meanwhile the marked columns travel as metadata, which follows the rows that the step drops or repeats.
    """
    batch, metadata, marked = chunk.batch, chunk.metadata, []
    for name in _list_documents(before):
        texts = batch[name]
        if (plain := marks.unmark(texts)) is not texts:
            marked.append(name)
            batch = set_column(batch, name, plain)
            metadata = metadata.append_column(marked_column(name), texts)
    output = step.apply(Chunk(batch, metadata, chunk.origins), counts)
    renamed = {move.source[0]: str(move.target[0]) for move in step.moves if len(move.source) == len(move.target) == 1}
    batch, documents = output.batch, _list_documents(step.schema)
    for name in marked:
        if (target := renamed.get(name, name)) in documents:
            batch = set_column(batch, target, marks.restore(output.metadata[marked_column(name)], batch[target]))
    return replace(output, batch=batch, metadata=output.metadata.select(chunk.metadata.schema.names))


def _list_documents(schema: Schema) -> list[str]:
    return [column.name for column in schema.columns if column.kind is ColumnKind.DOCUMENT]
