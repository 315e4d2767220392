"""Pieces of SQL that reading, loading and repairing a PostgreSQL table share."""

from psycopg import sql

WITH_TREE = """WITH RECURSIVE tree (oid) AS (
    SELECT $1::regclass::oid UNION SELECT inhrelid FROM pg_catalog.pg_inherits JOIN tree ON inhparent = tree.oid)"""
"""The table that `$1` names, with its partitions and children at any depth."""


def select_column_names(table: str, numbers: str) -> str:
    """Build the SQL for an array of a table's column names, given SQL for its oid and for an array of their numbers."""
    return f"""ARRAY(SELECT attname::text FROM unnest({numbers}) WITH ORDINALITY key (number, place)
        JOIN pg_catalog.pg_attribute ON attrelid = {table} AND attnum = number ORDER BY place)"""


def quote_text(text: str | None) -> str:
    """Write a string or a null as a literal, for scripts and for the statements that take no parameters."""
    return sql.Literal(text).as_string().lstrip()
