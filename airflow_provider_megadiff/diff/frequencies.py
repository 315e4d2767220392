"""Count the rows of a column by value, or by the hour of a time."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.diff.planning.columns import ColumnPlan
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Indices
from airflow_provider_megadiff.values.json.from_arrow import render
from airflow_provider_megadiff.values.time.iso import UNIT_DIGITS

MAX_VALUES = 1000
MAX_HOURS = 2**18
MAX_LENGTH = 200
_PROBED_ROWS = 2 * MAX_VALUES
_HOUR_TEXT = r'^"?(?P<day>[0-9]{4}-[0-9]{2}-[0-9]{2})(?:[T ](?P<hour>[01][0-9]|2[0-3])|"?$)'
_FIRST_HOUR, _END_HOUR = np.array(["0001", "10000"], "datetime64[h]").astype(np.int64)


@dataclass(frozen=True)
class Frequencies:
    """Distinct values, and the number of rows that have each."""

    values: pa.Array
    counts: Indices

    @classmethod
    def count(cls, values: pa.Array) -> "Frequencies":
        """Count how often each value occurs, null included."""
        counted = pc.value_counts(values)
        return cls(counted.field("values"), counted.field("counts").to_numpy())

    @classmethod
    def add_up(cls, *parts: "Frequencies") -> "Frequencies":
        """Add up the counts of equal values."""
        encoded = pc.dictionary_encode(pa.concat_arrays([part.values for part in parts]), null_encoding="encode")
        counts = np.bincount(encoded.indices.to_numpy(), np.concatenate([part.counts for part in parts]))
        return cls(encoded.dictionary, counts.astype(np.int64))

    @property
    def rows(self) -> int:
        """The sum of the counts."""
        return int(self.counts.sum())

    def scale(self, factor: float) -> "Frequencies":
        """Multiply the counts, to estimate those of all rows from those of some."""
        return Frequencies(self.values, np.rint(self.counts * factor).astype(np.int64))

    def look_up(self, values: pa.Array) -> Indices:
        """Return the count of each of these values, which is 0 for an unknown one."""
        positions = pc.index_in(values, self.values).fill_null(len(self.values))
        counts: Indices = np.append(self.counts, 0)[positions.to_numpy()]
        return counts


def holds_typed_times(column: ColumnPlan) -> bool:
    """Check whether a column is compared as dates or timestamps."""
    return column.native is not None and (pa.types.is_timestamp(column.native) or pa.types.is_date(column.native))


def has_too_many_values(values: pa.Array) -> bool:
    """Check quickly whether the first rows alone have too many distinct values to group rows by."""
    return len(values) > MAX_VALUES and len(values[:_PROBED_ROWS].unique()) > MAX_VALUES


def count_values(column: ColumnPlan, rows: pa.RecordBatch) -> Frequencies | None:
    """Count rows by their canonical text. Return None if the values are too many or too long to group rows by."""
    has_unparsed = column.parses_cells and rows[column.fields[1]].null_count < len(rows)
    values = column.texts(rows) if has_unparsed else rows[column.field]
    if has_too_many_values(values):
        return None
    found = Frequencies.count(values)
    if len(found.values) > MAX_VALUES:
        return None
    texts = found.values if has_unparsed or column.native is None else render(column.restore(found.values))
    texts = column.redact(texts).fill_null("null")
    too_long = np.diff(arrays.text_bytes(texts)[1]).max(initial=0) > MAX_LENGTH
    return None if too_long else Frequencies.add_up(Frequencies(texts, found.counts))


def count_hours(column: ColumnPlan, rows: pa.RecordBatch) -> Frequencies | None:
    """Count rows by the hour since 1970, or as null where they have no time. Return None for text without times."""
    values = rows[column.field]
    if holds_typed_times(column):
        return _count_ticks(values, column.native)
    first = values[:_PROBED_ROWS].drop_null()[:20]
    if len(first) and not pc.any(pc.match_substring_regex(first, _HOUR_TEXT)).as_py():
        return None
    starts = Frequencies.count(_cut_after_hour(values))
    return Frequencies.add_up(Frequencies(_parse_hours(starts.values), starts.counts))


def read_hours(texts: pa.Array) -> pa.Array:
    """Return the hour since 1970 that each text starts with, or null if it has no time."""
    starts = pc.dictionary_encode(_cut_after_hour(texts))
    return _parse_hours(starts.dictionary).take(starts.indices)


def _cut_after_hour(texts: pa.Array) -> pa.Array:
    return pc.utf8_slice_codeunits(texts, 0, len('"2000-01-01T00'))


def _count_ticks(ticks: pa.Array, data_type: pa.DataType) -> Frequencies:
    numbers = ticks.drop_null().to_numpy().astype(np.int64, copy=False)
    if data_type == pa.date32():
        hours = numbers * 24
    else:
        hours = numbers // (3600 * 10 ** UNIT_DIGITS[data_type.unit if pa.types.is_timestamp(data_type) else "ms"])
    first, last = (int(hours.min()), int(hours.max())) if len(hours) else (0, 0)
    if len(hours) == len(ticks) and _FIRST_HOUR <= first <= last < min(first + MAX_HOURS, _END_HOUR):
        counts = np.bincount(hours - first)  # several times faster than hashing
        return Frequencies(pa.array(np.flatnonzero(counts) + first), counts[counts > 0])
    known = pa.array(hours, mask=(hours < _FIRST_HOUR) | (hours >= _END_HOUR))
    return Frequencies.count(pa.concat_arrays([known, pa.nulls(ticks.null_count, pa.int64())]))


def _parse_hours(texts: pa.Array) -> pa.Array:
    """Read the day and hour that ISO 8601 texts start with, as they are written, whatever their offset."""
    day, hour = pc.extract_regex(texts, _HOUR_TEXT).flatten()
    seconds = pc.strptime(day, "%Y-%m-%d", "s", error_is_null=True).cast(pa.int64())
    return pc.add(pc.divide(seconds, 3600), pc.utf8_lpad(hour, 1, "0").cast(pa.int64()))
