"""Convert canonical text to other types for comparison. A value that cannot be converted is left unchanged."""

from dataclasses import replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.diff.rules.scope import RuleSettings
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Transform
from airflow_provider_megadiff.values.json import canonical, documents, marks
from airflow_provider_megadiff.values.json.documents import JsonType, json_types
from airflow_provider_megadiff.values.json.from_arrow import render
from airflow_provider_megadiff.values.parse import TextReader, containers, parse_scalars
from airflow_provider_megadiff.values.time import iso
from airflow_provider_megadiff.values.time.patterns import CLOCK, DATE, OFFSET
from airflow_provider_megadiff.values.time.reference import TimeKind
from airflow_provider_megadiff.values.type_names import NamedType
from airflow_provider_megadiff.values.types import is_number, is_whole_number
from airflow_provider_megadiff.values.uuids import parse_uuids

_BOOLEAN = NamedType.of(pa.bool_())
_BARE_UUID = "".join(f"([0-9a-fA-F]{{{digits}}})" for digits in (8, 4, 4, 4, 12))
_BASE64_OF_16_BYTES = f'"{marks.BYTES}?[A-Za-z0-9+/]{{21}}[AQgw]=="'
_TIME = rf'^("(?:[+-]?[0-9]*{DATE}[Tt ])?{CLOCK}'
_ZONE = rf'((?:z|{OFFSET})?")$'


def _read_strings(texts: pa.Array, read: Transform, *, numbers: bool = False) -> pa.Array:
    """Apply `read` to the content of each string. It returns canonical text, or null to keep the original."""
    types = json_types(texts)
    readable = (types == JsonType.STRING) | (numbers & (types == JsonType.NUMBER))
    return arrays.update(texts, readable, lambda found: pc.coalesce(read(canonical.content(found)), found))


def convert_as(texts: pa.Array, settings: RuleSettings, reader: TextReader) -> pa.Array:
    """Convert values to the type that a rule's `as` names."""
    match settings.as_:
        case "number":  # with an explicit rule, 007 is 7
            return as_numbers(replace(reader, leading_zeros=True), texts)
        case "boolean":
            return _read_strings(texts, lambda found: render(reader.read(found, _BOOLEAN)), numbers=True)
        case "timestamp":
            read = partial(reader.instant_texts, pattern=settings.format, unit=settings.unit)
            return _read_strings(texts, lambda found: canonical.quote(read(found)), numbers=True)
        case "uuid":
            return as_uuids(texts)
        case "json":
            return as_json(texts)
    return as_strings(texts)


def as_strings(texts: pa.Array) -> pa.Array:
    """Turn every value but null into a string that holds its canonical text."""
    types = json_types(texts)
    return arrays.update(texts, (types > JsonType.NULL) & (types != JsonType.STRING), canonical.quote)


def as_numbers(reader: TextReader, texts: pa.Array) -> pa.Array:
    """Read strings as numbers."""
    return _read_strings(texts, reader.number_texts)


def as_text_or_numbers(reader: TextReader, texts: pa.Array) -> pa.Array:
    """Read values as numbers where possible, and as strings elsewhere."""
    return as_numbers(reader, as_strings(texts))


def as_uuids(texts: pa.Array) -> pa.Array:
    """Read 16 bytes as a UUID, and also its text: in either letter case, with or without hyphens."""

    def from_bytes(found: pa.Array) -> pa.Array:
        raw = parse_scalars(canonical.content(marks.unmark_bytes(found)), pa.binary())
        return render(raw.cast(pa.binary(16)).cast(pa.uuid()))

    def from_text(strings: pa.Array) -> pa.Array:
        strings = pc.utf8_trim_whitespace(strings)
        bare = arrays.matching(strings, _BARE_UUID)
        add_hyphens = partial(pc.replace_substring_regex, pattern=_BARE_UUID, replacement=r"\1-\2-\3-\4-\5")
        return render(parse_uuids(arrays.update(strings, bare, add_hyphens)))

    is_16_bytes = arrays.matching(texts, _BASE64_OF_16_BYTES)
    may_be_text = ~is_16_bytes & ~marks.is_bytes(texts)
    return arrays.update_all(texts, [(is_16_bytes, from_bytes), (may_be_text, partial(_read_strings, read=from_text))])


def split_strings(texts: pa.Array, separator: str) -> pa.Array:
    """Split each string into a list of strings. The empty string becomes the empty list, and bytes stay whole."""

    def split(strings: pa.Array) -> pa.Array:
        return pc.if_else(pc.equal(strings, ""), "[]", render(pc.split_pattern(strings, separator)))

    return arrays.update(texts, ~marks.is_bytes(texts), partial(_read_strings, read=split))


def as_json(texts: pa.Array) -> pa.Array:
    """Parse strings as JSON."""
    return _read_strings(texts, canonical.read_json)


def as_json_containers(texts: pa.Array) -> pa.Array:
    """Read the strings whose whole content is a JSON list or map."""
    return _read_strings(
        texts, lambda found: canonical.read_json(arrays.keep(found, arrays.matching(found, r"(?s)\s*[\[{].*")))
    )


def as_containers(texts: pa.Array) -> pa.Array:
    """Read the cells that hold a list or map, in JSON or as a PostgreSQL array."""
    return _read_strings(texts, containers.parse_containers)


def as_lists(texts: pa.Array) -> pa.Array:
    """Read the cells that hold a list, in JSON or as a PostgreSQL array."""
    return _read_strings(texts, containers.parse_lists)


def as_arrays_of(to: pa.DataType, reader: TextReader, texts: pa.Array) -> pa.Array:
    """Read cells as arrays of any dimension, with elements of one type."""

    def elements(items: pa.Array) -> pa.Array:
        is_list = json_types(items) == JsonType.LIST
        return arrays.update_all(items, [(is_list, lists), (~is_list, partial(as_cells_of, to, reader))])

    def lists(found: pa.Array) -> pa.Array:
        members = documents.split(found, JsonType.LIST)
        return members.with_values(elements(members.values)).join()

    if isinstance(to, pa.JsonType):
        return _read_strings(texts, partial(containers.parse_lists, json_elements=True))
    texts = as_lists(texts)
    return arrays.update(texts, json_types(texts) == JsonType.LIST, lists)


def as_times(kind: TimeKind, reader: TextReader, texts: pa.Array) -> pa.Array:
    """Read strings as dates, times or timestamps."""
    return _read_strings(texts, lambda found: canonical.quote(reader.time_texts(found, kind)))


def as_type(to: pa.DataType, reader: TextReader, texts: pa.Array) -> pa.Array:
    """Read strings as a type that JSON can only hold as a string, such as a UUID."""
    return _read_strings(texts, lambda found: render(reader.read(found, NamedType.of(to))))


def as_base64(reader: TextReader, texts: pa.Array) -> pa.Array:
    """Read strings as bytes. Only those in hex or with white space can change, so no others are decoded."""
    others = arrays.to_flags(pc.match_substring_regex(texts, r"[^A-Za-z0-9+/=\"]"))
    return arrays.update(texts, others, partial(as_type, pa.binary(), reader))


def as_cells_of(to: pa.DataType, reader: TextReader, texts: pa.Array) -> pa.Array:
    """Read untyped cells, or the scalars inside them, as the other side's scalar type."""
    values = render(reader.read_json(texts, NamedType.of(to)))
    unparsed = ~arrays.present(values)
    return arrays.put(values, unparsed, _keep_unparsed(to, reader, texts.filter(unparsed)))


def parse_cells(cells: pa.Array, to: pa.DataType, reader: TextReader) -> tuple[pa.Array, pa.Array]:
    """Parse cells as a type. Return the values, and the canonical text of the cells that do not fit."""
    values = reader.read(cells, NamedType.of(to))
    if values.null_count == cells.null_count:
        return values, pa.nulls(len(cells), pa.string())
    unparsed = arrays.present(cells) & ~arrays.present(values)
    return values, arrays.spread(_keep_unparsed(to, reader, canonical.quote(cells.filter(unparsed))), unparsed)


def _keep_unparsed(to: pa.DataType, reader: TextReader, texts: pa.Array) -> pa.Array:
    """Keep a number or time that only has too many digits as a number or time, so that a tolerance can accept it."""
    if is_number(to):
        return _read_strings(texts, partial(reader.number_texts, whole=is_whole_number(to)))
    kind = iso.time_kind(to)
    return as_times(kind, reader, texts) if kind else texts


def trim_strings(texts: pa.Array) -> pa.Array:
    """Remove white space from both ends of each string."""
    return _read_strings(texts, lambda found: canonical.quote(pc.utf8_trim_whitespace(found)))


def fold_case(texts: pa.Array) -> pa.Array:
    """Apply Unicode case folding to each string."""

    def fold(strings: pa.Array) -> pa.Array:
        non_ascii = ~arrays.to_flags(pc.string_is_ascii(strings))
        return canonical.quote(
            arrays.update(pc.ascii_lower(strings), non_ascii, partial(arrays.each, function=str.casefold))
        )

    return _read_strings(texts, fold)


def truncate_times(texts: pa.Array, precision: str) -> pa.Array:
    """Drop the digits beyond a precision, and trailing zeros, from strings that are ISO 8601 times."""
    digits = iso.UNIT_DIGITS[precision]
    if digits:
        texts = pc.replace_substring_regex(texts, rf"{_TIME}\.[0-9]{{{digits}}})[0-9]+{_ZONE}", r"\1\2")
        return pc.replace_substring_regex(texts, rf"{_TIME})(?:(\.[0-9]*[1-9])0+|\.0+){_ZONE}", r"\1\2\3")
    return pc.replace_substring_regex(texts, rf"{_TIME})\.[0-9]+{_ZONE}", r"\1\2")
