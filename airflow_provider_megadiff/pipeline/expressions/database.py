"""The DuckDB database in which expressions are parsed and run. It holds no data, and can reach none."""

from functools import cache

import duckdb

_LOCKDOWN = (
    "SET GLOBAL TimeZone = 'UTC'",  # this and the calendar would otherwise come from each machine's own settings
    "SET GLOBAL Calendar = 'gregorian'",
    "SET enable_external_access = false",
    "SET lock_configuration = true",
)


@cache
def _open_database() -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(
        config={
            "allow_community_extensions": False,
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "temp_directory": "",  # no row is ever spilled
            "threads": 1,  # each query runs on its caller's thread, and the engine runs many callers
        }
    )
    for statement in _LOCKDOWN:
        database.execute(statement)
    return database


def connect() -> duckdb.DuckDBPyConnection:
    """Open a connection for one thread. It has no access to files or the network, and its settings are locked."""
    return _open_database().cursor()
