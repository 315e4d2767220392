"""The step `validate`. Rows that lack a required field are rejected first, and the other checks see what is left."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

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
from airflow_provider_megadiff.pipeline.java_regex import Expression
from airflow_provider_megadiff.pipeline.unique import UniqueKey
from airflow_provider_megadiff.spec.steps import Baseline, Rate, ValidateStep
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.fields import FieldRef, PathSearch, refuse_wildcard
from airflow_provider_megadiff.values.json import canonical, documents
from airflow_provider_megadiff.values.json.documents import JsonType, json_types
from airflow_provider_megadiff.values.paths import Path
from airflow_provider_megadiff.values.schema import ColumnKind, Schema, find_name, path_among
from airflow_provider_megadiff.values.types import is_list, types_at


def plan(step: ValidateStep, schema: Schema, context: Context) -> Iterator[PlannedStep]:
    """Plan the checks that must pass before the job commits."""
    if step.max_rows is not None and (step.min_rows or 0) > step.max_rows:
        raise JobError("'min_rows' is above 'max_rows', so no run could pass.")
    if step.required:
        yield _Required(schema, tuple(FieldRef.parse(schema, text) for text in step.required))
    yield _Counts(schema, step)
    if step.rate:
        yield _plan_rate(step.rate, schema, context)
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
                cause = "it is required, but is null or absent. Fix the row, or take the field out of 'required'."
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
            share = _format_percent(Fraction(rejected, read))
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


def _format_percent(share: Fraction) -> str:
    """Format a share, rounded down, so that one that falls short of a bound never seems to reach it."""
    return f"{share * 10**4 // 1 / 100:g}%"


def _plan_rate(rate: Rate, schema: Schema, context: Context) -> PlannedStep:
    base = sum(_count_baseline(baseline, context) for baseline in rate.against) if rate.against else 1
    only, *others = schema.columns or [None]
    items = only is not None and not others and (only.kind is ColumnKind.DOCUMENT or is_list(only.type))
    in_row = in_item = None
    if rate.field:
        path = path_among(rate.field, schema.names)
        refuse_wildcard(rate.field, path)
        if only and items and find_name(str(path[0]), schema.names) is None:
            if is_list(only.type) and not types_at(only.type.value_type, path):
                raise JobError(f"The items of {only.name!r} have no field {rate.field!r}.")
            in_item = path
        else:
            in_row = FieldRef.parse(schema, rate.field)
    return _Rate(schema, rate, base, items and in_row is None, in_row, in_item)


def _count_baseline(baseline: Baseline, context: Context) -> int:
    filters = {path: Expression.of(pattern) for path, pattern in baseline.filters.items()}
    total: StepCounts = Counter()
    for counts in context.scan(partial(_measure, baseline.field, filters), baseline.source):
        total.update(counts)
    return total["sum"] if total["given"] and total["given"] in (total["lists"], total["numbers"]) else total["rows"]


def _measure(field: str | None, filters: dict[str, Expression], schema: Schema, batch: pa.RecordBatch) -> StepCounts:
    for text, expression in filters.items():
        batch = batch.filter(expression.matches(canonical.content(FieldRef.parse(schema, text).read(batch))))
    counts = Counter(rows=len(batch))
    if field is not None:
        counted = FieldRef.parse(schema, field)
        texts = counted.read(batch)
        lists = json_types(texts) == JsonType.LIST
        digits = canonical.content(texts) if counted.column.kind is ColumnKind.UNTYPED else texts
        numbers = digits.filter(arrays.matching(digits, "0|-?[1-9][0-9]{0,18}")).cast(pa.decimal128(38))
        counts.update(given=len(texts) - texts.null_count, lists=int(lists.sum()), numbers=len(numbers))
        counts["sum"] = len(_list_items(texts.filter(lists))) + int(pc.sum(numbers).as_py() or 0)
    return counts


def _list_items(lists: pa.Array) -> pa.Array:
    return documents.split(lists, JsonType.LIST).values


@dataclass(frozen=True)
class _Rate(PlannedStep):
    rate: Rate
    base: int
    items: bool
    """Whether a list in the only column stands for its items."""
    in_row: FieldRef | None
    in_item: Path | None

    def convert(self, batch: pa.RecordBatch, counts: StepCounts) -> pa.RecordBatch:
        if self.in_row:
            self._count_filled(self.in_row.read_column(batch), self.in_row.inner, counts)
        elif not self.items:
            counts["count"] += len(batch)
        else:
            texts = FieldRef(self.schema.columns[0]).read(batch)
            lists = json_types(texts) == JsonType.LIST
            items = _list_items(texts.filter(lists))
            if self.in_item:
                self._count_filled(items, self.in_item, counts)
            else:
                counts["count"] += len(items) + int(np.sum(~lists))
        return batch

    @staticmethod
    def _count_filled(texts: pa.Array, path: Path, counts: StepCounts) -> None:
        """Count the values that are neither null nor blank, and note how far into the documents the path leads."""
        counts.update(PathSearch(path).count(texts))
        texts = documents.pick(texts, path)
        blank = arrays.to_flags(pc.equal(pc.utf8_trim_whitespace(canonical.content(texts)), ""))
        counts["count"] += int(np.sum((json_types(texts) > JsonType.NULL) & ~blank))

    def check(self, counts: StepCounts) -> None:
        path = self.in_row.inner if self.in_row else self.in_item or ()
        if PathSearch(path).find_missing(counts) is not None:
            raise JobError(
                f"Nothing has the rate's field {self.rate.field!r}. Fix its spelling and letter case. "
                "If it may be absent everywhere, declare it with a cast first."
            )
        count, at_least, below = counts["count"], self.rate.at_least, self.rate.below
        if not count and not self.base:
            return
        found = f"the count is {count:,} against {self.base:,}"
        found += f" ({_format_percent(Fraction(count, self.base))})" if self.base else ""
        if at_least is not None and count < Fraction(at_least) * self.base:
            raise ValidationFailedError(
                f"{found}, but the rate must be at least {_format_percent(Fraction(at_least))}."
            )
        if below is not None and count >= Fraction(below) * self.base:
            raise ValidationFailedError(f"{found}, but the rate must be below {_format_percent(Fraction(below))}.")
