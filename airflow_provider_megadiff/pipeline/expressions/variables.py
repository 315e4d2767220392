"""Put the values of variables into an expression as SQL literals, so that no value can become code."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.pipeline.base import Context
from airflow_provider_megadiff.pipeline.channels import unit_column
from airflow_provider_megadiff.spec.job_files import VARIABLE, fill_in
from airflow_provider_megadiff.spec.parameters import PARAMETER

_PLACEHOLDER = re.compile(f"{VARIABLE.pattern}|{PARAMETER.pattern}")
_LETTER = r"[a-z_\x80-\U0010ffff]"
_ESCAPED_STRING = r"'(?:[^'\\]|\\.|'')*'"
# An E'...' string goes on in one on the next line, and a $ inside a name opens no string.
_TOKEN = re.compile(
    rf"""(?P<comment>--[^\r\n]*|/\*.*?\*/)
    | (?:\b(?P<type>date|time|timestamp|timestamptz|interval|uuid)\s*)? '(?P<string>(?:[^']|'')*)'
    | (?P<other_quotes>"[^"]*" | e{_ESCAPED_STRING}(?:(?:\s|--[^\r\n]*+)*+{_ESCAPED_STRING})*
        | (?P<tag>\$(?:{_LETTER}(?:{_LETTER}|[0-9])*)?\$).*?(?-i:(?P=tag)))
    | (?P<placeholder>(?-x:{_PLACEHOLDER.pattern}))
    | (?!\s){_LETTER}(?:(?!\s){_LETTER}|[0-9]|\$(?!\{{))*""",
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")


def unit_reference(variable: str) -> str:
    """Return the name by which an expression reads a unit's variable, which differs from row to row."""
    return f"{{{{{variable}}}}}"


def quote_name(name: str) -> str:
    """Quote a name for DuckDB."""
    return '"' + name.replace('"', '""') + '"'


def fill_in_variables(text: str, parameters: Mapping[str, str], context: Context) -> str:
    """Replace each `{{variable}}` and `${parameter}`.

    Inside single quotes the value is a part of that string. Elsewhere it is a number if it looks like one, or else a
    string. A unit's variable is always a string.
    """
    if not _PLACEHOLDER.search(text):
        return text
    return _TOKEN.sub(_Filler(parameters, context).replace, text)


@dataclass(frozen=True)
class _Unit:
    variable: str

    @property
    def sql(self) -> str:
        return quote_name(unit_reference(self.variable))


@dataclass(frozen=True)
class _Filler:
    parameters: Mapping[str, str]
    context: Context

    def replace(self, token: re.Match[str]) -> str:
        if token["comment"]:
            if "/*" in token["comment"][2:] and token["comment"].startswith("/*"):
                raise JobError("An expression with variables may not have one comment inside another.")
            return " "
        if token["string"] is not None:
            return self._fill_string(token["type"], token["string"])
        found = _PLACEHOLDER.search(token[0])
        if found is None:
            return token[0]
        if token["other_quotes"]:
            raise JobError("A variable is a value, and cannot be a name. Write it bare, or inside plain single quotes.")
        value = self._look_up(found)
        if isinstance(value, _Unit):
            return f"({value.sql})"
        return f"({value})" if _NUMBER.fullmatch(value) else f"('{_escape(value)}')"

    def _fill_string(self, type_name: str | None, content: str) -> str:
        """Fill in a string, or a typed literal such as DATE '{{day}}'."""
        units = []

        def fill(placeholder: re.Match[str]) -> str:
            value = self._look_up(placeholder)
            if isinstance(value, str):
                return _escape(value)
            units.append(value)
            return f"' || {value.sql} || '"

        string = f"'{_PLACEHOLDER.sub(fill, content)}'"
        if not units:
            return f"{type_name} {string}" if type_name else string
        return f"CAST({string} AS {type_name})" if type_name else f"({string})"

    def _look_up(self, placeholder: re.Match[str]) -> str | _Unit:
        variable, parameter = placeholder.groups()
        if parameter is None:
            return self._find_unit(variable) or str(fill_in(placeholder[0], self.context.variables))
        if parameter not in self.parameters:
            raise JobError(f"{placeholder[0]} has no value. Give it one in 'parameters'.")
        value = self.parameters[parameter]
        still_open = VARIABLE.fullmatch(value)  # a job file leaves the variables of its units as they are
        return (still_open and self._find_unit(still_open[1])) or value

    def _find_unit(self, variable: str) -> _Unit | None:
        return _Unit(variable) if unit_column(variable) in self.context.metadata_columns else None


def _escape(value: str) -> str:
    return value.replace("'", "''")
