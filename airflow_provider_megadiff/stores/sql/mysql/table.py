"""The dialect of MySQL and MariaDB."""

from collections.abc import Generator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa

from airflow_provider_megadiff.spec.access import MySqlAccess
from airflow_provider_megadiff.spec.databases import BaseSqlSource
from airflow_provider_megadiff.spec.summary import Origin
from airflow_provider_megadiff.stores.sql.mysql.columns import CellKind, MySqlColumn, describe_column
from airflow_provider_megadiff.stores.sql.mysql.protocol import Channel, Definition, ServerError
from airflow_provider_megadiff.stores.sql.mysql.server import Server, fetch_rows
from airflow_provider_megadiff.stores.sql.mysql.session import UTF8_HEX
from airflow_provider_megadiff.stores.sql.reader.conditions import Binder, NumberBinder, Parameter
from airflow_provider_megadiff.stores.sql.reader.dialect import Dialect, Planner, SqlSplit
from airflow_provider_megadiff.stores.sql.reader.errors import Stage
from airflow_provider_megadiff.stores.sql.reader.names import (
    build_label,
    build_subquery,
    list_table_names,
    missing_table,
    quote_name,
    quote_table,
)
from airflow_provider_megadiff.values.tables import check_names

_NO_SUCH_TABLE = (1049, 1102, 1103, 1146)
"""The codes for an unknown database, a name that no database or table can have, and an unknown table."""
_TABLES = "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() LIMIT 10000"


class _LiteralBinder(NumberBinder):
    """Writes values as literals, since the text protocol has no parameters. Strings are in hex, so need no escapes."""

    def bind(self, value: Parameter) -> str:
        if isinstance(value, datetime):  # the session is in UTC
            return f"'{value.replace(tzinfo=None)}'"
        if isinstance(value, date):
            return f"'{value}'"
        if isinstance(value, int | Decimal):
            return super().bind(value)
        return f"_utf8mb4 X'{str(value).encode().hex()}'"


@dataclass(frozen=True)
class MySqlDialect(Dialect[MySqlColumn, _LiteralBinder]):
    """A MySQL or MariaDB server."""

    label: str
    server: Server
    zero_dates_as_null: bool

    name = "mysql"
    is_verified = True

    @property
    def utf8_hex(self) -> str:
        return UTF8_HEX

    @property
    def origin(self) -> Origin:
        given = self.server.access.parameters
        host, port = given.get("unix_socket") or given.get("host"), given.get("port", "")
        return Origin(host=host, port=int(port) if port.isdecimal() else None, database=given.get("database"))

    def open_planner(self) -> AbstractContextManager["_MySqlPlanner"]:
        return nullcontext(_MySqlPlanner(self))

    def create_binder(self) -> _LiteralBinder:
        return _LiteralBinder()

    def stream(
        self, statement: str, binder: _LiteralBinder, columns: Sequence[MySqlColumn]
    ) -> Generator[pa.RecordBatch]:
        return self.server.stream(statement)


class _MySqlPlanner(Planner[MySqlColumn]):
    def __init__(self, dialect: MySqlDialect) -> None:
        self._dialect = dialect

    def describe(self, source: BaseSqlSource) -> SqlSplit[MySqlColumn]:
        with self._dialect.server.connect(Stage.PLANNING) as channel:
            if source.table:
                relation = self._find_table(channel, source.table)
                names = [row[0] for row in fetch_rows(channel, f"SHOW COLUMNS FROM {relation}")]
                selected = ", ".join(quote_name(name, "`") for name in names)  # a * would miss invisible columns
                keys = fetch_rows(channel, f"SHOW KEYS FROM {relation} WHERE Key_name = 'PRIMARY'")
                self.table_key = tuple(column for _table, _repeats, _key, _number, column, *_ in keys)
            else:
                relation, selected = build_subquery(source.query or ""), "*"
            definitions = _describe_result(channel, selected, relation)
        check_names([definition.name for definition in definitions], self._dialect.label)
        return SqlSplit(self._dialect, f"{relation} s", [describe_column(definition) for definition in definitions])

    def _find_table(self, channel: Channel, table: str) -> str:
        for parts in list_table_names(table):
            if len(parts) > 2:
                continue
            name = quote_table(parts, "`")
            try:
                _describe_result(channel, "*", name)
            except ServerError as error:
                if error.code not in _NO_SUCH_TABLE:
                    raise
            else:
                return name
        names = [name for (name,) in fetch_rows(channel, _TABLES)]
        raise missing_table(self._dialect.label, table.rpartition(".")[2], names)

    def fit_types(self, split: SqlSplit[MySqlColumn]) -> Sequence[MySqlColumn]:
        """Search the rows once for zero dates and for times that are no time of day."""
        probes = {(column.name, "misfits"): column.misfit_test for column in split.columns if column.misfit_test}
        if self._dialect.zero_dates_as_null:
            dates = [column for column in split.columns if column.kind is CellKind.DATE]
            probes |= {(column.name, "zeros"): f"{column.sql} = 0" for column in dates}
        if not probes:
            return split.columns
        counts = dict(zip(probes, split.aggregate([f"SUM({test})" for test in probes.values()]), strict=True))
        fitted = []
        for column in split.columns:
            misfits, zeros = counts.get((column.name, "misfits"), 0), counts.get((column.name, "zeros"), 0)
            fitted.append(replace(column.widen() if misfits > zeros else column, nulled_zero_dates=zeros))
        return fitted

    def find_bounds(self, split: SqlSplit[MySqlColumn], column: MySqlColumn) -> Sequence[str | None]:
        """Find the bounds among the real dates, since a zero date has no place in the calendar."""
        if column.kind is CellKind.DATE and (column.type is None or column.nulled_zero_dates):
            split = split.where(_Test(f"NOT ({column.misfit_test})"))
        return super().find_bounds(split, column)


@dataclass(frozen=True)
class _Test:
    """A condition without values."""

    sql: str

    def to_sql(self, binder: Binder) -> str:
        return self.sql


def _describe_result(channel: Channel, selected: str, relation: str) -> list[Definition]:
    definitions = channel.execute(f"SELECT {selected} FROM {relation} s LIMIT 0")
    list(channel.read_rows(len(definitions)))
    return definitions


def create_dialect(source: BaseSqlSource, access: MySqlAccess, *, zero_dates_as_null: bool) -> MySqlDialect:
    """Create the dialect for a source in MySQL or MariaDB."""
    label = build_label(source, "MySQL")
    return MySqlDialect(label, Server(access, label), zero_dates_as_null)
