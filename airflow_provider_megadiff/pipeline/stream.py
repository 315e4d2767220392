"""The row stream that every job reads: a source, then its `rename` and `window`, and then any steps.

The stages are fused: each batch of a split passes through all of them before the next batch is read.
"""

from collections import Counter
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.pipeline.base import Chunk, PlannedStep, StepCounts, StepError
from airflow_provider_megadiff.pipeline.channels import REJECTED, WINDOW_COLUMN, put_on_channel, stage_channel
from airflow_provider_megadiff.pipeline.marked import apply_without_marks, unmark_documents
from airflow_provider_megadiff.pipeline.rejects import Rejection, build_quarantine_rows
from airflow_provider_megadiff.runtime.batches import bytes_per_batch, find_pieces
from airflow_provider_megadiff.runtime.splits import Split
from airflow_provider_megadiff.stores.survey import DocumentStats, pack_documents
from airflow_provider_megadiff.stores.view import ROW_NUMBER, View
from airflow_provider_megadiff.values.arrays import Indices
from airflow_provider_megadiff.values.bad_rows import BadRows
from airflow_provider_megadiff.values.schema import Schema
from airflow_provider_megadiff.values.tables import batch_of
from airflow_provider_megadiff.values.union import column_or_nulls

_TRIAL_ROWS = 64


@dataclass(frozen=True)
class Stage:
    """A planned step at its position in a stream."""

    label: str
    """What messages call it, such as "step 2 (cast)". It is empty for a stage that the user did not write."""
    step: PlannedStep


@dataclass
class StreamCounts:
    """What one pass over a stream counted."""

    read: int = 0
    rejected: int = 0
    by_stage: dict[int, StepCounts] = field(default_factory=dict)
    window_runs: list[tuple[int, int]] = field(default_factory=list)
    """If the source is a snapshot: for each run of the rows given, the rank of its window and its length."""

    @classmethod
    def total(cls, parts: Sequence["StreamCounts"]) -> "StreamCounts":
        """Add up the counts of several splits."""
        total = cls(sum(part.read for part in parts), sum(part.rejected for part in parts))
        for part in parts:
            total.window_runs += part.window_runs
            for index, counts in part.by_stage.items():
                total.add(index, counts)
        return total

    def add(self, index: int, counts: StepCounts) -> None:
        """Add to the counts of the stage at this index."""
        self.by_stage.setdefault(index, Counter()).update(counts)

    def add_windows(self, ranks: pa.Array) -> None:
        runs = pc.run_end_encode(ranks)
        lengths = np.diff(runs.run_ends.to_numpy(), prepend=0).tolist()
        self.window_runs += zip(runs.values.to_pylist(), lengths, strict=True)

    def sum_of(self, name: str) -> int:
        """Add up one named count over all the stages."""
        return sum(counts[name] for counts in self.by_stage.values())


@dataclass(frozen=True)
class RowStream:
    """Turns the splits of a source into the rows that a job works on. Sent to workers.

    Attributes:
        view: Applies `rename`, `protect` and `window`.
        input_schema: The view's columns that the first stage gets.
        schema: The columns that the stream gives.
        stages: The steps, in order.
        metadata_columns: The view's columns that stages find in `Chunk.metadata`.
        quarantine: The schema of rejected rows. Without it, the first rejected row is an error.
        dry_run: Skip rejected rows silently. For a look at the rows while planning, ahead of the real pass.
        protects: Whether any field is protected. Then no cell is quoted, as a malformed row may hold it anywhere.
        has_marks: Whether documents mark their bytes and sets on their way through the stages.
        gives_marks: Whether `run` leaves those marks on, for a sink that tells bytes from strings and sets from lists.
    """

    view: View
    input_schema: Schema
    schema: Schema
    stages: tuple[Stage, ...] = ()
    metadata_columns: tuple[str, ...] = ()
    quarantine: Schema | None = None
    dry_run: bool = False
    protects: bool = False
    has_marks: bool = False
    gives_marks: bool = False

    @classmethod
    def of(cls, view: View) -> "RowStream":
        """Make a stream that has no stage yet."""
        return cls(view, view.schema, view.schema)

    @property
    def needs_order(self) -> bool:
        """Whether a stage joins neighbouring rows, so that the source must be read as one split."""
        return any(stage.step.joins_rows for stage in self.stages)

    @property
    def has_side_outputs(self) -> bool:
        """Whether `run` yields batches on other channels between the rows."""
        return self.quarantine is not None or any(stage.step.unique_key for stage in self.stages)

    def then(self, step: PlannedStep, label: str = "") -> "RowStream":
        """Add a stage at the end."""
        return replace(self, stages=(*self.stages, Stage(label, step)), schema=step.schema)

    def select(self, names: Collection[str]) -> "RowStream":
        """Keep only these columns, so that the stages that are added next do no work on the others."""
        assert not self.stages, "a stage may need any column"
        schema = replace(self.schema, columns=tuple(column for column in self.schema.columns if column.name in names))
        view = self.view.select([*schema.names, *self.metadata_columns])
        return replace(self, view=view, input_schema=schema, schema=schema)

    def read(self, split: Split, counts: StreamCounts | None = None) -> Iterator[tuple[pa.RecordBatch, Indices]]:
        """Yield each batch, with the numbers by which `split.location` finds its rows in the source."""
        if self.stages:
            for chunk, _ in self._push_all(split, counts or StreamCounts()):
                if chunk:
                    yield chunk.batch, chunk.row_numbers.to_numpy()
            return
        names = self.schema.names
        for batch, rows in self.view.read(split):
            yield (batch if batch.num_columns == len(names) else batch.select(names)), rows

    def read_packed(
        self, split: Split, names: Collection[str], counts: StreamCounts | None = None
    ) -> Iterator[tuple[pa.RecordBatch, Indices]]:
        """Do what `read` does, but these columns may come packed, and further ones may come too."""
        return self.read(split, counts) if self.stages else self.view.read(split, names)

    def survey(self, label: str, split: Split) -> DocumentStats:
        """Find what the documents of a split hold when they leave the stream. `label` names the source in messages."""
        stats = DocumentStats()
        for batch, _ in self.read(split):
            stats.add(batch, self.schema, label)
        return stats

    def run(self, split: Split) -> Generator[pa.RecordBatch, None, StreamCounts]:
        """Yield the rows for a sink, and between them the batches of the other channels."""
        counts, unmarks = StreamCounts(), self.has_marks and not self.gives_marks
        for chunk, side_outputs in self._push_all(split, counts):
            yield from side_outputs
            if chunk:
                if WINDOW_COLUMN.name in self.metadata_columns:
                    counts.add_windows(chunk.metadata[WINDOW_COLUMN.name])
                yield unmark_documents(chunk.batch, self.schema) if unmarks else chunk.batch
        return counts

    def run_for_staging(
        self, label: str, keep: Iterable[str], split: Split
    ) -> Generator[pa.RecordBatch, None, tuple[StreamCounts, DocumentStats]]:
        """Do what `run` does, in the form that `View.of_staged` reads, and survey the documents on the way.

        Args:
            label: The source's name in messages.
            keep: The metadata columns to stage with the rows.
            split: A split of the source.
        """
        counts, stats = StreamCounts(), DocumentStats()
        for chunk, side_outputs in self._push_all(split, counts):
            yield from side_outputs
            if chunk:
                stats.add(chunk.batch, self.schema, label)
                batch = pack_documents(chunk.batch, self.schema)
                columns = dict(zip(batch.schema.names, batch.columns, strict=True))
                columns |= {name: chunk.metadata[name] for name in keep}
                yield pa.record_batch(columns | {ROW_NUMBER: chunk.row_numbers})
        return counts, stats

    def _push_all(self, split: Split, counts: StreamCounts) -> Iterator[tuple[Chunk | None, list[pa.RecordBatch]]]:
        state = _SplitPass(self, split, counts)
        for batch, rows in self.view.read(split):
            counts.read += len(rows)
            yield from state.push(self._make_chunk(batch, rows))
        yield from state.push(None)

    def _make_chunk(self, batch: pa.RecordBatch, rows: Indices) -> Chunk:
        given = set(batch.schema.names)
        column = partial(column_or_nulls, batch, null_type=pa.string())
        kept = [name for name in self.quarantine.names if name in given] if self.quarantine else []
        origins = [pa.array(rows), *map(column, kept)]
        return Chunk(
            batch_of({name: column(name) for name in self.input_schema.names}, len(rows)),
            batch_of({name: column(name) for name in self.metadata_columns}, len(rows)),
            pa.ListViewArray.from_arrays(
                np.arange(len(rows), dtype=np.int32),
                np.ones(len(rows), np.int32),
                pa.StructArray.from_arrays(origins, list(map(str, range(len(origins))))),
            ),
        )


class _SplitPass:
    """The state of a stream while it reads one split."""

    def __init__(self, stream: RowStream, split: Split, counts: StreamCounts) -> None:
        self._stream = stream
        self._split = split
        self._counts = counts
        self._held_back: dict[int, Chunk] = {}
        self._fitting_rows: dict[int, int] = {}
        """For each stage that may grow its rows, how many of them last filled a batch."""
        self._rejections: list[Rejection] = []
        self._side_outputs: list[pa.RecordBatch] = []

    def push(self, chunk: Chunk | None) -> Iterator[tuple[Chunk | None, list[pa.RecordBatch]]]:
        """Pass a chunk through every stage. None marks the end of the split, and flushes the rows held back.

        Yields:
            The rows that came out, in pieces if they grew, and the batches for other channels.
        """
        stream, ready = self._stream, None
        for output in self._flush() if chunk is None else self._pass_on(0, [chunk]):
            will_fail = self._rejections and stream.quarantine is None and not stream.dry_run
            if ready and not will_fail:
                yield ready, self._take_side_outputs()
            ready = output
        # Only now is the first of the chunk's rejected rows known.
        rejections, self._rejections = self._rejections, []
        if rejections and not stream.dry_run:
            self._side_outputs.append(self._reject(rejections))
        yield ready, self._take_side_outputs()

    def _take_side_outputs(self) -> list[pa.RecordBatch]:
        batches, self._side_outputs = self._side_outputs, []
        return batches

    def _flush(self) -> Iterator[Chunk]:
        for index in range(len(self._stream.stages)):
            if held := self._held_back.pop(index, None):
                yield from self._pass_on(index + 1, self._run_stage(index, held))

    def _pass_on(self, first: int, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        """Pass chunks through the stages from this index on. Each piece reaches the end before the next is made."""
        inputs = [iter(chunks)]
        while inputs:
            index, chunk = first + len(inputs) - 1, next(inputs[-1], None)
            if chunk is None:
                inputs.pop()
            elif index < len(self._stream.stages):
                inputs.append(self._run_stage(index, self._take_ready_rows(index, chunk)))
            else:
                yield from (chunk[rows] for rows in find_pieces(chunk.batch))

    def _take_ready_rows(self, index: int, chunk: Chunk) -> Chunk:
        step = self._stream.stages[index].step
        if not step.joins_rows:
            return chunk
        if held := self._held_back.get(index):
            chunk = Chunk.concat([held, chunk])
        ready = step.count_ready_rows(chunk.batch)
        self._held_back[index] = chunk[ready:]
        return chunk[:ready]

    def _run_stage(self, index: int, whole: Chunk) -> Iterator[Chunk]:
        """Yield the rows that a stage makes of a chunk. One that may grow them gets only as many as fill a batch."""
        stage = self._stream.stages[index]
        start = 0
        while start < len(whole):
            rows = self._fitting_rows.get(index, _TRIAL_ROWS) if stage.step.may_grow else len(whole)
            chunk = whole if rows >= len(whole) and not start else whole[start : start + rows]
            start += rows
            for output in filter(None, self._apply(index, stage, chunk)):
                if stage.step.may_grow:
                    self._fitting_rows[index] = _count_fitting_rows(chunk, output)
                if stage.step.unique_key and not self._stream.dry_run:
                    keys = stage.step.unique_key.read(output.batch, output.row_numbers, hide=self._stream.protects)
                    self._side_outputs.append(put_on_channel(keys, stage_channel(index)))
                yield output

    def _apply(self, index: int, stage: Stage, chunk: Chunk) -> Iterable[Chunk]:
        """Apply a stage, and again without the rows that it rejects, until it accepts all that are left."""
        while chunk:
            counts: StepCounts = Counter()
            try:
                outputs = self._apply_once(index, chunk, counts)
            except BadRows as bad:
                origins = chunk.origins.filter(bad.rows)
                self._rejections.append(Rejection(stage.label, bad, origins, self._stream.protects))
                chunk = chunk.take(np.flatnonzero(~bad.rows))
            except StepError as error:
                # A dry run does not know yet what later steps will protect.
                detail = "" if self._stream.protects or self._stream.dry_run else error.detail
                location = self._split.location(chunk.row_numbers[0].as_py())
                raise DataError(f"In the rows from {location}: {stage.label}: {error} {detail}".strip()) from None
            else:
                self._counts.add(index, counts)
                return outputs
        return ()

    def _apply_once(self, index: int, chunk: Chunk, counts: StepCounts) -> Iterable[Chunk]:
        stream = self._stream
        step = stream.stages[index].step
        if step.accepts_marks or not stream.has_marks:
            return step.apply_in_pieces(chunk, counts)
        before = stream.stages[index - 1].step.schema if index else stream.input_schema
        return [apply_without_marks(step, before, chunk, counts)]

    def _reject(self, rejections: Sequence[Rejection]) -> pa.RecordBatch:
        if self._stream.quarantine is None:
            raise min(rejections, key=lambda rejection: rejection.first_row).to_error(self._split)
        batch = build_quarantine_rows(rejections, self._stream.quarantine, self._split)
        if self._stream.has_marks:
            batch = unmark_documents(batch, self._stream.quarantine)
        self._counts.rejected += len(batch)
        return put_on_channel(batch, REJECTED)


def _count_fitting_rows(before: Chunk, after: Chunk) -> int:
    """Count the rows to which a step would add one batch's bytes, judging by what it added to these."""
    added = after.batch.nbytes - before.batch.nbytes
    return 1 + len(before) * bytes_per_batch(after.batch.num_columns) // max(added, 1)
