"""The summary of a reconciliation: states, counts and names, and never a data value. Stored as `summary.json`."""

from collections import Counter
from datetime import datetime
from typing import Any, Literal, get_args

from pydantic import BaseModel, ConfigDict

from airflow_provider_megadiff.spec.summary import Side, Summary

State = Literal["error", "differ", "left_only", "right_only", "match", "excluded"]
STATES: tuple[State, ...] = get_args(State)
"""In the order in which they need attention."""
StructureKind = Literal["primary_key", "unique_key", "nullability", "foreign_key", "sequence"]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class StructureDifference(_Record):
    """A difference that rows cannot show. `left` and `right` describe what each side has, or are None for nothing."""

    kind: StructureKind
    columns: list[str] = []
    left: str | None = None
    right: str | None = None


class TableResult(_Record):
    """What became of one table."""

    name: str
    """The left side's name, where it has the table."""
    state: State
    passed: bool = False
    """Whether it matches, or differs within its limits."""
    right_name: str | None = None
    """The right side's name, if that is another."""
    summary: Summary | None = None
    error: str | None = None
    transient: bool = False
    """Whether another run may cure the error."""
    structure: list[StructureDifference] = []
    structure_unchecked: list[str] = []
    """Why a part of the structure could not be checked."""
    checked_at: datetime | None = None
    seconds: float | None = None
    resumed: bool = False
    """Whether the comparison is that of an earlier run."""
    folder: str | None = None
    """The name of its folder in `tables/`."""

    @property
    def failed(self) -> bool:
        """Whether the table keeps the reconciliation from passing."""
        return not self.passed and self.state != "excluded"


class ReconcileSummary(_Record):
    """The verdict on two sets of tables, and the result of each table, by name."""

    format: Literal[1] = 1
    verdict: Literal["match", "differ"]
    """`match` only if every table that is not excluded matches, and there is one."""
    passed: bool
    """The same, but a table may differ within its limits."""
    left: str
    right: str
    version: str
    started_at: datetime
    finished_at: datetime
    fail_on_structure: list[StructureKind] = []
    ignore: list[str] = []
    rules: list[dict[str, Any]] = []
    """With `ignore`, what the job says about every table. A table's own summary has all that applied to it."""
    skipped: dict[Side, dict[str, list[str]]] = {}
    """By cause, the names of what is not a table and was left out, such as views."""
    tables: list[TableResult]

    @property
    def counts(self) -> dict[State, int]:
        """The number of tables in each state."""
        found = Counter(table.state for table in self.tables)
        return {state: found[state] for state in STATES}

    @property
    def row_counts(self) -> dict[str, int]:
        """The counts of rows, summed over the tables that were compared."""
        names = ("left_rows", "right_rows", "equal", "changed", "left_only", "right_only")
        return {name: sum(getattr(table.summary, name) for table in self.tables if table.summary) for name in names}

    def rank_tables(self) -> list[TableResult]:
        """List the tables with the failures first."""
        return sorted(self.tables, key=lambda table: (not table.failed, STATES.index(table.state), not table.structure))

    def to_dict(self) -> dict[str, Any]:
        """Return the summary as plain data."""
        return self.model_dump(mode="json")
