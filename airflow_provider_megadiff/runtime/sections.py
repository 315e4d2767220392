"""Rows in sections, by the top bits of their hashes. Work within one section stays in the processor's caches."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.runtime.batches import BATCH_BYTES, BATCH_ROWS, BatchCoalescer, Batches
from airflow_provider_megadiff.runtime.partitioning import HASH
from airflow_provider_megadiff.values.arrays import Bytes

MAX_SECTIONS = 256


def _top_bytes(batch: pa.RecordBatch) -> Bytes:
    found: Bytes = (batch[HASH].to_numpy() >> 56).astype(np.uint8)
    return found


def _is_large(batch: pa.RecordBatch) -> bool:
    return bool(batch.num_rows >= BATCH_ROWS // 8 or batch.nbytes >= BATCH_BYTES // 8)


def prepared(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Do early what `Sections` would need a second copy for. Small inputs keep their order, which reads better."""
    return _ordered(batch) if _is_large(batch) else batch


def loaded(batches: Batches) -> list[pa.RecordBatch]:
    """All the rows, prepared, with no copy made of a large batch that is prepared already."""
    found: list[pa.RecordBatch] = []
    small = BatchCoalescer()
    for batch in batches:
        found += map(prepared, [batch] if _is_large(batch) else small.add(batch))
    return [*found, *map(prepared, small.rest())]


def _ordered(batch: pa.RecordBatch) -> pa.RecordBatch:
    tops = _top_bytes(batch)
    if (tops[1:] >= tops[:-1]).all():
        return batch
    return pc.take(batch, np.argsort(tops, kind="stable"), boundscheck=False)


class Sections:
    """Batches, cut into so many sections."""

    def __init__(self, batches: Sequence[pa.RecordBatch], count: int) -> None:
        bounds = np.arange(count + 1, dtype=np.uint16) * np.uint32(MAX_SECTIONS) // count
        ordered = map(_ordered, batches) if count > 1 else batches
        self._cuts = [(batch, np.searchsorted(_top_bytes(batch), bounds).tolist()) for batch in ordered]

    def rows(self, section: int) -> pa.RecordBatch:
        return pa.concat_batches([batch[cuts[section] : cuts[section + 1]] for batch, cuts in self._cuts])
