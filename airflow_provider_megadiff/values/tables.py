"""Build the schemas and batches that every store returns, from Arrow data of other libraries or from JSON maps."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from operator import itemgetter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.redaction import mark_quotes
from airflow_provider_megadiff.spec.limits import MAX_COLUMNS
from airflow_provider_megadiff.values.arrays import Transform
from airflow_provider_megadiff.values.json import canonical
from airflow_provider_megadiff.values.json.documents import JsonType, Members, json_types, nulls_as_absent
from airflow_provider_megadiff.values.json.from_arrow import render
from airflow_provider_megadiff.values.nested import to_plain
from airflow_provider_megadiff.values.schema import Column, ColumnKind, Schema
from airflow_provider_megadiff.values.sparse import PACKED, Cells, is_worth_packing, read_columns
from airflow_provider_megadiff.values.types import children, plain_type, walk


def check_names(names: list[str], label: str) -> None:
    """Raise a `DataError`, which starts with `label`, if there are too many columns or two have the same name."""
    if len(names) > MAX_COLUMNS:
        raise DataError(f"{label} has more than the limit of {MAX_COLUMNS:,} columns. List the ones that you need.")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        error = DataError(f"{label} has two columns named {repeated[0]!r}. Give each a name of its own.")
        raise mark_quotes(error, repr(repeated[0]))  # in a file without a header, the names are data


def schema_of(arrow: pa.Schema, label: str) -> Schema:
    """Describe an Arrow schema in plain types. A column with JSON or a union at any depth holds documents."""
    check_names(arrow.names, label)
    for field in arrow:
        for _, inner_type in walk(field.type):
            if pa.types.is_struct(inner_type) and len(children(inner_type)) < inner_type.num_fields:
                raise DataError(f"{label}: a struct in {field.name!r} has two fields of one name. Give each its own.")
    return Schema(tuple(map(_column_of, arrow)))


def _column_of(field: pa.Field) -> Column:
    data_type = plain_type(field.type)
    if any(isinstance(inner_type, pa.JsonType | pa.UnionType) for _, inner_type in walk(data_type)):
        return replace(Column.document(field.name), outline=data_type)
    return Column(field.name, data_type, nullable=field.nullable)


def plain_batch(batch: pa.RecordBatch, schema: Schema, render_documents: Transform = render) -> pa.RecordBatch:
    """Convert a batch to the schema that `schema_of` returned for it."""
    columns = [
        nulls_as_absent(render_documents(array)) if column.kind is ColumnKind.DOCUMENT else to_plain(array)
        for column, array in zip(schema.columns, batch.columns, strict=True)
    ]
    return batch_of(dict(zip(schema.names, columns, strict=True)), batch.num_rows)


def batch_of(columns: dict[str, pa.Array], rows: int) -> pa.RecordBatch:
    """Build a batch that keeps its number of rows even if it has no columns."""
    return pa.record_batch(columns) if columns else pa.record_batch({"": pa.nulls(rows)}).select([])


def field_columns(
    members: Members, fields: Collection[str] | None, label: str, *, unpacked: Collection[str] = (), sort: bool = False
) -> dict[str, pa.Array]:
    """Build a document column for each key that some map has. If the maps are sparse, pack those columns into one.

    Args:
        members: The members of the maps, as canonical text.
        fields: The keys to keep, or None for all.
        label: The source's name in messages.
        unpacked: The keys that get a column of their own in any case.
        sort: Order the columns by name, and not as first seen.
    """
    keys = pc.dictionary_encode(members.keys)
    names = canonical.content(keys.dictionary).to_pylist()
    wanted = {code: name for code, name in enumerate(names) if fields is None or name in fields}
    if None in wanted.values():
        raise DataError(f"{label} has a field whose name is not Unicode. List the others in 'fields'.")
    check_names(list(wanted.values()), label)
    if sort:
        wanted = dict(sorted(wanted.items(), key=itemgetter(1)))
    column_of_key = np.full(len(names), -1)
    column_of_key[list(wanted)] = np.arange(len(wanted))
    targets = column_of_key.take(keys.indices.to_numpy())
    targets[json_types(members.values) == JsonType.NULL] = -1
    kept = list(wanted.values())
    if PACKED in unpacked or not is_worth_packing(int(np.count_nonzero(targets >= 0)), members.containers, len(kept)):
        return dict(zip(kept, members.to_columns(targets, len(kept)), strict=True))
    cells = Cells(members.parents, targets, members.values).select(targets >= 0)
    packed = batch_of({PACKED: cells.pack(kept, members.containers)}, members.containers)
    own = {name: pa.string() for name in kept if name in unpacked}
    return {PACKED: packed[PACKED]} | dict(zip(own, read_columns(packed, own), strict=True))
