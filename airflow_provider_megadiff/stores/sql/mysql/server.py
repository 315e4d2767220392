"""Read-only connections to MySQL and MariaDB. PyMySQL logs in, and `protocol` reads the results."""

import socket
import ssl
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa

from airflow_provider_megadiff.errors import DataError, JobError, MegadiffError, missing_extra
from airflow_provider_megadiff.monitor import current_monitor
from airflow_provider_megadiff.spec.access import MySqlAccess
from airflow_provider_megadiff.stores.sql.mysql.login import DEFAULT_PORT, create_ssl_context, find_ssl_mode
from airflow_provider_megadiff.stores.sql.mysql.protocol import Channel, ServerError
from airflow_provider_megadiff.stores.sql.mysql.session import SETUP, TRANSIENT_CODES
from airflow_provider_megadiff.stores.sql.reader.errors import (
    CONNECTION_LOST,
    LOCK_NOT_AVAILABLE,
    LOGIN_REFUSED,
    PERMISSION_DENIED,
    QUERY_CANCELLED,
    Stage,
    convert_error,
)

try:
    import pymysql
    from pymysql.constants import CLIENT
except ImportError:
    raise missing_extra("mysql", "Reading MySQL or MariaDB") from None

_CONNECT_SECONDS = 30
_STATES = {
    **dict.fromkeys(TRANSIENT_CODES, LOCK_NOT_AVAILABLE),
    **dict.fromkeys((1053, 2003, 2006, 2013, 4031), CONNECTION_LOST),
    **dict.fromkeys((1142, 1143, 1356), PERMISSION_DENIED),
    3024: QUERY_CANCELLED,
}
"""By error code, where the server's SQLSTATE is missing or says too little."""
_INCOMPLETE_RESULTS = {
    "1260": "GROUP_CONCAT cut a value short. Raise the server's group_concat_max_len",
    "1301": "a value longer than max_allowed_packet became NULL. Raise that setting of the server",
    "1931": "the query stopped early, at its LIMIT ROWS EXAMINED. Remove that limit",
    "4186": "a recursive query stopped early. Raise the server's max_recursive_iterations",
}
"""By code, the warnings with which the server gives a wrong result instead of an error."""
_EXTENDED_METADATA = 8


class _Login(pymysql.Connection):  # type: ignore[misc]
    """A connection that asks MariaDB to name its JSON and UUID columns, which it otherwise reports as text."""

    def __init__(self, **settings: Any) -> None:
        self._needs_ssl = "ssl" in settings
        super().__init__(**settings)

    def write_packet(self, payload: bytes) -> None:
        # The reply to the server's greeting has four bytes of capabilities, five of settings and 23 reserved zeros.
        if payload[9:32] == bytes(23):
            if self._needs_ssl and not self.server_capabilities & CLIENT.SSL:
                raise pymysql.OperationalError(0, "SSL is required, but the server does not support it")
            # MariaDB clears the first capability. If the client does too, the last reserved bytes hold MariaDB's own.
            if not self.server_capabilities & CLIENT.LONG_PASSWORD:
                reply = bytearray(payload)
                reply[0] &= ~CLIENT.LONG_PASSWORD
                reply[28] = _EXTENDED_METADATA
                payload = bytes(reply)
        super().write_packet(payload)


@dataclass(frozen=True)
class Server:
    """The way to one server. Picklable."""

    access: MySqlAccess
    label: str

    @contextmanager
    def connect(self, stage: Stage) -> Iterator[Channel]:
        """Begin a read-only transaction on a new connection, and raise its errors as megadiff's."""
        with self._log_in() as connection:
            link = connection._sock  # PyMySQL has no public way to its socket
            link.settimeout(None)  # only the login has a time limit
            try:
                with current_monitor().stopping(partial(_shut_down, link)):
                    channel = Channel(link)
                    for statement in SETUP:
                        channel.execute(statement)
                    yield channel
            except ServerError as error:
                raise self._convert_error(_STATES.get(error.code, error.state), str(error), stage) from None
            except OSError as error:
                raise self._convert_error(CONNECTION_LOST, f"the connection was lost ({error})", stage) from None

    def stream(self, statement: str) -> Generator[pa.RecordBatch]:
        """Stream the cells of a statement's rows as bytes."""
        with self.connect(Stage.READING) as channel:
            names = [str(index) for index in range(len(channel.execute(statement)))]
            for cells in channel.read_rows(len(names)):
                yield pa.record_batch(cells, names)
            if channel.warnings:
                for _level, code, _message in fetch_rows(channel, "SHOW WARNINGS"):
                    if code in _INCOMPLETE_RESULTS:
                        raise DataError(f"{self.label}: {_INCOMPLETE_RESULTS[code]}.")

    def _log_in(self) -> Any:
        parameters, mode = self.access.parameters, find_ssl_mode(self.access)
        password = self.access.token() if self.access.token else parameters.get("password", "")
        settings: dict[str, Any] = {name: parameters.get(name) for name in ("host", "user", "database", "unix_socket")}
        if mode == "DISABLED":
            settings["ssl_disabled"] = True
        elif mode != "PREFERRED":
            settings["ssl"] = create_ssl_context(parameters, mode)
        try:
            return _Login(
                **settings,
                port=int(parameters.get("port", DEFAULT_PORT)),
                password=password.encode(),  # PyMySQL would encode it as Latin-1
                charset="utf8mb4",
                connect_timeout=_CONNECT_SECONDS,
                read_timeout=_CONNECT_SECONDS,
                program_name="megadiff",
            )
        except pymysql.Error as error:
            code, message = error.args[0], str(error.args[-1])
            cause = getattr(error, "original_exception", None)
            is_unknown_host = isinstance(cause, socket.gaierror) and cause.errno != socket.EAI_AGAIN
            is_permanent = is_unknown_host or isinstance(cause, ssl.SSLCertVerificationError)
            state = LOGIN_REFUSED if is_permanent else _STATES.get(code, LOGIN_REFUSED)
            raise self._convert_error(state, message, Stage.LOGIN) from None
        except RuntimeError as error:  # an authentication method that needs a package
            raise JobError(f"{self.label}: {error}. Install it.") from None

    def _convert_error(self, state: str, message: str, stage: Stage) -> MegadiffError:
        return convert_error(self.label, state, message, [self.access.parameters.get("password", "")], stage)


def fetch_rows(channel: Channel, statement: str) -> list[tuple[str, ...]]:
    """Run a statement with a small result, and return its cells as text. A null is empty."""
    rows: list[tuple[str, ...]] = []
    for cells in channel.read_rows(len(channel.execute(statement))):
        columns = [[(cell or b"").decode(errors="replace") for cell in column.to_pylist()] for column in cells]
        rows += zip(*columns, strict=True)
    return rows


def _shut_down(link: socket.socket) -> None:
    """End a read that another thread is blocked in. An SSL socket's own method is not safe for that."""
    with suppress(OSError):
        socket.socket.shutdown(link, socket.SHUT_RDWR)
