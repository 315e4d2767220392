"""Convert arrays of dates and times to and from ISO 8601. Unusual values are left to `reference`."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.time.patterns import DATE, NANOSECOND_DATE
from airflow_provider_megadiff.values.time.reference import DAY, ExactTime, TimeKind, parse_exact_time, utc_offset

UNIT_DIGITS = {"s": 0, "ms": 3, "us": 6, "ns": 9}
MICROSECOND_TYPES = {
    TimeKind.DATE: pa.date32(),
    TimeKind.TIME: pa.time64("us"),
    TimeKind.LOCAL: pa.timestamp("us"),
    TimeKind.INSTANT: pa.timestamp("us", "UTC"),
}
_FOUR_DIGIT_YEARS = (-62_135_596_800, 253_402_300_800)

_VALID_CLOCK = r"(?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]"
_VALID_OFFSET = r"(?:Z|[+-](?:[01][0-9]|2[0-3])(?::?[0-5][0-9])?)"


def time_kind(data_type: pa.DataType) -> TimeKind | None:
    """Return the kind of a date, time or timestamp type, and None for any other type."""
    if pa.types.is_timestamp(data_type):
        return TimeKind.INSTANT if data_type.tz else TimeKind.LOCAL
    if pa.types.is_date(data_type):
        return TimeKind.DATE
    return TimeKind.TIME if pa.types.is_time(data_type) else None


def storage_type(data_type: pa.DataType) -> pa.DataType:
    """Return the integer type that stores a date, time or timestamp type."""
    return pa.int32() if data_type.bit_width == 32 else pa.int64()


def read_ticks(times: pa.Array) -> arrays.Indices:
    """Return the integers that store some dates, times or durations. A null gives 0."""
    ticks: arrays.Indices = times.view(storage_type(times.type)).fill_null(0).to_numpy()
    return ticks


def infinity_of(data_type: pa.DataType) -> int:
    """Return the stored value that stands for SQL's `infinity`. Its negative stands for `-infinity`."""
    return int(2 ** (data_type.bit_width - 1) - 1)


def has_four_digit_year(times: pa.Array) -> arrays.Flags:
    """Return a mask of the dates or timestamps that lie in the years 1 to 9999. Nulls count too."""
    ticks = read_ticks(times).astype(np.int64)
    seconds = ticks * DAY if pa.types.is_date(times.type) else ticks // 10 ** UNIT_DIGITS[times.type.unit]
    in_range: arrays.Flags = (seconds >= _FOUR_DIGIT_YEARS[0]) & (seconds < _FOUR_DIGIT_YEARS[1])
    return in_range


def format_times(times: pa.Array) -> pa.Array:
    """Format times as ISO 8601 without trailing zeros. Instants are given in UTC."""
    kind = time_kind(times.type)
    ticks = times.view(storage_type(times.type))
    digits = 0 if kind is TimeKind.DATE else UNIT_DIGITS[times.type.unit]
    seconds = ticks.fill_null(0).to_numpy().astype(np.int64)
    seconds = seconds * DAY if kind is TimeKind.DATE else seconds // 10**digits
    low, high = (0, DAY) if kind is TimeKind.TIME else _FOUR_DIGIT_YEARS
    usual = (seconds >= low) & (seconds < high)
    if digits == 9:
        usual &= np.abs(seconds) < infinity_of(times.type) // 10**9 - DAY
    zoneless = times.view(pa.timestamp(times.type.unit)) if kind is TimeKind.INSTANT else times
    texts = arrays.keep(zoneless, usual).cast(pa.string())
    if digits:
        texts = pc.ascii_rtrim(pc.ascii_rtrim(texts, "0"), ".")
    if kind in (TimeKind.LOCAL, TimeKind.INSTANT):
        texts = pc.binary_replace_slice(texts, 10, 11, "T")
    if kind is TimeKind.INSTANT:
        texts = arrays.concat(texts, "Z")
    return arrays.put(texts, ~usual, arrays.each(ticks.filter(~usual), partial(format_ticks, times.type)))


def format_ticks(data_type: pa.DataType, ticks: int) -> str:
    """Format one stored value of a date, time or timestamp type."""
    if abs(ticks) >= infinity_of(data_type):
        return "infinity" if ticks > 0 else "-infinity"
    kind = time_kind(data_type)
    if kind is None or kind is TimeKind.DATE:
        return str(ExactTime(TimeKind.DATE, ticks * DAY))
    return str(ExactTime.from_ticks(kind, ticks, UNIT_DIGITS[data_type.unit]))


def parse_times(
    strings: pa.Array, to: pa.DataType, zone: str, read: Callable[[str], ExactTime | None] = parse_exact_time
) -> pa.Array:
    """Parse ISO 8601 as a date, time or timestamp type.

    The result is null where the text is not a time, or the type cannot hold it exactly. Times without a zone are in
    `zone`. `read` parses each text that is not in one of the common formats.
    """
    times = _parse_common(strings, to, zone)
    rest = arrays.present(strings) & ~arrays.present(times)
    slow = arrays.each(strings.filter(rest), partial(parse_ticks, to, zone, read), storage_type(to))
    return arrays.put(times, rest, slow.view(to))


def parse_ticks(to: pa.DataType, zone: str, read: Callable[[str], ExactTime | None], text: str) -> int | None:
    """Parse one text as the stored value of a type. Return None if it does not fit exactly."""
    kind = time_kind(to)
    if kind is not TimeKind.TIME and text in ("infinity", "-infinity"):
        return infinity_of(to) * (1 if text == "infinity" else -1)
    time = read(text)
    if kind is None or time is None:
        return None
    time = time.to(kind, zone)
    if time is None:
        return None
    ticks = time.seconds // DAY if kind is TimeKind.DATE else time.ticks(UNIT_DIGITS[to.unit])
    return ticks if ticks is not None and abs(ticks) < infinity_of(to) else None


def _parse_common(strings: pa.Array, to: pa.DataType, zone: str) -> pa.Array:
    """Use Arrow's parser on the formats that it is known to read correctly. The others give null."""
    kind = time_kind(to)
    if kind is TimeKind.DATE:
        return _cast_matching(strings, DATE, to)
    digits = UNIT_DIGITS[to.unit]
    clock = _VALID_CLOCK + (rf"(?:\.[0-9]{{1,{digits}}})?" if digits else "")
    day = NANOSECOND_DATE if digits == 9 else DATE
    zoneless = pa.timestamp(to.unit)
    if kind is TimeKind.TIME:
        return _cast_matching(arrays.concat("1970-01-01T", strings), f"1970-01-01T{clock}", zoneless).cast(to)
    local = f"{day}(?:[T ]{clock})?"
    if kind is TimeKind.LOCAL:
        times = _cast_matching(strings, local, to)
    else:
        times = _cast_matching(strings, f"{day}[T ]{clock}{_VALID_OFFSET}", pa.timestamp(to.unit, "UTC")).view(to)
    if times.null_count == strings.null_count:
        return times
    if kind is TimeKind.LOCAL:
        others = _shift_by_offset(
            _cast_matching(strings, f"{day}[T ]{clock}{_VALID_OFFSET}", pa.timestamp(to.unit, "UTC")), zone, 1
        )
    else:
        others = _shift_by_offset(_cast_matching(strings, local, zoneless), zone, -1)
    return pc.coalesce(times, others.view(to))


def _cast_matching(strings: pa.Array, pattern: str, to: pa.DataType) -> pa.Array:
    try:
        # Arrow checks the range of each number itself, except for the year of a timestamp in nanoseconds.
        if getattr(to, "unit", None) != "ns" and _same_layout(given := strings.drop_null()):
            return strings.cast(to) if arrays.matching(given[:1], pattern)[0] else pa.nulls(len(strings), to)
        return arrays.keep(strings, arrays.matching(strings, pattern) | ~arrays.present(strings)).cast(to)
    except pa.ArrowInvalid:  # such as 30 February
        return pa.nulls(len(strings), to)


def _same_layout(strings: pa.Array) -> bool:
    """Tell whether there is at least one string, and all differ only in their digits."""
    data, offsets = arrays.text_bytes(strings)
    if not len(data) or (np.diff(offsets) != offsets[1]).any():
        return False
    marks = data - np.uint8(ord("0"))
    marks *= marks > 9
    return bool((marks[offsets[1] :] == marks[: -offsets[1]]).all())


def _shift_by_offset(times: pa.Array, zone: str, direction: int) -> pa.Array:
    """Add or subtract the zone's offset. Times near a change of the clocks give null, for the slow path.

    Arrow has kernels for this, but they ignore the rule that follows a zone's last listed change.
    """
    ticks = times.view(pa.int64())
    if zone == "UTC":
        return ticks
    per_second = 10 ** UNIT_DIGITS[times.type.unit]

    def constant_offset(day: int) -> int | None:
        offsets = {utc_offset((day + nearby) * DAY, zone) for nearby in range(-2, 4)}
        return direction * offsets.pop() * per_second if len(offsets) == 1 else None

    return pc.add(ticks, arrays.each(pc.divide(ticks, DAY * per_second), constant_offset, pa.int64()))


def normalise_times(
    strings: pa.Array, kind: TimeKind, zone: str, read: Callable[[str], ExactTime | None] = parse_exact_time
) -> pa.Array:
    """Rewrite times as canonical ISO 8601, converted to `kind` where that is exact. Other text gives null."""

    def normalise_one(text: str) -> str | None:
        time = read(text)
        return str(time.to(kind, zone) or time) if time else None

    texts = format_times(_parse_common(strings, MICROSECOND_TYPES[kind], zone))
    rest = arrays.present(strings) & ~arrays.present(texts)
    return arrays.put(texts, rest, arrays.each(strings.filter(rest), normalise_one))
