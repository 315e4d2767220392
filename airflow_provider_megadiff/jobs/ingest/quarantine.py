"""Write the rows that an ingest rejected."""

from collections.abc import Callable, Generator
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.engines.base import Rows
from airflow_provider_megadiff.errors import DataError, JobError
from airflow_provider_megadiff.jobs.session import Run
from airflow_provider_megadiff.jobs.write import open_sink, write_rows
from airflow_provider_megadiff.pipeline.channels import REJECTED, read_channel
from airflow_provider_megadiff.pipeline.rejects import FIRST_NOTE, is_quarantine
from airflow_provider_megadiff.runtime.splits import Split
from airflow_provider_megadiff.spec.sinks import Sink
from airflow_provider_megadiff.stores.sink import Contents, Draft, Transaction
from airflow_provider_megadiff.values.json.from_arrow import column_texts
from airflow_provider_megadiff.values.schema import Column, Schema


def open_quarantine(run: Run, sink: Sink) -> Transaction[Any]:
    """Open the transaction of a quarantine. It may become empty, but may not replace rows of another kind."""
    quarantine = open_sink(run, sink.with_settings(allow_empty=True))
    previous = quarantine.previous
    if previous is not None and previous.has_rows and not is_quarantine(previous.schema):
        raise JobError(
            f"The 'quarantine' path {quarantine.label} holds a dataset that is not a quarantine, and the job would "
            "replace it. Give the quarantine a folder of its own."
        )
    return quarantine


def write_rejected(run: Run, quarantine: Transaction[Any], schema: Schema, staged: Rows) -> Draft[Any]:
    """Write this run's rejected rows, to replace those of the run before."""
    return write_rows(run, quarantine, schema, (staged, partial(read_channel, REJECTED)))[0]


def add_rejected(run: Run, quarantine: Transaction[Any], schema: Schema, staged: Rows, source: Contents) -> Draft[Any]:
    """Write this run's rejected rows after those of earlier runs, for a job that replaces its own source.

    The source no longer has the earlier rows, so the quarantine holds their only copy. The exception is rows that
    are still in `source`: the run that rejected them did not commit, and this run has judged them again.
    """
    if quarantine.previous is None or not quarantine.previous.has_rows:
        return write_rejected(run, quarantine, schema, staged)
    earlier, rows = run.plan(quarantine.previous.source)
    merged = _merge_schemas(earlier.schema, schema)
    return write_rows(
        run,
        quarantine,
        merged,
        (rows, partial(_earlier_rows, earlier.schema, merged, source.owns_locations)),
        (staged, partial(_new_rows, schema, merged)),
    )[0]


def check_rows_are_whole(source: Schema, quarantine: Schema) -> None:
    """Refuse to move rows out of a dataset into a quarantine that leaves some of their columns out."""
    if missing := [name for name in source.names if name not in quarantine.names]:
        raise DataError(
            f"The job rejects rows of the dataset that it replaces, and the quarantine does not keep the protected "
            f"column {missing[0]!r}, so its values would be lost. Nothing was written. Give the sink another path."
        )


def _merge_schemas(earlier: Schema, new: Schema) -> Schema:
    """Keep every column, with the notes last. One whose type a run has changed becomes a document column."""
    columns = {column.name: column for column in earlier.columns[:FIRST_NOTE]}
    for column in new.columns[:FIRST_NOTE]:
        known = columns.get(column.name, column)
        same_type = (known.type, known.kind) == (column.type, column.kind)
        columns[column.name] = column if same_type else Column.document(column.name)
    notes = new.columns[FIRST_NOTE:]
    while any(note.name in columns for note in notes):
        notes = tuple(replace(note, name=f"_{note.name}") for note in notes)
    return replace(new, columns=(*columns.values(), *notes))


def _earlier_rows(
    schema: Schema, merged: Schema, is_in_source: Callable[[pa.Array], pa.Array], split: Split
) -> Generator[pa.RecordBatch, None, None]:
    for batch in split.read():
        judged_again = is_in_source(batch.column(FIRST_NOTE))
        yield _convert(batch.filter(pc.invert(judged_again)), schema, merged)


def _new_rows(schema: Schema, merged: Schema, split: Split) -> Generator[pa.RecordBatch, None, None]:
    for batch in read_channel(REJECTED, split):
        yield _convert(batch, schema, merged)


def _convert(batch: pa.RecordBatch, schema: Schema, merged: Schema) -> pa.RecordBatch:
    given = {column.name: (column, batch.column(column.name)) for column in schema.columns[:FIRST_NOTE]}
    columns = []
    for wanted in merged.columns[:FIRST_NOTE]:
        column, values = given.get(wanted.name) or (wanted, pa.nulls(batch.num_rows, wanted.type))
        columns.append(values if column.kind is wanted.kind else column_texts(column, values))
    return pa.record_batch([*columns, *batch.columns[FIRST_NOTE:]], schema=merged.arrow)
