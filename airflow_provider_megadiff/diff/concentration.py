"""Find the values or ranges in which some rows gather, from their counts and those of all rows.

A pattern must be too strong to be chance, given how many candidates were tried, and large enough to matter.
"""

from dataclasses import dataclass
from math import log

import numpy as np

from airflow_provider_megadiff.values.arrays import Indices

_MAX_SPANS = 5
MIN_SHARE = 0.05
"""Of the differing rows, which one span must hold."""
_LIFTS = (10.0, 1.5)
"""How many times larger a span's share of the differing rows must be than its share of the others. Ranges try each."""


@dataclass(frozen=True)
class Standard:
    """How convincing a pattern must be.

    Attributes:
        odds: Against chance alone producing it.
        excess: The least gap between its share of the differing rows and its share of the other rows.
    """

    odds: float
    excess: float


CERTAIN = Standard(odds=2000, excess=0.2)
POSSIBLE = Standard(odds=10, excess=0.1)


@dataclass(frozen=True)
class Concentration:
    """Spans of positions in the counts, and how surprising it is that they hold so many of the differing rows."""

    spans: list[slice]
    surprise: float


def find_concentration(
    differing: Indices, total: Indices, *, ordered: bool, standard: Standard
) -> Concentration | None:
    """Find where the differing rows gather. Return None if they are spread like the other rows.

    Args:
        differing: For each value, the differing rows that have it.
        total: For each value, all the rows that have it, the differing ones included.
        ordered: Whether neighbouring values can form a range.
        standard: How convincing the pattern must be.
    """
    counts = _Counts(differing, total - differing)
    if not counts.differing.any() or not counts.others.any():
        return None
    candidates = [counts.list_ranges(lift) for lift in _LIFTS] if ordered else [counts.list_values(_LIFTS[-1])]
    needed = log(standard.odds) + log(len(total)) * (2 if ordered else 1)
    found = []
    for listed in candidates:
        spans = [span for span in listed if counts.measure_surprise([span]) > needed]
        if spans and counts.measure_excess(spans) >= standard.excess:
            found.append(Concentration(spans, counts.measure_surprise(spans)))
    return max(found, key=lambda each: each.surprise, default=None)


@dataclass(frozen=True)
class _Counts:
    """For each value, the differing rows and the other rows that have it."""

    differing: Indices
    others: Indices

    def list_values(self, lift: float) -> list[slice]:
        """List the values with more than their share of the differing rows, the largest first."""
        dense = np.flatnonzero((self._score(lift) > 0) & (self.differing >= MIN_SHARE * self.differing.sum()))
        largest = dense[np.argsort(-self.differing[dense], kind="stable")][:_MAX_SPANS]
        return [slice(index, index + 1) for index in largest.tolist()]

    def list_ranges(self, lift: float) -> list[slice]:
        """List the ranges with more than their share of the differing rows, in order."""
        scores, spans = self._score(lift), list[slice]()
        while len(spans) < _MAX_SPANS:
            sums = np.concatenate([[0], np.cumsum(scores)])
            end = int(np.argmax(sums - np.minimum.accumulate(sums)))
            span = slice(end - int(np.argmin(sums[end::-1])), end)  # the range with the largest sum
            if self.differing[span].sum() < MIN_SHARE * self.differing.sum():
                break
            spans.append(span)
            scores[span] = -1
        return sorted(spans, key=lambda span: span.start)

    def measure_excess(self, spans: list[slice]) -> float:
        """Return the spans' share of the differing rows, less their share of the others."""
        table = self._tabulate(spans)
        shares = table[:, 0] / table.sum(axis=1)
        return float(shares[0] - shares[1])

    def measure_surprise(self, spans: list[slice]) -> float:
        """Return the log of the likelihood ratio between a link of spans and differences, and no link: a G-test."""
        table = self._tabulate(spans)
        expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
        seen = table > 0
        return float((table[seen] * np.log(table[seen] / expected[seen])).sum())

    def _score(self, lift: float) -> np.ndarray:
        scores: np.ndarray = self.differing / self.differing.sum() - lift * self.others / self.others.sum()
        return scores

    def _tabulate(self, spans: list[slice]) -> np.ndarray:
        """Count the differing and the other rows, inside and outside the spans."""
        table = []
        for counts in (self.differing, self.others):
            inside = sum(counts[span].sum() for span in spans)
            table.append([inside, counts.sum() - inside])
        return np.array(table, np.float64)
