"""Turn a URL into libpq's parameters, and those into a connection string."""

import re
from urllib.parse import parse_qsl

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.runtime.aws import OWN_CREDENTIALS
from airflow_provider_megadiff.spec.access import PostgresAccess
from airflow_provider_megadiff.stores.sql.rds import RdsToken

DEFAULT_PORT = 5432

_JDBC_PREFIX = "jdbc:postgresql:"
_DEFAULTS = {"fallback_application_name": "megadiff", "connect_timeout": "30", "keepalives_idle": "60"}
_SAME_IN_JDBC = ("user", "password", "options", "sslmode", "sslrootcert", "sslcert", "sslkey", "sslpassword")
_JDBC_NAMES = {name: name for name in _SAME_IN_JDBC} | {
    "ApplicationName": "application_name",
    "channelBinding": "channel_binding",
    "connectTimeout": "connect_timeout",
    "gssEncMode": "gssencmode",
    "loginTimeout": "connect_timeout",
}
_JDBC_TUNING = {
    *("binaryTransfer", "defaultRowFetchSize", "prepareThreshold", "readOnly", "reWriteBatchedInserts"),
    *("socketTimeout", "stringtype", "tcpKeepAlive"),
}


class NeedsDriverError(JobError):
    """The JDBC URL has a setting that only the Java driver knows."""


def url_access(url: str, login: dict[str, str], iam_region: str | None = None) -> PostgresAccess:
    """Parse a libpq or JDBC URL. `login` may hold a `user` and a `password`, which override those in the URL."""
    parameters = (_parse_jdbc_url(url) if url.startswith(_JDBC_PREFIX) else _parse_libpq_url(url)) | login
    token = RdsToken.of(OWN_CREDENTIALS, parameters, DEFAULT_PORT, iam_region) if iam_region else None
    return PostgresAccess(parameters, token)


def _parse_libpq_url(url: str) -> dict[str, str]:
    try:
        url = re.sub(r"^(postgres(?:ql)?)\+\w+:", r"\1:", url)  # as SQLAlchemy writes it
        parameters = {name: str(value) for name, value in conninfo_to_dict(url).items()}
    except (psycopg.Error, UnicodeError):
        parameters = {}
    # An unescaped @ or / would move a part of the password into a name, and from there into a message.
    names = parameters.get("host", "") + parameters.get("dbname", "")
    is_cut_short = "\0" in url
    if not parameters or is_cut_short or "@" in names or not re.fullmatch(r"[0-9,]*", parameters.get("port", "")):
        raise JobError(
            "The PostgreSQL 'url' is malformed, or has a parameter that libpq does not know. Write "
            "postgresql://user:password@host:5432/database, with any @, / or % in the password percent-encoded."
        )
    return parameters


def _parse_jdbc_url(url: str) -> dict[str, str]:
    address, _, query = url.removeprefix(_JDBC_PREFIX).partition("?")
    parameters = _parse_libpq_url(f"postgresql:{address if address.startswith('//') else '//localhost/' + address}")
    settings = dict(parse_qsl(query, keep_blank_values=True))
    if settings.pop("ssl", "false").lower() != "false":
        parameters["sslmode"] = "verify-full"  # as the Java driver reads it
    path = settings.pop("currentSchema", "").replace("\\", "\\\\").replace(" ", "\\ ")
    if settings.keys() - _JDBC_NAMES.keys() - _JDBC_TUNING:
        raise NeedsDriverError(
            "The jdbc:postgresql: URL has a parameter that only the Java driver knows. Use the type 'jdbc' with "
            f"that driver in 'jars', or keep to ssl, currentSchema, {', '.join(_JDBC_NAMES)}."
        )
    parameters |= {_JDBC_NAMES[name]: value for name, value in settings.items() if name in _JDBC_NAMES}
    if path:
        parameters["options"] = f"{parameters.get('options', '')} -c search_path={path}"
    return parameters


def connection_string(access: PostgresAccess, client_encoding: str = "UTF8") -> str:
    """Build libpq's connection string, with a new token if the login uses one."""
    token = {"password": access.token()} if access.token else {}
    parameters = _DEFAULTS | access.parameters | token | {"client_encoding": client_encoding}
    known = {option.keyword.decode() for option in psycopg.pq.Conninfo.get_defaults()}
    unknown = parameters.keys() - known
    if unknown:
        raise JobError(
            f"PostgreSQL has no connection parameter {min(unknown)!r}. Take it out of the connection's extra."
        )
    return make_conninfo("", **parameters)
