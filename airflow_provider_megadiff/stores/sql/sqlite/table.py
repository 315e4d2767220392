"""The SQLite dialect. Each value has a type of its own, so a column's type comes from the values that it holds."""

import sqlite3
from collections.abc import Generator, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass
from decimal import Decimal
from enum import IntFlag
from pathlib import Path

import pyarrow as pa

from airflow_provider_megadiff.errors import DataError, JobError, MegadiffError, TransientError
from airflow_provider_megadiff.monitor import current_monitor
from airflow_provider_megadiff.spec.access import SqliteAccess
from airflow_provider_megadiff.spec.databases import BaseSqlSource
from airflow_provider_megadiff.spec.summary import Origin
from airflow_provider_megadiff.stores.sql.reader.conditions import Family, MarkerBinder
from airflow_provider_megadiff.stores.sql.reader.dialect import Dialect, Planner, SqlSplit
from airflow_provider_megadiff.stores.sql.reader.errors import LOCK_NOT_AVAILABLE, Stage, convert_error, type_changed
from airflow_provider_megadiff.stores.sql.reader.names import (
    build_label,
    build_subquery,
    list_table_names,
    missing_table,
    quote_name,
    quote_table,
)
from airflow_provider_megadiff.stores.sql.reader.objects import ObjectColumn, WrongTypeError, stream_objects
from airflow_provider_megadiff.values.schema import UNBOUNDED_DECIMAL
from airflow_provider_megadiff.values.tables import check_names

BUSY_SECONDS = 5.0
"""How long each attempt waits for a writer's lock."""

_TABLES = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') LIMIT 10000"
_FILE_ERRORS = (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_READONLY)
_TRANSIENT_ERRORS = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_IOERR)


class _Storage(IntFlag):
    """SQLite's storage classes, under the names that `typeof` gives."""

    INTEGER = 1
    REAL = 2
    TEXT = 4
    BLOB = 8


_NUMBERS = _Storage.INTEGER | _Storage.REAL
_TYPES = {
    _Storage.INTEGER: (pa.int64(), Family.INTEGER),
    _Storage.REAL: (pa.float64(), Family.FLOAT),
    _Storage.TEXT: (pa.string(), Family.STRING),
    _Storage.BLOB: (pa.binary(), None),
}
_AFFINITIES = {
    "INT": _Storage.INTEGER,
    **dict.fromkeys(("CHAR", "CLOB", "TEXT"), _Storage.TEXT),
    "BLOB": _Storage.BLOB,
    **dict.fromkeys(("REAL", "FLOA", "DOUB"), _Storage.REAL),
    **dict.fromkeys(("DEC", "NUM"), _NUMBERS),
}
"""What a column usually holds, by the first of these that its declared type contains."""


@dataclass(frozen=True)
class SqliteDialect(Dialect[ObjectColumn, MarkerBinder]):
    """One database file."""

    label: str
    path: Path

    name = "sqlite"
    is_verified = True

    @property
    def origin(self) -> Origin:
        return Origin(database=str(self.path))

    def open_planner(self) -> AbstractContextManager["_SqlitePlanner"]:
        return nullcontext(_SqlitePlanner(self))

    def create_binder(self) -> MarkerBinder:
        return MarkerBinder()

    def stream(
        self, statement: str, binder: MarkerBinder, columns: Sequence[ObjectColumn]
    ) -> Generator[pa.RecordBatch]:
        # Only the bounds of partitions are decimals, and each is the same float on both its sides.
        values = [float(value) if isinstance(value, Decimal) else value for value in binder.values]
        # A cursor that a failed read left open would keep writers locked out, even once its connection is closed.
        with self.connect(Stage.READING) as connection, closing(connection.cursor()) as cursor:
            try:
                yield from stream_objects(cursor.execute(statement, values).fetchmany, columns, self.label)
            except WrongTypeError as error:
                raise TransientError(f"{self.label}, column {error.column!r}: {type_changed()}.") from None

    @contextmanager
    def connect(self, stage: Stage) -> Iterator[sqlite3.Connection]:
        """Open the file read-only, so that a wrong path creates nothing, and raise its errors as megadiff's."""
        if not self.path.is_file():
            raise JobError(
                f"{self.label}: there is no file {self.path}. In a URL, an absolute path comes after three slashes, "
                "as in sqlite:////data/shop.db."
            )
        try:
            uri = f"{self.path.as_uri()}?mode=ro"
            connection = sqlite3.connect(uri, BUSY_SECONDS, uri=True, check_same_thread=False)
            with closing(connection), current_monitor().stopping(connection.interrupt):
                yield connection
        except sqlite3.Error as error:
            raise self._convert_error(error, stage) from None

    def _convert_error(self, error: sqlite3.Error, stage: Stage) -> MegadiffError:
        if str(error).startswith("Could not decode"):  # this message goes on to quote the value
            return DataError(f"{self.label}: some text is not valid UTF-8. Cast its column to BLOB in a 'query'.")
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) % 256  # without the extended code
        if code in _FILE_ERRORS:
            return DataError(f"{self.label}: {self.path} cannot be read ({error}). Check the file and its permissions.")
        state = LOCK_NOT_AVAILABLE if code in _TRANSIENT_ERRORS else "unknown"
        return convert_error(self.label, state, str(error), [], stage)


class _SqlitePlanner(Planner[ObjectColumn]):
    def __init__(self, dialect: SqliteDialect) -> None:
        self._dialect = dialect

    def describe(self, source: BaseSqlSource) -> SqlSplit[ObjectColumn]:
        """Search all the rows for their types, so that every window of a table gets the same schema."""
        declared: dict[str, str] = {}
        with self._dialect.connect(Stage.PLANNING) as connection:
            if source.table:
                parts = self._find_table(connection, source.table)
                relation = quote_table(parts)
                listed = connection.execute("SELECT name, type, pk FROM pragma_table_xinfo(?) ORDER BY pk", parts[-1:])
                for name, declared_type, key_position in listed:
                    declared[name] = declared_type.upper()
                    if key_position:
                        self.table_key += (name,)
            else:
                relation = build_subquery(source.query or "")
            names = [column[0] for column in connection.execute(f"SELECT * FROM {relation} s LIMIT 0").description]
        check_names(names, self._dialect.label)
        table: SqlSplit[ObjectColumn] = SqlSplit(self._dialect, f"{relation} s", [])
        cases = " ".join(f"WHEN '{name.lower()}' THEN {flag.value}" for name, flag in _Storage.__members__.items())
        found = table.aggregate([f"SUM(DISTINCT CASE typeof(s.{quote_name(name)}) {cases} END)" for name in names])
        columns = [
            _describe_column(name, declared.get(name, ""), _Storage(held))
            for name, held in zip(names, found, strict=True)
        ]
        return SqlSplit(self._dialect, table.from_item, columns)

    def _find_table(self, connection: sqlite3.Connection, table: str) -> tuple[str, ...]:
        for parts in list_table_names(table):
            is_in_main = len(parts) == 1 or (len(parts) == 2 and parts[0].lower() == "main")
            if is_in_main and connection.execute("SELECT 1 FROM pragma_table_xinfo(?)", parts[-1:]).fetchone():
                return parts
        raise missing_table(self._dialect.label, table, [name for (name,) in connection.execute(_TABLES)])


def _describe_column(name: str, declared: str, held: _Storage) -> ObjectColumn:
    sql = f"s.{quote_name(name)}"
    usual = next((storage for word, storage in _AFFINITIES.items() if word in declared), _Storage(0))
    held = held or usual
    # A DECIMAL stores 2.00 as an integer, and 2.5 as a real.
    if held and held in _NUMBERS and _NUMBERS in (held, usual):
        return ObjectColumn(name, sql, None, Family.FLOAT, UNBOUNDED_DECIMAL)
    if held is _Storage.TEXT and ("DATE" in declared or "TIME" in declared):
        return ObjectColumn(name, sql, None, declared=pa.string())  # a document's string may equal a timestamp
    if held in _TYPES:
        return ObjectColumn(name, sql, *_TYPES[held])
    return ObjectColumn(name, sql, None, may_hold_bytes=True)  # even if it has none, so its strings are text


def create_dialect(source: BaseSqlSource, access: SqliteAccess) -> SqliteDialect:
    """Create the dialect for a source in a SQLite file."""
    return SqliteDialect(build_label(source, "SQLite"), Path(access.path).expanduser().absolute())
