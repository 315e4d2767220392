"""Decode a wide row group a few columns at a time, where that takes less memory than a few rows at a time.

To give a few rows, Arrow holds the current page of every column, both as stored and decompressed. If each column is
one page, as DuckDB writes them, those pages are larger than the whole row group once it is decoded.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, groupby
from operator import attrgetter

import pyarrow as pa
import pyarrow.parquet as pq

from airflow_provider_megadiff.formats.avro.varint import decode_long

MIN_LEAVES = 64
_COLUMNS_AT_ONCE = 8
_HEADER_BYTES = 32


def measure_single_pages(file: pa.NativeFile, chunks: Sequence[pq.ColumnChunkMetaData]) -> int:
    """Return the bytes that Arrow would hold for these leaf columns if each has one page of data, and otherwise 0."""
    if not _has_one_page(file, max(chunks, key=attrgetter("total_uncompressed_size"))):
        return 0
    return sum(chunk.total_uncompressed_size + chunk.total_compressed_size for chunk in chunks)


def _has_one_page(file: pa.NativeFile, chunk: pq.ColumnChunkMetaData) -> bool:
    """Tell whether a column's first page of data is most of what follows its dictionary."""
    dictionary_bytes = chunk.data_page_offset - (chunk.dictionary_page_offset or chunk.data_page_offset)
    # The header starts with three integers, each after one byte of Thrift: the page's type and its two sizes.
    with suppress(OSError, ValueError, IndexError):  # Arrow reports a damaged page when it reads it
        header, position = file.read_at(_HEADER_BYTES, chunk.data_page_offset), 0
        for _ in range(3):
            stored_bytes, position = decode_long(header, position + 1)
        return bool(stored_bytes > 0.9 * (chunk.total_compressed_size - dictionary_bytes))
    return False


def read_by_columns(reader: pq.ParquetReader, group: int, leaves: Sequence[int], rows: int) -> Iterator[pa.RecordBatch]:
    """Decode a whole row group, and yield it in batches of this many rows. Each is let go once it is yielded."""
    paths = reader.column_paths
    columns = [list(own) for _, own in groupby(leaves, lambda leaf: paths[leaf][0])]
    decoded: list[deque[pa.RecordBatch]] = []
    for start in range(0, len(columns), _COLUMNS_AT_ONCE):
        some = list(chain.from_iterable(columns[start : start + _COLUMNS_AT_ONCE]))
        decoded.append(deque(reader.iter_batches(rows, [group], some, use_threads=False)))
    schemas = [batches[0].schema for batches in decoded if batches]
    schema = pa.schema(list(chain.from_iterable(schemas)), reader.schema_arrow.metadata)
    while any(decoded):
        if not all(decoded):
            raise pa.ArrowInvalid("the columns of a row group differ in length")
        yield pa.record_batch([array for batches in decoded for array in batches.popleft().columns], schema)
