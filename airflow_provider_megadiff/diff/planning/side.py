"""One side of a comparison: what is known about its columns before any row is compared."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from airflow_provider_megadiff.diff.rules.scope import Scope
from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.values.json.documents import JsonType
from airflow_provider_megadiff.values.paths import Path, format_path, overlap
from airflow_provider_megadiff.values.schema import Column, ColumnKind, Schema

AMBIGUOUS_ROWS = "ambiguous rows"
"""The count of rows in which a cell holds the delimiter, so that another row could give the same line."""


@dataclass(frozen=True)
class Contents:
    """What is known of a side before any row is compared."""

    label: str
    schema: Schema
    types: Mapping[str, Collection[JsonType]] | None = None
    """The types in each document column that some row has. None until the documents are read."""
    empty: bool = False
    """Known to have no rows."""
    made_from: str | None = None
    """How its rows came about, if they are not those of the source."""
    marked: bool = False
    """Whether its documents come with their bytes and sets marked."""
    some_sets: Mapping[str, tuple[Path, ...]] = field(default_factory=dict)
    """By column, the paths that hold a set in some rows and a list in others."""

    @property
    def is_open(self) -> bool:
        """Whether a column that it lacks counts as null, and not as a difference between the schemas."""
        return self.schema.discovered or not self.schema.columns

    @property
    def is_unread(self) -> bool:
        """Whether its documents are not read yet, and so may have any field."""
        return self.schema.discovered and self.types is None

    @property
    def found_names(self) -> list[str]:
        """The names of the columns that some row may have."""
        return [column.name for column in self.schema.columns if not self.lacks(column)]

    def lacks(self, column: Column | None) -> bool:
        """Check whether no row has a column, as far as is known. None stands for a column that is not in the schema."""
        if self.types is None:
            return column is None and not self.is_open
        return column is None or (column.kind is ColumnKind.DOCUMENT and column.name not in self.types)

    def types_in(self, column: Column) -> Collection[JsonType]:
        """Return the JSON types that were found in a document column."""
        return (self.types or {}).get(column.name, ())


def refuse_ciphertext(label: str, column: Column, scope: Scope, inner: Path = ()) -> None:
    """Raise an error if an encrypted field would be compared. The same value encrypts differently each time."""
    for tag in column.encrypted:
        if overlap(tag.path, inner) and not scope.at(tag.path).ignored:
            raise JobError(
                f"{label}: the field {format_path((column.name, *tag.path))!r} is encrypted. "
                "Give the job a 'keyring' to compare its plain value, or 'ignore' it."
            )
