"""Operators that run one step. Each takes `source`, `sink` and that step's settings."""

from collections.abc import Sequence
from typing import Any, ClassVar

from airflow_provider_megadiff.operators.ingest import SourceOperator
from airflow_provider_megadiff.operators.parameters import (
    EngineArg,
    NamesArg,
    PathArg,
    Settings,
    ShareArg,
    SinkArg,
    SourceArg,
    Templated,
)
from airflow_provider_megadiff.spec.steps import KeyringRef, Rate


class StepOperator(SourceOperator):
    """Runs an ingest job of one step, whose settings are the arguments that the subclass adds."""

    step: ClassVar[str]

    def _arguments(self) -> dict[str, Any]:
        job: dict[str, Any] = {}
        step: dict[str, Any] = {"type": self.step}
        for name, value in super()._arguments().items():
            if name in SourceOperator.template_fields:
                job[name] = value
            else:
                step[name] = value
        return job | {"steps": [step]}


class ValidateOperator(StepOperator):
    """Copy the rows to `sink` if they pass the checks, and otherwise fail. Every argument is templated.

    :param source: What to read: a path, a source's settings, or another operator's `.output`.
    :param min_rows: The fewest rows that pass.
    :param max_rows: The most rows that pass.
    :param required: The paths that must have a value in every row.
    :param unique: The paths of one key, which no two rows may share.
    :param max_rejected_rows: How many rows may be rejected. It needs a `quarantine`.
    :param max_rejected_share: The same limit as a share of the rows, from 0 to 1.
    :param rate: Limits on the number of rows, as a share of the count in other sources.
    :param discard_rows: Whether to write no rows, for a task that only checks.
    :param sink: Where to write. The default is a private dataset in the work folder, which `CleanupOperator` removes.
    :param quarantine: A sink for rejected rows. Without it, the first rejected row fails the task.
    :param engine: "embedded", "spark", or the Spark engine's settings. The default is `[megadiff] engine`.
    :param memory_limit: The memory that the job may use, such as "2GB". The default is `[megadiff] memory_limit`.
    :param temp_folder: Where rows that do not fit in memory go. The default is `[megadiff] temp_folder`.
    """

    step = "validate"
    template_fields: Sequence[str] = (
        "min_rows",
        "max_rows",
        "required",
        "unique",
        "max_rejected_rows",
        "max_rejected_share",
        "rate",
        "discard_rows",
        *StepOperator.template_fields,
    )

    def __init__(
        self,
        *,
        source: SourceArg = None,
        min_rows: Templated[int] = None,
        max_rows: Templated[int] = None,
        required: NamesArg = None,
        unique: NamesArg = None,
        max_rejected_rows: Templated[int] = None,
        max_rejected_share: ShareArg = None,
        rate: Templated[Rate | Settings] = None,
        discard_rows: Templated[bool] = None,
        sink: SinkArg = None,
        quarantine: SinkArg = None,
        engine: EngineArg = None,
        memory_limit: Templated[int] = None,
        temp_folder: PathArg = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            source=source,
            sink=sink,
            quarantine=quarantine,
            engine=engine,
            memory_limit=memory_limit,
            temp_folder=temp_folder,
            **kwargs,
        )
        self._store_arguments(
            min_rows=min_rows,
            max_rows=max_rows,
            required=required,
            unique=unique,
            max_rejected_rows=max_rejected_rows,
            max_rejected_share=max_rejected_share,
            rate=rate,
            discard_rows=discard_rows,
        )


class TagOperator(StepOperator):
    """Mark the key by which rows are compared and compacted. Every argument is templated.

    :param source: What to read: a path, a source's settings, or another operator's `.output`.
    :param primary_key: The fields that identify a row.
    :param delta: The fields that say which version of a row is the latest.
    :param allow_nulls: Whether to accept rows whose key or delta is null. `CompactOperator` refuses them.
    :param sink: Where to write. The default is a private dataset in the work folder, which `CleanupOperator` removes.
    :param quarantine: A sink for rejected rows. Without it, the first rejected row fails the task.
    :param engine: "embedded", "spark", or the Spark engine's settings. The default is `[megadiff] engine`.
    :param memory_limit: The memory that the job may use, such as "2GB". The default is `[megadiff] memory_limit`.
    :param temp_folder: Where rows that do not fit in memory go. The default is `[megadiff] temp_folder`.
    """

    step = "tag"
    template_fields: Sequence[str] = ("primary_key", "delta", "allow_nulls", *StepOperator.template_fields)

    def __init__(
        self,
        *,
        source: SourceArg = None,
        primary_key: NamesArg = None,
        delta: NamesArg = None,
        allow_nulls: Templated[bool] = None,
        sink: SinkArg = None,
        quarantine: SinkArg = None,
        engine: EngineArg = None,
        memory_limit: Templated[int] = None,
        temp_folder: PathArg = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            source=source,
            sink=sink,
            quarantine=quarantine,
            engine=engine,
            memory_limit=memory_limit,
            temp_folder=temp_folder,
            **kwargs,
        )
        self._store_arguments(primary_key=primary_key, delta=delta, allow_nulls=allow_nulls)


class EncryptOperator(StepOperator):
    """Replace the values of `fields` with ciphertext. Every argument is templated.

    :param source: What to read: a path, a source's settings, or another operator's `.output`.
    :param fields: The paths to encrypt, such as "contacts[*].phone".
    :param keyring: The keys for encrypted fields: `{"conn_id": ...}` or `{"path": ...}`.
    :param codec: The cipher. Keep the default, "aes_gcm", unless Gobblin or DIL must read the values.
    :param optional: Whether to accept a path that no row has.
    :param clear: The protected fields that may be stored unencrypted.
    :param sink: Where to write. The default is a private dataset in the work folder, which `CleanupOperator` removes.
    :param quarantine: A sink for rejected rows. Without it, the first rejected row fails the task.
    :param engine: "embedded", "spark", or the Spark engine's settings. The default is `[megadiff] engine`.
    :param memory_limit: The memory that the job may use, such as "2GB". The default is `[megadiff] memory_limit`.
    :param temp_folder: Where rows that do not fit in memory go. The default is `[megadiff] temp_folder`.
    """

    step = "encrypt"
    template_fields: Sequence[str] = ("fields", "keyring", "codec", "optional", "clear", *StepOperator.template_fields)

    def __init__(
        self,
        *,
        source: SourceArg = None,
        fields: NamesArg,
        keyring: Templated[KeyringRef | Settings],
        codec: Templated[str] = None,
        optional: Templated[bool] = None,
        clear: NamesArg = None,
        sink: SinkArg = None,
        quarantine: SinkArg = None,
        engine: EngineArg = None,
        memory_limit: Templated[int] = None,
        temp_folder: PathArg = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            source=source,
            sink=sink,
            quarantine=quarantine,
            engine=engine,
            memory_limit=memory_limit,
            temp_folder=temp_folder,
            **kwargs,
        )
        self._store_arguments(fields=fields, keyring=keyring, codec=codec, optional=optional, clear=clear)
