"""The paths that pair rows, and the refusal of those that cannot."""

from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa

from airflow_provider_megadiff.diff.planning.names import Names
from airflow_provider_megadiff.diff.planning.side import Contents
from airflow_provider_megadiff.errors import JobError, suggest
from airflow_provider_megadiff.spec.compare import CompareJob
from airflow_provider_megadiff.spec.summary import Side
from airflow_provider_megadiff.values.paths import Path, Wildcard, format_path
from airflow_provider_megadiff.values.schema import Column
from airflow_provider_megadiff.values.types import types_at, walk


@dataclass(frozen=True)
class Key:
    """A column, or one value inside it."""

    column: str
    inner: Path
    tagged: bool
    """The job names no key, so this one is from a side's primary key."""

    def __str__(self) -> str:
        return format_path((self.column, *self.inner))

    def missing(self, side: Contents, column: Column | None) -> JobError:
        """`column` is the side's own, if it has one that merely lacks the inner path."""
        if column is None:
            cure = suggest(self.column, side.found_names)
        elif pa.types.is_struct(column.type):
            fields = (path for path, _ in walk(column.type) if path and all(isinstance(step, str) for step in path))
            cure = suggest(str(self), (format_path((self.column, *path)) for path in fields))
        else:
            cure = f"No row has that path inside {column.name!r}. Mend it, or read JSON text with 'as: json'."
        origin = " It is the tagged primary key: pair it with 'rename', or give the job 'keys'." * self.tagged
        return JobError(f"{side.label} has no key {str(self)!r}. {cure}{origin}")


def keys_of(job: CompareJob, sides: Mapping[Side, Contents], names: Names) -> list[Key]:
    """Refuses a key that a side with rows is known to lack."""
    if job.keys is None:
        tagged = sides["left"].schema.primary_key or sides["right"].schema.primary_key
        paths: list[Path] = [(names.find(str(first)), *inner) for first, *inner in tagged]
    else:
        paths = [names.locate(text) for text in job.keys]
    keys = [_key(path, tagged=job.keys is None) for path in dict.fromkeys(paths)]
    for side, contents in sides.items():
        for key in [] if contents.empty else keys:
            column = names.column(side, key.column)
            if contents.lacks(column):
                raise key.missing(contents, None)
            if column and column.type != pa.string() and not types_at(column.type, key.inner):
                raise key.missing(contents, column)
    return keys


def _key(path: Path, *, tagged: bool) -> Key:
    if not isinstance(path[0], str) or any(isinstance(step, Wildcard) for step in path):
        raise JobError(f"The key {format_path(path)!r} must lead to one value of a row, with no wildcard.")
    return Key(path[0], path[1:], tagged)
