"""Pair a job's columns with those of a table, which may not exist yet, and convert rows to the table's types."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.errors import JobError, suggest
from airflow_provider_megadiff.spec.table_sinks import DeltaSink
from airflow_provider_megadiff.stores.lakes.delta_sink.casts import (
    build_field,
    cast_to_field,
    choose_type,
    list_inner_fields,
)
from airflow_provider_megadiff.stores.lakes.delta_tags import Tags
from airflow_provider_megadiff.stores.lakes.delta_types import read_fields
from airflow_provider_megadiff.stores.partitions import NULL_FOLDER
from airflow_provider_megadiff.stores.table_sink import check_new_columns
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.bad_rows import BadRows
from airflow_provider_megadiff.values.inference import InferredType, shredding_of
from airflow_provider_megadiff.values.json.from_arrow import column_texts
from airflow_provider_megadiff.values.paths import Path
from airflow_provider_megadiff.values.schema import Column, ColumnKind, Schema
from airflow_provider_megadiff.values.type_names import format_type


@dataclass(frozen=True)
class Layout:
    """A table's columns.

    Attributes:
        label: The table's name in messages.
        fields: The columns, as the JSON of the table's schema has them.
        partition_by: The names of the columns that it is partitioned by.
    """

    label: str
    fields: Sequence[dict[str, Any]]
    partition_by: tuple[str, ...]

    @cached_property
    def schema(self) -> Schema:
        """The columns with their Arrow types and their tags."""
        typed = zip(self.fields, read_fields({"fields": self.fields}, "none", self.label), strict=True)
        return Schema(tuple(Tags.read(field, self.label).apply(Column(own.name, own.type)) for field, own in typed))

    @property
    def has_local_timestamps(self) -> bool:
        """Whether the table needs the feature timestampNtz."""
        return any(field["type"] == "timestamp_ntz" for _, field in walk_fields(self.fields))

    def convert(self, schema: Schema, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Convert rows to the table's columns. Raise `BadRows` for those that it cannot hold exactly."""
        given = {column.name.lower(): column for column in schema.columns}
        columns = {}
        for field, stored in zip(self.fields, self.schema.columns, strict=True):
            column = given.get(stored.name.lower())
            values = batch.column(column.name) if column else pa.nulls(batch.num_rows)
            column = column or Column(stored.name, pa.null())
            if stored.kind is ColumnKind.DOCUMENT:
                column, values = Column(column.name, pa.string()), column_texts(column, values)
            columns[stored.name] = cast = cast_to_field(column, values, field, stored.type)
            if stored.name in self.partition_by and stored.type == pa.string():
                _check_partition_strings(column.name, cast, is_json=stored.kind is ColumnKind.DOCUMENT)
        return pa.record_batch(columns)

    def check_partitioning(self) -> None:
        """Refuse partition columns whose values Delta's log cannot spell exactly, or must not show."""
        names = self.schema.names
        if missing := [name for name in self.partition_by if name not in names]:
            cure = suggest(missing[0], names)
            raise JobError(f"{self.label}: 'partition_by' names {missing[0]!r}, which is no column. {cure}")
        if len(self.partition_by) == len(self.fields):
            raise JobError(f"{self.label} needs at least one column that is not in 'partition_by'. Add one.")
        for column in map(self.schema.__getitem__, self.partition_by):
            if column.holds_secrets:
                raise JobError(
                    f"{self.label} cannot be partitioned by {column.name!r}, which is protected: its values would be "
                    "the names of folders. Partition by another column."
                )
            is_json, own = column.kind is ColumnKind.DOCUMENT, column.type
            if is_json or pa.types.is_nested(own) or pa.types.is_floating(own) or own in (pa.binary(), pa.null()):
                raise JobError(
                    f"{self.label} cannot be partitioned by {column.name!r}, of type "
                    f"{'json' if is_json else format_type(own)}. Use text, a date or a whole number."
                )


def walk_fields(fields: Sequence[dict[str, Any]]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each column and every field inside it, each with the name of the column."""
    for field in fields:
        yield field["name"], field
        yield from ((field["name"], inner) for _, inner in walk_fields(list_inner_fields(field["type"])))


def plan_layout(
    sink: DeltaSink,
    schema: Schema,
    document_types: Mapping[str, InferredType] | None,
    existing: Layout | None,
    *,
    keeps_rows: bool,
) -> Layout:
    """Work out the columns that the table will have after a load.

    Args:
        sink: The settings.
        schema: The columns of the job's rows.
        document_types: What its documents hold. Until that is known, a new column of them is planned as JSON.
        existing: The table's columns now, if it exists.
        keeps_rows: Whether some of the table's rows may outlast the load.
    """
    given = {column.name.lower(): column for column in schema.columns}
    if twins := [name for name in schema.names if given[name.lower()].name != name]:
        raise JobError(f"{sink.label}: two columns are named {twins[0]!r}, and Delta ignores case. Rename one.")
    if existing is None:
        tagged = replace(schema, primary_key=schema.primary_key or tuple((name,) for name in schema.table_key))
        fields = [_create_field(column, document_types, tagged) for column in schema.columns]
        return Layout(sink.label, fields, _find_partition_columns(sink, schema))
    known = {name.lower() for name in existing.schema.names}
    added = [column for name, column in given.items() if name not in known]
    check_new_columns(sink, [column.name for column in added])
    fields = [
        _update_field(sink.label, field, given.get(field["name"].lower()), schema, keeps_rows=keeps_rows)
        for field in existing.fields
    ]
    return replace(existing, fields=[*fields, *(_create_field(own, document_types, Schema(())) for own in added)])


def _find_partition_columns(sink: DeltaSink, schema: Schema) -> tuple[str, ...]:
    by_name = {name.lower(): name for name in schema.names}
    return tuple(dict.fromkeys(by_name.get(name.lower(), name) for name in sink.partition_by))


def _create_field(column: Column, document_types: Mapping[str, InferredType] | None, keyed: Schema) -> dict[str, Any]:
    """Build a new column, with its part in the key and the deltas of `keyed`."""

    def keep_if_own(paths: tuple[Path, ...]) -> tuple[Path, ...]:
        return paths if any(path[0] == column.name for path in paths) else ()

    data_type = column.type
    if column.kind is ColumnKind.DOCUMENT:
        data_type = pa.json_()
        if document_types is not None and not column.encrypted:
            shredding = shredding_of(column, document_types.get(column.name, InferredType()))
            # A struct would give back an absent member as a null one.
            data_type = data_type if shredding.optional else shredding.type
    delta_type = choose_type(data_type)
    tags = Tags(delta_type is None, column.encrypted, column.protected, column.sets)
    tags = replace(tags, primary_key=keep_if_own(keyed.primary_key), delta=keep_if_own(keyed.delta))
    return tags.write(build_field(column.name, delta_type or "string"))


def _update_field(
    label: str, field: dict[str, Any], column: Column | None, schema: Schema, *, keeps_rows: bool
) -> dict[str, Any]:
    """Bring the tags of a table's column up to date, or refuse a load that would make them untrue."""
    name, tags = field["name"], Tags.read(field, label)
    if column is None:
        if not field["nullable"] and not schema.discovered:  # documents without it are rejected one by one
            raise JobError(f"{label} requires the column {name!r}, which the rows lack. Derive it, or rename a field.")
        return field
    if {tag.path for tag in tags.encrypted} - {tag.path for tag in column.encrypted}:
        raise JobError(f"{label} holds {name!r} encrypted, but the job would store it in clear. Add an 'encrypt' step.")
    if keeps_rows and set(tags.encrypted) != set(column.encrypted):
        raise JobError(
            f"{label}: the job encrypts {name!r} in another way than the table's other rows have it. "
            "Replace the whole table, without a window."
        )
    if column.encrypted and not tags.encrypted:
        own = _create_field(column, None, schema)
        if own["type"] != field["type"]:
            raise JobError(f"{label}: the type of its column {name!r} cannot hold the ciphertext. Load a new table.")
        tags = replace(tags, is_json=Tags.read(own, label).is_json)
    sets = tuple(path for path in column.sets if path in tags.sets or not keeps_rows)
    protected = tuple(dict.fromkeys([*tags.protected, *column.protected]))
    return replace(tags, encrypted=column.encrypted, protected=protected, sets=sets).write(field)


def _check_partition_strings(name: str, strings: pa.Array, *, is_json: bool) -> None:
    reserved = [f'"{text}"' if is_json else text for text in ("", NULL_FOLDER)]
    if (rows := arrays.to_flags(pc.is_in(strings, pa.array(reserved)))).any():
        cause = f"Delta reads a partition value that is empty, or is {NULL_FOLDER}, as null. Change it in a step."
        raise BadRows(rows, name, cause)
