"""Find the rows that lie in a window, whichever way its field writes a time."""

from decimal import ROUND_FLOOR, Context, Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.runtime.skipped import note_skipped
from airflow_provider_megadiff.spec.source import Window
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Flags
from airflow_provider_megadiff.values.fields import FieldRef, has_wildcard
from airflow_provider_megadiff.values.json import canonical
from airflow_provider_megadiff.values.json.documents import JsonType, json_types
from airflow_provider_megadiff.values.parse import TextReader
from airflow_provider_megadiff.values.parse.epochs import read_epoch
from airflow_provider_megadiff.values.schema import Schema
from airflow_provider_megadiff.values.time import iso
from airflow_provider_megadiff.values.time.reference import ExactTime, TimeKind, count_microseconds, parse_exact_time
from airflow_provider_megadiff.values.type_names import NamedType
from airflow_provider_megadiff.values.types import is_number

_INSTANT = pa.timestamp("us", "UTC")

_MAX_MICROSECONDS = 2**62

_MAX_EPOCH = Decimal(10**30)


def find_rows_within(window: Window, schema: Schema, batch: pa.RecordBatch) -> tuple[Flags, Flags]:
    """Flag the rows in the window, and those whose field is not a time. A null is in no window, and is skipped."""
    time_field = FieldRef(*schema.locate(window.field))
    column = time_field.column
    if has_wildcard(time_field.inner):
        raise JobError(f"The window's field {window.field!r} must be one value, without '*'.")
    if is_number(column.type) and window.unit is None:
        raise JobError(f"The window's field {window.field!r} is a number. Set the window's 'unit': s, ms, us or ns.")
    values = batch.column(column.name)
    if iso.time_kind(column.type) is TimeKind.INSTANT and column.type.unit == "us":
        ticks = values.view(pa.int64())
    else:
        values = time_field.read(batch)
        ticks = _read_instants(values, window, TextReader(window.timezone, column.notation.decimal_mark))
    note_skipped("null_window_field", values.null_count)
    inside = pc.and_(
        pc.greater_equal(ticks, count_microseconds(window.start)), pc.less(ticks, count_microseconds(window.end))
    )
    return arrays.to_flags(inside), arrays.present(values) & ~arrays.present(ticks)


def _read_instants(texts: pa.Array, window: Window, reader: TextReader) -> pa.Array:
    """Read canonical text as microseconds, rounded down. Bounds are whole microseconds, so no value crosses one."""
    if window.unit:
        return _read_epochs(texts, window.unit, reader)
    strings = canonical.content(texts)
    ticks = reader.read(strings, NamedType.of(_INSTANT)).view(pa.int64())
    rest = arrays.present(strings) & ~arrays.present(ticks)
    finer = reader.time_texts(strings.filter(rest), TimeKind.INSTANT)
    return arrays.put(
        ticks, rest, arrays.each(finer, lambda text: _to_microseconds(parse_exact_time(text), reader.zone), pa.int64())
    )


def _to_microseconds(moment: ExactTime | None, zone: str) -> int | None:
    if moment is None or moment.kind is TimeKind.TIME:
        return None
    # A local time that the clocks skip must still fall in exactly one window: that of the gap's far side.
    instant = moment.to(TimeKind.INSTANT, zone) or ExactTime(moment.kind, moment.seconds + 3600).to(
        TimeKind.INSTANT, zone
    )
    if instant is None:
        return None
    return max(
        -_MAX_MICROSECONDS, min(_MAX_MICROSECONDS, instant.seconds * 10**6 + int(moment.fraction[:6].ljust(6, "0")))
    )


def _read_epochs(texts: pa.Array, unit: str, reader: TextReader) -> pa.Array:
    numbers = arrays.update(
        texts, json_types(texts) != JsonType.NUMBER, lambda strings: reader.number_texts(canonical.content(strings))
    )
    shift = 6 - iso.UNIT_DIGITS[unit]
    whole = arrays.matching(numbers, rf"-?[1-9][0-9]{{0,{min(17 - shift, 18)}}}") & (shift >= 0)
    counts = arrays.select(numbers, whole).cast(pa.int64()).to_numpy() * np.int64(10 ** max(shift, 0))

    def read_exactly(number: str) -> int | None:
        value = Decimal(number)
        if value.is_nan():
            return None
        # Counts that lie beyond every window, or within a tick of 1970, need not be exact.
        clamped = max(-_MAX_EPOCH, min(value, _MAX_EPOCH)).quantize(Decimal("1e-9"), ROUND_FLOOR, Context(prec=50))
        return _to_microseconds(read_epoch(unit, f"{clamped:f}"), "UTC")

    rest = arrays.each(numbers.filter(~whole), read_exactly, pa.int64())
    return arrays.put(arrays.spread(pa.array(counts), whole), ~whole, rest)


def epoch_bounds(window: Window, unit: str) -> tuple[int, int]:
    """Return the whole counts of a unit since 1970 that enclose the window, for a store that filters its read."""
    per_second = 10 ** iso.UNIT_DIGITS[unit]
    return count_microseconds(window.start) * per_second // 10**6, -(
        -count_microseconds(window.end) * per_second // 10**6
    )
