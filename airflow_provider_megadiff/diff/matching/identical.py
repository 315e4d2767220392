"""Cancel identical rows among those that share a key, so that only the few others need pairing.

A hash of the whole row proposes each row's twin, and the values are then compared. A twin that a collision hides is
only left for `duplicates`, which finds it.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from airflow_provider_megadiff.diff.planning.plan import Plan
from airflow_provider_megadiff.runtime.batches import coalesce
from airflow_provider_megadiff.runtime.hashing import Hashes
from airflow_provider_megadiff.runtime.partitioning import HASH, add_hash
from airflow_provider_megadiff.runtime.workspace import Workspace
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Flags, Indices
from airflow_provider_megadiff.values.take import take_rows


def hash_whole_rows(plan: Plan, rows: pa.RecordBatch, workspace: Workspace) -> pa.RecordBatch:
    """Replace the hash of each row's key with one of all its compared values. Without keys, it is that already."""
    return add_hash(rows.drop_columns(HASH), _list_compared(plan, rows), workspace) if plan.keys else rows


def cancel_identical(plan: Plan, left: pa.RecordBatch, right: pa.RecordBatch) -> list[pa.RecordBatch]:
    """Return each side without the rows that have a twin on the other. Both must come from `hash_whole_rows`."""
    # Twins may differ in their source values. If only some cancel, `duplicates` chooses which, in a fixed order.
    only_balanced = not plan.source_fields.isdisjoint(left.schema.names)
    lefts, rights = _propose_twins(left[HASH].to_numpy(), right[HASH].to_numpy(), only_balanced=only_balanced)
    if not len(lefts):
        return [left, right]
    twins = np.full(len(left), rights[0])  # rows without a twin get a dummy one, which is faster than filtering
    twins[lefts] = rights
    identical = _find_identical(_list_compared(plan, left), left, take_rows(right, twins))[lefts]
    return [_drop_rows(left, lefts[identical]), _drop_rows(right, rights[identical])]


def count_extra_rows(plan: Plan, batches: Sequence[pa.RecordBatch]) -> int:
    """Count the rows beyond the first of each key. `HASH` must still be the hash of the key."""
    if not plan.keys:
        return 0
    keys = coalesce(batch.select([*plan.identity_fields, HASH]) for batch in batches if len(batch))
    parts = [_find_distinct(plan, part) for part in keys]
    distinct = parts if len(parts) < 2 else [_find_distinct(plan, pa.concat_batches(parts))]
    return sum(map(len, batches)) - sum(map(len, distinct))


def _find_distinct(plan: Plan, keys: pa.RecordBatch) -> pa.RecordBatch:
    """Keep one row of each key. A round takes out one key for each hash, so only a collision needs a second."""
    found = []
    while len(keys):
        order, _, counts = _group_by_hash(keys[HASH].to_numpy())
        firsts = order[arrays.offsets_of(counts)[:-1]]
        found.append(keys.take(firsts))
        first_with_hash = np.empty_like(order)
        first_with_hash[order] = np.repeat(firsts, counts)
        keys = keys.filter(~_find_identical(plan.identity_fields, keys, keys.take(first_with_hash)))
    return pa.concat_batches(found)


def _list_compared(plan: Plan, rows: pa.RecordBatch) -> list[str]:
    return [name for name in rows.schema.names if name != HASH and name not in plan.source_fields]


def _group_by_hash(hashes: Hashes) -> tuple[Indices, Hashes, Indices]:
    """Return the rows' positions in the order of their hashes, the distinct hashes, and how many rows have each."""
    distinct, counts = np.unique(hashes, return_counts=True)
    return np.argsort(hashes), distinct, counts


def _propose_twins(left: Hashes, right: Hashes, *, only_balanced: bool) -> tuple[Indices, Indices]:
    """Pair the first left row that has a hash with the first right one, the second with the second, and so on.

    Returns:
        The positions of the paired rows on each side. With `only_balanced`, a hash is left out unless both sides have
        it equally often.
    """
    left_order, left_hashes, left_counts = _group_by_hash(left)
    right_order, right_hashes, right_counts = _group_by_hash(right)
    _, on_left, on_right = np.intersect1d(left_hashes, right_hashes, assume_unique=True, return_indices=True)
    copies = np.minimum(left_counts[on_left], right_counts[on_right])
    if only_balanced:
        copies[left_counts[on_left] != right_counts[on_right]] = 0
    return (
        left_order[arrays.ranges(arrays.offsets_of(left_counts)[on_left], copies)],
        right_order[arrays.ranges(arrays.offsets_of(right_counts)[on_right], copies)],
    )


def _find_identical(names: Sequence[str], left: pa.RecordBatch, right: pa.RecordBatch) -> Flags:
    identical = np.ones(len(left), np.bool_)
    for name in names:
        identical &= arrays.same(left[name], right[name])
    return identical


def _drop_rows(rows: pa.RecordBatch, positions: Indices) -> pa.RecordBatch:
    kept = np.ones(len(rows), np.bool_)
    kept[positions] = False
    return rows.take(np.flatnonzero(kept))
