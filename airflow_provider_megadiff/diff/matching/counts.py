"""The counts of a comparison. Each thread keeps its own, and they are added up at the end."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pyarrow.compute as pc

from airflow_provider_megadiff.diff.evidence import Evidence
from airflow_provider_megadiff.diff.matching.explain import REASONS, Differences
from airflow_provider_megadiff.spec.limits import MAX_RECHECKED_KEYS
from airflow_provider_megadiff.spec.summary import PathCount, Side
from airflow_provider_megadiff.values.arrays import Indices

MAX_PATHS = 100
_TRACKED_PATHS = 20_000
"""Maps whose keys are ids have no end of paths. Past twice this number, the rarer half is forgotten."""


@dataclass
class MatchCounts:
    """Picklable, and of a bounded size."""

    equal: int = 0
    changed: int = 0
    tolerated: int = 0
    only: Counter[Side] = field(default_factory=Counter)
    duplicates: Counter[Side] = field(default_factory=Counter)
    columns: Counter[str] = field(default_factory=Counter)
    paths: Counter[str] = field(default_factory=Counter)
    reasons: Counter[tuple[str, str]] = field(default_factory=Counter)
    paths_forgotten: int = 0
    keys: list[str] = field(default_factory=list)
    """The first differing keys, if the job means to fetch them again."""
    of_keys: Counter[str] = field(default_factory=Counter)
    """What those keys add to `equal`, `tolerated` and each side's `duplicates`, since they may repeat."""
    parts: list[str] = field(default_factory=list)
    evidence: Evidence = field(default_factory=Evidence)

    @classmethod
    def merged(cls, tallies: Iterable["MatchCounts"]) -> "MatchCounts":
        total = cls()
        for tally in tallies:
            for name in vars(total).keys() - {"evidence"}:
                setattr(total, name, getattr(total, name) + getattr(tally, name))
            total.evidence.merge(tally.evidence)
            total._forget_rare_paths()
            del total.keys[MAX_RECHECKED_KEYS:]
        return total

    @property
    def differing(self) -> int:
        return self.changed + self.only.total()

    def count_paths(self, found: Differences, reasons: Indices) -> None:
        """A row counts once per path, and once per path and reason."""
        encoded = pc.dictionary_encode(found.patterns)
        names, codes = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
        for code, rows in _rows_by_label(codes, found.rows):
            self.paths[names[code]] += rows
        for code, rows in _rows_by_label(codes * len(REASONS) + reasons, found.rows):
            self.reasons[names[code // len(REASONS)], REASONS[code % len(REASONS)]] += rows
        self._forget_rare_paths()

    def _forget_rare_paths(self) -> None:
        if len(self.paths) > 2 * _TRACKED_PATHS:
            self.paths_forgotten += len(self.paths) - _TRACKED_PATHS
            self.paths = Counter(dict(self.paths.most_common(_TRACKED_PATHS)))
            self.reasons = Counter({key: rows for key, rows in self.reasons.items() if key[0] in self.paths})

    def commonest_paths(self) -> list[PathCount]:
        def reasons(path: str) -> dict[str, int]:
            return dict((+Counter({reason: self.reasons[path, reason] for reason in REASONS})).most_common())

        ranked = sorted(self.paths.items(), key=lambda item: (-item[1], item[0]))
        return [PathCount(path=path, rows=rows, reasons=reasons(path)) for path, rows in ranked[:MAX_PATHS]]


def _rows_by_label(labels: Indices, rows: Indices) -> Iterable[tuple[int, int]]:
    """For each label, the number of distinct rows that have it."""
    width = int(labels.max()) + 1
    slots = np.sort(rows.astype(np.int64) * width + labels, kind="stable")
    counts = np.bincount(slots[np.diff(slots, prepend=-1) != 0] % width)
    return zip(np.flatnonzero(counts).tolist(), counts[counts > 0].tolist(), strict=True)
