"""The step `cleanse`: replace unwanted characters in names."""

import json
import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.pipeline.base import Context, Move, PlannedStep, StepCounts
from airflow_provider_megadiff.pipeline.java_regex import python_pattern
from airflow_provider_megadiff.pipeline.lineage import rearrange_schema
from airflow_provider_megadiff.spec.steps import CleanseStep
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.bad_rows import reject_rows
from airflow_provider_megadiff.values.json import canonical, marks, reference
from airflow_provider_megadiff.values.json.documents import JsonType, json_types, split
from airflow_provider_megadiff.values.json.from_arrow import column_texts
from airflow_provider_megadiff.values.parse.nested import from_texts
from airflow_provider_megadiff.values.paths import Path, Wildcard
from airflow_provider_megadiff.values.schema import Column, ColumnKind, Schema
from airflow_provider_megadiff.values.tables import batch_of
from airflow_provider_megadiff.values.types import children, map_children

_log = logging.getLogger(__name__)

_COLLISION = "two keys of one object would get the same name. Choose another 'replacement', or set 'nested: false'."


@dataclass(frozen=True)
class _Rule:
    pattern: re.Pattern[str]
    replacement: str

    def name(self, name: str) -> str:
        return self.pattern.sub(lambda _: self.replacement, name)

    def path(self, path: Path) -> Path:
        return tuple(self.name(step) if isinstance(step, str) else step for step in path)

    def type(self, data_type: pa.DataType) -> pa.DataType:
        if not pa.types.is_struct(data_type):
            return map_children(data_type, lambda _, inner: self.type(inner))
        fields = {self.name(str(name)): self.type(inner) for name, inner in children(data_type).items()}
        if len(fields) < data_type.num_fields:
            raise JobError(f"In the fields {', '.join(data_type.names)}, {_COLLISION}")
        return pa.struct(fields)

    def texts(self, texts: pa.Array) -> pa.Array:
        types = json_types(texts)
        return arrays.update_all(
            texts, [(types == kind, partial(self._containers, kind)) for kind in (JsonType.LIST, JsonType.MAP)]
        )

    def _containers(self, kind: JsonType, containers: pa.Array) -> pa.Array:
        before = split(containers, kind)
        members = before.with_values(self.texts(before.values))
        if members.keys is not None:
            keys = arrays.each(members.keys, lambda key: reference.string(self.name(json.loads(key))))
            if not keys.equals(members.keys):
                members = canonical.sort_by_key(replace(members, keys=keys))
        if members.values is before.values:
            return containers
        collided = np.diff(members.offsets) < np.diff(before.offsets)
        return arrays.put(members.join(), collided, pa.repeat(marks.REFUSED, int(collided.sum())))


def plan(step: CleanseStep, schema: Schema, context: Context) -> Iterator[PlannedStep]:
    """Plan the replacement of unwanted characters in names."""
    rule = _Rule(python_pattern(step.pattern), step.replacement)
    names = _make_distinct_names(schema.names, rule)
    columns = [
        c if c.name == name else replace(c, name=name, original_name=c.original_name or c.name)
        for c, name in zip(schema.columns, names, strict=True)
    ]
    moves = tuple(Move((old,), (new,)) for old, new in zip(schema.names, names, strict=True))
    after = rearrange_schema(schema, columns, moves)
    if step.nested:
        after = replace(
            after,
            columns=tuple(_cleanse_inside(column, rule) for column in after.columns),
            primary_key=tuple((path[0], *rule.path(path[1:])) for path in after.primary_key),
            delta=tuple((path[0], *rule.path(path[1:])) for path in after.delta),
        )
    yield _Cleanse(after, schema.columns, rule if step.nested else None, moves=moves, accepts_marks=True)


def _make_distinct_names(names: Sequence[str], rule: _Rule) -> list[str]:
    """Clean the names, and number those that would collide. The result does not depend on the columns' order."""
    found = {name: name for name in names if rule.name(name) == name}
    taken = set(found)
    for name in sorted(set(names) - taken):
        clean = rule.name(name)
        found[name] = next(new for n in count(1) if (new := clean if n == 1 else f"{clean}_{n}") not in taken)
        taken.add(found[name])
        if found[name] != clean:
            _log.warning("The column %r becomes %r, since another has the name %r.", name, found[name], clean)
    return [found[name] for name in names]


def _cleanse_inside(column: Column, rule: _Rule) -> Column:
    return replace(
        column,
        type=rule.type(column.type),
        sets=tuple(map(rule.path, column.sets)),
        encrypted=tuple(replace(tag, path=rule.path(tag.path)) for tag in column.encrypted),
    )


@dataclass(frozen=True)
class _Cleanse(PlannedStep):
    before: tuple[Column, ...]
    inside: _Rule | None

    def convert(self, batch: pa.RecordBatch, counts: StepCounts) -> pa.RecordBatch:
        columns = zip(self.before, self.schema.columns, batch.columns, strict=True)
        return batch_of({new.name: self._values(old, new, values) for old, new, values in columns}, len(batch))

    def _values(self, old: Column, new: Column, values: pa.Array) -> pa.Array:
        if self.inside is None or not (old.kind is ColumnKind.DOCUMENT or pa.types.is_nested(old.type)):
            return values
        before = column_texts(old, values)
        texts = self.inside.texts(before)
        if texts is before and old.type == new.type:
            return values
        wrong = arrays.to_flags(pc.match_substring(texts, marks.REFUSED))
        if not wrong.any() and old.kind is not ColumnKind.DOCUMENT:
            texts, wrong = from_texts(texts, new.type)
        reject_rows(wrong, old.name, _COLLISION)
        return texts

    def outputs_of(self, path: Path) -> list[Path]:
        paths = super().outputs_of(path)
        return [(found[0], *self.inside.path(found[1:])) for found in paths] if self.inside else paths

    def inputs_of(self, path: Path) -> list[Path]:
        if self.inside:  # a key that holds the replacement may have had any of several names
            mark = self.inside.replacement
            path = (path[0], *(Wildcard.KEY if isinstance(step, str) and mark in step else step for step in path[1:]))
        return super().inputs_of(path)
