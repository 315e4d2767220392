"""Choose the dialect of an SQL source. Each is imported only when it is used, since it loads a driver."""

from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.spec.access import (
    DbApiAccess,
    JdbcAccess,
    MySqlAccess,
    PostgresAccess,
    Resolver,
    SqlAccess,
    SqliteAccess,
    access,
)
from airflow_provider_megadiff.spec.databases import (
    BaseSqlSource,
    JdbcSource,
    PostgresSource,
    SqlSource,
    find_sqlite_path,
    reveal,
)
from airflow_provider_megadiff.stores.base import OpenSource, ScanRequest
from airflow_provider_megadiff.stores.repair import RepairTarget
from airflow_provider_megadiff.stores.sql.reader.dialect import Dialect
from airflow_provider_megadiff.stores.sql.reader.table import open_table

_POSTGRES_SCHEMES = ("postgres", "postgresql")
_MYSQL_SCHEMES = ("mysql", "mariadb")


def open_source(source: BaseSqlSource, resolve: Resolver, request: ScanRequest) -> AbstractContextManager[OpenSource]:
    """Open a table or query."""
    return open_table(source, _create_dialect(source, find_access(source, resolve)), request)


def open_repair_target(source: BaseSqlSource, resolve: Resolver) -> RepairTarget:
    """Look up a table that is to be repaired."""
    if source.query:
        raise JobError("The right side is a 'query', so its rows do not map back to a table. Give it a 'table'.")
    found = find_access(source, resolve)
    if not isinstance(found, PostgresAccess):
        raise JobError(
            "The right side of a repair must be a PostgreSQL or DynamoDB table, reached without a Java driver. "
            "To change anything else, load it again."
        )
    from airflow_provider_megadiff.stores.sql.postgres.repair import PostgresTarget

    return PostgresTarget(source, found)


def _create_dialect(source: BaseSqlSource, found: SqlAccess) -> Dialect[Any, Any]:
    if source.iam_region and not isinstance(found, PostgresAccess | MySqlAccess):
        raise JobError("'iam_region' works only with PostgreSQL and MySQL, read without a Java driver.")
    zero_dates_as_null = isinstance(source, SqlSource) and source.zero_dates_as_null
    if zero_dates_as_null and not isinstance(found, MySqlAccess):
        raise JobError("'zero_dates_as_null' works only with MySQL and MariaDB, read without a Java driver.")
    match found:
        case PostgresAccess():
            from airflow_provider_megadiff.stores.sql.postgres import table as postgres

            return postgres.create_dialect(source, found)
        case MySqlAccess():
            from airflow_provider_megadiff.stores.sql.mysql import table as mysql

            return mysql.create_dialect(source, found, zero_dates_as_null=zero_dates_as_null)
        case SqliteAccess():
            from airflow_provider_megadiff.stores.sql.sqlite import table as sqlite

            return sqlite.create_dialect(source, found)
        case DbApiAccess():
            from airflow_provider_megadiff.stores.sql.dbapi import table as dbapi

            return dbapi.create_dialect(source, found)
    from airflow_provider_megadiff.stores.sql.jdbc import table as jdbc

    assert isinstance(found, JdbcAccess)
    return jdbc.create_dialect(source, found)


def find_access(source: BaseSqlSource, resolve: Resolver) -> SqlAccess:
    """Find the way to a source's database, from its connection or its URL."""
    if source.conn_id is None:
        return _read_url(source, JdbcAccess(reveal(source.url or ""), source.login))
    found = access(resolve, source.conn_id, SqlAccess)
    if isinstance(found, JdbcAccess):
        return _read_url(source, found)
    if not isinstance(source, SqlSource) and not isinstance(found, PostgresAccess):
        raise JobError(f"The connection {source.conn_id!r} is for {found.kind}. Give the source the type 'sql'.")
    return found


def _read_url(source: BaseSqlSource, given: JdbcAccess) -> SqlAccess:
    """Choose the way to a URL's database. Java is used only where no native dialect can serve."""
    if isinstance(source, JdbcSource | SqlSource):
        given = replace(given, driver=source.driver or given.driver, jars=source.jars or given.jars)
    is_jdbc = given.url.startswith("jdbc:")
    scheme = given.url.removeprefix("jdbc:").partition(":")[0].partition("+")[0]  # SQLAlchemy adds +driver
    if isinstance(source, PostgresSource):
        if scheme not in _POSTGRES_SCHEMES and (is_jdbc or scheme in (*_MYSQL_SCHEMES, "sqlite")):
            raise JobError("The URL of this source is not PostgreSQL's. Give the source the type 'jdbc' or 'sql'.")
        return _read_postgres_url(source, given)
    if scheme in _POSTGRES_SCHEMES:
        return _read_postgres_url(source, given)
    if isinstance(source, SqlSource) and not (is_jdbc and (given.jars or given.driver)):
        if scheme in _MYSQL_SCHEMES:
            from airflow_provider_megadiff.stores.sql.mysql.login import url_access

            return url_access(given.url, given.properties, source.iam_region)
        path = find_sqlite_path(given.url)
        if path is not None:
            return SqliteAccess(path)
    if is_jdbc:
        return given
    if isinstance(source, JdbcSource):
        raise JobError("The 'url' of a JDBC source must start with jdbc:, as in jdbc:h2:tcp://host/database.")
    raise JobError(
        "The 'url' of an SQL source must start with postgresql://, mysql://, mariadb://, sqlite:/// or jdbc:. "
        "Reach any other database through the 'conn_id' of an Airflow connection."
    )


def _read_postgres_url(source: BaseSqlSource, given: JdbcAccess) -> SqlAccess:
    from airflow_provider_megadiff.stores.sql.postgres.login import NeedsDriverError, url_access

    try:
        return url_access(given.url, given.properties, source.iam_region)
    except NeedsDriverError:
        if given.jars or given.driver:
            return given
        raise
