"""List the tables of a SQLite file."""

import sqlite3
from contextlib import suppress
from pathlib import Path

from airflow_provider_megadiff.spec.access import SqliteAccess
from airflow_provider_megadiff.stores.catalog import Catalog, CatalogRequest
from airflow_provider_megadiff.stores.sql.reader.catalog import (
    CatalogBuilder,
    build_catalog_label,
    find_schema,
    group_columns,
)
from airflow_provider_megadiff.stores.sql.reader.errors import Stage
from airflow_provider_megadiff.stores.sql.sqlite.table import SqliteDialect

_TABLES = """SELECT name, type FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"""
_COLUMNS = """SELECT name, "notnull", pk FROM pragma_table_xinfo(?) WHERE hidden <> 1 ORDER BY cid"""
_PRIMARY_KEY = "SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk"
_UNIQUE_KEYS = """SELECT list.name, info.name FROM pragma_index_list(?) list, pragma_index_info(list.name) info
    WHERE list."unique" AND NOT list.partial AND list.origin <> 'pk' ORDER BY list.name, info.seqno"""
_FOREIGN_KEYS = """SELECT id, "table", "from", "to" FROM pragma_foreign_key_list(?) ORDER BY id, seq"""


def list_tables(access: SqliteAccess, request: CatalogRequest) -> Catalog:
    """List the tables with their structure."""
    path = Path(access.path).expanduser().absolute()
    label = build_catalog_label("SQLite", str(path), None)
    find_schema(request.scope or "main", ["main"], label)
    builder = CatalogBuilder("")
    with SqliteDialect("SQLite", path).connect(Stage.PLANNING) as connection:
        for name, kind in connection.execute(_TABLES).fetchall():
            builder.add_table(("", name), is_view=kind == "view")
            with suppress(sqlite3.OperationalError):  # a broken view or virtual table fails when it is read
                _read_structure(connection, name, builder)
    return Catalog(label, builder.finish())


def _read_structure(connection: sqlite3.Connection, name: str, builder: CatalogBuilder) -> None:
    table = ("", name)
    for column, is_required, key_position in connection.execute(_COLUMNS, [name]):
        builder.add_column(table, column, is_nullable=not (is_required or key_position))
    builder.add_key(table, _find_primary_key(connection, name), is_primary=True)
    for _, (columns,) in group_columns(connection.execute(_UNIQUE_KEYS, [name]), 1):
        if all(columns):  # an expression has no name
            builder.add_key(table, columns, is_primary=False)
    for (_, target), (columns, referred) in group_columns(connection.execute(_FOREIGN_KEYS, [name]).fetchall(), 2):
        named = referred if all(referred) else _find_primary_key(connection, target)
        builder.add_foreign_key(table, columns, ("", target), named)


def _find_primary_key(connection: sqlite3.Connection, table: str) -> list[str]:
    return [column for (column,) in connection.execute(_PRIMARY_KEY, [table])]
