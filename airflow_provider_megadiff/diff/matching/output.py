"""Save the whole difference: four tables, each a folder of Parquet parts that is written as a sink."""

import re
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from typing import Self

import pyarrow as pa

from airflow_provider_megadiff.diff.planning.plan import Plan
from airflow_provider_megadiff.errors import TransientError
from airflow_provider_megadiff.fs.paths import FilePath
from airflow_provider_megadiff.monitor import Monitor
from airflow_provider_megadiff.runtime.batches import bytes_per_batch
from airflow_provider_megadiff.runtime.splits import Split
from airflow_provider_megadiff.spec.summary import SIDES, TABLES
from airflow_provider_megadiff.stores.dataset.folder import folder_at, staged_name
from airflow_provider_megadiff.stores.sink import Draft, SinkWriter, TaskWriter, Transaction
from airflow_provider_megadiff.values.inference import InferredType
from airflow_provider_megadiff.values.nested import empty_batch
from airflow_provider_megadiff.values.schema import Schema

CHANGES = pa.schema([(name, pa.string()) for name in ("key", "path", "left", "right", "reason", "pattern")])
FORMAT = {"megadiff.format": "2"}
"""Goes in the footer of each part. Format 1 had no such key, and held rows in their compared form."""
_PART = re.compile(r"part-[0-9a-f]{12}-[0-9a-f]{12}\.parquet|_staged-[0-9a-f]{12}-[0-9a-f]{12}")
"""The name of a part, published or staged."""


def table_schemas(plan: Plan) -> dict[str, pa.Schema]:
    """Return the schema of each saved table, by name."""
    left, right = (plan.saved_schemas[side] for side in SIDES)
    sides = [("left", pa.struct(left)), ("right", pa.struct(right))] if plan.columns else []
    return dict(zip(TABLES, (left, right, pa.schema([("key", pa.string()), *sides]), CHANGES), strict=True))


def remove_parts(folder: FilePath) -> None:
    """Remove a saved difference from its folder. Any other file stays."""
    for table in TABLES:
        files = (folder / table).list()
        parts = [file for file in files if _PART.fullmatch(file.name)]
        for part in [folder / table] if len(parts) == len(files) else parts:
            part.remove()


@dataclass(frozen=True, order=True)
class SavedPart:
    """The receipt for one file of a table."""

    table: str
    name: str
    rows: int


class SavedDifference:
    """The transactions on the four tables. Leaving its `with` block without a commit aborts them.

    Attributes:
        output: What workers write with.
    """

    def __init__(self, folder: FilePath, schemas: Mapping[str, pa.Schema]) -> None:
        """Begin to replace the tables in a folder. A table that has no schema is emptied."""
        self._schemas = schemas
        self._tables = {table: _TableTransaction(folder, table) for table in TABLES}
        self._cleanup = ExitStack()
        self.output = Output({table: self._tables[table].prepare() for table in TABLES})

    def __enter__(self) -> Self:
        for transaction in self._tables.values():
            self._cleanup.enter_context(transaction)
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def commit(self, parts: Iterable[SavedPart]) -> list[SavedPart]:
        """Publish these parts, and an empty one for each table without rows, to carry its schema. Return them all."""
        parts = list(parts)
        for table in self._schemas.keys() - {part.table for part in parts}:
            parts += self.output.writers[table].write([empty_batch(self._schemas[table])])
        for table, transaction in self._tables.items():
            transaction.commit(Draft(self.output.writers[table], [part for part in parts if part.table == table]))
        return sorted(parts)


@dataclass(frozen=True)
class Output:
    """The writers of the four tables. Sent to workers."""

    writers: Mapping[str, SinkWriter[SavedPart]]

    @contextmanager
    def writer(self) -> Iterator["Writer"]:
        """Start one attempt at a task."""
        with ExitStack() as cleanup:
            yield Writer({table: cleanup.enter_context(closing(own.open())) for table, own in self.writers.items()})


@dataclass(frozen=True)
class Writer:
    """Stages one thread's rows of all the tables."""

    tasks: Mapping[str, TaskWriter[SavedPart]]

    def write(self, table: str, batch: pa.RecordBatch) -> None:
        """Add rows to a table."""
        self.tasks[table].write(batch)

    def finish(self) -> list[SavedPart]:
        """End the files, and return their receipts."""
        return [part for task in self.tasks.values() for part in task.finish()]


class _TableTransaction(Transaction[SavedPart]):
    """Replaces the parts of one table. It has no manifest: `summary.json`, written last, marks a whole result."""

    def __init__(self, folder: FilePath, table: str) -> None:
        self.label = str(folder / table)
        self._table = table
        self._folder = folder_at(folder / table)
        self._id = _make_id()
        self._committed = False

    def prepare(
        self, schema: Schema | None = None, document_types: Mapping[str, InferredType] | None = None
    ) -> SinkWriter[SavedPart]:
        """Make the writer. It needs no schema, since each part takes that of its batches, with their metadata."""
        return _TableWriter(self._folder.path, self._table, self._id)

    def commit(self, draft: Draft[SavedPart], monitor: Monitor | None = None) -> None:
        if monitor:
            monitor.check()
        names = {part.name for part in draft.receipts}
        if not self._folder.publish(names):
            raise TransientError(
                f"Another comparison wrote to {self.label} at the same time. Give each one its own 'out'."
            )
        self._folder.remove(file for file in self._list_parts() if file.name not in names)
        self._committed = True

    def abort(self) -> None:
        if not self._committed:
            self._folder.remove(file for file in self._list_parts() if self._id in file.name)

    def _list_parts(self) -> list[FilePath]:
        return [self._folder.path / name for name in self._folder.path.list_names() if _PART.fullmatch(name)]


@dataclass(frozen=True)
class _TableWriter(SinkWriter[SavedPart]):
    folder: FilePath
    table: str
    transaction_id: str

    def open(self, origin: Split | None = None) -> TaskWriter[SavedPart]:
        return _PartFile(self.folder, self.table, f"part-{self.transaction_id}-{_make_id()}.parquet")


class _PartFile(TaskWriter[SavedPart]):
    """One staged Parquet file, which is created by the first row group."""

    def __init__(self, folder: FilePath, table: str, name: str) -> None:
        self._folder = folder
        self._table = table
        self._name = name
        self._rows = 0
        self._parquet: pa.parquet.ParquetWriter | None = None
        self._cleanup = ExitStack()
        self._pending: list[pa.RecordBatch] = []
        self._pending_bytes = 0

    def write(self, batch: pa.RecordBatch) -> None:
        # Each column of a row group has a fixed cost, in time and in the footer. So small batches share a group.
        self._pending.append(batch)
        self._pending_bytes += batch.get_total_buffer_size()
        columns = sum(max(data_type.num_fields, 1) for data_type in batch.schema.types)
        if self._pending_bytes >= bytes_per_batch(columns) // 2:
            self._write_group()

    def _write_group(self) -> None:
        from pyarrow.parquet import ParquetWriter

        rows, self._pending, self._pending_bytes = pa.Table.from_batches(self._pending), [], 0
        if self._parquet is None:
            file = self._cleanup.enter_context((self._folder / staged_name(self._name)).open("wb"))
            # Dictionaries and statistics would double the time where every row differs. Compression does their work.
            self._parquet = self._cleanup.enter_context(
                ParquetWriter(file, rows.schema, use_dictionary=["path", "reason", "pattern"], write_statistics=False)
            )
            self._parquet.add_key_value_metadata(FORMAT)
        with self._folder.translate_errors("write"):
            self._parquet.write_table(rows)
        self._rows += rows.num_rows

    def finish(self) -> list[SavedPart]:
        if self._pending:
            self._write_group()
        self.close()
        return [] if self._parquet is None else [SavedPart(self._table, self._name, self._rows)]

    def close(self) -> None:
        self._cleanup.close()


def _make_id() -> str:
    return uuid.uuid4().hex[-12:]
