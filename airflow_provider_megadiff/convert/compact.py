"""Choosing the latest version of each key."""

from collections.abc import Generator, Iterable, Mapping
from itertools import pairwise
from operator import itemgetter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.convert.compact_versions import KEY, ORDER, POSITION, ROW, WINDOW, Forms, Versions
from airflow_provider_megadiff.spec.errors import DataError, JobError
from airflow_provider_megadiff.stores.base import BATCH_BYTES, Batches, Split, regrouped
from airflow_provider_megadiff.stores.scratch import Part
from airflow_provider_megadiff.stores.view import View
from airflow_provider_megadiff.values import documents
from airflow_provider_megadiff.values.arrays import Indices, Mask
from airflow_provider_megadiff.values.bad_rows import BadRows
from airflow_provider_megadiff.values.render import column_texts
from airflow_provider_megadiff.values.schema import Schema


def candidates(view: View, versions: Versions, split: Split) -> Generator[pa.RecordBatch, None, tuple[int, Forms]]:
    """Yield the latest versions within each batch, so that a hot key sends on one row a batch.

    Returns:
        The number of rows read, and what their deltas hold.
    """
    count = 0
    forms: Forms = set()
    for batch, rows in view.read(split):
        count += batch.num_rows
        try:
            found = versions.of(batch, forms)
        except BadRows as bad:
            raise DataError(f"{split.place(int(rows[bad.rows][0]))}: {bad}") from None
        yield from _latest({versions.position: versions.own_schema}, [found])
    return count, forms


def placeholders(view: View, versions: Versions, split: Split) -> Generator[pa.RecordBatch, None, tuple[int, Forms]]:
    """Yield the keys of the dataset that the job replaces. One that no version beats would be deleted."""
    for batch, _ in view.read(split):
        try:
            yield versions.placeholders(view.schema, batch)
        except BadRows:
            raise refuse_to_delete(versions.label, "rows whose primary key is null") from None
    return 0, set()


def refuse_to_delete(label: str, what: str) -> JobError:
    """Build the error for a compaction that would delete rows from its sink."""
    return JobError(
        f"{label} holds {what}, which this job would delete. Nothing was changed. To add to it, list it as the first "
        "source, without a 'window'. To replace it, set 'replace: true' on the sink, or pass --replace."
    )


def latest_versions(inputs: Mapping[int, Schema], part: Part) -> Batches:
    """Return the one version that is kept for each key of the part.

    Args:
        inputs: By position, each input's own columns in the types of the output.
        part: The candidates for some of the keys.
    """
    batches = (batch for read in part.inputs for batch in read())
    if part.fits:
        return _latest(inputs, list(batches))
    kept: list[pa.RecordBatch] = []
    for batch in regrouped(batches):  # mostly one key, so little is left each time
        kept = list(regrouped(_latest(inputs, [*kept, batch])))
    return iter(kept)


def group_by_window(versions: Iterable[pa.RecordBatch]) -> list[tuple[int, pa.RecordBatch]]:
    """Return the rows of the versions in batches of one window each, with its rank, from the oldest window."""
    pieces = []
    for batch in versions:
        ranks, rows = batch[ORDER].field(WINDOW).to_numpy(), pa.RecordBatch.from_struct_array(batch[ROW])
        if (ranks[1:] < ranks[:-1]).any():
            order = np.argsort(ranks, kind="stable")
            ranks, rows = ranks[order], rows.take(order)
        starts = np.flatnonzero(np.diff(ranks, prepend=-1)).tolist()
        pieces += [(int(ranks[start]), rows[start:end]) for start, end in pairwise([*starts, len(rows)])]
    return sorted(pieces, key=itemgetter(0))


def _latest(inputs: Mapping[int, Schema], batches: list[pa.RecordBatch]) -> Batches:
    if not any(map(len, batches)):
        return
    table = pa.Table.from_batches(batches)
    keys = table[KEY].combine_chunks().dictionary_encode()
    groups, count = keys.indices.to_numpy(), len(keys.dictionary)
    if count == len(groups):
        yield from batches
        return
    alive = np.ones(len(groups), np.bool_)
    is_row = table[ROW].is_valid().to_numpy()
    for numbers in (is_row.astype(np.int8), *(field.to_numpy() for field in table[ORDER].flatten())):
        _keep_greatest(alive, groups, numbers)
    tied = alive & is_row & (np.bincount(groups[alive], minlength=count) > 1)[groups]
    # Rows that still tie come from one input. Only its own columns count, whichever others the job reads.
    positions = pc.struct_field(table[ORDER], POSITION).to_numpy()
    for position in np.unique(positions[tied]):
        own = tied & (positions == position)
        alive[own] = _greatest_rows(inputs[position], table[ROW].filter(own).combine_chunks(), groups[own])
    start = 0
    for batch in batches:
        yield batch.filter(alive[start : start + len(batch)])
        start += len(batch)


def _keep_greatest(alive: Mask, groups: Indices, numbers: Indices) -> None:
    """Of the rows that are still alive, leave those that have their group's greatest number."""
    least = numbers.min()
    if least == numbers.max():
        return
    greatest = np.full(groups.max() + 1, least)
    np.maximum.at(greatest, groups[alive], numbers[alive])
    alive &= numbers == greatest[groups]


def _greatest_rows(schema: Schema, rows: pa.StructArray, groups: Indices) -> Mask:
    """One row of each group: that with the greatest canonical text. The texts are made a few groups at a time."""
    order = np.argsort(groups, kind="stable")
    ordered = groups[order]
    step = max(1, len(rows) * BATCH_BYTES // max(rows.nbytes, 1))
    chosen = np.zeros(len(rows), np.bool_)
    for some in np.split(order, np.unique(np.searchsorted(ordered, ordered[::step]))[1:]):
        texts = _row_texts(schema, rows.take(some))
        best_first = some[pc.array_sort_indices(texts, order="descending").to_numpy()]
        chosen[best_first[np.unique(groups[best_first], return_index=True)[1]]] = True
    return chosen


def _row_texts(schema: Schema, rows: pa.StructArray) -> pa.Array:
    fields = {column.name: column_texts(column, rows.field(column.name)).fill_null("null") for column in schema.columns}
    return documents.objects(fields, len(rows))
