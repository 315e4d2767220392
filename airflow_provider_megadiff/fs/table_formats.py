"""Recognise the folders of table formats, whose data files must never be read as plain files.

Only a table's log says which files are live. The others hold rows that were deleted, replaced or never committed.
"""

import os
import posixpath
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.fs.paths import FilePath
from airflow_provider_megadiff.runtime.concurrency import map_at_once


@dataclass(frozen=True)
class TableFormat:
    """A table format, and the folder that marks the root of one of its tables."""

    description: str
    log_folder: str
    log_file: re.Pattern[str] | None = None
    """A file that the folder must hold, where the folder's name is an everyday word."""
    advice: str = "Read it with a 'spark_sql' source, or export its rows to another folder."


DELTA = TableFormat("a Delta table", "_delta_log", advice='Read its root with {"type": "delta", "path": "..."}.')
_METADATA_FILE = re.compile(r"(?:v(\d+)|(\d+)-[-0-9a-f]+)(?:\.gz)?\.metadata\.json(?:\.gz)?")
ICEBERG = TableFormat(
    "an Iceberg table",
    "metadata",
    re.compile(rf"{_METADATA_FILE.pattern}|version-hint\.text"),
    'Read it with {"type": "iceberg", "conn_id": "...", "table": "..."}, or give that type a metadata file as "path".',
)
_FORMATS = (
    DELTA,
    ICEBERG,
    TableFormat("a Hudi table", ".hoodie"),
    TableFormat("a Paimon table", "snapshot", re.compile(r"snapshot-\d+")),
    TableFormat("the output of a Spark stream (it has _spark_metadata)", "_spark_metadata"),
)


def is_iceberg_log(folder: FilePath) -> bool:
    """Tell whether a path is the folder of an Iceberg table's metadata files."""
    return folder.name == ICEBERG.log_folder and any(_METADATA_FILE.fullmatch(file.name) for file in folder.list())


def find_newest_metadata(folder: FilePath) -> FilePath:
    """Return the Iceberg metadata file with the highest version.

    Raises:
        JobError: Two have one version. So a commit failed or the table was made again, and only its catalog can tell.
    """
    files = [
        (int(found[1] or found[2]), file) for file in folder.list() if (found := _METADATA_FILE.fullmatch(file.name))
    ]
    if len(dict(files)) < len(files):
        raise JobError(
            f"{folder} has two metadata files of one version. Only the catalog knows which counts. {ICEBERG.advice}"
        )
    return dict(files)[max(dict(files))]


@dataclass(frozen=True)
class Table:
    """A table that was found."""

    format: TableFormat
    root: FilePath

    def refusal(self) -> JobError:
        """Build the error for a source that would read this table's files."""
        return JobError(
            f"{self.root} is {self.format.description}, whose files also hold rows that were deleted, replaced or "
            f"never committed. {self.format.advice}"
        )


def find_table_at(folder: FilePath, subfolders: Iterable[str]) -> Table | None:
    """Return the table whose root is this folder, given the names of the folders that it holds."""
    names = set(subfolders)
    tables = (Table(table_format, folder) for table_format in _FORMATS if table_format.log_folder in names)
    return next(filter(_has_log, tables), None)


def find_table_around(start: FilePath) -> Table | None:
    """Return the innermost table whose root lies above this file or folder."""
    candidates = [Table(table_format, folder) for folder in _list_parents(start) for table_format in _FORMATS]
    if start.is_local or not start.fs.async_impl:
        return next(filter(_has_log, candidates), None)
    found = map_at_once(_has_log, candidates)
    return candidates[found.index(True)] if any(found) else None


def _list_parents(start: FilePath) -> list[FilePath]:
    if "://" in start.path:  # a web server has no folders, and may answer to any name
        return []
    path = os.path.realpath(start.path) if start.is_local else start.path.rstrip("/")
    parents = []
    while (parent := posixpath.dirname(path)) not in (path, ""):
        path = parent
        parents.append(FilePath(start.fs, path, path if start.is_local else start.fs.unstrip_protocol(path)))
    return parents


def _has_log(table: Table) -> bool:
    log, pattern = table.root / table.format.log_folder, table.format.log_file
    with suppress(JobError):  # the credentials may not give access to parent folders
        if log.is_folder():
            return pattern is None or any(pattern.fullmatch(file.name) for file in log.list())
    return False
