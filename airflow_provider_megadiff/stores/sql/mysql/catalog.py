"""List the tables of a MySQL or MariaDB database, which is what those call a schema."""

from uuid import uuid4

from airflow_provider_megadiff.spec.access import MySqlAccess
from airflow_provider_megadiff.stores.catalog import Catalog, CatalogRequest
from airflow_provider_megadiff.stores.sql.mysql.login import DEFAULT_PORT
from airflow_provider_megadiff.stores.sql.mysql.protocol import Channel, ServerError
from airflow_provider_megadiff.stores.sql.mysql.server import Server, fetch_rows
from airflow_provider_megadiff.stores.sql.reader.catalog import (
    CatalogBuilder,
    build_catalog_label,
    find_schema,
    group_columns,
)
from airflow_provider_megadiff.stores.sql.reader.errors import Stage
from airflow_provider_megadiff.stores.sql.reader.names import quote_table

_SYSTEM_SCHEMAS = ("information_schema", "mysql", "performance_schema", "sys")
_ACCESS_DENIED = (1044, 1142)
# The catalog compares names without regard to case, so each row brings the exact names, and they are sorted as bytes.
_TABLES = """SELECT table_schema, table_name, table_type FROM information_schema.tables
    WHERE table_schema = {0} AND table_type NOT IN ('SEQUENCE', 'TEMPORARY')"""
_COLUMNS = """SELECT table_schema, table_name, column_name, is_nullable FROM information_schema.columns
    WHERE table_schema = {0} ORDER BY ordinal_position"""
_KEYS = """SELECT table_schema, table_name, index_name, column_name FROM information_schema.statistics
    WHERE table_schema = {0} AND non_unique = 0 ORDER BY HEX(table_schema), HEX(table_name), index_name, seq_in_index"""
_FOREIGN_KEYS = """SELECT table_schema, table_name, constraint_name, referenced_table_schema, referenced_table_name,
        column_name, referenced_column_name FROM information_schema.key_column_usage
    WHERE table_schema = {0} AND referenced_table_name IS NOT NULL
    ORDER BY HEX(table_schema), HEX(table_name), constraint_name, ordinal_position"""


def list_tables(access: MySqlAccess, request: CatalogRequest) -> Catalog:
    """List the tables of the schema, else of the connection's database, else of all but the system's."""
    with Server(access, "MySQL").connect(Stage.PLANNING) as channel:
        [(current,)] = fetch_rows(channel, "SELECT DATABASE()")
        host, port = access.parameters.get("host", "localhost"), access.parameters.get("port", DEFAULT_PORT)
        label = build_catalog_label("MySQL", f"{host}:{port}/{current}", request.scope)
        visible = [name for (name,) in fetch_rows(channel, "SHOW DATABASES")]
        default = find_schema(request.scope, visible, label) if request.scope else current
        schemas = [default] if default else [name for name in visible if name.lower() not in _SYSTEM_SCHEMAS]
        builder = CatalogBuilder(default)
        for schema in schemas:
            _read_schema(channel, schema, builder)
        incomplete = None
        if not _may_read_all(channel, default or uuid4().hex):
            incomplete = (
                f"{label}: the login has no SELECT on the whole {'database' if default else 'server'}, so tables may "
                "be hidden from it. Grant that, or list the exact names of the tables in 'include'."
            )
    return Catalog(label, builder.finish(), incomplete=incomplete)


def _read_schema(channel: Channel, schema: str, builder: CatalogBuilder) -> None:
    def fetch(statement: str) -> list[tuple[str, ...]]:
        rows = fetch_rows(channel, statement.format(f"_utf8mb4 X'{schema.encode().hex()}'"))
        return [row for row in rows if row[0] == schema]

    for _, table, kind in fetch(_TABLES):
        builder.add_table((schema, table), is_view="VIEW" in kind)
    for _, table, column, is_nullable in fetch(_COLUMNS):
        builder.add_column((schema, table), column, is_nullable=is_nullable == "YES")
    for (_, table, index), (columns,) in group_columns(fetch(_KEYS), 3):
        if all(columns):  # an expression has no name
            builder.add_key((schema, table), columns, is_primary=index == "PRIMARY")
    for (_, table, _, target_schema, target), (columns, referred) in group_columns(fetch(_FOREIGN_KEYS), 5):
        builder.add_foreign_key((schema, table), columns, (target_schema, target), referred)


def _may_read_all(channel: Channel, schema: str) -> bool:
    """Ask for a table that does not exist. The server admits that only to a login that could read any table there."""
    try:
        fetch_rows(channel, f"SELECT 1 FROM {quote_table((schema, uuid4().hex), '`')}")
    except ServerError as error:
        return error.code not in _ACCESS_DENIED
    return True
