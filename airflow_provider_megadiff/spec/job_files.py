"""Job files in YAML and JSON. They take `{{name}}` variables, and never pass through Jinja."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.spec.base import Spec
from airflow_provider_megadiff.spec.json_text import Numeral, parse_json
from airflow_provider_megadiff.spec.parameters import move_variables_to_parameters
from airflow_provider_megadiff.spec.steps import variable_as_value

J = TypeVar("J", bound=Spec)

JobFile = str | os.PathLike[str]
VARIABLE = re.compile(r"\{\{ ?([\w.$-]+) ?\}\}")
BRACES = "{{ '{{' }}"
"""Stands for two opening braces that start no variable, as it does in Jinja."""
_PLACEHOLDER = re.compile(f"{VARIABLE.pattern}|{re.escape(BRACES).replace(' ', ' ?')}")


def read_job_text(file: JobFile, encoding: str = "utf-8-sig") -> str:
    """Read a job file as text. Raises `JobError` if that fails."""
    try:
        return Path(os.path.expanduser(file)).read_text(encoding)
    except OSError as error:
        raise JobError(f"{file}: cannot read the job file: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise JobError(f"{file}: the job file is not UTF-8 text. Save it as UTF-8.") from None


def _settings(file: JobFile) -> object:
    text = read_job_text(file)
    if Path(file).suffix.lower() != ".json":
        from airflow_provider_megadiff.spec.yaml_text import parse_yaml

        return parse_yaml(text, file)
    try:
        return parse_json(text)
    except ValueError as error:
        raise JobError(f"{file}: {error}") from None


def fill_in(settings: Any, variables: Mapping[str, str]) -> Any:
    """Replace the variables in every string. This follows parsing, so a value can never add a setting."""

    def value_of(match: re.Match[str]) -> str:
        if match[1] is None:
            return "{{"
        if match[1] not in variables:
            raise JobError(f"the variable {match[0]} has no value. Give it one, as in --var {match[1]}=VALUE.")
        return str(variables[match[1]])

    if isinstance(settings, dict):
        return {name: fill_in(value, variables) for name, value in settings.items()}
    if isinstance(settings, list):
        return [fill_in(value, variables) for value in settings]
    if isinstance(settings, str) and not isinstance(settings, Numeral):
        return _PLACEHOLDER.sub(value_of, settings)
    return settings


def _keep_variables_as_values(settings: object) -> None:
    """Rewrite each derived field whose `source` is one variable, which would look like a path once it is filled in."""
    if isinstance(settings, dict):
        if settings.get("type") == "derive" and isinstance(settings.get("fields"), list):
            settings["fields"] = list(map(variable_as_value, settings["fields"]))
        settings = list(settings.values())
    for member in settings if isinstance(settings, list) else ():
        _keep_variables_as_values(member)


def load_job(
    kind: type[J],
    file: JobFile,
    variables: Mapping[str, str] | None = None,
    prepare: Callable[[dict[str, Any], Mapping[str, str]], Any] = fill_in,
    *,
    given: Mapping[str, object] | None = None,
) -> J:
    """Read a job file. Relative paths in it start at its own folder.

    :param given: the settings that the caller will put on top. The file need not have those, even if a job must.
    """
    fields, given = kind.model_fields, given or {}
    stand_ins = {name: given[name] for name in given.keys() & fields.keys() if fields[name].is_required()}
    settings = _settings(file)
    if not isinstance(settings, dict):
        raise JobError(f"{file}: a job file holds settings by name, such as 'source:' or 'left:'.")
    try:
        _keep_variables_as_values(settings)
        settings = move_variables_to_parameters(settings)
        return kind.parse(stand_ins | prepare(settings, variables or {}), folder=os.path.dirname(file))
    except JobError as error:
        raise JobError(f"{file}: {error}") from None
    except RecursionError:
        raise JobError(f"{file}: the job is nested too deeply, or an alias lies inside its own anchor.") from None
