"""Turn a URL or a connection's extra into the parameters of a login to MySQL or MariaDB."""

import json
import re
import ssl
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.runtime.aws import OWN_CREDENTIALS
from airflow_provider_megadiff.spec.access import MySqlAccess
from airflow_provider_megadiff.stores.sql.rds import RdsToken

DEFAULT_PORT = 3306

_SSL_MODES = ("DISABLED", "PREFERRED", "REQUIRED", "VERIFY_CA", "VERIFY_IDENTITY")
_SSL_FILES = ("ssl_ca", "ssl_capath", "ssl_cert", "ssl_key")
_OPTIONS = ("ssl_mode", *_SSL_FILES, "ssl_cipher", "unix_socket")
_IGNORED = ("charset", "characterencoding", "useunicode", "servertimezone")
"""Text is always read as UTF-8, and times in UTC."""


def url_access(url: str, login: Mapping[str, str], iam_region: str | None = None) -> MySqlAccess:
    """Parse a mysql:// or mariadb:// URL. `login` may hold a `user` and a `password`, which override the URL's."""
    parameters = _parse_url(url.removeprefix("jdbc:")) | dict(login)
    token = RdsToken.of(OWN_CREDENTIALS, parameters, DEFAULT_PORT, iam_region) if iam_region else None
    return MySqlAccess(parameters, token)


def _parse_url(url: str) -> dict[str, str]:
    # No message quotes the URL: an unescaped @, /, ? or # would move a part of the password anywhere.
    malformed = JobError(
        "The MySQL 'url' is malformed. Write mysql://user:password@host:3306/database, with any @, /, ?, # or % in "
        "the password percent-encoded."
    )
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        raise malformed from None
    if "@" in parts.path or parts.fragment or "," in (parts.hostname or "") or not url.count("://"):
        raise malformed
    given = {"host": parts.hostname, "port": port, "user": parts.username, "password": parts.password}
    given["database"] = parts.path.removeprefix("/")
    parameters = {name: unquote(str(value)) for name, value in given.items() if value}
    known = {_fold(name): name for name in ("user", "password", *_OPTIONS)}
    for name, value in parse_qsl(parts.query, keep_blank_values=True):
        if _fold(name) in known:
            parameters[known[_fold(name)]] = value
        elif _fold(name) not in _IGNORED:
            raise JobError(
                f"The MySQL 'url' has a parameter that megadiff does not know. It takes {', '.join(known.values())}. "
                "For those of a Java driver, list that driver in 'jars'."
            )
    return parameters


def _fold(name: str) -> str:
    """Make ssl_mode, ssl-mode and sslMode the same."""
    return re.sub("[-_]", "", name.lower())


def read_extra(extra: Mapping[str, Any]) -> dict[str, str]:
    """Take the login's parameters from a connection's extra, in the forms that the mysql provider documents."""
    nested = extra.get("ssl") or {}
    try:
        nested = dict(json.loads(nested) if isinstance(nested, str) else nested)
    except (ValueError, TypeError):
        raise JobError('The extra \'ssl\' of a MySQL connection must be like {"ca": "/path/ca.pem"}.') from None
    given = {f"ssl_{name}": value for name, value in nested.items()} | dict(extra)
    parameters = {name: str(given[name]) for name in _OPTIONS if given.get(name)}
    flags = {"ssl_verify_identity": "VERIFY_IDENTITY", "ssl_verify_cert": "VERIFY_CA", "ssl_disabled": "DISABLED"}
    for name, mode in flags.items():
        if str(given.get(name)).lower() in ("true", "1"):
            parameters.setdefault("ssl_mode", mode)
    unknown = [name for name in given if name.startswith("ssl_") and name not in (*_OPTIONS, *flags)]
    if unknown:  # to ignore it could weaken the connection
        raise JobError(f"megadiff does not know the MySQL setting {unknown[0]!r}. Use 'ssl_mode' in the extra.")
    return parameters


def find_ssl_mode(access: MySqlAccess) -> str:
    """Return the login's SSL mode. A CA implies that it is checked, and any other SSL setting that SSL is required."""
    parameters = access.parameters
    if "ssl_mode" in parameters:
        mode = parameters["ssl_mode"].upper().replace("-", "_")
    elif parameters.keys() & {"ssl_ca", "ssl_capath"}:
        mode = "VERIFY_CA"
    else:
        mode = "REQUIRED" if parameters.keys() & {"ssl_cert", "ssl_cipher"} else "PREFERRED"
    if mode not in _SSL_MODES:
        raise JobError(f"MySQL's 'ssl_mode' must be one of {', '.join(_SSL_MODES)}.")
    # An IAM token is sent as it is, not as a hash.
    return "REQUIRED" if access.token and mode in ("DISABLED", "PREFERRED") else mode


def create_ssl_context(parameters: Mapping[str, str], mode: str) -> ssl.SSLContext:
    """Create the context for a mode that requires SSL."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = mode == "VERIFY_IDENTITY"
    try:
        if mode == "REQUIRED":
            context.verify_mode = ssl.CERT_NONE
        elif parameters.keys() & {"ssl_ca", "ssl_capath"}:
            context.load_verify_locations(parameters.get("ssl_ca"), parameters.get("ssl_capath"))
        else:
            context.load_default_certs()
        if "ssl_cert" in parameters:
            context.load_cert_chain(parameters["ssl_cert"], parameters.get("ssl_key"))
        if "ssl_cipher" in parameters:
            context.set_ciphers(parameters["ssl_cipher"])
    except OSError as error:
        raise JobError(f"MySQL's SSL settings cannot be loaded ({error}). Check {', '.join(_SSL_FILES)}.") from None
    return context
