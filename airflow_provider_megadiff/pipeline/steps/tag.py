"""The step `tag`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import pyarrow as pa

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.pipeline.base import BadValues, Context, PlannedStep, StepCounts
from airflow_provider_megadiff.pipeline.fields import field_name, field_texts, single_path
from airflow_provider_megadiff.spec.steps import TagStep
from airflow_provider_megadiff.values import deltas
from airflow_provider_megadiff.values.json import documents
from airflow_provider_megadiff.values.paths import Path, overlap
from airflow_provider_megadiff.values.schema import ColumnKind, Schema
from airflow_provider_megadiff.values.types import types_at


def tag(step: TagStep, schema: Schema, context: Context) -> Iterator[PlannedStep]:
    key, delta = _paths(step.primary_key or (), schema), _paths(step.delta or (), schema)
    textual = tuple(path for path in delta if _is_textual_delta(path, schema))
    unproven = tuple(path for path in (*key, *delta) if path[1:] and schema[str(path[0])].kind is ColumnKind.DOCUMENT)
    after = replace(
        schema,
        primary_key=schema.primary_key if step.primary_key is None else key,
        delta=schema.delta if step.delta is None else delta,
    )
    yield _Tag(after, textual, unproven)


def _paths(texts: tuple[str, ...], schema: Schema) -> tuple[Path, ...]:
    paths = tuple(dict.fromkeys(single_path(schema, text) for text in texts))
    for path in paths:
        if any(overlap(ciphertext.path, path[1:]) for ciphertext in schema[str(path[0])].encrypted):
            raise JobError(
                f"{field_name(path)!r} is encrypted, and its ciphertext differs in every run, so it cannot be a key "
                "or a delta. Tag another field, or leave this one in clear."
            )
    return paths


def _is_textual_delta(path: Path, schema: Schema) -> bool:
    """Whether only the rows can tell that the field is fit to be a delta."""
    column = schema[str(path[0])]
    found = pa.string() if column.kind is ColumnKind.DOCUMENT else types_at(column.type, path[1:])[0]
    if not deltas.may_hold_deltas(found):
        raise JobError(
            f"The delta field {field_name(path)!r} is a {found}, not a timestamp or an epoch long. {deltas.CURE}"
        )
    return len(path) > 1 or not deltas.is_ordered_type(found)


@dataclass(frozen=True)
class _Tag(PlannedStep):
    textual: tuple[Path, ...]
    unproven: tuple[Path, ...]
    """Paths into documents, which may be misspelt."""

    def convert(self, batch: pa.RecordBatch, tally: StepCounts) -> pa.RecordBatch:
        tally["rows"] += len(batch)
        for path in self.unproven:
            tally[f"found {path}"] += len(batch) - documents.pick(batch.column(path[0]), path[1:]).null_count
        for path in self.textual:
            texts = field_texts(self.schema, batch, path)
            found = deltas.read_deltas(texts)
            if found.invalid.any():
                raise BadValues(found.invalid, path, texts.filter(found.invalid), lambda _: deltas.NOT_A_DELTA)
            tally[f"numbers {path}"] += int(found.numbers.sum())
            tally[f"times {path}"] += int(found.times.sum())
        return batch

    def check(self, tally: StepCounts) -> None:
        for path in self.unproven:
            if tally["rows"] and not tally[f"found {path}"]:
                raise JobError(f"No row has the field {field_name(path)!r}. Check its spelling and letter case.")
        for path in self.textual:
            numbers, times = tally[f"numbers {path}"], tally[f"times {path}"]
            deltas.check_unmixed(field_name(path), has_numbers=numbers > 0, has_times=times > 0)
