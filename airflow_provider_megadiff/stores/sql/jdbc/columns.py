"""How each JDBC type is fetched as text, and read exactly. Nothing passes through a float or a local time zone."""

import base64
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.stores.sql.jdbc.jvm import java
from airflow_provider_megadiff.stores.sql.jdbc.rows import Getter, cell, in_python, method
from airflow_provider_megadiff.stores.sql.reader.conditions import Family, SqlColumn
from airflow_provider_megadiff.stores.sql.reader.dialect import DialectColumn
from airflow_provider_megadiff.values.bad_rows import BadRows
from airflow_provider_megadiff.values.json import canonical, reference
from airflow_provider_megadiff.values.json.documents import nulls_as_absent
from airflow_provider_megadiff.values.parse import number_texts, parse_scalars
from airflow_provider_megadiff.values.schema import UNBOUNDED_DECIMAL, Column, Notation
from airflow_provider_megadiff.values.time import iso
from airflow_provider_megadiff.values.time.reference import TimeKind, parse_exact_time


class TimeApi(Enum):
    """How dates and times are fetched."""

    JAVA_TIME = auto()
    CALENDAR = auto()
    TEXT = auto()


class CellKind(Enum):
    """How a column's cells are fetched and parsed."""

    TEXT = auto()
    PADDED = auto()
    BOOLEAN = auto()
    NUMBER = auto()
    DECFLOAT = auto()
    FLOAT = auto()
    BINARY = auto()
    JSON = auto()
    ANY = auto()
    """A number, or else JSON text."""
    ARRAY = auto()
    DATE = auto()
    TIME = auto()
    LOCAL = auto()
    INSTANT = auto()


_TIME_KINDS = {
    CellKind.DATE: TimeKind.DATE,
    CellKind.TIME: TimeKind.TIME,
    CellKind.LOCAL: TimeKind.LOCAL,
    CellKind.INSTANT: TimeKind.INSTANT,
}
_ARRAY_ELEMENTS = {
    **dict.fromkeys(("_numeric", "_money"), UNBOUNDED_DECIMAL),
    **dict.fromkeys(("_float4", "_float8"), pa.float64()),
    **dict.fromkeys(("_int2", "_int4", "_int8"), pa.int64()),
    "_bool": pa.bool_(),
}
"""The types in which sinks store the elements of PostgreSQL's arrays, which the values of one run cannot tell."""
_ZERO_DATE = re.compile(r"\d{4}-(00-\d\d|\d\d-00)")
TIME_CLASSES = {
    CellKind.DATE: "java.time.LocalDate",
    CellKind.TIME: "java.time.LocalTime",
    CellKind.LOCAL: "java.time.LocalDateTime",
    CellKind.INSTANT: "java.time.OffsetDateTime",
}
_ENDS_OF_TIME = {"+999999999-": "infinity", "-999999999-": "-infinity"}
"""The ends of java.time, which drivers give for SQL's infinity."""


@dataclass(frozen=True)
class JdbcColumn(DialectColumn):
    """A column whose cells arrive as text."""

    declared: str
    """The database's own name of the type, in lower case."""
    kind: CellKind
    type: pa.DataType | None
    """None for canonical text."""
    family: Family | None = None
    template: str = "{}"
    """The SQL that fetches a value, for which `{}` stands."""

    @property
    def sql_column(self) -> SqlColumn:
        declared = UNBOUNDED_DECIMAL if self.kind in (CellKind.NUMBER, CellKind.DECFLOAT) else None
        if self.declared in _ARRAY_ELEMENTS:
            declared = pa.list_(_ARRAY_ELEMENTS[self.declared])
        column = Column.document(self.name, declared) if self.type is None else Column(self.name, self.type)
        notation = Notation(padded=self.kind is CellKind.PADDED, json=self.kind is CellKind.JSON)
        return SqlColumn(replace(column, notation=notation), self.sql, self.family)

    @property
    def has_nanoseconds(self) -> bool:
        """Whether it is a timestamp in nanoseconds, which in Arrow reach only from 1677 to 2262."""
        return isinstance(self.type, pa.TimestampType) and self.type.unit == "ns"

    def select(self) -> list[str]:
        return [self.template.format(self.sql)]

    def build_getter(self, fetched: TimeApi) -> Getter:
        """Build the Java call that fetches one cell."""
        if self.kind is CellKind.ARRAY:
            return cell("getArray", then=in_python(_render_array))
        if self.kind in TIME_CLASSES and fetched is TimeApi.JAVA_TIME:
            return cell("getObject", ("java.lang.Class", java(TIME_CLASSES[self.kind]).class_))
        if self.kind in (CellKind.DATE, CellKind.LOCAL, CellKind.INSTANT) and fetched is TimeApi.CALENDAR:
            return cell(
                "getTimestamp",
                ("java.util.Calendar", create_utc_calendar()),
                then=method("java.sql.Timestamp", "toInstant"),
            )
        if self.kind is CellKind.BINARY:
            encode = method("java.util.Base64$Encoder", "encodeToString", "byte[]")
            return cell("getBytes", then=encode.bindTo(java("java.util.Base64").getEncoder()))
        # Some drivers print a number in the user's language, or with fewer digits.
        return cell(
            "getObject"
            if self.kind in (CellKind.BOOLEAN, CellKind.NUMBER, CellKind.FLOAT, CellKind.ANY)
            else "getString"
        )

    def decode(self, received: Iterator[pa.Array]) -> pa.Array:
        texts = next(received)
        values = self._parse(texts)
        if values.null_count > texts.null_count:
            refused = pc.and_(texts.is_valid(), values.is_null())
            cause = self._explain_bad_value(texts.filter(refused)[0].as_py())
            raise BadRows(refused.to_numpy(zero_copy_only=False), self.name, cause)
        return nulls_as_absent(values) if self.type is None else values

    def _explain_bad_value(self, text: str) -> str:
        """Give the cause and the cure, without quoting the value."""
        if self.kind in _TIME_KINDS and _ZERO_DATE.match(text):
            return (
                "a value is a zero date, such as 0000-00-00, or has a zero month or day. Fix the row, or read the "
                "column in a 'query', through NULLIF(column, 0) or CAST(column AS CHAR)."
            )
        if self.kind is CellKind.TIME:
            return "a value is not a time of day: it may be negative, or over 24 hours. Cast the column in a 'query'."
        return f"a value does not fit {self.type or 'its declared type'}. Cast the column in a 'query'."

    def _parse(self, texts: pa.Array) -> pa.Array:
        if self.kind in _TIME_KINDS:
            for end, infinity in _ENDS_OF_TIME.items():
                texts = pc.if_else(pc.starts_with(texts, end), infinity, texts)
            if self.type is None:
                return canonical.quote(iso.normalise_times(texts, _TIME_KINDS[self.kind], "UTC"))
            return iso.parse_times(texts, self.type, "UTC")
        if self.kind is CellKind.BOOLEAN:  # some drivers give the number that is stored
            return pa.array([False, True, False, True]).take(pc.index_in(texts, pa.array(["false", "true", "0", "1"])))
        if self.kind is CellKind.FLOAT:
            return texts.cast(self.type)
        if self.type is None:
            return (
                number_texts(texts) if self.kind in (CellKind.NUMBER, CellKind.DECFLOAT) else canonical.read_json(texts)
            )
        return parse_scalars(pc.ascii_rtrim(texts, " ") if self.kind is CellKind.PADDED else texts, self.type)


def create_utc_calendar() -> Any:
    """Create a calendar for drivers without java.time. UTC skips no hour, and this one skips no days in 1582."""
    calendar = java("java.util.GregorianCalendar")(java("java.util.TimeZone").getTimeZone("UTC"))
    calendar.setGregorianChange(java("java.util.Date")(-(2**63)))
    return calendar


_Mapping = tuple[CellKind, pa.DataType | None, Family | None]

_BY_OWN_NAME = {
    **dict.fromkeys(("json", "jsonb"), "JSON"),
    **dict.fromkeys(("uuid", "uniqueidentifier"), "UUID"),
    **dict.fromkeys(("timestamptz", "datetimeoffset", "timestamp with time zone"), "TIMESTAMP_WITH_TIMEZONE"),
    "timetz": "OTHER",
    "bool": "BOOLEAN",
    "decfloat": "DECFLOAT",
    "binary_float": "REAL",
    "binary_double": "DOUBLE",
}
"""Types that drivers report as a standard type that they are not, or as none."""

_WIDEST = {"REAL": "DOUBLE", "TINYINT": "BIGINT", "SMALLINT": "BIGINT", "INTEGER": "BIGINT"}
_NARROW_CLASSES = ("java.lang.Float", "java.lang.Byte", "java.lang.Short", "java.lang.Integer")
"""A type is narrow only if its values are: SQLite's REAL and INTEGER have 64 bits."""

_FIXED: dict[str, _Mapping] = {
    **dict.fromkeys(("CHAR", "NCHAR"), (CellKind.PADDED, pa.string(), None)),
    **dict.fromkeys(("VARCHAR", "NVARCHAR"), (CellKind.TEXT, pa.string(), Family.STRING)),
    **dict.fromkeys(("BINARY", "VARBINARY", "LONGVARBINARY", "BLOB"), (CellKind.BINARY, pa.binary(), None)),
    **dict.fromkeys(("DOUBLE", "FLOAT"), (CellKind.FLOAT, pa.float64(), Family.FLOAT)),
    "REAL": (CellKind.FLOAT, pa.float32(), Family.FLOAT),
    "DECFLOAT": (CellKind.DECFLOAT, None, Family.DECIMAL),
    "BOOLEAN": (CellKind.BOOLEAN, pa.bool_(), None),
    "DATE": (CellKind.DATE, pa.date32(), Family.DATE),
    "UUID": (CellKind.TEXT, pa.uuid(), None),
    "JSON": (CellKind.JSON, None, None),
    "ARRAY": (CellKind.ARRAY, None, None),
}


def describe_column(metadata: Any, number: int, sql: str) -> JdbcColumn:
    """Describe one column of a ResultSet. Numbers start at 1."""
    name, own_name = str(metadata.getColumnLabel(number)), str(metadata.getColumnTypeName(number)).lower()
    precision, scale = int(metadata.getPrecision(number)), int(metadata.getScale(number))
    kind = _BY_OWN_NAME.get(own_name) or _list_standard_names().get(metadata.getColumnType(number), "OTHER")
    if (kind, precision) == ("BIT", 1):
        kind = "BOOLEAN"
    signed = bool(metadata.isSigned(number))
    if kind in _WIDEST and metadata.getColumnClassName(number) not in _NARROW_CLASSES:
        kind, signed = _WIDEST[kind], True
    found = _find_fixed_type(kind, signed=signed) or _find_sized_type(kind, precision, scale)
    return JdbcColumn(name, sql, own_name, *found)


@cache
def _list_standard_names() -> dict[int, str]:
    return {int(known.getVendorTypeNumber()): str(known.name()) for known in java("java.sql.JDBCType").values()}


def _find_fixed_type(kind: str, *, signed: bool) -> _Mapping | None:
    if kind not in ("TINYINT", "SMALLINT", "INTEGER", "BIGINT"):
        return _FIXED.get(kind)
    if kind == "BIGINT" and not signed:
        return CellKind.NUMBER, pa.decimal128(20, 0), Family.DECIMAL
    bits = {"TINYINT": 16, "SMALLINT": 16, "INTEGER": 32, "BIGINT": 64}[kind] * (1 if signed else 2)
    return CellKind.NUMBER, pa.type_for_alias(f"int{bits}"), Family.INTEGER


def _find_sized_type(kind: str, precision: int, scale: int) -> _Mapping:
    unit = "ns" if scale > 6 else "us"
    match kind:
        case "DECIMAL" | "NUMERIC":
            fits = 0 <= scale <= precision <= 38 and precision > 0
            return CellKind.NUMBER, pa.decimal128(precision, scale) if fits else None, Family.DECIMAL
        case "TIME":
            return CellKind.TIME, pa.time64(unit), None
        case "TIMESTAMP":
            return CellKind.LOCAL, pa.timestamp(unit), Family.LOCAL
        case "TIMESTAMP_WITH_TIMEZONE":
            return CellKind.INSTANT, pa.timestamp(unit, "UTC"), Family.INSTANT
    return CellKind.TEXT, pa.string(), None


_ELEMENT = 2
"""The column of an array's ResultSet that follows the index."""


def _render_array(array: Any) -> str:
    """Render an SQL array as JSON. `getArray` would give times in classes that drop fractions and move early dates."""
    texts = []
    with array.getResultSet() as rows:
        kind = describe_column(rows.getMetaData(), _ELEMENT, "").kind
        while rows.next():
            texts.append("null" if rows.getObject(_ELEMENT) is None else _render_element(rows, kind))
    return f"[{','.join(texts)}]"


def _render_element(rows: Any, kind: CellKind) -> str:
    if kind is CellKind.ARRAY:
        return _render_array(rows.getArray(_ELEMENT))
    if kind in (CellKind.BOOLEAN, CellKind.NUMBER, CellKind.FLOAT):
        return str(rows.getObject(_ELEMENT).toString())
    if kind is CellKind.BINARY:
        return reference.string(base64.b64encode(bytes(rows.getBytes(_ELEMENT))).decode())
    if kind in TIME_CLASSES:
        text = str(rows.getObject(_ELEMENT, java(TIME_CLASSES[kind]).class_))
        ends = (infinity for end, infinity in _ENDS_OF_TIME.items() if text.startswith(end))
        return reference.string(next(ends, None) or str(parse_exact_time(text) or text))
    text = str(rows.getString(_ELEMENT))
    if kind in (CellKind.JSON, CellKind.DECFLOAT):
        return text
    return reference.string(text.rstrip(" ") if kind is CellKind.PADDED else text)
