"""The one value that a path names in each row, for the steps that read it."""

import pyarrow as pa

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.values.json import documents
from airflow_provider_megadiff.values.json.from_arrow import column_texts
from airflow_provider_megadiff.values.paths import Path, Wildcard, format_path, overlap
from airflow_provider_megadiff.values.schema import Column, ColumnKind, Schema
from airflow_provider_megadiff.values.types import types_at


def single_path(schema: Schema, text: str) -> Path:
    """A user's path, starting with its column's own name. It leads to at most one value in each row."""
    column, inner = schema.locate(text)
    check_single(text, inner)
    check_inside(column, inner)
    return (column.name, *inner)


def check_single(text: str, path: Path) -> None:
    if any(isinstance(step, Wildcard) for step in path):
        raise JobError(f"The path {text!r} must lead to one value in each row. Write an index or a name for '*'.")


def check_inside(column: Column, inner: Path) -> None:
    name = field_name((column.name, *inner))
    if any(len(tag.path) < len(inner) and overlap(tag.path, inner) for tag in column.encrypted):
        raise JobError(f"{name!r} lies inside an encrypted value. Put this step before 'encrypt', or after 'decrypt'.")
    if column.kind is not ColumnKind.DOCUMENT and not types_at(column.type, inner):
        cure = "If it holds JSON, cast it to json first." if column.type == pa.string() else f"It is a {column.type}."
        raise JobError(f"The column {column.name!r} has no path {name!r}. {cure}")


def field_name(path: Path) -> str:
    """What a message calls the field. A whole column goes by its bare name."""
    return str(path[0]) if len(path) == 1 else format_path(path)


def field_texts(schema: Schema, batch: pa.RecordBatch, path: Path) -> pa.Array:
    """The canonical text at a path from `single_path`. Null and absent are the same."""
    column = schema[str(path[0])]
    return documents.nulls_as_absent(documents.pick(column_texts(column, batch.column(column.name)), path[1:]))
