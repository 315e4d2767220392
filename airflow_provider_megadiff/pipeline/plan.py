"""From a job's steps and its source's schema to a pipeline."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from airflow_provider_megadiff.errors import DataError, JobError, ValidationFailedError
from airflow_provider_megadiff.pipeline.base import Context, PlannedStep
from airflow_provider_megadiff.pipeline.origins import SURROUNDING, envelope_moves
from airflow_provider_megadiff.pipeline.protection import protected_paths, refuse_clear_text, with_protection
from airflow_provider_megadiff.pipeline.rejects import quarantine_schema
from airflow_provider_megadiff.pipeline.run import Pipeline, Stage
from airflow_provider_megadiff.pipeline.steps.batch import batch
from airflow_provider_megadiff.pipeline.steps.cast import cast
from airflow_provider_megadiff.pipeline.steps.cleanse import cleanse
from airflow_provider_megadiff.pipeline.steps.derive import derive
from airflow_provider_megadiff.pipeline.steps.python import python
from airflow_provider_megadiff.pipeline.steps.tag import tag
from airflow_provider_megadiff.pipeline.steps.validate import validate
from airflow_provider_megadiff.spec.encryption import DecryptStep, EncryptStep
from airflow_provider_megadiff.spec.files import JsonSource
from airflow_provider_megadiff.spec.source import Source
from airflow_provider_megadiff.spec.steps import AnyStep, BatchStep, CastStep, DeriveStep, TagStep, ValidateStep
from airflow_provider_megadiff.stores.view import View
from airflow_provider_megadiff.values.schema import Column, Schema, find_name, path_among


def _ciphers(step: EncryptStep | DecryptStep, schema: Schema, context: Context) -> Iterator[PlannedStep]:
    from airflow_provider_megadiff.pipeline.steps.encrypt import decrypt, encrypt

    yield encrypt(step, schema, context) if isinstance(step, EncryptStep) else decrypt(step, schema, context)


_PLANNERS: dict[str, Callable[[Any, Schema, Context], Iterator[PlannedStep]]] = {
    "batch": batch,
    "cast": cast,
    "cleanse": cleanse,
    "decrypt": _ciphers,
    "derive": derive,
    "encrypt": _ciphers,
    "python": python,
    "tag": tag,
    "validate": validate,
}


def without_steps(source: Source, view: View, surroundings: Sequence[str] = ()) -> Pipeline:
    columns = tuple(column for column in view.schema.columns if not column.name.startswith(SURROUNDING))
    schema = replace(view.schema, columns=columns)
    moves = envelope_moves(source) if isinstance(source, JsonSource) else ()
    return Pipeline(view, schema, tuple(surroundings), (Stage("the source", PlannedStep(schema, moves=moves)),), schema)


def with_step(pipeline: Pipeline, number: int, step: AnyStep, context: Context, *, empty: bool) -> Pipeline:
    """The pipeline with one more step. An `empty` source of documents has whichever fields the step names."""
    label, schema = f"step {number} ({step.type})", pipeline.schema
    with named(label):
        if empty and schema.discovered:
            schema = _with_named_columns(schema, step)
            if isinstance(step, DeriveStep):
                step = step.changed(fields=[field.changed(optional=True) for field in step.fields])
        stages = [Stage(label, converter) for converter in _PLANNERS[step.type](step, schema, context)]
    return replace(pipeline, stages=(*pipeline.stages, *stages), schema=stages[-1].converter.schema)


def protected(pipeline: Pipeline, *, quarantine: bool) -> Pipeline:
    """The pipeline once it has all its steps, and so knows what it must keep out of messages and quarantine."""
    converters = [stage.converter for stage in pipeline.stages]
    cautious = protected_paths(pipeline.source, converters, cautious=True)
    guarded = zip(pipeline.stages, refuse_clear_text(pipeline.source, converters), strict=True)
    return replace(
        pipeline,
        stages=tuple(replace(stage, converter=converter) for stage, converter in guarded),
        protects=any(cautious),
        schema=with_protection(pipeline.schema, protected_paths(pipeline.source, converters, cautious=False)[-1]),
        quarantine=quarantine_schema(pipeline.source, cautious[0]) if quarantine else None,
    )


@contextmanager
def named(label: str) -> Iterator[None]:
    """Say which step an error is about."""
    try:
        yield
    except (JobError, DataError) as error:
        kind = next(kind for kind in (JobError, ValidationFailedError, DataError) if isinstance(error, kind))
        raise kind(f"{label}: {error}") from None


def _with_named_columns(schema: Schema, step: AnyStep) -> Schema:
    for text in _paths_named(step):
        name = text if isinstance(step, CastStep | BatchStep) else str(path_among(text, schema.names)[0])
        if find_name(name, schema.names) is None:
            schema = schema.with_column(Column.document(name))
    return schema


def _paths_named(step: AnyStep) -> Sequence[str]:
    match step:
        case CastStep():
            return list(step.columns)
        case BatchStep():
            return step.keep
        case ValidateStep():
            return [*step.required, *step.unique, *([step.rate.field] if step.rate and step.rate.field else [])]
        case TagStep():
            return [*(step.primary_key or ()), *(step.delta or ())]
        case EncryptStep():
            return step.fields
    return ()
