"""What a source is asked for when it is opened, and what it gives back."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import pyarrow as pa

from airflow_provider_megadiff.fs.listing import Listing
from airflow_provider_megadiff.fs.paths import FilePath
from airflow_provider_megadiff.runtime.skipped import merge_skipped
from airflow_provider_megadiff.runtime.splits import Split
from airflow_provider_megadiff.spec.files import TextSource
from airflow_provider_megadiff.spec.source import Window
from airflow_provider_megadiff.spec.summary import DialectUse, Origin, Skips
from airflow_provider_megadiff.stores.digest import Digester
from airflow_provider_megadiff.values.row_windows import WindowRun
from airflow_provider_megadiff.values.schema import ColumnKind, Schema
from airflow_provider_megadiff.values.tables import schema_of


@dataclass(frozen=True)
class ScanRequest:
    """The part of a source that a job needs. A store may always give more, but never less.

    The request only lets batches leave columns out. The schema of the open source still has every column.

    Attributes:
        columns: The columns that are needed, in any letter case. None means all. Some may not exist.
        ignored: The exact names of columns that are not needed.
        window: Only the rows in this window are needed. Its field has the store's own name.
        temp_folder: Where the store may keep temporary files. None means the system's folder.
        digest: The job wants the open source's `digester`.
        listing: The source's files, if they were already listed in order to detect their format.
    """

    columns: frozenset[str] | None = None
    ignored: frozenset[str] = frozenset()
    window: Window | None = None
    temp_folder: Path | None = None
    digest: bool = False
    listing: Listing | None = field(default=None, compare=False, repr=False)

    @cached_property
    def _folded_columns(self) -> set[str]:
        return {name.casefold() for name in self.columns or ()}

    def needs(self, name: str) -> bool:
        """Tell whether the job asks for the column of this name."""
        return name not in self.ignored and (self.columns is None or name.casefold() in self._folded_columns)

    def including(self, names: Collection[str]) -> Self:
        """Return a request that asks for these columns too."""
        columns = None if self.columns is None else self.columns.union(names)
        return replace(self, columns=columns, ignored=self.ignored.difference(names))

    def select(self, schema: pa.Schema) -> list[str]:
        """Given the store's whole Arrow schema, name the columns to read, in the same order. There is at least one."""
        return self.narrow(schema_of(schema, "The source")).names

    def narrow(self, schema: Schema) -> Schema:
        """Given the store's whole schema, return the columns to read, in the same order. There is at least one.

        Tagged columns are always read. So are documents, if the job may ask whether any row has them: it does so
        for every column unless it lists its own, and to suggest another name for one that does not exist.
        """
        tags = {path[0] for path in (*schema.primary_key, *schema.delta)}
        all_exist = self.columns is not None and self._folded_columns <= {name.casefold() for name in schema.names}
        kept = tuple(
            column
            for column in schema.columns
            if self.needs(column.name)
            or column.name in tags
            or column.holds_secrets
            or (column.kind is ColumnKind.DOCUMENT and not all_exist)
        )
        return replace(schema, columns=kept or schema.columns[:1])


FULL_SCAN = ScanRequest()


@dataclass(frozen=True)
class OpenSource:
    """An open source, under the store's own column names. It is valid until the store's context ends.

    Batches have the schema's Arrow types, and may lack the columns that the scan request leaves out. Batches of
    documents may lack any column, which is then null. Where `schema.discovered` is set they may also bring new ones,
    and the full schema is known only after the last. The built-in stores pack sparse documents, as `values.sparse`
    describes.
    """

    label: str
    """What to call the source in messages and reports. Holds no secret."""
    schema: Schema
    splits: Sequence[Split]
    rows: int | None = None
    """The number of rows, if it is known beforehand. Only progress bars use it."""
    window: Window | None = None
    """The window that a dataset holds."""
    text: TextSource | None = None
    """For lines of text: how the other side of a comparison is flattened."""
    fetch: Callable[[pa.Table], Sequence[Split]] | None = None
    """For live tables: read again at least the rows that have these keys, given as canonical text by column."""
    skipped: Skips = field(default_factory=dict)
    """What the source is known to leave out before any row is read."""
    files: frozenset[str] = frozenset()
    """For files: where each really is, whichever path or link led to it."""
    with_marks: Callable[[Split], Split] | None = None
    """For documents that have bytes and sets: makes a split mark them, as `values.json.marks` describes."""
    row_windows: Sequence[Sequence[WindowRun]] = ()
    """For a snapshot: the windows that the rows of each split were loaded in. Without them, all have `window`."""
    detected: dict[str, str | int] = field(default_factory=dict)
    """What the store guessed about how to read the source, such as a CSV separator. Holds no data value."""
    assumes_header: bool = False
    """The names come from a first line that the job did not declare to be a header, so they may be data."""
    count: Callable[[], int] | None = None
    """Count exactly the rows that the splits would give, without reading them. It is not used with a window."""
    digester: Digester | None = None
    """Digests the rows where they are stored, if the scan request asked for that."""
    dialect: DialectUse | None = None
    """For SQL sources: how the values are read, for the summary."""
    origin: Origin = field(default_factory=Origin)
    """The server, the files or the version that is read, for the summary. Holds no secret."""

    def with_listing(self, listing: Listing) -> Self:
        """Record which files the source reads, and what their listing left out."""
        skipped = merge_skipped([self.skipped, listing.skipped])
        return replace(self, skipped=skipped, files=listing.real_paths, origin=describe_files(listing.files))


def describe_files(files: Collection[FilePath]) -> Origin:
    """Count files, and add up their sizes if a listing gave them all."""
    sizes = [file.size for file in files if file.size is not None]
    return Origin(files=len(files), bytes=sum(sizes) if len(sizes) == len(files) else None)
