"""Record the window in which each row of a snapshot was loaded.

A snapshot's rows are sorted by window within each part, so a few counts describe them all, and the parts need no
extra column.
"""

from collections import Counter, deque
from collections.abc import Iterable
from datetime import datetime
from itertools import starmap
from typing import NamedTuple

from airflow_provider_megadiff.spec.source import Window


class Period(NamedTuple):
    """The bounds of a window. The end comes first, so that the later of two periods is the greater."""

    end: datetime
    start: datetime


class WindowRun(NamedTuple):
    """Consecutive rows that were loaded in one window. The period is None if their source had no window."""

    period: Period | None
    rows: int


def period_of(window: Window | None) -> Period | None:
    """Return the bounds of a window, if there is one."""
    return Period(window.end, window.start) if window else None


def age_order(period: Period | None) -> tuple[datetime, ...]:
    """Return the key that sorts periods from the oldest. Rows without a window are older than any others."""
    return period or ()


def split_runs(runs: Iterable[WindowRun], lengths: Iterable[int]) -> list[tuple[WindowRun, ...]]:
    """Divide runs, which are sorted by window, among consecutive parts that have these numbers of rows."""
    pending = deque(runs)
    parts = []
    for length in lengths:
        counts: Counter[Period | None] = Counter()
        wanted = length
        while wanted:
            period, rows = pending.popleft()
            if rows > wanted:
                pending.appendleft(WindowRun(period, rows - wanted))
            counts[period] += min(rows, wanted)
            wanted -= min(rows, wanted)
        parts.append(tuple(starmap(WindowRun, counts.items())))
    return parts
