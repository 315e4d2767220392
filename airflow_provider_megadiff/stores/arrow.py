"""Open a source whose splits give ordinary Arrow batches, as the stores of other packages do."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.runtime.batches import Batches, cut
from airflow_provider_megadiff.runtime.splits import Split, WrappedSplit
from airflow_provider_megadiff.spec.source import Source
from airflow_provider_megadiff.stores.base import OpenSource, ScanRequest
from airflow_provider_megadiff.values.schema import Schema
from airflow_provider_megadiff.values.tables import plain_batch, schema_of


def from_arrow(
    source: Source,
    request: ScanRequest,
    schema: pa.Schema,
    splits: Sequence[Split],
    *,
    count: Callable[[], int] | None = None,
    fetch: Callable[[pa.Table], Sequence[Split]] | None = None,
) -> OpenSource:
    """Build the open source that a store's `opener` yields.

    Each batch is checked against the schema, and converted to megadiff's own forms of Arrow's types.

    Args:
        source: The spec that the opener was given.
        request: The request that the opener was given.
        schema: All the store's columns, whichever the request selects. One of the type `pa.json_()` holds documents.
        splits: Together they must give each row exactly once, with at least the columns of `request.select(schema)`.
        count: For `Capability.COUNT`. Returns the exact number of rows.
        fetch: For `Capability.FETCH_BY_KEY`. Given a table with a column of canonical JSON text for each key column,
            returns splits that read at least those rows again, as they are now.
    """
    whole = schema_of(schema, source.label)
    needed = request.narrow(whole)
    fields = [schema.field(name) for name in needed.names]

    def check(unchecked: Sequence[Split]) -> list[Split]:
        return [_CheckedSplit(split, fields, needed) for split in unchecked]

    opened = OpenSource(source.label, whole, check(splits), count=count)
    return replace(opened, fetch=lambda keys: check(fetch(keys))) if fetch else opened


@dataclass(frozen=True)
class _CheckedSplit(WrappedSplit):
    fields: Sequence[pa.Field]
    schema: Schema

    def read(self) -> Batches:
        first_row = 0
        for batch in cut(self.split.read()):
            types = dict(zip(batch.schema.names, batch.schema.types, strict=True))
            for field in self.fields:
                if types.get(field.name) != field.type:  # a missing column would otherwise pass for nulls
                    raise DataError(
                        f"{self.location(first_row)}: the store gave no column {field.name!r} of the type that its "
                        f"schema declares, {field.type}. Run the job again if the schema has just changed."
                    )
            first_row += batch.num_rows
            yield plain_batch(batch.select(self.schema.names), self.schema)
