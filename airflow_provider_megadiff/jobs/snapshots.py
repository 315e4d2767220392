"""Carry the windows of a snapshot's rows through a job, so that a reloaded day can still correct them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain, pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from airflow_provider_megadiff.engines.base import Rows
from airflow_provider_megadiff.jobs.session import Run
from airflow_provider_megadiff.pipeline.channels import WINDOW_COLUMN
from airflow_provider_megadiff.runtime.batches import Batches
from airflow_provider_megadiff.runtime.splits import WrappedSplit
from airflow_provider_megadiff.stores.base import OpenSource
from airflow_provider_megadiff.stores.sink import Draft
from airflow_provider_megadiff.values.row_windows import Period, WindowRun, age_order


@dataclass(frozen=True)
class _SnapshotSplit(WrappedSplit):
    """A split of a snapshot, whose batches also have `WINDOW_COLUMN`."""

    ranks: Sequence[int]
    """The rank of the window of each run of rows."""
    lengths: Sequence[int]

    def read(self) -> Batches:
        ranks = pa.array(np.repeat(np.array(self.ranks, np.int32), np.array(self.lengths, np.int64)))
        start = 0
        for batch in self.split.read():
            yield batch.append_column(WINDOW_COLUMN.name, ranks.slice(start, batch.num_rows))
            start += batch.num_rows


def list_periods(reading: OpenSource) -> list[Period | None]:
    """List the windows of a snapshot's rows, from the oldest. Any other source has none."""
    return sorted({own.period for own in chain.from_iterable(reading.row_windows)}, key=age_order)


def add_windows(run: Run, reading: OpenSource, rows: Rows, periods: Sequence[Period | None]) -> tuple[OpenSource, Rows]:
    """Give the rows of a snapshot a column with the position of their own window among `periods`."""
    if not any(reading.row_windows):
        return reading, rows
    ranks = {period: rank for rank, period in enumerate(periods)}
    splits = [
        _SnapshotSplit(split, [ranks[own.period] for own in runs], [own.rows for own in runs])
        for split, runs in zip(reading.splits, reading.row_windows, strict=True)
    ]
    return replace(reading, schema=reading.schema.with_column(WINDOW_COLUMN), splits=splits), run.engine.rows(splits)


def keep_windows(draft: Draft[Any], periods: Sequence[Period | None], runs: Sequence[tuple[int, int]]) -> Draft[Any]:
    """Record the windows of the rows that an ingest made from a snapshot.

    A part can record them only if its rows are still sorted by window. Otherwise all rows get the dataset's window.

    Args:
        draft: The staged rows.
        periods: The snapshot's windows, from the oldest.
        runs: In the order of the staged rows, the rank of each run's window and its number of rows.
    """
    ends = accumulate(rows for _, rows in runs)
    restarts = {end for end, (run, following) in zip(ends, pairwise(runs), strict=False) if following[0] < run[0]}
    if not runs or not restarts <= set(accumulate(receipt.rows for receipt in draft.receipts)):
        return draft
    windows = [WindowRun(periods[rank], rows) for rank, rows in runs]
    return replace(draft, receipts=draft.writer.record_windows(list(draft.receipts), windows))
