"""A suggested rule, spelt for each place where a user may paste it."""

import json
import re
import shlex
from dataclasses import dataclass
from decimal import Decimal

from airflow_provider_megadiff.report.hints.symptom import Setting
from airflow_provider_megadiff.values.json import reference

_BARE = re.compile(r"(?!(?i:y|n|yes|no|on|off|true|false|null)$)[A-Za-z_][A-Za-z0-9_.]*")


@dataclass(frozen=True)
class Suggestion:
    path: str
    settings: tuple[Setting, ...]

    def for_job(self) -> str:
        """A line to add to the end of a job file's `rules`."""
        return f"- {self._yaml()}"

    def for_shell(self) -> str:
        return f"--rule {shlex.quote(self._yaml())}"

    def for_python(self) -> str:
        members = (f"{name!r}: {_number(v) if isinstance(v, Decimal) else repr(v)}" for name, v in self._members())
        return f"{{{', '.join(members)}}}"

    def _yaml(self) -> str:
        return f"{{{', '.join(f'{name}: {_scalar(value)}' for name, value in self._members())}}}"

    def _members(self) -> tuple[Setting, ...]:
        return ("path", self.path), *self.settings


def _number(value: Decimal) -> str:
    return reference.number(f"{value:f}")


def _scalar(value: bool | str | Decimal) -> str:
    if isinstance(value, Decimal):
        return _number(value)
    if isinstance(value, bool):
        return json.dumps(value)
    if _BARE.fullmatch(value):
        return value
    # A job file reads {{name}} as a variable. Braces occur only in a path's quoted names, which take JSON's escapes.
    quoted = json.dumps(value.replace("{", "\\u007B"), ensure_ascii=False)
    return "".join(char if char.isprintable() else f"\\U{ord(char):08X}" for char in quoted)
