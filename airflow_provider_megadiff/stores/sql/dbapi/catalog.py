"""List the tables behind any DB-API driver, from the standard's INFORMATION_SCHEMA."""

from collections.abc import Iterable, Sequence
from typing import Any

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.spec.access import DbApiAccess
from airflow_provider_megadiff.stores.catalog import Catalog, CatalogRequest
from airflow_provider_megadiff.stores.sql.dbapi.table import DbApiDialect, RefusedError, fetch_first
from airflow_provider_megadiff.stores.sql.reader.catalog import (
    CatalogBuilder,
    build_catalog_label,
    find_schema,
    group_columns,
)
from airflow_provider_megadiff.stores.sql.reader.errors import Stage

_SYSTEM_SCHEMAS = ("information_schema", "pg_catalog", "mysql", "performance_schema", "sys")
_CURRENT_CATALOG = ("SELECT current_database()", "SELECT current_catalog", "SELECT DB_NAME()")
_CURRENT_SCHEMA = ("SELECT current_schema()", "SELECT current_schema", "SELECT SCHEMA_NAME()", "SELECT DATABASE()")
_TABLES = "SELECT TABLE_CATALOG, TABLE_SCHEMA, TABLE_NAME, TABLE_TYPE FROM INFORMATION_SCHEMA.TABLES"
_COLUMNS = """SELECT TABLE_CATALOG, TABLE_SCHEMA, TABLE_NAME, COLUMN_NAME, IS_NULLABLE
    FROM INFORMATION_SCHEMA.COLUMNS ORDER BY ORDINAL_POSITION"""
_PRIMARY_KEYS = """SELECT k.TABLE_CATALOG, k.TABLE_SCHEMA, k.TABLE_NAME, k.COLUMN_NAME
    FROM INFORMATION_SCHEMA.TABLE_CONSTRAINTS c JOIN INFORMATION_SCHEMA.KEY_COLUMN_USAGE k
        ON k.CONSTRAINT_CATALOG = c.CONSTRAINT_CATALOG AND k.CONSTRAINT_SCHEMA = c.CONSTRAINT_SCHEMA
        AND k.CONSTRAINT_NAME = c.CONSTRAINT_NAME AND k.TABLE_NAME = c.TABLE_NAME
    WHERE c.CONSTRAINT_TYPE = 'PRIMARY KEY' ORDER BY k.ORDINAL_POSITION"""


def list_tables(access: DbApiAccess, request: CatalogRequest) -> Catalog:
    """List the tables with their columns and primary keys. The standard's other keys miss those that are indexes."""
    origin = access.origin
    address = "/".join(filter(None, (origin.host, origin.database))) or "database"
    label = build_catalog_label(access.conn_type, address, request.scope)
    with DbApiDialect(label, access).connect(Stage.PLANNING) as connection:
        catalog, current = (_fetch_name(connection, forms) for forms in (_CURRENT_CATALOG, _CURRENT_SCHEMA))
        tables, columns, keys = (_fetch_rows(connection, sql, catalog) for sql in (_TABLES, _COLUMNS, _PRIMARY_KEYS))
    if tables is None or columns is None:
        raise JobError(
            f"{label} has no INFORMATION_SCHEMA that this login can read, so its tables cannot be listed. "
            "Reach it through a JDBC connection, or compare its tables one by one."
        )
    schemas = {schema for schema, _, _ in tables if schema.lower() not in _SYSTEM_SCHEMAS}
    if request.scope:
        current = find_schema(request.scope, sorted(schemas), label)
        schemas = {current}
    builder = CatalogBuilder(current or "")
    for schema, table, kind in tables:
        if schema in schemas and kind.upper() != "SEQUENCE":
            builder.add_table((schema, table), is_view="VIEW" in kind.upper())
    for schema, table, column, is_nullable in columns:
        builder.add_column((schema, table), column, is_nullable=is_nullable.upper() != "NO")
    for (schema, table), (names,) in group_columns(sorted(keys or (), key=lambda row: row[:2]), 2):
        builder.add_key((schema, table), list(dict.fromkeys(names)), is_primary=True)
    for info in builder.tables.values():
        info.unique_keys = info.foreign_keys = None
        info.primary_key = None if keys is None else info.primary_key
    return Catalog(label, builder.finish(), address=ascii((origin, catalog, current)))


def _fetch_name(connection: Any, statements: Iterable[str]) -> str | None:
    """Return the value that the first accepted statement gives, if there is one."""
    try:
        [(name,)] = fetch_first(connection, {statement: statement for statement in statements})[1]
    except RefusedError:
        return None
    return str(name) if name else None


def _fetch_rows(connection: Any, statement: str, catalog: str | None) -> list[Sequence[str]] | None:
    """Return the rows about one catalog, without their first cell, which names it. Return None if it is refused."""
    try:
        rows = fetch_first(connection, {statement: statement})[1]
    except RefusedError:
        return None
    return [tuple(map(str, row[1:])) for row in rows if catalog is None or str(row[0]).casefold() == catalog.casefold()]
