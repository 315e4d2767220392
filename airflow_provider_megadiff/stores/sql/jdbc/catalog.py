"""List the tables of a database through the metadata of its JDBC driver."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from airflow_provider_megadiff.secrets import find_secrets
from airflow_provider_megadiff.spec.access import JdbcAccess
from airflow_provider_megadiff.spec.databases import BaseSqlSource
from airflow_provider_megadiff.stores.catalog import Catalog, CatalogRequest
from airflow_provider_megadiff.stores.sql.jdbc.database import Database
from airflow_provider_megadiff.stores.sql.jdbc.jvm import JavaError
from airflow_provider_megadiff.stores.sql.reader.catalog import (
    CatalogBuilder,
    TableId,
    build_catalog_label,
    find_schema,
    group_columns,
)
from airflow_provider_megadiff.stores.sql.reader.errors import Stage

_SYSTEM_SCHEMAS = re.compile(
    r"information_schema|pg_\w+|mysql|performance_schema|sys|sys(?:cat|ibm\w*|stat|tools|tem)|[cm]dsys|ctxsys|xdb",
    re.IGNORECASE,
)
_NOT_USER_TABLES = re.compile("SYSTEM|TEMP|INDEX|SEQUENCE|SYNONYM|ALIAS|TYPE")
_MAY_BE_NULL = ("1", "2")


def list_tables(source: BaseSqlSource, access: JdbcAccess, request: CatalogRequest) -> Catalog:
    """List the tables that the driver shows, with as much of their structure as it knows."""
    with Database(access, "JDBC", source.accept_row_security).connect(Stage.PLANNING) as connection:
        metadata = _Metadata(connection)
        label = build_catalog_label(metadata.product, f"{metadata.catalog or ''} (JDBC)".strip(), request.scope)
        scope = find_schema(request.scope, metadata.list_schemas(), label) if request.scope else None
        default, tables = scope or metadata.default_schema, metadata.list_tables(scope)
        builder = CatalogBuilder(default)
        for table, is_view in tables.items():
            builder.add_table(table, is_view=is_view)
            info = builder.tables[table]
            try:
                metadata.read_structure(table, builder, has_keys=not is_view and request.is_wanted(info.name))
            except JavaError:  # drivers need not offer these calls
                info.nullable = info.primary_key = info.unique_keys = info.foreign_keys = None
                with suppress(JavaError):
                    connection.rollback()
    address = access.url
    for secret in filter(None, find_secrets(address)):
        address = address.replace(secret, "")
    return Catalog(label, builder.finish(), address=address)


class _Metadata:
    """A driver's metadata. Where a database has no schemas, as in MySQL, its catalogs take their place."""

    def __init__(self, connection: Any) -> None:
        self._metadata = connection.getMetaData()
        self._has_schemas = bool(self._metadata.supportsSchemasInDataManipulation())
        self._space = "SCHEM" if self._has_schemas else "CAT"
        self.product = str(self._metadata.getDatabaseProductName())
        self.catalog = connection.getCatalog()
        self.default_schema = str((connection.getSchema() if self._has_schemas else self.catalog) or "")

    def list_schemas(self) -> list[str]:
        """List the names of the schemas."""
        rows = self._metadata.getSchemas() if self._has_schemas else self._metadata.getCatalogs()
        return [name for (name,) in _fetch(rows, f"TABLE_{self._space}")]

    def list_tables(self, scope: str | None) -> dict[TableId, bool]:
        """List the tables of one schema, or else all the user's, each with whether it is a view."""
        catalog = scope if scope and not self._has_schemas else self.catalog  # null may mean the current one
        rows = self._metadata.getTables(catalog, None, "%", None)
        return {
            (schema, name): "VIEW" in kind
            for schema, name, kind in _fetch(rows, f"TABLE_{self._space}", "TABLE_NAME", "TABLE_TYPE")
            if kind
            and not _NOT_USER_TABLES.search(kind)
            and (schema == scope if scope else not _SYSTEM_SCHEMAS.fullmatch(schema))
        }

    def read_structure(self, table: TableId, builder: CatalogBuilder, *, has_keys: bool) -> None:
        """Add a table's columns and keys to the builder."""
        metadata, (schema, name) = self._metadata, table
        table_id = (self.catalog, schema, name) if self._has_schemas else (schema or None, None, name)
        columns = metadata.getColumns(*table_id, "%")  # this takes patterns, so it may find other tables too
        for *found, column, nulls in _fetch(columns, f"TABLE_{self._space}", "TABLE_NAME", "COLUMN_NAME", "NULLABLE"):
            if tuple(found) == table:
                builder.add_column(table, column, is_nullable=nulls in _MAY_BE_NULL)
        if not has_keys:
            return
        key = sorted(_fetch(metadata.getPrimaryKeys(*table_id), "KEY_SEQ", "COLUMN_NAME"), key=lambda row: int(row[0]))
        builder.add_key(table, [column for _, column in key], is_primary=True)
        indexes = _fetch(metadata.getIndexInfo(*table_id, True, True), "INDEX_NAME", "FILTER_CONDITION", "COLUMN_NAME")
        for (index, condition), (names,) in group_columns(indexes, 2):
            if index and not condition and set(names) <= set(builder.tables[table].nullable or ()):
                builder.add_key(table, names, is_primary=False)
        cells = ("FK_NAME", f"PKTABLE_{self._space}", "PKTABLE_NAME", "FKCOLUMN_NAME", "PKCOLUMN_NAME")
        references = sorted(_fetch(metadata.getImportedKeys(*table_id), *cells), key=lambda row: row[:3])
        for (_, target_schema, target), (names, referred) in group_columns(references, 3):
            builder.add_foreign_key(table, names, (target_schema, target), referred)


def _fetch(rows: Any, *names: str) -> Sequence[tuple[str, ...]]:
    """Read some columns of a ResultSet as text, and close it. A null is empty."""
    found = []
    with rows:
        while rows.next():
            found.append(tuple(str(rows.getString(name) or "") for name in names))
    return found
