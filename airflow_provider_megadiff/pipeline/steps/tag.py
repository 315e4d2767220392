"""The step `tag`: mark the primary key and the delta fields, and check that `compact` can use their values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.pipeline.base import BadValues, Context, PlannedStep, StepCounts
from airflow_provider_megadiff.spec.steps import TagStep
from airflow_provider_megadiff.values import arrays, deltas
from airflow_provider_megadiff.values.bad_rows import BadRows
from airflow_provider_megadiff.values.fields import FieldRef
from airflow_provider_megadiff.values.schema import ColumnKind, Schema
from airflow_provider_megadiff.values.types import types_at


def plan(step: TagStep, schema: Schema, context: Context) -> Iterator[PlannedStep]:
    """Plan the tags of the primary key and the deltas, and the checks of their values."""
    key, delta = _parse_fields(step.primary_key or (), schema), _parse_fields(step.delta or (), schema)
    text_deltas = tuple(field for field in delta if _is_text_delta(field))
    in_documents = tuple(field for field in (*key, *delta) if field.inner and field.column.kind is ColumnKind.DOCUMENT)
    after = replace(
        schema,
        primary_key=schema.primary_key if step.primary_key is None else tuple(field.path for field in key),
        delta=schema.delta if step.delta is None else tuple(field.path for field in delta),
        lost_tags=frozenset(tag for tag in schema.lost_tags if getattr(step, tag) is None),
    )
    yield _Tag(after, text_deltas, in_documents)
    if not step.allow_nulls:
        yield _RefuseNulls(after, key, delta)


def require_tagged_values(values: pa.Array, field: str, role: str) -> pa.Array:
    """Return the values of a "primary key" or "delta" field, and reject the rows in which it is null.

    `compact` makes the same check, so it can use every row that this step accepts.
    """
    if values.null_count:
        cause = f"the {role} is null or missing. Fix the row or the field's name, or load it with a 'quarantine'."
        raise BadRows(~arrays.present(values), field, cause)
    return values


def _parse_fields(paths: Sequence[str], schema: Schema) -> tuple[FieldRef, ...]:
    fields = {field.path: field for field in (FieldRef.parse(schema, text) for text in paths)}
    for field in fields.values():
        if field.is_encrypted:
            raise JobError(
                f"{field.name!r} is encrypted, and its ciphertext differs in every run, so it cannot be a key "
                "or a delta. Tag another field, or leave this one in clear."
            )
    return tuple(fields.values())


def _is_text_delta(field: FieldRef) -> bool:
    """Tell whether only the rows can show that the field is fit to be a delta. Refuse a type that never is."""
    column = field.column
    found = pa.string() if column.kind is ColumnKind.DOCUMENT else types_at(column.type, field.inner)[0]
    if not deltas.may_hold_deltas(found):
        raise JobError(f"The delta field {field.name!r} is a {found}, not a timestamp or an epoch long. {deltas.CURE}")
    return bool(field.inner) or not deltas.is_ordered_type(found)


@dataclass(frozen=True)
class _Tag(PlannedStep):
    text_deltas: tuple[FieldRef, ...]
    in_documents: tuple[FieldRef, ...]
    """The fields whose paths no schema confirms, so that they may be misspelled."""

    def convert(self, batch: pa.RecordBatch, counts: StepCounts) -> pa.RecordBatch:
        counts["rows"] += len(batch)
        for field in self.in_documents:
            counts.update(field.search.count(field.read_column(batch)))
        for field in self.text_deltas:
            texts = field.read(batch)
            found = deltas.read_deltas(texts)
            if found.invalid.any():
                raise BadValues(found.invalid, field.path, texts.filter(found.invalid), lambda _: deltas.NOT_A_DELTA)
            counts["numbers", field.path] += int(found.numbers.sum())
            counts["times", field.path] += int(found.times.sum())
        return batch

    def check(self, counts: StepCounts) -> None:
        for field in self.in_documents:
            if counts["rows"] and not field.search.is_found(counts):
                raise JobError(f"No row has the field {field.name!r}. Check its spelling and letter case.")
        for field in self.text_deltas:
            numbers, times = counts["numbers", field.path], counts["times", field.path]
            deltas.check_unmixed(field.name, has_numbers=numbers > 0, has_times=times > 0)


@dataclass(frozen=True)
class _RefuseNulls(PlannedStep):
    key: tuple[FieldRef, ...]
    delta: tuple[FieldRef, ...]

    def convert(self, batch: pa.RecordBatch, counts: StepCounts) -> pa.RecordBatch:
        for role, fields in (("primary key", self.key), ("delta", self.delta)):
            for field in fields:
                require_tagged_values(field.read(batch) if field.inner else batch[field.column.name], field.name, role)
        return batch
