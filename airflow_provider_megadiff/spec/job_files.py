"""Job files in YAML and JSON. They take `{{name}}` variables, and never pass through Jinja."""

import os
import re
from collections.abc import Callable, Hashable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import yaml

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.spec.base import Spec
from airflow_provider_megadiff.spec.json_text import Numeral, parse_json
from airflow_provider_megadiff.spec.parameters import move_variables_to_parameters
from airflow_provider_megadiff.spec.steps import variable_as_value

J = TypeVar("J", bound=Spec)

JobFile = str | os.PathLike[str]
VARIABLE = re.compile(r"\{\{ ?([\w.$-]+) ?\}\}")


_TAG = "tag:yaml.org,2002:"
_SCALARS = {
    "null": "null|Null|NULL|~|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "float": r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?",
    "merge": "<<",
}
_YAML_CURE = (
    "Indent with spaces, close each bracket and quote, and put quotes around a value with any of *&![]{},:# in it: "
    "single ones, if it has a backslash."
)


class _LikelyTypoError(yaml.MarkedYAMLError):
    """The YAML is valid, but is almost certainly a mistake."""


class _Loader(yaml.SafeLoader):
    """Reads every scalar but null, true and false as text, and leaves its meaning to the setting that gets it.

    YAML 1.1 would make a boolean of the column `no`, a float of an exact tolerance, and 8 of the code 010.
    """

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _LikelyTypoError(problem='Put a "{{variable}}" in quotes.', problem_mark=key.start_mark)
            if node.flow_style and (value.tag, value.value) == (f"{_TAG}null", ""):  # as in {a:1} and {a: 1,5}
                cure = "Put a space after each colon, and a value that holds a comma in quotes."
                raise _LikelyTypoError(problem=f"A name has no value. {cure}", problem_mark=key.start_mark)
            if key.value in seen:
                raise _LikelyTypoError(
                    problem=f"The setting {key.value!r} is given twice.", problem_mark=key.start_mark
                )
            seen.add(key.value)
            if key.tag != f"{_TAG}merge":
                key.tag = f"{_TAG}str"
        return super().construct_mapping(node, deep)


_Loader.yaml_implicit_resolvers = {}
for _name, _pattern in _SCALARS.items():
    _Loader.add_implicit_resolver(f"{_TAG}{_name}", re.compile(f"(?:{_pattern})$"), None)
_Loader.add_constructor(f"{_TAG}float", lambda _, node: Numeral(node.value))


def read_job_text(file: JobFile, encoding: str = "utf-8-sig") -> str:
    """Read a job file as text. Raises `JobError` if that fails."""
    try:
        return Path(os.path.expanduser(file)).read_text(encoding)
    except OSError as error:
        raise JobError(f"{file}: cannot read the job file: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise JobError(f"{file}: the job file is not UTF-8 text. Save it as UTF-8.") from None


def parse_yaml(text: str, label: object) -> object:
    """Parse a job file's YAML. An error names `label`, the line and the column."""
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        location = f"{label}, line {mark.line + 1}, column {mark.column + 1}" if mark else label
        # The parser's own words quote the text, which may be a password.
        cause = error.problem if isinstance(error, _LikelyTypoError) else _YAML_CURE
        raise JobError(f"{location}: not valid YAML. {cause}") from None


def _settings(file: JobFile) -> object:
    text = read_job_text(file)
    if Path(file).suffix.lower() != ".json":
        return parse_yaml(text, file)
    try:
        return parse_json(text)
    except ValueError as error:
        raise JobError(f"{file}: {error}") from None


def fill_in(settings: Any, variables: Mapping[str, str]) -> Any:
    """Replace the variables in every string. This follows parsing, so a value can never add a setting."""

    def value_of(match: re.Match[str]) -> str:
        if match[1] not in variables:
            raise JobError(f"the variable {match[0]} has no value. Give it one, as in --var {match[1]}=VALUE.")
        return str(variables[match[1]])

    if isinstance(settings, dict):
        return {name: fill_in(value, variables) for name, value in settings.items()}
    if isinstance(settings, list):
        return [fill_in(value, variables) for value in settings]
    if isinstance(settings, str) and not isinstance(settings, Numeral):
        return VARIABLE.sub(value_of, settings)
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
