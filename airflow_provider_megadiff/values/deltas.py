"""Read deltas: the times or whole numbers that put the versions of a row in order.

The `tag` step and compaction both use this module, so compaction can order every delta that `tag` accepts.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Flags
from airflow_provider_megadiff.values.json import canonical
from airflow_provider_megadiff.values.parse import parse_scalars

CURE = "Cast it to timestamp or long first, or tag another field."
NOT_A_DELTA = f"is neither a time, in nanoseconds at the finest, nor a whole number of 64 bits. {CURE}"


@dataclass(frozen=True)
class Deltas:
    """Deltas that were read from text. A null is in none of the masks."""

    order: list[pa.Array]
    """Two arrays of integers to sort by: a whole number and 0, or microseconds and the nanoseconds after them."""
    numbers: Flags
    times: Flags
    invalid: Flags


def is_ordered_type(data_type: pa.DataType) -> bool:
    """Tell whether every value of the type is a delta, which sorts as the integer that stores it."""
    return bool(pa.types.is_integer(data_type) or pa.types.is_timestamp(data_type) or pa.types.is_date(data_type))


def may_hold_deltas(data_type: pa.DataType) -> bool:
    """Tell whether values of the type can be deltas."""
    is_whole_decimal = pa.types.is_decimal(data_type) and not data_type.scale
    return bool(is_ordered_type(data_type) or is_whole_decimal or data_type == pa.string())


def read_deltas(texts: pa.Array) -> Deltas:
    """Read deltas from canonical text. Times without an offset are in UTC."""
    strings = canonical.content(texts)
    is_integer = arrays.matching(strings, "-?[0-9]+")
    numbers = parse_scalars(arrays.keep(strings, is_integer), pa.int64())
    micros = parse_scalars(arrays.keep(strings, ~is_integer), pa.timestamp("us", "UTC")).view(pa.int64())
    ticks = pc.coalesce(numbers, micros)
    needs_nanos = ~arrays.present(ticks) & ~is_integer
    nanos = arrays.spread(
        parse_scalars(strings.filter(needs_nanos), pa.timestamp("ns", "UTC")).view(pa.int64()), needs_nanos
    )
    valid = arrays.present(ticks) | arrays.present(nanos)
    extra_micros, extra_nanos = np.divmod(nanos.fill_null(0).to_numpy(), 1000)
    order = [pa.array(ticks.fill_null(0).to_numpy() + extra_micros), pa.array(extra_nanos.astype(np.int16))]
    return Deltas(order, valid & is_integer, valid & ~is_integer, arrays.present(texts) & ~valid)


def check_unmixed(field: str, *, has_numbers: bool, has_times: bool) -> None:
    """Refuse a delta that holds both numbers and times. A number has no unit, so the two have no order."""
    if has_numbers and has_times:
        raise DataError(f"The delta field {field!r} mixes timestamps and numbers, which have no order. {CURE}")
