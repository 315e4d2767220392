"""A source as a job sees it: with all its columns, renamed, tagged as protected, and cut to its window."""

from collections.abc import Collection, Iterator, Mapping, Set
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from airflow_provider_megadiff.errors import DataError, JobError, error_context, suggest
from airflow_provider_megadiff.runtime.batches import cut
from airflow_provider_megadiff.runtime.memory import check_row_costs
from airflow_provider_megadiff.runtime.splits import Split
from airflow_provider_megadiff.spec.source import Source
from airflow_provider_megadiff.stores.protection import UndeclaredPaths, tag_protected_fields
from airflow_provider_megadiff.stores.windows import find_rows_within
from airflow_provider_megadiff.values.arrays import Indices
from airflow_provider_megadiff.values.json.marks import unmark
from airflow_provider_megadiff.values.paths import Path
from airflow_provider_megadiff.values.schema import Column, ColumnKind, Schema, find_name
from airflow_provider_megadiff.values.sparse import PACKED, cut_for_unpacking, read_columns
from airflow_provider_megadiff.values.tables import batch_of

ROW_NUMBER = "\0row"
"""In staged rows, the column with each row's number in the source's split. Steps may have dropped or added rows."""


@dataclass(frozen=True)
class View:
    """The start of a row stream: reads splits with `rename`, `protect` and `window` applied. Sent to workers."""

    schema: Schema
    stored_names: tuple[str, ...]
    source: Source
    """Only the settings that all sources have."""
    drops_marks: bool = False
    """Whether the splits mark their bytes and sets, and the job has no use for that."""
    is_staged: bool = False
    """Whether the splits hold the output of a source's steps, with `ROW_NUMBER` and with side outputs between."""
    selected: frozenset[str] | None = None
    """The only columns that batches need. They also have the window's field."""

    @classmethod
    def of(cls, source: Source, stored: Schema, label: str, *, empty: bool = False) -> "View":
        """Apply a source's settings to its schema. An `empty` source of documents has no fields to check names in."""
        shared = Source(type=source.type, rename=source.rename, protect=source.protect, window=source.window)
        if empty and stored.discovered and not stored.columns:
            return cls(stored, (), Source(type=source.type))
        with error_context(label):
            schema = tag_protected_fields(_rename_columns(stored, source.rename), source)
            if source.window:
                schema.locate(source.window.field)
        return cls(schema, tuple(stored.names), shared)

    @classmethod
    def of_staged(cls, source: Source, schema: Schema) -> "View":
        """Make the view of rows to which the source's settings and steps have already been applied."""
        return cls(schema, tuple(schema.names), Source(type=source.type), is_staged=True)

    @property
    def undeclared_paths(self) -> "UndeclaredPaths":
        """The protected paths that only the rows can confirm."""
        return UndeclaredPaths.of(self.source, self.schema, self.stored_names)

    def select(self, names: Collection[str]) -> "View":
        """Return a view whose batches may leave out all other columns."""
        return replace(self, selected=frozenset(names))

    def read(self, split: Split, may_be_packed: Collection[str] = ()) -> Iterator[tuple[pa.RecordBatch, Indices]]:
        """Yield each batch, with the numbers that its rows have in the split.

        Args:
            split: A split of the source.
            may_be_packed: The columns that the caller reads through `values.sparse`. A batch may hold them packed,
                or lack them if they are null.
        """
        filled, passed = self._choose_columns(may_be_packed)
        first = 0
        for stored in cut(split.read()):
            if self.is_staged and ROW_NUMBER not in stored.schema.names:
                continue
            rows = stored[ROW_NUMBER].to_numpy() if self.is_staged else np.arange(first, first + stored.num_rows)
            first += stored.num_rows
            check_row_costs(stored, partial(_locate_row, split, rows))
            for some in cut_for_unpacking(stored.num_rows, len(filled.keys() - stored.schema.names)):
                batch, kept = self._apply_window(self._fill_columns(stored[some], filled, passed), rows[some], split)
                if batch.num_rows:
                    yield batch, kept

    def _choose_columns(self, may_be_packed: Collection[str]) -> tuple[dict[str, Column], set[str]]:
        """Return the columns that every batch is given, by their stored names, and the names of those it only keeps."""
        window = {self.schema.locate(self.source.window.field)[0].name} if self.source.window else set()
        chosen = {
            stored: column
            for stored, column in zip(self.stored_names, self.schema.columns, strict=True)
            if self.selected is None or column.name in self.selected or column.name in window
        }
        if self.drops_marks or PACKED in self.schema.names:
            return chosen, set()
        passed = {name for name, column in chosen.items() if name == column.name and name in may_be_packed} - window
        return {name: column for name, column in chosen.items() if name not in passed}, passed

    def _fill_columns(self, stored: pa.RecordBatch, filled: Mapping[str, Column], passed: Set[str]) -> pa.RecordBatch:
        found = read_columns(stored, {name: column.type for name, column in filled.items()})
        columns = {}
        for column, values in zip(filled.values(), found, strict=True):
            has_marks = self.drops_marks and column.kind is ColumnKind.DOCUMENT and values.null_count < len(values)
            columns[column.name] = unmark(values) if has_marks else values
        if passed:
            kept = [(index, name) for index, name in enumerate(stored.schema.names) if name in passed or name == PACKED]
            columns |= {name: stored.column(index) for index, name in kept}
        return batch_of(columns, stored.num_rows)

    def _apply_window(self, batch: pa.RecordBatch, rows: Indices, split: Split) -> tuple[pa.RecordBatch, Indices]:
        window = self.source.window
        if window is None:
            return batch, rows
        within, unreadable = find_rows_within(window, self.schema, batch)
        if unreadable.any():
            raise DataError(
                f"{split.location(int(rows[unreadable][0]))}: the window's field {window.field!r} is not a time. "
                "It must be a timestamp, a date, ISO 8601 text, or a number with the window's 'unit' set."
            )
        return batch.filter(within), rows[within]


def _locate_row(split: Split, rows: Indices, position: int) -> str:
    return split.location(int(rows[position]))


def _rename_columns(schema: Schema, rename: dict[str, str]) -> Schema:
    new_names = {}
    for old, new in rename.items():
        found = find_name(old, schema.names)
        if found is None:
            raise JobError(f"'rename' names {old!r}, but there is no such column. {suggest(old, schema.names)}")
        new_names[found] = new

    def rename_tags(paths: tuple[Path, ...]) -> tuple[Path, ...]:
        return tuple((new_names.get(str(first), first), *inner) for first, *inner in paths)

    columns = tuple(replace(column, name=new_names.get(column.name, column.name)) for column in schema.columns)
    if len({column.name for column in columns}) < len(columns):
        raise JobError("'rename' gives two columns the same name.")
    return replace(
        schema,
        columns=columns,
        primary_key=rename_tags(schema.primary_key),
        delta=rename_tags(schema.delta),
        table_key=tuple(new_names.get(name, name) for name in schema.table_key),
    )
