"""The step `decrypt`: restore encrypted values."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import pyarrow as pa

from airflow_provider_megadiff.crypto.codecs import is_for_exchange
from airflow_provider_megadiff.crypto.fields import decrypt_field
from airflow_provider_megadiff.crypto.keyring import Keyring
from airflow_provider_megadiff.crypto.tags import plan_encryptions, remove_encryption
from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.pipeline.base import Context, PlannedStep, StepCounts, set_column
from airflow_provider_megadiff.pipeline.steps.encrypt import EncryptedField, load_step_keyring, locate_paths
from airflow_provider_megadiff.spec.steps import DecryptStep
from airflow_provider_megadiff.values.fields import FieldRef
from airflow_provider_megadiff.values.paths import Path, overlap
from airflow_provider_megadiff.values.schema import Column, ColumnKind, Encryption, Schema


def plan(step: DecryptStep, schema: Schema, context: Context) -> Iterator[PlannedStep]:
    """Plan the decryption of the listed fields, or else of all that are tagged as encrypted."""
    listed = locate_paths(step.fields, schema) if step.fields else _list_encrypted(schema)
    if not listed and schema.columns:
        raise JobError("No field is tagged as encrypted. For files that another tool wrote, give 'fields' and 'codec'.")
    schema, fields = _open_fields(schema, listed, step.codec)
    yield _Decrypt(schema, fields, load_step_keyring(list(fields), step, context))


def plan_all_tagged(schema: Schema, keyring: Keyring) -> PlannedStep:
    """Plan a stage that decrypts every field that is tagged as encrypted, for a comparison with a `keyring`."""
    return _Decrypt(*_open_fields(schema, _list_encrypted(schema), None), keyring)


def _list_encrypted(schema: Schema) -> list[tuple[str, Path]]:
    return [(column.name, ()) for column in schema.columns if column.encrypted]


def _open_fields(
    schema: Schema, listed: list[tuple[str, Path]], codec: str | None
) -> tuple[Schema, tuple[EncryptedField, ...]]:
    """Return the schema once the listed fields are decrypted, and each ciphertext to decrypt."""
    fields = []
    for name, path in listed:
        for tag in _find_ciphertexts(schema[name], path, codec):
            fields.append((schema[name], tag))
            schema = schema.with_column(remove_encryption(schema[name], tag))
    return schema, tuple(fields)


def _find_ciphertexts(column: Column, path: Path, codec: str | None) -> list[Encryption]:
    name = FieldRef(column, path).name
    tagged = [tag for tag in column.encrypted if overlap(tag.path, path)]
    for tag in tagged:
        if tag.path[: len(path)] != path:
            raise JobError(f"{name!r} was encrypted as part of {FieldRef(column, tag.path).name!r}. List that path.")
        if codec not in (None, tag.codec):
            raise JobError(f"{name!r} is tagged as encrypted with {tag.codec}, not {codec}. Leave 'codec' out.")
    if tagged:
        return tagged
    if codec is None:
        raise JobError(f"{name!r} is not tagged as encrypted. If another tool encrypted it, name its 'codec'.")
    kind = ColumnKind.TYPED if is_for_exchange(codec) else ColumnKind.DOCUMENT
    return [replace(tag, plain_type=pa.string(), plain_kind=kind) for tag in plan_encryptions(column, path, codec)]


@dataclass(frozen=True)
class _Decrypt(PlannedStep):
    fields: tuple[EncryptedField, ...]
    keyring: Keyring

    def convert(self, batch: pa.RecordBatch, counts: StepCounts) -> pa.RecordBatch:
        for column, tag in self.fields:
            batch = set_column(batch, column.name, decrypt_field(column, tag, batch[column.name], self.keyring))
        return batch
