"""`ms.derived.fields` as the fields of a `derive` step."""

import re
from dataclasses import replace

from pydantic import Field as Constraint

from airflow_provider_megadiff.dil.casts import BOOLEAN_FORMAT
from airflow_provider_megadiff.dil.properties import Attributes, Properties, Settings
from airflow_provider_megadiff.dil.schema import Field, Fields, Type, follow, scalar, steps_of
from airflow_provider_megadiff.errors import JobError, suggest
from airflow_provider_megadiff.spec.job_files import VARIABLE
from airflow_provider_megadiff.spec.steps import DerivedField
from airflow_provider_megadiff.values.paths import Path, format_path

_COLUMN_TYPES = {"epoc": "long", "regexp": "string"} | {
    name: name for name in ("string", "int", "integer", "long", "number", "double", "boolean")
}
_CLOCK = re.compile(r"(?i:currentdate)|P[0-9]+D")


class _Formula(Attributes):
    type: str
    source: str = ""
    value: str | bool | None = None
    format: str = ""
    timezone: str = "America/Los_Angeles"


class Derived(Attributes):
    name: str = Constraint(min_length=1)
    formula: _Formula

    @property
    def kind(self) -> str:
        return self.formula.type.lower()

    @property
    def path(self) -> Path | None:
        """What it reads from the data, if anything."""
        source = self.formula.source
        from_data = source and not VARIABLE.fullmatch(source) and not (self.kind == "epoc" and _CLOCK.fullmatch(source))
        return steps_of(source) if from_data else None

    def field(self, columns: Fields) -> Field:
        """It is required, unless it is made from a column that may be null."""
        origin = self.path and follow(columns, self.path)
        data_type: Type = scalar(_COLUMN_TYPES[self.kind])
        return Field(self.name, replace(data_type, nullable=bool(origin and origin[1].nullable)))

    def native(self, *, nested: bool) -> Settings:
        formula = self.formula
        field: Settings = {"name": self.name, "type": self.kind}
        if not formula.source:
            field["value"] = formula.value
        elif VARIABLE.fullmatch(formula.source):
            field["value"] = formula.source
        else:
            # Brackets and stars are plain characters in DIL's paths.
            special = nested and re.search(r"[\[\]*]", formula.source)
            field["source"] = format_path(steps_of(formula.source)) if special else formula.source
        if self.kind in ("int", "integer", "long"):
            field["leading_zeros"] = True
        elif self.kind in ("number", "double"):
            field |= {"leading_zeros": True, "nearest_float": True}
        elif self.kind == "boolean":
            field["format"] = BOOLEAN_FORMAT
        elif self.kind == "regexp":
            field["format"] = formula.format or "(.*)"
        elif self.kind == "epoc":
            field["timezone"] = formula.timezone
            if formula.format.lower() == "iso":
                field["format"] = "iso"
            elif formula.format:
                field |= {"format": [formula.format, "iso"], "prefix": True}
        return field


def derived_fields(properties: Properties) -> list[Derived]:
    """In the order written. Of a repeated name, the last."""
    return list({entry.name: entry for entry in properties.array("ms.derived.fields", _entry)}.values())


def _entry(settings: object) -> Derived:
    entry = Derived.parse(settings)
    if entry.kind not in _COLUMN_TYPES:
        raise JobError(f"unknown formula type {entry.formula.type!r}. {suggest(entry.kind, _COLUMN_TYPES)}")
    DerivedField.parse(entry.native(nested=False))  # so that its faults name this property
    return entry
