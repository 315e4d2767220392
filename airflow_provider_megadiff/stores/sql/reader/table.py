"""Plan the read of a table or query, in the same way for every dialect."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from operator import methodcaller
from typing import Any

import pyarrow as pa

from airflow_provider_megadiff.errors import JobError, error_context
from airflow_provider_megadiff.runtime.retries import call_with_retries
from airflow_provider_megadiff.spec.databases import BaseSqlSource
from airflow_provider_megadiff.spec.summary import DialectUse
from airflow_provider_megadiff.stores.base import FULL_SCAN, OpenSource, ScanRequest
from airflow_provider_megadiff.stores.sql.reader.conditions import (
    Condition,
    Family,
    InList,
    Range,
    SqlColumn,
    build_key_conditions,
    build_partition_ranges,
    build_schema,
    build_window_ranges,
    match_as_utf8,
)
from airflow_provider_megadiff.stores.sql.reader.dialect import C, Dialect, Planner, SqlSplit

_MAX_LISTS = 3
"""The most IN lists in one statement, for a dialect that limits their size."""


@contextmanager
def open_table(source: BaseSqlSource, dialect: Dialect[C, Any], request: ScanRequest) -> Iterator[OpenSource]:
    """Plan the splits of a source. Where they share a snapshot, it is held until the context ends."""
    with ExitStack() as held:

        def attempt() -> OpenSource:
            with ExitStack() as planning:
                planner = planning.enter_context(dialect.open_planner())
                opened = _plan(source, request, planner, planning)
                if len(opened.splits) > 1 or opened.digester:  # a single read has a snapshot of its own
                    held.enter_context(planning.pop_all())
                return opened

        yield call_with_retries(attempt)


def _plan(source: BaseSqlSource, request: ScanRequest, planner: Planner[C], planning: ExitStack) -> OpenSource:
    table = planner.describe(source)
    label = table.dialect.label
    table = table.where(*build_window_ranges(source, _list_sql_columns(table), label))
    table = _fit_types(FULL_SCAN if source.partition_column else request, planner, table)
    parts = _partition(source, planner, table)
    schema = replace(build_schema(_list_sql_columns(table)), table_key=planner.table_key)
    needed = set(request.narrow(schema).names)
    table = replace(table, columns=[column for column in table.columns if column.name in needed])
    shared = planning.enter_context(planner.share_snapshot(table)) if len(parts) > 1 or request.digest else table
    splits = [shared]
    if len(parts) > 1:
        splits = [replace(shared.where(part), part=number) for number, part in enumerate(parts, 1)]
    zero_dates = {column.name: column.nulled_zero_dates for column in table.columns if column.nulled_zero_dates}
    return OpenSource(
        label,
        schema,
        splits,
        fetch=partial(_look_up_keys, table),
        count=table.count,
        digester=planner.create_digester(source, shared, splits) if request.digest else None,
        origin=shared.dialect.origin,
        with_marks=None if table.with_marks().columns == table.columns else methodcaller("with_marks"),
        dialect=DialectUse(name=table.dialect.name, verified=table.dialect.is_verified, zero_dates_as_null=zero_dates),
    )


def _fit_types(request: ScanRequest, planner: Planner[C], table: SqlSplit[C]) -> SqlSplit[C]:
    """Widen the types of the columns that are read. The others keep theirs, since finding out can take a whole scan."""
    needed = set(request.narrow(build_schema(_list_sql_columns(table))).names)
    read = replace(table, columns=[column for column in table.columns if column.name in needed])
    fitted = {column.name: column for column in planner.fit_types(read)}
    return replace(table, columns=[fitted.get(column.name, column) for column in table.columns])


def _list_sql_columns(table: SqlSplit[C]) -> list[SqlColumn]:
    return [column.sql_column for column in table.columns]


def _partition(source: BaseSqlSource, planner: Planner[C], table: SqlSplit[C]) -> Sequence[Condition]:
    """Build the condition of each part, or none if the table is read in one."""
    label = table.dialect.label
    if source.partition_column is None:
        parts = planner.split_storage(source)
        if parts is None and source.partitions not in (None, 1):
            raise JobError(f"{label}: the source needs a 'partition_column' to be read in several 'partitions'.")
        return parts or []
    schema = build_schema(_list_sql_columns(table))
    with error_context(f"{label}: 'partition_column'"):
        column = table.columns[schema.columns.index(schema[source.partition_column])]
    return build_partition_ranges(source, column.sql_column, label, partial(planner.find_bounds, table, column))


def _look_up_keys(table: SqlSplit[C], keys: pa.Table) -> list[SqlSplit[C]]:
    """Build splits that read at least the rows with these keys, and none of them twice.

    If the dialect limits its lists, the key column with the most values is looked up in as many statements as it takes.
    """
    conditions = build_key_conditions(_list_sql_columns(table), keys)
    table = table.where(*(condition for condition in conditions if isinstance(condition, Range)))
    lookups = [condition for condition in conditions if isinstance(condition, InList)]
    size, utf8_hex = table.dialect.max_list_size, table.dialect.utf8_hex
    if size is None or not lookups:
        return [table.where(*(match_as_utf8(lookup, utf8_hex) for lookup in lookups))]
    longest, *others = sorted(lookups, key=lambda lookup: len(lookup.values), reverse=True)
    short = [lookup for lookup in others[: _MAX_LISTS - 1] if len(lookup.values) <= size]
    splits = []
    for start in range(0, max(len(longest.values), 1), size):
        chunk = InList(longest.column, longest.values[start : start + size], nulls=longest.nulls and start == 0)
        split = table.where(*(match_as_utf8(lookup, utf8_hex) for lookup in [*short, chunk]))
        splits.append(replace(split, exact_keys=chunk) if chunk.column.family is Family.STRING else split)
    return splits
