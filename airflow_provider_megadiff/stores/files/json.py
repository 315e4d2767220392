"""Read JSON files as a table of canonical text, with a column for each top-level field."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.formats.json import syntax
from airflow_provider_megadiff.formats.json.reader import Envelope, RowBatch, apply_locating_errors, scan
from airflow_provider_megadiff.fs.byte_ranges import (
    Piece,
    TextFile,
    TextSplit,
    as_text_files,
    choose_cuts,
    find_cuts,
    plan_pieces,
)
from airflow_provider_megadiff.fs.paths import locate
from airflow_provider_megadiff.fs.text_blocks import BLOCK_BYTES, Cursor
from airflow_provider_megadiff.runtime.batches import Batches
from airflow_provider_megadiff.runtime.memory import check_row_costs
from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.files import JsonSource
from airflow_provider_megadiff.stores.base import OpenSource, ScanRequest
from airflow_provider_megadiff.stores.dataset.source import datasets_or_files
from airflow_provider_megadiff.stores.partitions import Partitioning, check_agreement, folder_values, repeat_text
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Indices
from airflow_provider_megadiff.values.fields import has_wildcard
from airflow_provider_megadiff.values.json import canonical, documents
from airflow_provider_megadiff.values.paths import Path, parse_path
from airflow_provider_megadiff.values.schema import Column, ColumnKind, Schema
from airflow_provider_megadiff.values.sparse import list_names
from airflow_provider_megadiff.values.tables import batch_of, field_columns

_BATCH_ROWS = 32_768  # however short a row is, it takes room in every column
_ENOUGH_BYTES = 11 * 2**19
_ENOUGH_VALUES = 300_000
_BETWEEN_DOCUMENTS = re.compile(rb"\}\r?\n(?=\{)")


@dataclass(frozen=True)
class _JsonFormat:
    """Reads each row's text, its value for each envelope path, and the text of each of its partition folders."""

    data_path: Path
    envelope_paths: tuple[Path, ...]
    partitioning: Partitioning

    def batches(self, piece: Piece) -> Batches:
        # An envelope's values may come after its rows, so a second reader runs ahead for them.
        ahead = (found.text for found in self._scan(piece) if isinstance(found, Envelope))
        streamed, partition = None, self.partitioning.read(piece.file.path)
        for found in self._scan(piece):
            if isinstance(found, Envelope):
                streamed = None
                continue
            columns = [found.texts]
            if self.envelope_paths:
                envelopes, parents = found.envelopes, found.parents
                if envelopes is None:
                    streamed = next(ahead) if streamed is None else streamed
                    envelopes, parents = streamed, np.zeros(len(found.texts), np.int32)
                columns += [documents.pick(envelopes, path).take(parents) for path in self.envelope_paths]
            columns += [repeat_text(partition.get(name), len(found.texts)) for name in self.partitioning.names]
            yield pa.record_batch(columns, names=[""] * len(columns))

    def lines(self, piece: Piece) -> Iterator[Indices]:
        return (found.lines() for found in self._scan(piece) if isinstance(found, RowBatch))

    def _scan(self, piece: Piece) -> Iterator[RowBatch | Envelope]:
        blocks = piece.blocks()
        if piece.file.cuts and not self.data_path and _starts_a_list(_open_cursor(piece.file)):
            # The list is cut before commas, so brackets are added to make each piece a valid list.
            head = next(blocks, b"")
            blocks = chain([b"[" + head[1:] if piece.index else head], blocks, [b"]"] if piece.end else [])
        cursor = Cursor(blocks, piece.location)
        cursor.skip_byte_order_mark()
        yield from scan(cursor, self.data_path)

    def cuts(self, file: TextFile) -> Iterator[int]:
        cursor = None if self.data_path else _open_cursor(file)
        if cursor is None or not _starts_a_list(cursor):
            return find_cuts(_BETWEEN_DOCUMENTS, file)
        # Only a pass from the start can find the top-level commas. Over a network, that costs too much.
        return choose_cuts(_find_commas(cursor) if file.path.is_local else ())


def _open_cursor(file: TextFile) -> Cursor:
    cursor = Piece(file).cursor()
    cursor.skip_byte_order_mark()
    return cursor


def _starts_a_list(cursor: Cursor) -> bool:
    return cursor.text.lstrip(syntax.BLANK).startswith(b"[")


def _find_commas(cursor: Cursor) -> Iterator[int]:
    """Yield offsets of commas between the items of the top-level list, about a block apart."""
    cursor.take(cursor.text.index(b"[") + 1)
    size, closed = syntax.next_items(cursor)
    while not closed:
        offset = cursor.offset + size
        cursor.take(size + 1)
        size, closed = syntax.next_items(cursor)
        if cursor.text[:size].strip(syntax.BLANK):  # a cut must not hide a trailing comma
            yield offset


@dataclass(frozen=True)
class _Split:
    source: JsonSource
    label: str
    rows: TextSplit
    folder_columns: tuple[Column, ...] = ()

    def read(self) -> Batches:
        first = 0
        for batch in _join_blocks(self.rows.read()):
            for start in range(0, batch.num_rows, _BATCH_ROWS):
                yield self._split_fields(batch.slice(start, _BATCH_ROWS), first + start)
            first += batch.num_rows

    def location(self, row: int) -> str:
        return self.rows.location(row)

    def read_first_block(self) -> pa.RecordBatch | None:
        """Read the rows at the start, or return None if the split has none."""
        return next((self._split_fields(block[:_BATCH_ROWS], 0) for block in self.rows.read() if len(block)), None)

    def _split_fields(self, batch: pa.RecordBatch, first: int) -> pa.RecordBatch:
        check_row_costs(batch, lambda row: self.location(first + row))
        texts, *from_envelope = batch.columns[: 1 + len(self.source.envelope)]
        members = apply_locating_errors(canonical.fields, texts, lambda row: self.location(first + row))
        merged = {*self.source.envelope, *(column.name for column in self.folder_columns)}
        columns = field_columns(members, self.source.fields, self.label, unpacked=merged)
        for name, values in zip(self.source.envelope, map(documents.nulls_as_absent, from_envelope), strict=True):
            columns[name] = pc.coalesce(columns[name], values) if name in columns else values
        for column, folder_texts in zip(self.folder_columns, batch.columns[1 + len(from_envelope) :], strict=False):
            stored = columns.get(column.name, pa.nulls(batch.num_rows, pa.string()))
            columns[column.name] = _merge_folder(column, stored, folder_texts, lambda row: self.location(first + row))
        return batch_of(columns, batch.num_rows)


def _join_blocks(blocks: Batches) -> Batches:
    """Join blocks of rows, since their shapes are worked on once for each batch.

    That work takes memory by the number of values, which the commas tell well enough.
    """
    pending, size, values = [], 0, 0
    for block in blocks:
        data, _ = arrays.text_bytes(block[0])
        pending.append(block)
        size += block.nbytes
        values += block.num_rows + int(np.count_nonzero(data == documents.COMMA))
        if size >= _ENOUGH_BYTES or values >= _ENOUGH_VALUES:
            yield pa.concat_batches(pending)
            pending, size, values = [], 0, 0
    if pending:
        yield pa.concat_batches(pending)


def _merge_folder(column: Column, stored: pa.Array, texts: pa.Array, location: Callable[[int], str]) -> pa.Array:
    """Give each row its own value of a field, which must agree with its folder's, or else the folder's."""
    check_agreement(Column.document(column.name), stored, arrays.keep(texts, arrays.present(stored)), location)
    values = folder_values(texts)
    if column.kind is ColumnKind.DOCUMENT:
        return pc.coalesce(stored, canonical.quote(values))
    return pc.coalesce(values, canonical.content(stored))


def _plan_folder_columns(partitioning: Partitioning, splits: Sequence[_Split]) -> tuple[Column, ...]:
    """Plan the partition columns. One is untyped, unless the first rows hold it too: then it keeps its JSON type."""
    first = next(filter(None, map(_Split.read_first_block, splits)), None) if partitioning.names else None
    in_rows = list_names(first) if first else ()
    return tuple(Column.document(name) if name in in_rows else Column.untyped(name) for name in partitioning.names)


def _parse_single_path(text: str, setting: str) -> Path:
    path = parse_path(text)
    if has_wildcard(path):
        raise JobError(f"{setting!r} must lead to one value, but {text!r} has a '*'.")
    return path


def open_source(source: JsonSource, resolve: Resolver, request: ScanRequest) -> AbstractContextManager[OpenSource]:
    """List the files, and plan their splits. Without `fields`, the columns are discovered while reading."""
    data_path = _parse_single_path(source.data_field, "data_field") if source.data_field else ()
    envelope_paths = tuple(_parse_single_path(text, "envelope") for text in source.envelope.values())
    root = locate(source.path, source.conn_id, resolve)
    found = datasets_or_files(root, source.extensions, source, request)
    if isinstance(found, OpenSource):
        if source.fields or source.data_field:
            raise JobError(f"{root} is a dataset, whose manifest lists its columns. Drop 'fields' and 'data_field'.")
        return nullcontext(found)
    partitioning = Partitioning.find(found, source, only=source.fields)
    reader = _JsonFormat(data_path, envelope_paths, partitioning)
    groups = plan_pieces(as_text_files(found.files, source), reader.cuts)
    names = () if source.fields is None else dict.fromkeys([*source.fields, *source.envelope])
    splits = [_Split(source, str(root), TextSplit(reader, pieces, BLOCK_BYTES)) for pieces in groups]
    folder_columns = _plan_folder_columns(partitioning, splits)
    columns = {name: Column.document(name) for name in names} | {column.name: column for column in folder_columns}
    schema = Schema(tuple(columns.values()), discovered=source.fields is None)
    splits = [replace(split, folder_columns=folder_columns) for split in splits]
    return nullcontext(OpenSource(str(root), schema, splits).with_listing(found))
