"""Parquet files, in splits of whole row groups."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.formats.julian import SPARK_VERSION
from airflow_provider_megadiff.formats.parquet.decoder import Decoder
from airflow_provider_megadiff.formats.parquet.int96 import (
    FieldNames,
    Int96Needs,
    combine_units,
    find_needs,
    int96_fields,
    merge_needs,
)
from airflow_provider_megadiff.fs.byte_ranges import group_into_splits
from airflow_provider_megadiff.fs.paths import FilePath, locate
from airflow_provider_megadiff.fs.text_blocks import translate_decode_errors
from airflow_provider_megadiff.runtime.batches import BATCH_ROWS, Batches, bytes_per_batch, coalesce
from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.files import ParquetSource
from airflow_provider_megadiff.spec.limits import MAX_DEPTH, MAX_RECORD_BYTES
from airflow_provider_megadiff.stores.base import OpenSource, ScanRequest
from airflow_provider_megadiff.stores.dataset.source import datasets_or_files
from airflow_provider_megadiff.stores.partitions import Partitioning
from airflow_provider_megadiff.stores.typed_files import TypedFile, map_files, union_file_schemas
from airflow_provider_megadiff.values.nested import empty_batch
from airflow_provider_megadiff.values.schema import ColumnKind, Schema
from airflow_provider_megadiff.values.tables import schema_of
from airflow_provider_megadiff.values.types import walk

_FIRST_BATCH_ROWS = 16
_SPARK_TIMES = Int96Needs(far_years=True)
"""Spark keeps microseconds of any year, so its files need no survey."""


@dataclass(frozen=True)
class _Footer:
    path: FilePath
    decoder: Decoder
    arrow: pa.Schema
    """With INT96 times in microseconds."""
    arrow_in_nanoseconds: pa.Schema
    int96: dict[FieldNames, Int96Needs]
    groups: list[tuple[int, int]]
    """The rows and the bytes of each row group."""


@dataclass(frozen=True, eq=False)
class _File(TypedFile):
    decoder: Decoder
    int96: dict[FieldNames, Int96Needs]
    """For its INT96 fields, what their values need in all the source's files."""
    int96_unit: str

    @property
    def reads_nanoseconds(self) -> bool:
        return any(needs.nanoseconds or self.int96_unit == "ns" for needs in self.int96.values())


@dataclass(frozen=True)
class _RowGroup:
    file: _File
    index: int
    first_row: int
    rows: int
    size: int


@dataclass(frozen=True)
class _Split:
    schema: Schema
    groups: Sequence[_RowGroup]

    def read(self) -> Batches:
        by_file = [list(groups) for _, groups in groupby(self.groups, lambda group: group.file.path)]
        batches = ((groups[0].file, batch) for groups in by_file for batch in _read(groups[0].file, groups))
        arrow = self.schema.arrow
        typed = all(column.kind is ColumnKind.TYPED for column in self.schema.columns)
        return coalesce(
            # Most batches are right as they are, and with many small files it pays to notice.
            pa.record_batch(batch.columns, arrow)
            if typed and not file.partition and (batch.schema.names, batch.schema.types) == (arrow.names, arrow.types)
            else file.in_schema(batch, self.schema)
            for file, batch in batches
        )

    def location(self, row: int) -> str:
        for group in self.groups:
            if row < group.rows:
                break
            row -= group.rows
        return f"{group.file.path}, row {group.first_row + row + 1}"


@contextmanager
def _opened(path: FilePath, int96_unit: str) -> Iterator[pq.ParquetFile]:
    # Arrow reads a file of its own without the interpreter's lock.
    with (
        path.translate_errors("read"),
        pa.OSFile(path.path) if path.is_local else path.open() as file,
        path.unchanged(file) if path.is_local else nullcontext(),
        translate_decode_errors(path, "Parquet"),
    ):
        try:
            parquet = pq.ParquetFile(
                file,
                buffer_size=2**18,
                pre_buffer=not path.is_local,
                coerce_int96_timestamp_unit=int96_unit,
                page_checksum_verification=True,
            )
        except pa.ArrowInvalid as error:
            if "Map keys must be annotated as required" not in str(error):
                raise
            raise DataError(
                f"{path} has a map whose keys are declared optional, which Parquet does not allow. "
                "Compare a Spark DataFrame of the file, or write it again with a newer version of its writer."
            ) from None
        yield parquet


def _read(file: _File, groups: list[_RowGroup]) -> Batches:
    indices, budget = [group.index for group in groups], bytes_per_batch(len(file.schema.columns))
    # The footer cannot tell how large rows are once their dictionaries are undone, so each batch sizes the next.
    rows = min(max(_FIRST_BATCH_ROWS, budget // max(group.size for group in groups)), BATCH_ROWS)
    first_row = groups[0].first_row
    with ExitStack() as stack:
        units = ("us", "ns") if file.reads_nanoseconds else ("us",)
        readers = [stack.enter_context(_opened(file.path, unit)) for unit in units]
        for batch, *fine in zip(
            *(each.iter_batches(rows, indices, use_threads=False) for each in readers), strict=True
        ):
            row_bytes = batch.get_total_buffer_size() // batch.num_rows + 1
            _check_size(file.path, row_bytes)
            for parquet in readers:
                parquet.reader.set_batch_size(min(BATCH_ROWS, budget // row_bytes + 1, batch.num_rows * 64))
            for column in batch.columns:
                _check_text(column)
            exact = combine_units(batch, fine[0], file.int96, file.int96_unit) if fine else batch
            try:
                decoded = file.decoder.decode(exact, first_row)
            except DataError as error:
                raise DataError(f"{file.path}: {error}.") from None
            first_row += batch.num_rows
            yield decoded


def _check_text(column: pa.Array) -> None:
    """Arrow's reader takes it on trust that strings are UTF-8."""
    if column.type == pa.string() and np.frombuffer(column.buffers()[2] or b"", np.uint8).max(initial=0) < 128:
        return
    if column.type in (pa.string(), pa.large_string(), pa.string_view()) or pa.types.is_nested(column.type):
        column.validate(full=True)


def _check_size(path: FilePath, row_bytes: int) -> None:
    if row_bytes > MAX_RECORD_BYTES:
        raise DataError(f"{path} has rows longer than the limit of {MAX_RECORD_BYTES // 2**20} MiB.")


def _read_footer(path: FilePath) -> _Footer:
    with _opened(path, "us") as parquet:
        arrow = in_nanoseconds = parquet.schema_arrow
        metadata, int96 = parquet.metadata, {}
        if int96_columns := [column.path for column in parquet.schema if column.physical_type == "INT96"]:
            with _opened(path, "ns") as fine:
                in_nanoseconds = fine.schema_arrow
                int96 = dict.fromkeys(int96_fields(arrow, in_nanoseconds), _SPARK_TIMES)
                if SPARK_VERSION not in (metadata.metadata or {}):
                    readings = (each.iter_batches(columns=int96_columns) for each in (parquet, fine))
                    int96 = merge_needs([dict.fromkeys(int96, Int96Needs()), *map(find_needs, *readings)])
        decoder = Decoder.of(parquet, frozenset(int96))
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    sizes = [(group.num_rows, group.total_byte_size) for group in groups]
    return _Footer(path, decoder, arrow, in_nanoseconds, int96, sizes)


def _plan_files(folders: Partitioning, footers: Sequence[_Footer], int96_unit: str) -> Iterator[_File]:
    needs = merge_needs(footer.int96 for footer in footers)
    schemas: dict[object, Schema] = {}  # most files are alike, and each kind is worked out once
    for footer in footers:
        int96 = {names: needs[names] for names in footer.int96}
        kind = footer.arrow.serialize().to_pybytes(), repr(footer.decoder), *int96
        if kind not in schemas:
            schemas[kind] = _schema(footer, int96, int96_unit)
        yield _File(footer.path, schemas[kind], folders.read(footer.path), footer.decoder, int96, int96_unit)


def _schema(footer: _Footer, int96: dict[FieldNames, Int96Needs], int96_unit: str) -> Schema:
    if any(len(inner) >= MAX_DEPTH for field in footer.arrow for inner, _ in walk(field.type)):
        raise DataError(f"{footer.path} has a column that is nested deeper than the limit of {MAX_DEPTH} levels.")
    sample = empty_batch(footer.arrow)
    if int96:
        sample = combine_units(sample, empty_batch(footer.arrow_in_nanoseconds), int96, int96_unit)
    return schema_of(footer.decoder.decode(sample, 0).schema, str(footer.path))


def _row_groups(file: _File, footer: _Footer) -> Iterator[_RowGroup]:
    first_row = 0
    for index, (rows, size) in enumerate(footer.groups):
        if rows:
            _check_size(file.path, size // rows)
            yield _RowGroup(file, index, first_row, rows, max(size, rows * len(footer.arrow)))
            first_row += rows


def open_source(source: ParquetSource, resolve: Resolver, request: ScanRequest) -> AbstractContextManager[OpenSource]:
    place = locate(source.path, source.conn_id, resolve)
    if isinstance(found := datasets_or_files(place, source.extensions, source), OpenSource):
        return nullcontext(found)
    folders = Partitioning.find(found.root, found.files, enabled=source.hive_partitioning)
    footers = map_files(_read_footer, found.files)
    files = list(_plan_files(folders, footers, source.int96_unit))
    schema = union_file_schemas(files)
    groups = [group for file, footer in zip(files, footers, strict=True) for group in _row_groups(file, footer)]
    splits = [_Split(schema, some) for some in group_into_splits(groups, lambda group: group.size)]
    return nullcontext(OpenSource(str(place), schema, splits, sum(group.rows for group in groups)).with_listing(found))
