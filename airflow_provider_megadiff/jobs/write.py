"""Write a job's rows to any sink, on either engine."""

import logging
from collections.abc import Generator
from contextlib import closing
from functools import partial
from typing import Any

import pyarrow as pa

from airflow_provider_megadiff.engines.base import Rows, T, Work
from airflow_provider_megadiff.jobs.session import Run
from airflow_provider_megadiff.jobs.verify import Loader
from airflow_provider_megadiff.runtime.splits import Split
from airflow_provider_megadiff.spec.sinks import Sink
from airflow_provider_megadiff.spec.store import Capability
from airflow_provider_megadiff.stores.registry import open_transaction
from airflow_provider_megadiff.stores.sink import Draft, R, Transaction, Verification
from airflow_provider_megadiff.stores.survey import pack_documents
from airflow_provider_megadiff.values.inference import InferredType, TypeSurvey, merge_types
from airflow_provider_megadiff.values.schema import Schema
from airflow_provider_megadiff.values.sparse import unpack

_log = logging.getLogger(__name__)


def open_sink(run: Run, sink: Sink) -> Transaction[Any]:
    """Open a transaction, which is aborted if the run ends without a commit. Call it before opening any source."""
    transaction = run.cleanup.enter_context(open_transaction(sink, run.resolve))
    for path in sink.worker_paths:
        run.engine.require_shared(path)
    is_atomic = sink.can(Capability.ATOMIC_COMMIT)
    if sink.verify:
        transaction.verification = Verification.BEFORE_COMMIT if is_atomic else Verification.AFTER_WRITE
    if not is_atomic:
        _log.info("%s has no atomic commit. If the job fails, it may hold only some of the rows.", transaction.label)
    return transaction


def write_rows(
    run: Run, transaction: Transaction[R], schema: Schema, *inputs: tuple[Rows, Work[T]]
) -> tuple[Draft[R], list[T]]:
    """Stage the batches that each input's work yields, in `schema`. Nothing is committed.

    Returns:
        The draft to commit, and what the work returned for each split.
    """
    writer = transaction.prepare(schema)
    if not writer.needs_document_types:
        loader = Loader.of(transaction, writer, schema)
        written = [each for rows, work in inputs for each in rows.run(partial(_write_work, loader, work))]
        receipts = [receipt for own, _ in written for receipt in own]
        return Draft(writer, receipts), [result for _, result in written]
    # The types of documents are known only after the last row, so the rows are set aside until then.
    staged = [rows.stage(partial(_infer_document_types, schema, work)) for rows, work in inputs]
    found = [each for _, by_split in staged for each in by_split]
    writer = transaction.prepare(schema, merge_types(types for types, _ in found))
    run.monitor.begin("Writing parts")
    loader = Loader.of(transaction, writer, schema)
    by_split = [own for rows, _ in staged for own in rows.run(partial(_write_split, loader))]
    return Draft(writer, [receipt for own in by_split for receipt in own]), [result for _, result in found]


def _capture_result(batches: Generator[pa.RecordBatch, None, T], results: list[T]) -> Generator[pa.RecordBatch]:
    """Yield the batches, and append the generator's return value to `results`."""
    results.append((yield from batches))


def _write_work(loader: Loader[R], work: Work[T], split: Split) -> tuple[list[R], T]:
    results: list[T] = []
    with closing(_capture_result(work(split), results)) as batches:
        return loader.write(batches, split), results[0]


def _write_split(loader: Loader[R], split: Split) -> list[R]:
    types = loader.schema.types
    return loader.write((rows for batch in split.read() for rows in unpack(batch, types)), split)


def _infer_document_types(
    schema: Schema, work: Work[T], split: Split
) -> Generator[pa.RecordBatch, None, tuple[dict[str, InferredType], T]]:
    results: list[T] = []
    survey = TypeSurvey(schema)
    with closing(_capture_result(work(split), results)) as batches:
        for batch in batches:
            packed = pack_documents(batch, schema)
            survey.add(packed)
            yield packed
    return survey.finish(), results[0]
