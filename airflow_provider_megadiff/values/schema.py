"""What is known about a table's columns, beyond their Arrow types."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Self

import pyarrow as pa

from airflow_provider_megadiff.errors import JobError, suggest
from airflow_provider_megadiff.values.paths import Path, parse_path

UNBOUNDED_DECIMAL = pa.decimal128(38, 18)
"""The type in which a SQL number without a usable precision is stored, as in Spark."""


class ColumnKind(StrEnum):
    TYPED = "typed"
    """Any Arrow type."""
    DOCUMENT = "document"
    """Canonical JSON text, so one row may hold a string and the next a map. A JSON null is an Arrow null."""
    UNTYPED = "untyped"
    """Text whose meaning is still open: a CSV cell."""


@dataclass(frozen=True)
class Encryption:
    """Ciphertext at a path inside a column, and what it was before."""

    path: Path
    codec: str
    plain_type: pa.DataType
    plain_kind: ColumnKind


@dataclass(frozen=True)
class Notation:
    """How a column's values are written as text, where the type alone does not say.

    Attributes:
        decimal_mark: That of the numbers in this column's own text.
        padded: The database prints the strings padded with spaces, as for char(n).
        currency: The database prints the numbers with a currency symbol.
        json: The documents are printed as JSON, so a string comes with its quotes.
        array_of: The documents are SQL arrays, of any dimension, with elements of this type.
    """

    decimal_mark: str | None = None
    padded: bool = False
    currency: bool = False
    json: bool = False
    array_of: pa.DataType | None = None


@dataclass(frozen=True)
class Column:
    """One column. Its paths start inside its values, so the empty path is the whole value."""

    name: str
    type: pa.DataType
    kind: ColumnKind = ColumnKind.TYPED
    nullable: bool = True
    original_name: str | None = None
    sets: tuple[Path, ...] = ()
    protected: tuple[Path, ...] = ()
    encrypted: tuple[Encryption, ...] = ()
    declared: pa.DataType | None = field(default=None, compare=False)
    """For a document column: the type that sinks store it in, provided that every value fits, and else as text."""
    notation: Notation = field(default=Notation(), compare=False)
    outline: pa.DataType | None = field(default=None, compare=False)
    """For documents: the Arrow type that they were read from, which holds JSON or a union. It is never stored."""

    @classmethod
    def document(cls, name: str, declared: pa.DataType | None = None) -> Self:
        return cls(name, pa.string(), ColumnKind.DOCUMENT, declared=declared)

    @classmethod
    def untyped(cls, name: str, decimal_mark: str | None = None) -> Self:
        return cls(name, pa.string(), ColumnKind.UNTYPED, notation=Notation(decimal_mark))


@dataclass(frozen=True)
class Schema:
    """Columns in order, and the tags of the table. The paths of tags start with a column's name."""

    columns: tuple[Column, ...]
    primary_key: tuple[Path, ...] = ()
    delta: tuple[Path, ...] = ()
    discovered: bool = False
    """The columns are whichever fields the documents had, so any other field is null in every row."""

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def arrow(self) -> pa.Schema:
        """The schema of the batches. They carry no tags, and always allow nulls."""
        return pa.schema([(column.name, column.type) for column in self.columns])

    def __getitem__(self, name: str) -> Column:
        found = find_name(name, self.names)
        if found is None:
            raise JobError(f"There is no column {name!r}. {suggest(name, self.names)}")
        return self.columns[self.names.index(found)]

    def locate(self, text: str) -> tuple[Column, Path]:
        """The column that a user's path starts at, and the path inside it."""
        first, *inner = path_among(text, self.names)
        if not isinstance(first, str):
            raise JobError(f"The path {text!r} must start with the name of a column.")
        return self[first], tuple(inner)

    def with_column(self, column: Column) -> Self:
        """Replace the column of that name, or else add it at the end."""
        by_name = {existing.name: existing for existing in self.columns} | {column.name: column}
        return replace(self, columns=tuple(by_name.values()))


def find_name(name: str, names: Iterable[str]) -> str | None:
    """The exact name, or else the only one that differs from it just in case."""
    alike = [candidate for candidate in names if candidate.casefold() == name.casefold()]
    if name in alike:
        return name
    return alike[0] if len(alike) == 1 else None


def path_among(text: str, names: Sequence[str]) -> Path:
    """Parse a path. A column such as `a.b` or `price [EUR]` may be named bare, unless that also reads as a path."""
    try:
        path = parse_path(text)
    except JobError:
        if find_name(text, names) is None:
            raise
        return (text,)
    if isinstance(path[0], str) and find_name(path[0], names) is None and find_name(text, names) is not None:
        return (text,)
    return path
