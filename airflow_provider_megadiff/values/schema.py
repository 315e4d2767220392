"""Columns and schemas: what is known about a table beyond its Arrow types."""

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
    """How the values of a column are held in a batch."""

    TYPED = "typed"
    """Any Arrow type."""
    DOCUMENT = "document"
    """Canonical JSON text, so one row may hold a string and the next a map. A JSON null is an Arrow null."""
    UNTYPED = "untyped"
    """Text whose type is not known yet, such as a CSV cell."""


@dataclass(frozen=True)
class Encryption:
    """An encrypted field: its path inside the column, its codec, and its type before encryption."""

    path: Path
    codec: str
    plain_type: pa.DataType
    plain_kind: ColumnKind


@dataclass(frozen=True)
class Notation:
    """How a column's values are written as text, where the type alone does not say.

    Attributes:
        decimal_mark: The decimal mark of the numbers in this column's text.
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
    """One column of a table. Its paths start inside its values, so the empty path means the whole value.

    Attributes:
        name: The column's name.
        type: Its Arrow type in batches.
        kind: Whether it holds typed values, documents or untyped text.
        nullable: Whether the source allows nulls.
        original_name: Its name in the source, if cleansing changed that.
        sets: The paths of lists whose order has no meaning.
        protected: The paths of values that must not be shown.
        encrypted: The fields that hold ciphertext.
        declared: For documents, the type in which sinks store them if every value fits. Otherwise they store text.
        notation: How the values are written as text.
        outline: For documents, the Arrow type that they were read from, which contains JSON or a union. It is never
            stored.
        layout: For the documents of a dataset, the type that its parts hold them in. It bounds what they can contain.
    """

    name: str
    type: pa.DataType
    kind: ColumnKind = ColumnKind.TYPED
    nullable: bool = True
    original_name: str | None = None
    sets: tuple[Path, ...] = ()
    protected: tuple[Path, ...] = ()
    encrypted: tuple[Encryption, ...] = ()
    declared: pa.DataType | None = field(default=None, compare=False)
    notation: Notation = field(default=Notation(), compare=False)
    outline: pa.DataType | None = field(default=None, compare=False)
    layout: pa.DataType | None = field(default=None, compare=False)

    @classmethod
    def document(cls, name: str, declared: pa.DataType | None = None) -> Self:
        """Create a column of canonical JSON text."""
        return cls(name, pa.string(), ColumnKind.DOCUMENT, declared=declared)

    @classmethod
    def untyped(cls, name: str, decimal_mark: str | None = None) -> Self:
        """Create a column of text whose type is not known yet."""
        return cls(name, pa.string(), ColumnKind.UNTYPED, notation=Notation(decimal_mark))

    @property
    def holds_text(self) -> bool:
        """Whether its values are plain strings, typed or untyped, and not canonical text."""
        return self.kind is not ColumnKind.DOCUMENT and self.type == pa.string()

    @property
    def holds_secrets(self) -> bool:
        """Whether any part of its values is protected or encrypted."""
        return bool(self.protected or self.encrypted)


@dataclass(frozen=True)
class Schema:
    """A table's columns in order, with its primary key and delta. Their paths start with a column's name."""

    columns: tuple[Column, ...]
    primary_key: tuple[Path, ...] = ()
    delta: tuple[Path, ...] = ()
    discovered: bool = False
    """The columns are whichever fields the documents had, so any other field is null in every row."""
    table_key: tuple[str, ...] = field(default=(), compare=False)
    """The columns of the primary key that a database declares. Unlike a tag, it is not stored or matched by."""
    lost_tags: frozenset[str] = field(default=frozenset(), compare=False)
    """The tags that steps took off unasked, and that a merge would miss: "primary_key" or "delta". Not stored."""

    @property
    def names(self) -> list[str]:
        """The names of the columns, in order."""
        return [column.name for column in self.columns]

    @property
    def types(self) -> dict[str, pa.DataType]:
        """The Arrow type of each column, by name."""
        return {column.name: column.type for column in self.columns}

    @property
    def arrow(self) -> pa.Schema:
        """The Arrow schema of the batches. It has no tags, and always allows nulls."""
        return pa.schema([(column.name, column.type) for column in self.columns])

    def __getitem__(self, name: str) -> Column:
        found = find_name(name, self.names)
        if found is None:
            raise JobError(f"There is no column {name!r}. {suggest(name, self.names)}")
        return self.columns[self.names.index(found)]

    def locate(self, text: str) -> tuple[Column, Path]:
        """Resolve a user's path to the column that it starts at and the path inside that column."""
        first, *inner = path_among(text, self.names)
        if not isinstance(first, str):
            raise JobError(f"The path {text!r} must start with the name of a column.")
        return self[first], tuple(inner)

    def with_column(self, column: Column) -> Self:
        """Replace the column of the same name, or else add the column at the end."""
        by_name = {existing.name: existing for existing in self.columns} | {column.name: column}
        return replace(self, columns=tuple(by_name.values()))


def find_name(name: str, names: Iterable[str]) -> str | None:
    """Find a name among others: the exact match, or else the only one that differs just in letter case."""
    matches = [candidate for candidate in names if candidate.casefold() == name.casefold()]
    if name in matches:
        return name
    return matches[0] if len(matches) == 1 else None


def path_among(text: str, names: Sequence[str]) -> Path:
    """Parse a path, given the names of the columns.

    A column such as `a.b` or `price [EUR]` needs no quotes, unless the text is also a path into another column.
    """
    try:
        path = parse_path(text)
    except JobError:
        if find_name(text, names) is None:
            raise
        return (text,)
    if isinstance(path[0], str) and find_name(path[0], names) is None and find_name(text, names) is not None:
        return (text,)
    return path
