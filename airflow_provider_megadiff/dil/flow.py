"""The native job under construction."""

from collections.abc import Callable
from dataclasses import dataclass, field

from airflow_provider_megadiff.dil.casts import AvroTyping
from airflow_provider_megadiff.dil.locations import Format
from airflow_provider_megadiff.dil.properties import Settings
from airflow_provider_megadiff.dil.schema import Fields
from airflow_provider_megadiff.values.paths import Path


@dataclass
class Flow:
    """The source and steps translated so far, and what is known about the rows that they produce."""

    format: Format
    """What DIL's rows would be at this point: JSON, CSV cells, or Avro records."""
    source: Settings
    columns: Fields
    """The declared columns. Empty if they are left to inference."""
    others: str
    """What happens to undeclared columns and keys, as the `others` setting of a cast."""
    steps: list[Settings] = field(default_factory=list)
    typing: AvroTyping | None = None
    """Set once values have been converted to Avro types."""
    secrets: list[Path] = field(default_factory=list)
    """The paths to encrypt."""
    max_rejected_rows: int = 0
    """How many bad rows may go to quarantine."""
    infers_cells: bool = False
    """Whether the types of undeclared CSV columns are inferred."""
    described: bool = True
    """Whether the columns say all that an Avro schema needs. A container may hold columns that are inferred."""
    _columns_cast: Settings | None = None

    def apply_columns(self, cast: Callable[[Fields, str], Settings]) -> None:
        """Add a cast to the declared columns.

        Each stage's cast is stricter than the one before, so it replaces one that comes directly before it.
        """
        if self.steps and self.steps[-1] is self._columns_cast:
            self.steps.pop()
        self._columns_cast = cast(self.columns, self.others)
        self.add_cast(self._columns_cast)

    def add_cast(self, cast: Settings) -> None:
        """Add a cast step."""
        # A CSV header must have every column, but a JSON key may be absent from every row.
        if self.source.get("header") and all(step["type"] != "batch" for step in self.steps):
            del cast["add_missing"]
        self.steps.append(cast)
