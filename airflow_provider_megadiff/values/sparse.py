"""Hold sparse columns as the cells that have a value, so that they cost their bytes and not rows times columns.

A batch of documents whose fields are mostly absent carries them all in the one column `PACKED`. Each row of it lists
its values, as canonical text, with the names of their columns. The dictionary of those names lists every field that
the batch has, in order, even one that is always null. A field that also has a column of its own is read from that.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pyarrow as pa

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Flags, Indices

PACKED = "\0packed"
MIN_PACKED_COLUMNS = 64
"""Fewer columns cost little, however empty they are."""

_PACKED_TYPE = pa.list_(pa.struct({"name": pa.dictionary(pa.int32(), pa.string()), "text": pa.string()}))
_ROWS_PER_RARE_VALUE = 16
_UNPACKED_CELLS = 2**23  # even a null takes four bytes


def is_rare(values: int, cells: int) -> bool:
    """Tell whether so few cells have a value that the nulls would take most of the room."""
    return values * _ROWS_PER_RARE_VALUE < cells


def is_worth_packing(values: int, rows: int, columns: int) -> bool:
    """Tell whether a batch with this many values should carry them in `PACKED`."""
    return columns >= MIN_PACKED_COLUMNS and is_rare(values, rows * columns)


@dataclass(frozen=True)
class Cells:
    """Values of one type, each with the position of its row and the number of its column."""

    rows: Indices
    columns: Indices
    values: pa.Array

    @classmethod
    def of_columns(cls, columns: Mapping[int, pa.Array]) -> "Cells":
        """Collect the values of numbered columns of one length, one column after another."""
        filled = {number: array for number, array in columns.items() if array.null_count < len(array)}
        if not filled:
            return cls.concat([])
        grid = pa.concat_arrays(list(filled.values()))
        found = np.flatnonzero(arrays.present(grid))
        places, rows = np.divmod(found, len(grid) // len(filled))
        return cls(rows, np.array(list(filled)).take(places), grid.take(found))

    @classmethod
    def concat(cls, parts: Sequence["Cells"]) -> "Cells":
        """Join several sets of cells. Without any cell, the result is of text."""
        parts = [part for part in parts if len(part)]
        if not parts:
            return cls(np.empty(0, np.int64), np.empty(0, np.int64), pa.array([], pa.string()))
        rows, columns = np.concatenate([part.rows for part in parts]), np.concatenate([part.columns for part in parts])
        return cls(rows, columns, pa.concat_arrays([part.values for part in parts]))

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, indices: Indices) -> "Cells":
        """Select cells by index."""
        return Cells(self.rows.take(indices), self.columns.take(indices), self.values.take(indices))

    def select(self, where: Flags) -> "Cells":
        """Keep the flagged cells."""
        return self if where.all() else self.take(np.flatnonzero(where))

    def with_values(self, values: pa.Array) -> "Cells":
        """Replace the values. A cell whose new value is null is removed."""
        return replace(self, values=values).select(arrays.present(values))

    def sort(self) -> "Cells":
        """Order the cells by row, and then by column."""
        return self.take(np.lexsort((self.columns, self.rows)))

    def align(self, other: "Cells") -> tuple["Cells", "Cells"]:
        """Give two sets the same cells, in sorted order. A cell that only one set has is null in the other."""
        rows, columns = np.concatenate([self.rows, other.rows]), np.concatenate([self.columns, other.columns])
        slots = rows.astype(np.int64) * (int(columns.max(initial=0)) + 1) + columns
        _, firsts, places = np.unique(slots, return_index=True, return_inverse=True)
        own, others = (
            Cells(rows.take(firsts), columns.take(firsts), _place(cells.values, positions, len(firsts)))
            for cells, positions in zip((self, other), np.split(places, [len(self)]), strict=True)
        )
        return own, others

    def to_columns(self, length: int) -> dict[int, pa.Array]:
        """Return, by number, each column that has a cell."""
        numbers, places = np.unique(self.columns, return_inverse=True)
        grid = _place(self.values, places * length + self.rows, len(numbers) * length)
        return {number: grid.slice(place * length, length) for place, number in enumerate(numbers.tolist())}

    def pack(self, names: Sequence[str], length: int) -> pa.Array:
        """Build the column `PACKED`. The cells hold canonical text, and are in the order of their rows."""
        named = pa.DictionaryArray.from_arrays(self.columns.astype(np.int32), pa.array(names, pa.string()))
        members = pa.StructArray.from_arrays([named, self.values], fields=list(_PACKED_TYPE.value_type))
        return pa.ListArray.from_arrays(arrays.offsets_of(np.bincount(self.rows, minlength=length)), members)


def _place(values: pa.Array, positions: Indices, length: int) -> pa.Array:
    """Put values at these positions of an array that is otherwise null."""
    indices, is_filled = np.zeros(length, np.int32), np.zeros(length, np.bool_)
    indices[positions], is_filled[positions] = np.arange(len(values), dtype=np.int32), True
    validity = pa.py_buffer(np.packbits(is_filled, bitorder="little"))  # faster than Arrow's `mask`
    return values.take(pa.Array.from_buffers(pa.int32(), length, [validity, pa.py_buffer(indices)]))


def group_positions(labels: Indices) -> Iterator[tuple[int, Indices]]:
    """Yield each label, from the least, with the positions that have it."""
    order = np.argsort(labels, kind="stable")
    distinct, starts = np.unique(labels.take(order), return_index=True)
    for label, (start, end) in zip(distinct.tolist(), pairwise([*starts.tolist(), len(order)]), strict=True):
        yield label, order[start:end]


def is_packed(field: pa.Field) -> bool:
    """Tell whether this is the column `PACKED`, and not a field of the data that has its name."""
    return bool(field.name == PACKED and field.type == _PACKED_TYPE)


def has_packed(batch: pa.RecordBatch) -> bool:
    """Tell whether a batch has the column `PACKED`."""
    index = batch.schema.get_field_index(PACKED)
    return index >= 0 and is_packed(batch.schema.field(index))


def read_packed(packed: pa.ListArray) -> tuple[list[str], Cells]:
    """Return the names in a `PACKED` column, and its cells, which are numbered by those names."""
    named, texts = packed.flatten().flatten()
    rows = np.repeat(np.arange(len(packed)), np.diff(packed.offsets.to_numpy()))
    return packed.values.field("name").dictionary.to_pylist(), Cells(rows, named.indices.to_numpy(), texts)


def list_names(batch: pa.RecordBatch) -> list[str]:
    """List the fields of a batch, whether they are packed or not."""
    if not has_packed(batch):
        return list(batch.schema.names)
    names, _ = read_packed(batch[PACKED][:0])
    return list(dict.fromkeys([*names, *batch.drop_columns(PACKED).schema.names]))


def split_columns(batch: pa.RecordBatch, numbers: Mapping[str, int]) -> tuple[dict[int, pa.Array], Cells]:
    """Read some fields under new numbers. Return those that have a column of their own, and the cells of the others."""
    is_sparse = has_packed(batch)
    own = batch.drop_columns(PACKED) if is_sparse else batch
    columns = {numbers[name]: own.column(index) for index, name in enumerate(own.schema.names) if name in numbers}
    if not is_sparse:
        return columns, Cells.concat([])
    names, cells = read_packed(batch[PACKED])
    wanted = np.array([numbers.get(name, -1) for name in names], np.int64)
    wanted[np.isin(wanted, list(columns))] = -1
    renumbered = replace(cells, columns=wanted.take(cells.columns))
    return columns, renumbered.select(renumbered.columns >= 0)


def read_columns(batch: pa.RecordBatch, types: Mapping[str, pa.DataType]) -> list[pa.Array]:
    """Return the columns of these names, packed or not. Those without a value share their nulls, of the given type."""
    columns, cells = split_columns(batch, {name: number for number, name in enumerate(types)})
    return fill_gaps(columns | cells.to_columns(batch.num_rows), list(types.values()), batch.num_rows)


def cut_for_unpacking(rows: int, columns: int, most_cells: int = _UNPACKED_CELLS) -> list[slice]:
    """Cut some rows into slices that have room for this many more columns."""
    step = max(1, most_cells // max(columns, 1))
    return [slice(start, start + step) for start in range(0, rows, step)]


def unpack(batch: pa.RecordBatch, types: Mapping[str, pa.DataType] | None = None) -> Iterator[pa.RecordBatch]:
    """Yield a packed batch a few rows at a time, with a column for each of `types` or else for each of its fields."""
    if not has_packed(batch):
        yield batch
        return
    types = types or dict.fromkeys(list_names(batch), pa.string())
    for some in cut_for_unpacking(batch.num_rows, len(types)):
        yield pa.record_batch(read_columns(batch[some], types), list(types))


def fill_gaps(columns: Mapping[int, pa.Array], types: Sequence[pa.DataType], length: int) -> list[pa.Array]:
    """List a column for each of `types`. Those that are not given are null, and neighbours share their nulls."""
    filled, nulls = [], pa.nulls(length)
    for number, data_type in enumerate(types):
        if number not in columns and nulls.type != data_type:
            nulls = pa.nulls(length, data_type)
        filled.append(columns.get(number, nulls))
    return filled


def read_cells(batch: pa.RecordBatch, names: Sequence[str]) -> Cells:
    """Return the values of these document columns, packed or not. They are numbered as `names` are."""
    columns, packed = split_columns(batch, {name: number for number, name in enumerate(names)})
    return Cells.concat([Cells.of_columns(columns), packed])


def pack_fields(batch: pa.RecordBatch, names: Sequence[str]) -> pa.Array:
    """Build the column `PACKED` from these document columns of a batch."""
    return read_cells(batch, names).sort().pack(names, batch.num_rows)


def convert_columns(
    columns: Sequence[pa.Array], kinds: Sequence[int | None], convert: Callable[[int, pa.Array], pa.Array]
) -> list[pa.Array]:
    """Convert each column, and the values of all the rare ones of a kind in one call.

    Args:
        columns: Arrays of one length.
        kinds: For each, a number that it shares with those that are converted alike, or None.
        convert: Takes a column's position and some values. For a column with a kind, null must stay null.
    """
    groups: dict[int, dict[int, pa.Array]] = {}
    for number, (array, kind) in enumerate(zip(columns, kinds, strict=True)):
        if kind is not None and is_rare(len(array) - array.null_count, len(array)):
            groups.setdefault(kind, {})[number] = array
    converted: dict[int, pa.Array] = {}
    for group in groups.values():
        with suppress(DataError):  # the columns are then converted one by one, so that the message names the right one
            converted |= _convert_together(group, convert)
    return [converted[n] if n in converted else convert(n, array) for n, array in enumerate(columns)]


def _convert_together(
    columns: Mapping[int, pa.Array], convert: Callable[[int, pa.Array], pa.Array]
) -> dict[int, pa.Array]:
    first, array = next(iter(columns.items()))
    cells = Cells.of_columns(columns)
    values = convert(first, cells.values if len(cells) else array[:1])
    nulls = dict.fromkeys(columns, pa.nulls(len(array), values.type))
    return nulls | replace(cells, values=values).to_columns(len(array)) if len(cells) else nulls


def pack_if_sparse(batch: pa.RecordBatch, others: Collection[str]) -> pa.RecordBatch:
    """Pack a batch's document columns, which are all but `others`, if they are mostly null."""
    if batch.num_columns < MIN_PACKED_COLUMNS or PACKED in batch.schema.names:
        return batch
    if any(field.metadata for field in batch.schema if field.name not in others):  # it would be lost
        return batch
    columns = dict(zip(batch.schema.names, batch.columns, strict=True))
    documents = {name: texts for name, texts in columns.items() if name not in others}
    values = sum(len(texts) - texts.null_count for texts in documents.values())
    if not is_worth_packing(values, batch.num_rows, len(documents)):
        return batch
    packed = pack_fields(batch, list(documents))
    return pa.record_batch({PACKED: packed} | {name: array for name, array in columns.items() if name in others})
