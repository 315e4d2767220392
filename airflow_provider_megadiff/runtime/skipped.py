"""The record of the files and rows that a source leaves out.

A source that leaves something out while it plans says so in `OpenSource.skipped`. A split or a view that leaves rows
out while it reads calls `note_skipped`.
"""

from collections.abc import Iterable, Mapping
from contextvars import Context, ContextVar, copy_context

from airflow_provider_megadiff.spec.summary import Skipped, Skips

MAX_NAMES = 20

_NOTED: ContextVar[Skips] = ContextVar("skipped")


def list_skipped(cause: str, names: Iterable[str]) -> Skips:
    """Build the record of files or folders that were left out for one cause. It is empty if there are no names."""
    ordered = sorted(names)
    return {cause: Skipped(files=len(ordered), names=ordered[:MAX_NAMES])} if ordered else {}


def merge_skipped(records: Iterable[Mapping[str, Skipped]]) -> Skips:
    """Add up the records of separate splits or sources, cause by cause."""
    total: Skips = {}
    for record in records:
        for cause, more in record.items():
            known = total.get(cause, Skipped())
            names = sorted({*known.names, *more.names})[:MAX_NAMES]
            total[cause] = Skipped(files=known.files + more.files, rows=known.rows + more.rows, names=names)
    return dict(sorted(total.items()))


def note_skipped(cause: str, rows: int) -> None:
    """Count rows that the split being read leaves out. Call it on the thread that yields the split's batches."""
    if rows and (noted := _NOTED.get(None)) is not None:
        noted.update(merge_skipped([noted, {cause: Skipped(rows=rows)}]))


def collect_skipped() -> tuple[Context, Skips]:
    """Make a context to read one split in, and the record that `note_skipped` fills while it runs."""
    noted: Skips = {}
    context = copy_context()
    context.run(_NOTED.set, noted)
    return context, noted
