"""Record a comparison's settings for its summary, without secrets and without data values."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from typing import Any

from airflow_provider_megadiff.redaction import Redactor
from airflow_provider_megadiff.secrets import has_secret_setting
from airflow_provider_megadiff.spec.base import MAPS_OF_NAMES, Spec, show_path
from airflow_provider_megadiff.spec.compare import CompareJob, Rule
from airflow_provider_megadiff.spec.job import Job
from airflow_provider_megadiff.spec.source import Source
from airflow_provider_megadiff.spec.sql_literals import HIDDEN, hide_literals
from airflow_provider_megadiff.spec.step import Step
from airflow_provider_megadiff.spec.summary import SIDES, Side

_ALWAYS_LISTED = ("keys", "fields", "ignore", "rules", "timezone")
_LEFT_OUT = frozenset({*Job.model_fields, "out", "out_conn_id", "url", "endpoint_url", "user", "data", "frame"})
"""Where the job ran and wrote, how it logged in, and rows in memory. The summary's `sources` names the servers."""
_SQL = frozenset({"query", "where", "sql", "filter"})
_VALUES = frozenset({"value", "lower_bound", "upper_bound"})


def record_settings(job: CompareJob, dialects: Mapping[Side, str], redactor: Redactor) -> dict[str, Any]:
    """Return the settings that bear on the verdict, as plain data. `dialects` names the SQL of the sides' queries."""
    recorder = _Recorder(redactor)
    sides = {side: replace(recorder, dialect=dialects.get(side)).record_spec(getattr(job, side)) for side in SIDES}
    always = {name: recorder.record(name, getattr(job, name)) for name in _ALWAYS_LISTED}
    return sides | always | recorder.record_spec(job) | sides


def record_rule(rule: Rule) -> dict[str, Any]:
    """Return what a rule sets, as plain data."""
    return rule.model_dump(mode="json", by_alias=True, exclude_none=True, exclude={"path"})


@dataclass(frozen=True)
class _Recorder:
    redactor: Redactor
    dialect: str | None = None

    def record_spec(self, spec: Spec) -> dict[str, Any]:
        return {
            field.alias or name: self.record(name, getattr(spec, name))
            for name, field in type(spec).model_fields.items()
            if name in spec.model_fields_set and name not in _LEFT_OUT and getattr(spec, name) is not None
        }

    def record(self, name: str, value: object) -> object:
        if name in _VALUES:
            return HIDDEN
        match value:
            case Step():
                return replace(self, dialect="duckdb").record_spec(value)
            case Source():  # one inside a step, whose dialect is not known here
                return replace(self, dialect=None).record_spec(value)
            case Spec():
                return self.record_spec(value)
            case Mapping():
                keeps = name in MAPS_OF_NAMES
                return {str(key): self.record("", member) if keeps else HIDDEN for key, member in value.items()}
            case list() | tuple():
                return [self.record(name, member) for member in value]
            case str():
                return self._record_text(name, value)
            case Decimal() | date():
                return value.isoformat() if isinstance(value, date) else str(value)
            case None | bool() | int() | float():
                return value
        return HIDDEN

    def _record_text(self, name: str, text: str) -> str:
        if name in _SQL:
            return hide_literals(text, self.dialect)
        if name == "expression":  # DynamoDB's, in which # starts a name and not a comment
            return hide_literals(text, "postgres")
        if has_secret_setting({name: text.replace("{{", "")}):
            return HIDDEN
        text = show_path(text)
        return self.redactor.redact_path(text) if "/" in text or name == "exclude" else text
