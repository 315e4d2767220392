"""How each type of MySQL and MariaDB is selected, and its text read exactly."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.stores.sql.mysql.protocol import Definition
from airflow_provider_megadiff.stores.sql.reader.conditions import Family, SqlColumn
from airflow_provider_megadiff.stores.sql.reader.dialect import DialectColumn
from airflow_provider_megadiff.stores.sql.reader.errors import type_changed
from airflow_provider_megadiff.stores.sql.reader.names import quote_name
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.bad_rows import BadRows
from airflow_provider_megadiff.values.json import canonical
from airflow_provider_megadiff.values.json.documents import nulls_as_absent
from airflow_provider_megadiff.values.parse import number_texts, parse_scalars
from airflow_provider_megadiff.values.schema import UNBOUNDED_DECIMAL, Column, Notation
from airflow_provider_megadiff.values.time.reference import DAY_MICROSECONDS

_ZERO_DATE = r"0000-00-00(?: 00:00:00(?:\.0+)?)?"
_TIME = r"^(?P<sign>-?)(?P<hours>\d+):(?P<minutes>\d\d):(?P<seconds>\d\d)\.?(?P<fraction>\d*)$"

# The protocol's numbers for types.
_INTEGER_TYPES = {
    1: (pa.int16(), pa.int16()),  # TINYINT, signed and unsigned
    2: (pa.int16(), pa.int32()),  # SMALLINT
    9: (pa.int32(), pa.int32()),  # MEDIUMINT
    3: (pa.int32(), pa.int64()),  # INT
    8: (pa.int64(), pa.decimal128(20, 0)),  # BIGINT
}
_FLOAT, _DOUBLE, _NULL, _TIMESTAMP, _DATE, _TIME_CODE, _DATETIME, _YEAR, _BIT = 4, 5, 6, 7, 10, 11, 12, 13, 16
_JSON, _DECIMAL = 245, 246


class CellKind(Enum):
    """How a column's cells are parsed."""

    BYTES = auto()
    STRING = auto()
    NUMBER = auto()
    FLOAT = auto()
    UUID = auto()
    JSON = auto()
    DATE = auto()
    """A DATE, a DATETIME or a TIMESTAMP."""
    TIME = auto()


@dataclass(frozen=True)
class MySqlColumn(DialectColumn):
    """A column whose cells arrive as the server's text.

    Attributes:
        kind: How its cells are parsed.
        type: The Arrow type, or None for canonical text.
        family: What conditions can test.
    """

    kind: CellKind
    type: pa.DataType | None
    family: Family | None = None

    @property
    def sql_column(self) -> SqlColumn:
        declared = UNBOUNDED_DECIMAL if self.kind is CellKind.NUMBER else None
        column = Column.document(self.name, declared) if self.type is None else Column(self.name, self.type)
        column = replace(column, notation=Notation(json=self.kind is CellKind.JSON))
        if self.nulled_zero_dates:
            return SqlColumn(column, self.sql, self.family, null_test="{0} IS NULL OR {0} = 0")
        return SqlColumn(column, self.sql, self.family)

    def select(self) -> list[str]:
        if self.kind is CellKind.NUMBER and self.type is None:  # a sum has none of the leading zeros of ZEROFILL
            return [f"{self.sql} + 0"]
        # The server prints a FLOAT with six digits, and a DOUBLE(m,d) with d decimals. It prints a product in full.
        return [f"{self.sql} * 1e0" if self.kind is CellKind.FLOAT else self.sql]

    @property
    def misfit_test(self) -> str | None:
        """The test for a value that the declared type allows and its Arrow type does not."""
        if self.kind is CellKind.TIME:
            return f"{self.sql} + 0 < 0 OR {self.sql} + 0 >= 240000"
        if self.kind is CellKind.DATE:
            is_real_day = f"DAYOFMONTH({self.sql}) BETWEEN 1 AND DAYOFMONTH(LAST_DAY({self.sql}))"
            return f"NOT COALESCE({is_real_day}, {self.sql} IS NULL)"
        return None

    def widen(self) -> "MySqlColumn":
        """Make room for the values that `misfit_test` finds: times become durations, and dates canonical text."""
        return replace(self, type=pa.duration("us") if self.kind is CellKind.TIME else None)

    def decode(self, received: Iterator[pa.Array]) -> pa.Array:
        cells = next(received)
        if self.kind is CellKind.BYTES:
            return cells
        try:
            texts = cells.cast(pa.string())
        except pa.ArrowInvalid:
            raise DataError("a string is not valid Unicode. Read the column as HEX(column) in a 'query'") from None
        if self.kind is CellKind.DATE:
            return self._parse_dates(texts)
        if self.kind is CellKind.TIME:
            return self._parse_times(texts)
        values = self._parse(texts)
        if values.null_count > texts.null_count:
            expected = "valid JSON" if self.kind is CellKind.JSON else "of the column's declared type"
            refused = arrays.present(texts) & ~arrays.present(values)
            raise BadRows(refused, self.name, f"a value is not {expected}. Cast the column to CHAR in a 'query'.")
        return nulls_as_absent(values) if self.type is None else values

    def _parse(self, texts: pa.Array) -> pa.Array:
        if self.kind is CellKind.JSON:
            return canonical.read_json(texts)
        if self.kind is CellKind.FLOAT:  # a FLOAT was widened exactly, so it narrows exactly
            return texts.cast(pa.float64()).cast(self.type)
        if self.type is None:
            return number_texts(texts)
        if self.kind is CellKind.NUMBER:
            try:
                return texts.cast(self.type)
            except pa.ArrowInvalid:  # the slower parser says which rows
                return parse_scalars(texts, self.type)
        return parse_scalars(texts, self.type)

    def _parse_dates(self, texts: pa.Array) -> pa.Array:
        if self.nulled_zero_dates:
            texts = arrays.keep(texts, ~arrays.matching(texts, _ZERO_DATE))
        is_instant = self.family is Family.INSTANT
        if self.type is None:
            trimmed = pc.replace_substring_regex(texts, r"\.0+$|(\.\d*[1-9])0+$", r"\1")
            return canonical.quote(arrays.concat(pc.replace_substring(trimmed, " ", "T"), "Z" if is_instant else ""))
        try:
            return texts.cast(pa.timestamp("us") if is_instant else self.type).cast(self.type)
        except pa.ArrowInvalid:
            raise type_changed() from None

    def _parse_times(self, texts: pa.Array) -> pa.Array:
        sign, hours, minutes, seconds, fraction = pc.extract_regex(texts.fill_null("0:00:00"), _TIME).flatten()
        hours, minutes, seconds, microseconds = (
            digits.cast(pa.int64()).to_numpy() for digits in (hours, minutes, seconds, pc.ascii_rpad(fraction, 6, "0"))
        )
        ticks = ((hours * 60 + minutes) * 60 + seconds) * 10**6 + microseconds
        ticks[arrays.to_flags(pc.equal(sign, "-"))] *= -1
        if pa.types.is_time(self.type) and ((ticks < 0) | (ticks >= DAY_MICROSECONDS)).any():
            raise type_changed()
        return pa.array(ticks, mask=~arrays.present(texts)).view(self.type)


def describe_column(definition: Definition) -> MySqlColumn:
    """Choose how to read a column of the table or query that has the alias `s`."""
    name, sql = definition.name, f"s.{quote_name(definition.name, '`')}"
    if definition.type_code == _YEAR:  # as a YEAR, 70 would mean 1970 in a condition
        return MySqlColumn(name, f"({sql} + 0)", CellKind.NUMBER, pa.int16(), Family.INTEGER)
    if definition.type_code == _BIT:
        sql = f"CAST({sql} AS UNSIGNED)"
        if definition.length == 1:
            return MySqlColumn(name, sql, CellKind.NUMBER, pa.bool_())
        return MySqlColumn(name, sql, *_map_number(pa.int64() if definition.length < 64 else pa.decimal128(20, 0)))
    return MySqlColumn(name, sql, *_map_type(definition))


_Mapping = tuple[CellKind, pa.DataType | None, Family | None]

_FIXED_TYPES: dict[int, _Mapping] = {
    _FLOAT: (CellKind.FLOAT, pa.float32(), Family.FLOAT),
    _DOUBLE: (CellKind.FLOAT, pa.float64(), Family.FLOAT),
    _NULL: (CellKind.STRING, pa.string(), None),
    _DATE: (CellKind.DATE, pa.date32(), Family.DATE),
    _DATETIME: (CellKind.DATE, pa.timestamp("us"), Family.LOCAL),
    _TIMESTAMP: (CellKind.DATE, pa.timestamp("us", "UTC"), Family.INSTANT),  # the session is in UTC
    _TIME_CODE: (CellKind.TIME, pa.time64("us"), None),
    _JSON: (CellKind.JSON, None, None),
}
_EXTENDED_TYPES: dict[str, _Mapping] = {
    "json": (CellKind.JSON, None, None),
    "uuid": (CellKind.UUID, pa.uuid(), Family.UUID),
}


def _map_type(definition: Definition) -> _Mapping:
    code = definition.type_code
    if code in _FIXED_TYPES:
        return _FIXED_TYPES[code]
    if code in _INTEGER_TYPES:
        signed, unsigned = _INTEGER_TYPES[code]
        return _map_number(unsigned if definition.is_unsigned else signed)
    if code == _DECIMAL:
        # The length counts the point and the sign.
        precision = definition.length - int(definition.scale > 0) - int(not definition.is_unsigned)
        fits = 0 < precision <= 38 and definition.scale <= precision
        return _map_number(pa.decimal128(precision, definition.scale) if fits else None)
    if definition.extended_type in _EXTENDED_TYPES:
        return _EXTENDED_TYPES[definition.extended_type]
    if definition.is_binary:  # also a geometry, which is its SRID and its WKB
        return CellKind.BYTES, pa.binary(), None
    return CellKind.STRING, pa.string(), Family.STRING


def _map_number(data_type: pa.DataType | None) -> _Mapping:
    is_integer = data_type is not None and pa.types.is_integer(data_type)
    return CellKind.NUMBER, data_type, Family.INTEGER if is_integer else Family.DECIMAL
