"""Parse the YAML of job files. Import this only where it is needed, since PyYAML is slow to load."""

import re
from collections.abc import Hashable
from typing import Any

import yaml

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.spec.json_text import Numeral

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
