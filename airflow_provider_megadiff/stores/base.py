"""What every store gives an engine."""

from collections.abc import Callable, Sequence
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
from airflow_provider_megadiff.values.schema import Schema

SET_PATHS = b"megadiff.sets"
"""Field metadata on a batch: a JSON list of the paths inside that column at which this batch held a set."""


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

    def with_listing(self, listing: Listing) -> Self:
        """Record which files the source reads, and what their listing left out."""
        return replace(self, skipped=merge_skipped([self.skipped, listing.skipped]), files=listing.real_paths)
