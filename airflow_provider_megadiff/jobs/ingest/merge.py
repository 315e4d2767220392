"""Write the latest version of each key, for a sink that takes only one row for each.

The winner is the one that a compaction would keep, so it does not depend on how the rows were split into tasks.
"""

from collections.abc import Generator
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from airflow_provider_megadiff.engines.base import Rows
from airflow_provider_megadiff.jobs.latest import (
    KEY,
    ROW,
    Forms,
    Versions,
    check_forms,
    has_native_key,
    latest_versions,
)
from airflow_provider_megadiff.jobs.session import Run
from airflow_provider_megadiff.jobs.verify import Loader
from airflow_provider_megadiff.pipeline.channels import ROWS, read_channel
from airflow_provider_megadiff.runtime.partitioning import Partition
from airflow_provider_megadiff.runtime.splits import Split
from airflow_provider_megadiff.stores.sink import Draft, R, Transaction
from airflow_provider_megadiff.values.schema import Schema


def write_latest(run: Run, sink: Transaction[R], schema: Schema, staged: Rows) -> Draft[R]:
    """Bring together the staged rows of each of the sink's keys, and write the one with the greatest delta."""
    keyed = replace(schema, primary_key=tuple((name,) for name in sink.merge_key))
    native_key = has_native_key(keyed.primary_key, [keyed])
    versions = Versions(keyed, sink.label, keyed.names, position=0, window=0, native_key=native_key)
    # This pass fails a job whose deltas have no order before any row is written.
    found = staged.run(partial(_survey_versions, versions))
    check_forms({form for _, forms in found for form in forms})
    loader = Loader.of(sink, sink.prepare(schema), schema)
    _, written = run.engine.shuffle(
        [(staged, partial(_read_versions, versions, set()))],
        [KEY],
        partial(_write_partition, loader),
        one_worker=sink.needs_one_worker,
    )
    draft = Draft(loader.writer, [receipt for own in written for receipt in own])
    return replace(draft, superseded=sum(rows for rows, _ in found) - draft.rows)


def _read_versions(versions: Versions, forms: Forms, split: Split) -> Generator[pa.RecordBatch, None, None]:
    for batch in read_channel(ROWS, split):
        yield versions.of(batch, forms)


def _survey_versions(versions: Versions, split: Split) -> tuple[int, Forms]:
    """Count the rows of a split, and find what their deltas hold."""
    forms: Forms = set()
    return sum(map(len, _read_versions(versions, forms, split))), forms


def _write_partition(loader: Loader[Any], partition: Partition) -> list[Any]:
    latest = latest_versions({0: loader.schema}, partition)
    return loader.write(pa.RecordBatch.from_struct_array(batch[ROW]) for batch in latest)
