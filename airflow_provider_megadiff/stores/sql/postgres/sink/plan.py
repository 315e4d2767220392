"""Match a job's columns to those of its table, and decide how the rows are to be published."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.spec.sinks import PostgresSink
from airflow_provider_megadiff.stores.sql.postgres.server import Transaction
from airflow_provider_megadiff.stores.sql.postgres.sink.catalog import Table, TableColumn, check_name
from airflow_provider_megadiff.stores.sql.postgres.sink.types import ColumnType, allow_nan, choose_type, describe_types
from airflow_provider_megadiff.stores.sql.postgres.tags import ColumnTags
from airflow_provider_megadiff.stores.sql.reader.names import quote_name
from airflow_provider_megadiff.stores.table_sink import check_new_columns
from airflow_provider_megadiff.values.inference import InferredType
from airflow_provider_megadiff.values.paths import Path, format_path
from airflow_provider_megadiff.values.schema import Column, ColumnKind, Schema, find_name


@dataclass(frozen=True)
class LoadedColumn:
    """A column of the job, and the table's column that it goes to. If `is_new`, the table lacks that so far."""

    source: Column
    column: TableColumn
    type: ColumnType
    is_new: bool

    @property
    def sql(self) -> str:
        """The column's name in statements."""
        return quote_name(self.column.name)

    @property
    def definition(self) -> str:
        """The column's name and type in a CREATE TABLE."""
        return f"{self.sql} {self.column.sql_type}"


@dataclass(frozen=True)
class LoadPlan:
    """What a load writes. Picklable.

    Attributes:
        table: The table as it was found.
        schema: The job's rows.
        columns: One for each column of `schema`, in its order.
        key: The columns by which rows are merged, or a new table's primary key. It may be empty.
    """

    table: Table
    schema: Schema
    columns: tuple[LoadedColumn, ...]
    key: tuple[LoadedColumn, ...]

    def find(self, paths: Sequence[Path], purpose: str) -> list[LoadedColumn]:
        """Find the columns that a tag names. The server can compare only whole columns of plain values."""
        by_name = {own.source.name: own for own in self.columns}
        for path in paths:
            if len(path) > 1 or by_name[str(path[0])].source.encrypted:
                raise JobError(
                    f"The {purpose} {format_path(path)!r} must be a column of its own, and not encrypted, to load a "
                    "PostgreSQL table. Derive such a column, and tag that."
                )
        return [by_name[str(path[0])] for path in paths]

    @property
    def absent_fields(self) -> list[TableColumn]:
        """The columns that were made for fields which none of this job's documents has. They are null in its rows."""
        loaded = {own.column.name for own in self.columns}
        fields = [column for column in self.table.columns if column.tags.is_document_field]
        return [column for column in fields if column.name not in loaded] if self.schema.discovered else []


def plan_load(
    transaction: Transaction,
    sink: PostgresSink,
    table: Table,
    schema: Schema,
    document_types: Mapping[str, InferredType],
) -> LoadPlan:
    """Plan a load of rows in this schema. `document_types` decides the types of new columns for documents."""
    existing = _match_columns(sink, table, schema)
    columns = [
        existing.get(own.name) or _define_column(sink, table, own, document_types.get(own.name), schema.discovered)
        for own in schema.columns
    ]
    types = describe_types(transaction, columns, sink.label) if columns else []
    loaded = [
        LoadedColumn(own, column, allow_nan(found) if _may_hold_nan(own) else found, own.name not in existing)
        for own, column, found in zip(schema.columns, columns, types, strict=True)
    ]
    plan = LoadPlan(table, schema, tuple(loaded), ())
    key = _choose_key(plan) if needs_key(sink, table) or not table.exists else []
    key_names = [own.source.name for own in key]
    loaded = [_require_value(own) if own.source.name in key_names else own for own in loaded]
    return LoadPlan(table, schema, tuple(loaded), tuple(loaded[schema.names.index(name)] for name in key_names))


def needs_key(sink: PostgresSink, table: Table) -> bool:
    """Tell whether rows are written by key: in a merge, and where deleting them all would break references."""
    return sink.mode == "merge" or (sink.mode == "replace" and bool(table.references) and table.has_rows)


def _match_columns(sink: PostgresSink, table: Table, schema: Schema) -> dict[str, TableColumn]:
    """Find the table's column for each of the job's that has one: of the same name, or else in another letter case."""
    by_name = {column.name: column for column in table.columns}
    matches: dict[str, TableColumn] = {}
    for name in schema.names:
        found = find_name(name, by_name)
        if found == name or (found and found not in schema.names and by_name[found] not in matches.values()):
            matches[name] = by_name[found]
    if table.exists:
        check_new_columns(sink, [name for name in schema.names if name not in matches])
    return matches


def _define_column(
    sink: PostgresSink, table: Table, column: Column, inferred: InferredType | None, is_discovered: bool
) -> TableColumn:
    check_name(column.name, sink.label)
    tags = ColumnTags(is_document_field=is_discovered and column.kind is ColumnKind.DOCUMENT)
    is_required = not column.nullable and not table.exists
    return TableColumn(column.name, choose_type(column, inferred), is_required, tags=tags)


def _may_hold_nan(column: Column) -> bool:
    return column.declared is not None or bool(pa.types.is_floating(column.type))


def _choose_key(plan: LoadPlan) -> list[LoadedColumn]:
    """Choose the tagged key, else the table's, else that of the source's table, if the rows have all its columns."""
    if plan.schema.primary_key:
        return plan.find(plan.schema.primary_key, "key")
    if plan.table.primary_key:
        names, by_name = plan.table.primary_key, {own.column.name: own for own in plan.columns}
    else:
        names, by_name = plan.schema.table_key, {own.source.name: own for own in plan.columns}
    is_usable = all(name in by_name and not by_name[name].source.encrypted for name in names)
    return [by_name[name] for name in names] if is_usable else []


def _require_value(own: LoadedColumn) -> LoadedColumn:
    return replace(own, type=replace(own.type, target=replace(own.type.target, nullable=False)))
