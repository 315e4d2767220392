"""Resolves connection ids through Airflow. Importing this module does not import Airflow."""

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
    """Look a connection up, and return the access that it gives.

    Pass this function as `resolve` to `compare`, `ingest` or `compact`. Outside a task, it looks in `AIRFLOW_CONN_*`
    variables, the secrets backend and Airflow's database.
    """
    # Airflow logs to standard output, where a command prints its results.
    with _lock, redirect_stdout(sys.stderr), _search_database():
        found: Access = resolve_name(wanted.hook)(conn_id).access()
    return found


@contextmanager
def _search_database() -> Iterator[None]:
    """Make Airflow search its database outside a task too, as `airflow connections get` does.

    The variable is private to Airflow. It cannot be in `operators/compat.py`, because the command line needs it too.
    """
    if _PROCESS_CONTEXT in os.environ:
        yield
        return
    os.environ[_PROCESS_CONTEXT] = "server"
    try:
        yield
    finally:
        del os.environ[_PROCESS_CONTEXT]
