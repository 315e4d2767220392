"""The `{{variables}}` of a job: those that are given, its units of work, and its constant parameters."""

import json
import os
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from airflow_provider_megadiff.dil.properties import Properties, listed
from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.spec.base import is_url
from airflow_provider_megadiff.spec.job_files import VARIABLE, fill_in


class Variables:
    """A variable that is given picks one unit."""

    def __init__(self, properties: Properties, given: Mapping[str, str], folder: str) -> None:
        self._properties, self._given, self._folder = properties, given, folder
        watermarks = filter(None, properties.array("ms.watermark", _units))
        self.units = {name: units for name, units in watermarks if name not in given}

    def filled(self, settings: Any, *, leave_open: bool) -> Any:
        """Units stay open, for the run to fill."""
        values = {}
        for name in used_in(settings):
            value = None if name in self.units else self._value(name)
            if value is not None or name in self.units or leave_open:
                values[name] = f"{{{{{name}}}}}" if value is None else value
        return fill_in(settings, values)

    def located(self, path: str, folder: str | None = None) -> str:
        """Absolute, so that the job runs alike from any folder. A variable at the start may bring its own root."""
        start = path
        if variable := VARIABLE.match(path):
            start = self.units[variable[1]][0] if variable[1] in self.units else self._value(variable[1]) or "/"
        if is_url(path + start) or start.startswith(("/", "~")):
            return path
        return os.path.join(folder or self._folder, path)

    def _value(self, name: str) -> str | None:
        return str(self._given[name]) if name in self._given else self._constants.get(name)

    @cached_property
    def _constants(self) -> dict[str, str]:
        """Read only at need, since parameters mostly shape requests."""
        return {
            str(entry.get("name")): str(entry["value"])
            for entry in self._properties.array("ms.parameters", lambda entry: entry)
            if isinstance(entry, dict)
            and str(entry.get("type", "list")).lower() in ("list", "primitive")
            and type(entry.get("value")) in (str, int)
            and not used_in(entry["value"])
        }


def used_in(settings: object) -> set[str]:
    return set(VARIABLE.findall(json.dumps(settings, ensure_ascii=False)))


def _units(watermark: Any) -> tuple[str, list[str]] | None:
    kind = str(watermark.get("type")).lower() if isinstance(watermark, dict) else None
    if kind == "datetime":  # time is sliced by whatever schedules the job
        return None
    if kind != "unit" or not isinstance(watermark.get("name"), str):
        raise JobError('a watermark has a "name", and the "type" unit or datetime.')
    units = listed(units) if isinstance(units := watermark.get("units"), str) else units
    if not isinstance(units, list) or not units or not all(type(unit) in (str, int) for unit in units):
        raise JobError('"units" must list one or more texts, in an array or with commas between them.')
    return watermark["name"], list(map(str, units))
