"""How each PostgreSQL type is selected and decoded. ADBC is trusted only with the types that it passes on unchanged."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import accumulate
from operator import mul
from typing import Any

import numpy as np
import numpy.typing as npt
import psycopg
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.stores.sql.postgres.encoding import Encoding
from airflow_provider_megadiff.stores.sql.postgres.server import Transaction
from airflow_provider_megadiff.stores.sql.postgres.session import PRINTED_TEXT, find_print_settings, print_with_settings
from airflow_provider_megadiff.stores.sql.postgres.tags import ColumnTags, find_tags
from airflow_provider_megadiff.stores.sql.reader.conditions import Family, SqlColumn
from airflow_provider_megadiff.stores.sql.reader.dialect import DialectColumn
from airflow_provider_megadiff.stores.sql.reader.errors import type_changed
from airflow_provider_megadiff.stores.sql.reader.names import quote_name
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Transform
from airflow_provider_megadiff.values.json import canonical
from airflow_provider_megadiff.values.json.documents import Members, nulls_as_absent
from airflow_provider_megadiff.values.json.from_arrow import render
from airflow_provider_megadiff.values.schema import UNBOUNDED_DECIMAL, Column, ColumnKind, Notation
from airflow_provider_megadiff.values.tables import check_names
from airflow_provider_megadiff.values.time import iso
from airflow_provider_megadiff.values.time.reference import DAY_MICROSECONDS

_DAYS_TO_2000 = 10_957
_OUT_OF_RANGE = "a value lies outside the range of Arrow's {}. Cast the column to text in a 'query'"


@dataclass(frozen=True)
class Scalar:
    """How one scalar type is read.

    Attributes:
        select: The SQL that fetches a value, for which `{0}` stands.
        type: The Arrow type, or None for canonical text.
        family: What conditions can test.
        convert: Makes values of what arrives. By default, that is cast to the type.
        notation: How the server prints the values.
    """

    select: str
    type: pa.DataType | None
    family: Family | None = None
    convert: Transform | None = None
    notation: Notation = field(default_factory=Notation)

    @property
    def is_text(self) -> bool:
        """Tell whether a value is sent as the server's own text, other than that of a number."""
        return self.type == pa.string() or (self.type is None and self.family is None)

    def decode(self, sent: pa.Array) -> pa.Array:
        """Build the values from what the server sent."""
        return self.convert(sent) if self.convert else sent.cast(self.type)


def _read_records(sent: pa.Array, layout: Any) -> npt.NDArray[Any]:
    """Read the values that are not null from PostgreSQL's binary form."""
    return np.frombuffer(arrays.text_bytes(sent.drop_null().view(pa.string()))[0], layout)


def _decode_times(to: pa.DataType, ticks_to_2000: int, sent: pa.Array) -> pa.Array:
    width, infinity = to.bit_width // 8, iso.infinity_of(to)
    ticks = _read_records(sent, f">i{width}").astype(f"i{width}")
    finite = (ticks > -infinity) & (ticks < infinity)
    if (finite & (ticks >= infinity - ticks_to_2000)).any():
        raise DataError(_OUT_OF_RANGE.format("timestamps, which ends in the year 294247"))
    ticks = np.where(finite, ticks + ticks_to_2000, np.maximum(ticks, -infinity))
    return arrays.spread(pa.array(ticks).view(to), arrays.present(sent))


def _decode_intervals(sent: pa.Array) -> pa.Array:
    given = _read_records(sent, [("microseconds", ">i8"), ("days", ">i4"), ("months", ">i4")])
    if ((given["microseconds"] > 2**63 // 1000) | (given["microseconds"] < -(2**63 // 1000))).any():
        raise DataError(_OUT_OF_RANGE.format("intervals, which is 2,562,047 hours"))
    values = np.rec.fromarrays([given["months"], given["days"], given["microseconds"] * 1000], "i4,i4,i8")
    intervals = pa.Array.from_buffers(pa.month_day_nano_interval(), len(values), [None, pa.py_buffer(values.tobytes())])
    return arrays.spread(intervals, arrays.present(sent))


def _decode_uuids(sent: pa.Array) -> pa.Array:
    return sent.cast(pa.binary(16)).cast(pa.uuid())


def _time_scalar(name: str, to: pa.DataType, family: Family | None, ticks_to_2000: int) -> Scalar:
    return Scalar(f"{name}_send({{0}})", to, family, partial(_decode_times, to, ticks_to_2000))


_TEXT = Scalar("{0}::text", pa.string(), Family.STRING)  # the cast drops the padding of a CHAR
_JSON = Scalar("{0}::text", None, convert=canonical.canonicalise, notation=Notation(json=True))
_ANY_NUMBER = Scalar("{0}::numeric::text", None, Family.DECIMAL, canonical.numbers)
_AS_JSON = Scalar("to_json({0})::text", None, convert=canonical.canonicalise)
_PRINTED = Scalar(PRINTED_TEXT, pa.string())

_BUILT_IN = {
    "bool": Scalar("{0}::bool", pa.bool_()),
    "int2": Scalar("{0}::int2", pa.int16(), Family.INTEGER),
    "int4": Scalar("{0}::int4", pa.int32(), Family.INTEGER),
    "int8": Scalar("{0}::int8", pa.int64(), Family.INTEGER),
    "float4": Scalar("{0}::float4", pa.float32(), Family.FLOAT),
    "float8": Scalar("{0}::float8", pa.float64(), Family.FLOAT),
    "text": _TEXT,
    "varchar": _TEXT,
    "bpchar": replace(_TEXT, notation=Notation(padded=True)),
    "bytea": Scalar("{0}::bytea", pa.binary()),
    "uuid": Scalar("uuid_send({0})", pa.uuid(), Family.UUID, _decode_uuids),
    "json": _JSON,
    "jsonb": _JSON,
    "date": _time_scalar("date", pa.date32(), Family.DATE, _DAYS_TO_2000),
    "time": _time_scalar("time", pa.time64("us"), None, 0),
    "timestamp": _time_scalar("timestamp", pa.timestamp("us"), Family.LOCAL, _DAYS_TO_2000 * DAY_MICROSECONDS),
    "timestamptz": _time_scalar(
        "timestamptz", pa.timestamp("us", "UTC"), Family.INSTANT, _DAYS_TO_2000 * DAY_MICROSECONDS
    ),
    "interval": Scalar("interval_send({0})", pa.month_day_nano_interval(), convert=_decode_intervals),
}


def _find_scalar(name: str | None, modifier: int, money_scale: int) -> Scalar:
    """Find how to read a type. `name` is None for one that is not built in."""
    if name == "money":
        return Scalar(_ANY_NUMBER.select, pa.decimal128(19, money_scale), notation=Notation(currency=True))
    if name == "numeric":
        precision, scale = divmod(modifier - 4, 2**16)
        fits = modifier >= 0 and scale <= precision <= 38
        return Scalar(_ANY_NUMBER.select, pa.decimal128(precision, scale), Family.DECIMAL) if fits else _ANY_NUMBER
    return _BUILT_IN.get(name or "", _PRINTED)


_MAX_DIMENSIONS = 6
_TYPE = """SELECT CASE typnamespace WHEN 'pg_catalog'::regnamespace THEN typname::text END, typbasetype, typtypmod,
    CASE typoutput WHEN 'array_out'::regproc THEN typelem END, scale(0::money::numeric)
    FROM pg_catalog.pg_type WHERE oid = $1::oid"""
_INNER_TYPES = """WITH RECURSIVE inside (oid) AS (
        SELECT $1::oid UNION SELECT part FROM inside JOIN pg_catalog.pg_type whole USING (oid), LATERAL (
            SELECT typbasetype UNION SELECT typelem
            UNION SELECT atttypid FROM pg_catalog.pg_attribute WHERE attrelid = typrelid AND attnum > 0
            UNION SELECT rngsubtype FROM pg_catalog.pg_range ranges
                WHERE whole.oid IN (rngtypid, (to_json(ranges) ->> 'rngmultitypid')::oid)) parts (part))
    SELECT typname::text FROM pg_catalog.pg_type JOIN inside USING (oid)
    WHERE typnamespace = 'pg_catalog'::regnamespace"""
"""The built-in types in a type, at any depth. Multiranges are found through JSON, since older servers lack them."""


@dataclass(frozen=True)
class PostgresColumn(DialectColumn):
    """A column of scalars, or of arrays of them."""

    alias: str
    """Its name in statements, without quotes."""
    encoding: Encoding
    scalar: Scalar
    is_array: bool
    print_settings: frozenset[str]
    """The settings on which its text would depend."""
    is_nested: bool = False
    """Some array in the column has several dimensions, so that no one list type fits them all."""
    tags: ColumnTags = field(default_factory=ColumnTags)

    @cached_property
    def sql_column(self) -> SqlColumn:
        if self.scalar.type is None or self.is_nested:
            number = pa.list_(UNBOUNDED_DECIMAL) if self.is_array else UNBOUNDED_DECIMAL
            column = Column.document(self.name, number if self.scalar == _ANY_NUMBER else None)
        else:
            column = Column(self.name, pa.list_(self.scalar.type) if self.is_array else self.scalar.type)
        notation = self.scalar.notation
        if self.is_array and column.kind is ColumnKind.DOCUMENT:
            notation = replace(notation, json=False, array_of=self.scalar.type or pa.json_())
        column = self.tags.apply(replace(column, notation=notation))
        family = None if self.is_array else self.scalar.family
        return SqlColumn(column, f"{self.sql}::text" if family is Family.STRING else self.sql, family)

    @property
    def _select_scalar(self) -> str:
        if not self.scalar.is_text:
            return self.scalar.select
        return self.encoding.convert(print_with_settings(self.scalar.select, self.print_settings))

    def select(self) -> list[str]:
        """Select an array as a flat list of its elements, and its dimensions."""
        if not self.is_array:
            return [self._select_scalar.format(self.sql)]
        return [
            f"ARRAY(SELECT {self._select_scalar.format('element')} FROM (SELECT unnest({self.sql}) element) elements)",
            f"CASE WHEN {self.sql} IS NOT NULL THEN coalesce(array_dims({self.sql}), '') END",
        ]

    @property
    def nan_probe(self) -> str | None:
        """The test for NaN, which `numeric(p,s)` allows and an Arrow decimal does not."""
        if self.scalar.family is not Family.DECIMAL or self.scalar.type is None:
            return None
        return f"'NaN' = ANY({self.sql})" if self.is_array else f"'NaN' = {self.sql}"

    @property
    def nesting_probe(self) -> str | None:
        """The test for an array of several dimensions."""
        return f"array_ndims({self.sql}) > 1" if self.is_array else None

    def widen(self, *, has_nan: bool, is_nested: bool) -> "PostgresColumn":
        """Make room for the values that the probes found."""
        return replace(self, scalar=_ANY_NUMBER if has_nan else self.scalar, is_nested=is_nested)

    def decode(self, received: Iterator[pa.Array]) -> pa.Array:
        if not self.is_array:
            values = self._decode_scalars(next(received))
            return nulls_as_absent(values) if self.scalar.type is None else values
        lists, dimensions = next(received), next(received)
        elements = self._decode_scalars(lists.flatten())
        offsets = arrays.offsets_of(lists.value_lengths().to_numpy())
        if self.scalar.type is None or self.is_nested:
            texts = (elements if self.scalar.type is None else render(elements)).fill_null("null")
            parents = np.repeat(np.arange(len(lists)), np.diff(offsets))
            return arrays.keep(_nest(Members(len(lists), parents, texts), dimensions), arrays.present(dimensions))
        if pc.any(pc.match_substring(dimensions, "][")).as_py():
            raise type_changed()
        return pa.ListArray.from_arrays(offsets, elements, mask=dimensions.is_null())

    def _decode_scalars(self, sent: pa.Array) -> pa.Array:
        try:
            return self.scalar.decode(sent)
        except pa.ArrowInvalid:  # a NaN that was not there when the read was planned
            raise type_changed() from None


def _find_strides(dimensions: str) -> list[int]:
    """Count the elements in each level of inner lists, from bounds such as [1:2][0:3]. A missing level has 0."""
    sizes = [int(high) - int(low) + 1 for low, high in re.findall(r"(-?\d+):(-?\d+)", dimensions)]
    strides = list(accumulate(reversed(sizes[1:]), mul))
    return strides + [0] * (_MAX_DIMENSIONS - len(strides))


def _nest(elements: Members, dimensions: pa.Array) -> pa.Array:
    """Build the canonical text of nested lists from their flat elements."""
    shapes = arrays.each(dimensions.fill_null(""), _find_strides, pa.list_(pa.int32()))
    strides = shapes.flatten().to_numpy().reshape(-1, _MAX_DIMENSIONS)
    opened, closed = np.zeros((2, len(elements.parents)), np.int64)
    positions = elements.positions
    for level in filter(np.any, strides.T):
        stride = level.take(elements.parents)
        index = positions % np.maximum(stride, 1)
        opened += (stride > 0) & (index == 0)
        closed += index == stride - 1
    texts = arrays.concat(pc.binary_repeat("[", opened), elements.values, pc.binary_repeat("]", closed))
    return elements.with_values(texts).join()


def describe_columns(transaction: Transaction, relation: str, label: str) -> list[PostgresColumn]:
    """Describe the columns of a table or subquery as they are declared."""
    result = transaction.execute(f"SELECT * FROM {relation} source LIMIT 0").pgresult
    assert result is not None
    names = [transaction.decode_name(result.fname(index) or b"") for index in range(result.nfields)]
    check_names(names, label)
    types = [(result.ftype(index), result.fmod(index)) for index in range(result.nfields)]
    resolved = {declared: _resolve_type(transaction, *declared) for declared in set(types)}
    settings = {kind: _find_settings(transaction, kind[0], scalar) for kind, (scalar, _) in resolved.items()}
    # Statements are sent in UTF-8, so they cannot write a name that is stored in another encoding.
    aliases = [f"column_{index}" for index in range(len(names))] if transaction.encoding.stored_as else names
    tags = find_tags(
        transaction, [(result.ftable(index), result.ftablecol(index)) for index in range(len(names))], label
    )
    return [
        PostgresColumn(
            name, f"source.{quote_name(alias)}", alias, transaction.encoding, *resolved[kind], settings[kind], tags=own
        )
        for name, alias, kind, own in zip(names, aliases, types, tags, strict=True)
    ]


def _find_settings(transaction: Transaction, oid: int, scalar: Scalar) -> frozenset[str]:
    if not scalar.is_text or scalar.family is Family.STRING:
        return frozenset()
    return find_print_settings(name for (name,) in transaction.execute(_INNER_TYPES, str(oid)))


def _resolve_type(transaction: Transaction, oid: int, modifier: int) -> tuple[Scalar, bool]:
    """Find the scalar type under any domains, and whether the values are arrays of it."""
    built_in = psycopg.postgres.types.get(oid)
    if built_in and built_in.name.isalnum() and built_in.name != "money":  # these are alike on every server
        return _find_scalar(built_in.name, modifier, 0), oid == built_in.array_oid
    [(name, base, base_modifier, element, money_scale)] = transaction.execute(_TYPE, str(oid))
    if base:
        return _resolve_type(transaction, base, base_modifier)
    if element:
        scalar, is_array = _resolve_type(transaction, element, modifier)
        return (_AS_JSON if is_array else scalar), True
    return _find_scalar(name, modifier, money_scale), False
