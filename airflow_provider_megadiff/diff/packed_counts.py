"""Count the rows of many packed columns at once, by value or by the hour of a time."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.diff.frequencies import MAX_HOURS, MAX_LENGTH, MAX_VALUES, Frequencies, read_hours
from airflow_provider_megadiff.values.arrays import Indices
from airflow_provider_megadiff.values.sparse import Cells


@dataclass(frozen=True)
class PackedCounts:
    """For each of many columns, its distinct values and the number of rows that have each. Nulls are not listed.

    Attributes:
        rows: How many rows were counted.
        columns: For each count, the number of its column.
        values: For each count, a canonical text or an hour since 1970.
        counts: The numbers of rows.
        unfit: The numbers of the columns that are no longer counted, as their values are too many or too long.
    """

    rows: int
    columns: Indices
    values: pa.Array
    counts: Indices
    unfit: Indices

    @classmethod
    def count(cls, cells: Cells, rows: int, *, is_time: bool) -> "PackedCounts":
        """Count the cells of this many rows. They hold canonical text."""
        if is_time:
            cells, too_long = cells.with_values(read_hours(cells.values)), cells.columns[:0]
        else:
            too_long = cells.columns[pc.binary_length(cells.values).to_numpy() > MAX_LENGTH]
        return cls.add_up(cls(rows, cells.columns, cells.values, np.ones(len(cells), np.int64), too_long))

    @classmethod
    def add_up(cls, *parts: "PackedCounts") -> "PackedCounts":
        """Add up the counts of equal values in the same column."""
        rows = sum(part.rows for part in parts)
        encoded = pc.dictionary_encode(pa.concat_arrays([part.values for part in parts]))
        width = max(len(encoded.dictionary), 1)
        slots = np.concatenate([part.columns for part in parts]) * width + encoded.indices.to_numpy()
        distinct, places = np.unique(slots, return_inverse=True)
        counts = np.bincount(places, np.concatenate([part.counts for part in parts])).astype(np.int64)
        columns, codes = np.divmod(distinct, width)
        has_nulls = np.bincount(columns, counts) < rows
        most = MAX_VALUES if encoded.dictionary.type == pa.string() else MAX_HOURS
        too_many = np.flatnonzero(np.bincount(columns) + has_nulls > most)
        unfit = np.union1d(too_many, np.concatenate([part.unfit for part in parts]))
        kept = ~np.isin(columns, unfit)
        return cls(rows, columns[kept], encoded.dictionary.take(codes[kept]), counts[kept], unfit)

    def list_columns(self, share: float = 0) -> list[int]:
        """List the columns that have a value in some row, and in at least this share of the rows."""
        filled = np.bincount(self.columns, self.counts)
        return list(np.flatnonzero((filled > 0) & (filled >= share * self.rows)).tolist())

    def of_column(self, number: int) -> Frequencies:
        """Return the counts of one column, with that of its nulls."""
        own = np.flatnonzero(self.columns == number)
        values, counts = self.values.take(own), self.counts.take(own)
        nulls = self.rows - int(counts.sum())
        if not nulls:
            return Frequencies(values, counts)
        null = pa.array(["null" if values.type == pa.string() else None], values.type)
        return Frequencies(pa.concat_arrays([values, null]), np.append(counts, nulls))
