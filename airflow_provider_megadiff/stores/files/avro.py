"""Avro files as a source. A large file is cut into ranges of bytes, and small files share a split."""

import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import chain, groupby, pairwise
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
from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.files import AvroSource
from airflow_provider_megadiff.stores.base import OpenSource, ScanRequest
from airflow_provider_megadiff.stores.dataset.source import datasets_or_files
from airflow_provider_megadiff.stores.partitions import Partitioning
from airflow_provider_megadiff.stores.typed_files import TypedFile, map_files, union_file_schemas
from airflow_provider_megadiff.values.schema import Schema


@dataclass(frozen=True)
class _File(TypedFile):
    header: Header
    record: Node

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        with self.path.open() as file:
            # For a store that tells no version: another file has another marker, so it would seem to have no blocks.
            if container.read_header(file) != self.header:
                raise TransientError(f"{self.path} was replaced while it was being read. Run the job again.")
            yield file

    def decode(self, blocks: Iterator[Block]) -> Batches:
        batches = decode_blocks(self.record, blocks)
        return map(self.header.calendar.to_gregorian, batches) if self.header.calendar else batches

    def rows_between(self, start: int, end: int) -> int:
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
        """Their numbers in the file. They are counted only when a message needs them."""
        first = self.file.rows_between(0, self.start)
        return range(first, first + self.file.rows_between(self.start, self.end))


@dataclass(frozen=True)
class _Split:
    schema: Schema
    ranges: Sequence[_Range]

    def read(self) -> Batches:
        alike = groupby(self.ranges, lambda own: (own.file.header.schema, own.file.header.calendar, own.file.partition))
        return coalesce(batch for _, ranges in alike for batch in self._decode(list(ranges)))

    def _decode(self, ranges: list[_Range]) -> Batches:
        """Small files are decoded together, so an error must be traced to its file afterwards."""
        first = ranges[0].file
        try:
            for batch in first.decode(chain.from_iterable(own.blocks() for own in ranges)):
                yield first.in_schema(batch, self.schema)
        except DataError:
            for own in ranges:
                with container.locate_errors(own.file.path):
                    deque(first.decode(own.blocks()), maxlen=0)
            raise

    def location(self, row: int) -> str:
        for own in self.ranges:
            if row < len(own.rows):
                break
            row -= len(own.rows)
        return f"{own.file.path}, record {own.rows.start + row + 1}"


def _record_and_columns(avro_schema: bytes) -> tuple[Node, Schema]:
    record = parse_row_schema(avro_schema)
    return record, replace(
        columns_of(record), primary_key=find_marked_paths(record, "pk"), delta=find_marked_paths(record, "delta")
    )


def _file(folders: Partitioning, parse: Callable[[bytes], tuple[Node, Schema]], path: FilePath) -> _File:
    with path.open() as file, container.locate_errors(path):
        header = container.read_header(file)
        record, schema = parse(header.schema)
    return _File(path, schema, folders.read(path), header, record)


def _ranges(file: _File) -> list[_Range]:
    cuts = range(SPLIT_BYTES, file.path.size or 0, SPLIT_BYTES)
    return [_Range(file, start, end) for start, end in pairwise([0, *cuts, sys.maxsize])]


def _size(own: _Range) -> int:
    return min(own.end, own.file.path.size or SPLIT_BYTES) - own.start


def open_source(source: AvroSource, resolve: Resolver, request: ScanRequest) -> AbstractContextManager[OpenSource]:
    place = locate(source.path, source.conn_id, resolve)
    if isinstance(found := datasets_or_files(place, source.extensions, source), OpenSource):
        return nullcontext(found)
    folders = Partitioning.find(found.root, found.files, enabled=source.hive_partitioning)
    files = map_files(partial(_file, folders, cache(_record_and_columns)), found.files)
    schema = union_file_schemas(files)
    splits = [_Split(schema, ranges) for ranges in group_into_splits(chain.from_iterable(map(_ranges, files)), _size)]
    return nullcontext(OpenSource(str(place), schema, splits).with_listing(found))
