"""A source as a job sees it: with all its columns, renamed, tagged as protected, and cut to its window."""

import json
from collections import Counter, defaultdict
from collections.abc import Generator, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from decimal import ROUND_FLOOR, Context, Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.errors import DataError, JobError, suggest
from airflow_provider_megadiff.runtime.skipped import note_skipped
from airflow_provider_megadiff.runtime.splits import Split
from airflow_provider_megadiff.spec.source import Source, Window
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.aliases import add_renamed, follow
from airflow_provider_megadiff.values.arrays import Flags, Indices
from airflow_provider_megadiff.values.fields import FieldRef, PathSearch, has_wildcard
from airflow_provider_megadiff.values.json import canonical
from airflow_provider_megadiff.values.json.documents import JsonType, json_types
from airflow_provider_megadiff.values.json.marks import SET_PATHS, unmark
from airflow_provider_megadiff.values.parse import TextReader
from airflow_provider_megadiff.values.parse.epochs import read_epoch
from airflow_provider_megadiff.values.paths import Path, format_path, parse_path
from airflow_provider_megadiff.values.schema import Column, ColumnKind, Schema, find_name, path_among
from airflow_provider_megadiff.values.tables import batch_of, check_names
from airflow_provider_megadiff.values.time import iso
from airflow_provider_megadiff.values.time.reference import ExactTime, TimeKind, parse_exact_time
from airflow_provider_megadiff.values.type_names import NamedType
from airflow_provider_megadiff.values.types import is_number, types_at
from airflow_provider_megadiff.values.union import column_or_nulls

_INSTANT = pa.timestamp("us", "UTC")
_MAX_MICROSECONDS = 2**62
_MAX_EPOCH = Decimal(10**30)

ROW_NUMBER = "\0row"
"""In staged rows, the column with each row's number in the source's split. Steps may have dropped or added rows."""


@dataclass
class DocumentStats:
    """What a pass over documents found: their fields, and the JSON types and the sets in each."""

    rows: int = 0
    types: dict[str, set[JsonType]] = field(default_factory=dict)
    """By column name, for the document columns that some row has. An explicit null counts."""
    sets: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))

    @classmethod
    def combine(cls, parts: Iterable["DocumentStats"]) -> "DocumentStats":
        """Add up the statistics of several splits."""
        total = cls()
        for part in parts:
            total.rows += part.rows
            for name, types in part.types.items():
                total.types.setdefault(name, set()).update(types)
            for name, paths in part.sets.items():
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
        """Add to a schema the columns and sets that were found."""
        known = set(schema.names)
        columns = [*schema.columns, *(Column.document(name) for name in self.types if name not in known)]
        check_names([column.name for column in columns], label)
        return replace(schema, columns=tuple(map(self._with_sets, columns)))

    def _with_sets(self, column: Column) -> Column:
        found = [parse_path(path) if path else () for path in sorted(self.sets.get(column.name, ()))]
        return replace(column, sets=tuple(dict.fromkeys([*column.sets, *found])))


def survey(schema: Schema, label: str, split: Split) -> Generator[pa.RecordBatch, None, DocumentStats]:
    """Yield a split's batches unchanged, and return what their documents hold."""
    found = DocumentStats()
    for batch in split.read():
        found.add(batch, schema, label)
        yield batch
    return found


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

    @classmethod
    def of(cls, source: Source, stored: Schema, label: str, *, empty: bool = False) -> "View":
        """Apply a source's settings to its schema. An `empty` source of documents has no fields to check names in."""
        shared = Source(type=source.type, rename=source.rename, protect=source.protect, window=source.window)
        if empty and stored.discovered and not stored.columns:
            return cls(stored, (), Source(type=source.type))
        try:
            schema = _tag_protected(_rename_columns(stored, source.rename), source)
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
    def undeclared_paths(self) -> "UndeclaredPaths":
        """The protected paths that only the rows can confirm."""
        return UndeclaredPaths.of(self.source, self.schema, self.stored_names)

    def read(self, split: Split) -> Iterator[tuple[pa.RecordBatch, Indices]]:
        """Yield each batch, with the numbers that its rows have in the split."""
        first = 0
        for stored in split.read():
            if self.is_staged and ROW_NUMBER not in stored.schema.names:
                continue
            rows = stored[ROW_NUMBER].to_numpy() if self.is_staged else np.arange(first, first + stored.num_rows)
            first += stored.num_rows
            batch = self._fill_columns(stored)
            window = self.source.window
            if window:
                within, unreadable = find_rows_within(window, self.schema, batch)
                if unreadable.any():
                    raise DataError(
                        f"{split.location(int(rows[unreadable][0]))}: the window's field {window.field!r} is not "
                        "a time. It must be a timestamp, a date, ISO 8601 text, or a number with the window's "
                        "'unit' set."
                    )
                batch, rows = batch.filter(within), rows[within]
            if batch.num_rows:
                yield batch, rows

    def _fill_columns(self, stored: pa.RecordBatch) -> pa.RecordBatch:
        columns = {
            column.name: column_or_nulls(stored, name, column.type)
            for column, name in zip(self.schema.columns, self.stored_names, strict=True)
        }
        if self.drops_marks:
            columns |= {
                own.name: unmark(columns[own.name]) for own in self.schema.columns if own.kind is ColumnKind.DOCUMENT
            }
        return batch_of(columns, stored.num_rows)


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


def _locate_protected(schema: Schema, source: Source) -> Iterator[tuple[Column, Path]]:
    """Yield the column and inner path of each field in `protect`. `schema` has the names after `rename`."""
    for text in source.protect:
        first, *inner = path_among(text, [*schema.names, *source.rename])
        # The old name of a column protects it too, since missing it would leak its values.
        names = {find_name(name, schema.names) for name in (str(first), source.rename.get(str(first), str(first)))}
        for name in filter(None, names) if any(names) else [str(first)]:
            column = schema[name]
            if column.type != pa.string() and not types_at(column.type, tuple(inner)):
                raise JobError(f"'protect' names {text!r}, but the column {column.name!r} has no such path.")
            yield column, tuple(inner)


def _tag_protected(schema: Schema, source: Source) -> Schema:
    """Tag the fields that the source protects, and the columns that are other spellings of them."""
    paths = [(column.name, *path) for column, path in _locate_protected(schema, source)]
    paths += [(column.name, *path) for column in schema.columns for path in column.protected]
    paths = add_renamed(paths, source.rename.items())

    def tag(column: Column) -> Column:
        rests = (rest for path in paths for rest in follow(path, column.name))
        found = (rest.path for rest in rests if not rest.mid_name or pa.types.is_struct(column.type))
        return replace(column, protected=tuple(dict.fromkeys([*column.protected, *found])))

    return replace(schema, columns=tuple(map(tag, schema.columns))) if paths else schema


@dataclass(frozen=True)
class UndeclaredPaths:
    """Protected paths inside documents or JSON text, where only the rows can show that a name is misspelled."""

    paths: Sequence[FieldRef]
    stored_names: Mapping[str, str]

    @classmethod
    def of(cls, source: Source, schema: Schema, stored_names: Sequence[str]) -> "UndeclaredPaths":
        """Find the source's protected paths that the schema cannot confirm."""
        paths = [FieldRef(c, path) for c, path in _locate_protected(schema, source) if path and c.type == pa.string()]
        return cls(paths, dict(zip(schema.names, stored_names, strict=True)))

    def follow(self, split: Split) -> Counter[Hashable]:
        """Search a split for the paths, and stop as soon as all are found."""
        counts: Counter[Hashable] = Counter()
        searches = [PathSearch(own.inner, own.column.name) for own in self.paths]
        for batch in split.read():
            for own, search in zip(self.paths, searches, strict=True):
                name = self.stored_names[own.column.name]
                if name in batch.schema.names:
                    is_document = own.column.kind is ColumnKind.DOCUMENT
                    counts.update(search.count(batch[name] if is_document else canonical.read_json(batch[name])))
            if all(search.is_found(counts) for search in searches):
                break
        return counts

    def check(self, splits: Sequence[Counter[Hashable]], label: str) -> None:
        """Refuse a path with a name that no row has, given what `follow` counted in each split."""
        counts: Counter[Hashable] = sum(splits, Counter())
        for own in self.paths:
            depth = PathSearch(own.inner, own.column.name).find_missing(counts)
            if depth is not None and isinstance(own.inner[depth], str):
                raise JobError(
                    f"{label}: 'protect' names {format_path(own.path)!r}, but no row has {own.inner[depth]!r} there. "
                    f"Write it exactly, letter case too, or protect {format_path(own.path[: depth + 1])!r}."
                )


def microseconds(moment: datetime) -> int:
    """Count the microseconds from 1970 to a time."""
    return (moment - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(microseconds=1)


def find_rows_within(window: Window, schema: Schema, batch: pa.RecordBatch) -> tuple[Flags, Flags]:
    """Flag the rows in the window, and those whose field is not a time. A null is in no window, and is skipped."""
    time_field = FieldRef(*schema.locate(window.field))
    column = time_field.column
    if has_wildcard(time_field.inner):
        raise JobError(f"The window's field {window.field!r} must be one value, without '*'.")
    if is_number(column.type) and window.unit is None:
        raise JobError(f"The window's field {window.field!r} is a number. Set the window's 'unit': s, ms, us or ns.")
    values = batch.column(column.name)
    if iso.time_kind(column.type) is TimeKind.INSTANT and column.type.unit == "us":
        ticks = values.view(pa.int64())
    else:
        values = time_field.read(batch)
        ticks = _read_instants(values, window, TextReader(window.timezone, column.notation.decimal_mark))
    note_skipped("null_window_field", values.null_count)
    inside = pc.and_(pc.greater_equal(ticks, microseconds(window.start)), pc.less(ticks, microseconds(window.end)))
    return arrays.to_flags(inside), arrays.present(values) & ~arrays.present(ticks)


def _read_instants(texts: pa.Array, window: Window, reader: TextReader) -> pa.Array:
    """Read canonical text as microseconds, rounded down. Bounds are whole microseconds, so no value crosses one."""
    if window.unit:
        return _read_epochs(texts, window.unit, reader)
    strings = canonical.content(texts)
    ticks = reader.read(strings, NamedType.of(_INSTANT)).view(pa.int64())
    rest = arrays.present(strings) & ~arrays.present(ticks)
    finer = reader.time_texts(strings.filter(rest), TimeKind.INSTANT)
    return arrays.put(
        ticks, rest, arrays.each(finer, lambda text: _to_microseconds(parse_exact_time(text), reader.zone), pa.int64())
    )


def _to_microseconds(moment: ExactTime | None, zone: str) -> int | None:
    if moment is None or moment.kind is TimeKind.TIME:
        return None
    # A local time that the clocks skip must still fall in read_exactly one window: that of the gap's far side.
    instant = moment.to(TimeKind.INSTANT, zone) or ExactTime(moment.kind, moment.seconds + 3600).to(
        TimeKind.INSTANT, zone
    )
    if instant is None:
        return None
    return max(
        -_MAX_MICROSECONDS, min(_MAX_MICROSECONDS, instant.seconds * 10**6 + int(moment.fraction[:6].ljust(6, "0")))
    )


def _read_epochs(texts: pa.Array, unit: str, reader: TextReader) -> pa.Array:
    numbers = arrays.update(
        texts, json_types(texts) != JsonType.NUMBER, lambda strings: reader.number_texts(canonical.content(strings))
    )
    shift = 6 - iso.UNIT_DIGITS[unit]
    whole = arrays.matching(numbers, rf"-?[1-9][0-9]{{0,{min(17 - shift, 18)}}}") & (shift >= 0)
    counts = arrays.select(numbers, whole).cast(pa.int64()).to_numpy() * np.int64(10 ** max(shift, 0))

    def read_exactly(number: str) -> int | None:
        value = Decimal(number)
        if value.is_nan():
            return None
        # Counts that lie beyond every window, or within a tick of 1970, need not be exact.
        clamped = max(-_MAX_EPOCH, min(value, _MAX_EPOCH)).quantize(Decimal("1e-9"), ROUND_FLOOR, Context(prec=50))
        return _to_microseconds(read_epoch(unit, f"{clamped:f}"), "UTC")

    rest = arrays.each(numbers.filter(~whole), read_exactly, pa.int64())
    return arrays.put(arrays.spread(pa.array(counts), whole), ~whole, rest)


def epoch_bounds(window: Window, unit: str) -> tuple[int, int]:
    """Return the whole counts of a unit since 1970 that enclose the window, for a store that filters its read."""
    per_second = 10 ** iso.UNIT_DIGITS[unit]
    return microseconds(window.start) * per_second // 10**6, -(-microseconds(window.end) * per_second // 10**6)
