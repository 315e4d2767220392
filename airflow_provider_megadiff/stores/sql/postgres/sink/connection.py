"""Transactions that write to a server, and what their errors mean for a load or a repair."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

import psycopg

from airflow_provider_megadiff.errors import DataError, JobError, MegadiffError, TransientError
from airflow_provider_megadiff.monitor import current_monitor
from airflow_provider_megadiff.redaction import mark_quotes
from airflow_provider_megadiff.stores.sql.postgres.login import connection_string
from airflow_provider_megadiff.stores.sql.postgres.server import Server, Transaction
from airflow_provider_megadiff.stores.sql.postgres.session import build_setup
from airflow_provider_megadiff.stores.sql.reader.errors import Stage, is_transient

# Whatever the server's default, a statement must see what was committed while it waited for its lock.
_BEGIN = "BEGIN ISOLATION LEVEL READ COMMITTED, READ WRITE"
_OLDEST_VERSION = 120_000
UNCHANGED = "The table was left as it is."
_RERUN = "The table has either its old rows or all the new ones. Run the job again."
_ORDER_TABLES = "Add rows to the parent table first, and delete rows from the child table first."
_FOREIGN_KEY_VIOLATION = "23503"
_UNDEFINED_TABLE = "42P01"


class WriteTransaction(Transaction):
    """A transaction that may write."""

    def commit(self) -> None:
        """Commit. Without this, the transaction is rolled back when its connection closes."""
        self._connection.execute("COMMIT")

    def fetch_value(self, statement: str, *values: object) -> object:
        """Run a statement, and return the first value of its result, or None if it has no row."""
        row = self.execute(statement, *values).fetchone()
        return row[0] if row else None

    def has_row(self, query: str) -> bool:
        """Tell whether a query gives any row."""
        return bool(self.fetch_value(f"SELECT EXISTS ({query})"))

    def copy(self, table: str, lines: memoryview) -> None:
        """Add lines of COPY's text to a table that this transaction made. Frozen rows are cheaper to read back."""
        with (
            current_monitor().stopping(self._connection.cancel),
            self._connection.cursor().copy(f"COPY {table} FROM STDIN (FREEZE)".encode()) as copy,
        ):
            copy.write(lines)


@contextmanager
def begin(server: Server) -> Iterator[WriteTransaction]:
    """Connect, and begin a transaction. The driver's errors in the block are raised as megadiff's."""
    with server.convert_errors(Stage.LOGIN):
        connection = psycopg.connect(connection_string(server.access), autocommit=True, prepare_threshold=None)
    with closing(connection), convert_errors(server.label):
        if connection.info.server_version < _OLDEST_VERSION:
            raise JobError(f"{server.label}: writing needs PostgreSQL 12 or later. Upgrade the server.")
        connection.execute(f"{_BEGIN}; {build_setup(accept_row_security=False)}")
        yield WriteTransaction(server, connection)


@contextmanager
def convert_errors(label: str) -> Iterator[None]:
    """Raise the driver's errors as megadiff's."""
    try:
        yield
    except psycopg.Error as error:
        raise _convert_error(label, error) from None


def _convert_error(label: str, error: psycopg.Error) -> MegadiffError:
    """Build the error for a failed statement. The server's detail quotes rows, and is always left out."""
    state, message = error.sqlstate, (error.diag.message_primary or "the connection was lost").rstrip(".")
    cause = f"{label}: {message}."
    if state is None or is_transient(state):
        return TransientError(f"{cause} {_RERUN}")
    if state == _UNDEFINED_TABLE and "_megadiff_" in message:
        return lost_staging(label)
    if state.startswith("23") and error.diag.source_function != "exec_stmt_raise":
        cure = _ORDER_TABLES if state == _FOREIGN_KEY_VIOLATION else "Fix the rows, or the constraint."
        return DataError(f"{cause} {UNCHANGED} {cure}")
    if state.startswith(("0A", "25", "3F", "42", "54", "55", "57")):
        return JobError(f"{cause} {UNCHANGED} Check 'table', and the user's rights and limits.")
    return mark_quotes(DataError(f"{cause} {UNCHANGED} The server refused a row, with SQLSTATE {state}."), message)


def lost_staging(label: str) -> TransientError:
    """Build the error for staged rows that are no longer as their tasks left them."""
    return TransientError(
        f"{label}: staged rows were lost, as happens when the server restarts. {UNCHANGED} Run the job again."
    )
