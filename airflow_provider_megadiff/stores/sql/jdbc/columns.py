"""How each JDBC type is fetched as text, and that text read exactly. Nothing passes through a float or a local zone."""

import re
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.stores.sql.conditions import Family, SqlColumn
from airflow_provider_megadiff.stores.sql.jdbc.jvm import java
from airflow_provider_megadiff.stores.sql.jdbc.rows import Getter, cell, method
from airflow_provider_megadiff.values.bad_rows import BadRows
from airflow_provider_megadiff.values.json import canonical
from airflow_provider_megadiff.values.json.documents import nulls_as_absent
from airflow_provider_megadiff.values.parse import number_texts, parse_scalars
from airflow_provider_megadiff.values.schema import UNBOUNDED_DECIMAL, Column, Notation
from airflow_provider_megadiff.values.time import iso
from airflow_provider_megadiff.values.time.reference import TimeKind


class Times(Enum):
    """How dates and times are fetched."""

    JAVA_TIME = auto()
    CALENDAR = auto()
    TEXT = auto()


class Way(Enum):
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


_FORMS = {Way.DATE: TimeKind.DATE, Way.TIME: TimeKind.TIME, Way.LOCAL: TimeKind.LOCAL, Way.INSTANT: TimeKind.INSTANT}
_ARRAY_ELEMENTS = {
    **dict.fromkeys(("_numeric", "_money"), UNBOUNDED_DECIMAL),
    **dict.fromkeys(("_float4", "_float8"), pa.float64()),
    **dict.fromkeys(("_int2", "_int4", "_int8"), pa.int64()),
    "_bool": pa.bool_(),
}
"""The types in which sinks store the elements of PostgreSQL's arrays, which the values of one run cannot tell."""
_ZERO_DATE = re.compile(r"\d{4}-(00-\d\d|\d\d-00)")
TIME_CLASSES = {
    Way.DATE: "java.time.LocalDate",
    Way.TIME: "java.time.LocalTime",
    Way.LOCAL: "java.time.LocalDateTime",
    Way.INSTANT: "java.time.OffsetDateTime",
}
ENDS_OF_TIME = {"+999999999-": "infinity", "-999999999-": "-infinity"}
"""The ends of java.time, which drivers give for SQL's infinity."""


@dataclass(frozen=True)
class JdbcColumn:
    name: str
    sql: str
    declared: str
    """The database's own name of the type, in lower case."""
    way: Way
    type: pa.DataType | None
    """None for canonical text."""
    family: Family | None = None
    select: str = "{}"
    """The SQL that fetches a value, for which `{}` stands."""

    @property
    def operand(self) -> SqlColumn:
        declared = UNBOUNDED_DECIMAL if self.way in (Way.NUMBER, Way.DECFLOAT) else None
        if self.declared in _ARRAY_ELEMENTS:
            declared = pa.list_(_ARRAY_ELEMENTS[self.declared])
        column = Column.document(self.name, declared) if self.type is None else Column(self.name, self.type)
        notation = Notation(padded=self.way is Way.PADDED, json=self.way is Way.JSON)
        return SqlColumn(replace(column, notation=notation), self.sql, self.family)

    @property
    def has_nanoseconds(self) -> bool:
        """Arrow's nanoseconds reach only from 1677 to 2262."""
        return isinstance(self.type, pa.TimestampType) and self.type.unit == "ns"

    def as_text(self) -> "JdbcColumn":
        return replace(self, type=None)

    def getter(self, fetched: Times) -> Getter:
        if self.way in TIME_CLASSES and fetched is Times.JAVA_TIME:
            return cell("getObject", ("java.lang.Class", java(TIME_CLASSES[self.way]).class_))
        if self.way in (Way.DATE, Way.LOCAL, Way.INSTANT) and fetched is Times.CALENDAR:
            return cell(
                "getTimestamp", ("java.util.Calendar", utc_calendar()), then=method("java.sql.Timestamp", "toInstant")
            )
        if self.way is Way.BINARY:
            encode = method("java.util.Base64$Encoder", "encodeToString", "byte[]")
            return cell("getBytes", then=encode.bindTo(java("java.util.Base64").getEncoder()))
        # Some drivers spell a number as a string in the user's language, or with fewer digits.
        return cell("getObject" if self.way in (Way.BOOLEAN, Way.NUMBER, Way.FLOAT, Way.ANY) else "getString")

    def decoded(self, texts: pa.Array) -> pa.Array:
        values = self._values(texts)
        if values.null_count > texts.null_count:
            refused = pc.and_(texts.is_valid(), values.is_null())
            cause = self._explain_misfit(texts.filter(refused)[0].as_py())
            raise BadRows(refused.to_numpy(zero_copy_only=False), self.name, cause)
        return nulls_as_absent(values) if self.type is None else values

    def _explain_misfit(self, text: str) -> str:
        """Give the cause and the cure, without quoting the value."""
        if self.way in _FORMS and _ZERO_DATE.match(text):
            return (
                "a value is a zero date, such as 0000-00-00, or has a zero month or day. Fix the row, or read the "
                "column in a 'query', through NULLIF(column, 0) or CAST(column AS CHAR)."
            )
        if self.way is Way.TIME:
            return "a value is not a time of day: it may be negative, or over 24 hours. Cast the column in a 'query'."
        return f"a value does not fit {self.type or 'its declared type'}. Cast the column in a 'query'."

    def _values(self, texts: pa.Array) -> pa.Array:
        if self.way in _FORMS:
            for end, infinity in ENDS_OF_TIME.items():
                texts = pc.if_else(pc.starts_with(texts, end), infinity, texts)
            if self.type is None:
                return canonical.quote(iso.normalise_times(texts, _FORMS[self.way], "UTC"))
            return iso.parse_times(texts, self.type, "UTC")
        if self.way is Way.BOOLEAN:  # some drivers give the number that is stored
            return pa.array([False, True] * 2).take(pc.index_in(texts, pa.array(["false", "true", "0", "1"])))
        if self.way is Way.FLOAT:
            return texts.cast(self.type)
        if self.type is None:
            return number_texts(texts) if self.way in (Way.NUMBER, Way.DECFLOAT) else canonical.read_json(texts)
        return parse_scalars(pc.ascii_rtrim(texts, " ") if self.way is Way.PADDED else texts, self.type)


def utc_calendar() -> Any:
    """For drivers without java.time: UTC skips no hour, and this calendar skips no days in 1582."""
    calendar = java("java.util.GregorianCalendar")(java("java.util.TimeZone").getTimeZone("UTC"))
    calendar.setGregorianChange(java("java.util.Date")(-(2**63)))
    return calendar
