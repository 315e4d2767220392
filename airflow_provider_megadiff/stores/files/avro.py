"""Plan Avro files as splits. A large file is cut into byte ranges, and small files share a split."""

import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import chain, groupby, pairwise
from operator import attrgetter
from typing import BinaryIO

from airflow_provider_megadiff.errors import DataError, TransientError
from airflow_provider_megadiff.formats.avro import container
from airflow_provider_megadiff.formats.avro.container import Block, Header
from airflow_provider_megadiff.formats.avro.decode import decode_blocks, parse_row_schema
from airflow_provider_megadiff.formats.avro.lumos import find_marked_paths
from airflow_provider_megadiff.formats.avro.nodes import Node, columns_of
from airflow_provider_megadiff.fs.byte_ranges import SPLIT_BYTES, group_into_splits
from airflow_provider_megadiff.fs.paths import FilePath, locate
from airflow_provider_megadiff.runtime.batches import Batches, coalesce
from airflow_provider_megadiff.runtime.splits import Split
from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.files import AvroSource
from airflow_provider_megadiff.stores.base import OpenSource, ScanRequest
from airflow_provider_megadiff.stores.dataset.source import datasets_or_files
from airflow_provider_megadiff.stores.partitions import Partitioning
from airflow_provider_megadiff.stores.typed_files import TypedFile, map_files, union_file_schemas
from airflow_provider_megadiff.values.json.unions import needs_marks, render_marked
from airflow_provider_megadiff.values.schema import Schema
from airflow_provider_megadiff.values.tables import plain_batch


@dataclass(frozen=True)
class _File(TypedFile):
    header: Header
    record: Node

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        with self.path.open() as file:
            # Some stores give no version. A new file has a new sync marker, so it would seem to have no blocks.
            if container.read_header(file) != self.header:
                raise TransientError(f"{self.path} was replaced while it was being read. Run the job again.")
            yield file

    def decode(self, blocks: Iterator[Block], *, mark_bytes: bool = False) -> Batches:
        batches = decode_blocks(self.record, blocks, mark_bytes=mark_bytes)
        return map(self.header.calendar.to_gregorian, batches) if self.header.calendar else batches

    def count_rows(self, start: int, end: int) -> int:
        with container.locate_errors(self.path), self.open() as file:
            return sum(block.rows for block in container.read_compressed_blocks(file, self.header, start, end))


@dataclass(frozen=True)
class _Range:
    file: _File
    start: int
    end: int

    def blocks(self) -> Iterator[Block]:
        with self.file.open() as file:
            yield from container.blocks(file, self.file.header, self.start, self.end)

    @cached_property
    def rows(self) -> range:
        """The numbers of the range's rows in the file. They are counted only when a message needs them."""
        first = self.file.count_rows(0, self.start)
        return range(first, first + self.file.count_rows(self.start, self.end))


@dataclass(frozen=True)
class _Split:
    schema: Schema
    ranges: Sequence[_Range]
    marked: bool = False

    def read(self) -> Batches:
        groups = groupby(self.ranges, attrgetter("file.header.schema", "file.header.calendar", "file.partition"))
        return coalesce(batch for _, ranges in groups for batch in self._decode(list(ranges)))

    def _decode(self, ranges: list[_Range]) -> Batches:
        """Decode several ranges together. On an error, decode them again one by one to find the file."""
        first = ranges[0].file
        try:
            blocks = chain.from_iterable(byte_range.blocks() for byte_range in ranges)
            for batch in first.decode(blocks, mark_bytes=self.marked):
                if self.marked:
                    render_documents = partial(render_marked, json_is_canonical=True)
                    yield first.widen(plain_batch(batch, first.schema, render_documents), self.schema)
                else:
                    yield first.in_schema(batch, self.schema)
        except DataError:
            for byte_range in ranges:
                with container.locate_errors(byte_range.file.path):
                    deque(first.decode(byte_range.blocks()), maxlen=0)
            raise

    def location(self, row: int) -> str:
        for byte_range in self.ranges:
            if row < len(byte_range.rows):
                break
            row -= len(byte_range.rows)
        return f"{byte_range.file.path}, record {byte_range.rows.start + row + 1}"


def _with_marks(split: Split) -> Split:
    return replace(split, marked=True) if isinstance(split, _Split) else split


def _parse_schema(avro_schema: bytes) -> tuple[Node, Schema]:
    record = parse_row_schema(avro_schema)
    key, delta = find_marked_paths(record, "pk"), find_marked_paths(record, "delta")
    return record, replace(columns_of(record), primary_key=key, delta=delta)


def _read_header(partitioning: Partitioning, parse: Callable[[bytes], tuple[Node, Schema]], path: FilePath) -> _File:
    with path.open() as file, container.locate_errors(path):
        header = container.read_header(file)
        record, schema = parse(header.schema)
    return _File(path, schema, partitioning.read(path), header, record)


def _cut_into_ranges(file: _File) -> list[_Range]:
    cuts = range(SPLIT_BYTES, file.path.size or 0, SPLIT_BYTES)
    return [_Range(file, start, end) for start, end in pairwise([0, *cuts, sys.maxsize])]


def _measure_range(byte_range: _Range) -> int:
    return min(byte_range.end, byte_range.file.path.size or SPLIT_BYTES) - byte_range.start


def open_source(source: AvroSource, resolve: Resolver, request: ScanRequest) -> AbstractContextManager[OpenSource]:
    """Read the header of each file, and plan the splits."""
    root = locate(source.path, source.conn_id, resolve)
    found = datasets_or_files(root, source.extensions, source, request)
    if isinstance(found, OpenSource):
        return nullcontext(found)
    partitioning = Partitioning.find(found, source)
    files = map_files(partial(_read_header, partitioning, cache(_parse_schema)), found.files)
    schema = union_file_schemas(files)
    splits = [
        _Split(schema, ranges)
        for ranges in group_into_splits(chain.from_iterable(map(_cut_into_ranges, files)), _measure_range)
    ]
    distinct_schemas = {id(file.schema): file.schema for file in files}.values()
    with_marks = _with_marks if any(map(needs_marks, distinct_schemas)) else None
    return nullcontext(OpenSource(str(root), schema, splits, with_marks=with_marks).with_listing(found))
