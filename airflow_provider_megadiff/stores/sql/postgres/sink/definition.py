"""Change what surrounds a table's rows as a load is published: its columns, key, tags and sequences."""

from collections.abc import Mapping
from dataclasses import replace

import pyarrow as pa

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.stores.sql.postgres.server import Transaction
from airflow_provider_megadiff.stores.sql.postgres.sink.connection import WriteTransaction
from airflow_provider_megadiff.stores.sql.postgres.sink.plan import LoadedColumn, LoadPlan
from airflow_provider_megadiff.stores.sql.postgres.sink.types import ColumnType
from airflow_provider_megadiff.stores.sql.postgres.statements import quote_text
from airflow_provider_megadiff.stores.sql.postgres.tags import ColumnTags
from airflow_provider_megadiff.stores.sql.reader.conditions import Family
from airflow_provider_megadiff.stores.sql.reader.names import quote_name
from airflow_provider_megadiff.values.schema import ColumnKind

_SEQUENCES = """SELECT attname::text, seqrelid::regclass::text, seqincrement > 0, seqmin, seqmax
    FROM pg_catalog.pg_attribute JOIN pg_catalog.pg_sequence
    ON seqrelid = pg_get_serial_sequence($1::text, attname)::regclass OR seqrelid IN (
        SELECT refobjid FROM pg_catalog.pg_attrdef defaults JOIN pg_catalog.pg_depend ON objid = defaults.oid
        WHERE classid = 'pg_catalog.pg_attrdef'::regclass AND adrelid = attrelid AND adnum = attnum)
    WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped"""


def add_columns(transaction: WriteTransaction, plan: LoadPlan) -> None:
    """Create the table, without its key so far, or add the columns that it lacks."""
    new = [f"{own.definition}{' NOT NULL' * own.column.is_required}" for own in plan.columns if own.is_new]
    if not plan.table.exists:
        transaction.execute(f"CREATE TABLE {plan.table.sql} ({', '.join(new)})")
    elif new:
        # The job's own source may hold the table, and every other reader queues behind a waiting ALTER.
        transaction.execute("SET LOCAL lock_timeout = '60s'")
        transaction.execute(f"ALTER TABLE {plan.table.sql} {', '.join(f'ADD {column}' for column in new)}")
        transaction.execute("SET LOCAL lock_timeout TO DEFAULT")


def add_key(transaction: WriteTransaction, plan: LoadPlan) -> None:
    """Give a new table its primary key. The index is quicker to build once the rows are there."""
    if not plan.table.exists and plan.key:
        transaction.execute(f"ALTER TABLE {plan.table.sql} ADD PRIMARY KEY ({', '.join(own.sql for own in plan.key)})")


def check_encryption(plan: LoadPlan, label: str, *, keeps_rows: bool) -> None:
    """Refuse a load after which a column would hold both plain values and ciphertext, or two kinds of ciphertext."""
    for own in plan.columns:
        held, given = (
            {(tag.path, tag.codec) for tag in tags} for tags in (own.column.tags.encrypted, own.source.encrypted)
        )
        if keeps_rows and not own.is_new and held != given:
            raise JobError(
                f"{label}: the column {own.column.name!r} is not encrypted as the job's field is, and a load that "
                "keeps some rows would mix the two. Encrypt the field as the earlier loads did, or replace all rows."
            )


def store_tags(transaction: WriteTransaction, plan: LoadPlan) -> None:
    """Record in the columns' comments which fields are protected or encrypted. A load never lifts a protection."""
    for own in plan.columns:
        comment = _find_tags(own).write(own.column.comment)
        if comment != (own.column.comment or ""):
            transaction.execute(f"COMMENT ON COLUMN {plan.table.sql}.{own.sql} IS {quote_text(comment)}")


def _find_tags(own: LoadedColumn) -> ColumnTags:
    encrypted = own.source.encrypted
    if own.type.reader.sql_column.column.kind is ColumnKind.DOCUMENT:  # which is how a struct or a map is read back
        encrypted = tuple(replace(tag, plain_type=pa.string(), plain_kind=ColumnKind.DOCUMENT) for tag in encrypted)
    protected = tuple(dict.fromkeys([*own.column.tags.protected, *own.source.protected]))
    return replace(own.column.tags, protected=protected, encrypted=encrypted)


def move_sequences(transaction: WriteTransaction, plan: LoadPlan) -> None:
    """Move the sequence of each loaded column past its values."""
    types = {own.column.name: own.type for own in plan.columns}
    for _, statement in build_sequence_moves(transaction, plan.table.sql, types):
        transaction.execute(statement)


def build_sequence_moves(
    transaction: Transaction, table: str, types: Mapping[str, ColumnType]
) -> list[tuple[str, str]]:
    """Pair each of these columns that has a sequence with the statement that moves it past the column's values.

    A sequence never goes back.
    """
    moves = []
    for name, sequence, ascends, least, greatest in transaction.execute(_SEQUENCES, table).fetchall():
        if name in types and types[name].reader.sql_column.family in (Family.INTEGER, Family.DECIMAL):
            end, reaches = ("max", ">=") if ascends else ("min", "<=")
            statement = f"""SELECT setval({quote_text(sequence)}::regclass, value::int8) FROM {sequence}, (
                SELECT {end}({quote_name(name)}) AS value FROM {table}
                WHERE {quote_name(name)} BETWEEN {least} AND {greatest}) loaded
                WHERE value {reaches} last_value AND NOT (value = last_value AND is_called)"""
            moves.append((name, statement))
    return moves
