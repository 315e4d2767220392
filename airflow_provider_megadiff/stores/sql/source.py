"""Choose the dialect of an SQL source. Each is imported only when it is used, since it loads a driver."""

from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.spec.access import JdbcAccess, PostgresAccess, Resolver, SqlAccess, access
from airflow_provider_megadiff.spec.databases import JdbcSource, SqlSource, revealed
from airflow_provider_megadiff.stores.base import OpenSource, ScanRequest
from airflow_provider_megadiff.stores.sql.reader.dialect import Dialect
from airflow_provider_megadiff.stores.sql.reader.table import open_table


def open_source(source: SqlSource, resolve: Resolver, request: ScanRequest) -> AbstractContextManager[OpenSource]:
    """Open a table or query."""
    return open_table(source, _create_dialect(source, _find_access(source, resolve)), request)


def _create_dialect(source: SqlSource, found: SqlAccess) -> Dialect[Any, Any]:
    if isinstance(found, PostgresAccess):
        from airflow_provider_megadiff.stores.sql.postgres import table as postgres

        return postgres.create_dialect(source, found)
    from airflow_provider_megadiff.stores.sql.jdbc import table as jdbc

    assert isinstance(found, JdbcAccess)
    return jdbc.create_dialect(source, found)


def _find_access(source: SqlSource, resolve: Resolver) -> SqlAccess:
    found = (
        access(resolve, source.conn_id, SqlAccess)
        if source.conn_id
        else JdbcAccess(revealed(source.url or ""), source.login)
    )
    if not isinstance(found, JdbcAccess):
        return found
    if isinstance(source, JdbcSource):
        found = replace(found, driver=source.driver or found.driver, jars=source.jars or found.jars)
    if found.url.startswith("jdbc:") and not found.url.startswith("jdbc:postgresql:"):
        if not isinstance(source, JdbcSource):
            raise JobError("The URL of this source is not PostgreSQL's. Give the source the type 'jdbc'.")
        return found
    from airflow_provider_megadiff.stores.sql.postgres.login import NeedsDriverError, url_access

    if isinstance(source, JdbcSource) and not found.url.startswith(("jdbc:", "postgres")):
        raise JobError("The 'url' of a JDBC source must start with jdbc:, as in jdbc:h2:tcp://host/database.")
    try:
        return url_access(found.url, found.properties, source.iam_region)
    except NeedsDriverError:
        if found.jars or found.driver:
            return found
        raise
