"""A database's errors as ours, by their standard SQLSTATE."""

import re
from collections.abc import Iterable
from enum import Enum, auto

from airflow_provider_megadiff.redaction import mark_quotes
from airflow_provider_megadiff.spec.errors import DataError, JobError, MegadiffError
from airflow_provider_megadiff.stores.retries import RetryableError

CONNECTION_LOST = "08006"
LOGIN_REFUSED = "28000"

_PASSING = ("08", "40", "53", "55P03", "57P0", "58", "HYT")
"""Lost connections, deadlocks, a lack of resources, lock timeouts, shutdowns, I/O errors and timeouts."""
_ABOUT_THE_JOB = ("25", "28", "42501", "57", "70")
"""Writes, rights and interruptions, whose messages quote no row."""
_ABOUT_NAMES = ("3D", "3F", "42")
"""Unknown databases, schemas, tables and columns, and errors of syntax."""
_CURES = {
    "25": "A source may only read.",
    **dict.fromkeys(("57", "70"), "Raise the database's statement timeout, or read in more 'partitions'."),
}


class Stage(Enum):
    LOGIN = auto()
    PLANNING = auto()
    READING = auto()


def explained(label: str, state: str, message: str, secrets: Iterable[str], stage: Stage) -> MegadiffError:
    """While rows are being read, only some kinds of message are passed on: the others can quote a protected value."""
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        message = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", message)
    words = " ".join(message.strip().partition("\n")[0].split()).rstrip(".:")
    cause = f"{label}: {words}."
    if state.startswith(_PASSING):
        return RetryableError(cause)
    if stage is Stage.LOGIN:
        return JobError(f"{cause} Check the connection's address, user, password and SSL settings.")
    if stage is Stage.PLANNING or state.startswith(_ABOUT_THE_JOB):
        cure = _CURES.get(state[:2], "Check 'table' or 'query', and the user's rights.")
        error = JobError(f"{cause} {cure}")
        # Planning runs the query to find its bounds, so the database can fail on a row here too.
        return error if state.startswith((*_ABOUT_THE_JOB, *_ABOUT_NAMES)) else mark_quotes(error, words)
    return DataError(
        f"{label}: the database failed on a row, with SQLSTATE {state}. Its message is left out, since it can quote "
        "data. Run the query in the database's own client to see it."
    )
