"""Writing the rows that an ingest rejected."""

from collections.abc import Collection, Generator
from dataclasses import replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.engines.base import Rows
from airflow_provider_megadiff.errors import DataError, JobError
from airflow_provider_megadiff.jobs.session import Run
from airflow_provider_megadiff.jobs.write import open_writer, write_rows
from airflow_provider_megadiff.pipeline.run import REJECTED, only
from airflow_provider_megadiff.runtime.splits import Split
from airflow_provider_megadiff.spec.sinks import Sink
from airflow_provider_megadiff.stores.dataset.manifest import PART_NAME
from airflow_provider_megadiff.stores.dataset.writer import DatasetWriter, Draft
from airflow_provider_megadiff.values.json.from_arrow import column_texts
from airflow_provider_megadiff.values.schema import Column, Schema

_PLACE_COLUMN = -4  # the first of the four notes that end a quarantine's columns


def open_quarantine(run: Run, sink: Sink) -> DatasetWriter:
    """Open the writer of a quarantine, which may become empty, but may not replace a dataset of another kind."""
    writer = open_writer(run, sink.changed(allow_empty=True))
    if writer.base is not None and writer.base.rows and not _is_quarantine(writer.base.storage.schema):
        raise JobError(
            f"The 'quarantine' path {writer.path} holds a dataset that is not a quarantine, and the job would replace "
            "it. Give the quarantine a folder of its own."
        )
    return writer


def _is_quarantine(schema: Schema) -> bool:
    return [name.lstrip("_") for name in schema.names[_PLACE_COLUMN:]] == ["place", "step", "field", "cause"]


def write_rejected(run: Run, writer: DatasetWriter, schema: Schema, staged: Rows) -> Draft:
    """Write this run's rejected rows, to replace those of the run before."""
    return write_rows(run, writer, schema, (staged, partial(only, REJECTED)))[0]


def add_rejected(run: Run, writer: DatasetWriter, schema: Schema, staged: Rows, read_parts: Collection[str]) -> Draft:
    """Write this run's rejected rows after those of earlier runs, for a job that replaces its own source.

    The source no longer has the earlier rows, so the quarantine holds their only copy. The exception are rows from
    `read_parts`: the run that rejected them did not commit, and this run has judged them again.
    """
    if writer.base is None or not writer.base.rows:
        return write_rejected(run, writer, schema, staged)
    earlier, rows = run.plan(writer.sink.dataset)
    merged = _merge_schemas(earlier.schema, schema)
    return write_rows(
        run,
        writer,
        merged,
        (rows, partial(_earlier_rows, earlier.schema, merged, list(read_parts))),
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
    columns = {column.name: column for column in earlier.columns[:_PLACE_COLUMN]}
    for column in new.columns[:_PLACE_COLUMN]:
        known = columns.get(column.name, column)
        same_type = (known.type, known.kind) == (column.type, column.kind)
        columns[column.name] = column if same_type else Column.document(column.name)
    notes = new.columns[_PLACE_COLUMN:]
    while any(note.name in columns for note in notes):
        notes = tuple(replace(note, name=f"_{note.name}") for note in notes)
    return replace(new, columns=(*columns.values(), *notes))


def _earlier_rows(
    schema: Schema, merged: Schema, read_parts: list[str], split: Split
) -> Generator[pa.RecordBatch, None, None]:
    for batch in split.read():
        parts = pc.struct_field(pc.extract_regex(batch.column(_PLACE_COLUMN), f"(?P<part>{PART_NAME.pattern})"), "part")
        judged_again = pc.is_in(parts, pa.array(read_parts, pa.string()))
        yield _convert(batch.filter(pc.invert(judged_again)), schema, merged)


def _new_rows(schema: Schema, merged: Schema, split: Split) -> Generator[pa.RecordBatch, None, None]:
    for batch in only(REJECTED, split):
        yield _convert(batch, schema, merged)


def _convert(batch: pa.RecordBatch, schema: Schema, merged: Schema) -> pa.RecordBatch:
    given = {column.name: (column, batch.column(column.name)) for column in schema.columns[:_PLACE_COLUMN]}
    columns = []
    for wanted in merged.columns[:_PLACE_COLUMN]:
        column, values = given.get(wanted.name) or (wanted, pa.nulls(batch.num_rows, wanted.type))
        columns.append(values if column.kind is wanted.kind else column_texts(column, values))
    return pa.record_batch([*columns, *batch.columns[_PLACE_COLUMN:]], schema=merged.arrow)
