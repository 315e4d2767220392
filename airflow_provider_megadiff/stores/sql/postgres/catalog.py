"""List the tables of a PostgreSQL database. Its catalog shows them all, also those that the login cannot read."""

import psycopg

from airflow_provider_megadiff.spec.access import PostgresAccess
from airflow_provider_megadiff.spec.databases import BaseSqlSource
from airflow_provider_megadiff.stores.catalog import Catalog, CatalogRequest
from airflow_provider_megadiff.stores.sql.postgres.login import DEFAULT_PORT
from airflow_provider_megadiff.stores.sql.postgres.server import Server, Transaction
from airflow_provider_megadiff.stores.sql.postgres.statements import select_column_names
from airflow_provider_megadiff.stores.sql.reader.catalog import (
    CatalogBuilder,
    TableId,
    build_catalog_label,
    find_schema,
)
from airflow_provider_megadiff.stores.sql.reader.names import quote_name, quote_table

_SCHEMAS = """SELECT nspname::text FROM pg_catalog.pg_namespace
    WHERE nspname !~ '^pg_' AND nspname <> 'information_schema' ORDER BY 1"""
# Some columns are read through to_jsonb, since older servers lack them.
_WITH_TABLES = """WITH every AS (
        SELECT c.oid, nspname::text AS space, relname::text AS name, relkind IN ('v', 'm') AS is_view,
            coalesce(to_jsonb(c) ->> 'relispartition', 'false')::bool AS is_partition
        FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
        WHERE relkind IN ('r', 'p', 'f', 'v', 'm')
    ), inside AS (SELECT * FROM every WHERE space = ANY($1::text[])
    ), listed AS (
        SELECT * FROM inside WHERE NOT is_partition OR oid NOT IN (
            SELECT inhrelid FROM pg_catalog.pg_inherits JOIN inside parent ON parent.oid = inhparent))"""
_TABLES = f"{_WITH_TABLES} SELECT space, name, is_view FROM listed"
_COLUMNS = f"""{_WITH_TABLES} SELECT space, name, attname::text, attnotnull
    FROM listed JOIN pg_catalog.pg_attribute ON attrelid = listed.oid
    WHERE attnum > 0 AND NOT attisdropped ORDER BY attnum"""
_KEY_COLUMNS = "(indkey::int2[])[0:coalesce((to_jsonb(i) ->> 'indnkeyatts')::int, indnatts) - 1]"
_KEYS = f"""{_WITH_TABLES} SELECT space, name, indisprimary, {select_column_names("indrelid", _KEY_COLUMNS)}
    FROM listed JOIN pg_catalog.pg_index i ON indrelid = listed.oid
    WHERE indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL ORDER BY indexrelid"""
_FOREIGN_KEYS = f"""{_WITH_TABLES}
    SELECT listed.space, listed.name, {select_column_names("conrelid", "conkey")},
        target.space, target.name, {select_column_names("confrelid", "confkey")}
    FROM listed JOIN pg_catalog.pg_constraint c ON conrelid = listed.oid JOIN every target ON target.oid = confrelid
    WHERE contype = 'f' AND coalesce(to_jsonb(c) ->> 'conparentid', '0') = '0' ORDER BY c.oid"""
_SEQUENCES = f"""{_WITH_TABLES}, uses (sequence, relation, number) AS (
        SELECT objid, refobjid, refobjsubid FROM pg_catalog.pg_depend
        WHERE classid = 'pg_catalog.pg_class'::regclass AND refclassid = classid AND deptype = 'i'
        UNION SELECT refobjid, adrelid, adnum FROM pg_catalog.pg_depend JOIN pg_catalog.pg_attrdef d ON d.oid = objid
        WHERE classid = 'pg_catalog.pg_attrdef'::regclass AND refclassid = 'pg_catalog.pg_class'::regclass
            AND pg_get_expr(adbin, adrelid) ~ '^nextval[(].*::regclass[)]$')
    SELECT space, name, attname::text, sequence::regclass::text
    FROM listed JOIN uses ON relation = listed.oid
    JOIN pg_catalog.pg_class s ON s.oid = sequence AND s.relkind = 'S'
    JOIN pg_catalog.pg_attribute ON attrelid = relation AND attnum = number
    WHERE NOT is_view AND atttypid IN ('int2'::regtype, 'int4'::regtype, 'int8'::regtype, 'numeric'::regtype)"""
"""The identity columns, and the number columns whose default is the next value of a sequence."""
_IS_BEHIND = """SELECT CASE WHEN seqincrement > 0 THEN (SELECT max({column}) FROM {table}) >= next
        ELSE (SELECT min({column}) FROM {table}) <= next END
    FROM pg_catalog.pg_sequence,
        LATERAL (SELECT last_value::numeric + is_called::int * seqincrement AS next FROM {sequence}) state
    WHERE seqrelid = $1::regclass AND NOT seqcycle"""


def list_tables(source: BaseSqlSource, access: PostgresAccess, request: CatalogRequest) -> Catalog:
    """List the tables with their structure. A partitioned table is listed, and its partitions are not."""
    with Server(access, "PostgreSQL", source.accept_row_security).begin() as transaction:
        [(database, current)] = transaction.execute("SELECT current_database()::text, current_schema()::text")
        host, port = access.parameters.get("host", "localhost"), access.parameters.get("port") or DEFAULT_PORT
        label = build_catalog_label("PostgreSQL", f"{host}:{port}/{database}", request.scope)
        schemas = [name for (name,) in transaction.execute(_SCHEMAS)]
        if request.scope:
            schemas = [find_schema(request.scope, schemas, label)]
        builder = CatalogBuilder(schemas[0] if request.scope else current or "public")
        transaction.execute("SELECT set_config('jit', 'off', true) WHERE current_setting('jit', true) IS NOT NULL")
        _read_structure(transaction, schemas, builder)
        for space, name, column, sequence in transaction.execute(_SEQUENCES, schemas).fetchall():
            table = builder.tables[space, name]
            if request.is_wanted(table.name):
                is_behind = _check_sequence(transaction, (space, name), column, sequence)
                if is_behind is not False:
                    (table.lagging_sequences if is_behind else table.unchecked_sequences).append(column)
    return Catalog(label, builder.finish())


def _read_structure(transaction: Transaction, schemas: list[str], builder: CatalogBuilder) -> None:
    for space, name, is_view in transaction.execute(_TABLES, schemas):
        builder.add_table((space, name), is_view=is_view)
    for space, name, column, is_required in transaction.execute(_COLUMNS, schemas):
        builder.add_column((space, name), column, is_nullable=not is_required)
    for space, name, is_primary, columns in transaction.execute(_KEYS, schemas):
        builder.add_key((space, name), columns, is_primary=is_primary)
    for space, name, columns, target_space, target, referred in transaction.execute(_FOREIGN_KEYS, schemas):
        builder.add_foreign_key((space, name), columns, (target_space, target), referred)


def _check_sequence(transaction: Transaction, table: TableId, column: str, sequence: str) -> bool | None:
    """Tell whether the next insert could repeat a value. Return None if a right is missing, or the table is locked."""
    statement = _IS_BEHIND.format(column=f"t.{quote_name(column)}", table=f"{quote_table(table)} t", sequence=sequence)
    transaction.execute("SAVEPOINT checking")
    try:
        transaction.execute("SET LOCAL lock_timeout = '5s'")
        return transaction.execute(statement, sequence).fetchone() == (True,)
    except psycopg.Error:
        return None
    finally:  # this also gives the locks back, of which a transaction can hold only so many
        transaction.execute("ROLLBACK TO checking")
        transaction.execute("RELEASE checking")
