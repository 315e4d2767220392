"""On an executor: the two halves of a shuffle."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa

from airflow_provider_megadiff.engines.base import Work
from airflow_provider_megadiff.engines.spark.records import (
    Content,
    Outcome,
    Record,
    pack,
    records_in,
    unpack,
)
from airflow_provider_megadiff.engines.spark.splits import Reader
from airflow_provider_megadiff.engines.spark.tasks import Given, outcome_of
from airflow_provider_megadiff.runtime.batches import BATCH_BYTES, Batches, coalesce
from airflow_provider_megadiff.runtime.partitioning import HASH, SPARE_BITS, Partition, Partitioner, hashed, scatter
from airflow_provider_megadiff.runtime.spill_cipher import SpillCipher
from airflow_provider_megadiff.runtime.workspace import Workspace

Merge = Callable[[list[Any]], object]

_BLOB_BYTES = 2**17
"""Blobs are kept near this size or above, since each repeats the schema."""


def _tally(batch: pa.RecordBatch) -> int:
    """Stands for the rows and their keys, so that the driver can tell if a shuffle lost or doubled any."""
    return int((batch.column(HASH).to_numpy() >> 32).sum()) + int(batch.num_rows)


@dataclass(frozen=True)
class Sender:
    """The first half of a shuffle, for one input. The outcomes travel with the rows, so Spark runs one job."""

    input: int
    reader: Reader
    work: Work[object]
    by: tuple[str, ...]
    partitions: int

    def __call__(self, workspace: Workspace, given: Given) -> Iterator[Record]:
        outcomes: list[Outcome] = []

        def batches() -> Batches:
            for split in self.reader(workspace.seal, given):
                result = yield from self.work(split)
                outcomes.append(replace(outcome_of(split, result), input=self.input))

        sent = 0
        for batch in _gathered(batches(), min(self.partitions * _BLOB_BYTES, workspace.memory // 8, 2**30)):
            batch = hashed(batch, self.by, workspace)
            sent += _tally(batch)
            yield from self._scattered(batch, workspace.seal)
        # They go to one partition, so the driver hears of all these splits from one attempt.
        for outcome in outcomes:
            blob = pack(workspace.seal, replace(outcome, balance=sent if outcome is outcomes[0] else 0))
            yield Record(outcomes[0].number % self.partitions, self.input, Content.OUTCOME, blob)

    def _scattered(self, batch: pa.RecordBatch, seal: SpillCipher) -> Iterator[Record]:
        partitions = (batch.column(HASH).to_numpy() >> SPARE_BITS) % self.partitions
        for partition, rows in scatter(batch, partitions.astype(np.int64)):
            # A hot key would otherwise make one blob of all that was gathered.
            step = max(1, rows.num_rows * BATCH_BYTES // max(rows.nbytes, 1))
            for start in range(0, rows.num_rows, step):
                yield Record(partition, self.input, Content.BATCH, seal.seal(rows[start : start + step]))


def _gathered(batches: Batches, size: int) -> Batches:
    pending: list[pa.RecordBatch] = []
    held = 0
    for batch in coalesce(batch for batch in batches if batch.num_rows):
        pending.append(batch)
        held += batch.nbytes
        if held >= size:
            batch, pending, held = pa.concat_batches(pending) if len(pending) > 1 else batch, [], 0
            yield batch
    if pending:
        yield pa.concat_batches(pending)


def receive(
    inputs: int, task: Callable[[Partition], object], merge: Merge | None, workspace: Workspace, given: Given
) -> Iterator[Record]:
    """The second half of a shuffle. Its own outcome counts as that of one more input."""
    partitioner = Partitioner(inputs, workspace)
    partition = received = 0
    for (partition, index, content), records in groupby(records_in(given), lambda record: record[:3]):  # noqa: B007
        if content == Content.OUTCOME:
            yield from records
        else:
            for batch in coalesce(workspace.seal.open(record.blob) for record in records):
                received += _tally(batch)
                partitioner.add(index, batch)
    if received:
        results = [task(part) for part in partitioner.parts()]
        outcome = Outcome(inputs, partition, [merge(results)] if merge else results, balance=-received)
        yield Record(partition, inputs, Content.OUTCOME, pack(workspace.seal, outcome))


def combine(inputs: int, merge: Merge, workspace: Workspace, given: Given) -> Iterator[Record]:
    """Make one outcome of those of several partitions, and pass the senders' on."""
    outcomes: list[Outcome] = []
    for record in records_in(given):
        if record.position == inputs:
            outcomes.append(unpack(workspace.seal, record.blob))
        else:
            yield record
    if outcomes:
        result = merge([result for outcome in outcomes for result in outcome.result])
        total = replace(outcomes[0], result=[result], balance=sum(outcome.balance for outcome in outcomes))
        yield Record(total.number, inputs, Content.OUTCOME, pack(workspace.seal, total))
