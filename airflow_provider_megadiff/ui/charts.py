"""Turn runs into the bars of a chart."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from airflow_provider_megadiff.runtime.concurrency import cut_into_groups
from airflow_provider_megadiff.ui.tries import Try

STATUSES = {
    "differ": "Differ",
    "error": "Failed to run",
    "failed": "Failed",
    "within_limits": "Within limits",
    "match": "Match",
    "running": "Running",
    "waiting": "Waiting",
    "not_run": "Not run",
    "unknown": "No record",
}
"""The name of each status, with those that need attention first."""


class Bar(NamedTuple):
    """One or more runs in a row: the one with the worst verdict, and whether any failed without a verdict."""

    runs: Sequence[Try]
    worst: Try
    has_failure: bool

    @property
    def rows(self) -> int:
        """The bar's height, in differing rows."""
        return _count_differing_rows(self.worst)


class Chart(NamedTuple):
    """Bars, oldest first, and the round number at the top of their axis."""

    bars: list[Bar]
    top: int


def rank_status(status: str) -> int:
    """Return a sort key that puts the worst status first."""
    return list(STATUSES).index(status)


def build_chart(runs: Sequence[Try], max_bars: int) -> Chart:
    """Chart differing rows. Where runs must share a bar, the worst of them shows, so that no failure is hidden."""
    width = math.ceil(len(runs) / max_bars) or 1
    bars = list(map(_build_bar, cut_into_groups(runs, width)))
    return Chart(bars, _round_up(max((bar.rows for bar in bars), default=0)))


def _build_bar(runs: Sequence[Try]) -> Bar:
    worst = min(runs, key=lambda run: (not run.result, rank_status(run.status), -_count_differing_rows(run)))
    return Bar(runs, worst, any(run.status in ("error", "failed") for run in runs))


def _count_differing_rows(run: Try) -> int:
    return run.result.differing_rows if run.result else 0


def _round_up(rows: int) -> int:
    """Round up to a number whose half is round too."""
    scale: int = 10 ** (len(str(rows)) - 1)
    return next(step * scale for step in (1, 2, 4, 6, 8, 10) if step * scale >= max(rows, 2))
