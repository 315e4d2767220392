"""Translate `ms.validation.attributes` and its secondary input to a `validate` step."""

from decimal import Decimal
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from airflow_provider_megadiff.dil.properties import Attributes, Properties, Settings
from airflow_provider_megadiff.dil.variables import Variables
from airflow_provider_megadiff.errors import JobError

_PROPERTY = "ms.validation.attributes"


def _to_lower(text: object) -> str:
    return str(text).lower()


class _Rule(Attributes):
    threshold: Annotated[Decimal, Field(ge=0, max_digits=20)]
    """In percent."""
    criteria: Annotated[Literal["fail", "success"], BeforeValidator(_to_lower)] = "fail"
    error_column: str = ""


class _SecondaryInput(Attributes):
    category: Annotated[
        Literal["activation", "authentication", "payload", "validation"], BeforeValidator(_to_lower)
    ] = "activation"
    path: str = ""
    fields: list[str] = []  # noqa: RUF012 - pydantic copies defaults
    filters: dict[str, str] = {}  # noqa: RUF012
    retry: Any = None
    format: Any = None


def refuse_activation(properties: Properties) -> None:
    """Refuse an activation input, which would run the job once for each of its records."""
    if any(entry.category == "activation" for entry in properties.array("ms.secondary.input", _SecondaryInput.parse)):
        raise JobError(
            "ms.secondary.input: the category 'activation' is not supported. List the units in ms.watermark, or name "
            "the files with --input."
        )


def build_validate_step(properties: Properties, variables: Variables) -> Settings:
    """Build the step that InFlowValidationConverter stands for."""
    if _PROPERTY not in properties:
        raise JobError(f"InFlowValidationConverter needs {_PROPERTY}. Without it, every run would fail.")
    rule = properties.object(_PROPERTY, _Rule.parse)
    entries = [e for e in properties.array("ms.secondary.input", _SecondaryInput.parse) if e.category == "validation"]
    if not all(entry.path for entry in entries):
        raise JobError('ms.secondary.input: an entry for validation needs a "path".')
    against = [
        {
            "source": {"type": "avro", "path": variables.absolute_path(entry.path)},
            "field": next(iter(entries[0].fields), None),
            "filters": entry.filters,
        }
        for entry in entries
    ]
    bound = "below" if rule.criteria == "fail" else "at_least"
    rate = {"field": rule.error_column or None, "against": against, bound: f"{rule.threshold.scaleb(-2):f}"}
    at_least_one = rule.criteria == "success" and not rule.threshold
    return {"type": "validate", "rate": rate, "discard_rows": True} | ({"min_rows": 1} if at_least_one else {})
