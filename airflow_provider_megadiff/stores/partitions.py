"""Read Hive-style partition columns, whose values are in the names of folders: `day=2024-05-01/`."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal, InvalidOperation
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.fs.listing import Listing
from airflow_provider_megadiff.fs.paths import FilePath
from airflow_provider_megadiff.spec.files import FileSource
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.json import canonical, documents
from airflow_provider_megadiff.values.json.from_arrow import column_texts
from airflow_provider_megadiff.values.schema import Column, ColumnKind

NULL_FOLDER = "__HIVE_DEFAULT_PARTITION__"
"""Stands for null in the name of a partition's folder."""
_TURN_OFF = "or set 'hive_partitioning: false' to ignore the folders' names."

Partition = Mapping[str, str]
"""The text in a file's folder names, by column."""


@dataclass(frozen=True)
class Partitioning:
    """The partition columns of a source. Sent to workers."""

    root: FilePath
    names: tuple[str, ...]

    @classmethod
    def find(cls, listing: Listing, source: FileSource, only: Collection[str] | None = None) -> "Partitioning":
        """Find the columns in the folders between a listing's root and its files. With `only`, keep just those."""
        root, files = listing.root, listing.files if source.hive_partitioning else []
        names = dict.fromkeys(name for file in files for name, _ in _parse_folders(root, file))
        return cls(root, tuple(name for name in names if only is None or name in only))

    def read(self, file: FilePath) -> Partition:
        """Return the text that each of a file's folders gives."""
        partition: dict[str, str] = {}
        for name, text in _parse_folders(self.root, file) if self.names else ():
            if name in self.names and partition.setdefault(name, text) != text:
                raise DataError(f"{file}: two of its folders give the column {name!r}. Rename one, {_TURN_OFF}")
        return partition

    def add_columns(self, cells: dict[str, pa.Array], partition: Partition, file: FilePath) -> dict[str, pa.Array]:
        """Add the folders' columns to a file's columns of text. One that the file holds too must agree."""
        rows, added = len(next(iter(cells.values()), ())), {}
        for name in self.names:
            if name not in cells:
                added[name] = fill_column(Column.untyped(name), partition.get(name), rows, file)
            elif name in partition:
                check_agreement(Column.untyped(name), cells[name], repeat_text(partition[name], rows), lambda _: file)
        return cells | added


def _parse_folders(root: FilePath, file: FilePath) -> list[tuple[str, str]]:
    folders = (folder.partition("=") for folder in file.path.removeprefix(root.path).split("/")[:-1])
    return [(unquote(name), unquote(text)) for name, equals, text in folders if name and equals]


def repeat_text(text: str | None, rows: int) -> pa.Array:
    """Return a folder's text once for each row. None stands for a file that has no such folder."""
    return pa.repeat(pa.scalar(text, pa.string()), rows)


def folder_values(texts: pa.Array) -> pa.Array:
    """Turn the texts of folders into untyped values, with null for Hive's default partition."""
    return arrays.keep(texts, ~arrays.to_flags(pc.equal(texts, NULL_FOLDER)))


def fill_column(column: Column, text: str | None, rows: int, file: FilePath) -> pa.Array:
    """Build a column that a file lacks from its folder's text, or from nulls if it has no such folder."""
    if text is None or text == NULL_FOLDER:
        return pa.nulls(rows, column.type)
    value = repeat_text(text, 1)
    try:
        value = canonical.quote(value) if column.kind is ColumnKind.DOCUMENT else value.cast(column.type)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise DataError(
            f"{file}: the column {column.name!r} is {column.type} in another file, but this file's folder gives it a "
            f"value that is not. Rename the folder, {_TURN_OFF}"
        ) from None
    return pa.repeat(value[0], rows)


def check_agreement(column: Column, values: pa.Array, texts: pa.Array, location: Callable[[int], object]) -> None:
    """Refuse a row whose own value is not that of its folder, since reading either would lose the other.

    Args:
        column: The column as the file holds it.
        values: The file's values.
        texts: For each row, its folder's text, or null if there is nothing to check.
        location: Describes where a row is, given its number.
    """
    stored = values if column.holds_text else _to_text(column, values)
    rows = np.flatnonzero(arrays.present(texts) & ~arrays.to_flags(pc.equal(stored, texts)))
    if not len(rows):
        return
    pairs = pa.table({"stored": stored.take(rows), "folder": texts.take(rows), "row": rows})
    distinct = pairs.group_by(["stored", "folder"], use_threads=False).aggregate([("row", "min")])
    for pair in distinct.sort_by("row_min").to_pylist():
        if not _is_same_value(pair["stored"], pair["folder"]):
            raise DataError(
                f"{location(pair['row_min'])}: the column {column.name!r} does not match the value in the name of "
                f"the file's folder. Move the file, {_TURN_OFF}"
            )


def _to_text(column: Column, values: pa.Array) -> pa.Array:
    return canonical.content(documents.nulls_as_absent(column_texts(column, values)))


def _is_same_value(stored: str | None, folder: str) -> bool:
    """Compare by value, not by text, since a writer may name a folder `month=05` for the number 5."""
    if not stored or folder in ("", NULL_FOLDER):
        return not stored and folder in ("", NULL_FOLDER)
    with suppress(InvalidOperation):
        return Decimal(stored) == Decimal(folder)
    with suppress(ValueError):
        first, second = (
            time.replace(tzinfo=time.tzinfo or UTC) for time in map(datetime.fromisoformat, (stored, folder))
        )
        return first == second
    return stored.lower() == folder.lower() and stored.lower() in ("true", "false")
