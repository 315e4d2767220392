"""Keep what Delta's types cannot say, such as which fields are encrypted, in the metadata of a table's columns."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import pyarrow as pa

from airflow_provider_megadiff.errors import DataError, JobError
from airflow_provider_megadiff.runtime.batches import Batches
from airflow_provider_megadiff.runtime.splits import WrappedSplit
from airflow_provider_megadiff.stores.base import OpenSource
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.json import canonical, documents
from airflow_provider_megadiff.values.paths import Path
from airflow_provider_megadiff.values.schema import Column, ColumnKind, Encryption
from airflow_provider_megadiff.values.stored_forms import dump_encryption, dump_paths, read_encryption, read_paths

FORMAT = 1
_KEY = "megadiff"
_PATH_LISTS = ("protected", "sets", "primary_key", "delta")


@dataclass(frozen=True)
class Tags:
    """The tags of one column.

    Attributes:
        is_json: Whether its strings are the JSON text of documents.
        encrypted: The fields in it that hold ciphertext.
        protected: The paths in it that must not be shown.
        sets: The paths in it of lists whose order has no meaning.
        primary_key: The whole key of the table, if this column is part of it.
        delta: All the deltas of the table, if this column holds one.
    """

    is_json: bool = False
    encrypted: tuple[Encryption, ...] = ()
    protected: tuple[Path, ...] = ()
    sets: tuple[Path, ...] = ()
    primary_key: tuple[Path, ...] = ()
    delta: tuple[Path, ...] = ()

    @classmethod
    def read(cls, field: Mapping[str, Any], label: str) -> Self:
        """Read the tags of a field in the JSON of a table's schema."""
        if _KEY not in field["metadata"]:
            return cls()
        place = f"{label}: the metadata {_KEY!r} of the column {field['name']!r}"
        try:
            tags = json.loads(field["metadata"][_KEY])
            if tags["format"] > FORMAT:
                raise DataError(f"{place} has format {tags['format']}. Upgrade airflow-provider-megadiff.")
            paths = (read_paths(tags.get(name, ())) for name in _PATH_LISTS)
            return cls(tags.get("json") is True, tuple(map(read_encryption, tags.get("encrypted", ()))), *paths)
        except (ValueError, LookupError, TypeError, RecursionError, JobError):
            raise DataError(f"{place} is damaged. Restore it from an earlier version of the table.") from None

    def write(self, field: Mapping[str, Any]) -> dict[str, Any]:
        """Return a field of a table's schema with these tags in place of its own."""
        tags = {"json": self.is_json, "encrypted": list(map(dump_encryption, self.encrypted))}
        tags |= {name: dump_paths(getattr(self, name)) for name in _PATH_LISTS}
        metadata = {name: value for name, value in field["metadata"].items() if name != _KEY}
        if given := {name: value for name, value in tags.items() if value}:
            metadata[_KEY] = json.dumps({"format": FORMAT, **given})
        return {**field, "metadata": metadata}

    def apply(self, column: Column) -> Column:
        """Tag a column as it is stored."""
        kind = ColumnKind.DOCUMENT if self.is_json and column.type == pa.string() else column.kind
        return replace(column, kind=kind, encrypted=self.encrypted, protected=self.protected, sets=self.sets)


def read_tags(fields: Sequence[Mapping[str, Any]], label: str) -> dict[str, Tags]:
    """Return the tags of the columns that have any, by name."""
    found = {field["name"]: Tags.read(field, label) for field in fields}
    return {name: tags for name, tags in found.items() if tags != Tags()}


def restore_tags(opened: OpenSource, tags: Mapping[str, Tags]) -> OpenSource:
    """Give an open table its tags, and read its JSON columns as documents."""
    names = set(opened.schema.names)

    def find_whole(lists: list[tuple[Path, ...]]) -> tuple[Path, ...]:
        """Choose the key or the deltas, unless one of their columns has been dropped or renamed since."""
        return next((paths for paths in lists if paths and all(path[0] in names for path in paths)), ())

    schema = replace(
        opened.schema,
        columns=tuple(tags.get(column.name, Tags()).apply(column) for column in opened.schema.columns),
        primary_key=find_whole([own.primary_key for own in tags.values()]),
        delta=find_whole([own.delta for own in tags.values()]),
    )
    if json_names := frozenset(column.name for column in schema.columns if column.kind is ColumnKind.DOCUMENT):
        opened = replace(opened, splits=[_DocumentSplit(split, json_names) for split in opened.splits])
    return replace(opened, schema=schema)


@dataclass(frozen=True)
class _DocumentSplit(WrappedSplit):
    """Makes JSON columns canonical, since other programs may have written some of their rows."""

    names: frozenset[str]

    def read(self) -> Batches:
        first = 0
        for batch in self.split.read():
            columns = dict(zip(batch.schema.names, batch.columns, strict=True))
            for name in self.names & columns.keys():
                texts = canonical.read_json(columns[name])
                if (invalid := arrays.present(columns[name]) & ~arrays.present(texts)).any():
                    place = self.location(first + int(invalid.argmax()))
                    raise DataError(f"{place}: the column {name!r} is tagged as JSON, but holds other text. Fix it.")
                columns[name] = documents.nulls_as_absent(texts)
            first += batch.num_rows
            yield pa.record_batch(columns)
