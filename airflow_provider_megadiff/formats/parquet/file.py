"""Read one Parquet file: its footer, and then chosen row groups and columns, with the number of each row."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import BinaryIO, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.formats.julian import SPARK_VERSION, LegacyCalendar
from airflow_provider_megadiff.formats.pandas.metadata import PandasMetadata
from airflow_provider_megadiff.formats.parquet.column_groups import MIN_LEAVES, measure_single_pages, read_by_columns
from airflow_provider_megadiff.formats.parquet.int96 import (
    FieldNames,
    Int96Needs,
    combine_units,
    find_needs,
    int96_fields,
    merge_needs,
)
from airflow_provider_megadiff.formats.parquet.sizing import ReadSizer, list_chunks, read_stored_schema
from airflow_provider_megadiff.formats.parquet.variant import decode_variants
from airflow_provider_megadiff.fs.paths import FilePath
from airflow_provider_megadiff.fs.text_blocks import translate_decode_errors
from airflow_provider_megadiff.runtime.batches import BATCH_BYTES, bytes_per_batch
from airflow_provider_megadiff.spec.limits import MAX_DEPTH, MAX_RECORD_BYTES
from airflow_provider_megadiff.values.nested import empty_batch
from airflow_provider_megadiff.values.schema import Schema
from airflow_provider_megadiff.values.tables import schema_of
from airflow_provider_megadiff.values.types import walk

_SPARK_SCHEMA = b"org.apache.spark.sql.parquet.row.metadata"
_BUFFER_BYTES = 2**18
_TEXT_TYPE_IDS = frozenset(text.id for text in (pa.string(), pa.large_string(), pa.string_view()))
_SPARK_TIMES = Int96Needs(far_years=True)
"""Spark writes microseconds of any year, so its INT96 values need not be scanned."""


@dataclass(frozen=True)
class Decoder:
    """What the footer of one file says about its values. Sent to workers."""

    calendar: LegacyCalendar | None
    has_variants: bool
    pandas: PandasMetadata | None

    @classmethod
    def of(cls, footer: pq.FileMetaData, arrow: pa.Schema, schema_text: str, int96: frozenset[FieldNames]) -> Self:
        """Build the decoder for a file from its footer. The caller gives the schemas, which are slow to build."""
        metadata = footer.metadata or {}
        # Arrow shows the annotation of a group only in the schema's text. Spark 4.0 wrote none.
        has_variants = "(Variant(" in schema_text or b'"variant"' in metadata.get(_SPARK_SCHEMA, b"")
        return cls(LegacyCalendar.of(metadata, int96), has_variants, PandasMetadata.of(arrow, footer.num_rows))

    def decode(self, batch: pa.RecordBatch, first_row: int) -> pa.RecordBatch:
        """Decode a batch whose first row has this number in the file."""
        if self.calendar:
            batch = self.calendar.to_gregorian(batch)
        if self.has_variants:
            batch = decode_variants(batch)
        return self.pandas.restore(batch, first_row) if self.pandas else batch


class RowGroup(NamedTuple):
    """A row group that holds at least one row."""

    number: int
    first_row: int
    """The position of its first row in the file, counting from 0."""
    rows: int
    size: int
    """Its uncompressed size, counting at least one byte for each value."""


@dataclass(frozen=True)
class Footer:
    """What must be known about a file in order to plan how to read it."""

    path: FilePath
    decoder: Decoder
    arrow: pa.Schema
    """With INT96 timestamps in microseconds."""
    arrow_in_nanoseconds: pa.Schema
    int96: dict[FieldNames, Int96Needs]
    row_groups: list[RowGroup]


@dataclass(frozen=True, eq=False)
class ParquetReader:
    """Reads the rows of one file. Build it with `plan_readers`. It is small, and can be sent to workers."""

    path: FilePath
    schema: Schema
    """The columns that `read` gives."""
    decoder: Decoder
    int96: dict[FieldNames, Int96Needs]
    """For each INT96 field, what its values need in all the files that are read together."""
    int96_unit: str
    is_narrowed: bool = False

    def select(self, names: Collection[str]) -> Self:
        """Return a reader of only these columns, in the file's order. Names that the file lacks are ignored."""
        columns = tuple(column for column in self.schema.columns if column.name in names)
        if len(columns) == len(self.schema.columns):
            return self
        int96 = {field: needs for field, needs in self.int96.items() if field[0] in names}
        return replace(self, schema=replace(self.schema, columns=columns), int96=int96, is_narrowed=True)

    def read(self, groups: Sequence[RowGroup]) -> Iterator[tuple[int, pa.RecordBatch]]:
        """Yield batches of consecutive rows, each after the position of its first row in the file.

        The positions let a table format apply its deletes. `plain_batch` converts a batch to the types of `schema`.
        """
        start = 0
        for end, group in enumerate(groups, 1):
            if end == len(groups) or groups[end].first_row != group.first_row + group.rows:
                yield from self._read_adjacent(groups[start:end])
                start = end

    def _read_adjacent(self, groups: Sequence[RowGroup]) -> Iterator[tuple[int, pa.RecordBatch]]:
        numbers, budget = [group.number for group in groups], bytes_per_batch(max(1, len(self.schema.columns)))
        first_row = groups[0].first_row
        needs_nanoseconds = any(needs.nanoseconds or self.int96_unit == "ns" for needs in self.int96.values())
        with ExitStack() as stack:
            units = ("us", "ns") if needs_nanoseconds else ("us",)
            file = stack.enter_context(_open_bytes(self.path))
            opened = [_open_parquet(self.path, file, unit) for unit in units]
            readers = [parquet.reader for parquet in opened]
            leaves = self._find_leaves(readers[0].column_paths) if self.is_narrowed else None
            reopen = partial(_open_as_dictionary, file, opened[0].metadata)
            sizer = ReadSizer.plan(opened[0], numbers, leaves, budget, reopen)
            if (
                self.path.is_local
                and not needs_nanoseconds
                and _has_large_pages(file, opened[0], numbers, leaves, sizer)
            ):
                reads = _read_groups_whole(opened[0], numbers, leaves, sizer)
            else:
                reads = _read_few_rows(readers, numbers, leaves, sizer)
            for batch, *in_nanos in reads:
                _check_size(self.path, batch.get_total_buffer_size() // batch.num_rows)
                _check_text(batch)
                exact = combine_units(batch, in_nanos[0], self.int96, self.int96_unit) if in_nanos else batch
                yield first_row, self._decode(exact, first_row)
                first_row += batch.num_rows

    def _find_leaves(self, paths: Sequence[Sequence[str]]) -> list[int]:
        """Return the leaf columns to read. Arrow's own selection by name would take a dot in a name as nesting."""
        names = set(self.schema.names)
        leaves = [index for index, path in enumerate(paths) if path[0] in names]
        # With no stored column selected, the first one still gives the batches their length.
        return leaves or [index for index, path in enumerate(paths) if path[0] == paths[0][0]]

    def _decode(self, batch: pa.RecordBatch, first_row: int) -> pa.RecordBatch:
        try:
            batch = self.decoder.decode(batch, first_row)
        except DataError as error:
            raise DataError(f"{self.path}: {error}.") from None
        return batch.select(self.schema.names) if self.is_narrowed else batch


def _read_few_rows(
    readers: Sequence[pq.ParquetReader], numbers: list[int], leaves: list[int] | None, sizer: ReadSizer
) -> Iterator[tuple[pa.RecordBatch, ...]]:
    """Yield the same rows from each reader, as many at a time as the sizer says."""
    rows = sizer.count_first()
    streams = (reader.iter_batches(rows, numbers, leaves, use_threads=False) for reader in readers)
    for batches in zip(*streams, strict=True):
        rows = sizer.count_next(batches[0])
        for reader in readers:
            reader.set_batch_size(rows)
        yield batches


def _has_large_pages(
    file: BinaryIO, parquet: pq.ParquetFile, numbers: list[int], leaves: list[int] | None, sizer: ReadSizer
) -> bool:
    """Tell whether these row groups are wide, and each takes less memory decoded than the pages of its columns do."""
    chosen = leaves or range(parquet.metadata.num_columns)
    return len(chosen) >= MIN_LEAVES and all(
        BATCH_BYTES < size <= measure_single_pages(file, list_chunks(parquet.reader, number, chosen))
        for number, (size, _) in zip(numbers, sizer.estimate_groups(), strict=True)
    )


def _read_groups_whole(
    parquet: pq.ParquetFile, numbers: list[int], leaves: list[int] | None, sizer: ReadSizer
) -> Iterator[tuple[pa.RecordBatch, ...]]:
    for number, (_, rows) in zip(numbers, sizer.estimate_groups(), strict=True):
        for batch in read_by_columns(parquet.reader, number, leaves or range(parquet.metadata.num_columns), rows):
            yield (batch,)


def read_footer(path: FilePath) -> Footer:
    """Read a file's metadata. INT96 columns that Spark did not write are also scanned, to find a type that fits."""
    with _open(path, "us") as parquet:
        arrow = in_nanoseconds = parquet.schema_arrow
        stored = read_stored_schema(parquet)
        metadata, schema_text, int96 = parquet.metadata, str(stored), {}
        candidates = stored if "int96" in schema_text else ()  # much faster than looking at each column
        int96_columns = [column.path for column in candidates if column.physical_type == "INT96"]
        if int96_columns:
            with _open(path, "ns") as in_nanos:
                in_nanoseconds = in_nanos.schema_arrow
                int96 = dict.fromkeys(int96_fields(arrow, in_nanoseconds), _SPARK_TIMES)
                if SPARK_VERSION not in (metadata.metadata or {}):
                    streams = (file.iter_batches(columns=int96_columns) for file in (parquet, in_nanos))
                    int96 = merge_needs([dict.fromkeys(int96, Int96Needs()), *map(find_needs, *streams)])
        decoder = Decoder.of(metadata, arrow, schema_text, frozenset(int96))
    return Footer(path, decoder, arrow, in_nanoseconds, int96, list(_list_row_groups(path, metadata, len(arrow))))


def plan_readers(footers: Sequence[Footer], int96_unit: str = "us") -> list[ParquetReader]:
    """Build a reader for each of the files of one table, so that an INT96 field gets the same type in all of them."""
    needs = merge_needs(footer.int96 for footer in footers)
    schemas: dict[object, Schema] = {}  # most files have the same schema, which is then worked out only once
    readers = []
    for footer in footers:
        int96 = {names: needs[names] for names in footer.int96}
        key = footer.arrow.serialize().to_pybytes(), repr(footer.decoder), *int96
        if key not in schemas:
            schemas[key] = _build_schema(footer, int96, int96_unit)
        readers.append(ParquetReader(footer.path, schemas[key], footer.decoder, int96, int96_unit))
    return readers


def _list_row_groups(path: FilePath, metadata: pq.FileMetaData, columns: int) -> Iterator[RowGroup]:
    first_row = 0
    for number in range(metadata.num_row_groups):
        group = metadata.row_group(number)
        if group.num_rows:
            _check_size(path, group.total_byte_size // group.num_rows)
            yield RowGroup(number, first_row, group.num_rows, max(group.total_byte_size, group.num_rows * columns))
            first_row += group.num_rows


def _build_schema(footer: Footer, int96: dict[FieldNames, Int96Needs], int96_unit: str) -> Schema:
    if any(len(inner) >= MAX_DEPTH for field in footer.arrow for inner, _ in walk(field.type)):
        raise DataError(f"{footer.path} has a column that is nested deeper than the limit of {MAX_DEPTH} levels.")
    sample = empty_batch(footer.arrow)
    if int96:
        sample = combine_units(sample, empty_batch(footer.arrow_in_nanoseconds), int96, int96_unit)
    return schema_of(footer.decoder.decode(sample, 0).schema, str(footer.path))


@contextmanager
def _open(path: FilePath, int96_unit: str) -> Iterator[pq.ParquetFile]:
    with _open_bytes(path) as file:
        yield _open_parquet(path, file, int96_unit)


@contextmanager
def _open_bytes(path: FilePath) -> Iterator[BinaryIO]:
    # Arrow releases the GIL only when it reads through its own file class.
    with (
        path.translate_errors("read"),
        pa.OSFile(path.path) if path.is_local else path.open() as file,
        path.unchanged(file) if path.is_local else nullcontext(),
        translate_decode_errors(path, "Parquet"),
    ):
        yield file


def _open_parquet(path: FilePath, file: BinaryIO, int96_unit: str) -> pq.ParquetFile:
    try:
        return pq.ParquetFile(
            file,
            buffer_size=_BUFFER_BYTES,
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


def _open_as_dictionary(file: BinaryIO, footer: pq.FileMetaData, leaves: Sequence[int]) -> pq.ParquetReader:
    reader = pq.ParquetReader()
    reader.open(
        file, metadata=footer, read_dictionary=leaves, buffer_size=_BUFFER_BYTES, page_checksum_verification=True
    )
    return reader


def _check_text(batch: pa.RecordBatch) -> None:
    """Check that strings are valid UTF-8, which Arrow's reader does not do."""
    for index, data_type in enumerate(batch.schema.types):
        if data_type.id in _TEXT_TYPE_IDS or pa.types.is_nested(data_type):
            column = batch.column(index)
            if not (pa.types.is_string(data_type) and _is_ascii(column.buffers()[2] or b"")):
                column.validate(full=True)


def _is_ascii(data: pa.Buffer | bytes) -> bool:
    return bool(np.frombuffer(data, np.uint8).max(initial=0) < 128)


def _check_size(path: FilePath, row_bytes: int) -> None:
    if row_bytes > MAX_RECORD_BYTES:
        raise DataError(f"{path} has rows longer than the limit of {MAX_RECORD_BYTES // 2**20} MiB.")
