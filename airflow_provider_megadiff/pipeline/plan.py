"""Planning: from the steps of a source or a job to the stages of a row stream."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from typing import Any, Protocol

from airflow_provider_megadiff.errors import DataError, JobError, ValidationFailedError
from airflow_provider_megadiff.pipeline.base import Context, PlannedStep
from airflow_provider_megadiff.pipeline.channels import is_metadata_column
from airflow_provider_megadiff.pipeline.envelope import envelope_moves
from airflow_provider_megadiff.pipeline.lineage import refuse_clear_text, tag_protected, trace_protection
from airflow_provider_megadiff.pipeline.rejects import quarantine_schema
from airflow_provider_megadiff.pipeline.stream import RowStream
from airflow_provider_megadiff.spec.source import Source
from airflow_provider_megadiff.spec.step import Step
from airflow_provider_megadiff.stores.view import View
from airflow_provider_megadiff.values.schema import Column, Schema, find_name, path_among


class StepModule(Protocol):
    """What the module `pipeline.steps.<type>` provides for the step of that type."""

    def plan(self, step: Any, schema: Schema, context: Context) -> Iterator[PlannedStep]:
        """Check the step against the schema of its input, and yield one or more stages that carry it out."""


def start_stream(source: Source, view: View, metadata_columns: Sequence[str]) -> RowStream:
    """Make the stream that steps are added to. It keeps the metadata columns apart from the rows."""
    schema = replace(view.schema, columns=tuple(c for c in view.schema.columns if not is_metadata_column(c.name)))
    marked = replace(view, drops_marks=False)
    stream = RowStream(marked, schema, schema, metadata_columns=tuple(metadata_columns), has_marks=view.drops_marks)
    return stream.then(PlannedStep(schema, moves=envelope_moves(source), accepts_marks=True), "the source")


def add_step(stream: RowStream, label: str, step: Step, context: Context, *, empty: bool) -> RowStream:
    """Plan one more step. An `empty` source of documents is taken to have whichever fields the step names."""
    schema = stream.schema
    module: StepModule = import_module(f"{__package__}.steps.{step.type}")
    with label_errors(label):
        if empty and schema.discovered:
            schema, step = _add_named_columns(schema, step), step.for_empty_input()
        for planned in module.plan(step, schema, context):
            stream = stream.then(planned, label)
    return stream


def protect_paths(stream: RowStream, texts: Sequence[str]) -> RowStream:
    """Protect some paths of the stream's output, and with them every field that shares data with one."""
    names = [*stream.schema.names, *stream.input_schema.names]
    paths = [path_among(text, names) for text in texts]
    protected = tuple((find_name(str(first), set(names)) or first, *inner) for first, *inner in paths)
    return stream.then(PlannedStep(stream.schema, protected=protected, accepts_marks=True)) if protected else stream


def finish_stream(stream: RowStream, *, quarantine: bool = False) -> RowStream:
    """Trace protection through the whole stream, which then knows what to keep out of messages and the quarantine."""
    steps = [stage.step for stage in stream.stages]
    cautious = trace_protection(stream.input_schema, steps, cautious=True)
    guarded = zip(stream.stages, refuse_clear_text(stream.input_schema, steps), strict=True)
    return replace(
        stream,
        stages=tuple(replace(stage, step=step) for stage, step in guarded),
        protects=any(cautious),
        schema=tag_protected(stream.schema, trace_protection(stream.input_schema, steps, cautious=False)[-1]),
        quarantine=quarantine_schema(stream.input_schema, cautious[0]) if quarantine else None,
    )


@contextmanager
def label_errors(label: str) -> Iterator[None]:
    """Put the name of a step or a source in front of the errors that a block raises."""
    try:
        yield
    except (JobError, DataError) as error:
        kind = next(kind for kind in (JobError, ValidationFailedError, DataError) if isinstance(error, kind))
        raise kind(f"{label}: {error}") from None


def _add_named_columns(schema: Schema, step: Step) -> Schema:
    names = [*step.input_columns(), *(str(path_among(text, schema.names)[0]) for text in step.input_paths())]
    for name in names:
        if find_name(name, schema.names) is None:
            schema = schema.with_column(Column.document(name))
    return schema
