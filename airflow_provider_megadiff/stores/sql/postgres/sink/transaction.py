"""One load of a PostgreSQL table, from the first look at the table to the commit."""

import zlib
from collections.abc import Mapping
from contextlib import ExitStack
from contextvars import Context
from typing import cast

from airflow_provider_megadiff.errors import DataError, JobError, TransientError
from airflow_provider_megadiff.monitor import Monitor
from airflow_provider_megadiff.runtime.retries import call_with_retries
from airflow_provider_megadiff.spec.sinks import PostgresSink
from airflow_provider_megadiff.spec.source import Window
from airflow_provider_megadiff.stores.sink import Draft, Transaction
from airflow_provider_megadiff.stores.sql.postgres.columns import describe_columns
from airflow_provider_megadiff.stores.sql.postgres.server import Server
from airflow_provider_megadiff.stores.sql.postgres.sink import definition
from airflow_provider_megadiff.stores.sql.postgres.sink.catalog import Table, find_table
from airflow_provider_megadiff.stores.sql.postgres.sink.connection import (
    UNCHANGED,
    WriteTransaction,
    begin,
    lost_staging,
)
from airflow_provider_megadiff.stores.sql.postgres.sink.order import build_window_test
from airflow_provider_megadiff.stores.sql.postgres.sink.plan import LoadPlan, needs_key, plan_load
from airflow_provider_megadiff.stores.sql.postgres.sink.publish import Publisher
from airflow_provider_megadiff.stores.sql.postgres.sink.staging import StagedTable, Staging, StagingWriter, unite
from airflow_provider_megadiff.stores.sql.postgres.statements import quote_text
from airflow_provider_megadiff.stores.sql.postgres.table import PostgresDialect
from airflow_provider_megadiff.stores.table_sink import (
    WINDOW_CURE,
    check_may_empty,
    check_merge_tags,
    check_mode,
    find_window_column,
)
from airflow_provider_megadiff.values.inference import InferredType
from airflow_provider_megadiff.values.schema import Schema, find_name, path_among

_TABLE_LOCKS = 0x6D656761
"""The first half of the advisory lock on a table's name. The second is a checksum of the name."""


class PostgresLoad(Transaction[StagedTable]):
    """Loads one table. Two loads may stage at once, and then publish one after the other."""

    def __init__(self, sink: PostgresSink, server: Server) -> None:
        self.label = sink.label
        self.may_delete_rows = sink.mode == "replace"
        self._sink = sink
        self._server = server
        self._window: Window | None = None
        self._document_types: Mapping[str, InferredType] = {}
        table, self._dialect = call_with_retries(self._look_up)
        check_mode(sink, has_rows=table.has_rows)
        self._staging = Staging.of(server, sink.staging_schema or table.schema_name)
        self._staging.sweep()
        self._cleanup = ExitStack()
        self._cleanup.enter_context(self._staging.hold())
        self._cleanup.callback(Context().run, self._staging.sweep)  # apart from the run, which may be cancelled

    def _look_up(self) -> tuple[Table, PostgresDialect]:
        with begin(self._server) as transaction:
            if transaction.encoding.stored_as:
                raise JobError(f"{self.label}: a load writes UTF-8. Take 'client_encoding' out of the connection.")
            dialect = PostgresDialect(self.label, self._server, transaction.encoding)
            return find_table(transaction, self._sink.table, self.label), dialect

    def set_window(self, window: Window | None, *, includes_previous: bool = False) -> None:
        self._window = window if self._sink.replaces_by_window else None

    def prepare(self, schema: Schema, document_types: Mapping[str, InferredType] | None = None) -> StagingWriter:
        self._document_types = document_types or {}
        with begin(self._server) as transaction:
            plan = self._plan(transaction, schema)
        if not schema.discovered:  # documents may lack a field only because there are none
            self._check_plan(plan)
        return StagingWriter(self._staging, plan, self._dialect, document_types is not None)

    def commit(self, draft: Draft[StagedTable], monitor: Monitor | None = None) -> None:
        """Lock the table against other writers, and publish. Readers see the old rows until the commit."""
        staged_plan = cast(StagingWriter, draft.writer).plan
        monitor = monitor or Monitor()
        monitor.begin("Publishing")
        tables = self._staging.gather(draft.receipts)
        with begin(self._server) as transaction:
            plan = self._lock(transaction, staged_plan)
            if draft.rows:
                self._publish(transaction, plan, f"({unite(tables)})", draft.rows)
            else:
                self._publish_nothing(transaction, plan)
            monitor.check()
            transaction.commit()

    def abort(self) -> None:
        """Drop the staging tables, which a commit leaves too, so that it holds the table's lock no longer."""
        self._cleanup.close()

    def _plan(self, transaction: WriteTransaction, schema: Schema) -> LoadPlan:
        table = find_table(transaction, self._sink.table, self.label)
        check_mode(self._sink, has_rows=table.has_rows)
        return plan_load(transaction, self._sink, table, schema, self._document_types)

    def _check_plan(self, plan: LoadPlan) -> None:
        if not plan.columns:
            raise JobError(f"The job's rows have no columns to write to {self.label}. Check the source and the steps.")
        if needs_key(self._sink, plan.table) and not plan.key:
            reason = "A merge writes" if self._sink.mode == "merge" else "Other tables refer to it, so it is replaced"
            raise JobError(
                f"{self.label}: {reason} by key, but the rows have none. Add the step {{type: tag, primary_key: [id]}}"
                ", or give the table a primary key, whose columns the rows must have unencrypted."
            )
        if self._sink.mode == "merge":
            check_merge_tags(self.label, plan.schema)
            plan.find(plan.schema.delta, "delta")
        if self._window:
            find_window_column(self._window, plan.schema)
        keeps_rows = plan.table.has_rows and (self._sink.mode == "merge" or self._window is not None)
        definition.check_encryption(plan, self.label, keeps_rows=keeps_rows)

    def _lock(self, transaction: WriteTransaction, staged: LoadPlan) -> LoadPlan:
        """Wait for other writers, and plan again, since they may have made or changed the table."""
        name = staged.table.sql
        number = zlib.crc32(name.encode()) >> 1
        transaction.execute("SELECT pg_advisory_xact_lock($1::int4, $2::int4)::text", _TABLE_LOCKS, number)
        if transaction.has_row(f"SELECT WHERE to_regclass({quote_text(name)}) IS NOT NULL"):
            transaction.execute(f"LOCK TABLE {name} IN EXCLUSIVE MODE")
        plan = self._plan(transaction, staged.schema)
        before, now = ([own.definition for own in each.columns] for each in (staged, plan))
        if before != now or plan.table.sql != name:
            raise TransientError(
                f"The columns of {self.label} changed while the job was staging its rows, so nothing was published. "
                "Run the job again."
            )
        return plan

    def _publish(self, transaction: WriteTransaction, plan: LoadPlan, rows: str, count: int) -> None:
        self._check_plan(plan)
        if transaction.fetch_value(f"SELECT count(*) FROM {rows} new") != count:
            raise lost_staging(self.label)
        definition.add_columns(transaction, plan)
        publisher = Publisher(transaction, plan, self.label, rows)
        if self._sink.mode == "merge":
            publisher, kept = publisher.keep_latest(self._staging.name_table())
            self.rows_superseded = count - kept
            publisher.merge()
        else:
            scope = self._build_scope(transaction, plan)
            if self._window and transaction.has_row(f"SELECT FROM {rows} old WHERE ({scope}) IS NOT TRUE"):
                raise DataError(
                    f"{self.label}: some rows would lie outside the window that they replace, since their field "
                    f"{self._window.field!r} was changed. {UNCHANGED} {WINDOW_CURE}"
                )
            (publisher.replace_by_key if needs_key(self._sink, plan.table) else publisher.replace_all)(scope)
        definition.add_key(transaction, plan)
        transaction.execute("SET CONSTRAINTS ALL IMMEDIATE")
        checks_all = self._sink.verify and plan.table.has_triggers
        publisher.check_written(
            [own for own in plan.columns if checks_all or own.column.is_generated or own.column.is_always_identity]
        )
        definition.store_tags(transaction, plan)
        definition.move_sequences(transaction, plan)

    def _publish_nothing(self, transaction: WriteTransaction, plan: LoadPlan) -> None:
        """Finish a load without rows. Documents then show no types, so they make no table and no column."""
        if self._sink.mode == "replace" and plan.table.has_rows:
            scope = self._build_scope(transaction, plan)
            if transaction.has_row(f"SELECT FROM {plan.table.sql} old WHERE {scope}"):
                check_may_empty(self._sink)
            Publisher(transaction, plan, self.label, rows="").delete(scope)
        if not plan.schema.discovered:
            definition.add_columns(transaction, plan)
            definition.add_key(transaction, plan)
            definition.store_tags(transaction, plan)

    def _build_scope(self, transaction: WriteTransaction, plan: LoadPlan) -> str:
        """Build the condition for the rows that a replace drops."""
        if self._window is None:
            return "true"
        columns = {own.name: own for own in describe_columns(transaction, plan.table.sql, self.label)}
        name = find_name(str(path_among(self._window.field, list(columns))[0]), columns)
        if name is None:
            raise JobError(f"{self.label} has no column for the window's field {self._window.field!r}. Add it.")
        return build_window_test(self._window, columns[name], "old")
