"""Read the properties of a `.pull` file, and track which were read, so that none is silently ignored."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import javaproperties
from pydantic import ConfigDict
from pydantic.alias_generators import to_camel

from airflow_provider_megadiff.errors import JobError, error_context
from airflow_provider_megadiff.spec.base import Spec
from airflow_provider_megadiff.spec.limits import MAX_DEPTH

T = TypeVar("T")

Settings = dict[str, Any]
"""A part of a native job, as plain data."""

_REFERENCE = re.compile(r"\$\{([^${}]+)\}")
_SURROGATE = re.compile("[\ud800-\udfff]")
_MAX_CHARACTERS = 2**24
_JSON_TOKEN = re.compile(
    r"""(?P<strict>"(?:[^"\\]|\\.)*+"?|(?:true|false|null|-?[0-9][0-9.eE+-]*+)(?![^\s,:\]}]))"""
    r"""|'(?P<quoted>(?:[^'\\]|\\.)*+)'|(?P<bare>[^\s,:'"\[\]{}]+)""",
    re.DOTALL,
)


class Attributes(Spec):
    """A JSON object in a property. Its keys are in camel case, and its numbers and booleans may be quoted."""

    model_config = ConfigDict(alias_generator=to_camel, coerce_numbers_to_str=True)


class Properties:
    """The properties of one file.

    A blank property counts as absent. A variable takes precedence over the property that `${name}` refers to.
    """

    def __init__(self, text: str, variables: Mapping[str, str]) -> None:
        try:
            self._pairs: list[tuple[str, str]] = javaproperties.loads(text, object_pairs_hook=list)
        except javaproperties.InvalidUEscapeError:
            raise JobError(r"a \u is not followed by four hex digits. Double a literal backslash.") from None
        self._values = {name: value.strip() for name, value in self._pairs}
        self._expanded = {name: str(value) for name, value in variables.items()}
        self._read: set[str] = set()

    def __contains__(self, name: str) -> bool:
        return bool(self._values.get(name))

    def unread(self) -> dict[str, str]:
        """Return the properties that have a value and were never read."""
        return {name: value for name, value in self._values.items() if value and name not in self._read}

    def overwritten(self) -> list[str]:
        """List the properties that were read, and that have another value on an earlier line."""
        return sorted({n for n, value in self._pairs if n in self._read and value.strip() != self._values[n]})

    def text(self, name: str, default: str = "") -> str:
        """Read a property as text, with each `${name}` expanded."""
        self._read.add(name)
        with error_context(name):
            return _check_surrogates(self._expand(self._values.get(name, ""), (name,))) or default

    def names(self, name: str) -> list[str]:
        """Read a comma-separated list."""
        return split_list(self.text(name))

    def flag(self, name: str, *, default: bool = False) -> bool:
        """Read true or false."""
        text = self.text(name, str(default))
        with error_context(name):
            return parse_boolean(text)

    def number(self, name: str, default: int, least: int = 0) -> int:
        """Read a whole number that is at least `least`."""
        text = self.text(name, str(default))
        if not re.fullmatch("[0-9]{1,18}", text) or int(text) < least:
            raise JobError(f"{name}: this must be a whole number of at least {least}.")
        return int(text)

    def object(self, name: str, parse: Callable[[Any], T]) -> T:
        """Read a JSON object, and convert it with `parse`. An absent property is an empty object."""
        content = self._parse_json(name, dict)
        with error_context(name):
            return parse(content)

    def array(self, name: str, parse: Callable[[Any], T]) -> list[T]:
        """Read a JSON array, and convert each entry with `parse`. An absent property is an empty array."""
        entries = []
        for index, entry in enumerate(self._parse_json(name, list)):
            with error_context(f"{name}[{index}]"):
                entries.append(parse(entry))
        return entries

    def _parse_json(self, name: str, kind: type) -> Any:
        """Parse a property as JSON. A fraction stays text, so that the constant 1.10 keeps its zero."""
        text = self.text(name)
        with error_context(name):
            try:
                content = (
                    json.loads(_JSON_TOKEN.sub(_to_strict_json, text), strict=False, parse_float=str)
                    if text
                    else kind()
                )
                _check_surrogates(json.dumps(content, ensure_ascii=False))
            except (ValueError, RecursionError) as error:
                cause = error if isinstance(error, json.JSONDecodeError) else "it is too large or too deep"
                raise JobError(
                    f"not valid JSON: {cause}. End each line but the last with a backslash, and "
                    "write a backslash in a regular expression as four."
                ) from None
            if not isinstance(content, kind):
                raise JobError(f"this must be a JSON {'object' if kind is dict else 'array'}.")
        return content

    def _expand(self, text: str, within: tuple[str, ...]) -> str:
        pieces = _REFERENCE.split(text)
        pieces[1::2] = [self._resolve_reference(name, within) for name in pieces[1::2]]
        if sum(map(len, pieces)) > _MAX_CHARACTERS:
            raise JobError(f"the value is longer than the limit of {_MAX_CHARACTERS:,} characters.")
        return "".join(pieces)

    def _resolve_reference(self, name: str, within: tuple[str, ...]) -> str:
        self._read.add(name)
        if name not in self._expanded:
            if name not in self._values:
                raise JobError(f"${{{name}}} has no value. Define it, or give it as in --var {name}=VALUE.")
            if name in within or len(within) > MAX_DEPTH:
                raise JobError(f"${{{name}}} refers to itself, or through more than {MAX_DEPTH} other properties.")
            self._expanded[name] = self._expand(self._values[name], (*within, name))
        return self._expanded[name]


def split_list(text: str) -> list[str]:
    """Split text at commas, and drop blank entries."""
    return [piece.strip() for piece in text.split(",") if piece.strip()]


def parse_boolean(value: object) -> bool:
    """Parse true or false, in any letter case."""
    text = str(value).lower()
    if text not in ("true", "false"):
        raise JobError(f"{value!r} is neither true nor false.")
    return text == "true"


def simple_name(java_class: str) -> str:
    """Remove the package from the name of a Java class."""
    return java_class.rpartition(".")[2]


def _to_strict_json(token: re.Match[str]) -> str:
    """Rewrite a token as strict JSON. DIL's parser, Gson, also accepts single quotes and unquoted text."""
    if token["quoted"] is None:
        return token["strict"] or json.dumps(token["bare"])
    inner = re.sub(r'\\.|"', lambda found: {"\\'": "'", '"': '\\"'}.get(found[0], found[0]), token["quoted"])
    return f'"{inner}"'


def _check_surrogates(text: str) -> str:
    if _SURROGATE.search(text):
        raise JobError(r"a \u escape gives half of a surrogate pair. Add the other half.")
    return text
