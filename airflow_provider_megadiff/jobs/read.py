"""Reading a source as Arrow batches, for a caller that pulls them one at a time, such as a hook."""

from collections.abc import Generator, Iterator
from contextvars import copy_context

import pyarrow as pa

from airflow_provider_megadiff.jobs.inputs import apply_steps, survey_input
from airflow_provider_megadiff.jobs.session import start
from airflow_provider_megadiff.pipeline.stream import RowStream
from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.job import Job
from airflow_provider_megadiff.spec.source import Source
from airflow_provider_megadiff.stores.view import View
from airflow_provider_megadiff.values.sparse import unpack


def read_batches(source: Source, resolve: Resolver) -> Iterator[pa.RecordBatch]:
    """Yield the rows of a source's stream, one split after another.

    Rows come as they are read, unless the source has steps, or has settings that name fields which only its
    documents can tell. Then it is read whole first. Otherwise a batch of documents has the fields of its own rows.
    """
    context = copy_context()  # a run sets context variables, which the caller must not see between batches
    batches = _read_batches(source, resolve)
    try:
        while (batch := context.run(next, batches, None)) is not None:
            yield batch
    finally:
        context.run(batches.close)


def _read_batches(source: Source, resolve: Resolver) -> Generator[pa.RecordBatch, None, None]:
    with start(Job(), resolve, None) as run:
        store, rows = run.plan(source)
        if source.steps or (store.schema.discovered and (source.window or source.rename or source.protect)):
            opened = apply_steps(run, survey_input(run, source, store, rows), protect_only=False)
            stream, splits = opened.stream, opened.rows.run(lambda split: split)
        else:
            stream, splits = RowStream.of(View.of(source, store.schema, store.label)), list(store.splits)
            if store.schema.discovered:
                yield from (rows for split in splits for batch in split.read() for rows in unpack(batch))
                return
        yield from (batch for split in splits for batch, _ in stream.read(split))
