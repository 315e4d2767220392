"""A PostgreSQL table or query, in splits that share one snapshot."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import pyarrow as pa

from airflow_provider_megadiff.errors import JobError, MegadiffError, suggest
from airflow_provider_megadiff.runtime.batches import Batches
from airflow_provider_megadiff.runtime.retries import resumed, retried
from airflow_provider_megadiff.spec.access import PostgresAccess
from airflow_provider_megadiff.spec.databases import SqlSource
from airflow_provider_megadiff.stores.base import OpenSource
from airflow_provider_megadiff.stores.sql.conditions import TIMES, Condition, Family, SqlColumn, where
from airflow_provider_megadiff.stores.sql.keys import key_conditions, match_as_utf8
from airflow_provider_megadiff.stores.sql.names import label_of, subquery, table_spellings
from airflow_provider_megadiff.stores.sql.postgres.columns import PostgresColumn, describe
from airflow_provider_megadiff.stores.sql.postgres.encoding import Encoding
from airflow_provider_megadiff.stores.sql.postgres.server import Planner, Server, Settings
from airflow_provider_megadiff.stores.sql.ranges import partition_ranges, schema_of, window_ranges
from airflow_provider_megadiff.values.tables import batch_of

SPLIT_BYTES = 64 * 2**20
_MAX_SPLITS = 256
_SCANS_PAGE_RANGES = 140_000
"""The first server version that reads a range of pages without scanning the whole table."""

_TABLES = """SELECT oid::regclass::text FROM pg_catalog.pg_class WHERE relkind IN ('r', 'p', 'v', 'm', 'f')
    AND relnamespace::regnamespace::text NOT IN ('pg_catalog', 'information_schema') ORDER BY 1 LIMIT 10000"""
_SIZE = """WITH RECURSIVE tree (oid) AS (
        SELECT $1::regclass::oid UNION SELECT inhrelid FROM pg_catalog.pg_inherits JOIN tree ON inhparent = tree.oid)
    SELECT sum(pg_relation_size(oid))::int8, max(pg_relation_size(oid)) / current_setting('block_size')::int8
    FROM pg_catalog.pg_class JOIN tree USING (oid)
    HAVING bool_and(relkind IN ('r', 'p', 'm')) AND has_table_privilege($1::regclass, 'SELECT')"""
"""The size of a table with its partitions and children. No row if one, such as a foreign table, has no pages."""


@dataclass(frozen=True)
class _Share:
    """The rows that meet some conditions, and lie in a range of the table's pages."""

    server: Server
    from_item: str
    """The table or query, under the name `source`."""
    encoding: Encoding
    columns: Sequence[PostgresColumn]
    conditions: Sequence[Condition]
    pages: tuple[int | None, int | None] = (None, None)
    snapshot: str | None = None
    part: str = ""

    def read(self) -> Batches:
        settings = Settings()
        pages = [
            f"source.ctid {sign} {settings.text(f'({page},0)', 'tid')}"
            for sign, page in zip((">=", "<"), self.pages, strict=True)
            if page is not None
        ]
        selected = ", ".join(sql for column in self.columns for sql in column.selected()) or "true"
        statement = f"SELECT {selected} FROM {self.from_item}{where(self.conditions, settings, *pages)}"
        stream = partial(self.server.stream, statement, settings, self.snapshot, self.encoding)
        for sent in resumed(stream, self.server.label):
            arrays = iter(sent.columns)
            yield batch_of({column.name: self._decoded(column, arrays) for column in self.columns}, sent.num_rows)

    def _decoded(self, column: PostgresColumn, sent: Iterator[pa.Array]) -> pa.Array:
        try:
            return column.decoded(sent)
        except MegadiffError as error:
            raise type(error)(f"{self.server.label}, column {column.name!r}: {error}.") from None

    def location(self, row: int) -> str:
        return f"{self.server.label}, {self.part}row {row + 1}"

    def with_keys(self, keys: pa.Table) -> list["_Share"]:
        found = key_conditions([column.operand for column in self.columns], keys)
        lookups = [match_as_utf8(condition, self.encoding.utf8_hex) for condition in found]
        return [replace(self, conditions=[*self.conditions, *lookups])]


@contextmanager
def open_postgres(source: SqlSource, way_in: PostgresAccess) -> Iterator[OpenSource]:
    server = Server(way_in, label_of(source, "PostgreSQL"), source.accept_row_security)
    with ExitStack() as held:

        def attempt() -> OpenSource:
            with ExitStack() as transaction:
                planner = transaction.enter_context(server.planner())
                reading = _plan(source, server, planner)
                if len(reading.splits) > 1:  # a lone split has a snapshot of its own
                    transaction.enter_context(planner.keep_alive())
                    held.enter_context(transaction.pop_all())
                return reading

        yield retried(attempt)


def _plan(source: SqlSource, server: Server, planner: Planner) -> OpenSource:
    stored_as = planner.encoding.stored_as
    if stored_as and not (source.table or source.query or "").isascii():
        raise JobError(
            f"{server.label}: a SQL_ASCII database that holds {stored_as} cannot be sent a 'table' or 'query' with "
            "non-ASCII characters. Read it through a view with an ASCII name."
        )
    relation = _find_table(planner, source.table, server.label) if source.table else subquery(source.query or "")
    columns = describe(planner, relation, server.label)
    aliases = f" ({', '.join(column.alias for column in columns)})" if stored_as and columns else ""
    from_item = f"{relation} source{aliases}"
    window = window_ranges(source, [column.operand for column in columns], server.label)

    def aggregate(expressions: Sequence[str]) -> Sequence[str | None]:
        settings = Settings()
        return planner.row(f"SELECT {', '.join(expressions)} FROM {from_item}{where(window, settings)}", settings)

    if doubts := [test for column in columns for test in column.doubts() if test]:
        found = dict(zip(doubts, aggregate([f"bool_or({test})" for test in doubts]), strict=True))
        columns = [column.widened(*(bool(found.get(test)) for test in column.doubts())) for column in columns]
    operands = [column.operand for column in columns]
    whole = _Share(server, from_item, planner.encoding, columns, window)
    if source.partition_column:
        ranges = partition_ranges(source, operands, server.label, lambda operand: aggregate(_extremes(operand)))
        shares = [replace(whole, conditions=[*window, *conditions]) for conditions in ranges]
    else:
        shares = [replace(whole, pages=pages) for pages in _page_ranges(planner, source, relation)]
    if len(shares) > 1:
        [(snapshot,)] = planner.execute("SELECT pg_export_snapshot()")
        shares = [replace(share, snapshot=snapshot, part=f"part {n}, ") for n, share in enumerate(shares, 1)]
    return OpenSource(server.label, schema_of(operands), shares, fetch=whole.with_keys)


def _find_table(planner: Planner, table: str, label: str) -> str:
    for spelling in table_spellings(table):
        if planner.execute("SELECT to_regclass($1) IS NOT NULL", spelling).fetchone() == (True,):
            return spelling
    names = [name for (name,) in planner.execute(_TABLES)]
    raise JobError(f"{label}: there is no such table or view. {suggest(table.removeprefix('public.'), names)}")


def _extremes(operand: SqlColumn) -> list[str]:
    """The least and the greatest finite value, as JSON spells them whatever the session's date style."""
    finite = f"isfinite({operand.sql})" if operand.family in TIMES else f"abs({operand.sql}) < 1e30"
    only = "" if operand.family is Family.INTEGER else f" FILTER (WHERE {finite})"
    return [f"to_json({end}({operand.sql}){only})::text" for end in ("min", "max")]


def _page_ranges(planner: Planner, source: SqlSource, relation: str) -> list[tuple[int | None, int | None]]:
    """A stored table needs no partition column. The first and the last range are open, so no row is missed."""
    can_split = source.table and planner.version >= _SCANS_PAGE_RANGES
    size, pages = (planner.execute(_SIZE, relation).fetchone() if can_split else None) or (0, 0)
    count = min(source.partitions or min(math.ceil(size / SPLIT_BYTES), _MAX_SPLITS), pages)
    return list(pairwise([None, *(pages * index // count for index in range(1, count)), None]))
