"""Pydantic's findings, in the words of someone who writes a job."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from airflow_provider_megadiff.errors import JobError, suggest

_NUMBER = "this needs a plain number, such as 0.01."
_SIZE = "this needs a size, such as 500MB or 2GB."
_CAUSES = {
    "missing": "this setting is required.",
    "union_tag_not_found": "the setting 'type' is required.",
    "model_attributes_type": "this needs settings by name, with a 'type' among them.",
    "dict_type": "this needs entries by name, as in {a: b}.",
    "tuple_type": "this needs a list: [a, b], or in YAML a '- ' before each entry. An empty one is [].",
    "string_type": "this needs text. In YAML, put quotes around null, true and false.",
    "string_too_short": "this cannot be empty.",
    "decimal_parsing": _NUMBER,
    "float_parsing": _NUMBER,
    "int_parsing": "this needs a whole number, such as 1000.",
    "byte_size": _SIZE,
    "byte_size_unit": _SIZE,
}


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise JobError(_describe(error.errors(include_input=False)[0])) from None


def _describe(error: ErrorDetails) -> str:
    place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in error["loc"]).lstrip(".")
    context = error.get("ctx", {})
    match error["type"]:
        case "union_tag_invalid":
            known = [tag.strip("' ") for tag in context["expected_tags"].split(",")]
            cause = f"unknown type {context['tag']!r}. {suggest(context['tag'], known)}"
        case "value_error":
            cause = str(context["error"])
        case other:
            cause = _CAUSES.get(other, f"{error['msg'][0].lower()}{error['msg'][1:]}.")
    return f"{place}: {cause}" if place else cause
