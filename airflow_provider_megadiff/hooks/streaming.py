"""A source as a stream of Arrow batches, for hooks that are used on their own."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.redaction import Redactor
from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.source import Source

if TYPE_CHECKING:
    import pyarrow as pa


def stream(source: Source, resolve: Resolver) -> Iterator["pa.RecordBatch"]:
    """One split after another. Where the fields are discovered, a batch has those that its own rows have."""
    from airflow_provider_megadiff.stores.registry import open_source
    from airflow_provider_megadiff.stores.view import View

    redactor = Redactor()
    redactor.add_settings(source)
    with redactor.guard_errors(), open_source(source, resolve) as reading:
        if reading.schema.discovered and (source.window or source.rename or source.protect):
            raise JobError(f"{reading.label}: to stream it with 'window', 'rename' or 'protect', list its 'fields'.")
        view = View.of(source, reading.schema, reading.label)
        for split in reading.splits:
            yield from split.read() if reading.schema.discovered else (batch for batch, _ in view.read(split))
