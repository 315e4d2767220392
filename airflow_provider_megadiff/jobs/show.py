"""Show a source as it is compared: a table in which each value is canonical text."""

import warnings
from collections.abc import Callable, Sequence

import pyarrow as pa

from airflow_provider_megadiff.diff.rules.normalise import MASKED
from airflow_provider_megadiff.errors import JobError, suggest
from airflow_provider_megadiff.jobs.inputs import open_input
from airflow_provider_megadiff.jobs.session import start
from airflow_provider_megadiff.redaction import Redactor
from airflow_provider_megadiff.runtime.splits import Split
from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.job import Job
from airflow_provider_megadiff.spec.registry import parse_source
from airflow_provider_megadiff.spec.source import SourceLike
from airflow_provider_megadiff.values.aliases import follow, rewrite_aliases
from airflow_provider_megadiff.values.json.from_arrow import column_texts
from airflow_provider_megadiff.values.paths import Path
from airflow_provider_megadiff.values.schema import Column, Schema, find_name
from airflow_provider_megadiff.values.tables import batch_of


def all_strings(
    source: SourceLike,
    *,
    fields: Sequence[str] | str | None = None,
    limit: int | None = None,
    reveal: bool = False,
    resolve: Resolver | None = None,
) -> pa.Table:
    """Read a source as it is compared, with each value in canonical text.

    Args:
        source: What to read: a path, a spec, a dict, an Arrow table or a data frame.
        fields: The first-level fields to read. The default is all of them.
        limit: The most rows to read. The default is all of them.
        reveal: Give protected values as they are, and not as `"<masked>"`.
        resolve: Looks up a `conn_id`, as `hooks.resolve` does in Airflow.

    Returns:
        A table with a string column for each field. Null and missing are both null.
    """
    batches: list[pa.RecordBatch] = []
    fields = [fields] if isinstance(fields, str) else fields
    stream_strings(source, batches.append, fields=fields, limit=limit, reveal=reveal, resolve=resolve)
    return pa.Table.from_batches(batches)


def stream_strings(
    source: object,
    take: Callable[[pa.RecordBatch], object],
    *,
    fields: Sequence[str] | None,
    limit: int | None,
    reveal: bool,
    resolve: Resolver | None,
) -> None:
    """Pass each batch of `all_strings` to `take`, in order. The first batch has no rows, and gives the columns."""
    if limit is not None and limit < 0:
        raise JobError("'limit' cannot be negative. Leave it out to get every row.")
    with start(Job(), resolve, None) as run:
        opened = open_input(run, parse_source(source))
        schema = opened.stream.schema
        columns = schema.columns if fields is None else [_find_column(schema, name, run.redactor) for name in fields]
        protected = [] if reveal else [(column.name, *path) for column in schema.columns for path in column.protected]
        take(batch_of({column.name: pa.array([], pa.string()) for column in columns}, 0))

        stream = opened.stream.select({column.name for column in columns})

        def read(split: Split) -> None:
            remaining = limit
            for batch, _ in stream.read(split):
                rows = batch[:remaining]
                take(
                    batch_of(
                        {column.name: _format_column(column, rows, protected) for column in columns}, rows.num_rows
                    )
                )
                if remaining is not None:
                    remaining -= rows.num_rows
                if remaining == 0:
                    return

        opened.rows.as_one_split().run(read)


def _find_column(schema: Schema, name: str, redactor: Redactor) -> Column:
    if not schema.discovered or find_name(name, schema.names):
        return schema[name]
    hint = redactor.redact(suggest(name, schema.names))
    warnings.warn(f"No row has the field {name!r}. {hint}", stacklevel=4)
    return Column.document(name)


def _format_column(column: Column, rows: pa.RecordBatch, protected: Sequence[Path]) -> pa.Array:
    if rows.schema.get_field_index(column.name) < 0:
        return pa.nulls(rows.num_rows, pa.string())
    texts = column_texts(column, rows[column.name])
    ciphertexts = [tag.path for tag in column.encrypted]

    def mask(path: Path, values: pa.Array) -> pa.Array:
        return values if path in ciphertexts else pa.repeat(MASKED, len(values))

    for rest in (rest for path in protected for rest in follow(path, column.name)):
        texts = rewrite_aliases(texts, rest, mask)
    return texts
