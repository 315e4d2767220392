"""The base class of steps, and the type of a source's `steps` setting."""

from collections.abc import Sequence
from functools import cache
from pkgutil import resolve_name
from typing import Annotated, Self

from pydantic import BeforeValidator, SerializeAsAny, TypeAdapter

from airflow_provider_megadiff.spec.base import Spec


class Step(Spec):
    """One transformation or check of a stream of rows. The module `pipeline.steps.<type>` carries it out."""

    type: str

    def input_columns(self) -> Sequence[str]:
        """List the columns that the step reads and names literally, not as paths."""
        return ()

    def input_paths(self) -> Sequence[str]:
        """List the paths that the step needs in its input."""
        return ()

    def envelope_paths(self) -> Sequence[str]:
        """List the paths that the step looks for in the document around a row, if the row lacks them."""
        return ()

    def protected_paths(self) -> Sequence[str]:
        """List the paths whose values the step marks as secret."""
        return ()

    def split(self) -> Sequence[Self]:
        """Split into steps that are planned one by one, so that each can look at the rows that the last one gives."""
        return [self]

    def for_empty_input(self) -> Self:
        """Adapt the step to a source of documents that has no rows, and so no fields to check names against."""
        return self


@cache
def _step_parser() -> TypeAdapter[Step]:
    # Found by name because the grammar is recursive: a source has steps, and a `validate` step can have sources.
    return TypeAdapter(resolve_name(f"{__package__}.steps:AnyStep"))


def _parse_step(step: object) -> Step:
    return _step_parser().validate_python(step)


Steps = tuple[Annotated[SerializeAsAny[Step], BeforeValidator(_parse_step)], ...]
"""Steps of any type, in the order in which they run."""
