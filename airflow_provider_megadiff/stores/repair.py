"""The protocol through which a repair reads and changes single rows of a table."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import pyarrow as pa

from airflow_provider_megadiff.spec.summary import Origin
from airflow_provider_megadiff.stores.base import OpenSource
from airflow_provider_megadiff.values.schema import Column

Row = dict[str, Any]
"""Values by the table's own column names, each as JSON in a form that restores it exactly. None is null or absent."""

STORED_ROW = "_megadiff_row"
"""The column in which `RepairTarget.read` gives each `Row`, as JSON text."""

CHANGED_SINCE = "the row has changed since it was read"


@dataclass(frozen=True)
class Change:
    """One conditional write. Undo files store these, so the names of the fields may not change.

    Attributes:
        key: The row's key.
        before: What the row must still hold. None means that there must be no such row.
        after: The values to write. None deletes the row.
        partial: Whether `before` has only some columns, so that the others may hold anything.
    """

    key: Row
    before: Row | None
    after: Row | None
    partial: bool = False

    @property
    def action(self) -> Literal["insert", "update", "delete"]:
        """The kind of write."""
        return "insert" if self.before is None else "delete" if self.after is None else "update"

    def invert(self) -> "Change":
        """Return the change that takes this one back, on the condition that what it wrote is still there."""
        if self.before is None or self.after is None:
            return Change(self.key, self.after, self.before)
        return Change(self.key, self.after, {name: self.before.get(name) for name in self.after}, partial=True)


class Converted(NamedTuple):
    """Values that a column holds exactly.

    Attributes:
        texts: The canonical text with which a source would read them back.
        stored: Each in the form that a `Row` has.
    """

    texts: pa.Array
    stored: list[Any]


Outcomes = list[str | None]
"""For each change, None if it was written, or else why it was not."""


class RepairTarget(ABC):
    """A table that can be repaired. It holds no connection between calls.

    Attributes:
        label: Its name in messages.
        name: Its full name in its database.
        origin: Its server and database.
        primary_key: The columns of its primary key, if it has one.
        computed: The columns whose values the store works out, and which are never written.
        fixed: The columns that an insert can set, and an update cannot.
        why_only_updates: If rows cannot safely be inserted or deleted, the reason.
    """

    label: str
    name: str
    origin: Origin
    primary_key: tuple[str, ...]
    computed: Collection[str] = ()
    fixed: Collection[str] = ()
    why_only_updates: str | None = None

    def check_key(self, names: Collection[str]) -> None:  # noqa: B027 - most tables can be written by any columns
        """Raise `JobError` if rows cannot be written by these columns."""

    @abstractmethod
    def read(self, keys: pa.Table) -> OpenSource:
        """Plan a read of at least the rows with these keys, as for `OpenSource.fetch`, whatever the source's window.

        Batches have the source's columns, with any marks, and `STORED_ROW`. Both show the same version of a row.
        """

    @abstractmethod
    def convert(self, name: str, column: Column, values: pa.Array) -> Converted:
        """Convert values, which `column` describes, for the table's column of this name.

        Raises:
            BadRows: The column cannot hold some of them exactly.
        """

    def check(self, changes: Sequence[Change]) -> None:  # noqa: B027
        """Raise an error if the changes would do more than they say, such as delete the rows of another table."""

    def write_script(self, changes: Sequence[Change]) -> str | None:
        """Write the changes as SQL that a user can review and run. Return None if the store has no SQL."""
        return None

    @abstractmethod
    def write(self, changes: Sequence[Change], record: Callable[[Outcomes], None]) -> None:
        """Make the changes whose conditions hold.

        Args:
            changes: The changes, whose keys are distinct.
            record: Call it once with the outcomes: before the commit, if the store has transactions.
        """
