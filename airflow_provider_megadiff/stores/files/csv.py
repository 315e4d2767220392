"""Read CSV files as untyped columns. The first file gives the columns, and the others may have them in any order."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice

import pyarrow as pa

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.formats.csv.reader import Chunk, CsvOptions, read_chunks
from airflow_provider_megadiff.formats.csv.sniff import describe_guesses, sniff
from airflow_provider_megadiff.fs.byte_ranges import Piece, TextFile, TextSplit, as_text_files, choose_cuts, plan_pieces
from airflow_provider_megadiff.fs.listing import list_files
from airflow_provider_megadiff.fs.paths import locate
from airflow_provider_megadiff.runtime.batches import Batches
from airflow_provider_megadiff.runtime.skipped import note_skipped
from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.files import CsvSource, TextSource
from airflow_provider_megadiff.stores.base import OpenSource, ScanRequest
from airflow_provider_megadiff.stores.partitions import Partitioning
from airflow_provider_megadiff.values.arrays import Indices
from airflow_provider_megadiff.values.schema import Column, Schema

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _CsvFormat:
    source: CsvSource
    names: Sequence[str]
    """The columns that every file must have."""
    selected: Sequence[str]
    """The columns that the job needs."""
    partitioning: Partitioning

    def batches(self, piece: Piece) -> Batches:
        path = piece.file.path
        partition = self.partitioning.read(path)
        options, chunks = self._open(piece)
        if options and options.title_lines and not piece.index:
            note_skipped("title_line", options.title_lines)
            header = piece.location(options.title_lines)
            _log.warning("%s is read as the header, below a title. If it is not, set 'skip_rows'.", header)
        should_warn = self.source.empty_rows is None
        for chunk in chunks:
            columns = self.partitioning.add_columns(chunk.read_columns(), partition, path)
            note_skipped("only_separators", chunk.skipped_rows)
            if chunk.skipped_rows and should_warn:
                _log.warning("%s has rows of bare separators, which are skipped. To keep them, set 'empty_rows'.", path)
                should_warn = False
            yield pa.record_batch(columns).select(self.selected)

    def lines(self, piece: Piece) -> Iterator[Indices]:
        _, chunks = self._open(piece)
        return (chunk.find_lines() for chunk in chunks)

    def _open(self, piece: Piece) -> tuple[CsvOptions | None, Iterator[Chunk]]:
        options, cursor = sniff(self.source, piece.file, self.partitioning.names)
        if options is None:
            return None, iter(())
        different = {*options.cell_map.positions, *self.partitioning.names}.symmetric_difference(self.names)
        if different:
            raise DataError(
                f"{piece.file.path} and the source's first file differ in {len(different)} of their columns. "
                "List the 'columns' that all have, or name files of one kind with a glob."
            )
        return options, read_chunks(options, piece.cursor() if piece.index else cursor)


def _find_cuts(source: CsvSource, optional: Sequence[str], file: TextFile) -> Iterator[int]:
    """Find row boundaries in a local file.

    Only a pass from the start can tell a line end from one inside quotes. Over a network, that costs too much.
    """
    if file.path.is_local and (source.separator or "").isascii():
        options, cursor = sniff(source, file, optional)
        if options:
            yield from choose_cuts(cursor.offset for _ in options.dialect.read_chunks(cursor))


def _sniff_first_file(source: CsvSource, files: Sequence[TextFile], optional: Sequence[str]) -> CsvOptions | None:
    """Return the options of the first file that is not empty, after checking its first rows against them."""
    for file in files:
        options, cursor = sniff(source, file, optional)
        if options:
            # Only the rows below show that a header is really a title. Left unchecked, the job would report a
            # missing key or column instead.
            for chunk in islice(read_chunks(options, cursor), 1):
                chunk.read_columns()
            return options
    if source.header and not source.columns:
        raise DataError(f"{files[0].path} is empty: it has not even a header. If that is right, list the 'columns'.")
    return None


@contextmanager
def open_source(source: CsvSource, resolve: Resolver, request: ScanRequest) -> Iterator[OpenSource]:
    """List the files, find their columns, and plan their splits."""
    root = locate(source.path, source.conn_id, resolve)
    listing = request.listing or list_files(root, (*source.extensions, *TextSource.extensions), source.exclude)
    # Without a header, or with `positions`, `columns` only gives names and does not choose.
    chosen = source.columns if source.header and source.positions is None else None
    partitioning = Partitioning.find(listing, source, only=chosen)
    files = as_text_files(listing.files, source)
    options = _sniff_first_file(source, files, partitioning.names)
    in_files = source.columns or (options.cell_map.positions if options else ())
    names = list(dict.fromkeys([*in_files, *partitioning.names])) if options or source.columns else []
    columns = (Column.untyped(name, None if name in partitioning.names else source.decimal_mark) for name in names)
    schema = Schema(tuple(columns), discovered=not names)
    text_format = _CsvFormat(source, names, request.narrow(schema).names, partitioning)
    groups = plan_pieces(files, partial(_find_cuts, source, partitioning.names))
    splits = [TextSplit(text_format, pieces) for pieces in groups]
    detected = describe_guesses(options) if options else {}
    assumes_header = bool(names) and not source.model_fields_set & {"header", "columns"}
    yield OpenSource(str(root), schema, splits, detected=detected, assumes_header=assumes_header).with_listing(listing)
