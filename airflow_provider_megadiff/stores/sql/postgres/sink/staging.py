"""Stage rows in unlogged tables that have the target's own types, and remove the tables of runs that are over.

A run holds an advisory lock for as long as it lives, and the names of its tables hold that lock's number. So the tables
of a run that was killed are those whose lock is free.
"""

import logging
import secrets
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Self

import psycopg
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.errors import DataError, MegadiffError
from airflow_provider_megadiff.runtime.splits import Split
from airflow_provider_megadiff.stores.sink import SinkWriter, TaskWriter
from airflow_provider_megadiff.stores.sql.postgres.server import Server
from airflow_provider_megadiff.stores.sql.postgres.sink.connection import WriteTransaction, begin, convert_errors
from airflow_provider_megadiff.stores.sql.postgres.sink.copy_text import format_lines, format_values
from airflow_provider_megadiff.stores.sql.postgres.sink.plan import LoadedColumn, LoadPlan
from airflow_provider_megadiff.stores.sql.postgres.table import PostgresDialect
from airflow_provider_megadiff.stores.sql.reader.dialect import SqlSplit
from airflow_provider_megadiff.stores.sql.reader.names import quote_table
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.bad_rows import BadRows
from airflow_provider_megadiff.values.exact_cast import cast_exactly, refuse_values
from airflow_provider_megadiff.values.schema import ColumnKind
from airflow_provider_megadiff.values.tables import batch_of

_log = logging.getLogger(__name__)

MAX_TABLES = 100
"""The most staging tables that one transaction uses, since the server has room for only so many locks."""

_ABANDONED = """SELECT name FROM (
        SELECT oid::regclass::text AS name, ('x' || split_part(relname, '_', 3))::bit(64)::int8 AS run
        FROM pg_catalog.pg_class WHERE relnamespace = $1::regnamespace AND pg_has_role(relowner, 'USAGE')
            AND relkind = 'r' AND relpersistence = 'u' AND relname ~ '^_megadiff_[0-9a-f]{16}_[0-9a-f]{16}$'
        OFFSET 0) staging
    WHERE run = $2::int8 OR pg_try_advisory_xact_lock_shared(run) LIMIT $3::int8"""


@dataclass(frozen=True)
class StagedTable:
    """The rows of one attempt at a task."""

    sql: str
    rows: int


@dataclass(frozen=True)
class Staging:
    """The place of one run's staging tables. Picklable."""

    server: Server
    schema_name: str
    run: int

    @classmethod
    def of(cls, server: Server, schema_name: str) -> Self:
        """Choose the place for a new run."""
        return cls(server, schema_name, secrets.randbits(63))

    @contextmanager
    def hold(self) -> Iterator[None]:
        """Show other runs that this one is alive. The lock is a transaction's, so it also holds through a pooler."""
        with begin(self.server) as transaction:
            transaction.execute("SELECT pg_advisory_xact_lock($1::int8)::text", self.run)
            with transaction.keep_alive():
                yield

    def name_table(self) -> str:
        """Make up the name of another staging table, as SQL."""
        return quote_table([self.schema_name, f"_megadiff_{self.run:016x}_{secrets.token_hex(8)}"])

    def sweep(self) -> None:
        """Drop this run's tables, and those of runs that have died. What cannot be dropped is left to the next run."""
        schema_sql = quote_table([self.schema_name])
        try:
            while True:
                with begin(self.server) as transaction:
                    names = [name for (name,) in transaction.execute(_ABANDONED, schema_sql, self.run, MAX_TABLES)]
                    if names:
                        transaction.execute("SET LOCAL lock_timeout = '5s'")
                        transaction.execute(f"DROP TABLE IF EXISTS {', '.join(names)}")
                        transaction.commit()
                if len(names) < MAX_TABLES:
                    return
        except MegadiffError:
            _log.warning("Staging tables remain beside %s. The next load removes them.", self.server.label)

    def gather(self, tables: Sequence[StagedTable]) -> list[str]:
        """Move rows together until one transaction can read all the tables, and return the tables that are left."""
        names = [table.sql for table in tables]
        while len(names) > MAX_TABLES:
            moved, names = names[-MAX_TABLES:], names[:-MAX_TABLES]
            with begin(self.server) as transaction:
                transaction.execute(f"INSERT INTO {names[0]} {unite(moved)}")
                transaction.execute(f"DROP TABLE {', '.join(moved)}")
                transaction.commit()
        return names


def unite(tables: Sequence[str]) -> str:
    """Build the query for all the rows of some tables."""
    return " UNION ALL ".join(f"TABLE {table}" for table in tables)


@dataclass(frozen=True)
class StagingWriter(SinkWriter[StagedTable]):
    """Casts batches to the table's types, and copies them into a new staging table for each attempt."""

    staging: Staging
    plan: LoadPlan
    dialect: PostgresDialect
    has_document_types: bool

    def open(self, origin: Split | None = None) -> "_CopyWriter":
        return _CopyWriter(self)

    @property
    def can_reject_rows(self) -> bool:
        return True

    @property
    def needs_document_types(self) -> bool:
        new = [own.source for own in self.plan.columns if own.is_new]
        return not self.has_document_types and any(c.kind is ColumnKind.DOCUMENT and not c.notation.json for c in new)

    @property
    def fraction_columns(self) -> list[str]:
        return [own.source.name for own in self.plan.columns if own.type.target.holds_fractions]

    def convert(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        pairs = zip(self.plan.columns, batch.columns, strict=True)
        columns = {own.column.name: cast_exactly(own.source, values, own.type.target) for own, values in pairs}
        return batch_of(columns, batch.num_rows)

    def check(self, batch: pa.RecordBatch) -> None:
        pairs = zip(self.plan.columns, self.convert(batch).columns, strict=True)
        if tested := [(own, format_values(values)) for own, values in pairs if own.type.test]:
            with begin(self.staging.server) as transaction:
                for own, texts in tested:
                    check_at_server(transaction, own, texts)

    def read_back(self, receipts: Sequence[StagedTable], sent: Sequence[pa.RecordBatch]) -> Generator[pa.RecordBatch]:
        """Read with the source's own code. A table that one COPY filled as it was made is scanned in that order."""
        readers = [own.type.reader for own in self.plan.columns]
        for table in receipts:
            for batch in SqlSplit(self.dialect, f"{table.sql} source", readers).read():
                for index, reader in enumerate(readers):
                    if reader.sql_column.column.kind is ColumnKind.DOCUMENT:
                        batch = batch.set_column(index, reader.name, pa.json_().wrap_array(batch.column(index)))
                yield batch


def check_at_server(transaction: WriteTransaction, own: LoadedColumn, texts: pa.Array) -> None:
    """Reject the values that the server refuses, or would change, in a type that only it understands."""
    reader = own.type.reader
    test = (own.type.test or "").format(value=reader.sql, printed=reader.select()[0])
    value = f"SELECT given.text::{own.column.sql_type} AS {own.sql} OFFSET 0"
    query = f"SELECT given.text FROM unnest($1::text[]) given (text), LATERAL ({value}) source WHERE NOT ({test})"
    misfits = _find_misfits(transaction, query, pc.unique(texts.drop_null()).to_pylist())
    if misfits:
        raise refuse_values(arrays.to_flags(pc.is_in(texts, pa.array(misfits))), own.source.name, own.type.target)


def _find_misfits(transaction: WriteTransaction, query: str, texts: list[str]) -> list[str]:
    """Run the query on some texts. Where it fails, halve them until the failure has one cause."""
    transaction.execute("SAVEPOINT test")
    try:
        misfits: list[str] | None = [text for (text,) in transaction.execute(query, texts)]
    except (psycopg.DataError, psycopg.IntegrityError, psycopg.errors.SyntaxError):
        misfits = None
        transaction.execute("ROLLBACK TO test")
    transaction.execute("RELEASE test")
    if misfits is not None or len(texts) <= 1:
        return texts if misfits is None else misfits
    half = len(texts) // 2
    return _find_misfits(transaction, query, texts[:half]) + _find_misfits(transaction, query, texts[half:])


class _CopyWriter(TaskWriter[StagedTable]):
    """Makes and fills one table in one transaction, so an attempt that fails leaves nothing."""

    def __init__(self, writer: StagingWriter) -> None:
        self._writer = writer
        self._table = writer.staging.name_table()
        self._rows = 0
        self._held = ExitStack()
        self._transaction: WriteTransaction | None = None

    def write(self, batch: pa.RecordBatch) -> None:
        if not batch.num_rows:
            return
        try:
            lines = format_lines(self._writer.convert(batch))
        except BadRows as bad:
            raise DataError(f"{self._writer.dialect.label} cannot hold a row: {bad}") from None
        with convert_errors(self._writer.dialect.label):
            if self._transaction is None:
                self._transaction = self._held.enter_context(begin(self._writer.staging.server))
                columns = ", ".join(own.definition for own in self._writer.plan.columns)
                self._transaction.execute(f"CREATE UNLOGGED TABLE {self._table} ({columns})")
            self._transaction.copy(self._table, lines)
        self._rows += batch.num_rows

    def finish(self) -> list[StagedTable]:
        if self._transaction is None:
            return []
        with convert_errors(self._writer.dialect.label):
            self._transaction.commit()
        return [StagedTable(self._table, self._rows)]

    def close(self) -> None:
        self._held.close()
