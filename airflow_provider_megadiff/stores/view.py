"""A source as a job sees it: with all its columns, renamed, tagged as protected, and cut to its window."""

import json
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from airflow_provider_megadiff.errors import DataError, JobError, suggest
from airflow_provider_megadiff.runtime.splits import Split
from airflow_provider_megadiff.spec.source import Source
from airflow_provider_megadiff.stores.base import SET_PATHS
from airflow_provider_megadiff.stores.protection import UndeclaredPaths, protected
from airflow_provider_megadiff.stores.window import rows_within
from airflow_provider_megadiff.values.arrays import Indices
from airflow_provider_megadiff.values.json.documents import JsonType, json_types
from airflow_provider_megadiff.values.json.marks import unmark
from airflow_provider_megadiff.values.paths import Path, parse_path
from airflow_provider_megadiff.values.schema import Column, ColumnKind, Schema, find_name
from airflow_provider_megadiff.values.tables import batch_of, check_names
from airflow_provider_megadiff.values.union import column_or_nulls

ROW_NUMBER = "\0row"
"""In staged rows, the column with each row's number in the source's split. Steps may have dropped or added rows."""


@dataclass
class DocumentStats:
    """What a pass over documents found: their fields, and the JSON types and the sets in each."""

    rows: int = 0
    types: dict[str, set[JsonType]] = field(default_factory=dict)
    """By the store's name, for the document columns that some row has. An explicit null counts."""
    sets: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))

    @classmethod
    def merged(cls, surveys: Iterable["DocumentStats"]) -> "DocumentStats":
        total = cls()
        for survey in surveys:
            total.rows += survey.rows
            for name, types in survey.types.items():
                total.types.setdefault(name, set()).update(types)
            for name, paths in survey.sets.items():
                total.sets[name] |= paths
        return total

    def add(self, batch: pa.RecordBatch, schema: Schema, label: str) -> None:
        """Record what one more batch holds."""
        others = {column.name for column in schema.columns if column.kind is not ColumnKind.DOCUMENT}
        self.rows += batch.num_rows
        for column, texts in zip(batch.schema, batch.columns, strict=True):
            if column.name not in others:
                counts = np.bincount(json_types(texts))
                seen = {JsonType(code) for code in np.flatnonzero(counts).tolist() if code > JsonType.NULL}
                self.types.setdefault(column.name, set()).update(seen)
            if column.metadata and SET_PATHS in column.metadata:
                self.sets[column.name].update(json.loads(column.metadata[SET_PATHS]))
        check_names(list(self.types), label)

    def complete(self, schema: Schema, label: str) -> Schema:
        """The schema with the columns and sets that turned up."""
        known = set(schema.names)
        columns = [*schema.columns, *(Column.document(name) for name in self.types if name not in known)]
        check_names([column.name for column in columns], label)
        return replace(schema, columns=tuple(map(self._with_sets, columns)))

    def _with_sets(self, column: Column) -> Column:
        found = [parse_path(path) if path else () for path in sorted(self.sets.get(column.name, ()))]
        return replace(column, sets=tuple(dict.fromkeys([*column.sets, *found])))


def survey(schema: Schema, label: str, split: Split) -> Generator[pa.RecordBatch, None, DocumentStats]:
    """Pass a split's batches on, and note what they hold."""
    found = DocumentStats()
    for batch in split.read():
        found.add(batch, schema, label)
        yield batch
    return found


@dataclass(frozen=True)
class View:
    """Reads splits in the job's schema. Picklable."""

    schema: Schema
    stored_names: tuple[str, ...]
    source: Source
    """Only the settings that all sources have."""
    drops_marks: bool = False
    """Whether the splits mark their bytes and sets, and the job has no use for that."""
    is_staged: bool = False
    """Whether the splits hold the output of a source's steps, with `ROW_NUMBER` and with side outputs between."""

    @classmethod
    def of(cls, source: Source, stored: Schema, label: str, *, empty: bool = False) -> "View":
        """An `empty` source of documents has no fields, so the names in its settings cannot be checked."""
        shared = Source(type=source.type, rename=source.rename, protect=source.protect, window=source.window)
        if empty and stored.discovered and not stored.columns:
            return cls(stored, (), Source(type=source.type))
        try:
            schema = protected(_renamed(stored, source.rename), source)
            if source.window:
                schema.locate(source.window.field)
        except JobError as error:
            raise JobError(f"{label}: {error}") from None
        return cls(schema, tuple(stored.names), shared)

    @classmethod
    def of_staged(cls, source: Source, schema: Schema) -> "View":
        """Make the view of rows to which the source's settings and steps have already been applied."""
        return cls(schema, tuple(schema.names), Source(type=source.type), is_staged=True)

    @property
    def undeclared_paths(self) -> UndeclaredPaths:
        return UndeclaredPaths.of(self.source, self.schema, self.stored_names)

    def read(self, split: Split) -> Iterator[tuple[pa.RecordBatch, Indices]]:
        """Each batch, with the numbers that its rows have in the split."""
        first = 0
        for stored in split.read():
            if self.is_staged and ROW_NUMBER not in stored.schema.names:
                continue
            rows = stored[ROW_NUMBER].to_numpy() if self.is_staged else np.arange(first, first + stored.num_rows)
            first += stored.num_rows
            batch = self._complete(stored)
            if window := self.source.window:
                within, unreadable = rows_within(window, self.schema, batch)
                if unreadable.any():
                    raise DataError(
                        f"{split.location(int(rows[unreadable][0]))}: the window's field {window.field!r} is not "
                        "a time. It must be a timestamp, a date, ISO 8601 text, or a number with the window's "
                        "'unit' set."
                    )
                batch, rows = batch.filter(within), rows[within]
            if batch.num_rows:
                yield batch, rows

    def _complete(self, stored: pa.RecordBatch) -> pa.RecordBatch:
        columns = {
            column.name: column_or_nulls(stored, name, column.type)
            for column, name in zip(self.schema.columns, self.stored_names, strict=True)
        }
        if self.drops_marks:
            columns |= {
                own.name: unmark(columns[own.name]) for own in self.schema.columns if own.kind is ColumnKind.DOCUMENT
            }
        return batch_of(columns, stored.num_rows)


def _renamed(schema: Schema, rename: dict[str, str]) -> Schema:
    new_names = {}
    for old, new in rename.items():
        if (found := find_name(old, schema.names)) is None:
            raise JobError(f"'rename' names {old!r}, but there is no such column. {suggest(old, schema.names)}")
        new_names[found] = new

    def moved(paths: tuple[Path, ...]) -> tuple[Path, ...]:
        return tuple((new_names.get(str(first), first), *inner) for first, *inner in paths)

    columns = tuple(replace(column, name=new_names.get(column.name, column.name)) for column in schema.columns)
    if len({column.name for column in columns}) < len(columns):
        raise JobError("'rename' gives two columns the same name.")
    return replace(schema, columns=columns, primary_key=moved(schema.primary_key), delta=moved(schema.delta))
