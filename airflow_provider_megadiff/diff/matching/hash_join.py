"""Find each row's partner within a partition, by a hash join. This is the hot path.

Hashes only propose partners: the keys are then compared. Rows that share a hash with another row of their side, through
a duplicate key or a collision, are passed to `duplicates`.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.diff.matching.counts import MatchCounts
from airflow_provider_megadiff.diff.matching.duplicates import match_duplicates
from airflow_provider_megadiff.diff.matching.findings import Findings, MatchTask
from airflow_provider_megadiff.diff.planning.plan import Plan
from airflow_provider_megadiff.runtime.batches import BATCH_ROWS, bytes_per_batch
from airflow_provider_megadiff.runtime.partitioning import HASH, MAX_SECTIONS, Partition, Sections, load_batches
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Indices

Hashes = npt.NDArray[np.uint64]

_NO_PARTNER, _REPEATED = -1, -2
_MIXERS = np.array([pow(0x9E3779B97F4A7C15, power, 2**64) for power in range(1, 6)], np.uint64)


def match_part(task: MatchTask, part: Partition) -> MatchCounts:
    """Match the rows of one partition, on several threads, and return the counts."""
    counts = _match_rows(task, part)
    if counts.differing:
        left_rows = counts.equal + counts.changed + counts.only["left"]
        counts.evidence.breakdown.add_left(task.plan, part.inputs[0], left_rows, counts.equal)
    return counts


def _match_rows(task: MatchTask, part: Partition) -> MatchCounts:
    workspace = part.workspace
    if not part.fits:
        return match_duplicates(task, part.inputs, workspace)
    sides = workspace.map(lambda read: load_batches(read()), part.inputs)
    batches = [batch for side in sides for batch in side]
    if not batches:
        return MatchCounts()
    rows, size = sum(map(len, batches)), sum(batch.nbytes for batch in batches)
    count = min(MAX_SECTIONS, 1 + max(rows // BATCH_ROWS, size // (2 * bytes_per_batch(batches[0].num_columns))))
    left, right = workspace.map(lambda side: Sections(side or [batches[0][:0]], count), sides)
    repeated: list[list[pa.RecordBatch]] = [[], []]

    def match(sections: Sequence[int]) -> MatchCounts:
        with task.findings() as findings:
            for section in sections:
                workspace.monitor.check()
                pair = left.rows(section), right.rows(section)
                for kept, rest in zip(repeated, _match_section(task.plan, findings, *pair), strict=True):
                    if len(rest):
                        kept.append(rest)
                workspace.monitor.advance(sum(map(len, pair)))
                if section == sections[-1] and findings.has_candidates:  # a few of them are counted only at the end
                    findings.counts.evidence.breakdown.rule_out_columns(task.plan, pair[0])
        return findings.counts

    threads = min(workspace.threads, count)
    results = workspace.map(match, [range(first, count, threads) for first in range(threads)])
    if any(repeated):
        results.append(match_duplicates(task, [partial(iter, side) for side in repeated], workspace))
    return MatchCounts.combine(results)


def _match_section(plan: Plan, findings: Findings, left: pa.RecordBatch, right: pa.RecordBatch) -> list[pa.RecordBatch]:
    """Match the rows whose hashes are unique. Return the other rows of each side, which may be duplicates."""
    hashes = left[HASH].to_numpy(), right[HASH].to_numpy()
    proposed, right_proposed = _propose_partners(*hashes)
    paired = proposed >= 0
    paired[paired] = hashes[0].compress(paired) == hashes[1].take(proposed.compress(paired))
    if paired.any():
        # Rows without a partner get a dummy one, which is faster than filtering them out.
        partners = pc.take(right, np.where(paired, proposed, proposed[paired.argmax()]), boundscheck=False)
        for name in plan.identity_fields:
            paired &= arrays.same(left[name], partners[name])
        findings.add_pairs(left, partners, paired)
    # A rejected candidate has no partner either, since no other row has its hash.
    right_proposed[proposed[(proposed >= 0) & ~paired]] = _NO_PARTNER
    findings.add_only("left", arrays.select(left, ~paired & (proposed != _REPEATED)))
    findings.add_only("right", arrays.select(right, right_proposed == _NO_PARTNER))
    return [arrays.select(left, proposed == _REPEATED), arrays.select(right, right_proposed == _REPEATED)]


def _propose_partners(left: Hashes, right: Hashes) -> tuple[Indices, Indices]:
    """Find, for each row of each side, the only row of the other side that may have the same hash.

    Each round puts the rows in the slots of a hash table. Rows that share a slot with a row of their own side go to the
    next round, which uses other bits. Those that still collide after the last round are nearly always duplicates.

    Returns:
        For each side, the position of each row's candidate, `_NO_PARTNER` or `_REPEATED`.
    """
    hashes = left, right
    partners = np.full(len(left), _REPEATED, np.int32), np.full(len(right), _REPEATED, np.int32)
    rows = [np.arange(len(side), dtype=np.int32) for side in hashes]
    bits = max(len(left), len(right)).bit_length() + 2
    for mixer in _MIXERS:
        slots = [(side.take(own) * mixer >> 64 - bits).view(np.int64) for side, own in zip(hashes, rows, strict=True)]
        tables = np.full((2, 2**bits), _NO_PARTNER, np.int32)
        collisions = []
        for table, own_slots, own in zip(tables, slots, rows, strict=True):
            table[own_slots] = own
            collisions.append(own_slots.compress(table.take(own_slots) != own))
        tables[:, np.concatenate(collisions)] = _REPEATED
        for side in (0, 1):
            partners[side][rows[side]] = found = tables[1 - side].take(slots[side])
            rows[side] = rows[side].compress(found == _REPEATED)
    return partners
