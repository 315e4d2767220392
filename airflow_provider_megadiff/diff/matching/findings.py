"""Process matched rows: explain, count, sample and save their differences."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.diff.evidence import RowChanges
from airflow_provider_megadiff.diff.matching.counts import MatchCounts
from airflow_provider_megadiff.diff.matching.explain import REASONS, Differences
from airflow_provider_megadiff.diff.matching.output import CHANGES, Output, Writer
from airflow_provider_megadiff.diff.matching.pairs import find_differences, find_differing_rows, find_packed_differences
from airflow_provider_megadiff.diff.planning.columns import ColumnPlan
from airflow_provider_megadiff.diff.planning.packs import Pack
from airflow_provider_megadiff.diff.planning.plan import Plan
from airflow_provider_megadiff.diff.rules.normalise import redact_tokens
from airflow_provider_megadiff.runtime.batches import BatchCoalescer, bytes_per_batch, cut_by_size
from airflow_provider_megadiff.spec.summary import SIDES, Side
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Flags, Indices
from airflow_provider_megadiff.values.json import marks
from airflow_provider_megadiff.values.json.documents import JsonType, json_types
from airflow_provider_megadiff.values.sizes import VALUE_BYTES

_REASONS = pa.array(REASONS)
_PIECES_PER_BATCH = 4
"""To explain values takes many times their size, so pairs are explained a part of a batch at a time."""


@dataclass(frozen=True)
class MatchTask:
    """What a worker needs in order to match rows and save the difference. Sent to workers."""

    plan: Plan
    output: Output | None
    max_keys: int = 0
    """How many differing keys to return, for a recheck."""

    @contextmanager
    def findings(self) -> Iterator["Findings"]:
        """Open a collector for one thread. Its counts are complete once the block ends."""
        with self.output.writer() if self.output else nullcontext() as writer:
            findings = Findings(self, writer)
            yield findings
            findings.finish()


class Findings:
    """Collects the results of matching, from rows that the plan has encoded. Not thread-safe."""

    def __init__(self, task: MatchTask, writer: Writer | None) -> None:
        self.counts = MatchCounts()
        self._plan, self._max_keys, self._writer = task.plan, task.max_keys, writer
        self._only, self._unequal = {side: BatchCoalescer() for side in SIDES}, BatchCoalescer()
        self._has_unequal = False

    def add_only(self, side: Side, rows: pa.RecordBatch) -> None:
        """Record rows that have no partner on the other side."""
        if rows.num_rows:
            self.counts.only[side] += rows.num_rows
            for batch in self._only[side].add(rows):
                self._save_only(side, batch)

    def add_pairs(self, left: pa.RecordBatch, right: pa.RecordBatch, partners: Flags) -> None:
        """Record rows that are aligned by position. Only the positions flagged in `partners` are real pairs."""
        unequal, by_column = np.zeros(left.num_rows, np.bool_), []
        for column in self._plan.values_and_packs:
            differ = ~column.same(left, right) & partners
            if differ.any():
                unequal |= differ
                by_column.append((column, differ))
        self.counts.equal += int(np.count_nonzero(partners & ~unequal))
        if by_column:
            self._has_unequal = True
            sizes = np.zeros(left.num_rows, np.int64)
            for column, differ in by_column:
                sizes += differ * _measure_pairs(column, left, right)
            pairs = pa.record_batch({"left": left.to_struct_array(), "right": right.to_struct_array(), "size": sizes})
            for batch in self._unequal.add(arrays.select(pairs, unequal)):
                self._explain_in_pieces(batch)

    @property
    def has_candidates(self) -> bool:
        """Whether any row so far has no partner, or is not identical to its partner."""
        return self._has_unequal or any(self.counts.only.values())

    def finish(self) -> None:
        """Process the rows that are still buffered."""
        for pairs in self._unequal.rest():
            self._explain_in_pieces(pairs)
        for side, coalescer in self._only.items():
            for rows in coalescer.rest():
                self._save_only(side, rows)
        self.counts.parts = self._writer.finish() if self._writer else []

    def _save_only(self, side: Side, rows: pa.RecordBatch) -> None:
        self.counts.evidence.add_only(self._plan, side, rows)
        if self._writer:
            for some in self._plan.cut_for_saving(len(rows)):
                self._writer.write(f"{side}_only", self._plan.saved_rows(side, rows[some]))
        self._keep_keys(rows)

    def _explain_in_pieces(self, pairs: pa.RecordBatch) -> None:
        piece_bytes = bytes_per_batch(pairs["left"].type.num_fields) // _PIECES_PER_BATCH
        for rows in cut_by_size(pairs["size"].to_numpy(), piece_bytes):
            self._explain(pairs[rows].drop_columns("size"))

    def _explain(self, pairs: pa.RecordBatch) -> None:
        left, right = map(pa.RecordBatch.from_struct_array, pairs.columns)
        if not self._plan.keys:
            self._split_unequal(left, right)
            return
        changed, pieces, columns = np.zeros(len(pairs), np.bool_), [], []
        for piece, numbers in self._find_differences(left, right):
            changed[piece.rows] = True
            pieces.append(piece)
            columns.append(numbers)
        count, tolerated = int(changed.sum()), ~changed
        if any(column.has_some_sets for column in self._plan.values):  # a set equals a list without any tolerance
            tolerated &= find_differing_rows(self._plan.values_and_packs, left, right, self._plan.zone, tolerate=False)
        self.counts.changed += count
        self.counts.equal += len(pairs) - count
        self.counts.tolerated += int(tolerated.sum())
        if count:
            left, right = arrays.select(left, changed), arrays.select(right, changed)
            self.counts.count_columns(self._plan, np.concatenate(columns), np.concatenate([own.rows for own in pieces]))
            self._add_changed(left, right, Differences.concat(pieces, columns), changed)

    def _find_differences(self, left: pa.RecordBatch, right: pa.RecordBatch) -> Iterator[tuple[Differences, Indices]]:
        """Yield the differences of paired rows, redacted, each with the position of its column."""
        plan, tolerated = self._plan, self.counts.tolerated_values
        values = {column.field for column in plan.values}
        for number, column in plan.unpacked.items():
            if column.field in values:
                for piece in find_differences(column, left, right, plan.zone, tolerated=tolerated):
                    yield _redact(piece, column), np.full(len(piece.rows), number, np.int32)
        for pack in plan.value_packs:
            for piece, numbers in find_packed_differences(pack, left, right, plan.zone, tolerated=tolerated):
                yield _redact(piece, pack), numbers

    def _split_unequal(self, left: pa.RecordBatch, right: pa.RecordBatch) -> None:
        """Record pairs of a job without keys, where a row is either equal or on one side only.

        These pairs differ at most in the order of a list, which counts unless one side holds a set.
        """
        differ = find_differing_rows(self._plan.values, left, right, self._plan.zone)
        self.counts.equal += int(np.count_nonzero(~differ))
        self.add_only("left", left.filter(differ))
        self.add_only("right", right.filter(differ))

    def _add_changed(self, left: pa.RecordBatch, right: pa.RecordBatch, found: Differences, changed: Flags) -> None:
        keys, reasons = self._plan.key_texts(left), found.reasons()
        found = found.with_values(marks.unmark)
        self.counts.count_paths(found, reasons)
        owners = (np.cumsum(changed) - 1).take(found.rows)
        changes = pa.record_batch(
            [keys.take(owners), found.paths, found.left, found.right, _REASONS.take(reasons), found.patterns], CHANGES
        )
        self.counts.evidence.add_changed(self._plan, keys, left, right, RowChanges(changes, owners))
        if self._writer:
            self._writer.write("changes", changes)
            for some in self._plan.cut_for_saving(len(keys)):
                lefts = self._plan.saved_rows("left", left[some]).to_struct_array()
                rights = self._plan.saved_rows("right", right[some]).to_struct_array()
                self._writer.write("pairs", pa.record_batch({"key": keys[some], "left": lefts, "right": rights}))
        self._keep_keys(left)

    def _keep_keys(self, rows: pa.RecordBatch) -> None:
        room = self._max_keys - len(self.counts.keys)
        if room:
            self.counts.keys += self._plan.key_tokens(rows[:room]).to_pylist()


def _measure_pairs(column: ColumnPlan | Pack, left: pa.RecordBatch, right: pa.RecordBatch) -> Indices | int:
    """Measure what there is to explain if a column differs: two values, and the text of any list or map to open."""
    if isinstance(column, ColumnPlan) and column.native is not None:
        return 2 * VALUE_BYTES
    sizes = np.full(left.num_rows, 2 * VALUE_BYTES)
    for texts in map(column.texts, (left, right)):
        sizes += (json_types(texts) >= JsonType.LIST) * pc.binary_length(texts).fill_null(0).to_numpy()
    return sizes


def _redact(found: Differences, column: ColumnPlan | Pack) -> Differences:
    return found.with_values(redact_tokens) if column.is_masked else found
