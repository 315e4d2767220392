"""Infer the type of a document column from all its rows, and choose a shredding that holds them without loss."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.json import canonical
from airflow_provider_megadiff.values.json.documents import JsonType, json_types, split
from airflow_provider_megadiff.values.json.from_arrow import render
from airflow_provider_megadiff.values.parse.nested import from_texts
from airflow_provider_megadiff.values.paths import Path, Wildcard
from airflow_provider_megadiff.values.schema import Column, ColumnKind, Schema
from airflow_provider_megadiff.values.shredding import Shredding
from airflow_provider_megadiff.values.sparse import Cells, group_positions, is_rare, split_columns

MAX_FIELDS = 200
"""Objects with more distinct keys than this are maps."""
_MAX_NODES = 2_000  # every row pays for every field of a record, so a larger type stays text
_MAX_LEVELS = 12  # readers of Parquet and Avro limit the depth of a schema
_DECIMAL_DIGITS = 38
_WAITING_BYTES = 8 * 2**20

# Keys that are data and not names: numbers, dates, ids, addresses, and whatever is long or has an escape.
_DATA_KEY = r'"(?:\PL*|[0-9]{2}.*|.*[0-9a-fA-F-]{16}.*|.+@.+|.*[/\\].*|.{65,})"'


@dataclass(frozen=True)
class _Numbers:
    """What is known about some numbers, to choose a type that holds them all exactly."""

    long: bool = True
    double: bool = True
    plain: bool = True
    whole_digits: int = 1
    scale: int = 0

    @classmethod
    def of(cls, texts: pa.Array) -> "_Numbers":
        lengths = pc.binary_length(texts).to_numpy()
        points = pc.find_substring(texts, ".").to_numpy()
        whole_digits = np.where(points < 0, lengths, points) - arrays.to_flags(pc.starts_with(texts, "-"))
        scale = int(np.where(points < 0, 0, lengths - points - 1).max())
        data, _ = arrays.text_bytes(texts)
        plain = bool(data.max() <= ord("9"))  # no exponent, NaN or Infinity
        long_texts = texts.filter(lengths > 15) if plain else texts  # up to 15 digits always fit a double
        long = plain and not scale and (not len(long_texts) or _all_long(long_texts))
        double = not len(long_texts) or render(long_texts.cast(pa.float64())).equals(long_texts)
        return cls(long, double, plain, int(whole_digits.max()), scale)

    def merge(self, other: "_Numbers") -> "_Numbers":
        return _Numbers(
            self.long and other.long,
            self.double and other.double,
            self.plain and other.plain,
            max(self.whole_digits, other.whole_digits),
            max(self.scale, other.scale),
        )

    @property
    def type(self) -> pa.DataType:
        if self.long or self.double:
            return pa.int64() if self.long else pa.float64()
        fits = self.plain and self.whole_digits + self.scale <= _DECIMAL_DIGITS
        return pa.decimal128(_DECIMAL_DIGITS, self.scale) if fits else pa.json_()


def _all_long(texts: pa.Array) -> bool:
    try:
        texts.cast(pa.int64())
    except pa.ArrowInvalid:
        return False
    return True


@dataclass(frozen=True)
class InferredType:
    """A summary of the values at one path in some documents. `InferredType()` stands for no values."""

    count: int = 0
    """How many values are present, including nulls."""
    nulls: int = 0
    type: JsonType | None = JsonType.NULL
    """The type of all the values that are not null. None if only text can hold them."""
    numbers: _Numbers = field(default_factory=_Numbers)
    fields: Mapping[str, "InferredType"] = field(default_factory=dict)
    """The members of objects that are records."""
    members: "InferredType | None" = None
    """The items of lists, or the values of objects that are maps."""

    @classmethod
    def of(cls, texts: pa.Array, level: int = 0) -> "InferredType":
        """Infer the type of an array of canonical text."""
        types = json_types(texts)
        counts = np.bincount(types, minlength=len(JsonType)).tolist()
        count, nulls = len(texts) - counts[JsonType.ABSENT], counts[JsonType.NULL]
        found = [json_type for json_type in JsonType if json_type > JsonType.NULL and counts[json_type]]
        if not found:
            return cls(count, nulls)
        json_type, texts = found[0], arrays.select(texts, types == found[0])
        too_deep = json_type >= JsonType.LIST and level >= _MAX_LEVELS
        if len(found) > 1 or too_deep or (json_type is JsonType.STRING and _any_surrogate(texts)):
            return cls(count, nulls, None)
        if json_type < JsonType.LIST:
            return cls(count, nulls, json_type, _Numbers.of(texts) if json_type is JsonType.NUMBER else _Numbers())
        members = split(texts, json_type)
        if members.keys is not None:
            encoded = members.keys.dictionary_encode()
            keys = encoded.dictionary
            if _any_surrogate(keys):
                return cls(count, nulls, None)
            if len(keys) <= MAX_FIELDS and not arrays.matching(keys, _DATA_KEY).any():
                codes = encoded.indices.to_numpy()
                names = enumerate(canonical.content(keys).to_pylist())
                fields = {name: cls.of(members.values.filter(codes == code), level + 1) for code, name in names}
                return cls(count, nulls, json_type, fields=fields)._limit_size()
        return cls(count, nulls, json_type, members=cls.of(members.values, level + 1))

    def merge(self, other: "InferredType") -> "InferredType":
        """Combine this with the type of other values at the same path."""
        count, nulls = self.count + other.count, self.nulls + other.nulls
        json_type = other.type if self.type is JsonType.NULL else self.type
        if json_type is None or other.type not in (json_type, JsonType.NULL):
            return InferredType(count, nulls, None)
        fields = merge_types([self.fields, other.fields])
        members = [inferred for inferred in (self.members, other.members) if inferred is not None]
        if members or len(fields) > MAX_FIELDS:
            return InferredType(
                count, nulls, json_type, members=reduce(InferredType.merge, [*members, *fields.values()])
            )
        return InferredType(count, nulls, json_type, self.numbers.merge(other.numbers), fields)._limit_size()

    def to_shredding(self) -> Shredding:
        """Choose the Arrow type that holds every value exactly."""
        optional: set[Path] = set()
        return Shredding(self._arrow_type((), optional), frozenset(optional))

    def _arrow_type(self, path: Path, optional: set[Path]) -> pa.DataType:
        if self.fields:
            types = {}
            for name, inferred in sorted(self.fields.items()):
                absent = inferred.count < self.count - self.nulls
                if absent:
                    optional.add((*path, name))
                # One null cannot stand for both an absent member and a null one.
                types[name] = pa.json_() if absent and inferred.nulls else inferred._arrow_type((*path, name), optional)
            return pa.struct(types)
        members = self.members or InferredType()
        match self.type:
            case JsonType.LIST:
                return pa.list_(members._arrow_type((*path, Wildcard.ITEM), optional))
            case JsonType.MAP:
                return pa.map_(pa.string(), members._arrow_type((*path, Wildcard.KEY), optional))
            case JsonType.NUMBER:
                return self.numbers.type
            case JsonType.BOOLEAN:
                return pa.bool_()
        return pa.json_() if self.type is None else pa.string()

    def _limit_size(self) -> "InferredType":
        return self if self._count_nodes() <= _MAX_NODES else InferredType(self.count, self.nulls, None)

    def _count_nodes(self) -> int:
        return 1 + sum(
            inferred._count_nodes() for inferred in (*self.fields.values(), self.members) if inferred is not None
        )


class TypeSurvey:
    """Infers the type of each document column from batch after batch.

    To look at a column has a fixed cost, so the values of rare columns wait until there are many.
    """

    def __init__(self, schema: Schema) -> None:
        self._columns = [column for column in schema.columns if column.kind is ColumnKind.DOCUMENT]
        self._numbers = {column.name: number for number, column in enumerate(self._columns)}
        self._types = dict.fromkeys(self._numbers, InferredType())
        self._waiting: list[Cells] = []

    def add(self, batch: pa.RecordBatch) -> None:
        """Look at a batch, in which any column may be packed."""
        columns, packed = split_columns(batch, self._numbers)
        rare = {n: texts for n, texts in columns.items() if is_rare(len(texts) - texts.null_count, len(texts))}
        for number in columns.keys() - rare.keys():
            self._add_values(number, columns[number])
        if cells := Cells.concat([Cells.of_columns(rare), packed]):
            self._waiting.append(cells)
            if sum(own.values.nbytes for own in self._waiting) > _WAITING_BYTES:
                self._add_waiting()

    def finish(self) -> dict[str, InferredType]:
        """Return the types by column name."""
        self._add_waiting()
        return self._types

    def _add_waiting(self) -> None:
        cells, self._waiting = Cells.concat(self._waiting), []
        for number, positions in group_positions(cells.columns):
            self._add_values(number, cells.values.take(positions))

    def _add_values(self, number: int, texts: pa.Array) -> None:
        column = self._columns[number]
        self._types[column.name] = self._types[column.name].merge(_infer_column(column, texts))


def _infer_column(column: Column, texts: pa.Array) -> InferredType:
    """For a column with a declared type, record only whether that type gives every value back unchanged."""
    if column.declared is None or column.encrypted:
        return InferredType.of(texts)
    values, invalid = from_texts(texts, column.declared)
    fits = not invalid.any() and Shredding(column.declared).unshred(values).equals(texts)
    return InferredType() if fits else InferredType(type=None)


def shredding_of(column: Column, inferred: InferredType) -> Shredding:
    """Choose how to store a document column. A declared type wins, so that every run gives other tools one schema."""
    if column.declared is None or column.encrypted:
        return inferred.to_shredding()
    return Shredding(pa.json_() if inferred.type is None else column.declared)


def merge_types(all_types: Iterable[Mapping[str, InferredType]]) -> dict[str, InferredType]:
    """Merge the inferred types of the same name."""
    total: dict[str, InferredType] = {}
    for types_by_name in all_types:
        for name, inferred in types_by_name.items():
            total[name] = total[name].merge(inferred) if name in total else inferred
    return total


def _any_surrogate(strings: pa.Array) -> bool:
    """Tell whether any string holds a lone surrogate, which can only be written as an escape."""
    return bool(canonical.content(strings.filter(pc.match_substring(strings, "\\uD"))).null_count)
