"""Choose how many rows of a Parquet file to decode at a time.

Arrow decodes as many rows as it is asked for, whatever they take. The rows so far predict the next ones, unless their
size jumps. The footer shows where it can: a dictionary may repeat a long value, and a column may hold more bytes than
its rows so far account for.
"""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.parquet as pq

from airflow_provider_megadiff.runtime.batches import BATCH_ROWS
from airflow_provider_megadiff.values.nested import child_arrays
from airflow_provider_megadiff.values.sizes import VALUE_BYTES, measure_rows

OpenAsDictionary = Callable[[Sequence[int]], pq.ParquetReader]
"""Opens the file again, so that the leaf columns of these indexes are read as dictionaries."""

_FIRST_ROWS = 16
_MAX_GROWTH = 64
_MAX_PROBED_ROWS = 1024
_TOLERATED_BATCHES = 4
"""A read may give this many times the size that it aims for."""
_CAUTIOUS_BYTES = 2**16
"""While bytes are unaccounted for, a read takes the rows that would hold this many if they were spread evenly."""
_MIN_VALUE_BYTES = 4
_MANY_DISTINCT_BYTES = 2
"""A column stores this much for each value, outside its dictionary, only if it has tens of thousands of them."""


@dataclass
class _Group:
    """The rows of a row group that are still to be read."""

    rows: int
    row_bytes: float
    """The size of a row if its stored values are average, and those from dictionaries are their longest."""
    unread: Counter[str] = field(default_factory=Counter)
    """The bytes that are still to come, for each column that could overfill a batch by itself."""


class ReadSizer:
    """Gives the number of rows for each read of adjacent row groups."""

    def __init__(self, groups: Iterable[_Group], batch_bytes: int) -> None:
        self._groups = deque(groups)
        self._batch_bytes = batch_bytes

    @classmethod
    def plan(
        cls,
        file: pq.ParquetFile,
        numbers: Sequence[int],
        leaves: Sequence[int] | None,
        batch_bytes: int,
        reopen: OpenAsDictionary,
    ) -> "ReadSizer":
        """Plan to read these row groups and leaf columns. None stands for all the columns."""
        stored = [file.metadata.row_group(number) for number in numbers]
        paths = file.reader.column_paths
        # No value is longer than its row group, so small files without lists need no closer look.
        is_small = sum(group.total_byte_size * group.num_rows for group in stored) <= batch_bytes
        if is_small and all(len(path) == 1 for path in paths):
            return cls((_Group(group.num_rows, group.total_byte_size) for group in stored), batch_bytes)
        leaves = range(len(paths)) if leaves is None else leaves
        schema = read_stored_schema(file)
        names = {leaf: paths[leaf][0] for leaf in leaves if _varies_in_size(schema.column(leaf))}
        reader = reopen(list(names))
        groups = [_survey_group(reader, number, names, batch_bytes) for number in numbers]
        for group in groups:
            group.row_bytes += VALUE_BYTES * len(leaves)
        return cls(groups, batch_bytes)

    def estimate_groups(self) -> list[tuple[int, int]]:
        """Return about the most bytes that each unread row group takes once decoded, and its rows for one batch."""
        return [
            (int(group.rows * group.row_bytes), min(BATCH_ROWS, int(self._batch_bytes // max(group.row_bytes, 1)) + 1))
            for group in self._groups
        ]

    def count_first(self) -> int:
        """Count the rows for the first read."""
        is_small = sum(group.rows * group.row_bytes for group in self._groups) <= self._batch_bytes
        return self._limit(BATCH_ROWS if is_small else _FIRST_ROWS)

    def count_next(self, batch: pa.RecordBatch) -> int:
        """Take note of the batch that was just read, and count the rows for the next read."""
        read = batch.num_rows
        while self._groups and read >= self._groups[0].rows:
            read -= self._groups.popleft().rows
        row_bytes = batch.get_total_buffer_size() // batch.num_rows + 1
        rows = min(self._batch_bytes // row_bytes + 1, batch.num_rows * _MAX_GROWTH)
        if not self._groups:
            return 1
        group, unexplained = self._groups[0], 0
        group.rows -= read
        for name, values in zip(batch.schema.names, batch.columns, strict=True) if group.unread else ():
            if name in group.unread:
                size = values.nbytes / batch.num_rows
                group.unread[name] -= int(size * read)
                unexplained += max(0, int(group.unread[name] - size * group.rows))
        if unexplained > _TOLERATED_BATCHES * self._batch_bytes:
            rows = min(rows, max(_FIRST_ROWS, group.rows * _CAUTIOUS_BYTES // unexplained))
        return self._limit(rows)

    def _limit(self, wanted: int) -> int:
        """Keep a read to the rows that are sure to fit, and end it before a row group that needs watching."""
        wanted, rows, room = min(wanted, BATCH_ROWS), 0, float(_TOLERATED_BATCHES * self._batch_bytes)
        for group in self._groups:
            if rows and group.unread.total() > room:
                break
            taken = min(wanted - rows, group.rows, int(room // max(group.row_bytes, 1)))
            rows, room = rows + taken, room - taken * group.row_bytes
            if taken < group.rows:
                break
        return max(rows, 1)


def read_stored_schema(file: pq.ParquetFile) -> pq.ParquetSchema:
    """Do what `file.schema` does, without its reference cycle, which keeps the whole footer in memory."""
    return pq.ParquetSchema(file.metadata)


def list_chunks(reader: pq.ParquetReader, number: int, leaves: Sequence[int]) -> list[pq.ColumnChunkMetaData]:
    """Return the metadata of some leaf columns in a row group."""
    if leaves:
        # If the metadata is damaged, `group.column` aborts the process. A read of no rows raises an error first.
        next(reader.iter_batches(0, [number], leaves, use_threads=False), None)
    group = reader.metadata.row_group(number)
    return [group.column(leaf) for leaf in leaves]


def _varies_in_size(leaf: pq.ColumnSchema) -> bool:
    return bool(leaf.physical_type == "BYTE_ARRAY" or leaf.max_repetition_level)


def _survey_group(reader: pq.ParquetReader, number: int, names: Mapping[int, str], batch_bytes: int) -> _Group:
    """Survey some leaf columns of a row group. `names` gives the name of the column that each belongs to."""
    rows = reader.metadata.row_group(number).num_rows
    sizes: Counter[str] = Counter()
    repeated = 0
    for (leaf, name), chunk in zip(names.items(), list_chunks(reader, number, list(names)), strict=True):
        sizes[name] += max(chunk.total_uncompressed_size, chunk.num_values * _MIN_VALUE_BYTES)
        if chunk.physical_type == "BYTE_ARRAY" and _may_repeat_long_value(chunk, _TOLERATED_BATCHES * batch_bytes):
            repeated += chunk.num_values * _find_longest_entry(reader, number, leaf)
    large = Counter({name: size for name, size in sizes.items() if size > batch_bytes})
    return _Group(rows, (sizes.total() + repeated) / rows, large)


def _may_repeat_long_value(chunk: pq.ColumnChunkMetaData, tolerated: int) -> bool:
    """Tell whether a column's dictionary could give more than the tolerated bytes, and is worth reading in advance."""
    if not any("DICTIONARY" in encoding for encoding in chunk.encodings):
        return False
    if not chunk.dictionary_page_offset:  # some writers do not say where it ends
        return bool(chunk.total_uncompressed_size * chunk.num_values > tolerated)
    dictionary_bytes = chunk.data_page_offset - chunk.dictionary_page_offset
    other_bytes = chunk.total_compressed_size - dictionary_bytes
    if dictionary_bytes > other_bytes >= _MANY_DISTINCT_BYTES * chunk.num_values:
        return False  # it is full of short values, and to read it would take longer than to read the column
    return bool((chunk.total_uncompressed_size - other_bytes) * chunk.num_values > tolerated)


def _find_longest_entry(reader: pq.ParquetReader, group: int, leaf: int) -> int:
    """Return the length of the longest value in a column's dictionary, which Arrow loads with the first value."""
    rows = _FIRST_ROWS
    for batch in reader.iter_batches(rows, [group], [leaf], use_threads=False):
        values = batch.column(0)
        while values.type.num_fields:
            values = child_arrays(values)[0]
        entries = values.dictionary if isinstance(values, pa.DictionaryArray) else values.drop_null()
        if len(entries):
            return int(measure_rows([entries], len(entries)).max())
        rows = min(2 * rows, _MAX_PROBED_ROWS)
        reader.set_batch_size(rows)
    return 0
