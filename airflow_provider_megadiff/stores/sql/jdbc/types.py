"""Which Arrow type each JDBC type becomes."""

from functools import cache
from typing import Any

import pyarrow as pa

from airflow_provider_megadiff.stores.sql.conditions import Family
from airflow_provider_megadiff.stores.sql.jdbc.columns import JdbcColumn, Way
from airflow_provider_megadiff.stores.sql.jdbc.jvm import java

_Found = tuple[Way, pa.DataType | None, Family | None]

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

_FIXED: dict[str, _Found] = {
    **dict.fromkeys(("CHAR", "NCHAR"), (Way.PADDED, pa.string(), None)),
    **dict.fromkeys(("VARCHAR", "NVARCHAR"), (Way.TEXT, pa.string(), Family.STRING)),
    **dict.fromkeys(("BINARY", "VARBINARY", "LONGVARBINARY", "BLOB"), (Way.BINARY, pa.binary(), None)),
    **dict.fromkeys(("DOUBLE", "FLOAT"), (Way.FLOAT, pa.float64(), Family.FLOAT)),
    "REAL": (Way.FLOAT, pa.float32(), Family.FLOAT),
    "DECFLOAT": (Way.DECFLOAT, None, Family.DECIMAL),
    "BOOLEAN": (Way.BOOLEAN, pa.bool_(), None),
    "DATE": (Way.DATE, pa.date32(), Family.DATE),
    "UUID": (Way.TEXT, pa.uuid(), None),
    "JSON": (Way.JSON, None, None),
    "ARRAY": (Way.ARRAY, None, None),
}


def describe(metadata: Any, number: int, sql: str) -> JdbcColumn:
    """One column of a ResultSet. Numbers start at 1."""
    name, own_name = str(metadata.getColumnLabel(number)), str(metadata.getColumnTypeName(number)).lower()
    precision, scale = int(metadata.getPrecision(number)), int(metadata.getScale(number))
    kind = _BY_OWN_NAME.get(own_name) or _standard_names().get(metadata.getColumnType(number), "OTHER")
    if (kind, precision) == ("BIT", 1):
        kind = "BOOLEAN"
    signed = bool(metadata.isSigned(number))
    if kind in _WIDEST and metadata.getColumnClassName(number) not in _NARROW_CLASSES:
        kind, signed = _WIDEST[kind], True
    found = _fixed(kind, signed=signed) or _sized(kind, precision, scale)
    return JdbcColumn(name, sql, own_name, *found)


@cache
def _standard_names() -> dict[int, str]:
    return {int(known.getVendorTypeNumber()): str(known.name()) for known in java("java.sql.JDBCType").values()}


def _fixed(kind: str, *, signed: bool) -> _Found | None:
    if kind not in ("TINYINT", "SMALLINT", "INTEGER", "BIGINT"):
        return _FIXED.get(kind)
    if kind == "BIGINT" and not signed:
        return Way.NUMBER, pa.decimal128(20, 0), Family.DECIMAL
    bits = {"TINYINT": 16, "SMALLINT": 16, "INTEGER": 32, "BIGINT": 64}[kind] * (1 if signed else 2)
    return Way.NUMBER, pa.type_for_alias(f"int{bits}"), Family.INTEGER


def _sized(kind: str, precision: int, scale: int) -> _Found:
    unit = "ns" if scale > 6 else "us"
    match kind:
        case "DECIMAL" | "NUMERIC":
            fits = 0 <= scale <= precision <= 38 and precision > 0
            return Way.NUMBER, pa.decimal128(precision, scale) if fits else None, Family.DECIMAL
        case "TIME":
            return Way.TIME, pa.time64(unit), None
        case "TIMESTAMP":
            return Way.LOCAL, pa.timestamp(unit), Family.LOCAL
        case "TIMESTAMP_WITH_TIMEZONE":
            return Way.INSTANT, pa.timestamp(unit, "UTC"), Family.INSTANT
    return Way.TEXT, pa.string(), None
