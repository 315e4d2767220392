"""Write the comparison of one table as a job file that `compare` and `repair` can run, and that others may read.

Each secret becomes a variable. So does each literal that may be a value of a protected field.
"""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import yaml

from airflow_provider_megadiff.secrets import has_secret_setting, is_signed_url, mentions_secret
from airflow_provider_megadiff.spec.base import MAPS_OF_NAMES
from airflow_provider_megadiff.spec.compare import CompareJob
from airflow_provider_megadiff.spec.job_files import BRACES, VARIABLE
from airflow_provider_megadiff.spec.source import Source
from airflow_provider_megadiff.spec.sql_literals import hide_literals
from airflow_provider_megadiff.spec.summary import SIDES, Side
from airflow_provider_megadiff.values.paths import parse_path

_HEADER = """\
# One table of a reconciliation, for `megadiff compare --job` and `megadiff repair --job`.
# It holds no secret and no protected value. Give each variable in double braces with --var,
# and a PostgreSQL password in PGPASSWORD or ~/.pgpass.
"""
_ANY_NAME = "*"
_EXPRESSIONS = ("where", "sql")
_TEMPLATES = (*_EXPRESSIONS, "value")
"""The settings in which a step fills in variables by itself. In any other, double braces are part of a name."""
_HIDDEN_BY_PYDANTIC = "**********"


@dataclass(frozen=True)
class JobFile:
    """A table's job file.

    Attributes:
        text: Its content.
        variables: The values of the variables that its steps use.
        is_whole: Whether those two say all that decides the result. A login does not, but a withheld literal does.
    """

    text: str
    variables: Mapping[str, str]
    is_whole: bool


def build_job_file(
    job: CompareJob, variables: Mapping[str, str], list_protected: Callable[[], Iterable[str]] = tuple
) -> JobFile:
    """Build the file.

    Args:
        job: The comparison.
        variables: Those of the reconciliation. A secret that came from one becomes that variable again.
        list_protected: Lists more protected paths than the job names. It is called only if the job has a literal.
    """
    secrets = {value: name for name, value in variables.items() if value and has_secret_setting({name: value})}
    writer = _Writer(job, secrets, list_protected)
    sources = {side: writer.write_source(side) for side in SIDES}
    others = job.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude={"left", "right"})
    settings = sources | {name: writer.write(name, value, name) for name, value in others.items()}
    text = _HEADER + yaml.dump(settings, Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True)
    used = {name: variables[name] for name in sorted(writer.open_variables & variables.keys())}
    if writer.withheld or not secrets.keys().isdisjoint(used.values()):
        return JobFile(text, {}, is_whole=False)
    return JobFile(text, used, is_whole=True)


@dataclass
class _Writer:
    """Rewrites a job's settings, and notes what it leaves out.

    Attributes:
        job: The comparison.
        secrets: For each secret, the name of the variable that gave it.
        list_protected: As for `build_job_file`.
        withheld: How many values it has replaced with a variable, apart from logins.
        open_variables: The variables that the steps fill in by themselves.
    """

    job: CompareJob
    secrets: Mapping[str, str]
    list_protected: Callable[[], Iterable[str]]
    withheld: int = 0
    open_variables: set[str] = field(default_factory=set)
    _numbered: int = 0

    def write_source(self, side: Side) -> dict[str, Any]:
        source: Source = getattr(self.job, side)
        settings = source.portable_settings(f"{side}_")
        logins = {name: value for name, value in settings.items() if value == f"{{{{{side}_{name}}}}}"}
        return self._write_map({name: settings[name] for name in settings if name not in logins}, side) | logins

    def write(self, name: str, value: Any, place: str, *, is_private: bool = False) -> Any:
        """Rewrite a setting. `place` starts the names of new variables, and `is_private` withholds all its text."""
        if isinstance(value, list):
            return [self.write(name, member, place, is_private=is_private) for member in value]
        if isinstance(value, dict):
            if name in MAPS_OF_NAMES or is_private:
                return {key: self.write("", member, place, is_private=is_private) for key, member in value.items()}
            return self._write_map(value, place)
        if not isinstance(value, str) or name == "type":
            return value
        if is_private:
            return self._withhold(place)
        if value == _HIDDEN_BY_PYDANTIC or is_signed_url(value) or has_secret_setting({name: value.replace("{{", "")}):
            return self._name_variable(place)
        if name in _TEMPLATES:
            self.open_variables.update(VARIABLE.findall(value))
        return self._restore_variables(name, value)

    def _write_map(self, settings: Mapping[str, Any], place: str) -> dict[str, Any]:
        """Rewrite a source, a step or any part of one."""
        written = {}
        for name, value in settings.items():
            is_private = self._is_private(name, settings)
            if not is_private:
                written[name] = self.write(name, value, place)
            elif name in _EXPRESSIONS:
                written[name] = self.write(name, self._withhold_literals(value, place), place)
            elif name not in ("lower_bound", "upper_bound"):  # those only shape the partitions, so they can go
                written[name] = self.write(name, value, place, is_private=True)
        return written

    def _is_private(self, name: str, settings: Mapping[str, Any]) -> bool:
        """Tell whether a setting may hold a secret or a protected value, by what it and those beside it name."""
        match name:
            case "query" | "where" | "sql" if isinstance(sql := settings[name], str):
                has_literal = hide_literals(sql, None if name == "query" else "duckdb") != sql
                return has_literal and self._mentions_private(sql, settings.get("name"))
            case "parameters" | "value" | "values" | "lower_bound" | "upper_bound":
                beside = [settings.get(own) for own in (*_EXPRESSIONS, "name", "expression", "partition_column")]
                return self._mentions_private(*beside, *settings.get("names", {}).values())
            case "options" | "filters":  # a function may read any field
                return bool(self._protected)
        return False

    def _mentions_private(self, *texts: object) -> bool:
        text = " ".join(own for own in texts if isinstance(own, str))
        return mentions_secret(text) or _mentions_any(text, self._protected)

    @cached_property
    def _protected(self) -> set[str]:
        """The columns that hold a protected value, on either side and under any name that they have on the way."""
        sources = [self.job.left, self.job.right]
        steps = [step for source in sources for step in source.steps]
        paths = [*self.list_protected(), *(rule.path for rule in self.job.rules if rule.mask)]
        paths += [path for source in sources for path in source.protect]
        paths += [path for step in steps for path in step.protected_paths()]
        names = {first if isinstance(first := parse_path(path)[0], str) else _ANY_NAME for path in paths}
        links = [(f"{old} {new}", [old, new]) for source in sources for old, new in source.rename.items()]
        for settings in (step.settings() for step in steps):
            if settings["type"] == "decrypt":
                names.update(settings.get("fields", ()))
            for own in settings["fields"] if settings["type"] == "derive" else ():
                links.append((own.get("source") or own.get("sql") or "", [own["name"]]))
        for _ in links:  # one round for each link is enough for the longest chain
            names.update(*[made for text, made in links if _mentions_any(text, names)])
        return names

    def _withhold_literals(self, expression: str, place: str) -> str:
        def replace(literal: str) -> str:
            if literal.casefold() in ("true", "false"):
                return literal
            if literal.startswith(("--", "/*")):
                return " "
            return f"'{self._withhold(place)}'" if literal.endswith(("'", "$")) else self._withhold(place)

        return hide_literals(expression, "duckdb", replace)

    def _withhold(self, place: str) -> str:
        self.withheld += 1
        return self._name_variable(place)

    def _name_variable(self, place: str) -> str:
        self._numbered += 1
        return f"{{{{{place}_{self._numbered}}}}}"

    def _restore_variables(self, name: str, text: str) -> str:
        """Turn each secret into its variable again, and escape the braces that would be read as a variable."""
        secrets = [re.escape(secret) for secret in sorted(self.secrets, key=len, reverse=True)]

        def replace(found: re.Match[str]) -> str:
            if found[0] in self.secrets:
                self.withheld += name in ("query", "", *_TEMPLATES)
                return f"{{{{{self.secrets[found[0]]}}}}}"
            return found[0] if name in _TEMPLATES else BRACES + found[0][2:]

        return re.sub("|".join([*secrets, VARIABLE.pattern, re.escape(BRACES)]), replace, text)


def _mentions_any(text: str, names: Collection[str]) -> bool:
    return _ANY_NAME in names or any(
        re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text, re.IGNORECASE) for name in names
    )
