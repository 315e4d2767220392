"""On an executor: the two halves of a shuffle."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import pyarrow as pa

from airflow_provider_megadiff.engines.base import Work
from airflow_provider_megadiff.engines.spark.executor import (
    Content,
    Outcome,
    PartitionBatches,
    Record,
    SplitReader,
    outcome_of,
    pack,
    records_in,
    unpack,
)
from airflow_provider_megadiff.runtime.batches import BATCH_BYTES, Batches, coalesce
from airflow_provider_megadiff.runtime.partitioning import (
    Partition,
    Partitioner,
    add_hash,
    checksum,
    scatter_to_workers,
)
from airflow_provider_megadiff.runtime.spill_cipher import SpillCipher
from airflow_provider_megadiff.runtime.workspace import Workspace

Merge = Callable[[list[Any]], object]

_BLOB_BYTES = 2**17
"""Blobs are kept near this size or above, since each repeats the schema."""


@dataclass(frozen=True)
class Sender:
    """The first half of a shuffle, for one input. The outcomes travel with the rows, so Spark runs one job."""

    input: int
    reader: SplitReader
    work: Work[object]
    by: tuple[str, ...]
    partitions: int

    def __call__(self, workspace: Workspace, given: PartitionBatches) -> Iterator[Record]:
        outcomes: list[Outcome] = []

        def batches() -> Batches:
            for split in self.reader(workspace.cipher, given):
                result = yield from self.work(split)
                outcomes.append(replace(outcome_of(split, result), input=self.input))

        sent = 0
        at_least = min(self.partitions * _BLOB_BYTES, workspace.memory // 8, 2**30)
        filled = (batch for batch in batches() if batch.num_rows)
        for batch in coalesce(filled, max(2 * at_least, BATCH_BYTES), limit_rows=False):
            batch = add_hash(batch, self.by, workspace)
            sent += checksum(batch)
            yield from self._scatter(batch, workspace.cipher)
        # They go to one partition, so the driver hears of all these splits from one attempt.
        for outcome in outcomes:
            blob = pack(workspace.cipher, replace(outcome, balance=sent if outcome is outcomes[0] else 0))
            yield Record(outcomes[0].number % self.partitions, self.input, Content.OUTCOME, blob)

    def _scatter(self, batch: pa.RecordBatch, cipher: SpillCipher) -> Iterator[Record]:
        for partition, rows in scatter_to_workers(batch, self.partitions):
            # A hot key would otherwise make one blob of all that was gathered.
            step = max(1, rows.num_rows * BATCH_BYTES // max(rows.nbytes, 1))
            for start in range(0, rows.num_rows, step):
                yield Record(partition, self.input, Content.BATCH, cipher.encrypt_batch(rows[start : start + step]))


def receive(
    inputs: int, task: Callable[[Partition], object], merge: Merge | None, workspace: Workspace, given: PartitionBatches
) -> Iterator[Record]:
    """Run the second half of a shuffle. Its own outcome counts as that of one more input."""
    partitioner = Partitioner(inputs, workspace)
    partition = received = 0
    for (partition, index, content), records in groupby(records_in(given), lambda record: record[:3]):  # noqa: B007
        if content == Content.OUTCOME:
            yield from records
        else:
            for batch in coalesce(workspace.cipher.decrypt_batch(record.blob) for record in records):
                received += checksum(batch)
                partitioner.add(index, batch)
    if received:
        results = [task(each) for each in partitioner.partitions()]
        outcome = Outcome(inputs, partition, [merge(results)] if merge else results, balance=-received)
        yield Record(partition, inputs, Content.OUTCOME, pack(workspace.cipher, outcome))


def combine(inputs: int, merge: Merge, workspace: Workspace, given: PartitionBatches) -> Iterator[Record]:
    """Merge the outcomes of several partitions into one, and pass on those of the senders."""
    outcomes: list[Outcome] = []
    for record in records_in(given):
        if record.position == inputs:
            outcomes.append(unpack(workspace.cipher, record.blob))
        else:
            yield record
    if outcomes:
        result = merge([result for outcome in outcomes for result in outcome.result])
        total = replace(outcomes[0], result=[result], balance=sum(outcome.balance for outcome in outcomes))
        yield Record(total.number, inputs, Content.OUTCOME, pack(workspace.cipher, total))
