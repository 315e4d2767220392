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
from airflow_provider_megadiff.stores.sql.conditions import Parameter
from airflow_provider_megadiff.stores.sql.faults import (
    CONNECTION_LOST,
    LOCK_NOT_AVAILABLE,
    LOGIN_REFUSED,
    NOT_SUPPORTED,
    Stage,
    explained,
)
from airflow_provider_megadiff.stores.sql.jdbc.columns import JdbcColumn, Times, Way, utc_calendar
from airflow_provider_megadiff.stores.sql.jdbc.elements import array_text
from airflow_provider_megadiff.stores.sql.jdbc.jvm import JavaError, find_driver, java
from airflow_provider_megadiff.stores.sql.jdbc.quirks import Quirks, quirks_of
from airflow_provider_megadiff.stores.sql.jdbc.rows import cell, in_python, read_texts


class Markers:
    """Binds values as the parameters of a prepared statement."""

    def __init__(self) -> None:
        self.values: list[Parameter] = []

    def one(self, value: Parameter) -> str:
        self.values.append(value)
        return "?"

    def any_of(self, values: Sequence[Parameter]) -> str:
        return f"IN ({', '.join(map(self.one, values))})"


@dataclass(frozen=True)
class Database:
    access: JdbcAccess
    label: str
    accept_row_security: bool

    @property
    def quirks(self) -> Quirks:
        return quirks_of(self.access.url, accept_row_security=self.accept_row_security)

    @contextmanager
    def connect(self, stage: Stage) -> Iterator[Any]:
        driver = find_driver(self.access.url, self.access.driver, self.access.jars, self.label)
        properties = java("java.util.Properties")()
        properties.putAll(self.quirks.properties | self.access.properties)
        try:
            connection = driver.connect(self.access.url, properties)
        except JavaError as error:
            raise self._explained(error, Stage.LOGIN) from None
        try:
            with suppress(JavaError):  # not every driver has these, and nothing is committed in any case
                connection.setReadOnly(True)
            with suppress(JavaError):
                connection.setAutoCommit(False)
            for statement in self.quirks.setup:
                connection.createStatement().execute(statement)
            yield connection
        except JavaError as error:
            raise self._explained(error, stage) from None
        finally:
            for end in (connection.rollback, connection.close):
                with suppress(JavaError):
                    end()

    @contextmanager
    def result(self, connection: Any, sql: str, values: Sequence[Parameter] = ()) -> Iterator[Any]:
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
        """The cells as text, under the columns' names."""
        with self.connect(Stage.READING) as connection, self.result(connection, sql, values) as rows:
            metadata, times = connection.getMetaData(), self.quirks.times
            if times is Times.JAVA_TIME and (metadata.getJDBCMajorVersion(), metadata.getJDBCMinorVersion()) < (4, 2):
                times = Times.CALENDAR
            array = cell("getArray", then=in_python(array_text))
            getters = [array if column.way is Way.ARRAY else column.getter(times) for column in columns]
            for texts in read_texts(rows, getters):
                yield pa.record_batch(texts, [column.name for column in columns])

    def _explained(self, error: Any, stage: Stage) -> MegadiffError:
        if isinstance(error, java("java.nio.charset.CharacterCodingException")):
            return DataError(f"{self.label}: a string is not valid Unicode. Leave its column out in a 'query'.")
        message = str(error.getMessage()).replace(self.access.url, "the URL")
        secrets = [*find_secrets(self.access.url), self.access.properties.get("password", "")]
        return explained(self.label, self.find_state(error), message, secrets, stage)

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


def _bind(statement: Any, number: int, value: Parameter, times: Times) -> None:
    match value:
        case datetime() if times is Times.TEXT:  # the session is in UTC
            statement.setString(number, str(value.replace(tzinfo=None)))
        case datetime() if value.tzinfo:
            statement.setObject(number, java("java.time.OffsetDateTime").parse(value.isoformat()))
        case datetime():
            instant = java("java.time.Instant").parse(f"{value.isoformat()}Z")
            statement.setTimestamp(number, java("java.sql.Timestamp").from_(instant), utc_calendar())
        case date():
            midnight = int(datetime.combine(value, time(), UTC).timestamp()) * 1000
            statement.setDate(number, java("java.sql.Date")(midnight), utc_calendar())
        case int():
            statement.setLong(number, value)
        case Decimal():
            statement.setBigDecimal(number, java("java.math.BigDecimal")(str(value)))
        case _:
            statement.setString(number, str(value))
