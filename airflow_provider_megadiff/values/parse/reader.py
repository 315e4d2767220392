"""The policy for reading text that people and databases write: white space, decimal marks, words and formats."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Transform
from airflow_provider_megadiff.values.json import canonical
from airflow_provider_megadiff.values.json.documents import JsonType, json_types
from airflow_provider_megadiff.values.parse.dates import read_time
from airflow_provider_megadiff.values.parse.decimal_marks import drop_ambiguous_numbers, with_decimal_point
from airflow_provider_megadiff.values.parse.epochs import epochs_as_iso
from airflow_provider_megadiff.values.parse.numbers import number_texts, parse_nearest_floats
from airflow_provider_megadiff.values.parse.scalars import parse_booleans, parse_hex, parse_scalars
from airflow_provider_megadiff.values.parse.time_formats import EPOCHS, check_patterns, parse_with_patterns
from airflow_provider_megadiff.values.time import iso
from airflow_provider_megadiff.values.time.reference import TimeKind, parse_exact_time
from airflow_provider_megadiff.values.type_names import NamedType
from airflow_provider_megadiff.values.types import is_binary, is_number, is_whole_number

Format = tuple[str, ...]
"""Time patterns to try in order, a boolean's pairs of texts, or the encoding of bytes."""

TRUE_OR_FALSE: Format = ("true/false",)
_BOOLEAN_WORDS: Format = (*TRUE_OR_FALSE, "t/f", "yes/no", "y/n", "1/0")


def is_time(to: NamedType) -> bool:
    """Tell whether a type is a date, a time or a timestamp, including one that is stored as an epoch count."""
    return bool(to.epoch_unit or iso.time_kind(to.arrow))


def takes_format(to: NamedType) -> bool:
    """Tell whether a job may give a format for this type."""
    return is_time(to) or to.name in ("boolean", "bytes")


def check_format(to: NamedType, given: Format) -> None:
    """Raise a `JobError` if the format is not valid for this type."""
    if is_time(to):
        check_patterns(given)
    elif to.name == "boolean":
        words = [pair.lower().split("/") for pair in given]
        if any(len(pair) != 2 for pair in words) or {pair[0] for pair in words} & {pair[1] for pair in words}:
            raise JobError(f"{given[0]!r} is not a format for a boolean. Give the texts for true and false, as in Y/N.")
    elif len(given) > 1 or _encode(given[0], "") is None:
        raise JobError(f"{given[0]!r} is not a format for bytes. Give one encoding, such as utf-8.")


@dataclass(frozen=True)
class TextReader:
    """Reads strings as typed values. Each method returns null where a string does not fit, or could mean two things.

    Attributes:
        zone: The time zone of times that name none.
        decimal_mark: Without one, a number is read only if it has a single reading.
        mixed_marks: The field is known to mix decimal marks, so 1.250 has two readings in any type.
        currency: Numbers may come with a currency symbol.
        padded: Strings are padded with spaces, which are not part of the value.
        leading_zeros: Read 007 as 7.
        nearest_float: Round a number to the nearest float.
        truncate_times: Drop the parts of a time that its type cannot hold.
        prefix: A time pattern that does not fit a whole text may read its start.
        this_year: A two-digit year lies from 80 years before this year to 19 after.
    """

    zone: str = "UTC"
    decimal_mark: str | None = None
    mixed_marks: bool = False
    currency: bool = False
    padded: bool = False
    leading_zeros: bool = False
    nearest_float: bool = False
    truncate_times: bool = False
    prefix: bool = False
    this_year: int | None = None

    def read(self, strings: pa.Array, to: NamedType, given: Format = ()) -> pa.Array:
        """Read strings as a scalar type. White space around a value counts only in a string or an enum."""
        if to.symbols:
            return arrays.keep(strings, arrays.to_flags(pc.is_in(strings, pa.array(to.symbols))))
        if pa.types.is_string(to.arrow):
            return pc.ascii_rtrim(strings, " ") if self.padded else strings
        if is_time(to):
            return _read_or_clean(partial(self._read_times, to, given), strings)
        if is_number(to.arrow):
            parse = parse_nearest_floats if self.nearest_float and pa.types.is_floating(to.arrow) else parse_scalars
            return self._read_numbers(partial(parse, to=to.arrow), strings, whole=is_whole_number(to.arrow))
        if pa.types.is_boolean(to.arrow):
            return _read_or_clean(
                partial(parse_booleans, pairs=(*given, *TRUE_OR_FALSE) if given else _BOOLEAN_WORDS), strings
            )
        if is_binary(to.arrow):
            return _read_or_clean(partial(_read_bytes, to.arrow, given), strings)
        return _read_or_clean(partial(parse_scalars, to=to.arrow), strings)

    def read_json(self, texts: pa.Array, to: NamedType, given: Format = ()) -> pa.Array:
        """Read canonical text as a scalar type. A JSON number has a decimal point, whatever the decimal mark."""
        types = json_types(texts)
        values = self.read(canonical.content(arrays.keep(texts, types == JsonType.STRING)), to, given)
        others = (types == JsonType.NUMBER) | (types == JsonType.BOOLEAN)
        if not others.any():
            return values
        unmarked = replace(self, decimal_mark=None, mixed_marks=False)
        return arrays.put(values, others, unmarked.read(arrays.select(texts, others), to, given))

    def number_texts(self, strings: pa.Array, *, whole: bool = False) -> pa.Array:
        """Return the canonical text of numbers of any length. `whole` says that whole numbers are expected."""
        return self._read_numbers(number_texts, strings, whole=whole)

    def time_texts(self, strings: pa.Array, kind: TimeKind) -> pa.Array:
        """Return the ISO 8601 text of times of any precision, converted to `kind` where that is exact."""
        return _read_or_clean(partial(iso.normalise_times, kind=kind, zone=self.zone, read=read_time), strings)

    def instant_texts(self, strings: pa.Array, pattern: str | None, unit: str | None) -> pa.Array:
        """Return the ISO 8601 text of instants written in a pattern, as a count of a unit, or with neither."""

        def by_pattern(text: str, precision: str, rest: pa.Array) -> pa.Array:
            return iso.format_times(parse_with_patterns(rest, [text], pa.timestamp(precision, "UTC"), self.zone))

        readers: list[Transform] = [partial(by_pattern, pattern, precision) for precision in ("us", "ns") if pattern]
        if unit:
            readers.append(partial(self._read_numbers, partial(epochs_as_iso, unit), whole=False))
        # Beside a pattern, no other order of day and month is tried. ISO 8601 is how a typed value arrives.
        read = parse_exact_time if pattern else read_time
        readers.append(partial(iso.normalise_times, kind=TimeKind.INSTANT, zone=self.zone, read=read))
        return _read_or_clean(partial(_read_with_first, readers), strings)

    def _read_numbers(self, parse: Transform, strings: pa.Array, *, whole: bool) -> pa.Array:
        def read(texts: pa.Array) -> pa.Array:
            if self.decimal_mark:
                return parse(with_decimal_point(texts, self.decimal_mark))
            return parse(drop_ambiguous_numbers(texts) if whole or self.mixed_marks else texts)

        return _read_or_clean(read, strings, self._clean_numbers)

    def _clean_numbers(self, strings: pa.Array) -> pa.Array:
        if self.currency:
            strings = pc.replace_substring_regex(strings, r"\p{Sc}", "", max_replacements=1)
        strings = pc.utf8_trim_whitespace(strings)
        if self.leading_zeros:
            strings = pc.replace_substring_regex(strings, "^([+-]?)0+([0-9])", r"\1\2", max_replacements=1)
        return strings

    def _read_times(self, to: NamedType, patterns: Format, strings: pa.Array) -> pa.Array:
        if self.decimal_mark and patterns and all(pattern.lower() in EPOCHS for pattern in patterns):
            strings = with_decimal_point(strings, self.decimal_mark)
        parse = partial(parse_with_patterns, truncate=self.truncate_times, prefix=self.prefix, this_year=self.this_year)
        if to.epoch_unit is None:
            return parse(strings, patterns, to.arrow, self.zone)
        instants = pa.timestamp(to.epoch_unit, "UTC")
        if patterns:
            return parse(strings, patterns, instants, self.zone).view(pa.int64())
        whole = arrays.matching(strings, "-?[0-9]+")
        others = parse(arrays.keep(strings, ~whole), (), instants, self.zone).view(pa.int64())
        return arrays.put(others, whole, parse_scalars(strings.filter(whole), pa.int64()))


def _read_or_clean(read: Transform, strings: pa.Array, clean: Transform = pc.utf8_trim_whitespace) -> pa.Array:
    """Read the strings, then clean and read again those that did not fit. Most need no cleaning."""
    values = read(strings)
    if values.null_count == strings.null_count:
        return values
    rest = arrays.present(strings) & ~arrays.present(values)
    return arrays.put(values, rest, read(clean(strings.filter(rest))))


def _read_with_first(readers: list[Transform], strings: pa.Array) -> pa.Array:
    first, *others = readers
    found = first(strings)
    for read in others:
        rest = arrays.present(strings) & ~arrays.present(found)
        if rest.any():
            found = arrays.put(found, rest, read(arrays.select(strings, rest)))
    return found


def _read_bytes(to: pa.DataType, given: Format, strings: pa.Array) -> pa.Array:
    if given:
        return arrays.each(strings, partial(_encode, given[0]), to)
    return _read_with_first([partial(parse_scalars, to=to), partial(parse_hex, to=to)], strings)


def _encode(encoding: str, text: str) -> bytes | None:
    with suppress(LookupError, ValueError):
        return text.encode(encoding)
    return None
