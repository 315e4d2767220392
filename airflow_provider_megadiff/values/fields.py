"""A reference to one field of a row: a column, and a path inside it."""

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Self

import pyarrow as pa

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.json import documents
from airflow_provider_megadiff.values.json.from_arrow import column_texts
from airflow_provider_megadiff.values.paths import Path, Wildcard, format_path, overlap
from airflow_provider_megadiff.values.schema import Column, ColumnKind, Schema
from airflow_provider_megadiff.values.type_names import format_type
from airflow_provider_megadiff.values.types import types_at

AROUND_ENCRYPTION = "Put this step before 'encrypt', or after 'decrypt'."
"""The cure for a step that needs the value of an encrypted field."""


def field_name(path: Path) -> str:
    """Name a field for a message. A whole column goes by its bare name."""
    return str(path[0]) if len(path) == 1 else format_path(path)


def has_wildcard(path: Path) -> bool:
    """Tell whether a path can lead to several values in one row."""
    return any(isinstance(segment, Wildcard) for segment in path)


def refuse_wildcard(text: str, path: Path) -> None:
    """Raise a `JobError` unless the path, which the user wrote as `text`, leads to at most one value in each row."""
    if has_wildcard(path):
        raise JobError(f"The path {text!r} must lead to one value in each row. Write an index or a name for '*'.")


@dataclass(frozen=True)
class FieldRef:
    """A column and a path inside its values. The empty path is the whole value."""

    column: Column
    inner: Path = ()

    @classmethod
    def parse(cls, schema: Schema, text: str) -> Self:
        """Resolve a user's path that must lead to at most one readable value in each row."""
        field = cls(*schema.locate(text))
        refuse_wildcard(text, field.inner)
        field.check_reachable()
        return field

    @classmethod
    def at(cls, schema: Schema, path: Path) -> Self:
        """Refer to a path that is known to be valid, such as that of a tag."""
        return cls(schema[str(path[0])], path[1:])

    @property
    def path(self) -> Path:
        """The whole path, starting with the column's name."""
        return (self.column.name, *self.inner)

    @property
    def name(self) -> str:
        """The field's name in messages."""
        return field_name(self.path)

    @property
    def is_encrypted(self) -> bool:
        """Whether the value is ciphertext, holds some, or lies inside some."""
        return any(overlap(tag.path, self.inner) for tag in self.column.encrypted)

    @property
    def search(self) -> "PathSearch":
        """The search for the inner path, whose counts stay apart from those of other columns."""
        return PathSearch(self.inner, self.column.name)

    def check_reachable(self) -> None:
        """Raise a `JobError` if the path lies inside ciphertext, or if the column's type does not have it."""
        column, inner = self.column, self.inner
        if any(len(tag.path) < len(inner) and overlap(tag.path, inner) for tag in column.encrypted):
            raise JobError(f"{self.name!r} lies inside an encrypted value. {AROUND_ENCRYPTION}")
        if column.kind is not ColumnKind.DOCUMENT and not types_at(column.type, inner):
            is_text = column.type == pa.string()
            cure = "If it holds JSON, cast it to json first." if is_text else f"Its type is {format_type(column.type)}."
            raise JobError(f"The column {column.name!r} has no path {self.name!r}. {cure}")

    def read_column(self, batch: pa.RecordBatch) -> pa.Array:
        """Return the canonical text of the whole column."""
        return column_texts(self.column, batch.column(self.column.name))

    def read(self, batch: pa.RecordBatch) -> pa.Array:
        """Return the canonical text of the field in each row. Null and absent are both null."""
        return documents.nulls_as_absent(documents.pick(self.read_column(batch), self.inner))


@dataclass(frozen=True)
class PathSearch:
    """Answers "does any row have this path?" for documents, where only the rows can show that a name has a typo.

    Count each batch with `count`, add up the counts, and then ask `is_found` or `find_missing`. Sent to workers.

    Attributes:
        path: The path inside the documents. It may have wildcards.
        owner: Keeps the counts apart from those of other searches for the same path.
    """

    path: Path
    owner: Hashable = None

    def count(self, texts: pa.Array) -> Counter[Hashable]:
        """Count, at each depth of the path, the members that were searched and those that matched."""
        counts: Counter[Hashable] = Counter()
        for depth, segment in enumerate(self.path):
            container = documents.container_of(segment)
            members = documents.split(arrays.select(texts, documents.json_types(texts) == container), container)
            texts = members.values.filter(members.at(segment))
            counts[self, "searched", depth] = len(members.values)
            counts[self, "found", depth] = len(texts)
        return counts

    def is_found(self, counts: Mapping[Hashable, int]) -> bool:
        """Tell whether some value has the whole path. An explicit null counts."""
        return bool(counts.get((self, "found", len(self.path) - 1)))

    def find_missing(self, counts: Mapping[Hashable, int]) -> int | None:
        """Return the depth at which there were members, but never the one that the path names."""
        for depth in range(len(self.path)):
            if counts.get((self, "searched", depth)) and not counts.get((self, "found", depth)):
                return depth
        return None
