"""Read text files as one column, `values`, with a row for each line. Blank lines count, and nothing is trimmed."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.fs.byte_ranges import Piece, TextSplit, as_text_files, find_cuts, plan_pieces
from airflow_provider_megadiff.fs.listing import list_files
from airflow_provider_megadiff.fs.paths import locate
from airflow_provider_megadiff.fs.text_blocks import line_ends
from airflow_provider_megadiff.runtime.batches import Batches
from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.files import TextSource
from airflow_provider_megadiff.stores.base import OpenSource, ScanRequest
from airflow_provider_megadiff.stores.partitions import Partitioning
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Indices
from airflow_provider_megadiff.values.schema import Column, Schema

_LINE = Column("values", pa.string(), nullable=False)


@dataclass(frozen=True)
class _LineFormat:
    partitioning: Partitioning

    def batches(self, piece: Piece) -> Batches:
        cursor, partition = piece.cursor(), self.partitioning.read(piece.file.path)
        if not piece.index:
            cursor.skip_byte_order_mark()
        while cursor.fill():
            size = cursor.whole_lines()
            if not size:
                cursor.grow("Check that this is a text file.")
                continue
            text = cursor.take(size)
            offsets = np.concatenate([[0], np.flatnonzero(line_ends(text)[:-1]) + 1, [size]])
            lines = arrays.from_bytes(np.frombuffer(text, np.uint8), offsets)
            columns = {_LINE.name: pc.ascii_rtrim(lines, "\r\n")}
            yield pa.record_batch(self.partitioning.add_columns(columns, partition, piece.file.path))

    def lines(self, piece: Piece) -> Iterator[Indices]:
        first = 0
        for batch in self.batches(piece):
            yield np.arange(first, first + batch.num_rows)
            first += batch.num_rows


@contextmanager
def open_source(source: TextSource, resolve: Resolver, request: ScanRequest) -> Iterator[OpenSource]:
    """List the files, and plan their splits."""
    root = locate(source.path, source.conn_id, resolve)
    listing = list_files(root, None, source.exclude)
    partitioning = Partitioning.find(listing, source)
    schema = Schema((_LINE, *(Column.untyped(name) for name in partitioning.names if name != _LINE.name)))
    groups = plan_pieces(as_text_files(listing.files, source), partial(find_cuts, re.compile(rb"\n")))
    splits = [TextSplit(_LineFormat(partitioning), pieces) for pieces in groups]
    yield OpenSource(str(root), schema, splits, text=source).with_listing(listing)
