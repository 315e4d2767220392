"""Connection ids, looked up in Airflow. Importing this module does not import Airflow."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pkgutil import resolve_name

from airflow_provider_megadiff.spec.access import Access

_PROCESS_CONTEXT = "_AIRFLOW_PROCESS_CONTEXT"
_lock = threading.RLock()


def resolve(conn_id: str, wanted: type[Access]) -> Access:
    """The access that a connection gives. Pass this as `resolve` to `compare`, `ingest` or `compact`.

    Outside a task, it looks in `AIRFLOW_CONN_*` variables, the secrets backend and Airflow's database.
    """
    # Airflow logs to standard output, where a command prints its results.
    with _lock, redirect_stdout(sys.stderr), _database_searched():
        found: Access = resolve_name(wanted.hook)(conn_id).access()
    return found


@contextmanager
def _database_searched() -> Iterator[None]:
    """Outside a task, Airflow skips its database unless told so, as `airflow connections get` does. Tasks ignore it."""
    if _PROCESS_CONTEXT in os.environ:
        yield
        return
    os.environ[_PROCESS_CONTEXT] = "server"
    try:
        yield
    finally:
        del os.environ[_PROCESS_CONTEXT]
