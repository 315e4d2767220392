"""The step `python`: a function of the user's. docs/ingesting.md states what it gets and must give."""

import re
import traceback
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.errors import JobError, MegadiffError
from airflow_provider_megadiff.pipeline.base import Chunk, Context, Move, PlannedStep, QuotedRows, StepCounts, StepError
from airflow_provider_megadiff.pipeline.copies import is_copied
from airflow_provider_megadiff.pipeline.lineage import rearrange_schema
from airflow_provider_megadiff.redaction import mark_quotes
from airflow_provider_megadiff.spec.steps import PythonStep
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Indices
from airflow_provider_megadiff.values.bad_rows import BadRows
from airflow_provider_megadiff.values.fields import FieldRef
from airflow_provider_megadiff.values.json.from_arrow import column_texts
from airflow_provider_megadiff.values.paths import Path
from airflow_provider_megadiff.values.schema import Column, ColumnKind, Schema
from airflow_provider_megadiff.values.tables import batch_of, plain_batch, schema_of

_WORDS = re.compile(r"[^\W_]{2,}")


def plan(step: PythonStep, schema: Schema, context: Context) -> Iterator[PlannedStep]:
    """Plan a call of the user's function on each batch. A call on an empty batch gives the output's columns."""
    function = _Function(step.name, step.function, step.options, schema)
    try:
        empty, _ = function(batch_of({column.name: pa.nulls(0, column.type) for column in schema.columns}, 0))
    except StepError as error:
        raise JobError(f"{error} It was called with no rows, to learn its columns. {error.detail}") from None
    given = schema_of(empty.schema, f"The result of {step.name}")
    before = {column.name: column for column in schema.columns}
    columns = [_describe_column(column, before.get(column.name)) for column in given.columns]
    moves = [Move((name,), (name,)) for name in given.names if name in before]
    yield _Python(rearrange_schema(schema, columns, moves), function, given)


def _describe_column(given: Column, before: Column | None) -> Column:
    """Describe an output column. It keeps the tags of the input column of its name, unless its type changed."""
    if (
        before
        and before.type == given.type
        and (before.kind is ColumnKind.DOCUMENT) == (given.kind is ColumnKind.DOCUMENT)
    ):
        return replace(before, nullable=True)
    return replace(given, nullable=True)


@dataclass(frozen=True)
class _Function:
    """Calls the function. One that is given by its import path is imported where it runs, and so is never pickled."""

    name: str
    target: str | Callable[..., object]
    options: Mapping[str, Any] = field(repr=False)
    schema: Schema

    def __call__(self, batch: pa.RecordBatch) -> tuple[pa.RecordBatch, Indices | None]:
        function = self.target if callable(self.target) else self._import_function()
        try:
            result = function(batch_of(self.columns(batch), len(batch)), **self.options)
        except BadRows as bad:
            rejected = self._read_rejected_rows(bad.rows, len(batch))
            kind = QuotedRows if self._quotes_rows(bad.cause, batch.filter(rejected)) else BadRows
            raise kind(rejected, bad.field, bad.cause) from None
        except MegadiffError as error:
            mark_quotes(error, str(error))
            raise
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[:2][-1]
            location = f"{frame.filename}, line {frame.lineno}"
            raise StepError(f"{self.name} raised {type(error).__name__} ({location}).", str(error)) from None
        output, rows = result if isinstance(result, tuple) and len(result) == 2 else (result, None)
        if not isinstance(output, pa.RecordBatch):
            raise JobError(f"{self.name} gave a {type(output).__name__}. It must give a pyarrow.RecordBatch.")
        return output, self._read_input_rows(rows, len(batch), len(output))

    def columns(self, batch: pa.RecordBatch) -> dict[str, pa.Array]:
        """Return the columns as the function gets them, with documents as Arrow's JSON type."""
        pairs = zip(self.schema.columns, batch.columns, strict=True)
        return {
            c.name: pa.json_().wrap_array(values) if c.kind is ColumnKind.DOCUMENT else values for c, values in pairs
        }

    def _quotes_rows(self, cause: str, rows: pa.RecordBatch) -> bool:
        """Tell whether a text holds a word or a number from these rows."""
        words = "|".join(_WORDS.findall(cause))
        cells = (column_texts(column, values) for column, values in zip(self.schema.columns, rows.columns, strict=True))
        return bool(words) and any(
            pc.match_substring_regex(texts, rf"(^|[^\pL\pN])({words})($|[^\pL\pN])", ignore_case=True).true_count
            for texts in cells
        )

    def _import_function(self) -> Callable[..., object]:
        try:
            function: Callable[..., object] = resolve_name(self.name)
        except (ImportError, AttributeError, ValueError) as error:
            raise JobError(
                f"{self.name!r} cannot be imported: {error}. Write package.module:function, and put the package "
                "on PYTHONPATH wherever the job runs."
            ) from None
        return function

    def _read_rejected_rows(self, rows: object, count: int) -> arrays.Flags:
        flags = pa.array(rows)
        if flags.type != pa.bool_() or len(flags) != count or not flags.true_count:
            raise JobError(f"{self.name} raised BadRows, which needs a boolean for each row, and at least one true.")
        return arrays.to_flags(flags)

    def _read_input_rows(self, rows: object, count: int, given: int) -> Indices | None:
        """Return the input row of each output row, or None if the rows are unchanged."""
        if rows is None and given == count:
            return None
        chosen = pa.array([] if rows is None else rows)
        if chosen.type == pa.bool_() and len(chosen) == count:
            chosen = pa.array(np.flatnonzero(arrays.to_flags(chosen)))
        numbers = pa.types.is_integer(chosen.type) and not chosen.null_count
        if rows is not None and len(chosen) == given and (numbers or not given):
            indices: Indices = chosen.cast(pa.int64(), safe=False).to_numpy()
            if ((indices >= 0) & (indices < count)).all():
                return indices
        raise JobError(
            f"{self.name} gave {given:,} rows for {count:,}. To drop, repeat or reorder rows, it must give "
            "(batch, rows), where rows is the mask that it filtered by, or the input position of each output row."
        )


@dataclass(frozen=True)
class _Python(PlannedStep):
    function: _Function
    given: Schema
    fixed: frozenset[str] = frozenset()
    """The columns that the function may not change."""
    untagged: frozenset[str] = frozenset()
    """The columns that it may change, but not to a copy of a `watched` field."""
    watched: tuple[FieldRef, ...] = ()

    @property
    def opaque(self) -> bool:
        return True

    def with_fixed_columns(self, names: frozenset[str]) -> PlannedStep:
        return replace(self, fixed=names - set(self._list_new_columns()))

    def with_copy_check(self, protected: frozenset[Path], names: frozenset[str]) -> PlannedStep:
        seen = self.function.schema
        watched = tuple(FieldRef.at(seen, path) for path in sorted(protected, key=repr) if path[0] in seen.names)
        return replace(self, untagged=names - set(self._list_new_columns()), watched=watched)

    def apply(self, chunk: Chunk, counts: StepCounts) -> Chunk:
        output, rows = self.function(chunk.batch)
        found = schema_of(output.schema, f"The result of {self.function.name}")
        if [(c.name, c.type, c.kind) for c in found.columns] != [(c.name, c.type, c.kind) for c in self.given.columns]:
            raise JobError(
                f"{self.function.name} gave other columns or types for a batch with rows than for an empty one. "
                "State the type of each array that it makes, as in pa.array(values, pa.string())."
            )
        before = self.function.columns(chunk.batch)
        try:
            columns = {column.name: _to_plain(column, output, before) for column in self.given.columns}
        except MegadiffError as error:
            raise JobError(f"In the result of {self.function.name}, {error}.") from None
        chunk = chunk if rows is None else chunk.take(rows)
        for name in sorted(self.fixed):
            self._refuse_change(self.schema[name], chunk.batch[name], columns[name])
        for name in sorted(self.untagged):
            self._refuse_copy(self.schema[name], chunk.batch, columns[name])
        return replace(chunk, batch=batch_of(columns, len(output)))

    def _refuse_copy(self, column: Column, rows: pa.RecordBatch, values: pa.Array) -> None:
        if values.equals(rows[column.name]):
            return
        before, after = column_texts(column, rows[column.name]), column_texts(column, values)
        for watched in self.watched:
            if is_copied(watched, rows, before, after):
                raise JobError(
                    f"{self.function.name} copies the protected field {watched.name!r} into the column "
                    f"{column.name!r}, where it would be shown. Use a new column, or list this one in 'protect'."
                )

    def _refuse_change(self, column: Column, before: pa.Array, after: pa.Array) -> None:
        # Canonical text has the last word, since NaN does not equal itself.
        if not (before.equals(after) or column_texts(column, before).equals(column_texts(column, after))):
            raise JobError(
                f"{self.function.name} sees protected data and changes the column {column.name!r}, which the job "
                "would store in clear. Add the column to the 'fields' of the encrypt step, or to that step's 'clear'."
            )

    def outputs_of(self, path: Path) -> list[Path]:
        """Add every new column, since the function may have made it from any input."""
        if path[0] not in self.function.schema.names:
            return [path]
        return [path, *((name,) for name in self._list_new_columns())]

    def inputs_of(self, path: Path) -> list[Path]:
        return [(name,) for name in self.function.schema.names] if path[0] in self._list_new_columns() else [path]

    def _list_new_columns(self) -> list[str]:
        before = {(column.name, column.type) for column in self.function.schema.columns}
        return [column.name for column in self.schema.columns if (column.name, column.type) not in before]


def _to_plain(column: Column, output: pa.RecordBatch, before: Mapping[str, pa.Array]) -> pa.Array:
    """Bring an output column into its plain type. Unchanged documents are not made canonical again, as that is slow."""
    values = output.column(column.name)
    if isinstance(values.type, pa.JsonType) and column.name in before and values.equals(before[column.name]):
        return values.storage
    return plain_batch(output.select([column.name]), Schema((column,))).column(0)
