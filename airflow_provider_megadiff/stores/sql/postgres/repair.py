"""Repair a PostgreSQL table with one guarded statement for each row, all in one transaction.

A `Row` holds each value as the server's own text. The script that a dry run saves has the statements that are run.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from heapq import heappop, heappush
from typing import Literal

import psycopg
import pyarrow as pa

from airflow_provider_megadiff.errors import DataError, JobError
from airflow_provider_megadiff.runtime.retries import call_with_retries
from airflow_provider_megadiff.spec.access import PostgresAccess
from airflow_provider_megadiff.spec.databases import BaseSqlSource
from airflow_provider_megadiff.stores.base import FULL_SCAN, OpenSource
from airflow_provider_megadiff.stores.repair import (
    CHANGED_SINCE,
    STORED_ROW,
    Change,
    Converted,
    Outcomes,
    RepairTarget,
    Row,
)
from airflow_provider_megadiff.stores.sql.postgres.server import Server
from airflow_provider_megadiff.stores.sql.postgres.session import build_setup
from airflow_provider_megadiff.stores.sql.postgres.sink.catalog import Reference, find_table
from airflow_provider_megadiff.stores.sql.postgres.sink.connection import UNCHANGED, WriteTransaction, begin
from airflow_provider_megadiff.stores.sql.postgres.sink.copy_text import format_values
from airflow_provider_megadiff.stores.sql.postgres.sink.definition import build_sequence_moves
from airflow_provider_megadiff.stores.sql.postgres.sink.plan import LoadedColumn
from airflow_provider_megadiff.stores.sql.postgres.sink.staging import check_at_server
from airflow_provider_megadiff.stores.sql.postgres.sink.types import allow_nan, describe_types
from airflow_provider_megadiff.stores.sql.postgres.statements import quote_text
from airflow_provider_megadiff.stores.sql.postgres.table import create_dialect
from airflow_provider_megadiff.stores.sql.reader.names import build_label, quote_name
from airflow_provider_megadiff.stores.sql.reader.table import open_table
from airflow_provider_megadiff.values.exact_cast import cast_exactly
from airflow_provider_megadiff.values.json import marks
from airflow_provider_megadiff.values.json.documents import nulls_as_absent
from airflow_provider_megadiff.values.json.from_arrow import render
from airflow_provider_megadiff.values.schema import Column, ColumnKind

_DEFER = "SET CONSTRAINTS ALL DEFERRED"
_WHOLE_TABLE = dict.fromkeys(("table", "window", "partition_column", "lower_bound", "upper_bound", "partitions"))
_HEIRS = """SELECT FROM pg_catalog.pg_inherits JOIN pg_catalog.pg_class parent ON parent.oid = inhparent
    WHERE inhparent = $1::regclass AND relkind = 'r' LIMIT 1"""
_INHERITED = "other tables inherit from this one, and the row may belong to one of them. Repair or load that table."
_INTERCEPTED = "a trigger, a rule or a policy of the table kept the row from being written"
_SCRIPT_HEADER = """-- Written by megadiff repair. A statement does nothing if its row has changed since it was read.
-- Running this script saves no undo file.
SET client_encoding = 'UTF8'"""


class PostgresTarget(RepairTarget):
    """One table of a PostgreSQL server."""

    def __init__(self, source: BaseSqlSource, access: PostgresAccess) -> None:
        self.label = build_label(source, "PostgreSQL")
        self._source = source
        self._access = access
        self._server = Server(access, self.label, source.accept_row_security)
        call_with_retries(self._look_up)

    def _look_up(self) -> None:
        with self._server.begin() as transaction:
            self._table = table = find_table(transaction, self._source.table or "", self.label)
            if not table.exists:
                raise JobError(f"{self.label}: there is no such table. Check 'table', or load it with an ingest job.")
            self._columns = {column.name: column for column in table.columns}
            types = map(allow_nan, describe_types(transaction, table.columns, self.label))
            self._types = dict(zip(self._columns, types, strict=True))
            self._sequence_moves = build_sequence_moves(transaction, table.sql, self._types)
            # An insert would go to the parent, and undoing a delete would lose the columns that only an heir has.
            self.why_only_updates = _INHERITED if transaction.execute(_HEIRS, table.sql).rowcount else None
            self.origin = transaction.origin
        self.name, self.primary_key = table.sql, table.primary_key
        self.computed = {column.name for column in table.columns if column.is_generated}
        self.fixed = {column.name for column in table.columns if column.is_always_identity}

    def check_key(self, names: Iterable[str]) -> None:
        for name in set(names).intersection(self.computed):
            raise JobError(f"{self.label}: the key {name!r} is a generated column. Give the job other 'keys'.")

    def read(self, keys: pa.Table) -> OpenSource:
        names = [name for name in self._columns if name not in self.computed]
        texts = ", ".join(f"{quote_name(name)}::text" for name in names)
        row = f"json_object(ARRAY[{', '.join(map(quote_text, names))}], ARRAY[{texts}])::text"
        source = self._source.model_copy(
            update=_WHOLE_TABLE | {"query": f"SELECT *, {row} AS {STORED_ROW} FROM {self.name}\ntarget"}
        )
        with open_table(source, create_dialect(self._source, self._access), FULL_SCAN) as opened:
            assert opened.fetch is not None
            return replace(opened, splits=opened.fetch(keys))

    def convert(self, name: str, column: Column, values: pa.Array) -> Converted:
        column_type = self._types[name]
        values = marks.unmark(values) if column.kind is ColumnKind.DOCUMENT else values
        cast = cast_exactly(column, values, column_type.target)
        texts = format_values(cast)
        if column_type.test:
            with begin(self._server) as transaction:
                check_at_server(transaction, LoadedColumn(column, self._columns[name], column_type, False), texts)
        return Converted(nulls_as_absent(render(cast)), texts.to_pylist())

    def check(self, changes: Sequence[Change]) -> None:
        for name in {
            name for change in changes for name in (*change.key, *(change.before or ()), *(change.after or ()))
        }:
            if name not in self._columns:
                raise JobError(f"{self.label} no longer has the column {name!r}. Add it again.")
        deletes = [change for change in changes if change.action == "delete"]
        if not (deletes and self._cascades):
            return
        with self._server.begin() as transaction:
            for reference in self._cascades:
                query = f"SELECT FROM {self.name} target WHERE {self._match_keys(deletes, 'target')} AND "
                # A table may refer to itself, from rows that are deleted too.
                others = f" AND ({self._match_keys(deletes, 'child')}) IS NOT TRUE" if reference.is_own else ""
                if transaction.execute(f"{query}{self._find_children(reference, others)} LIMIT 1").rowcount:
                    raise self._refuse_cascade(reference)

    def write_script(self, changes: Sequence[Change]) -> str:
        statements = [_SCRIPT_HEADER, "BEGIN", build_setup(accept_row_security=False), _DEFER]
        for change in _order_by_references(changes, self._table.references):
            statements += filter(None, [self._build_lock(change), self._build_statement(change)])
        return "".join(f"{text};\n" for text in [*statements, *self._list_sequence_moves(changes), "COMMIT"])

    def write(self, changes: Sequence[Change], record: Callable[[Outcomes], None]) -> None:
        with begin(self._server) as transaction:
            transaction.execute(_DEFER)
            outcomes = self._write_all(transaction, changes)
            transaction.execute("SET CONSTRAINTS ALL IMMEDIATE")
            for statement in self._list_sequence_moves(changes):
                transaction.execute(statement)
            record(outcomes)
            transaction.commit()

    def _write_all(self, transaction: WriteTransaction, changes: Sequence[Change]) -> Outcomes:
        """Write every change. One that breaks a constraint is tried again, since a later one may add its parent."""
        outcomes: Outcomes = [None] * len(changes)
        pending, failed_before = list(range(len(changes))), False
        while pending:
            errors: dict[int, Exception] = {}
            for index in pending:
                transaction.execute("SAVEPOINT change")
                try:
                    outcomes[index] = self._write_one(transaction, changes[index])
                except (psycopg.IntegrityError, _CascadeError) as error:
                    errors[index] = error
                    transaction.execute("ROLLBACK TO change")
                transaction.execute("RELEASE change")
            # An insert that lost a race fails once, and then finds the other writer's row.
            if len(errors) == len(pending) and failed_before:
                raise errors[pending[0]]
            pending, failed_before = list(reversed(errors)), len(errors) == len(pending)
        return outcomes

    def _write_one(self, transaction: WriteTransaction, change: Change) -> str | None:
        lock = self._build_lock(change)
        if lock and transaction.execute(lock).rowcount:
            for reference in self._cascades:
                if transaction.has_row(f"{self._select(change)} AND {self._find_children(reference)}"):
                    raise self._refuse_cascade(reference)
        rows = transaction.execute(self._build_statement(change)).rowcount
        if rows > 1:
            raise DataError(f"{self.label}: a key now occurs more than once. {UNCHANGED} Add a unique constraint.")
        if rows:
            return None
        transaction.execute("ROLLBACK TO change")  # a skipped row must leave no trace, such as what a trigger did
        is_as_read = transaction.has_row(self._select(change)) == (change.before is not None)
        return _INTERCEPTED if is_as_read else CHANGED_SINCE

    @property
    def _cascades(self) -> list[Reference]:
        return [reference for reference in self._table.references if reference.cascades]

    def _refuse_cascade(self, reference: Reference) -> "_CascadeError":
        return _CascadeError(
            f"{self.label}: a delete would cascade to {reference.table} through the constraint {reference.name!r}. "
            f"{UNCHANGED} Repair that table first, or leave the deletes out."
        )

    def _find_children(self, reference: Reference, also: str = "") -> str:
        pairs = zip(reference.columns, reference.targets, strict=True)
        refers = " AND ".join(f"child.{quote_name(own)} = target.{quote_name(other)}" for own, other in pairs)
        if reference.is_own:
            refers += " AND (child.tableoid, child.ctid) <> (target.tableoid, target.ctid)"
        return f"EXISTS (SELECT FROM {reference.table} child WHERE {refers}{also})"

    def _build_lock(self, change: Change) -> str | None:
        """Lock a row before a delete that could cascade, so that the next statement sees all that refer to it."""
        return f"{self._select(change)} FOR UPDATE" if change.action == "delete" and self._cascades else None

    def _select(self, change: Change) -> str:
        return f"SELECT FROM {self.name} target WHERE {self._build_guard(change)}"

    def _build_statement(self, change: Change) -> str:
        if change.after is None:
            childless = "".join(f" AND NOT {self._find_children(reference)}" for reference in self._cascades)
            return f"DELETE FROM {self.name} target\n  WHERE {self._build_guard(change)}{childless}"
        if change.before is None:
            names, values = ", ".join(map(quote_name, change.after)), ", ".join(map(quote_text, change.after.values()))
            overriding = " OVERRIDING SYSTEM VALUE" if self.fixed else ""
            absent = f"NOT EXISTS ({self._select(change)})"
            return f"INSERT INTO {self.name} ({names}){overriding}\n  SELECT {values}\n  WHERE {absent}"
        values = ", ".join(f"{quote_name(name)} = {quote_text(text)}" for name, text in change.after.items())
        return f"UPDATE {self.name} target SET {values}\n  WHERE {self._build_guard(change)}"

    def _build_guard(self, change: Change) -> str:
        """Find the row by its key, and test its values as text: some types have no equality, or ignore case."""
        tests = [self._match_key(change.key, "target")]
        for name, text in (change.before or {}).items():
            column, value = f"target.{quote_name(name)}", f"{quote_text(text)}::{self._columns[name].sql_type}"
            tests.append(f"{column}::text IS NULL" if text is None else f'{column}::text COLLATE "C" = {value}::text')
        return " AND ".join(tests)

    def _match_key(self, key: Row, alias: str) -> str:
        tests = {name: "IS NULL" if text is None else f"= {quote_text(text)}" for name, text in key.items()}
        return " AND ".join(f"{alias}.{quote_name(name)} {test}" for name, test in tests.items())

    def _match_keys(self, changes: Sequence[Change], alias: str) -> str:
        return f"({' OR '.join(self._match_key(change.key, alias) for change in changes)})"

    def _list_sequence_moves(self, changes: Sequence[Change]) -> list[str]:
        written = {name for change in changes for name in change.after or ()}
        return [statement for name, statement in self._sequence_moves if name in written]


class _CascadeError(DataError):
    """A delete would change the rows that refer to its row."""


def _order_by_references(changes: Sequence[Change], references: Sequence[Reference]) -> list[Change]:
    """Order the changes of a table that refers to itself, for a script, which cannot try a statement again.

    A parent is written before a row refers to it, and is removed after the last row has stopped referring to it.
    """
    order = TopologicalSorter(dict.fromkeys(range(len(changes)), ()))
    for reference in (reference for reference in references if reference.is_own):
        for child, parent in _pair_with_parents(changes, reference, "after"):
            order.add(child, parent)
        for child, parent in _pair_with_parents(changes, reference, "before"):
            order.add(parent, child)
    try:
        order.prepare()
    except CycleError:  # only a deferred constraint allows it, and then any order does
        return list(changes)
    ordered: list[Change] = []
    ready = sorted(order.get_ready())
    while ready:  # the earliest first, since the plan's order frees a unique value before it is taken
        ordered.append(changes[index := heappop(ready)])
        order.done(index)
        for freed in order.get_ready():
            heappush(ready, freed)
    return ordered


def _pair_with_parents(
    changes: Sequence[Change], reference: Reference, state: Literal["before", "after"]
) -> list[tuple[int, int]]:
    """Pair the position of each change that alters a reference with that of the one that alters its target."""

    def read_changed(names: Sequence[str]) -> Iterator[tuple[int, tuple[object, ...]]]:
        for index, change in enumerate(changes):
            if getattr(change, state) is None or (change.after is not None and change.after.keys().isdisjoint(names)):
                continue
            row = (change.before or {}) | getattr(change, state)
            if None not in (values := tuple(map(row.get, names))):
                yield index, values

    parents = {values: index for index, values in read_changed(reference.targets)}
    pairs = ((index, parents.get(values, index)) for index, values in read_changed(reference.columns))
    return [(child, parent) for child, parent in pairs if child != parent]
