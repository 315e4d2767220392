"""Looks connections up. Some of Airflow's own hooks continue without a missing connection, so we check first."""

import json

from airflow.sdk import BaseHook, Connection
from airflow.sdk.exceptions import AirflowNotFoundException

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.spec.access import ConnectionAccess


def find_connection(conn_id: str, *types: str) -> Connection:
    """Return the connection with this id. If `types` are given, it must have one of them."""
    try:
        connection = BaseHook.get_connection(conn_id)
    except AirflowNotFoundException:
        raise JobError(f"There is no Airflow connection {conn_id!r}. Check 'conn_id'.") from None
    if types and connection.conn_type not in types:
        raise JobError(
            f"The connection {conn_id!r} has the type {connection.conn_type!r}, but the job needs one of type "
            f"{' or '.join(map(repr, types))}."
        )
    try:  # Airflow would only log this, and continue without settings such as `sslmode`
        json.loads(connection.extra or "{}")
    except ValueError:
        raise JobError(f"The extra of the connection {conn_id!r} is not valid JSON. Fix it in Airflow.") from None
    return connection


class ConnectionHook:
    """Reads the fields of a connection of any type, for stores that have no hook of their own."""

    def __init__(self, conn_id: str) -> None:
        self.conn_id = conn_id

    def access(self) -> ConnectionAccess:
        """Return the connection's fields."""
        found = find_connection(self.conn_id)
        return ConnectionAccess(
            found.conn_type, found.host, found.port, found.schema, found.login, found.password, found.extra_dejson
        )
