"""Settings for the drivers whose defaults would change a value, lose a row or hold a whole result in memory."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import pyarrow as pa

from airflow_provider_megadiff.stores.sql.jdbc.columns import TIME_CLASSES, CellKind, JdbcColumn, TimeApi
from airflow_provider_megadiff.stores.sql.mysql import session as mysql
from airflow_provider_megadiff.stores.sql.postgres.session import (
    PRINT_SETTINGS,
    PRINTED_TEXT,
    UTF8_HEX,
    build_setup,
    print_with_settings,
)
from airflow_provider_megadiff.stores.sql.reader.conditions import Family

_SCHEMES = re.compile(r"jdbc:((?:[\w+-]+:)*)")
_SNOWFLAKE_FORMATS = {
    CellKind.DATE: "YYYY-MM-DD",
    CellKind.TIME: "HH24:MI:SS.FF9",
    CellKind.LOCAL: "YYYY-MM-DD HH24:MI:SS.FF9",
    CellKind.INSTANT: "YYYY-MM-DD HH24:MI:SS.FF9TZH:TZM",
}


@dataclass(frozen=True)
class Quirks:
    """What one database needs beyond standard JDBC."""

    times: TimeApi = TimeApi.JAVA_TIME
    fetch_size: int = 5000
    properties: dict[str, str] = field(default_factory=dict)
    setup: tuple[str, ...] = ()
    """Statements for each new connection."""
    adjust: Callable[[JdbcColumn], JdbcColumn] = lambda column: column
    transient_codes: tuple[int, ...] = ()
    """The vendor's codes of errors that a retry can cure, although their SQLSTATE does not say so."""
    utf8_hex: str | None = None
    """The SQL for a string's UTF-8 bytes in hex, where the database refuses a key outside its character set."""


def _adjust_mysql(column: JdbcColumn) -> JdbcColumn:
    if column.type == pa.float32():  # the server would send six digits
        return replace(column, template="{} + 0e0")
    if column.declared == "timestamp":  # an instant, which the server prints in the session's zone
        column = replace(column, kind=CellKind.INSTANT, type=pa.timestamp("us", "UTC"), family=Family.INSTANT)
    # Drivers make another day, or a null, of a date such as 2024-00-10.
    return replace(column, template="CONCAT({}, '')") if column.kind in TIME_CLASSES else column


def _adjust_postgresql(column: JdbcColumn) -> JdbcColumn:
    if column.declared == "money":  # the driver would round it, or fail on its separators
        return replace(column, template="{}::numeric", kind=CellKind.NUMBER, type=None, family=None)
    if column.declared == "_money":
        return replace(column, template="{}::numeric[]")
    if column.kind is CellKind.TEXT and column.type == pa.string() and column.family is None:
        # The driver does not say which types a range or a composite holds.
        return replace(column, template=print_with_settings(PRINTED_TEXT, PRINT_SETTINGS))
    # An enum is reported as a VARCHAR, but cannot be compared with one.
    return replace(column, sql=f"{column.sql}::text") if column.family is Family.STRING else column


def _adjust_snowflake(column: JdbcColumn) -> JdbcColumn:
    """Have the server print times: the driver has no java.time, and its own text drops fractions of a second."""
    if column.declared in ("timestampltz", "timestamp_ltz") and column.kind is CellKind.LOCAL:  # reported as zoneless
        assert column.type is not None
        column = replace(
            column, kind=CellKind.INSTANT, type=pa.timestamp(column.type.unit, "UTC"), family=Family.INSTANT
        )
    if column.kind in _SNOWFLAKE_FORMATS:
        return replace(column, template=f"TO_CHAR({{}}, '{_SNOWFLAKE_FORMATS[column.kind]}')")
    return column


def _adjust_sqlite(column: JdbcColumn) -> JdbcColumn:
    """Read times as strings, and expressions by the type of each value, since the driver calls them all NUMERIC."""
    if column.kind in TIME_CLASSES:
        return replace(column, kind=CellKind.TEXT, type=pa.string(), family=None)
    if column.family is not Family.DECIMAL:
        return column
    column = replace(column, family=None)  # the driver binds a decimal as text, which sorts after every number
    if column.type is None:
        return replace(column, template="iif(typeof({0}) = 'text', json_quote({0} || ''), {0})", kind=CellKind.ANY)
    return column


_MYSQL = Quirks(
    TimeApi.TEXT,
    properties={"tinyInt1isBit": "false", "yearIsDateType": "false"},  # or a TINYINT(1) of 2 is true, and a YEAR a day
    setup=mysql.SETUP,  # not every driver passes setReadOnly on
    adjust=_adjust_mysql,
    transient_codes=mysql.TRANSIENT_CODES,
    utf8_hex=mysql.UTF8_HEX,
)
_BY_SCHEME = {
    "db2": Quirks(TimeApi.CALENDAR),
    "derby": Quirks(TimeApi.CALENDAR),
    "mariadb": _MYSQL,
    "mysql": replace(_MYSQL, fetch_size=-(2**31)),  # the only size at which it streams
    "oracle": Quirks(transient_codes=(54, 60, 1555)),  # a busy resource, a deadlock and a snapshot that is too old
    "postgresql": Quirks(adjust=_adjust_postgresql, utf8_hex=UTF8_HEX),
    "snowflake": Quirks(TimeApi.TEXT, setup=("ALTER SESSION SET TIMEZONE = 'UTC'",), adjust=_adjust_snowflake),
    # Read-only, or a misspelled path makes a file. The codes are those of a locked database and a locked table.
    "sqlite": Quirks(properties={"open_mode": "1"}, adjust=_adjust_sqlite, transient_codes=(5, 6)),
    "sqlserver": Quirks(transient_codes=(1222, 40197, 40501, 40613)),  # a lock timeout, and Azure's failovers
}


def find_scheme(url: str) -> str:
    """Name a URL's database, also behind a wrapping driver, as in jdbc:aws-wrapper:mysql://host."""
    prefix = _SCHEMES.match(url.lower())
    names = re.split(r"[:+]", prefix[1]) if prefix else [""]
    return next((name for name in names if name in _BY_SCHEME), names[0])


def find_quirks(url: str, *, accept_row_security: bool = False) -> Quirks:
    """Find the rules of a URL's database."""
    scheme = find_scheme(url)
    if scheme == "postgresql":
        return replace(_BY_SCHEME[scheme], setup=(build_setup(accept_row_security=accept_row_security),))
    return _BY_SCHEME.get(scheme, Quirks())
