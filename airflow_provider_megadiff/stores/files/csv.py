"""CSV files as untyped columns. The first file gives the columns, and the others may have them in any order."""

import codecs
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.formats.csv.layout import STAND_IN, Layout, read_layout
from airflow_provider_megadiff.formats.csv.reader import Records
from airflow_provider_megadiff.fs.byte_ranges import Piece, TextFile, TextSplit, as_text_files, choose_cuts, plan_pieces
from airflow_provider_megadiff.fs.listing import list_files
from airflow_provider_megadiff.fs.paths import FilePath, locate
from airflow_provider_megadiff.fs.text_blocks import Cursor
from airflow_provider_megadiff.runtime.batches import Batches
from airflow_provider_megadiff.runtime.skipped import note_skipped
from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.files import CsvSource, TextSource
from airflow_provider_megadiff.stores.base import OpenSource, ScanRequest
from airflow_provider_megadiff.stores.partitions import Partitioning
from airflow_provider_megadiff.values.arrays import Indices
from airflow_provider_megadiff.values.schema import Column, Schema

_log = logging.getLogger(__name__)

_ROWS_TO_JUDGE = 1000


@dataclass(frozen=True)
class _Csv:
    source: CsvSource
    names: Sequence[str]
    folders: Partitioning

    def batches(self, piece: Piece) -> Batches:
        partition = self.folders.read(piece.file.path)
        for records in self._records(piece, warn=True):
            columns = self.folders.add_columns(records.columns(), partition, piece.file.path)
            yield pa.record_batch(columns).select(self.names)

    def lines(self, piece: Piece) -> Iterator[Indices]:
        return (records.lines() for records in self._records(piece))

    def _records(self, piece: Piece, *, warn: bool = False) -> Iterator[Records]:
        cursor, layout = _top(self.source, piece.file, self.folders.names)
        if layout is None:
            return
        if odd := {*layout.positions, *self.folders.names}.symmetric_difference(self.names):
            raise DataError(
                f"{piece.file.path} and the source's first file differ in {len(odd)} of their columns. "
                "List the 'columns' that all have, or name files of one kind with a glob."
            )
        if warn and layout.below_title and not piece.index:
            note_skipped("title_line", layout.below_title)
            place = piece.location(layout.below_title)
            _log.warning("%s is read as the header, below a title. If it is not, set 'skip_rows'.", place)
        skips = cache(partial(_skips_empty_rows, self.source, piece.file, self.folders.names, warn=warn))
        for line, text in layout.dialect.chunks(piece.cursor() if piece.index else cursor):
            yield Records(self.source, layout, text, line, piece.location, skips, counts_skipped=warn)


def _skips_empty_rows(source: CsvSource, file: TextFile, optional: Sequence[str], *, warn: bool = False) -> bool:
    """A row of bare separators may be one of nulls, unless it lacks the identifier that the table's rows have."""
    cursor, layout = _top(source, file, optional)
    if layout is None or not source.header:
        return False
    batches: list[pa.RecordBatch] = []
    for line, text in layout.dialect.chunks(cursor):
        batches.append(pa.record_batch(Records(source, layout, text, line, cursor.location, lambda: True).columns()))
        if sum(map(len, batches)) >= _ROWS_TO_JUDGE:
            break
    rows = pa.concat_batches(batches)[:_ROWS_TO_JUDGE]
    identified = any(0 < len(rows) == pc.count_distinct(column).as_py() for column in rows.columns)
    if identified and warn:
        _log.warning("%s has rows of bare separators, which are skipped. To keep them, set 'empty_rows'.", file.path)
    return identified


def _top(source: CsvSource, file: TextFile, optional: Sequence[str]) -> tuple[Cursor, Layout | None]:
    """The file's layout, and a cursor at its first row. The `optional` columns may come from folders instead."""
    piece = Piece(file)
    blocks = piece.blocks()
    if source.separator and not source.separator.isascii():
        blocks = _with_stand_in(blocks, source.separator, file.path)
    cursor = Cursor(blocks, piece.location)
    return cursor, read_layout(source, cursor, file.path.extension, optional)


def _with_stand_in(blocks: Iterator[bytes], separator: str, path: FilePath) -> Iterator[bytes]:
    for text in codecs.iterdecode(blocks, "utf-8", "surrogateescape"):
        if STAND_IN in text:
            raise DataError(f"{path} holds the character U+001F, which only an ASCII 'separator' allows.")
        yield text.replace(separator, STAND_IN).encode(errors="surrogateescape")


def _cuts(source: CsvSource, optional: Sequence[str], file: TextFile) -> Iterator[int]:
    """Only a pass from the start can tell a line end from one in quotes. Over a network, that costs too much."""
    if file.path.is_local and (source.separator or "").isascii():
        cursor, layout = _top(source, file, optional)
        if layout is not None:
            yield from choose_cuts(cursor.offset for _ in layout.dialect.chunks(cursor))


def _names(source: CsvSource, files: Sequence[TextFile], in_folders: Sequence[str]) -> Sequence[str]:
    for file in files:
        cursor, layout = _top(source, file, in_folders)
        if layout:
            # A title passes for a header until rows follow, and would be reported as a missing key or column.
            skips = cache(partial(_skips_empty_rows, source, file, in_folders))
            for line, text in islice(layout.dialect.chunks(cursor), 1):
                Records(source, layout, text, line, cursor.location, skips).columns()
            return list(dict.fromkeys([*(source.columns or layout.positions), *in_folders]))
    if source.header and not source.columns:
        raise DataError(f"{files[0].path} is empty: it has not even a header. If that is right, list the 'columns'.")
    return list(dict.fromkeys([*source.columns, *in_folders])) if source.columns else ()


@contextmanager
def open_source(source: CsvSource, resolve: Resolver, request: ScanRequest) -> Iterator[OpenSource]:
    place = locate(source.path, source.conn_id, resolve)
    listing = list_files(place, (*source.extensions, *TextSource.extensions), source.exclude)
    chosen = source.columns if source.header and source.positions is None else None  # else they only give names
    folders = Partitioning.find(listing.root, listing.files, enabled=source.hive_partitioning, only=chosen)
    files = as_text_files(listing.files, source)
    names = _names(source, files, folders.names)
    groups = plan_pieces(files, partial(_cuts, source, folders.names))
    columns = (Column.untyped(name, None if name in folders.names else source.decimal_mark) for name in names)
    schema = Schema(tuple(columns), discovered=not names)
    splits = [TextSplit(_Csv(source, names, folders), pieces) for pieces in groups]
    yield OpenSource(str(place), schema, splits).with_listing(listing)
