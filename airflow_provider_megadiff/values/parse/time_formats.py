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
from airflow_provider_megadiff.values.time.reference import ExactTime, TimeKind, find_zone, parse_exact_time, utc_offset

ISO = "iso"
EPOCHS = {f"epoch_{unit}": unit for unit in iso.UNIT_DIGITS}

_ISO_START = r"(?:[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9]{2}:[0-9:.]*(?:Z|[+-][0-9:]+)?)?|[0-9]{2}:[0-9:.]*)"
_NAMED_ZONE = f"(?i)^(?P<local>.*[0-9]) ?(?P<zone>{'|'.join(ABBREVIATIONS)})$"
_DAY_ZERO = "1970-01-01 "

_Spell = Callable[[pa.Array], pa.Array]
"""Gives ISO 8601 for the strings that are in one format, and null for the others."""


def check_patterns(patterns: Sequence[str]) -> None:
    """Raise a `JobError` for the first that is no format."""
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
    """Read each string by the first format that fits it. Null where none does, or the type cannot hold the value.

    With no format, any spelling is read that can mean just one thing. Times without a zone are in `zone`. `truncate`
    cuts a time to what the type holds. With `prefix`, a pattern that does not fit a whole text may read its start.
    A year of two digits lies from 80 years before `this_year` to 19 after.
    """
    if not patterns and not truncate:
        return iso.parse_times(strings, to, zone, read_time)
    found = pa.nulls(len(strings), to)
    for spell in _spellers(patterns, to, prefix, this_year or datetime.now(UTC).year):
        rest = arrays.present(strings) & ~arrays.present(found)
        if not rest.any():
            break
        texts = spell(arrays.select(strings, rest))
        found = arrays.put(found, rest, iso.parse_times(_cut(texts, to, zone) if truncate else texts, to, zone))
    return found


def _spellers(patterns: Sequence[str], to: pa.DataType, prefix: bool, this_year: int) -> Iterator[_Spell]:
    if not patterns:
        yield _unambiguous
    for pattern in patterns:
        if pattern.lower() == ISO:
            yield _iso
        elif pattern.lower() in EPOCHS:
            yield partial(epochs_as_iso, EPOCHS[pattern.lower()])
        else:
            for start in (False, True) if prefix else (False,):
                yield partial(_patterned, pattern, to, this_year, start)


def _unambiguous(strings: pa.Array) -> pa.Array:
    def spell(text: str) -> str | None:
        return str(read_time(text) or text)

    return arrays.update(strings, ~arrays.matching(strings, _ISO_START), partial(arrays.each, function=spell))


def _iso(strings: pa.Array) -> pa.Array:
    def with_zone_names(texts: pa.Array) -> pa.Array:
        return pc.coalesce(_placed(*pc.extract_regex(texts, _NAMED_ZONE).flatten()), texts)

    return arrays.update(strings, arrays.matching(strings, "(?i).*(?:T|UTC)"), with_zone_names)


def _patterned(text: str, to: pa.DataType, this_year: int, prefix: bool, strings: pa.Array) -> pa.Array:
    pattern = compile_pattern(text)
    texts, zones = pattern.read(strings, this_year, prefix=prefix)
    if zones is not None:
        return _placed(texts, zones)
    if pa.types.is_time(to) and not pattern.fields & {"y", "M", "month", "d", "D", "Z"}:
        return pc.utf8_slice_codeunits(texts, len(_DAY_ZERO))
    if pa.types.is_date(to) and not pattern.fields & set("HkhKmsSaZ"):
        return pc.utf8_slice_codeunits(texts, 0, len(_DAY_ZERO) - 1)
    return texts


def _placed(local: pa.Array, zones: pa.Array) -> pa.Array:
    """Local times as instants, each in the zone that is named beside it. Null for an unknown zone."""

    def place(name: str, texts: pa.Array) -> pa.Array:
        zone = ABBREVIATIONS.get(name.upper(), name)
        if find_zone(zone) is None:
            return pa.nulls(len(texts), pa.string())
        instants = iso.normalise_times(texts, TimeKind.INSTANT, zone)
        return arrays.keep(instants, arrays.to_flags(pc.ends_with(instants, "Z")))

    names = zones.unique().drop_null().to_pylist()
    changes = [(arrays.to_flags(pc.equal(zones, name)), partial(place, name)) for name in names]
    return arrays.update_all(arrays.keep(local, arrays.present(zones)), changes)


def _cut(texts: pa.Array, to: pa.DataType, zone: str) -> pa.Array:
    """ISO 8601 without the parts that the type cannot hold."""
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
    """Give what the zone's clocks show at these ISO 8601 times, even in an hour that they repeat."""

    def repeated_hour(text: str) -> str | None:
        if (instant := parse_exact_time(text)) is None:
            return None
        return str(ExactTime(TimeKind.LOCAL, instant.seconds + utc_offset(instant.seconds, zone), instant.fraction))

    local = iso.normalise_times(texts, TimeKind.LOCAL, zone)
    return arrays.update(local, arrays.to_flags(pc.ends_with(local, "Z")), partial(arrays.each, function=repeated_hour))
