"""Write rows as a table's Parquet files. No reader sees a file until a commit names it."""

import json
import os
import posixpath
import re
import uuid
import zlib
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.fs.paths import FilePath
from airflow_provider_megadiff.monitor import current_monitor
from airflow_provider_megadiff.runtime.splits import Split
from airflow_provider_megadiff.spec.source import Window
from airflow_provider_megadiff.stores.dataset.folder import folder_at
from airflow_provider_megadiff.stores.lakes.delta_sink.layout import Layout
from airflow_provider_megadiff.stores.partitions import NULL_FOLDER
from airflow_provider_megadiff.stores.sink import SinkWriter, TaskWriter
from airflow_provider_megadiff.stores.table_sink import check_in_window
from airflow_provider_megadiff.values.arrays import Indices
from airflow_provider_megadiff.values.exact_cast import is_fractional
from airflow_provider_megadiff.values.nested import to_plain
from airflow_provider_megadiff.values.parse import parse_scalars
from airflow_provider_megadiff.values.schema import Schema

FILE_BYTES = 64 * 2**20
"""How much of its rows a task holds before it writes them, however many partitions they are in."""

FILE_NAME = re.compile(r"part-(?P<load>[0-9a-f]{32})-[0-9a-f]{32}\.snappy\.parquet")

_GROUP_ROWS = 2**17
_MAX_FOLDER_NAME = 200  # file systems allow 255 bytes, and readers take the values from the log

PartitionValues = tuple[str | None, ...]


@dataclass(frozen=True)
class StagedFile:
    """The receipt for one file.

    Attributes:
        path: Where it is inside the table's folder.
        rows: How many rows it has.
        size: Its length in bytes.
        crc32: The checksum of those bytes.
        partition: The value of each partition column, as the log spells it.
        statistics: The JSON by which readers skip it.
    """

    path: str
    rows: int
    size: int
    crc32: int
    partition: PartitionValues
    statistics: str


@dataclass(frozen=True)
class FileWriter(SinkWriter[StagedFile]):
    """Converts a job's rows to a table's layout, and writes them into its folder.

    Attributes:
        root: The table's folder.
        load: What all the file names of this load have in them.
        schema: The columns of the job's rows.
        layout: The table's columns.
        window: The window that every row must lie in, if any.
        awaits_document_types: Whether the layout has new columns whose types are not known yet.
    """

    root: FilePath
    load: str
    schema: Schema
    layout: Layout
    window: Window | None
    awaits_document_types: bool

    @property
    def can_reject_rows(self) -> bool:
        return True

    @property
    def needs_document_types(self) -> bool:
        return self.awaits_document_types

    @property
    def fraction_columns(self) -> list[str]:
        stored = {column.name.lower() for column in self.layout.schema.columns if is_fractional(column.type)}
        return [name for name in self.schema.names if name.lower() in stored]

    def open(self, origin: Split | None = None) -> "FileTask":
        return FileTask(self)

    def check(self, batch: pa.RecordBatch) -> None:
        self.convert(batch)

    def convert(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        converted = self.layout.convert(self.schema, batch)
        if self.window:  # in the table's type, by which the next load of this window will look for the rows
            check_in_window(self.window, self.layout.schema, converted)
        return converted

    def read_back(self, receipts: Sequence[StagedFile], sent: Sequence[pa.RecordBatch]) -> Generator[pa.RecordBatch]:
        """Read the files, and undo their grouping by partition. Within a partition, rows kept their order."""
        if not receipts:
            return
        tables = list(map(self._read_file, receipts))
        rows = pa.concat_tables(tables)
        waiting = dict(_group_rows(pa.Table.from_batches(sent), self.layout.partition_by))
        positions = []
        for receipt, table in zip(receipts, tables, strict=True):
            own, waiting[receipt.partition] = np.split(waiting.get(receipt.partition, np.arange(0)), [len(table)])
            positions.append(own)
        order = np.argsort(np.concatenate(positions), kind="stable")
        yield from (rows.take(order) if self.layout.partition_by and len(order) == len(rows) else rows).to_batches()

    def _read_file(self, receipt: StagedFile) -> pa.Table:
        """Read a file as a reader of the table would: with partition values from the text that goes into the log."""
        data = (self.root / receipt.path).read_bytes()
        try:
            stored = pq.ParquetFile(pa.BufferReader(data)).read(use_threads=False)
            columns = {name: to_plain(stored[name].combine_chunks()) for name in stored.column_names}
            for name, text in zip(self.layout.partition_by, receipt.partition, strict=True):
                value = parse_scalars(pa.array([text], pa.string()), self.layout.schema[name].type)
                columns[name] = value.take(np.zeros(len(stored), np.int32))
            return pa.table({name: columns[name] for name in self.layout.schema.names})
        except (pa.ArrowException, OSError, KeyError):
            raise self.damaged_error() from None

    def damaged_error(self) -> DataError:
        """Build the error for a file that did not come back as it was written."""
        return DataError(
            f"{self.layout.label} failed verification: a new file is damaged. Nothing was published. "
            "Look for a faulty disk or proxy."
        )


class FileTask(TaskWriter[StagedFile]):
    """Holds rows until they fill a file, and then writes each of their partitions. So no file is ever left open."""

    def __init__(self, writer: FileWriter) -> None:
        self._writer = writer
        self._held: list[pa.RecordBatch] = []
        self._held_bytes = 0
        self._receipts: list[StagedFile] = []

    def write(self, batch: pa.RecordBatch) -> None:
        self._writer.layout.check_partitioning()  # a job that has no rows need not have the columns
        self.write_converted(self._writer.convert(batch))

    def write_converted(self, batch: pa.RecordBatch) -> None:
        """Write rows that already have the table's columns."""
        if batch.num_rows:
            self._held.append(batch)
            self._held_bytes += batch.nbytes
        if self._held_bytes >= FILE_BYTES:
            self._flush()

    def finish(self) -> list[StagedFile]:
        self._flush()
        return self._receipts

    def close(self) -> None:
        self._held, self._held_bytes = [], 0

    def _flush(self) -> None:
        if not self._held:
            return
        rows, partition_by = pa.Table.from_batches(self._held), self._writer.layout.partition_by
        self.close()
        stored = rows.drop_columns(list(partition_by)).combine_chunks()
        for partition, positions in _group_rows(rows, partition_by):
            current_monitor().check()
            self._receipts.append(self._write_file(partition, stored.take(positions) if partition_by else stored))

    def _write_file(self, partition: PartitionValues, rows: pa.Table) -> StagedFile:
        root, layout = self._writer.root, self._writer.layout
        buffer = pa.BufferOutputStream()
        pq.write_table(rows, buffer, row_group_size=_GROUP_ROWS, compression="snappy", store_schema=False)
        data = buffer.getvalue().to_pybytes()
        folder = "/".join(map(_name_folder, layout.partition_by, partition))
        name = f"part-{self._writer.load}-{uuid.uuid4().hex}.snappy.parquet"  # a task may run twice
        folder_at(root / folder).put(name, data)
        statistics = json.dumps(_compute_statistics(rows, layout.schema))
        return StagedFile(posixpath.join(folder, name), len(rows), len(data), zlib.crc32(data), partition, statistics)


def format_partition_value(value: object) -> str | None:
    """Spell a partition value as Delta's log does."""
    match value:
        case None:
            return None
        case bool():
            return str(value).lower()
        case Decimal():
            return f"{value:f}"
        case datetime():
            return value.isoformat("T" if value.tzinfo else " ", "microseconds").replace("+00:00", "Z")
    return str(value)


def list_all_files(root: FilePath) -> list[FilePath]:
    """List the files in a folder, at any depth."""
    with root.translate_errors("list"):
        return [root / posixpath.relpath(path, root.path) for path in root.fs.find(root.path)]


def remove_files(root: FilePath, files: Iterable[FilePath], load: str) -> None:
    """Remove those of some files that a load wrote, and any folder of the table that they leave empty."""
    own = [file for file in files if (found := FILE_NAME.fullmatch(file.name)) and found["load"] == load]
    folder_at(root).remove(own)
    for file in own if root.is_local else ():
        folder = file.path
        with suppress(OSError):
            while len(folder := os.path.dirname(folder)) >= len(root.path):
                os.rmdir(folder)


def _name_folder(column: str, value: str | None) -> str:
    return f"{quote(column, safe='')}={NULL_FOLDER if value is None else quote(value, safe='')}"[:_MAX_FOLDER_NAME]


def _group_rows(rows: pa.Table, partition_by: Sequence[str]) -> Iterator[tuple[PartitionValues, Indices]]:
    """Yield each partition with the positions of its rows, in order."""
    positions = np.arange(len(rows))
    if not partition_by:
        yield (), positions
        return
    keys = {str(index): rows[name] for index, name in enumerate(partition_by)}
    groups = pa.table(keys | {"row": positions}).group_by(list(keys), use_threads=False).aggregate([("row", "list")])
    for own, *values in zip(groups["row_list"], *(groups[key].to_pylist() for key in keys), strict=True):
        yield tuple(map(format_partition_value, values)), own.values.to_numpy()


def _compute_statistics(rows: pa.Table, schema: Schema) -> Mapping[str, object]:
    """Count the nulls of scalars, and bound integers and times. Nothing of a protected column goes into the log."""
    nulls, least, greatest = {}, {}, {}
    for column in map(schema.__getitem__, rows.column_names):
        values, own = rows[column.name], column.type
        if column.holds_secrets or pa.types.is_nested(own):
            continue
        nulls[column.name] = values.null_count
        if values.null_count < len(rows) and (pa.types.is_integer(own) or pa.types.is_temporal(own)):
            with suppress(OverflowError):  # a bound that lies past the year 9999
                least[column.name], greatest[column.name] = _format_bounds(**pc.min_max(values).as_py())
    return {"numRecords": len(rows), "nullCount": nulls, "minValues": least, "maxValues": greatest}


def _format_bounds(**bounds: Any) -> list[object]:
    """Spell a minimum and a maximum. The log holds milliseconds, so times are rounded outwards."""
    least, greatest = bounds["min"], bounds["max"]
    if isinstance(least, datetime):
        moments = (least, greatest + timedelta(microseconds=999))
        return [moment.isoformat("T", "milliseconds").replace("+00:00", "Z") for moment in moments]
    return [str(bound) if isinstance(bound, date) else bound for bound in (least, greatest)]
