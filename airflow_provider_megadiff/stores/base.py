"""What a source is asked for when it is opened, and what it gives back."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import pyarrow as pa

from airflow_provider_megadiff.fs.listing import Listing
from airflow_provider_megadiff.runtime.skipped import merge_skipped
from airflow_provider_megadiff.runtime.splits import Split
from airflow_provider_megadiff.spec.files import TextSource
from airflow_provider_megadiff.spec.source import Window
from airflow_provider_megadiff.spec.summary import Skips
from airflow_provider_megadiff.values.row_windows import WindowRun
from airflow_provider_megadiff.values.schema import Column, Schema

SET_PATHS = b"megadiff.sets"
"""Field metadata on a batch: a JSON list of the paths inside that column at which this batch held a set."""


@dataclass(frozen=True)
class ScanRequest:
    """The part of a source that a job needs. A store may always give more, but never less.

    Attributes:
        columns: Picks the needed columns from the store's whole schema. Stores call `select` or `narrow` instead.
        window: Only the rows in this window are needed. Its field has the store's own name.
        keys: Only the rows with these keys are needed. They are given as canonical text, by column.
    """

    columns: Callable[[Schema], Collection[str]] | None = None
    window: Window | None = None
    keys: pa.Table | None = None

    def select(self, names: Iterable[str]) -> list[str]:
        """Given the names of all the store's columns, return those to read, in the same order."""
        return self.narrow(Schema(tuple(map(Column.untyped, names)))).names

    def narrow(self, schema: Schema) -> Schema:
        """Given the store's whole schema, return the part to read. Tagged columns stay, and at least one column."""
        if self.columns is None:
            return schema
        needed = {*self.columns(schema), *(path[0] for path in (*schema.primary_key, *schema.delta))}
        kept = tuple(each for each in schema.columns if each.name in needed or each.protected or each.encrypted)
        return replace(schema, columns=kept or schema.columns[:1])


FULL_SCAN = ScanRequest()


@dataclass(frozen=True)
class OpenSource:
    """An open source, under the store's own column names. It is valid until the store's context ends.

    Batches have the schema's Arrow types. Batches of documents may lack columns, which are then null; where
    `schema.discovered` is set they may also bring new ones, and the full schema is known only after the last.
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
    """For documents that have bytes and sets: makes a split mark them, as `values.marks` describes."""
    row_windows: Sequence[Sequence[WindowRun]] = ()
    """For a snapshot: the windows that the rows of each split were loaded in. Without them, all have `window`."""
    count: Callable[[], int] | None = None
    """Count exactly the rows that the splits would give, without reading them. It is not used with a window."""

    def with_listing(self, listing: Listing) -> Self:
        """Record which files the source reads, and what their listing left out."""
        return replace(self, skipped=merge_skipped([self.skipped, listing.skipped]), files=listing.real_paths)
