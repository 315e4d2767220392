"""Count the results of matching. Each thread keeps its own counts, which are added up at the end."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pyarrow.compute as pc

from airflow_provider_megadiff.diff.evidence import Evidence
from airflow_provider_megadiff.diff.matching.explain import REASONS, Differences
from airflow_provider_megadiff.diff.matching.output import SavedPart
from airflow_provider_megadiff.diff.planning.plan import Plan
from airflow_provider_megadiff.spec.limits import MAX_RECHECKED_KEYS
from airflow_provider_megadiff.spec.summary import PathCount, Side
from airflow_provider_megadiff.values.arrays import Indices

MAX_PATHS = 100
_REPORTED_PATHS = 2000
_TRACKED_PATHS = 20_000
"""A map with ids as keys has unlimited paths. Above twice this number, the rarer half is dropped."""


@dataclass
class MatchCounts:
    """The rows that are equal, changed or on one side only, with examples. Its size is bounded."""

    equal: int = 0
    changed: int = 0
    tolerated: int = 0
    tolerated_values: Counter[int] = field(default_factory=Counter)
    """The pairs of values that a tolerance accepted, by the rank of its rule."""
    only: Counter[Side] = field(default_factory=Counter)
    duplicates: Counter[Side] = field(default_factory=Counter)
    columns: Counter[str] = field(default_factory=Counter)
    paths: Counter[str] = field(default_factory=Counter)
    reasons: Counter[tuple[str, str]] = field(default_factory=Counter)
    paths_forgotten: int = 0
    keys: list[str] = field(default_factory=list)
    """The first differing keys, if the job rechecks them."""
    of_keys: Counter[str] = field(default_factory=Counter)
    """What the rows with those keys add to `equal`, `tolerated` and each side's `duplicates`. Keys may repeat."""
    parts: list[SavedPart] = field(default_factory=list)
    evidence: Evidence = field(default_factory=Evidence)

    @classmethod
    def combine(cls, all_counts: Iterable["MatchCounts"]) -> "MatchCounts":
        """Add up the counts of several threads or tasks."""
        total = cls()
        for counts in all_counts:
            total._add(counts)
        return total

    def _add(self, other: "MatchCounts") -> None:
        self.equal += other.equal
        self.changed += other.changed
        self.tolerated += other.tolerated
        self.tolerated_values += other.tolerated_values
        self.only += other.only
        self.duplicates += other.duplicates
        self.columns += other.columns
        self.paths += other.paths
        self.reasons += other.reasons
        self.paths_forgotten += other.paths_forgotten
        self.keys += other.keys[: MAX_RECHECKED_KEYS - len(self.keys)]
        self.of_keys += other.of_keys
        self.parts += other.parts
        self.evidence.merge(other.evidence)
        self._forget_rare_paths()

    @property
    def differing(self) -> int:
        """The number of rows that are changed or on one side only."""
        return self.changed + self.only.total()

    def complete_evidence(self, plan: Plan) -> None:
        """Give the evidence what is known only at the end of a run."""
        self.evidence.complete(plan, self.commonest_paths(_REPORTED_PATHS), self.equal + self.changed)

    def count_columns(self, plan: Plan, columns: Indices, rows: Indices) -> None:
        """Count differences by the position of their column. A row counts once per column."""
        for number, count in _count_rows_by_label(columns, rows):
            self.columns[plan.columns[number].name] += count

    def count_paths(self, found: Differences, reasons: Indices) -> None:
        """Count differences by path. A row counts once per path, and once per path and reason."""
        encoded = pc.dictionary_encode(found.patterns)
        names, codes = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
        for code, rows in _count_rows_by_label(codes, found.rows):
            self.paths[names[code]] += rows
        for code, rows in _count_rows_by_label(codes * len(REASONS) + reasons, found.rows):
            self.reasons[names[code // len(REASONS)], REASONS[code % len(REASONS)]] += rows
        self._forget_rare_paths()

    def _forget_rare_paths(self) -> None:
        if len(self.paths) > 2 * _TRACKED_PATHS:
            self.paths_forgotten += len(self.paths) - _TRACKED_PATHS
            self.paths = Counter(dict(self.paths.most_common(_TRACKED_PATHS)))
            self.reasons = Counter({key: rows for key, rows in self.reasons.items() if key[0] in self.paths})

    def commonest_paths(self, limit: int = MAX_PATHS) -> list[PathCount]:
        """List the paths that differ in the most rows, each with its reasons."""

        def reasons(path: str) -> dict[str, int]:
            counts = Counter({reason: self.reasons[path, reason] for reason in REASONS})
            return {reason: rows for reason, rows in counts.most_common() if rows}

        ranked = sorted(self.paths.items(), key=lambda item: (-item[1], item[0]))
        return [PathCount(path=path, rows=rows, reasons=reasons(path)) for path, rows in ranked[:limit]]


def _count_rows_by_label(labels: Indices, rows: Indices) -> Iterable[tuple[int, int]]:
    """Count the distinct rows that have each label."""
    width = int(labels.max()) + 1
    slots = np.sort(rows.astype(np.int64) * width + labels, kind="stable")
    counts = np.bincount(slots[np.diff(slots, prepend=-1) != 0] % width)
    return zip(np.flatnonzero(counts).tolist(), counts[counts > 0].tolist(), strict=True)
