"""Read-only transactions on one server: through psycopg to plan, and through ADBC to stream rows."""

import re
import threading
from collections.abc import Generator, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from functools import partial
from typing import Any
from uuid import UUID

import adbc_driver_manager as adbc
import adbc_driver_postgresql
import psycopg
import pyarrow as pa
from adbc_driver_manager._reader import AdbcRecordBatchReader

from airflow_provider_megadiff.errors import JobError, MegadiffError, TransientError
from airflow_provider_megadiff.monitor import current_monitor
from airflow_provider_megadiff.runtime.batches import BATCH_BYTES
from airflow_provider_megadiff.runtime.connections import borrow, share
from airflow_provider_megadiff.spec.access import PostgresAccess
from airflow_provider_megadiff.spec.summary import Origin
from airflow_provider_megadiff.stores.sql.postgres.encoding import UNCHECKED, Encoding
from airflow_provider_megadiff.stores.sql.postgres.login import connection_string
from airflow_provider_megadiff.stores.sql.postgres.session import build_setup
from airflow_provider_megadiff.stores.sql.reader.conditions import Parameter
from airflow_provider_megadiff.stores.sql.reader.errors import CONNECTION_LOST, LOGIN_REFUSED, Stage, convert_error

_BEGIN = "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY"
_ENCODING = "client_encoding"
_SNAPSHOT = "SELECT txid_current_snapshot()::text"
_READ_SETTINGS = {
    _ENCODING: "UTF8",
    # The same statement then gives the same order, so a read that was cut off can be resumed.
    "synchronize_seqscans": "off",
    "max_parallel_workers_per_gather": "0",  # digests need this too: a worker keeps text in the server's encoding
    # An ALTER TABLE waits for the planning transaction, which waits for this one, which would wait for the ALTER.
    "lock_timeout": "60s",
}
_IS_OTHER_ENCODING = """SELECT pg_encoding_to_char(pg_char_to_encoding($1::text::name)) NOT IN ('SQL_ASCII', 'UTF8')"""
_HEARTBEAT_SECONDS = 0.5
_OLDEST_VERSION = 90_600
"""Amazon Redshift reports version 8.0."""
# libpq gives no SQLSTATE for a failed login.
_PERMANENT_LOGIN_ERROR = re.compile(
    r"authentication|password|pg_hba|does not exist|not permitted|permission denied|certificate|not support SSL"
    r"|invalid \S+ value|invalid integer value|not known|unrecognized configuration"
    r"|unsupported startup parameter|no such (?:database|user)"  # PgBouncer's
)
_TYPES = {int: "int8", Decimal: "numeric", str: "text", UUID: "uuid"}


class SettingsBinder:
    """Binds values as settings of the transaction, since the COPY that streams the rows takes no parameters."""

    def __init__(self) -> None:
        self.values: dict[str, str] = {}

    def bind(self, value: Parameter) -> str:
        return f"(SELECT {self._add(str(value), _find_type_name(value))})"  # a subquery runs only once

    def bind_list(self, values: Sequence[Parameter]) -> str:
        texts = [text for text in map(str, values) if "\0" not in text]  # no row holds a NUL
        escaped = (text.replace("\\", "\\\\").replace('"', '\\"') for text in texts)
        members = ",".join(f'"{text}"' for text in escaped)
        array = self._add(f"{{{members}}}", f"{_find_type_name(values[0])}[]")
        return f"IN (SELECT unnest({array}))"

    def _add(self, text: str, type_name: str) -> str:
        name = f"megadiff.value_{len(self.values)}"
        self.values[name] = text
        return f"current_setting('{name}')::{type_name}"


def _find_type_name(value: Parameter) -> str:
    if isinstance(value, datetime):
        return "timestamptz" if value.tzinfo else "timestamp"
    return _TYPES.get(type(value), "date")


class Transaction:
    """The transaction that looks a source up, and then keeps its snapshot alive."""

    def __init__(self, server: "Server", connection: psycopg.Connection[Any], snapshot: str | None = None) -> None:
        info = connection.info
        self.version = info.server_version
        self.origin = Origin(host=info.host, port=info.port, database=info.dbname, snapshot=snapshot)
        self._server, self._connection = server, connection
        self.encoding = self._find_encoding()

    def _find_encoding(self) -> Encoding:
        """Find the database's encoding. For SQL_ASCII, switch to the one that the connection names."""
        info = self._connection.info
        name, named = info.parameter_status("server_encoding") or "UTF8", self._server.access.parameters.get(_ENCODING)
        if name != UNCHECKED or named in (None, "auto"):
            return Encoding(name)
        [(is_other,)] = self.execute(_IS_OTHER_ENCODING, named)
        if not is_other:
            return Encoding(name)
        self.execute("SELECT set_config($1, $2, true)", _ENCODING, named)
        return Encoding(name, info.parameter_status(_ENCODING))

    def decode_name(self, name: bytes) -> str:
        """Decode a name that the server sent, such as a column's."""
        return name.decode(self._connection.info.encoding)

    @contextmanager
    def keep_alive(self) -> Iterator[None]:
        """Send a statement now and then, since a pooler or a firewall ends a transaction that seems idle."""
        stopped = threading.Event()

        def beat() -> None:
            with suppress(psycopg.Error):  # the next part that needs the snapshot reports its loss
                while not stopped.wait(_HEARTBEAT_SECONDS):
                    self._connection.execute("SELECT 1")

        thread = threading.Thread(target=beat, name="megadiff-postgres-heartbeat", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stopped.set()
            thread.join()

    def execute(self, statement: str, *values: object) -> psycopg.RawCursor[Any]:
        """Run one statement, with `$1` for its first value."""
        # Binary results need the extended protocol, which refuses a second statement after a semicolon.
        with current_monitor().stopping(self._connection.cancel):
            return psycopg.RawCursor(self._connection).execute(statement.encode(), values, binary=True)

    def fetch_row(self, statement: str, binder: SettingsBinder) -> Sequence[Any]:
        """Run a statement that reads the source's rows, and return the first row of its result."""
        for name, value in binder.values.items():
            self.execute("SELECT set_config($1, $2, true)", name, value)
        with self._server.convert_errors(Stage.READING):
            return self.execute(statement).fetchone() or ()


@dataclass(frozen=True)
class Server:
    """The way to one server. Picklable."""

    access: PostgresAccess
    label: str
    accept_row_security: bool

    @contextmanager
    def begin(self) -> Iterator[Transaction]:
        """Connect, and begin a read-only transaction."""
        with (
            self.convert_errors(Stage.PLANNING),
            borrow(self._identify("psycopg"), self._connect, psycopg.Connection.rollback) as connection,
        ):
            if connection.info.server_version < _OLDEST_VERSION:
                raise JobError(
                    f"{self.label}: the server is Amazon Redshift, or a PostgreSQL older than 9.6, and cannot be read "
                    "by binary COPY. For Redshift, use the type 'jdbc' with a jdbc:redshift: URL and Amazon's driver "
                    "in 'jars'."
                )
            setup = build_setup(accept_row_security=self.accept_row_security)
            cursor = connection.execute(f"{_BEGIN}; {setup}; {_SNAPSHOT}")
            while cursor.nextset():
                pass
            [(snapshot,)] = cursor
            yield Transaction(self, connection, snapshot)

    def stream(
        self, statement: str, binder: SettingsBinder, snapshot: str | None, encoding: Encoding
    ) -> Generator[pa.RecordBatch]:
        """Stream a statement's rows on a connection of its own, in the given snapshot if there is one."""
        connect = partial(self._connect_adbc, encoding)
        with (
            self.convert_errors(Stage.READING),
            borrow(self._identify("adbc"), connect, partial(_run, sql="ROLLBACK")) as connection,
            adbc.AdbcStatement(connection) as query,
        ):
            _run(connection, _BEGIN)
            if snapshot:
                self._join_snapshot(connection, snapshot)
            _run(connection, build_setup(accept_row_security=self.accept_row_security, more=_READ_SETTINGS))
            if binder.values:
                rows = pa.record_batch({"name": list(binder.values), "value": list(binder.values.values())})
                _run(connection, "SELECT set_config($1, $2, true)", rows)
            query.set_options(**{"adbc.postgresql.batch_size_hint_bytes": str(BATCH_BYTES)})
            query.set_sql_query(statement)
            with current_monitor().stopping(connection.cancel):
                handle, _ = query.execute_query()
                # The reader of the DB-API layer, which keeps SQLSTATEs. That layer imports pandas and polars.
                with closing(AdbcRecordBatchReader._import_from_c(handle.address)) as reader:
                    yield from reader

    def _identify(self, driver: str) -> Hashable:
        return driver, frozenset(self.access.parameters.items()), self.access.token is None

    def _connect(self) -> AbstractContextManager[psycopg.Connection[Any]]:
        with self.convert_errors(Stage.LOGIN):
            return closing(psycopg.connect(connection_string(self.access), autocommit=True, prepare_threshold=None))

    @contextmanager
    def _connect_adbc(self, encoding: Encoding) -> Iterator[adbc.AdbcConnection]:
        with ExitStack() as cleanup:
            with self.convert_errors(Stage.LOGIN):
                # ADBC first lists the names of all columns, which in a SQL_ASCII database need not be valid UTF-8.
                at_login = UNCHECKED if encoding.name == UNCHECKED else "UTF8"
                address = connection_string(self.access, at_login)
                # Listing them takes a login of its own, and ten times as long as one.
                database = cleanup.enter_context(share(address, partial(adbc_driver_postgresql.connect, address)))
                connection = cleanup.enter_context(adbc.AdbcConnection(database))
            yield connection

    def _join_snapshot(self, connection: adbc.AdbcConnection, snapshot: str) -> None:
        try:
            _run(connection, f"SET TRANSACTION SNAPSHOT '{snapshot}'")  # the server's own text, which cannot be bound
        except adbc.Error as error:
            if error.sqlstate not in ("22023", "42704", "55000"):
                raise
            raise TransientError(
                f"{self.label}: the snapshot that its parts share is gone, since its connection was lost or the "
                "address leads to several servers. Run the job again. If it recurs, set 'partitions: 1' and use no "
                "digests, or raise the pooler's limits, such as PgBouncer's idle_transaction_timeout and "
                "transaction_timeout."
            ) from None

    @contextmanager
    def convert_errors(self, stage: Stage) -> Iterator[None]:
        """Raise the drivers' errors as megadiff's."""
        try:
            yield
        except (psycopg.Error, adbc.Error) as error:
            raise self._convert_error(error, stage) from None

    def _convert_error(self, error: Any, stage: Stage) -> MegadiffError:
        message = re.sub(r"(?s)^.*?(?:ERROR|FATAL):\s+|^\w+: \[libpq\] ", "", str(error), count=1)
        is_permanent = stage is Stage.LOGIN and _PERMANENT_LOGIN_ERROR.search(message)
        state = error.sqlstate or (LOGIN_REFUSED if is_permanent else CONNECTION_LOST)
        secrets = [value for name, value in self.access.parameters.items() if "password" in name]
        return convert_error(self.label, state, message, secrets, stage)


def _run(connection: adbc.AdbcConnection, sql: str, rows: pa.RecordBatch | None = None) -> None:
    with adbc.AdbcStatement(connection) as statement:
        statement.set_sql_query(sql)
        if rows is not None:
            statement.bind(rows)
        statement.execute_update()
