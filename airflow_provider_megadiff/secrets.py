"""Recognise credentials in settings and URLs, by one list of names."""

import re
from collections.abc import Mapping
from typing import Any

_NAMES = "password|passwd|passphrase|pass|pwd|secret|token|credentials?|signature"
_KINDS_OF_KEY = "access|account|api|app|auth|client|encryption|license|master|private|secret|shared|signing|ssh|ssl"
"""A setting that is just some "key" usually names a column or an object. In a URL, any key counts as a secret."""

_SETTING = re.compile(rf"(?:{_NAMES}|(?:{_KINDS_OF_KEY}).?key)(?<!bypass)$|\.account\.key\.", re.IGNORECASE)
_PARAMETER = re.compile(rf"(?:{_NAMES}|key)\w*\s*=\s*(\{{[^}}]*|[^;&]*)", re.IGNORECASE)
_IN_SQL = re.compile(rf"(?<![a-z])(?:{_NAMES}|(?:{_KINDS_OF_KEY}).?key)(?![a-z])|crypt|hmac|://[^/]*@", re.IGNORECASE)
_DATABASE_LOGIN = re.compile(r"://[^/;?]*:.*@|:[^:/@]+/[^/].*@", re.DOTALL)
"""As in postgresql://user:password@host, and in jdbc:oracle:thin:user/password@host."""
_DATABASE_PASSWORD = re.compile(r"[:/]([^:/]+)@")
_FILE_LOGIN = re.compile(r"(^|::)\w+://[\w.%~+-]*:[^/]*@")
_WEB_QUERY = re.compile(r"(^|::)(?:https?|s3a?|gs|abfss?|az)://[^?]*\?.*=")
_LOGIN_AND_QUERY = re.compile(r"(?<=://)[^/]*@|\?[^/]*=.*")


def has_secret_setting(settings: Mapping[Any, Any]) -> bool:
    """Tell whether a setting with the name of a secret holds the secret itself, and not a template for it."""
    values = (value for name, value in settings.items() if _SETTING.search(str(name)))
    return any(isinstance(value, str) and "{{" not in value for value in values)


def has_secret(url: str) -> bool:
    """Tell whether the URL of a database or a Spark cluster holds a password or a secret parameter."""
    return bool(_DATABASE_LOGIN.search(url) or _PARAMETER.search(url))


def mentions_secret(sql: str) -> bool:
    """Tell whether SQL names a credential, a cipher or a login, so that any of its literals may be a secret."""
    return _IN_SQL.search(sql) is not None


def find_secrets(url: str) -> list[str]:
    """List the secrets in a database URL, so that they can be removed from a driver's message."""
    return [*_PARAMETER.findall(url), *_DATABASE_PASSWORD.findall(url)]


def has_password(text: str) -> bool:
    """Tell whether any text, such as a path or a query, is a URL with a password."""
    return _FILE_LOGIN.search(text) is not None


def is_signed_url(text: str) -> bool:
    """Tell whether any text is a URL with a password, or a web address with a query, which may be a signature."""
    return has_password(text) or _WEB_QUERY.search(text) is not None


def remove_secrets(url: str) -> str:
    """Remove the login and the whole query from a file's URL, since a signed URL's parameters have any names."""
    return _LOGIN_AND_QUERY.sub("", url)
