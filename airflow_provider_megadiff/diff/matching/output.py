"""Save the full difference as folders of Parquet parts."""

import re
import uuid
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

import pyarrow as pa

from airflow_provider_megadiff.diff.planning.plan import Plan
from airflow_provider_megadiff.fs.paths import FilePath
from airflow_provider_megadiff.spec.summary import SIDES, TABLES

CHANGES = pa.schema([(name, pa.string()) for name in ("key", "path", "left", "right", "reason", "pattern")])
FORMAT = {"megadiff.format": "2"}
"""Goes in the footer of each part. Format 1 had no such key, and held rows in their compared form."""
_PART = re.compile(r"part-[0-9a-f]{12}-[0-9a-f]{12}\.parquet")


def _random_id() -> str:
    return uuid.uuid4().hex[-12:]


def table_schemas(plan: Plan) -> dict[str, pa.Schema]:
    """Return the schema of each saved table, by name."""
    left, right = map(plan.saved_schema, SIDES)
    sides = [("left", pa.struct(left)), ("right", pa.struct(right))] if plan.columns else []
    return dict(zip(TABLES, (left, right, pa.schema([("key", pa.string()), *sides]), CHANGES), strict=True))


@dataclass(frozen=True)
class Output:
    """The folder where a run saves its difference. Sent to workers.

    A task may run twice, so each writer makes its own parts, and only the parts that are reported back are kept.
    """

    folder: FilePath
    schemas: dict[str, pa.Schema]
    run: str = field(default_factory=_random_id)

    @contextmanager
    def writer(self) -> Iterator["Writer"]:
        """Open a writer for one thread, and close its files on exit."""
        with ExitStack() as files:
            yield Writer(self, files)

    def finish(self, parts: Collection[str]) -> list[str]:
        """Delete every part but these, and return the names of the parts that remain.

        A table without rows gets one empty part, which carries its schema.
        """
        with self.writer() as writer:
            for table in self.schemas.keys() - {part.partition("/")[0] for part in parts}:
                schema = self.schemas[table]
                writer.write(table, pa.record_batch([pa.nulls(0, field.type) for field in schema], schema=schema))
        kept = {*parts, *writer.parts}
        for name, part in self._list_parts():
            if name not in kept:
                part.remove()
        return sorted(kept)

    def abandon(self) -> None:
        """Delete the parts that this run wrote."""
        for _, part in self._list_parts():
            if part.name.startswith(f"part-{self.run}-"):
                part.remove()

    def _list_parts(self) -> list[tuple[str, FilePath]]:
        listed = ((table, part) for table in TABLES for part in (self.folder / table).list())
        return [(f"{table}/{part.name}", part) for table, part in listed if _PART.fullmatch(part.name)]


class Writer:
    """Writes one part for each table. Not thread-safe."""

    def __init__(self, output: Output, files: ExitStack) -> None:
        self.parts: list[str] = []
        self._output, self._files = output, files
        self._open: dict[str, pa.parquet.ParquetWriter] = {}

    def write(self, table: str, batch: pa.RecordBatch) -> None:
        """Append a batch to a table's part, which is created on first use."""
        from pyarrow.parquet import ParquetWriter

        if table not in self._open:
            self.parts.append(f"{table}/part-{self._output.run}-{_random_id()}.parquet")
            file = self._files.enter_context((self._output.folder / self.parts[-1]).open("wb"))
            # Dictionaries and statistics would double the time where every row differs. Compression does their work.
            writer = ParquetWriter(
                file, batch.schema, use_dictionary=["path", "reason", "pattern"], write_statistics=False
            )
            writer.add_key_value_metadata(FORMAT)
            self._open[table] = self._files.enter_context(writer)
        self._open[table].write_batch(batch)
