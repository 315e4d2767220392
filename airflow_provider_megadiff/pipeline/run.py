"""The planned steps of a job, fused: each batch of a split passes through all of them before the next is read."""

from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.pipeline.base import Chunk, PlannedStep, StepCounts, StepError
from airflow_provider_megadiff.pipeline.rejects import Rejection, quarantined
from airflow_provider_megadiff.pipeline.unique import UniqueKey
from airflow_provider_megadiff.runtime.batches import Batches
from airflow_provider_megadiff.runtime.splits import Split
from airflow_provider_megadiff.stores.view import View
from airflow_provider_megadiff.values.arrays import Indices
from airflow_provider_megadiff.values.bad_rows import BadRows
from airflow_provider_megadiff.values.schema import Schema
from airflow_provider_megadiff.values.tables import batch_of
from airflow_provider_megadiff.values.union import column_or_nulls

ROWS, REJECTED = "rows", "rejected"
"""Channels. Besides these, each unique key has one, which is named by the number of its stage."""
_CHANNEL = b"megadiff.channel"


def channel_of(batch: pa.RecordBatch) -> str:
    channel: bytes = (batch.schema.metadata or {}).get(_CHANNEL, ROWS.encode())
    return channel.decode()


def only(channel: str, split: Split) -> Generator[pa.RecordBatch, None, None]:
    """One channel of what a pipeline yielded."""
    yield from (batch.replace_schema_metadata() for batch in split.read() if channel_of(batch) == channel)


@dataclass(frozen=True)
class Stage:
    label: str
    """What messages call it: "step 2 (cast)"."""
    converter: PlannedStep


@dataclass
class Counts:
    read: int = 0
    rejected: int = 0
    tallies: dict[int, StepCounts] = field(default_factory=dict)
    """By the number of the stage."""

    @classmethod
    def total(cls, parts: Sequence["Counts"]) -> "Counts":
        total = cls(sum(part.read for part in parts), sum(part.rejected for part in parts))
        for part in parts:
            for index, tally in part.tallies.items():
                total.note(index, tally)
        return total

    def note(self, index: int, tally: StepCounts) -> None:
        self.tallies.setdefault(index, Counter()).update(tally)


@dataclass(frozen=True)
class Pipeline:
    """Picklable."""

    view: View
    source: Schema
    """The view's columns that are part of the rows."""
    surroundings: tuple[str, ...]
    stages: tuple[Stage, ...]
    schema: Schema
    """Of the rows that it gives."""
    quarantine: Schema | None = None
    rehearsal: bool = False
    """Only look at the rows: those that a step rejects are passed over, and left to the real run."""
    protects: bool = False
    """Whether any field is protected. Then no cell is quoted, since a malformed row may hold that field anywhere."""

    @property
    def gathers(self) -> bool:
        return any(stage.converter.gathers for stage in self.stages)

    @property
    def has_other_channels(self) -> bool:
        return self.quarantine is not None or any(isinstance(stage.converter, UniqueKey) for stage in self.stages)

    def run(self, split: Split) -> Generator[pa.RecordBatch, None, Counts]:
        """The converted rows, and between them the batches of the other channels."""
        state = _Pass(self, split)
        for batch, rows in self.view.read(split):
            state.counts.read += len(rows)
            yield from state.push(self._chunk(batch, rows))
        yield from state.push(None)
        return state.counts

    def _chunk(self, batch: pa.RecordBatch, rows: Indices) -> Chunk:
        given = set(batch.schema.names)
        column = partial(column_or_nulls, batch, null_type=pa.string())
        kept = [name for name in self.quarantine.names if name in given] if self.quarantine else []
        origins = [pa.array(rows), *map(column, kept)]
        return Chunk(
            batch_of({name: column(name) for name in self.source.names}, len(rows)),
            batch_of({name: column(name) for name in self.surroundings}, len(rows)),
            pa.ListArray.from_arrays(
                np.arange(len(rows) + 1, dtype=np.int32),
                pa.StructArray.from_arrays(origins, list(map(str, range(len(origins))))),
            ),
        )


class _Pass:
    """The state of a pipeline while it reads one split."""

    def __init__(self, pipeline: Pipeline, split: Split) -> None:
        self.counts = Counts()
        self._pipeline = pipeline
        self._split = split
        self._waiting: dict[int, Chunk] = {}

    def push(self, chunk: Chunk | None) -> Batches:
        """None marks the end, after which no row waits for another."""
        last = chunk is None
        rejections: list[Rejection] = []
        for index, stage in enumerate(self._pipeline.stages):
            chunk = self._ready(index, stage.converter, chunk, last=last)
            chunk = chunk and self._convert(index, stage, chunk, rejections)
            if chunk and isinstance(stage.converter, UniqueKey) and not self._pipeline.rehearsal:
                yield _marked(stage.converter.keys(chunk, hide=self._pipeline.protects), str(index))
        if rejections and not self._pipeline.rehearsal:
            yield from self._reject(rejections)
        if chunk:
            yield chunk.batch

    def _ready(self, index: int, converter: PlannedStep, chunk: Chunk | None, *, last: bool) -> Chunk | None:
        if not converter.gathers:
            return chunk
        chunks = [found for found in (self._waiting.pop(index, None), chunk) if found]
        if not chunks:
            return None
        chunk = Chunk.joined(chunks)
        ready = len(chunk) if last else converter.ready(chunk.batch)
        self._waiting[index] = chunk[ready:]
        return chunk[:ready]

    def _convert(self, index: int, stage: Stage, chunk: Chunk, rejections: list[Rejection]) -> Chunk | None:
        while chunk:
            tally: StepCounts = Counter()
            try:
                converted = stage.converter.apply(chunk, tally)
            except BadRows as bad:
                origins = chunk.origins.filter(bad.rows)
                rejections.append(Rejection(stage.label, bad, origins, self._pipeline.protects))
                chunk = chunk.take(np.flatnonzero(~bad.rows))
            except StepError as error:
                # In a rehearsal, what later steps will protect is not yet known.
                detail = "" if self._pipeline.protects or self._pipeline.rehearsal else error.detail
                place = self._split.location(chunk.origins[0][0][0].as_py())
                raise DataError(f"In the rows from {place}: {stage.label}: {error} {detail}".strip()) from None
            else:
                self.counts.note(index, tally)
                return converted
        return None

    def _reject(self, rejections: Sequence[Rejection]) -> Iterator[pa.RecordBatch]:
        if self._pipeline.quarantine is None:
            raise min(rejections, key=lambda rejection: rejection.first_row).failure(self._split)
        batch = quarantined(rejections, self._pipeline.quarantine, self._split)
        self.counts.rejected += len(batch)
        yield _marked(batch, REJECTED)


def _marked(batch: pa.RecordBatch, channel: str) -> pa.RecordBatch:
    return batch.replace_schema_metadata({_CHANNEL: channel})
