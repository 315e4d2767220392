"""Turn a database's errors into megadiff's, by their standard SQLSTATE."""

import re
from collections.abc import Iterable
from enum import Enum, auto

from airflow_provider_megadiff.errors import DataError, JobError, MegadiffError, TransientError
from airflow_provider_megadiff.redaction import mark_quotes
from airflow_provider_megadiff.runtime.retries import RetryableError

CONNECTION_LOST = "08006"
LOGIN_REFUSED = "28000"
LOCK_NOT_AVAILABLE = "55P03"
NOT_SUPPORTED = "0A000"
PERMISSION_DENIED = "42501"
QUERY_CANCELLED = "57014"

_TRANSIENT = ("08", "40", "53", LOCK_NOT_AVAILABLE, "57033", "57P0", "58", "72", "HYT")
"""Lost connections, deadlocks, a lack of resources, lock timeouts, shutdowns, I/O errors, old snapshots, timeouts."""
_TIMEOUT_SETTINGS = {"25P03": "idle_in_transaction_session_timeout", "25P04": "transaction_timeout"}
_TOO_MANY_COLUMNS = "54011"
_BAD_ENCODING = ("22021", "22P05")
_ABOUT_THE_JOB = ("25", "28", PERMISSION_DENIED, "57", "70")
"""Writes, rights and interruptions, whose messages quote no row."""
_ABOUT_NAMES = ("3D", "3F", "42")
"""Unknown databases, schemas, tables and columns, and errors of syntax."""
_CURES = {
    "25": "A source may only read.",
    **dict.fromkeys(("57", "70"), "Raise the database's statement timeout, or read in more 'partitions'."),
}
_ROW_SECURITY_CURE = (
    "The policy may hide rows from this login. Use a login that has BYPASSRLS, or set 'accept_row_security: true' "
    "on the source to read only the rows that this one can see."
)


class Stage(Enum):
    """What was being done when an error came."""

    LOGIN = auto()
    PLANNING = auto()
    READING = auto()


def is_transient(state: str) -> bool:
    """Tell whether a retry can cure an error with this SQLSTATE."""
    return state.startswith(_TRANSIENT)


def convert_error(label: str, state: str, message: str, secrets: Iterable[str], stage: Stage) -> MegadiffError:
    """Build the error for a database's message, without its secrets.

    While rows are being read, only some kinds of message are passed on, since the others can quote a protected value.
    """
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        message = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", message)
    first_line = " ".join(message.strip().partition("\n")[0].split()).rstrip(".:")
    cause = f"{label}: {first_line}."
    if is_transient(state):
        return RetryableError(cause)
    if state in _TIMEOUT_SETTINGS:
        return JobError(f"{cause} Raise the server's {_TIMEOUT_SETTINGS[state]} for this login.")
    if state == PERMISSION_DENIED and "row-level security" in message:
        return JobError(f"{cause} {_ROW_SECURITY_CURE}")
    if state in _BAD_ENCODING:
        return DataError(
            f"{label}: some text cannot be converted between the database's encoding and UTF-8 (SQLSTATE {state}). "
            "For a SQL_ASCII database, name the real encoding in a postgresql:// URL or in the connection's extra, "
            "as in client_encoding=LATIN1."
        )
    if state == _TOO_MANY_COLUMNS:
        return JobError(
            f"{label}: it has too many columns for one statement, in which a PostgreSQL array counts twice. "
            "Read fewer at a time, with a 'query' or a comparison's 'fields'."
        )
    if stage is Stage.LOGIN:
        return JobError(f"{cause} Check the connection's address, user, password and SSL settings.")
    if stage is Stage.PLANNING or state.startswith(_ABOUT_THE_JOB):
        cure = _CURES.get(state[:2], "Check 'table' or 'query', and the user's rights.")
        error = JobError(f"{cause} {cure}")
        # Planning runs the query to find its bounds, so the database can fail on a row here too.
        return error if state.startswith((*_ABOUT_THE_JOB, *_ABOUT_NAMES)) else mark_quotes(error, first_line)
    if state == NOT_SUPPORTED:
        return JobError(
            f"{label}: the database or its driver does not support this read (SQLSTATE {state}). Some drivers cannot "
            "return exact dates and times: cast such columns to text in a 'query'."
        )
    return DataError(
        f"{label}: the database failed on a row, with SQLSTATE {state}. Its message is left out, since it can quote "
        "data. Run the query in the database's own client to see it."
    )


def type_changed() -> TransientError:
    """Build the error for a value that was not there when a column's type was fitted. The reader adds the column."""
    return TransientError("it changed in a way that needs another type while it was read. Run the job again")
