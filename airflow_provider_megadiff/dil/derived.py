"""Translate `ms.derived.fields` to the fields of a `derive` step."""

import re
from dataclasses import replace

from pydantic import Field as Constraint

from airflow_provider_megadiff.dil.casts import BOOLEAN_FORMAT
from airflow_provider_megadiff.dil.properties import Attributes, Properties, Settings
from airflow_provider_megadiff.dil.schema import Field, Fields, Type, find_declared, parse_dil_path, parse_scalar
from airflow_provider_megadiff.errors import JobError, suggest
from airflow_provider_megadiff.spec.job_files import VARIABLE
from airflow_provider_megadiff.spec.steps import CLOCK, DerivedField
from airflow_provider_megadiff.values.paths import Path, format_path

_COLUMN_TYPES = {"epoc": "long", "regexp": "string"} | {
    name: name for name in ("string", "int", "integer", "long", "number", "double", "boolean")
}


class _Formula(Attributes):
    type: str
    source: str = ""
    value: str | bool | None = None
    format: str = ""
    timezone: str = "America/Los_Angeles"


class Derived(Attributes):
    """One entry of `ms.derived.fields`."""

    name: str = Constraint(min_length=1)
    formula: _Formula

    @property
    def kind(self) -> str:
        """The formula's type, in lower case."""
        return self.formula.type.lower()

    @property
    def path(self) -> Path | None:
        """The path that it reads from the data. None for a constant, a variable or the clock."""
        source = self.formula.source
        from_data = source and not VARIABLE.fullmatch(source) and not (self.kind == "epoc" and CLOCK.fullmatch(source))
        return parse_dil_path(source) if from_data else None

    def to_field(self, columns: Fields) -> Field:
        """Describe the new column. It is nullable only if it is made from a nullable column."""
        origin = self.path and find_declared(columns, self.path)
        data_type: Type = parse_scalar(_COLUMN_TYPES[self.kind])
        return Field(self.name, replace(data_type, nullable=bool(origin and origin[1].nullable)))

    def to_native(self, *, nested: bool) -> Settings:
        """Build the settings of the native derived field. `nested` is false for CSV, which has no paths."""
        formula = self.formula
        field: Settings = {"name": self.name, "type": self.kind}
        if not formula.source:
            field["value"] = formula.value
        elif VARIABLE.fullmatch(formula.source):
            field["value"] = formula.source
        else:
            # Brackets and stars are plain characters in DIL's paths.
            special = nested and re.search(r"[\[\]*]", formula.source)
            field["source"] = format_path(parse_dil_path(formula.source)) if special else formula.source
        if self.kind in ("int", "integer", "long"):
            field["leading_zeros"] = True
        elif self.kind in ("number", "double"):
            field |= {"leading_zeros": True, "nearest_float": True}
        elif self.kind == "boolean":
            field["format"] = BOOLEAN_FORMAT
        elif self.kind == "regexp":
            field["format"] = formula.format or "(.*)"
        elif self.kind == "epoc":
            field |= {"timezone": formula.timezone, "truncate_times": True}
            if formula.format.lower() == "iso":
                field["format"] = "iso"
            elif formula.format:
                field |= {"format": [formula.format, "iso"], "prefix": True}
        return field


def read_derived_fields(properties: Properties) -> list[Derived]:
    """Read the entries in the order written. The last of a repeated name wins."""
    return list({entry.name: entry for entry in properties.array("ms.derived.fields", _parse_entry)}.values())


def _parse_entry(settings: object) -> Derived:
    entry = Derived.parse(settings)
    if entry.kind not in _COLUMN_TYPES:
        raise JobError(f"unknown formula type {entry.formula.type!r}. {suggest(entry.kind, _COLUMN_TYPES)}")
    DerivedField.parse(entry.to_native(nested=False))  # so that its errors name this property
    return entry
