"""Operators that run one step. Each takes `source`, `sink` and that step's settings."""

from collections.abc import Sequence
from typing import Any, ClassVar

from airflow_provider_megadiff.operators.arguments import Argument
from airflow_provider_megadiff.operators.ingest import SourceOperator


class StepOperator(SourceOperator):
    """Takes the arguments that it adds to its base for the settings of one step."""

    step: ClassVar[str]

    def _arguments(self) -> dict[str, Any]:
        given = super()._arguments()
        step = {name: given.pop(name) for name in list(given) if name not in SourceOperator.template_fields}
        return given | {"steps": [{"type": self.step, **step}]}


class ValidateOperator(StepOperator):
    """Pass the rows on, or fail without writing them. The settings are those of the `validate` step."""

    step = "validate"
    template_fields: Sequence[str] = (
        *("min_rows", "max_rows", "required", "unique", "max_rejected_rows", "max_rejected_share"),
        *("rate", "discard_rows", *StepOperator.template_fields),
    )

    def __init__(
        self,
        *,
        min_rows: Argument = None,
        max_rows: Argument = None,
        required: Argument = None,
        unique: Argument = None,
        max_rejected_rows: Argument = None,
        max_rejected_share: Argument = None,
        rate: Argument = None,
        discard_rows: Argument = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._keep(min_rows=min_rows, max_rows=max_rows, required=required, unique=unique, rate=rate)
        self._keep(max_rejected_rows=max_rejected_rows, max_rejected_share=max_rejected_share)
        self._keep(discard_rows=discard_rows)


class TagOperator(StepOperator):
    """Mark the key by which rows are compared and compacted.

    :param primary_key: The fields that identify a row.
    :param delta: The fields that say which version of a row is the latest.
    """

    step = "tag"
    template_fields: Sequence[str] = ("primary_key", "delta", *StepOperator.template_fields)

    def __init__(self, *, primary_key: Argument = None, delta: Argument = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._keep(primary_key=primary_key, delta=delta)


class EncryptOperator(StepOperator):
    """Replace values with ciphertext.

    :param fields: The paths to encrypt, such as "contacts[*].phone".
    :param keyring: `{"conn_id": ...}` or `{"path": ...}`.
    :param codec: "aes_gcm", unless Gobblin or DIL must read the values.
    :param optional: Whether a field that no row has is no error.
    :param clear: The protected fields that may be stored in clear.
    """

    step = "encrypt"
    template_fields: Sequence[str] = ("fields", "keyring", "codec", "optional", "clear", *StepOperator.template_fields)

    def __init__(
        self,
        *,
        fields: Argument,
        keyring: Argument,
        codec: Argument = None,
        optional: Argument = None,
        clear: Argument = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._keep(fields=fields, keyring=keyring, codec=codec, optional=optional, clear=clear)
