"""Choose the latest version of each key, by integers that say how recent each row is."""

from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from operator import itemgetter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.errors import DataError, JobError
from airflow_provider_megadiff.pipeline.channels import WINDOW_COLUMN
from airflow_provider_megadiff.pipeline.steps.tag import require_tagged_values
from airflow_provider_megadiff.pipeline.stream import RowStream
from airflow_provider_megadiff.runtime.batches import BATCH_BYTES, Batches, coalesce
from airflow_provider_megadiff.runtime.partitioning import Partition
from airflow_provider_megadiff.runtime.splits import Split
from airflow_provider_megadiff.values import deltas
from airflow_provider_megadiff.values.arrays import Flags, Indices
from airflow_provider_megadiff.values.bad_rows import BadRows, reject_rows
from airflow_provider_megadiff.values.fields import FieldRef
from airflow_provider_megadiff.values.json import documents
from airflow_provider_megadiff.values.json.from_arrow import column_texts
from airflow_provider_megadiff.values.nested import empty_batch
from airflow_provider_megadiff.values.paths import Path, format_path
from airflow_provider_megadiff.values.schema import Column, ColumnKind, Schema
from airflow_provider_megadiff.values.sparse import (
    PACKED,
    has_packed,
    is_packed,
    pack_fields,
    read_columns,
    read_packed,
)
from airflow_provider_megadiff.values.time.iso import storage_type
from airflow_provider_megadiff.values.union import column_or_nulls, conform

KEY = "key"
ORDER = "order"
"""A struct of integers. Of two versions, the later has the greater in the first field where they differ."""
ROW = "row"
"""The row itself. It is null in a placeholder, which stands for a key of the dataset that the job replaces."""

WINDOW = "window"
"""The field of `ORDER` that ranks the row's window among all the windows of the job, from the oldest."""
POSITION = "position"
"""The field of `ORDER` that gives the position of the row's input in the list of sources."""

_PACKED_ROWS = 512

Forms = set[tuple[str, str]]
"""Each delta field that is held as text, with what was seen in it: "numbers" or "times"."""


@dataclass(frozen=True)
class Versions:
    """Turns the batches of one input into batches of `KEY`, `ORDER` and `ROW`. Sent to workers."""

    schema: Schema
    """That of all the inputs together."""
    label: str
    own_names: Sequence[str]
    position: int
    window: int
    """The rank of the input's window, for rows that have none of their own."""
    native_key: bool
    """Whether `KEY` is the key column itself, which is faster than its canonical text."""
    packed: tuple[str, ...] = ()
    """The rare document columns, which `ROW` holds packed. `unpack` gives the rows in `schema` again."""

    @cached_property
    def own_schema(self) -> Schema:
        """The columns that this input has, in the types of all the inputs together."""
        names = set(self.own_names)
        return Schema(tuple(column for column in self.schema.columns if column.name in names))

    def widen(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Bring a batch of this input into the schema of all the inputs, with the rare columns packed."""
        widened = conform(batch, self._unpacked_columns, self.label)
        return widened.append_column(PACKED, pack_fields(batch, self.packed)) if self.packed else widened

    @cached_property
    def _unpacked_columns(self) -> list[Column]:
        packed = set(self.packed)
        return [column for column in self.schema.columns if column.name not in packed]

    def read(self, stream: RowStream, split: Split) -> Iterator[tuple[pa.RecordBatch, Indices]]:
        """Read a split of this input for `widen` or `of`."""
        return stream.read_packed(split, set(self.packed))

    def of(self, batch: pa.RecordBatch, forms: Forms) -> pa.RecordBatch:
        """Return the rows as versions, and add to `forms` what their deltas hold."""
        windows = column_or_nulls(batch, WINDOW_COLUMN.name, WINDOW_COLUMN.type).fill_null(self.window)
        batch = self.widen(batch)
        key = self._key(self.schema, batch)
        numbers = [each for path in self.schema.delta for each in self._delta(batch, path, forms)]
        order = {f"delta {index}": each for index, each in enumerate(numbers)}
        order[WINDOW] = windows
        order[POSITION] = pa.repeat(pa.scalar(self.position, pa.int32()), len(batch))
        return pa.record_batch(
            {KEY: key, ORDER: pa.record_batch(order).to_struct_array(), ROW: batch.to_struct_array()}
        )

    def placeholders(self, schema: Schema, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Return the keys of a batch in any schema as versions without a row, which lose to every real version."""
        shape = self.of(empty_batch(self.schema.arrow), set()).schema
        order = {field.name: pa.repeat(pa.scalar(0, field.type), len(batch)) for field in shape.field(ORDER).type}
        rows = pa.nulls(len(batch), shape.field(ROW).type)
        return pa.record_batch([self._key(schema, batch), pa.record_batch(order).to_struct_array(), rows], shape)

    def _key(self, schema: Schema, batch: pa.RecordBatch) -> pa.Array:
        """Return values that are equal exactly where the keys' canonical texts are."""
        paths = self.schema.primary_key
        if self.native_key:
            return _require(batch.column(paths[0][0]), paths[0], "primary key")
        texts = [_require(FieldRef.at(schema, path).read(batch), path, "primary key") for path in paths]
        return pc.binary_join_element_wise(*texts, ",")

    def _delta(self, batch: pa.RecordBatch, path: Path, forms: Forms) -> list[pa.Array]:
        column = self.schema[str(path[0])]
        if len(path) == 1 and column.kind is ColumnKind.TYPED and deltas.is_ordered_type(column.type):
            values = _require(batch.column(column.name), path, "delta")
            return [values if pa.types.is_integer(values.type) else values.view(storage_type(values.type))]
        found = deltas.read_deltas(_require(FieldRef.at(self.schema, path).read(batch), path, "delta"))
        field = format_path(path)
        reject_rows(found.invalid, field, f"the delta {deltas.NOT_A_DELTA}")
        forms.update((field, form) for form, rows in (("numbers", found.numbers), ("times", found.times)) if rows.any())
        return found.order


def has_native_key(primary_key: Sequence[Path], schemas: Sequence[Schema]) -> bool:
    """Tell whether the key is one whole column of integers or text, of the same type and kind in all the schemas."""
    [name, *inner], *others = primary_key
    if inner or others:
        return False
    first, *rest = [schema[str(name)] for schema in schemas]
    is_alike = all((column.name, column.type, column.kind) == (first.name, first.type, first.kind) for column in rest)
    return is_alike and bool(pa.types.is_integer(first.type) or first.type == pa.string())


def check_forms(forms: Forms) -> None:
    """Refuse a delta that is a number in some rows and a time in others."""
    for field in sorted({field for field, _ in forms}):
        deltas.check_unmixed(field, has_numbers=(field, "numbers") in forms, has_times=(field, "times") in forms)


def _require(values: pa.Array, path: Path, role: str) -> pa.Array:
    return require_tagged_values(values, format_path(path), role)


def candidates(
    stream: RowStream, versions: Versions, split: Split
) -> Generator[pa.RecordBatch, None, tuple[int, Forms]]:
    """Yield the latest versions within each batch, so that a hot key sends on one row a batch.

    Returns:
        The number of rows read, and what their deltas hold.
    """
    count = 0
    forms: Forms = set()
    for batch, rows in versions.read(stream, split):
        count += batch.num_rows
        try:
            found = versions.of(batch, forms)
        except BadRows as bad:
            raise DataError(f"{split.location(int(rows[bad.rows][0]))}: {bad}") from None
        yield from _latest({versions.position: versions.own_schema}, [found])
    return count, forms


def placeholders(
    stream: RowStream, versions: Versions, split: Split
) -> Generator[pa.RecordBatch, None, tuple[int, Forms]]:
    """Yield the keys of the dataset that the job replaces. One that no version beats would be deleted."""
    for batch, _ in stream.read(split):
        try:
            yield versions.placeholders(stream.schema, batch)
        except BadRows:
            raise refuse_to_delete(versions.label, "rows whose primary key is null") from None
    return 0, set()


def refuse_to_delete(label: str, what: str) -> JobError:
    """Build the error for a compaction that would delete rows from its sink."""
    return JobError(
        f"{label} holds {what}, which this job would delete. Nothing was changed. To add to it, list it as the first "
        "source, without a 'window'. To replace it, set 'replace: true' on the sink, or pass --replace."
    )


def latest_versions(inputs: Mapping[int, Schema], part: Partition) -> Batches:
    """Return the one version that is kept for each key of the part.

    Args:
        inputs: By position, each input's own columns in the types of the output.
        part: The candidates for some of the keys.
    """
    batches = (batch for read in part.inputs for batch in read())
    if part.fits:
        return _latest(inputs, list(batches))
    kept: list[pa.RecordBatch] = []
    for batch in coalesce(batches):  # mostly one key, so little is left each time
        kept = list(coalesce(_latest(inputs, [*kept, batch])))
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


def _keep_greatest(alive: Flags, groups: Indices, numbers: Indices) -> None:
    """Among the rows that are still candidates, keep those that have their group's greatest number."""
    least = numbers.min()
    if least == numbers.max():
        return
    greatest = np.full(groups.max() + 1, least)
    np.maximum.at(greatest, groups[alive], numbers[alive])
    alive &= numbers == greatest[groups]


def _greatest_rows(schema: Schema, rows: pa.StructArray, groups: Indices) -> Flags:
    """Pick the row of each group that has the greatest canonical text. Texts are made a few groups at a time."""
    order = np.argsort(groups, kind="stable")
    ordered = groups[order]
    step = max(1, len(rows) * BATCH_BYTES // max(rows.nbytes, 1))
    if any(map(is_packed, rows.type)):
        step = min(step, _PACKED_ROWS)
    chosen = np.zeros(len(rows), np.bool_)
    for some in np.split(order, np.unique(np.searchsorted(ordered, ordered[::step]))[1:]):
        texts = _row_texts(schema, rows.take(some))
        best_first = some[pc.array_sort_indices(texts, order="descending").to_numpy()]
        chosen[best_first[np.unique(groups[best_first], return_index=True)[1]]] = True
    return chosen


def _row_texts(schema: Schema, rows: pa.StructArray) -> pa.Array:
    batch, columns = pa.RecordBatch.from_struct_array(rows), schema.columns
    if has_packed(batch):
        # Leave out the columns that are null in every row, since they cannot change the order. The last one stays:
        # without it, a brace would follow the value before it in place of a comma, and those sort differently.
        names, cells = read_packed(batch[PACKED])
        empty = set(names) - {names[number] for number in cells.columns.tolist()} - {max(schema.names)}
        columns = tuple(column for column in columns if column.name not in empty)
    found = zip(columns, read_columns(batch, Schema(columns).types), strict=True)
    fields = {column.name: column_texts(column, values).fill_null("null") for column, values in found}
    return documents.objects(fields, len(rows))
