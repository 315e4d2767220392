"""The summary of a comparison: counts and names, and never a data value. Stored as `summary.json`."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

Side = Literal["left", "right"]
SIDES: tuple[Side, Side] = ("left", "right")
TABLES = ("left_only", "right_only", "pairs", "changes")
"""The folders of Parquet beside a stored summary."""


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class PathCount(_Record):
    """The changed rows that differ at one path. A row counts once per path, and once per reason."""

    path: str
    rows: int
    reasons: dict[str, int]


class Coercion(_Record):
    """Something that megadiff decided by itself in order to compare a path."""

    path: str
    coercion: str


class TypeDifference(_Record):
    """A path whose declared types differ. None means that the side lacks the nested field."""

    path: str
    left: str | None
    right: str | None


class RecheckCount(_Record):
    """How many differing keys were fetched again, and how many of them were then equal."""

    keys: int
    settled: int
    skipped: bool = False


class DigestUse(_Record):
    """How many buckets of rows the servers digested, how many of them disagreed, and the rows in those."""

    buckets: int
    differing_buckets: int
    fetched_rows: dict[Side, int]


class Skipped(_Record):
    """The files and rows that a source left out for one cause."""

    files: int = 0
    rows: int = 0
    """Rows that were read and then dropped. Those in skipped files are unknown."""
    names: list[str] = []
    """The first few of the files."""


Skips = dict[str, Skipped]
"""By cause, such as `unrelated_file` or `null_window_field`."""


class DialectUse(_Record):
    """How one side was read from an SQL database."""

    name: str
    verified: bool
    """Whether megadiff's tests show that values arrive exact. If not, the driver may have rounded some."""
    zero_dates_as_null: dict[str, int] = {}
    """For each column, how many zero dates were read as null."""


class Origin(_Record):
    """What a store says of the data that it gave. Each store fills in the fields that apply to it."""

    host: str | None = None
    port: int | None = None
    database: str | None = None
    region: str | None = None
    files: int | None = None
    bytes: int | None = None
    snapshot: str | None = None
    version: str | None = None


class RuleEffect(_Record):
    """What one rule, or one `ignore` path, did."""

    path: str
    settings: dict[str, Any]
    changed: dict[str, int] = {}
    """For each setting, the values that it rewrote, on both sides together. Ignored columns are not read."""
    tolerated: int = 0
    """The pairs of unequal values that its tolerance accepted."""


class Summary(_Record):
    """Counts are of rows, repeats included: `left_rows = equal + changed + left_only`, and likewise on the right."""

    format: Literal[1] = 1
    verdict: Literal["match", "differ"]
    passed: bool
    """Whether the differences are within the job's limits. Without limits, only a match passes."""
    max_differing_rows: int | None = None
    max_differing_share: float | None = None
    left: str
    right: str
    keys: list[str]
    left_rows: int
    right_rows: int
    equal: int
    changed: int
    left_only: int
    right_only: int
    tolerated: int = 0
    count_only: bool = False
    """If so, no value was compared, and `equal` is merely the smaller row count."""
    columns: list[str] = []
    columns_left_only: list[str] = []
    columns_right_only: list[str] = []
    column_changes: dict[str, int] = {}
    """For each column that differs, the number of changed rows in which it does."""
    duplicate_keys: dict[Side, int] = {"left": 0, "right": 0}
    paths: list[PathCount] = []
    paths_omitted: int = 0
    coercions: list[Coercion] = []
    unused_rules: list[str] = []
    type_differences: list[TypeDifference] = []
    types_seen: dict[str, dict[Side, list[str]]] = {}
    """The JSON types that each side's document columns hold, for the columns where the sides disagree or mix types."""
    ambiguous_rows: int = 0
    """Rows flattened against a text file in which a cell holds the delimiter."""
    recheck: RecheckCount | None = None
    skipped: dict[Side, Skips] = {}
    """What was left out, for each side that left out anything."""
    detected: dict[Side, dict[str, str | int]] = {}
    """What was guessed about how to read each side, such as the separator of its first CSV file."""
    dialects: dict[Side, DialectUse] = {}
    """For each side that is an SQL source."""
    same_source: bool = False
    """Whether both sides read the same data in the same way, so that a match proves nothing."""
    version: str | None = None
    """The version of megadiff. The summaries of the first release lack it, and the fields that follow."""
    started_at: datetime | None = None
    finished_at: datetime | None = None
    method: Literal["rows", "digest"] = "rows"
    """The method that ran."""
    digest: DigestUse | None = None
    digest_fallback: str | None = None
    """Why the method is `rows`, although the job asked for `digest`."""
    partial: list[str] = []
    """The fields that describe only the rows which were fetched."""
    job: dict[str, Any] = {}
    """The settings in force, without secrets, and with `?` for literals."""
    sources: dict[Side, Origin] = {}
    rule_effects: list[RuleEffect] = []

    @property
    def differing_rows(self) -> int:
        """The number of rows that are changed, or on one side only."""
        return self.changed + self.left_only + self.right_only

    def to_dict(self) -> dict[str, Any]:
        """Return the summary as JSON data, as in `summary.json`."""
        return self.model_dump(mode="json")
