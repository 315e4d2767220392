"""Move the variables of SQL expressions into their `parameters`, before job files or Airflow fill them in as text.

`where: "day = '{{ ds }}'"` becomes `where: "day = '${1}'", parameters: {"1": "{{ ds }}"}`. Whatever the variable then
holds, the step writes it into the expression as one value.
"""

import re
from collections.abc import Container, Mapping
from itertools import count
from typing import Annotated, Any

from pydantic import BeforeValidator

from airflow_provider_megadiff.spec.base import as_text

PARAMETER = re.compile(r"\$\{(\w+)\}")
_TEMPLATE = re.compile(r"""\{\{(?:'[^']*'|"[^"]*"|[^'"])*?\}\}""")

Parameters = dict[str, Annotated[str, BeforeValidator(as_text)]]
"""The values of `${name}` in an expression."""


def move_variables_to_parameters(settings: Any, skip: Container[int] = ()) -> Any:
    """Rewrite every `filter` and `derive` step in some plain settings.

    Args:
        settings: A job or any part of one. It is not changed, and what holds no variable is returned as it is.
        skip: The ids of objects that are data, and will not be filled in.
    """
    if id(settings) in skip or not isinstance(settings, dict | list | tuple):
        return settings
    if not isinstance(settings, dict):
        moved: Any = [move_variables_to_parameters(member, skip) for member in settings]
        return settings if all(new is old for new, old in zip(moved, settings, strict=True)) else moved
    if settings.get("type") == "filter":
        return _move_variables(settings, "where")
    if settings.get("type") == "derive" and isinstance(fields := settings.get("fields"), list | tuple):
        moved = [_move_variables(field, "sql") for field in fields]
        return settings if moved == list(fields) else settings | {"fields": moved}
    moved = {name: move_variables_to_parameters(member, skip) for name, member in settings.items()}
    return settings if all(moved[name] is old for name, old in settings.items()) else moved


def _move_variables(settings: Any, setting: str) -> Any:
    if not isinstance(settings, dict):
        return settings
    text, given = settings.get(setting), settings.get("parameters", {})
    # A Jinja statement, such as a loop, writes SQL on purpose, and its variables exist only inside it.
    if not isinstance(text, str) or not isinstance(given, Mapping) or "{{" not in text or "{%" in text:
        return settings
    parameters = dict(given)

    def move(template: re.Match[str]) -> str:
        name = next(name for name in map(str, count(1)) if name not in parameters)
        parameters[name] = template[0]
        return f"${{{name}}}"

    return settings | {setting: _TEMPLATE.sub(move, text), "parameters": parameters}
