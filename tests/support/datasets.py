"""Writing and reading datasets as jobs do, with no steps in between."""

from dataclasses import dataclass

import pyarrow as pa

from airflow_provider_megadiff.jobs.session import start
from airflow_provider_megadiff.jobs.write import write_rows
from airflow_provider_megadiff.spec.access import no_connections
from airflow_provider_megadiff.spec.job import Job
from airflow_provider_megadiff.spec.registry import parse_source
from airflow_provider_megadiff.stores.dataset.writer import DatasetWriter
from airflow_provider_megadiff.stores.registry import open_source
from airflow_provider_megadiff.values.json.from_arrow import column_texts
from airflow_provider_megadiff.values.tables import schema_of


@dataclass
class Given:
    """A split of one batch."""

    batch: pa.RecordBatch

    def read(self):
        yield self.batch

    def location(self, row):
        return f"input, line {row + 1}"


def copy(split):
    yield from split.read()
    return "copied"


def write_parts(writer, *batches, schema=None, work=copy, monitor=None):
    """Each batch is a split. A dict of lists may stand for a batch. Gives the draft."""
    batches = [pa.record_batch(batch) if isinstance(batch, dict) else batch for batch in batches]
    schema = schema or schema_of(batches[0].schema, "input")
    with start(Job(), None, monitor) as run:
        draft, results = write_rows(run, writer, schema, (run.engine.rows(list(map(Given, batches))), work))
    assert results == ["copied"] * len(batches)
    return draft


def write(sink, *batches, schema=None, window=None, resolve=no_connections):
    with DatasetWriter(sink, resolve) as writer:
        writer.set_window(window)
        writer.commit(write_parts(writer, *batches, schema=schema))
    return sink.dataset


def table_of(reading):
    return pa.Table.from_batches([batch for split in reading.splits for batch in split.read()], reading.schema.arrow)


def read(source, resolve=no_connections):
    """The schema and the rows."""
    with open_source(parse_source(source), resolve) as reading:
        return reading.schema, table_of(reading)


def texts(schema, table):
    """Each column's canonical text."""
    return {c.name: column_texts(c, table[c.name].combine_chunks()).to_pylist() for c in schema.columns}
