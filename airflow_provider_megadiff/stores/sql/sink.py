"""Open an SQL table as a sink. It is reached in the same ways as a source, and must be PostgreSQL's."""

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.spec.access import PostgresAccess, Resolver
from airflow_provider_megadiff.spec.sinks import PostgresSink
from airflow_provider_megadiff.stores.sql.postgres.server import Server
from airflow_provider_megadiff.stores.sql.postgres.sink.transaction import PostgresLoad
from airflow_provider_megadiff.stores.sql.source import find_access


def open_transaction(sink: PostgresSink, resolve: Resolver) -> PostgresLoad:
    """Begin to load a table."""
    access = find_access(sink.as_source(), resolve)
    if not isinstance(access, PostgresAccess):
        raise JobError(f"{sink.label} cannot be loaded through a Java driver. Use a postgresql:// URL or connection.")
    return PostgresLoad(sink, Server(access, sink.label, accept_row_security=False))
