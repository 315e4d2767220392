"""The JDBC dialect: any database that has a JDBC driver."""

from collections.abc import Generator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from airflow_provider_megadiff.spec.access import JdbcAccess
from airflow_provider_megadiff.spec.databases import BaseSqlSource, describe_url
from airflow_provider_megadiff.spec.summary import Origin
from airflow_provider_megadiff.stores.sql.jdbc.columns import JdbcColumn, describe_column
from airflow_provider_megadiff.stores.sql.jdbc.database import Database
from airflow_provider_megadiff.stores.sql.jdbc.jvm import JavaError
from airflow_provider_megadiff.stores.sql.jdbc.quirks import find_scheme
from airflow_provider_megadiff.stores.sql.reader.conditions import MarkerBinder, parse_position
from airflow_provider_megadiff.stores.sql.reader.dialect import Dialect, Planner, SqlSplit
from airflow_provider_megadiff.stores.sql.reader.errors import PERMISSION_DENIED, Stage, is_transient
from airflow_provider_megadiff.stores.sql.reader.names import (
    build_label,
    build_subquery,
    list_table_names,
    missing_table,
    quote_name,
    quote_table,
)
from airflow_provider_megadiff.values.tables import check_names
from airflow_provider_megadiff.values.time.reference import DAY

_MAX_NANOSECOND_POSITION = 2**63 // 10**9 - DAY
_MAX_LISTED_TABLES = 10_000
_VERIFIED_DRIVERS = ("derby", "h2", "mariadb", "postgresql", "sqlite")


@dataclass(frozen=True)
class JdbcDialect(Dialect[JdbcColumn, MarkerBinder]):
    """A database behind a JDBC driver."""

    label: str
    database: Database

    @property
    def name(self) -> str:
        return f"jdbc:{find_scheme(self.database.access.url)}"

    @property
    def is_verified(self) -> bool:
        return find_scheme(self.database.access.url) in _VERIFIED_DRIVERS

    @property
    def utf8_hex(self) -> str | None:
        return self.database.quirks.utf8_hex

    @property
    def origin(self) -> Origin:
        return describe_url(self.database.access.url)

    def open_planner(self) -> AbstractContextManager["_JdbcPlanner"]:
        return nullcontext(_JdbcPlanner(self))

    def create_binder(self) -> MarkerBinder:
        return MarkerBinder()

    def stream(self, statement: str, binder: MarkerBinder, columns: Sequence[JdbcColumn]) -> Generator[pa.RecordBatch]:
        return self.database.stream(statement, binder.values, columns)


class _JdbcPlanner(Planner[JdbcColumn]):
    def __init__(self, dialect: JdbcDialect) -> None:
        self._dialect = dialect
        self._database = dialect.database

    def describe(self, source: BaseSqlSource) -> SqlSplit[JdbcColumn]:
        with self._database.connect(Stage.PLANNING) as connection:
            mark = str(connection.getMetaData().getIdentifierQuoteString()).strip() or '"'
            if source.table:
                parts = self._find_table(connection, source.table, mark)
                relation = quote_table(parts, mark)
                self.table_key = _find_primary_key(connection, parts)
            else:
                relation = build_subquery(source.query or "")
            with self._database.execute(connection, f"SELECT * FROM {relation} s WHERE 1 = 0") as rows:
                metadata = rows.getMetaData()
                names = [str(metadata.getColumnLabel(index + 1)) for index in range(metadata.getColumnCount())]
                check_names(names, self._dialect.label)
                columns = [
                    self._database.quirks.adjust(describe_column(metadata, number, f"s.{quote_name(name, mark)}"))
                    for number, name in enumerate(names, 1)
                ]
        return SqlSplit(self._dialect, f"{relation} s", columns)

    def _find_table(self, connection: Any, table: str, mark: str) -> tuple[str, ...]:
        failures = []
        for parts in list_table_names(table):
            name = quote_table(parts, mark)
            try:
                with self._database.execute(connection, f"SELECT * FROM {name} s WHERE 1 = 0"):
                    return parts
            except JavaError as error:
                state = self._database.find_state(error)
                if is_transient(state) or state == PERMISSION_DENIED:
                    raise  # the table may well exist, and the name in another case could be a different one
                failures.append(error)
                with suppress(JavaError):
                    connection.rollback()
        listed = connection.getMetaData().getTables(None, None, "%", ["TABLE", "VIEW"])
        names: list[str] = []
        while len(names) < _MAX_LISTED_TABLES and listed.next():
            names.append(str(listed.getString("TABLE_NAME")))
        bare = table.rpartition(".")[2]
        if bare.casefold() in map(str.casefold, names):  # the database's own message then says more
            raise failures[0]
        raise missing_table(self._dialect.label, bare, names)

    def fit_types(self, split: SqlSplit[JdbcColumn]) -> Sequence[JdbcColumn]:
        return [self._fit_timestamp(split, column) if column.has_nanoseconds else column for column in split.columns]

    def _fit_timestamp(self, split: SqlSplit[JdbcColumn], column: JdbcColumn) -> JdbcColumn:
        """Read nanosecond timestamps as canonical text if one, such as 9999-12-31, is outside Arrow's range."""
        as_text = replace(column, type=None)
        ends = [parse_position(column.sql_column, text) for text in self.find_bounds(split, as_text)]
        return as_text if any(end is not None and abs(end) > _MAX_NANOSECOND_POSITION for end in ends) else column


def _find_primary_key(connection: Any, parts: Sequence[str]) -> tuple[str, ...]:
    """Ask the driver for a table's primary key. It is optional, so a driver that cannot tell gives none."""
    *qualifiers, table = parts
    metadata, key = connection.getMetaData(), {}
    try:
        if metadata.supportsSchemasInDataManipulation():
            catalog = qualifiers[0] if len(qualifiers) > 1 else None
            schema = qualifiers[-1] if qualifiers else connection.getSchema()
        else:  # in MySQL, a database is a catalog
            catalog = qualifiers[-1] if qualifiers else connection.getCatalog()
            schema = None
        with metadata.getPrimaryKeys(catalog, schema, table) as rows:
            while rows.next():
                key[int(rows.getInt("KEY_SEQ"))] = str(rows.getString("COLUMN_NAME"))
    except JavaError:
        with suppress(JavaError):
            connection.rollback()
        return ()
    return tuple(key[number] for number in sorted(key))


def create_dialect(source: BaseSqlSource, access: JdbcAccess) -> JdbcDialect:
    """Create the dialect for a source behind a JDBC driver."""
    label = build_label(source, "JDBC")
    return JdbcDialect(label, Database(access, label, source.accept_row_security))
