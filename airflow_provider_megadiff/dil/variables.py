"""Resolve a job's `{{variables}}` from the given values, its units of work, and its constant parameters."""

import json
import os
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from airflow_provider_megadiff.dil.properties import Properties, split_list
from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.spec.base import is_url
from airflow_provider_megadiff.spec.job_files import VARIABLE, fill_in


class Variables:
    """The variables of one job. Giving a value for a unit's variable selects that one unit."""

    def __init__(self, properties: Properties, given: Mapping[str, str], folder: str) -> None:
        self._properties, self._given, self._folder = properties, given, folder
        watermarks = filter(None, properties.array("ms.watermark", _parse_units))
        self.units = {name: units for name, units in watermarks if name not in given}

    def fill(self, settings: Any, *, leave_open: bool) -> Any:
        """Fill in the variables of some settings.

        Those of units are left for the run to fill. With `leave_open`, so is any that has no value.
        """
        values = {}
        for name in find_variables(settings):
            value = None if name in self.units else self._look_up(name)
            if value is not None or name in self.units or leave_open:
                values[name] = f"{{{{{name}}}}}" if value is None else value
        return fill_in(settings, values)

    def absolute_path(self, path: str, folder: str | None = None) -> str:
        """Make a path absolute, so that the job runs the same from any folder.

        A path that starts with a variable is left alone if the variable's value is absolute or not known yet.
        """
        start = path
        if variable := VARIABLE.match(path):
            start = self.units[variable[1]][0] if variable[1] in self.units else self._look_up(variable[1]) or "/"
        if is_url(path + start) or start.startswith(("/", "~")):
            return path
        return os.path.join(folder or self._folder, path)

    def _look_up(self, name: str) -> str | None:
        return str(self._given[name]) if name in self._given else self._constants.get(name)

    @cached_property
    def _constants(self) -> dict[str, str]:
        """The constant parameters. They are read only if needed, since most parameters describe requests."""
        return {
            str(entry.get("name")): str(entry["value"])
            for entry in self._properties.array("ms.parameters", lambda entry: entry)
            if isinstance(entry, dict)
            and str(entry.get("type", "list")).lower() in ("list", "primitive")
            and type(entry.get("value")) in (str, int)
            and not find_variables(entry["value"])
        }


def find_variables(settings: object) -> set[str]:
    """Return the names of the variables that some settings use."""
    return set(VARIABLE.findall(json.dumps(settings, ensure_ascii=False)))


def _parse_units(watermark: Any) -> tuple[str, list[str]] | None:
    kind = str(watermark.get("type")).lower() if isinstance(watermark, dict) else None
    if kind == "datetime":  # the scheduler divides time into runs
        return None
    if kind != "unit" or not isinstance(watermark.get("name"), str):
        raise JobError('a watermark has a "name", and the "type" unit or datetime.')
    units = watermark.get("units")
    if isinstance(units, str):
        units = split_list(units)
    if not isinstance(units, list) or not units or not all(type(unit) in (str, int) for unit in units):
        raise JobError('"units" must list one or more texts, in an array or with commas between them.')
    return watermark["name"], list(map(str, units))
