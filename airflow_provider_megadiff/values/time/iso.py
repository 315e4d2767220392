"""Arrays of dates and times, to and from ISO 8601. What cannot be proved right here goes to `moments`."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.time.reference import DAY, ExactTime, TimeKind, parse_exact_time, utc_offset

UNIT_DIGITS = {"s": 0, "ms": 3, "us": 6, "ns": 9}
MICROSECOND_TYPES = {
    TimeKind.DATE: pa.date32(),
    TimeKind.TIME: pa.time64("us"),
    TimeKind.LOCAL: pa.timestamp("us"),
    TimeKind.INSTANT: pa.timestamp("us", "UTC"),
}
_FOUR_DIGIT_YEARS = (-62_135_596_800, 253_402_300_800)

_DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
_CLOCK = r"(?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]"
_OFFSET = r"(?:Z|[+-](?:[01][0-9]|2[0-3])(?::?[0-5][0-9])?)"


def time_kind(data_type: pa.DataType) -> TimeKind | None:
    if pa.types.is_timestamp(data_type):
        return TimeKind.INSTANT if data_type.tz else TimeKind.LOCAL
    if pa.types.is_date(data_type):
        return TimeKind.DATE
    return TimeKind.TIME if pa.types.is_time(data_type) else None


def storage_of(data_type: pa.DataType) -> pa.DataType:
    return pa.int32() if data_type.bit_width == 32 else pa.int64()


def infinity_of(data_type: pa.DataType) -> int:
    """The stored value that stands for SQL's `infinity` in a date or timestamp. Its negative is `-infinity`."""
    return int(2 ** (data_type.bit_width - 1) - 1)


def format_times(times: pa.Array) -> pa.Array:
    """ISO 8601 without trailing zeros. Instants are in UTC."""
    kind = time_kind(times.type)
    ticks = times.view(storage_of(times.type))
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
    if abs(ticks) >= infinity_of(data_type):
        return "infinity" if ticks > 0 else "-infinity"
    kind = time_kind(data_type)
    if kind is None or kind is TimeKind.DATE:
        return str(ExactTime(TimeKind.DATE, ticks * DAY))
    return str(ExactTime.from_ticks(kind, ticks, UNIT_DIGITS[data_type.unit]))


def parse_times(
    strings: pa.Array, to: pa.DataType, zone: str, read: Callable[[str], ExactTime | None] = parse_exact_time
) -> pa.Array:
    """ISO 8601 as a date, time or timestamp type. Null where the text is none, or the type cannot hold it exactly.

    `read` is asked about whatever is not in the commonest spellings.
    """
    times = _parse_common(strings, to, zone)
    rest = arrays.present(strings) & ~arrays.present(times)
    slow = arrays.each(strings.filter(rest), partial(parse_ticks, to, zone, read), storage_of(to))
    return arrays.put(times, rest, slow.view(to))


def parse_ticks(to: pa.DataType, zone: str, read: Callable[[str], ExactTime | None], text: str) -> int | None:
    kind = time_kind(to)
    if kind is not TimeKind.TIME and text in ("infinity", "-infinity"):
        return infinity_of(to) * (1 if text == "infinity" else -1)
    moment = read(text)
    if kind is None or moment is None or (moment := moment.to(kind, zone)) is None:
        return None
    ticks = moment.seconds // DAY if kind is TimeKind.DATE else moment.ticks(UNIT_DIGITS[to.unit])
    return ticks if ticks is not None and abs(ticks) < infinity_of(to) else None


def _parse_common(strings: pa.Array, to: pa.DataType, zone: str) -> pa.Array:
    """Arrow's parser, on the spellings that it is known to read right. Null for the others."""
    kind = time_kind(to)
    if kind is TimeKind.DATE:
        return _cast(strings, _DATE, to)
    digits = UNIT_DIGITS[to.unit]
    clock = _CLOCK + (rf"(?:\.[0-9]{{1,{digits}}})?" if digits else "")
    # Arrow does not notice when nanoseconds overflow.
    day = r"(?:1[7-9]|2[01])[0-9]{2}-[0-9]{2}-[0-9]{2}" if digits == 9 else _DATE
    zoneless = pa.timestamp(to.unit)
    if kind is TimeKind.TIME:
        return _cast(arrays.concat("1970-01-01T", strings), f"1970-01-01T{clock}", zoneless).cast(to)
    local = f"{day}(?:[T ]{clock})?"
    if kind is TimeKind.LOCAL:
        times = _cast(strings, local, to)
    else:
        times = _cast(strings, f"{day}[T ]{clock}{_OFFSET}", pa.timestamp(to.unit, "UTC")).view(to)
    if times.null_count == strings.null_count:
        return times
    if kind is TimeKind.LOCAL:
        others = _shift(_cast(strings, f"{day}[T ]{clock}{_OFFSET}", pa.timestamp(to.unit, "UTC")), zone, 1)
    else:
        others = _shift(_cast(strings, local, zoneless), zone, -1)
    return pc.coalesce(times, others.view(to))


def _cast(strings: pa.Array, pattern: str, to: pa.DataType) -> pa.Array:
    try:
        # Arrow checks the range of each number itself, but for the years of nanoseconds.
        if getattr(to, "unit", None) != "ns" and _one_shape(given := strings.drop_null()):
            return strings.cast(to) if arrays.matching(given[:1], pattern)[0] else pa.nulls(len(strings), to)
        return arrays.keep(strings, arrays.matching(strings, pattern) | ~arrays.present(strings)).cast(to)
    except pa.ArrowInvalid:  # such as 30 February
        return pa.nulls(len(strings), to)


def _one_shape(strings: pa.Array) -> bool:
    """Whether there are strings, and they differ only in their digits."""
    data, offsets = arrays.text_bytes(strings)
    if not len(data) or (np.diff(offsets) != offsets[1]).any():
        return False
    marks = data - np.uint8(ord("0"))
    marks *= marks > 9
    return bool((marks[offsets[1] :] == marks[: -offsets[1]]).all())


def _shift(times: pa.Array, zone: str, direction: int) -> pa.Array:
    """Add or take off the zone's offset. Null near a change of the clocks, where that is not so simple.

    Arrow has kernels for this, but they ignore the rule that follows a zone's last listed change.
    """
    ticks = times.view(pa.int64())
    if zone == "UTC":
        return ticks
    per_second = 10 ** UNIT_DIGITS[times.type.unit]

    def steady_offset(day: int) -> int | None:
        offsets = {utc_offset((day + nearby) * DAY, zone) for nearby in range(-2, 4)}
        return direction * offsets.pop() * per_second if len(offsets) == 1 else None

    return pc.add(ticks, arrays.each(pc.divide(ticks, DAY * per_second), steady_offset, pa.int64()))


def normalise_times(
    strings: pa.Array, kind: TimeKind, zone: str, read: Callable[[str], ExactTime | None] = parse_exact_time
) -> pa.Array:
    """The canonical spelling of each string that is a moment, in the given kind if it has one. Null for the others."""

    def exactly(text: str) -> str | None:
        moment = read(text)
        return str(moment.to(kind, zone) or moment) if moment else None

    texts = format_times(_parse_common(strings, MICROSECOND_TYPES[kind], zone))
    rest = arrays.present(strings) & ~arrays.present(texts)
    return arrays.put(texts, rest, arrays.each(strings.filter(rest), exactly))
