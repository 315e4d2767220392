"""The PostgreSQL dialect. Rows stream through binary COPY, and the parts of a table share one snapshot."""

import math
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import pairwise

import pyarrow as pa

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.spec.access import PostgresAccess
from airflow_provider_megadiff.spec.databases import BaseSqlSource
from airflow_provider_megadiff.spec.summary import Origin
from airflow_provider_megadiff.stores.sql.postgres.columns import PostgresColumn, describe_columns
from airflow_provider_megadiff.stores.sql.postgres.digest import PostgresDigester
from airflow_provider_megadiff.stores.sql.postgres.encoding import Encoding
from airflow_provider_megadiff.stores.sql.postgres.server import Server, SettingsBinder, Transaction
from airflow_provider_megadiff.stores.sql.postgres.statements import WITH_TREE
from airflow_provider_megadiff.stores.sql.reader.conditions import TIMES, Binder, Family
from airflow_provider_megadiff.stores.sql.reader.dialect import Dialect, Planner, SqlSplit
from airflow_provider_megadiff.stores.sql.reader.names import (
    build_label,
    build_subquery,
    list_table_names,
    missing_table,
    quote_name,
    quote_table,
)

SPLIT_BYTES = 64 * 2**20
_MAX_SPLITS = 256
_SCANS_PAGE_RANGES = 140_000
"""The first server version that reads a range of pages without scanning the whole table."""

_TABLES = """SELECT oid::regclass::text FROM pg_catalog.pg_class WHERE relkind IN ('r', 'p', 'v', 'm', 'f')
    AND relnamespace::regnamespace::text NOT IN ('pg_catalog', 'information_schema') ORDER BY 1 LIMIT 10000"""
_SIZE = f"""{WITH_TREE}
    SELECT sum(pg_relation_size(oid))::int8, max(pg_relation_size(oid)) / current_setting('block_size')::int8
    FROM pg_catalog.pg_class JOIN tree USING (oid)
    HAVING bool_and(relkind IN ('r', 'p', 'm')) AND has_table_privilege($1::regclass, 'SELECT')"""
"""The size of a table with its partitions and children. No row if one, such as a foreign table, has no pages."""
_COLUMN_AND_KEY_NUMBERS = """SELECT ARRAY(SELECT attnum FROM pg_catalog.pg_attribute
        WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum),
    (SELECT conkey FROM pg_catalog.pg_constraint WHERE conrelid = $1::regclass AND contype = 'p')"""


@dataclass(frozen=True)
class PostgresDialect(Dialect[PostgresColumn, SettingsBinder]):
    """A PostgreSQL server, with the encoding and the snapshot that planning found."""

    label: str
    server: Server
    encoding: Encoding = field(default=Encoding("UTF8"))
    snapshot: str | None = None
    reached: Origin = field(default_factory=Origin)

    name = "postgres"
    is_verified = True

    @property
    def origin(self) -> Origin:
        if self.snapshot or not self.reached.snapshot:
            return self.reached
        # A read that does not join the planning transaction's snapshot takes its own.
        return self.reached.model_copy(update={"snapshot": f"{self.reached.snapshot} or later"})

    @property
    def max_list_size(self) -> None:
        return None

    @property
    def utf8_hex(self) -> str | None:
        return self.encoding.utf8_hex

    @contextmanager
    def open_planner(self) -> Iterator["_PostgresPlanner"]:
        with self.server.begin() as transaction:
            yield _PostgresPlanner(
                replace(self, encoding=transaction.encoding, reached=transaction.origin), transaction
            )

    def create_binder(self) -> SettingsBinder:
        return SettingsBinder()

    def stream(
        self, statement: str, binder: SettingsBinder, columns: Sequence[PostgresColumn]
    ) -> Generator[pa.RecordBatch]:
        return self.server.stream(statement, binder, self.snapshot, self.encoding)


@dataclass(frozen=True)
class _PageRange:
    """The rows in a range of a table's pages. One of the ends may be open."""

    low: int | None
    high: int | None

    def to_sql(self, binder: Binder) -> str:
        ends = ((">=", self.low), ("<", self.high))
        return " AND ".join(f"source.ctid {sign} '({page},0)'::tid" for sign, page in ends if page is not None)


class _PostgresPlanner(Planner[PostgresColumn]):
    """Plans in one transaction, so that the types fit the very rows that the parts read."""

    def __init__(self, dialect: PostgresDialect, transaction: Transaction) -> None:
        self._dialect = dialect
        self._transaction = transaction
        self._table: str | None = None

    def describe(self, source: BaseSqlSource) -> SqlSplit[PostgresColumn]:
        label, stored_as = self._dialect.label, self._dialect.encoding.stored_as
        if stored_as and not (source.table or source.query or "").isascii():
            raise JobError(
                f"{label}: a SQL_ASCII database that holds {stored_as} cannot be sent a 'table' or 'query' with "
                "non-ASCII characters. Read it through a view with an ASCII name."
            )
        self._table = self._find_table(source.table) if source.table else None
        relation = self._table or build_subquery(source.query or "")
        columns = describe_columns(self._transaction, relation, label)
        if self._table:  # by number, since a name may be stored in another encoding
            [(numbers, key)] = self._transaction.execute(_COLUMN_AND_KEY_NUMBERS, relation)
            self.table_key = tuple(columns[numbers.index(number)].name for number in key or ())
        aliases = f" ({', '.join(quote_name(column.alias) for column in columns)})" if stored_as and columns else ""
        return SqlSplit(self._dialect, f"{relation} source{aliases}", columns)

    def _find_table(self, table: str) -> str:
        for name in map(quote_table, list_table_names(table)):
            if self._transaction.execute("SELECT to_regclass($1) IS NOT NULL", name).fetchone() == (True,):
                return name
        names = [name for (name,) in self._transaction.execute(_TABLES)]
        raise missing_table(self._dialect.label, table.removeprefix("public."), names)

    def fit_types(self, split: SqlSplit[PostgresColumn]) -> Sequence[PostgresColumn]:
        probes = [probe for column in split.columns for probe in (column.nan_probe, column.nesting_probe) if probe]
        if not probes:
            return split.columns
        results = self._aggregate(split, [f"bool_or({probe})" for probe in probes])
        found = {probe for probe, result in zip(probes, results, strict=True) if result}
        if not found:
            return split.columns
        return [
            column.widen(has_nan=column.nan_probe in found, is_nested=column.nesting_probe in found)
            for column in split.columns
        ]

    def find_bounds(self, split: SqlSplit[PostgresColumn], column: PostgresColumn) -> Sequence[str | None]:
        """Find the least and the greatest finite value. JSON prints them alike in every date style."""
        family = column.sql_column.family
        is_finite = f"isfinite({column.sql})" if family in TIMES else f"abs({column.sql}) < 1e30"
        only_finite = "" if family is Family.INTEGER else f" FILTER (WHERE {is_finite})"
        return self._aggregate(split, [f"to_json({end}({column.sql}){only_finite})::text" for end in ("min", "max")])

    def _aggregate(self, split: SqlSplit[PostgresColumn], expressions: Sequence[str]) -> Sequence[str | None]:
        binder = SettingsBinder()
        return self._transaction.fetch_row(split.build_statement(expressions, binder), binder)

    def split_storage(self, source: BaseSqlSource) -> list[_PageRange]:
        """Split a stored table by its pages. The first and the last range are open, so no row is missed."""
        if self._table is None or self._transaction.version < _SCANS_PAGE_RANGES:
            return []
        size, pages = self._transaction.execute(_SIZE, self._table).fetchone() or (0, 0)
        count = min(source.partitions or min(math.ceil(size / SPLIT_BYTES), _MAX_SPLITS), pages)
        if count < 2:
            return []
        cuts = [pages * index // count for index in range(1, count)]
        return [_PageRange(low, high) for low, high in pairwise([None, *cuts, None])]

    @contextmanager
    def share_snapshot(self, split: SqlSplit[PostgresColumn]) -> Iterator[SqlSplit[PostgresColumn]]:
        [(snapshot,)] = self._transaction.execute("SELECT pg_export_snapshot()")
        with self._transaction.keep_alive():
            yield replace(split, dialect=replace(self._dialect, snapshot=snapshot))

    def create_digester(
        self, source: BaseSqlSource, table: SqlSplit[PostgresColumn], parts: Sequence[SqlSplit[PostgresColumn]]
    ) -> PostgresDigester:
        return PostgresDigester.of(source, table, parts, self._transaction.version)


def create_dialect(source: BaseSqlSource, access: PostgresAccess) -> PostgresDialect:
    """Create the dialect for a source in PostgreSQL."""
    label = build_label(source, "PostgreSQL")
    return PostgresDialect(label, Server(access, label, source.accept_row_security))
