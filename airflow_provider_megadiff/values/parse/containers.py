"""Parse a cell that holds a list or a map: JSON, or an array as PostgreSQL prints it, such as {1,NULL,"a b"}."""

import json
import re
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.json import canonical, reference

_BOUNDS = r"(?:(?:\[-?[0-9]+:-?[0-9]+\])+=)?"
_ELEMENT = r'"(?:[^"\\]|\\.)*"|[^{}",\\\s]+'
_ARRAY = re.compile(rf"\s*{_BOUNDS}(\{{.*\}})\s*", re.DOTALL | re.ASCII)
_TOKEN = re.compile(rf"({_ELEMENT})|(.)", re.DOTALL | re.ASCII)
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_PUNCTUATION = {"{": "[", "}": "]", ",": ","}


def parse_containers(strings: pa.Array) -> pa.Array:
    """Return the canonical text of each cell that is a JSON list, map or null, or else an array of JSON values."""
    found = canonical.read_json(arrays.keep(strings, arrays.matching(strings, r"(?s)\s*(?:[\[{].*|null\s*)")))
    rest = arrays.present(strings) & ~arrays.present(found)
    return arrays.put(found, rest, _parse_sql_arrays(strings.filter(rest), json_elements=True))


def parse_lists(strings: pa.Array, *, json_elements: bool = False) -> pa.Array:
    """Parse cells that are known to be lists, so that {} is an empty one.

    The elements of a PostgreSQL array become strings, to be read as their type, unless they are `json_elements`.
    """
    found = _parse_sql_arrays(strings, json_elements=json_elements)
    rest = arrays.present(strings) & ~arrays.present(found)
    return arrays.put(found, rest, parse_containers(strings.filter(rest)))


def _parse_sql_arrays(strings: pa.Array, *, json_elements: bool) -> pa.Array:
    candidates = arrays.keep(strings, arrays.to_flags(pc.match_substring_regex(strings, rf"^\s*{_BOUNDS}\{{")))
    return canonical.read_json(arrays.each(candidates, partial(_array_to_json, json_elements)))


def _array_to_json(json_elements: bool, text: str) -> str | None:
    """Rewrite an array token by token. The result is well-formed JSON only if the array is well formed."""
    match = _ARRAY.fullmatch(text)
    if match is None:
        return None
    pieces = []
    for element, other in _TOKEN.findall(match[1]):
        if other and other not in _PUNCTUATION:
            return None
        pieces.append(_PUNCTUATION[other] if other else _element_to_json(element, json_elements))
    return " ".join(pieces)


def _element_to_json(token: str, is_json: bool) -> str:
    if token.upper() == "NULL":
        return "null"
    content = _ESCAPE.sub(r"\1", token[1:-1]) if token.startswith('"') else token
    try:
        return reference.canonical(content) if is_json else reference.string(content)
    except json.JSONDecodeError:
        return reference.string(content)
