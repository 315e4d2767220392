"""Choose the dialect that lists a database's tables. Each is imported only when it is used."""

from functools import partial

from airflow_provider_megadiff.runtime.retries import call_with_retries
from airflow_provider_megadiff.spec.access import (
    DbApiAccess,
    JdbcAccess,
    MySqlAccess,
    PostgresAccess,
    Resolver,
    SqlAccess,
    SqliteAccess,
)
from airflow_provider_megadiff.spec.databases import BaseSqlSource
from airflow_provider_megadiff.stores.catalog import Catalog, CatalogRequest
from airflow_provider_megadiff.stores.sql.source import find_access


def list_tables(source: BaseSqlSource, resolve: Resolver, request: CatalogRequest) -> Catalog:
    """List the tables of a database, or of one schema."""
    return call_with_retries(partial(_list_tables, source, find_access(source, resolve), request))


def _list_tables(source: BaseSqlSource, found: SqlAccess, request: CatalogRequest) -> Catalog:
    match found:
        case PostgresAccess():
            from airflow_provider_megadiff.stores.sql.postgres import catalog as postgres

            return postgres.list_tables(source, found, request)
        case MySqlAccess():
            from airflow_provider_megadiff.stores.sql.mysql import catalog as mysql

            return mysql.list_tables(found, request)
        case SqliteAccess():
            from airflow_provider_megadiff.stores.sql.sqlite import catalog as sqlite

            return sqlite.list_tables(found, request)
        case JdbcAccess():
            from airflow_provider_megadiff.stores.sql.jdbc import catalog as jdbc

            return jdbc.list_tables(source, found, request)
    assert isinstance(found, DbApiAccess)
    from airflow_provider_megadiff.stores.sql.dbapi import catalog as dbapi

    return dbapi.list_tables(found, request)
