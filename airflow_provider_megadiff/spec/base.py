"""What all specs share: they are frozen, refuse unknown settings, and fail with one plain message."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from decimal import Decimal
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, StringConstraints, ValidationError, model_validator
from pydantic_core import ErrorDetails

from airflow_provider_megadiff.errors import JobError, suggest
from airflow_provider_megadiff.secrets import remove_secrets

_folder: ContextVar[str] = ContextVar("folder", default="")


MAPS_OF_NAMES = frozenset({"rename", "columns", "formats", "envelope", "names"})
"""The settings that map names to names. The values in any other map, such as a function's options, may be secrets."""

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
    """Turn pydantic's errors into one `JobError`, in the words of someone who writes a job."""
    try:
        yield
    except ValidationError as error:
        raise JobError(_describe(error.errors(include_input=False)[0])) from None


def _describe(error: ErrorDetails) -> str:
    location = "".join(
        f"[{segment}]" if isinstance(segment, int) else f".{segment}" for segment in error["loc"]
    ).lstrip(".")
    context = error.get("ctx", {})
    match error["type"]:
        case "union_tag_invalid":
            known = [tag.strip("' ") for tag in context["expected_tags"].split(",")]
            cause = f"unknown type {context['tag']!r}. {suggest(context['tag'], known)}"
        case "value_error":
            cause = str(context["error"])
        case other:
            cause = _CAUSES.get(other, f"{error['msg'][0].lower()}{error['msg'][1:]}.")
    return f"{location}: {cause}" if location else cause


class Spec(BaseModel):
    """A part of a job. Its keys are the same in Python, YAML, JSON and operator arguments."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", defer_build=True, hide_input_in_errors=True, validate_by_name=True
    )

    if not TYPE_CHECKING:  # type checkers keep the signature that pydantic derives from the fields

        def __init__(self, /, **settings: Any) -> None:
            with plain_errors():
                super().__init__(**settings)

        # Pydantic then validates nested specs directly, and so knows where each error is.
        __init__.__pydantic_base_init__ = True

    @classmethod
    def parse(cls, settings: object, *, folder: str = "") -> Self:
        """Build the spec from plain data. Relative paths start at `folder`."""
        token = _folder.set(folder)
        try:
            with plain_errors():
                return cls.model_validate(settings)
        finally:
            _folder.reset(token)

    def settings(self) -> dict[str, Any]:
        """Return the spec as plain data, without its defaults. Secrets are replaced by asterisks."""
        return self.model_dump(mode="json", by_alias=True, exclude_unset=True)

    def with_settings(self, **settings: object) -> Self:
        """Return a copy with some settings changed, and validate it."""
        return self.parse(given_settings(self) | settings)

    def model_post_init(self, context: Any, /) -> None:
        if "type" in type(self).model_fields:  # needed to parse the settings again, even when left at its default
            self.__pydantic_fields_set__.add("type")

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown(cls, settings: object) -> object:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        if not isinstance(settings, Mapping | Spec):
            raise ValueError(f"this needs settings by name, as in {{{known[0]}: ...}}.")
        for name in settings if isinstance(settings, Mapping) else ():
            if name not in known and name not in cls.model_fields:
                raise ValueError(f"unknown setting {name!r}. {suggest(str(name), known)}")
        return settings


def given_settings(spec: Spec) -> dict[str, Any]:
    """Return the settings that a spec was given, as it parsed them. Unlike `Spec.settings`, this keeps secrets."""
    return {name: getattr(spec, name) for name in spec.model_fields_set}


def is_url(path: str) -> bool:
    """Tell a URL from a local path."""
    return "://" in path


def is_database_url(text: str) -> bool:
    """Tell the URL of an SQL database from a path or URL of files."""
    return re.match(r"jdbc:|(?:postgres|postgresql|mysql|mariadb|sqlite)(?:\+\w+)?://", text) is not None


def show_path(path: str) -> str:
    """Return a path or URL as messages and reports may show it."""
    return remove_secrets(path) if is_url(path) else path


def _locate(path: object) -> object:
    if "\0" in str(path):
        raise ValueError("a path cannot hold the character U+0000.")
    if not isinstance(path, str | os.PathLike) or not (text := os.fspath(path)) or is_url(text):
        return str(path) if isinstance(path, os.PathLike) else path
    return os.path.join(os.path.expanduser(_folder.get()), os.path.expanduser(text))


def absolute(path: str) -> str:
    """Make a path absolute. One that the caller gives starts at the working folder, and not at a job file's."""
    return path if is_url(str(path)) else os.path.abspath(os.path.expanduser(path))


def as_text(value: object) -> object:
    """Let a number or a boolean stand for its text."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float | Decimal) else value


def as_list(value: object) -> object:
    """Let a single value stand for a list of one."""
    return value if isinstance(value, list | tuple) else (value,)


def _as_names(value: object) -> object:
    """Let a bare string stand for a list of one. Any other collection is left for pydantic to check."""
    return (value,) if isinstance(value, str) else value


Location = Annotated[str, StringConstraints(min_length=1), BeforeValidator(_locate)]
"""A path or URL. In a job file, a relative path starts at that file's folder."""

Names = Annotated[tuple[str, ...], BeforeValidator(_as_names)]
"""A list of names or paths, for which one bare string may stand."""
