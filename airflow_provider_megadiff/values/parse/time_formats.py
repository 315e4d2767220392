"""Parse dates and times by the formats that a job gives: Joda-Time patterns, `iso`, and counts since 1970."""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.parse.dates import read_time
from airflow_provider_megadiff.values.parse.epochs import epochs_as_iso
from airflow_provider_megadiff.values.time import iso
from airflow_provider_megadiff.values.time.joda import ABBREVIATIONS, compile_pattern
from airflow_provider_megadiff.values.time.patterns import DATE, OFFSET
from airflow_provider_megadiff.values.time.reference import ExactTime, TimeKind, find_zone, parse_exact_time, utc_offset

ISO = "iso"
EPOCHS = {f"epoch_{unit}": unit for unit in iso.UNIT_DIGITS}

_ANY_CLOCK = "[0-9]{2}:[0-9:.]*"
_LOOKS_LIKE_ISO = f"{DATE}(?:[T ]{_ANY_CLOCK}{OFFSET}?)?|{_ANY_CLOCK}"
_NAMED_ZONE = f"(?i)^(?P<local>.*[0-9]) ?(?P<zone>{'|'.join(ABBREVIATIONS)})$"
_DAY_ZERO = "1970-01-01 "

_ToIso = Callable[[pa.Array], pa.Array]
"""Returns ISO 8601 for the strings that are in one format, and null for the others."""


def check_patterns(patterns: Sequence[str]) -> None:
    """Raise a `JobError` for the first pattern that is not a valid time format."""
    for pattern in patterns:
        if pattern.lower() not in (ISO, *EPOCHS):
            compile_pattern(pattern)


def parse_with_patterns(
    strings: pa.Array,
    patterns: Sequence[str],
    to: pa.DataType,
    zone: str = "UTC",
    *,
    truncate: bool = False,
    prefix: bool = False,
    this_year: int | None = None,
) -> pa.Array:
    """Parse each string by the first format that matches it.

    The result is null where no format matches, or the type cannot hold the value.

    Args:
        strings: The text to read.
        patterns: The formats. If there are none, any text is read that has a single possible meaning.
        to: A date, time or timestamp type.
        zone: The zone of times that name none.
        truncate: Drop the parts of a time that the type cannot hold.
        prefix: Let a pattern that does not match a whole text read its start.
        this_year: A two-digit year lies from 80 years before this year to 19 after.
    """
    if not patterns and not truncate:
        return iso.parse_times(strings, to, zone, read_time)
    found = pa.nulls(len(strings), to)
    for to_iso in _iso_converters(patterns, to, prefix, this_year or datetime.now(UTC).year):
        rest = arrays.present(strings) & ~arrays.present(found)
        if not rest.any():
            break
        texts = to_iso(arrays.select(strings, rest))
        found = arrays.put(found, rest, iso.parse_times(_truncate(texts, to, zone) if truncate else texts, to, zone))
    return found


def _iso_converters(patterns: Sequence[str], to: pa.DataType, prefix: bool, this_year: int) -> Iterator[_ToIso]:
    if not patterns:
        yield _convert_unambiguous
    for pattern in patterns:
        if pattern.lower() == ISO:
            yield _convert_iso
        elif pattern.lower() in EPOCHS:
            yield partial(epochs_as_iso, EPOCHS[pattern.lower()])
        else:
            yield partial(_convert_pattern, pattern, to, this_year, prefix=False)
            if prefix:
                yield partial(_convert_pattern, pattern, to, this_year, prefix=True)


def _convert_unambiguous(strings: pa.Array) -> pa.Array:
    def to_iso(text: str) -> str | None:
        return str(read_time(text) or text)

    return arrays.update(strings, ~arrays.matching(strings, _LOOKS_LIKE_ISO), partial(arrays.each, function=to_iso))


def _convert_iso(strings: pa.Array) -> pa.Array:
    def with_zone_names(texts: pa.Array) -> pa.Array:
        return pc.coalesce(_localise(*pc.extract_regex(texts, _NAMED_ZONE).flatten()), texts)

    return arrays.update(strings, arrays.matching(strings, "(?i).*(?:T|UTC)"), with_zone_names)


def _convert_pattern(text: str, to: pa.DataType, this_year: int, strings: pa.Array, *, prefix: bool) -> pa.Array:
    pattern = compile_pattern(text)
    texts, zones = pattern.read(strings, this_year, prefix=prefix)
    if zones is not None:
        return _localise(texts, zones)
    if pa.types.is_time(to) and not pattern.fields & {"y", "M", "month", "d", "D", "Z"}:
        return pc.utf8_slice_codeunits(texts, len(_DAY_ZERO))
    if pa.types.is_date(to) and not pattern.fields & set("HkhKmsSaZ"):
        return pc.utf8_slice_codeunits(texts, 0, len(_DAY_ZERO) - 1)
    return texts


def _localise(local: pa.Array, zones: pa.Array) -> pa.Array:
    """Convert local times to instants, each in the zone named beside it. An unknown zone gives null."""

    def localise(name: str, texts: pa.Array) -> pa.Array:
        zone = ABBREVIATIONS.get(name.upper(), name)
        if find_zone(zone) is None:
            return pa.nulls(len(texts), pa.string())
        instants = iso.normalise_times(texts, TimeKind.INSTANT, zone)
        return arrays.keep(instants, arrays.to_flags(pc.ends_with(instants, "Z")))

    names = zones.unique().drop_null().to_pylist()
    changes = [(arrays.to_flags(pc.equal(zones, name)), partial(localise, name)) for name in names]
    return arrays.update_all(arrays.keep(local, arrays.present(zones)), changes)


def _truncate(texts: pa.Array, to: pa.DataType, zone: str) -> pa.Array:
    """Remove the parts of ISO 8601 text that the type cannot hold."""
    if not pa.types.is_timestamp(to):
        dated = arrays.matching(texts, ".*[0-9][Tt ][0-9].*")
        part = r"T.*" if pa.types.is_date(to) else r".*T"
        texts = arrays.update(texts, dated, lambda found: pc.replace_substring_regex(wall_clock(found, zone), part, ""))
    if pa.types.is_date(to):
        return texts
    digits = iso.UNIT_DIGITS[to.unit]
    longer = arrays.matching(texts, f".*[.,][0-9]{{{digits + 1}}}.*")
    kept = rf"([.,][0-9]{{{digits}}})[0-9]+" if digits else r"()[.,][0-9]+"
    return arrays.update(texts, longer, lambda found: pc.replace_substring_regex(found, kept, r"\1"))


def wall_clock(texts: pa.Array, zone: str) -> pa.Array:
    """Convert ISO 8601 times to the zone's local time, even in the hour that repeats when the clocks go back."""

    def to_local(text: str) -> str | None:
        instant = parse_exact_time(text)
        if instant is None:
            return None
        return str(ExactTime(TimeKind.LOCAL, instant.seconds + utc_offset(instant.seconds, zone), instant.fraction))

    local = iso.normalise_times(texts, TimeKind.LOCAL, zone)
    return arrays.update(local, arrays.to_flags(pc.ends_with(local, "Z")), partial(arrays.each, function=to_local))
