"""The steps `encrypt` and `decrypt`."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Literal

import pyarrow as pa

from airflow_provider_megadiff.crypto.codecs import is_for_exchange, make_cipher, warn_if_weak
from airflow_provider_megadiff.crypto.fields import decrypt_field, encrypt_field
from airflow_provider_megadiff.crypto.keyring import Keyring, load_keyring
from airflow_provider_megadiff.crypto.tags import add_encryption, field_name, plan_encryptions, remove_encryption
from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.pipeline.base import Context, PlannedStep, StepCounts
from airflow_provider_megadiff.spec.encryption import DecryptStep, EncryptStep
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.aliases import Rest, follow, rewrite_aliases
from airflow_provider_megadiff.values.json import documents
from airflow_provider_megadiff.values.json.from_arrow import column_texts
from airflow_provider_megadiff.values.paths import Path, format_path, overlap
from airflow_provider_megadiff.values.schema import Column, ColumnKind, Encryption, Schema, path_among

_Field = tuple[Column, Encryption]
"""A place for ciphertext, in its column as the fields before it leave that."""
_Alias = tuple[Column, Rest, Path]
"""A column whose rows may hold a listed field under another spelling, the way into it, and that field."""


def encrypt(step: EncryptStep, schema: Schema, context: Context) -> PlannedStep:
    listed = _listed(step.fields, schema, optional=step.optional)
    clear = tuple(
        (name, *path) for name, path in _listed(step.clear, schema, optional=step.optional or schema.discovered)
    )
    fields = []
    for name, path in listed:
        _refuse_key_or_delta(schema, (name, *path))
        for tag in plan_encryptions(schema[name], path, step.codec):
            fields.append((schema[name], tag))
            schema = schema.with_column(add_encryption(schema[name], tag))
    # A field that is absent under its listed name may be there under another.
    paths = [path_among(text, schema.names) for text in step.fields] + [(name, *path) for name, path in listed]
    aliases = _find_aliases(paths, schema, clear)
    return _Encrypt(schema, tuple(fields), _keyring_for(fields, step, context), step.optional, aliases, clear=clear)


def decrypt(step: DecryptStep, schema: Schema, context: Context) -> PlannedStep:
    listed = _listed(step.fields, schema) if step.fields else [(c.name, ()) for c in schema.columns if c.encrypted]
    if not listed and schema.columns:
        raise JobError("No field is tagged as encrypted. For files that another tool wrote, give 'fields' and 'codec'.")
    fields = []
    for name, path in listed:
        for tag in _ciphertexts_at(schema[name], path, step.codec):
            fields.append((schema[name], tag))
            schema = schema.with_column(remove_encryption(schema[name], tag))
    return _Decrypt(schema, tuple(fields), _keyring_for(fields, step, context))


def _listed(texts: tuple[str, ...], schema: Schema, *, optional: bool = False) -> list[tuple[str, Path]]:
    """Each path's column, and the rest of it."""
    if optional:
        texts = tuple(text for text in texts if not _lacks(schema, path_among(text, schema.names)))
    return [(column.name, path) for column, path in map(schema.locate, texts)]


def _lacks(schema: Schema, path: Path) -> bool:
    return isinstance(path[0], str) and path[0].casefold() not in map(str.casefold, schema.names)


def _find_aliases(paths: list[Path], schema: Schema, clear: tuple[Path, ...]) -> tuple[_Alias, ...]:
    """Refuse a column that is another spelling of a listed field, and list where the rows may hold one."""
    found: list[_Alias] = []
    for path, column in product(dict.fromkeys(paths), schema.columns):
        # `cleanse` numbers the names that would collide, so the names from before it count too.
        origin = next((own.original_name for own in schema.columns if own.name == path[0]), None)
        spellings = {path, (origin or path[0], *path[1:])}
        names = {column.name, column.original_name or column.name}
        for rest in {rest for spelling, name in product(spellings, names) for rest in follow(spelling, name)}:
            if not rest.path:
                _refuse_alias(column, (), path, clear)
            elif column.kind is ColumnKind.DOCUMENT or pa.types.is_nested(column.type) or not rest.mid_name:
                found.append((column, rest, path))
    return tuple(found)


def _refuse_alias(column: Column, inner: Path, listed: Path, clear: tuple[Path, ...]) -> None:
    """Refuse a place that spells a listed field, unless it is encrypted or named as clear."""
    path = (column.name, *inner)
    covers = [*clear, *((column.name, *tag.path) for tag in column.encrypted)]
    if not any(overlap(cover, path) for cover in covers):
        raise JobError(
            f"The {'field' if inner else 'column'} {field_name(column, inner)!r} is another spelling of "
            f"{format_path(listed)!r}, and would stay in clear. List it too, in 'fields' or in 'clear'."
        )


def _refuse_key_or_delta(schema: Schema, path: Path) -> None:
    for role, tagged in (("primary key", schema.primary_key), ("delta", schema.delta)):
        if clash := next((other for other in tagged if overlap(other, path)), None):
            raise JobError(
                f"{format_path(clash)!r} is a {role} field, so it cannot be encrypted: its ciphertext would differ "
                "in every run. Tag another field, or leave this one in clear."
            )


def _ciphertexts_at(column: Column, path: Path, codec: str | None) -> list[Encryption]:
    name = field_name(column, path)
    tagged = [tag for tag in column.encrypted if overlap(tag.path, path)]
    for tag in tagged:
        if tag.path[: len(path)] != path:
            raise JobError(f"{name!r} was encrypted as part of {field_name(column, tag.path)!r}. List that path.")
        if codec not in (None, tag.codec):
            raise JobError(f"{name!r} is tagged as encrypted with {tag.codec}, not {codec}. Leave 'codec' out.")
    if tagged:
        return tagged
    if codec is None:
        raise JobError(f"{name!r} is not tagged as encrypted. If another tool encrypted it, name its 'codec'.")
    kind = ColumnKind.TYPED if is_for_exchange(codec) else ColumnKind.DOCUMENT
    return [replace(tag, plain_type=pa.string(), plain_kind=kind) for tag in plan_encryptions(column, path, codec)]


def _keyring_for(fields: list[_Field], step: EncryptStep | DecryptStep, context: Context) -> Keyring:
    keyring = load_keyring(step.keyring, context.resolve)
    for codec in sorted({tag.codec for _, tag in fields}):
        make_cipher(codec, keyring)  # a keyring of the wrong sort fails before any row is read
        warn_if_weak(codec)
    return keyring


@dataclass(frozen=True)
class _Encrypt(PlannedStep):
    fields: tuple[_Field, ...]
    keyring: Keyring
    optional: bool
    aliases: tuple[_Alias, ...]

    def convert(self, batch: pa.RecordBatch, tally: StepCounts) -> pa.RecordBatch:
        for column, tag in self.fields:
            values, name = batch[column.name], field_name(column, tag.path)
            if tag.path:
                tally[f"{_look_for(column_texts(column, values), tag.path)} {name}"] += 1
            batch = _with_values(batch, column, encrypt_field(column, tag, values, self.keyring))
        for column, rest, listed in self.aliases:
            rewrite_aliases(column_texts(column, batch[column.name]), rest, partial(self._check_alias, column, listed))
        return batch

    def _check_alias(self, column: Column, listed: Path, inner: Path, texts: pa.Array) -> pa.Array:
        _refuse_alias(column, inner, listed, self.clear or ())
        return texts

    def check(self, tally: StepCounts) -> None:
        for name in () if self.optional else (field_name(column, tag.path) for column, tag in self.fields):
            if tally[f"missed {name}"] and not tally[f"found {name}"]:
                raise JobError(
                    f"The path {name!r} matches nothing in any row, so the field that it means may still be in clear. "
                    "Mend its spelling and letter case, or set 'optional: true' if the field may be absent."
                )


def _look_for(texts: pa.Array, path: Path) -> Literal["found", "missed", "empty"]:
    """Tell whether any value has a path. It is missed where there are only other members, which may hide it."""
    for step in path:
        container = documents.container_of(step)
        members = documents.split(arrays.select(texts, documents.json_types(texts) == container), container)
        if not len(texts := members.values.filter(members.at(step))):
            return "missed" if len(members.values) else "empty"
    return "found"


@dataclass(frozen=True)
class _Decrypt(PlannedStep):
    fields: tuple[_Field, ...]
    keyring: Keyring

    def convert(self, batch: pa.RecordBatch, tally: StepCounts) -> pa.RecordBatch:
        for column, tag in self.fields:
            batch = _with_values(batch, column, decrypt_field(column, tag, batch[column.name], self.keyring))
        return batch


def _with_values(batch: pa.RecordBatch, column: Column, values: pa.Array) -> pa.RecordBatch:
    return batch.set_column(batch.schema.get_field_index(column.name), column.name, values)
