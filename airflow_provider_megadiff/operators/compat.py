"""The only module that uses private parts of Airflow's operators. Check it first when Airflow is upgraded.

Airflow stores a task's arguments in clear text twice: when it serializes the DAG, and after it renders them. It has
no public hook before either step, so `CheckedOperator` adds both.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseOperator, Context
from airflow.sdk._shared.secrets_masker import redact
from airflow.sdk.definitions.mappedoperator import MappedOperator, OperatorPartial
from jinja2 import UndefinedError

from airflow_provider_megadiff.operators.arguments import explain_undefined, refuse_literal_secrets
from airflow_provider_megadiff.spec.parameters import move_variables_to_parameters


def mask_secrets(text: str) -> str:
    """Hide the secrets that Airflow would hide in the task's log."""
    return str(redact(text))


class CheckedPartial(OperatorPartial):
    """Refuses secrets in a mapped task's arguments, which Airflow stores long before the constructor sees them."""

    __slots__ = ()

    def expand(self, **mapped_kwargs: Any) -> MappedOperator:
        """Check the arguments, then map the task over them."""
        self._check_arguments([mapped_kwargs])
        return super().expand(**mapped_kwargs)

    def expand_kwargs(self, kwargs: Any, *, strict: bool = True) -> MappedOperator:
        """Check each set of arguments, then map the task over the sets."""
        self._check_arguments(kwargs if isinstance(kwargs, list | tuple) else [])
        return super().expand_kwargs(kwargs, strict=strict)

    def _check_arguments(self, mapped: Iterable[object]) -> None:
        self._expand_called = True  # otherwise a refusal also warns that the task was never mapped
        for arguments in (self.kwargs, *mapped):
            if isinstance(arguments, dict):
                for name in arguments.keys() & self.operator_class.template_fields:
                    refuse_literal_secrets(name, arguments[name])


class CheckedOperator(BaseOperator):
    """An operator that can check its arguments before Airflow stores them."""

    if not TYPE_CHECKING:  # type checkers keep Airflow's signature

        @classmethod
        def partial(cls, **kwargs: Any) -> CheckedPartial:
            """Start a mapped task, as `BaseOperator.partial` does."""
            partial = super().partial(**kwargs)
            partial.__class__ = CheckedPartial
            return partial

    def _check_rendered(self, templates: dict[str, Any]) -> None:
        """Raise if a rendered argument must not be stored. `templates` has each argument as it was before."""

    def _note_render_failure(self, context: Context, error: Exception) -> None:
        """Take note of an error that keeps `execute` from being called."""

    def _do_render_template_fields(
        self, parent: Any, template_fields: Iterable[str], context: Any, jinja_env: Any, seen_oids: set[int]
    ) -> None:
        """Render, then check. Mapped tasks skip the public `render_template_fields`, but not this method.

        Templates in SQL expressions are first moved out of them, so that what they give stays a value.
        """
        templates = dict(vars(self))
        try:
            for name in template_fields:
                setattr(parent, name, move_variables_to_parameters(getattr(parent, name), skip=seen_oids))
                try:
                    super()._do_render_template_fields(parent, [name], context, jinja_env, seen_oids)
                except UndefinedError as error:
                    raise explain_undefined(name, error, context) from None
            self._check_rendered(templates)
        except Exception as error:
            if "dag_run" in context and "ti" in context:  # a unit test may render with any context
                self._note_render_failure(context, error)
            raise
