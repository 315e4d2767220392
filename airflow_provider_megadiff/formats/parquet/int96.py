"""Read the INT96 timestamps that Hive, Impala and Spark write, without losing range or precision.

INT96 holds any year to the nanosecond. An Arrow timestamp holds either any year or nanoseconds, and Arrow's reader
drops the rest silently. So each such field is read in both units first, to see which type holds all its values.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.json.from_arrow import render
from airflow_provider_megadiff.values.nested import empty_batch, replace_arrays

FieldNames = tuple[str, ...]
"""The names of a column and of the struct fields that lead to a timestamp in it."""

_NANOSECOND_RANGE = (2**63 - 1) // 1000 - 1
"""The most microseconds, before or after 1970, that a 64-bit count of nanoseconds holds."""


@dataclass(frozen=True)
class Int96Needs:
    """What the values of one field need of their type."""

    nanoseconds: bool = False
    far_years: bool = False
    """Years outside 1678 to 2261."""

    def __or__(self, other: "Int96Needs") -> "Int96Needs":
        return Int96Needs(self.nanoseconds or other.nanoseconds, self.far_years or other.far_years)


def int96_fields(in_micros: pa.Schema, in_nanos: pa.Schema) -> frozenset[FieldNames]:
    """Find the INT96 fields of a file from its schema in both units. Any other timestamp keeps its own unit."""
    micros, nanos = (_find_timestamps(empty_batch(schema)) for schema in (in_micros, in_nanos))
    return frozenset(names for names in micros if micros[names].type != nanos[names].type)


def find_needs(in_micros: pa.RecordBatch, in_nanos: pa.RecordBatch) -> dict[FieldNames, Int96Needs]:
    """Survey the INT96 fields of a batch that was read in microseconds, and again in nanoseconds."""
    in_nanoseconds = _find_timestamps(in_nanos)
    return {
        names: Int96Needs(
            nanoseconds=bool(_extra_nanoseconds(micros, in_nanoseconds[names]).any()),
            far_years=bool((np.abs(_ticks(micros)) > _NANOSECOND_RANGE).any()),
        )
        for names, micros in _find_timestamps(in_micros).items()
        if micros.type != in_nanoseconds[names].type
    }


def merge_needs(by_file: Iterable[Mapping[FieldNames, Int96Needs]]) -> dict[FieldNames, Int96Needs]:
    """Add up the surveys of several batches or files."""
    merged: dict[FieldNames, Int96Needs] = {}
    for file_needs in by_file:
        for names, needs in file_needs.items():
            merged[names] = needs | merged.get(names, needs)
    return merged


def combine_units(
    in_micros: pa.RecordBatch, in_nanos: pa.RecordBatch, needs: Mapping[FieldNames, Int96Needs], unit: str
) -> pa.RecordBatch:
    """Take each field in the unit that holds it, or in `unit` if both do. If neither does, it becomes exact text."""
    in_nanoseconds = _find_timestamps(in_nanos)

    def choose(names: FieldNames, micros: pa.Array) -> pa.Array | None:
        if not pa.types.is_timestamp(micros.type) or names not in needs:
            return None
        if needs[names].nanoseconds and needs[names].far_years:
            return _format_exactly(micros, in_nanoseconds[names])
        in_range = not needs[names].far_years
        return in_nanoseconds[names] if needs[names].nanoseconds or (in_range and unit == "ns") else None

    return replace_arrays(in_micros, choose)


def _find_timestamps(batch: pa.RecordBatch) -> dict[FieldNames, pa.Array]:
    found = {}

    def collect(names: FieldNames, array: pa.Array) -> None:
        if pa.types.is_timestamp(array.type):
            found[names] = array

    replace_arrays(batch, collect)
    return found


def _ticks(timestamps: pa.Array) -> arrays.Indices:
    ticks: arrays.Indices = timestamps.view(pa.int64()).fill_null(0).to_numpy()
    return ticks


def _extra_nanoseconds(micros: pa.Array, nanos: pa.Array) -> arrays.Indices:
    """Return the nanoseconds past each microsecond.

    Both operands wrap around at 2^64, so the difference is right in any year.
    """
    return _ticks(nanos) - _ticks(micros) * 1000


def _format_exactly(micros: pa.Array, nanos: pa.Array) -> pa.Array:
    seconds, fraction = np.divmod(_ticks(micros), 10**6)
    digits = pc.utf8_lpad(pa.array(fraction * 1000 + _extra_nanoseconds(micros, nanos)).cast(pa.string()), 9, "0")
    whole = pc.utf8_rtrim(render(pa.array(seconds, pa.timestamp("s"), mask=~arrays.present(micros))), '"')
    texts = arrays.concat(whole, pc.utf8_rtrim(arrays.concat(".", pc.utf8_rtrim(digits, "0")), "."), '"')
    return pa.ExtensionArray.from_storage(pa.json_(), texts)
