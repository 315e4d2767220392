"""Parse and print the type names of jobs: `long`, `decimal(12,2)`, `array<record<sku: string not null>>`.

The parser also accepts Arrow's names, such as `int64` and `timestamp[ms, tz=UTC]`. Manifests have their own names,
which are part of a stored format and never change.
"""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import pyarrow as pa

from airflow_provider_megadiff.errors import JobError, suggest
from airflow_provider_megadiff.values.paths import Segment, Wildcard, is_plain_name
from airflow_provider_megadiff.values.time.iso import UNIT_DIGITS
from airflow_provider_megadiff.values.types import decimal_type, is_binary, is_list, plain_type

T = TypeVar("T")

_MAX_LEVELS = 32
_SCALARS = {
    "string": pa.string(),
    "boolean": pa.bool_(),
    "int": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "bytes": pa.binary(),
    "uuid": pa.uuid(),
    "date": pa.date32(),
    "interval": pa.month_day_nano_interval(),
    "null": pa.null(),
    "json": pa.json_(),
    "any": pa.json_(),
    **{name: pa.type_for_alias(name) for name in ("int8", "int16", "uint8", "uint16", "uint32", "uint64")},
    **{f"epoch_{unit}": pa.int64() for unit in UNIT_DIGITS},
}
_WITH_UNIT: dict[str, Callable[[str], pa.DataType]] = {
    "time": lambda unit: pa.time32(unit) if unit in ("s", "ms") else pa.time64(unit),
    "timestamp": lambda unit: pa.timestamp(unit, "UTC"),
    "local_timestamp": pa.timestamp,
    "duration": pa.duration,
}
_WITH_ARGUMENTS = ("decimal", "enum", "array", "map", "record", "union")
_SYNONYMS = {
    "bigint": "long",
    "binary": "bytes",
    "bool": "boolean",
    "date32[day]": "date",
    "date32": "date",
    "decimal128": "decimal",
    "decimal256": "decimal",
    "epoc": "epoch_ms",
    "float32": "float",
    "float64": "double",
    "int32": "int",
    "int64": "long",
    "integer": "int",
    "list": "array",
    "month_day_nano_interval": "interval",
    "number": "double",
    "struct": "record",
}
_EXTENSIONS = {"arrow.uuid": "uuid", "arrow.json": "json"}
_ARROW_TIME = re.compile(r"(time|duration|timestamp)(?:32|64)?\[(s|ms|us|ns)(, *tz=[^\]]+)?\]", re.IGNORECASE)
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|timestamp\[[^\]]*\]|[^\s"<>(),:]+|\S', re.DOTALL)


@dataclass(frozen=True)
class NamedType:
    """A type as a job names it, with the constraints that Arrow types cannot express, such as `not null`."""

    name: str
    arrow: pa.DataType
    """JSON, if any value inside may be of several types."""
    required: bool = False
    members: Mapping[Segment, "NamedType"] = field(default_factory=dict)
    """The types directly inside an array, map or record."""
    branches: tuple["NamedType", ...] = ()
    symbols: tuple[str, ...] = ()

    @classmethod
    def of(cls, scalar: pa.DataType) -> "NamedType":
        """Wrap a scalar Arrow type."""
        return cls(str(scalar), scalar)

    @property
    def is_open(self) -> bool:
        """Whether its values may have several types, so that only canonical text can hold them."""
        return isinstance(self.arrow, pa.JsonType)

    @property
    def epoch_unit(self) -> str | None:
        """The unit of a time that is stored as a count since 1970. None for any other type."""
        return self.name.removeprefix("epoch_") if self.name.startswith("epoch_") else None

    def __str__(self) -> str:
        if self.branches:
            return f"union<{', '.join(map(str, self.branches))}>"
        return format_type(self.arrow) if self.name in (*_WITH_UNIT, "decimal") else self.name


def parse_type(text: str) -> NamedType:
    """Parse the name of a type.

    Raises:
        JobError: The text is not a type.
    """
    parser = _Parser(text)
    parsed = parser.parse(0)
    parser.expect("")
    return parsed


def format_type(data_type: pa.DataType) -> str:
    """Return the name that a job gives to an Arrow type. Use it in every summary and message.

    The name describes the values and not their layout. It leaves out a timestamp's display zone, the width of
    fixed-size bytes, and dictionary encoding. `parse_type` reads it back, unless a map has other keys than strings.
    """
    data_type = plain_type(data_type)
    if pa.types.is_nested(data_type):
        return _format_nested(data_type)
    if pa.types.is_decimal(data_type):
        return f"decimal({data_type.precision},{data_type.scale})"
    if is_binary(data_type):
        return "bytes"
    if pa.types.is_timestamp(data_type):
        name = "timestamp" if data_type.tz else "local_timestamp"
    elif pa.types.is_time(data_type):
        name = "time"
    elif pa.types.is_duration(data_type):
        name = "duration"
    else:
        return next((name for name, known in _SCALARS.items() if known == data_type), str(data_type))
    return name if data_type.unit == "us" else f"{name}({data_type.unit})"


def _format_nested(data_type: pa.DataType) -> str:
    if is_list(data_type):
        return f"array<{format_type(data_type.value_type)}>"
    if pa.types.is_map(data_type):
        keys = "" if data_type.key_type == pa.string() else f"{format_type(data_type.key_type)}, "
        return f"map<{keys}{format_type(data_type.item_type)}>"
    if pa.types.is_union(data_type):
        return f"union<{', '.join(format_type(branch.type) for branch in data_type)}>"
    fields = [f"{_format_field_name(member.name)}: {format_type(member.type)}" for member in data_type]
    return f"record<{', '.join(fields)}>"


def _format_field_name(name: str) -> str:
    return name if is_plain_name(name) else json.dumps(name, ensure_ascii=False)


def _nested_type(name: str, arrow: pa.DataType, members: Sequence[tuple[Segment, NamedType]]) -> NamedType:
    is_open = any(member.is_open for _, member in members)
    return NamedType(name, pa.json_() if is_open else arrow, members=dict(members))


class _Parser:
    """A recursive-descent parser. The tokens are held in reverse, so the next one is the last."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._tokens = _TOKEN.findall(text)[::-1]

    def parse(self, level: int) -> NamedType:
        if level > _MAX_LEVELS:
            raise self._error(f"it is nested deeper than the limit of {_MAX_LEVELS} levels.")
        name = self._read_word("a type").lower()
        parsed = self._parse_named(_SYNONYMS.get(name, name), lambda: self.parse(level + 1))
        if self._skip("not"):
            self.expect("null")
            return replace(parsed, required=True)
        return parsed

    def _parse_named(self, name: str, inner: Callable[[], NamedType]) -> NamedType:
        if name in _SCALARS:
            return NamedType(name, _SCALARS[name])
        if name in _WITH_UNIT:
            return NamedType(name, _WITH_UNIT[name](self._parse_unit()))
        if arrow_time := _ARROW_TIME.fullmatch(name):
            kind, unit, zone = arrow_time.groups()
            kind = "local_timestamp" if kind == "timestamp" and not zone else kind
            return NamedType(kind, _WITH_UNIT[kind](unit))
        match name:
            case "extension":
                return self._parse_named(self._parse_extension(), inner)
            case "decimal":
                return NamedType(name, self._parse_decimal())
            case "enum":
                return NamedType(
                    name, pa.string(), symbols=tuple(self._parse_list("()", lambda: self._read_word("a symbol")))
                )
            case "union":
                return NamedType(name, pa.json_(), branches=tuple(self._parse_list("<>", inner)))
            case "record":
                return self._parse_record(inner)
            case "array" | "map":
                return self._build_container(name, self._parse_list("<>", lambda: self._parse_item(inner)))
        raise self._error(f"{name!r} is unknown. {suggest(name, [*_WITH_UNIT, *_WITH_ARGUMENTS, *_SCALARS])}")

    def _parse_extension(self) -> str:
        name = ", ".join(self._parse_list("<>", lambda: self._read_word("an extension's name")))
        if name not in _EXTENSIONS:
            raise self._error(f"the extension {name!r} is unknown. {suggest(name, _EXTENSIONS)}")
        return _EXTENSIONS[name]

    def _parse_item(self, inner: Callable[[], NamedType]) -> NamedType:
        """Parse the type inside a list, without the name that Arrow gives it, as in list<item: int64>."""
        if self._tokens[-2:] in ([":", "item"], [":", "element"]):
            del self._tokens[-2:]
        return inner()

    def _parse_unit(self) -> str:
        if self._peek() != "(":
            return "us"
        units = self._parse_list("()", lambda: self._read_word("a unit").lower())
        if len(units) > 1 or units[0] not in UNIT_DIGITS:
            raise self._error("the unit must be s, ms, us or ns.")
        return units[0]

    def _parse_decimal(self) -> pa.DataType:
        numbers = self._parse_list("()", lambda: self._read_word("a number")) if self._peek() == "(" else []
        if 1 <= len(numbers) <= 2 and all(re.fullmatch("[0-9]{1,2}", number) for number in numbers):
            precision = int(numbers[0])
            scale = int(numbers[1]) if len(numbers) == 2 else 0
            if 1 <= precision <= 76 and scale <= precision:
                return decimal_type(precision, scale)
        raise self._error("give its digits (at most 76), and how many of them follow the point, as in decimal(12,2).")

    def _parse_record(self, inner: Callable[[], NamedType]) -> NamedType:
        def parse_field() -> tuple[str, NamedType]:
            name = self._read_word("a field's name")
            self.expect(":")
            return name, inner()

        fields = self._parse_list("<>", parse_field)
        if len(dict(fields)) < len(fields):
            raise self._error("two fields of a record have the same name.")
        return _nested_type("record", pa.struct([(name, found.arrow) for name, found in fields]), fields)

    def _build_container(self, name: str, inner: list[NamedType]) -> NamedType:
        *keys, item = inner
        if name == "array" and not keys:
            return _nested_type(name, pa.list_(item.arrow), [(Wildcard.ITEM, item)])
        if name == "map" and [key.name for key in keys] in ([], ["string"]):
            return _nested_type(name, pa.map_(pa.string(), item.arrow), [(Wildcard.KEY, item)])
        raise self._error(f"give only the type of the values, as in {name}<long>.")

    def _parse_list(self, brackets: str, item: Callable[[], T]) -> list[T]:
        self.expect(brackets[0])
        items = [item()]
        while self._skip(","):
            items.append(item())
        self.expect(brackets[1])
        return items

    def _read_word(self, what: str) -> str:
        token = self._peek()
        if token in '"<>(),:':
            raise self._error(f"expected {what}, but found {self._describe_next()}.")
        try:
            word: str = json.loads(token) if token.startswith('"') else token
            word.encode()
        except ValueError:
            raise self._error(f"{token!r} is not a well-formed name.") from None
        self._tokens.pop()
        return word

    def expect(self, token: str) -> None:
        if not self._skip(token):
            raise self._error(f"expected {repr(token) if token else 'the end'}, but found {self._describe_next()}.")

    def _skip(self, token: str) -> bool:
        found = self._peek().lower() == token
        if found:
            del self._tokens[-1:]
        return found

    def _peek(self) -> str:
        return self._tokens[-1] if self._tokens else ""

    def _describe_next(self) -> str:
        return repr(self._peek()) if self._tokens else "the end"

    def _error(self, cause: str) -> JobError:
        return JobError(f"{self._text[:200]!r} is not a type: {cause}")
