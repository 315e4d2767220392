"""Read-only connections to one database, and the statements on them."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any

import pyarrow as pa

from airflow_provider_megadiff.errors import DataError, MegadiffError
from airflow_provider_megadiff.monitor import current_monitor
from airflow_provider_megadiff.secrets import find_secrets
from airflow_provider_megadiff.spec.access import JdbcAccess
from airflow_provider_megadiff.stores.sql.jdbc.columns import JdbcColumn, TimeApi, create_utc_calendar
from airflow_provider_megadiff.stores.sql.jdbc.jvm import JavaError, find_driver, java
from airflow_provider_megadiff.stores.sql.jdbc.quirks import Quirks, find_quirks
from airflow_provider_megadiff.stores.sql.jdbc.rows import cell, read_texts
from airflow_provider_megadiff.stores.sql.reader.conditions import Parameter
from airflow_provider_megadiff.stores.sql.reader.errors import (
    CONNECTION_LOST,
    LOCK_NOT_AVAILABLE,
    LOGIN_REFUSED,
    NOT_SUPPORTED,
    Stage,
    convert_error,
)


@dataclass(frozen=True)
class Database:
    """The way to one database. Picklable."""

    access: JdbcAccess
    label: str
    accept_row_security: bool

    @property
    def quirks(self) -> Quirks:
        return find_quirks(self.access.url, accept_row_security=self.accept_row_security)

    @contextmanager
    def connect(self, stage: Stage) -> Iterator[Any]:
        """Open a connection that never commits, and raise its errors as megadiff's."""
        driver = find_driver(self.access.url, self.access.driver, self.access.jars, self.label)
        properties = java("java.util.Properties")()
        properties.putAll(self.quirks.properties | self.access.properties)
        try:
            connection = driver.connect(self.access.url, properties)
        except JavaError as error:
            raise self._convert_error(error, Stage.LOGIN) from None
        try:
            with suppress(JavaError):  # not every driver has these, and nothing is committed in any case
                connection.setReadOnly(True)
            with suppress(JavaError):
                connection.setAutoCommit(False)
            for statement in self.quirks.setup:
                connection.createStatement().execute(statement)
            yield connection
        except JavaError as error:
            raise self._convert_error(error, stage) from None
        finally:
            for end in (connection.rollback, connection.close):
                with suppress(JavaError):
                    end()

    @contextmanager
    def execute(self, connection: Any, sql: str, values: Sequence[Parameter] = ()) -> Iterator[Any]:
        """Run a query that the monitor can cancel, and give its ResultSet."""
        statement = connection.prepareStatement(sql)
        statement.setFetchSize(self.quirks.fetch_size)
        for number, value in enumerate(values, 1):
            _bind(statement, number, value, self.quirks.times)

        def cancel() -> None:
            with suppress(JavaError):
                statement.cancel()

        with current_monitor().stopping(cancel):
            yield statement.executeQuery()

    def stream(self, sql: str, values: Sequence[Parameter], columns: Sequence[JdbcColumn]) -> Generator[pa.RecordBatch]:
        """Stream a query's cells as text. Without `columns`, each is the driver's string."""
        with self.connect(Stage.READING) as connection, self.execute(connection, sql, values) as rows:
            metadata, times = connection.getMetaData(), self.quirks.times
            if times is TimeApi.JAVA_TIME and (metadata.getJDBCMajorVersion(), metadata.getJDBCMinorVersion()) < (4, 2):
                times = TimeApi.CALENDAR
            getters = [column.build_getter(times) for column in columns]
            getters = getters or [cell("getString") for _ in range(rows.getMetaData().getColumnCount())]
            for texts in read_texts(rows, getters):
                yield pa.record_batch(texts, [str(index) for index in range(len(texts))])

    def _convert_error(self, error: Any, stage: Stage) -> MegadiffError:
        if isinstance(error, java("java.nio.charset.CharacterCodingException")):
            return DataError(f"{self.label}: a string is not valid Unicode. Leave its column out in a 'query'.")
        message = str(error.getMessage()).replace(self.access.url, "the URL")
        secrets = [*find_secrets(self.access.url), self.access.properties.get("password", "")]
        return convert_error(self.label, self.find_state(error), message, secrets, stage)

    def find_state(self, error: Any) -> str:
        """Return an error's SQLSTATE, or a standard one that says better what happened."""
        is_sql = isinstance(error, java("java.sql.SQLException"))
        state = str(error.getSQLState() or "") if is_sql else ""
        if is_sql and error.getErrorCode() in self.quirks.transient_codes:
            return LOCK_NOT_AVAILABLE
        if state.startswith(("28", "08004")):  # a server that rejects a connection has been reached
            return LOGIN_REFUSED
        if isinstance(error, java("java.sql.SQLFeatureNotSupportedException")):
            return NOT_SUPPORTED
        # MariaDB's driver calls most errors transient, so that counts only where there is no SQLSTATE.
        transient = ["SQLRecoverableException"] if state else ["SQLRecoverableException", "SQLTransientException"]
        if any(isinstance(error, java(f"java.sql.{kind}")) for kind in transient) or _has_io_cause(error):
            return CONNECTION_LOST
        return state or "unknown"


def _has_io_cause(error: Any) -> bool:
    network = java("java.net.SocketException"), java("java.net.SocketTimeoutException"), java("java.io.EOFException")
    return error is not None and (isinstance(error, network) or _has_io_cause(error.getCause()))


def _bind(statement: Any, number: int, value: Parameter, times: TimeApi) -> None:
    match value:
        case datetime() if times is TimeApi.TEXT:  # the session is in UTC
            statement.setString(number, str(value.replace(tzinfo=None)))
        case datetime() if value.tzinfo:
            statement.setObject(number, java("java.time.OffsetDateTime").parse(value.isoformat()))
        case datetime():
            instant = java("java.time.Instant").parse(f"{value.isoformat()}Z")
            statement.setTimestamp(number, java("java.sql.Timestamp").from_(instant), create_utc_calendar())
        case date():
            midnight = int(datetime.combine(value, time(), UTC).timestamp()) * 1000
            statement.setDate(number, java("java.sql.Date")(midnight), create_utc_calendar())
        case int():
            statement.setLong(number, value)
        case Decimal():
            statement.setBigDecimal(number, java("java.math.BigDecimal")(str(value)))
        case _:
            statement.setString(number, str(value))
