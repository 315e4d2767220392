"""The dialect for any DB-API driver. It is not verified, since a driver may round a value before megadiff sees it.

It assumes little of the database: subqueries, one of two ways to quote names, and conditions on integers.
"""

import re
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import Any

import pyarrow as pa

from airflow_provider_megadiff.errors import DataError, MegadiffError
from airflow_provider_megadiff.monitor import current_monitor
from airflow_provider_megadiff.runtime.batches import BATCH_ROWS, coalesce
from airflow_provider_megadiff.spec.access import DbApiAccess
from airflow_provider_megadiff.spec.databases import BaseSqlSource
from airflow_provider_megadiff.spec.summary import Origin
from airflow_provider_megadiff.stores.sql.reader.conditions import Family, NumberBinder, SqlColumn
from airflow_provider_megadiff.stores.sql.reader.dialect import Dialect, DialectColumn, Planner, SqlSplit
from airflow_provider_megadiff.stores.sql.reader.errors import (
    CONNECTION_LOST,
    PERMISSION_DENIED,
    Stage,
    convert_error,
    is_transient,
)
from airflow_provider_megadiff.stores.sql.reader.names import (
    build_label,
    build_subquery,
    list_table_names,
    quote_name,
    quote_table,
)
from airflow_provider_megadiff.stores.sql.reader.objects import (
    ObjectColumn,
    WrongTypeError,
    find_types,
    stream_objects,
    transpose,
)
from airflow_provider_megadiff.values.schema import UNBOUNDED_DECIMAL, Column, Schema
from airflow_provider_megadiff.values.tables import check_names, plain_batch, schema_of

SAMPLE_ROWS = 1000
"""The rows that give the columns their types, where a driver has no Arrow."""

_QUOTE_MARKS = ('"', "`")
_SAMPLES = (
    "SELECT * FROM {source} LIMIT {rows}",
    "SELECT * FROM {source} FETCH FIRST {rows} ROWS ONLY",
    "SELECT TOP {rows} * FROM {source}",
    "SELECT * FROM {source}",
)
_ARROW_READERS = ("to_arrow_reader", "fetch_record_batch", "arrow_reader")
"""The methods of a cursor that give a stream of batches: DuckDB's, ADBC's and mssql-python's."""
_SQLSTATE = re.compile(r"[0-9A-Z]{5}")
_NO_STATE = "unknown"


@dataclass(frozen=True)
class ArrowColumn(DialectColumn):
    """A column that the driver gives as Arrow, in the type `received`."""

    column: Column
    received: pa.DataType

    @property
    def sql_column(self) -> SqlColumn:
        return SqlColumn(self.column, self.sql, Family.INTEGER if pa.types.is_signed_integer(self.received) else None)

    def decode(self, received: Iterator[pa.Array]) -> pa.Array:
        values = next(received)
        if values.null_count == len(values):  # a driver that guesses types has nothing to go by
            return pa.nulls(len(values), self.column.type)
        if values.type != self.received:
            raise DataError(f"the driver gave it as {self.received}, and then as {values.type}. Cast it in a 'query'")
        return plain_batch(pa.record_batch([values], [self.name]), Schema((self.column,))).column(0)


@dataclass(frozen=True)
class DbApiDialect(Dialect[DialectColumn, NumberBinder]):
    """A database behind an Airflow hook."""

    label: str
    access: DbApiAccess

    is_verified = False

    @property
    def name(self) -> str:
        return self.access.conn_type

    @property
    def origin(self) -> Origin:
        return self.access.origin

    def open_planner(self) -> AbstractContextManager["_DbApiPlanner"]:
        return nullcontext(_DbApiPlanner(self))

    def create_binder(self) -> NumberBinder:
        return NumberBinder()

    def stream(
        self, statement: str, binder: NumberBinder, columns: Sequence[DialectColumn]
    ) -> Generator[pa.RecordBatch]:
        with self.connect(Stage.READING) as connection, _execute(connection, statement) as cursor:
            objects = [column for column in columns if isinstance(column, ObjectColumn)]
            if len(objects) < len(columns):
                yield from coalesce(batch for batch in _open_arrow_reader(cursor) if batch.num_rows)
                return
            try:
                yield from stream_objects(cursor.fetchmany, objects, self.label)
            except WrongTypeError as error:
                raise DataError(
                    f"{self.label}, column {error.column!r}: a value has another type than those in the first "
                    f"{SAMPLE_ROWS:,} rows. Cast the column in a 'query'."
                ) from None

    @contextmanager
    def connect(self, stage: Stage) -> Iterator[Any]:
        """Open a connection that never commits, and raise whatever its driver raises as megadiff's errors."""
        with self._convert_errors(Stage.LOGIN):
            connection = self.access.connect()
        try:
            with self._convert_errors(stage):
                yield connection
        finally:
            with suppress(Exception):
                connection.close()

    @contextmanager
    def _convert_errors(self, stage: Stage) -> Iterator[None]:
        try:
            yield
        except (MegadiffError, MemoryError):
            raise
        except Exception as error:  # drivers share no base class
            state, message = _find_state(error, stage), str(error) or type(error).__name__
            if stage is Stage.READING and is_transient(state):  # the message of an unknown driver may quote a row
                message = f"the read failed with the driver's {type(error).__name__}"
            raise convert_error(self.label, state, message, self.access.secrets, stage) from None


class _DbApiPlanner(Planner[DialectColumn]):
    def __init__(self, dialect: DbApiDialect) -> None:
        self._dialect = dialect

    def describe(self, source: BaseSqlSource) -> SqlSplit[DialectColumn]:
        """Read a sample, since only rows tell the types in the same way for every driver."""
        with self._dialect.connect(Stage.PLANNING) as connection:
            if source.table:
                tables = [quote_table(name, mark) for mark in _QUOTE_MARKS for name in list_table_names(source.table)]
                relation = _choose(connection, {table: f"SELECT * FROM {table} s WHERE 1 = 0" for table in tables})
            else:
                relation = build_subquery(source.query or "")
            no_rows = f"{relation} s WHERE 1 = 0"
            with _execute(connection, f"SELECT * FROM {no_rows}") as cursor:
                first = cursor.description[0][0]
                cursor.fetchall()
            # Without its alias, a name in the wrong quotes would be accepted as a string.
            names = {mark: f"SELECT s.{quote_name(first, mark)} FROM {no_rows}" for mark in _QUOTE_MARKS}
            mark = _choose(connection, names)
            sample = _choose(connection, {form: form.format(rows=SAMPLE_ROWS, source=no_rows) for form in _SAMPLES})
        with (
            self._dialect.connect(Stage.READING) as connection,
            _execute(connection, sample.format(rows=SAMPLE_ROWS, source=f"{relation} s")) as cursor,
        ):
            describe = self._describe_arrow if _has_arrow(cursor) else self._describe_objects
            return SqlSplit(self._dialect, f"{relation} s", describe(cursor, mark))

    def _describe_arrow(self, cursor: Any, mark: str) -> list[DialectColumn]:
        received = _open_arrow_reader(cursor).schema
        columns = schema_of(received, self._dialect.label).columns
        return [
            ArrowColumn(field.name, f"s.{quote_name(field.name, mark)}", column, field.type)
            for field, column in zip(received, columns, strict=True)
        ]

    def _describe_objects(self, cursor: Any, mark: str) -> list[DialectColumn]:
        description = list(cursor.description)
        check_names([entry[0] for entry in description], self._dialect.label)
        samples = transpose(cursor.fetchmany(SAMPLE_ROWS)) or [() for _ in description]
        return [_describe_object_column(*pair, mark) for pair in zip(description, samples, strict=True)]


def _describe_object_column(description: Sequence[Any], sample: Sequence[Any], mark: str) -> ObjectColumn:
    name, scale = description[0], description[5]
    sql = f"s.{quote_name(name, mark)}"
    types = find_types(sample)
    classes = {type(value) for value in sample if value is not None}
    # Some drivers give a decimal as an int where it is whole.
    if classes and classes <= {int, float, Decimal} and (len(types) > 1 or None in types or (int in classes and scale)):
        return ObjectColumn(name, sql, None, declared=UNBOUNDED_DECIMAL)
    if len(types) != 1 or None in types:
        return ObjectColumn(name, sql, None, may_hold_bytes=pa.binary() in types)
    return ObjectColumn(name, sql, types.pop(), Family.INTEGER if int in classes else None)


@contextmanager
def _execute(connection: Any, statement: str) -> Iterator[Any]:
    """Run a statement that the monitor can cancel, if the driver has a way, and give its cursor."""
    cursor = connection.cursor()
    with current_monitor().stopping(partial(_cancel, cursor)):
        cursor.execute(statement)
        yield cursor
    with suppress(Exception):
        cursor.close()


def _cancel(cursor: Any) -> None:
    for method in ("cancel", "adbc_cancel", "interrupt"):
        with suppress(Exception):
            getattr(cursor, method)()


class RefusedError(Exception):
    """The database accepted none of some statements. `first` is the driver's error for the first."""

    def __init__(self, first: Exception) -> None:
        super().__init__()
        self.first = first


def fetch_first(connection: Any, statements: Mapping[str, str]) -> tuple[str, Sequence[Sequence[Any]]]:
    """Return the key and the rows of the first statement that the database accepts, or raise `RefusedError`."""
    failures = []
    for choice, statement in statements.items():
        try:
            with _execute(connection, statement) as cursor:
                rows = cursor.fetchall()
        except MegadiffError:
            raise
        except Exception as error:
            state = _find_state(error, Stage.PLANNING)
            if is_transient(state) or state == PERMISSION_DENIED:
                raise  # the table may well exist, and the name in another case could be a different one
            failures.append(error)
            with suppress(Exception):
                connection.rollback()
        else:
            return choice, [tuple(row.values() if isinstance(row, Mapping) else row) for row in rows]
    raise RefusedError(failures[0])


def _choose(connection: Any, statements: Mapping[str, str]) -> str:
    """Return the key of the first statement that the database accepts. If there is none, raise the first error."""
    try:
        return fetch_first(connection, statements)[0]
    except RefusedError as refused:
        error = refused.first
    raise error


def _has_arrow(cursor: Any) -> bool:
    return any(hasattr(cursor, method) for method in (*_ARROW_READERS, "fetchmany_arrow"))


def _open_arrow_reader(cursor: Any) -> pa.RecordBatchReader:
    for method in _ARROW_READERS:
        if hasattr(cursor, method):
            return getattr(cursor, method)()
    first = cursor.fetchmany_arrow(BATCH_ROWS)  # Databricks gives a table at a time, and an empty one at the end

    def fetch_batches() -> Iterator[pa.RecordBatch]:
        table = first
        while table.num_rows:
            yield from table.to_batches()
            table = cursor.fetchmany_arrow(BATCH_ROWS)

    return pa.RecordBatchReader.from_batches(first.schema, fetch_batches())


def _find_state(error: BaseException, stage: Stage) -> str:
    """Return an error's SQLSTATE. Without one, tell a lost connection by the error's causes and its DB-API class."""
    for state in (getattr(error, "sqlstate", None), *error.args[:1]):  # pyodbc gives it as the first argument
        if isinstance(state, str) and _SQLSTATE.fullmatch(state):
            return state
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, ConnectionError | TimeoutError):
            return CONNECTION_LOST
        cause = cause.__cause__ or cause.__context__
    # Earlier on, these also stand for a wrong password or a missing table.
    if stage is Stage.READING and {kind.__name__ for kind in type(error).__mro__} & {
        "OperationalError",
        "InterfaceError",
    }:
        return CONNECTION_LOST
    return _NO_STATE


def create_dialect(source: BaseSqlSource, access: DbApiAccess) -> DbApiDialect:
    """Create the dialect for a source behind a hook."""
    return DbApiDialect(build_label(source, access.conn_type), access)
