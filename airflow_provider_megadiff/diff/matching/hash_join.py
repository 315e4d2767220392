"""Finding each row's partner within a part. This is the hot path.

Hashes propose the partners, and comparing the values decides. Where a hash is shared by more than one row
of a side, because of a repeated key or by chance, the rows go to `repeats`.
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
from airflow_provider_megadiff.runtime.partitioning import HASH, MAX_SECTIONS, Partition, Sections, loaded
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Indices

Hashes = npt.NDArray[np.uint64]

_ALONE, _REPEATED = -1, -2
_MIXERS = np.array([pow(0x9E3779B97F4A7C15, power, 2**64) for power in range(1, 6)], np.uint64)


def match_part(brief: MatchTask, part: Partition) -> MatchCounts:
    workspace = part.workspace
    if not part.fits:
        return match_duplicates(brief, part.inputs, workspace)
    sides = workspace.map(lambda read: loaded(read()), part.inputs)
    if not (batches := [batch for side in sides for batch in side]):
        return MatchCounts()
    rows, size = sum(map(len, batches)), sum(batch.nbytes for batch in batches)
    count = min(MAX_SECTIONS, 1 + max(rows // BATCH_ROWS, size // (2 * bytes_per_batch(batches[0].num_columns))))
    left, right = workspace.map(lambda side: Sections(side or [batches[0][:0]], count), sides)
    repeated: list[list[pa.RecordBatch]] = [[], []]

    def match(sections: Sequence[int]) -> MatchCounts:
        with brief.findings() as findings:
            for section in sections:
                workspace.monitor.check()
                pair = left.rows(section), right.rows(section)
                for kept, rest in zip(repeated, _match(brief.plan, findings, *pair), strict=True):
                    kept += [rest] if len(rest) else []
                workspace.monitor.advance(sum(map(len, pair)))
        return findings.tally

    threads = min(workspace.threads, count)
    tallies = workspace.map(match, [range(first, count, threads) for first in range(threads)])
    if any(repeated):
        tallies.append(match_duplicates(brief, [partial(iter, side) for side in repeated], workspace))
    return MatchCounts.merged(tallies)


def _match(plan: Plan, findings: Findings, left: pa.RecordBatch, right: pa.RecordBatch) -> list[pa.RecordBatch]:
    """Gives back the rows of each side that may repeat."""
    hashes = left[HASH].to_numpy(), right[HASH].to_numpy()
    proposed, right_marks = _propose(*hashes)
    paired = proposed >= 0
    paired[paired] = hashes[0].compress(paired) == hashes[1].take(proposed.compress(paired))
    if paired.any():
        # Rows without a partner borrow one, which is cheaper than leaving them out.
        partners = pc.take(right, np.where(paired, proposed, proposed[paired.argmax()]), boundscheck=False)
        for name in plan.identity_fields:
            paired &= arrays.same(left[name], partners[name])
        findings.add_pairs(left, partners, paired)
    # No other row has its hash, so a partner that is disproved has none either.
    right_marks[proposed[(proposed >= 0) & ~paired]] = _ALONE
    findings.add_only("left", arrays.select(left, ~paired & (proposed != _REPEATED)))
    findings.add_only("right", arrays.select(right, right_marks == _ALONE))
    return [arrays.select(left, proposed == _REPEATED), arrays.select(right, right_marks == _REPEATED)]


def _propose(left: Hashes, right: Hashes) -> tuple[Indices, Indices]:
    """For each row of each side: the place of the only row on the other side that may have its hash, or a mark.

    Each round deals the rows into the slots of a table. Those that share a slot with a row of their own side are dealt
    again, by other bits. What is still crowded after the last round is nearly always a repeat.
    """
    hashes = left, right
    partners = np.full(len(left), _REPEATED, np.int32), np.full(len(right), _REPEATED, np.int32)
    rows = [np.arange(len(side), dtype=np.int32) for side in hashes]
    bits = max(len(left), len(right)).bit_length() + 2
    for mixer in _MIXERS:
        slots = [(side.take(own) * mixer >> 64 - bits).view(np.int64) for side, own in zip(hashes, rows, strict=True)]
        tables = np.full((2, 2**bits), _ALONE, np.int32)
        crowded = []
        for table, own_slots, own in zip(tables, slots, rows, strict=True):
            table[own_slots] = own
            crowded.append(own_slots.compress(table.take(own_slots) != own))
        tables[:, np.concatenate(crowded)] = _REPEATED
        for side in (0, 1):
            partners[side][rows[side]] = found = tables[1 - side].take(slots[side])
            rows[side] = rows[side].compress(found == _REPEATED)
    return partners
