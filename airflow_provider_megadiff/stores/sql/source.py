"""Which reader takes an SQL source. PostgreSQL is read natively, whichever way it is named."""

from contextlib import AbstractContextManager
from dataclasses import replace

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.spec.access import JdbcAccess, PostgresAccess, Resolver, SqlAccess, access
from airflow_provider_megadiff.spec.databases import JdbcSource, SqlSource, revealed
from airflow_provider_megadiff.stores.base import OpenSource, ScanRequest


def open_source(source: SqlSource, resolve: Resolver, request: ScanRequest) -> AbstractContextManager[OpenSource]:
    way_in = _way_in(source, resolve)
    if isinstance(way_in, PostgresAccess):
        from airflow_provider_megadiff.stores.sql.postgres.table import open_postgres

        return open_postgres(source, way_in)
    from airflow_provider_megadiff.stores.sql.jdbc.table import open_jdbc

    assert isinstance(way_in, JdbcAccess)
    return open_jdbc(source, way_in)


def _way_in(source: SqlSource, resolve: Resolver) -> SqlAccess:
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
