"""What the values of a document column look like, over all its rows, and the layout that holds them without loss."""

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

MAX_FIELDS = 200
"""Objects with more distinct keys than this are maps."""
_MAX_NODES = 2_000  # every row pays for every field of a record, so a larger shape stays text
_MAX_LEVELS = 12  # readers of Parquet and Avro limit the depth of a schema
_DECIMAL_DIGITS = 38

# Keys that are data and not names: numbers, dates, ids, addresses, and whatever is long or has an escape.
_DATA_KEY = r'"(?:\PL*|[0-9]{2}.*|.*[0-9a-fA-F-]{16}.*|.+@.+|.*[/\\].*|.{65,})"'


@dataclass(frozen=True)
class _Numbers:
    """Which types hold all of some numbers exactly."""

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
        doubtful = texts.filter(lengths > 15) if plain else texts  # fewer digits always survive the trip
        long = plain and not scale and _all_long(doubtful)
        double = render(doubtful.cast(pa.float64())).equals(doubtful)
        return cls(long, double, plain, int(whole_digits.max()), scale)

    def merged(self, other: "_Numbers") -> "_Numbers":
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
    """The values at one place in some documents. The shape of no values is `Shape()`."""

    count: int = 0
    """How many are present, nulls included."""
    nulls: int = 0
    type: JsonType | None = JsonType.NULL
    """The type of all that are not null. None if only text can hold them."""
    numbers: _Numbers = field(default_factory=_Numbers)
    fields: Mapping[str, "InferredType"] = field(default_factory=dict)
    """The members of objects that are records."""
    members: "InferredType | None" = None
    """The items of lists, or the values of objects that are maps."""

    @classmethod
    def of(cls, texts: pa.Array, level: int = 0) -> "InferredType":
        """The shape of an array of canonical text."""
        types = json_types(texts)
        counts = np.bincount(types, minlength=len(JsonType)).tolist()
        count, nulls = len(texts) - counts[JsonType.ABSENT], counts[JsonType.NULL]
        found = [kind for kind in JsonType if kind > JsonType.NULL and counts[kind]]
        if not found:
            return cls(count, nulls)
        kind, texts = found[0], arrays.select(texts, types == found[0])
        too_deep = kind >= JsonType.LIST and level >= _MAX_LEVELS
        if len(found) > 1 or too_deep or (kind is JsonType.STRING and _any_surrogate(texts)):
            return cls(count, nulls, None)
        if kind < JsonType.LIST:
            return cls(count, nulls, kind, _Numbers.of(texts) if kind is JsonType.NUMBER else _Numbers())
        members = split(texts, kind)
        if members.keys is not None:
            encoded = members.keys.dictionary_encode()
            keys = encoded.dictionary
            if _any_surrogate(keys):
                return cls(count, nulls, None)
            if len(keys) <= MAX_FIELDS and not arrays.matching(keys, _DATA_KEY).any():
                codes = encoded.indices.to_numpy()
                names = enumerate(canonical.content(keys).to_pylist())
                fields = {name: cls.of(members.values.filter(codes == code), level + 1) for code, name in names}
                return cls(count, nulls, kind, fields=fields)._bounded()
        return cls(count, nulls, kind, members=cls.of(members.values, level + 1))

    def merged(self, other: "InferredType") -> "InferredType":
        count, nulls = self.count + other.count, self.nulls + other.nulls
        kind = other.type if self.type is JsonType.NULL else self.type
        if kind is None or other.type not in (kind, JsonType.NULL):
            return InferredType(count, nulls, None)
        fields = merge_types([self.fields, other.fields])
        members = [shape for shape in (self.members, other.members) if shape is not None]
        if members or len(fields) > MAX_FIELDS:
            return InferredType(count, nulls, kind, members=reduce(InferredType.merged, [*members, *fields.values()]))
        return InferredType(count, nulls, kind, self.numbers.merged(other.numbers), fields)._bounded()

    def layout(self) -> Shredding:
        optional: set[Path] = set()
        return Shredding(self._type((), optional), frozenset(optional))

    def _type(self, path: Path, optional: set[Path]) -> pa.DataType:
        if self.fields:
            types = {}
            for name, shape in sorted(self.fields.items()):
                absent = shape.count < self.count - self.nulls
                if absent:
                    optional.add((*path, name))
                # One null cannot stand for both an absent member and a null one.
                types[name] = pa.json_() if absent and shape.nulls else shape._type((*path, name), optional)
            return pa.struct(types)
        members = self.members or InferredType()
        match self.type:
            case JsonType.LIST:
                return pa.list_(members._type((*path, Wildcard.ITEM), optional))
            case JsonType.MAP:
                return pa.map_(pa.string(), members._type((*path, Wildcard.KEY), optional))
            case JsonType.NUMBER:
                return self.numbers.type
            case JsonType.BOOLEAN:
                return pa.bool_()
        return pa.json_() if self.type is None else pa.string()

    def _bounded(self) -> "InferredType":
        return self if self._nodes() <= _MAX_NODES else InferredType(self.count, self.nulls, None)

    def _nodes(self) -> int:
        return 1 + sum(shape._nodes() for shape in (*self.fields.values(), self.members) if shape is not None)


def infer_types(schema: Schema, batch: pa.RecordBatch) -> dict[str, InferredType]:
    """The shape of each document column."""
    columns = zip(schema.columns, batch.columns, strict=True)
    return {column.name: _shape_of(column, texts) for column, texts in columns if column.kind is ColumnKind.DOCUMENT}


def _shape_of(column: Column, texts: pa.Array) -> InferredType:
    """For a column with a declared type, record only whether that type gives every value back unchanged."""
    if column.declared is None or column.encrypted:
        return InferredType.of(texts)
    values, misfits = from_texts(texts, column.declared)
    fits = not misfits.any() and Shredding(column.declared).texts(values).equals(texts)
    return InferredType() if fits else InferredType(type=None)


def shredding_of(column: Column, shape: InferredType) -> Shredding:
    """Choose how to store a document column. A declared type wins, so that every run gives other tools one schema."""
    if column.declared is None or column.encrypted:
        return shape.layout()
    return Shredding(pa.json_() if shape.type is None else column.declared)


def merge_types(all_shapes: Iterable[Mapping[str, InferredType]]) -> dict[str, InferredType]:
    """Merge the shapes that have the same name."""
    total: dict[str, InferredType] = {}
    for shapes in all_shapes:
        for name, shape in shapes.items():
            total[name] = total[name].merged(shape) if name in total else shape
    return total


def _any_surrogate(strings: pa.Array) -> bool:
    """Whether any holds a lone surrogate, which only an escape can spell."""
    return bool(canonical.content(strings.filter(pc.match_substring(strings, "\\uD"))).null_count)
