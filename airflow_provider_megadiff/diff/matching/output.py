"""The whole difference, as folders of Parquet parts."""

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
"""In the footer of each part. Format 1 had no such key, and held rows as they were compared."""
_PART = re.compile(r"part-[0-9a-f]{12}-[0-9a-f]{12}\.parquet")


def _unique() -> str:
    return uuid.uuid4().hex[-12:]


def table_schemas(plan: Plan) -> dict[str, pa.Schema]:
    left, right = map(plan.saved_schema, SIDES)
    sides = [("left", pa.struct(left)), ("right", pa.struct(right))] if plan.columns else []
    return dict(zip(TABLES, (left, right, pa.schema([("key", pa.string()), *sides]), CHANGES), strict=True))


@dataclass(frozen=True)
class Output:
    """Picklable. A task may run twice, so each writer has parts of its own, and only those reported are kept."""

    folder: FilePath
    schemas: dict[str, pa.Schema]
    run: str = field(default_factory=_unique)

    @contextmanager
    def writer(self) -> Iterator["Writer"]:
        with ExitStack() as files:
            yield Writer(self, files)

    def finish(self, parts: Collection[str]) -> list[str]:
        """Leave these parts, and one for each table without rows, which carries its schema. Gives them all."""
        with self.writer() as writer:
            for table in self.schemas.keys() - {part.partition("/")[0] for part in parts}:
                schema = self.schemas[table]
                writer.write(table, pa.record_batch([pa.nulls(0, field.type) for field in schema], schema=schema))
        kept = {*parts, *writer.parts}
        for name, part in self._parts():
            if name not in kept:
                part.remove()
        return sorted(kept)

    def abandon(self) -> None:
        """Remove what this run wrote."""
        for _, part in self._parts():
            if part.name.startswith(f"part-{self.run}-"):
                part.remove()

    def _parts(self) -> list[tuple[str, FilePath]]:
        listed = ((table, part) for table in TABLES for part in (self.folder / table).list())
        return [(f"{table}/{part.name}", part) for table, part in listed if _PART.fullmatch(part.name)]


class Writer:
    """For one thread."""

    def __init__(self, output: Output, files: ExitStack) -> None:
        self.parts: list[str] = []
        self._output, self._files = output, files
        self._open: dict[str, pa.parquet.ParquetWriter] = {}

    def write(self, table: str, batch: pa.RecordBatch) -> None:
        from pyarrow.parquet import ParquetWriter

        if table not in self._open:
            self.parts.append(f"{table}/part-{self._output.run}-{_unique()}.parquet")
            file = self._files.enter_context((self._output.folder / self.parts[-1]).open("wb"))
            # Dictionaries and statistics would double the time where every row differs. Compression does their work.
            writer = ParquetWriter(
                file, batch.schema, use_dictionary=["path", "reason", "pattern"], write_statistics=False
            )
            writer.add_key_value_metadata(FORMAT)
            self._open[table] = self._files.enter_context(writer)
        self._open[table].write_batch(batch)
