"""Writing a job's rows as the parts of a dataset, on either engine."""

from collections.abc import Generator
from contextlib import closing
from functools import partial

import pyarrow as pa

from airflow_provider_megadiff.engines.base import Rows, T, Work
from airflow_provider_megadiff.jobs.session import Run
from airflow_provider_megadiff.runtime.splits import Split
from airflow_provider_megadiff.spec.sinks import Sink
from airflow_provider_megadiff.stores.dataset.manifest import DataFile
from airflow_provider_megadiff.stores.dataset.parts import PartWriter
from airflow_provider_megadiff.stores.dataset.writer import DatasetWriter, Draft
from airflow_provider_megadiff.values.inference import InferredType, infer_types, merge_types
from airflow_provider_megadiff.values.schema import Schema


def open_writer(run: Run, sink: Sink) -> DatasetWriter:
    """Begin the transaction on a sink, before any source is opened. It is aborted if the run ends without a commit."""
    run.engine.require_shared(sink.path)
    return run.cleanup.enter_context(DatasetWriter(sink, run.resolve))


def write_rows(run: Run, writer: DatasetWriter, schema: Schema, *inputs: tuple[Rows, Work[T]]) -> tuple[Draft, list[T]]:
    """Stage as parts the batches that each input's work yields, in `schema`. Nothing is committed.

    Returns:
        The draft to commit, and what the work returned for each split.
    """
    parts = writer.prepare(schema)
    if not parts.needs_shapes:
        written = [each for rows, work in inputs for each in rows.run(partial(_write_work, parts, work))]
        return Draft(parts, [part for own, _ in written for part in own]), [result for _, result in written]
    # The layout of documents depends on the last row as much as on the first, so the rows wait for it.
    staged = [rows.stage(partial(_note_shapes, schema, work)) for rows, work in inputs]
    found = [each for _, by_split in staged for each in by_split]
    parts = writer.prepare(schema, merge_types(shapes for shapes, _ in found))
    run.monitor.begin("Writing parts")
    by_split = [own for rows, _ in staged for own in rows.run(partial(_write_split, parts))]
    return Draft(parts, [part for own in by_split for part in own]), [result for _, result in found]


def _keeping_result(
    batches: Generator[pa.RecordBatch, None, T], results: list[T]
) -> Generator[pa.RecordBatch, None, None]:
    results.append((yield from batches))


def _write_work(parts: PartWriter, work: Work[T], split: Split) -> tuple[list[DataFile], T]:
    results: list[T] = []
    with closing(_keeping_result(work(split), results)) as batches:
        return parts.write(batches, split), results[0]


def _write_split(parts: PartWriter, split: Split) -> list[DataFile]:
    return parts.write(split.read(), split)


def _note_shapes(
    schema: Schema, work: Work[T], split: Split
) -> Generator[pa.RecordBatch, None, tuple[dict[str, InferredType], T]]:
    results: list[T] = []
    shapes: dict[str, InferredType] = {}
    with closing(_keeping_result(work(split), results)) as batches:
        for batch in batches:
            shapes = merge_types([shapes, infer_types(schema, batch)])
            yield batch
    return shapes, results[0]
