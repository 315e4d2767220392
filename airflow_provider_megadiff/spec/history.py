"""What Airflow's history keeps of one try of a task: counts, and never a data value. Stored as `record.json`."""

from typing import Literal
from uuid import UUID

from pydantic import BaseModel, ConfigDict

Outcome = Literal["match", "within_limits", "differ", "error"]
UntrackedCause = Literal["no_keys", "protected", "too_many", "first_run", "other_keys", "earlier_keys_missing"]
"""Why the differing keys of two runs cannot be compared."""


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Result(_Record):
    """The verdict and the row counts of a comparison, or their totals over the tables of a reconciliation.

    A repair counts the rows that differed before it, and has the outcome that it left.
    """

    kind: Literal["comparison", "reconciliation", "repair"] = "comparison"
    outcome: Outcome
    headline: str
    rows: int = 0
    """The equal and the differing rows together."""
    changed: int = 0
    left_only: int = 0
    right_only: int = 0

    @property
    def differing_rows(self) -> int:
        """The number of rows that are changed or on one side only."""
        return self.changed + self.left_only + self.right_only


class KeyChanges(_Record):
    """How the differing keys compare with those of an earlier run. A key counts once, however many rows have it."""

    since_run_id: str
    new: int
    persisting: int
    healed: int
    same_sources: bool
    """If not, as with a window that moves, a key may count as healed only because it was not read again."""


class TryRecord(_Record):
    """One finished try of a task."""

    format: Literal[1] = 1
    try_id: UUID
    result: Result
    keys: KeyChanges | UntrackedCause | None = None
    """None for a reconciliation or a repair, and for a try that failed to run."""
    key_digest: str | None = None
    """Equal for two runs whose keys have the same meaning."""
    source_digest: str | None = None
    """Equal for two runs whose sources have the same settings. None if that cannot be known."""


def find_outcome(verdict: str, passed: bool) -> Outcome:
    """Combine a summary's `verdict` and `passed`."""
    if not passed:
        return "differ"
    return "match" if verdict == "match" else "within_limits"
