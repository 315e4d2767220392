"""The step `encrypt`: replace the values at some paths with ciphertext."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product

import pyarrow as pa

from airflow_provider_megadiff.crypto.codecs import make_cipher, warn_if_weak
from airflow_provider_megadiff.crypto.fields import encrypt_field
from airflow_provider_megadiff.crypto.keyring import Keyring, load_keyring
from airflow_provider_megadiff.crypto.tags import add_encryption, plan_encryptions
from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.pipeline.base import Context, PlannedStep, StepCounts, set_column
from airflow_provider_megadiff.spec.steps import DecryptStep, EncryptStep
from airflow_provider_megadiff.values.aliases import Rest, follow, rewrite_aliases
from airflow_provider_megadiff.values.fields import FieldRef
from airflow_provider_megadiff.values.json.from_arrow import column_texts
from airflow_provider_megadiff.values.paths import Path, format_path, overlap
from airflow_provider_megadiff.values.schema import Column, ColumnKind, Encryption, Schema, path_among

EncryptedField = tuple[Column, Encryption]
"""The tag of one ciphertext, with its column as it is after the fields listed before it."""
Alias = tuple[Column, Rest, Path]
"""A column whose rows may hold a listed field under another spelling, the path inside it, and that field."""


def plan(step: EncryptStep, schema: Schema, context: Context) -> Iterator[PlannedStep]:
    """Plan the encryption of the listed fields. With `context.protect_only`, they are only tagged as protected."""
    listed = locate_paths(step.fields, schema, optional=step.optional)
    if context.protect_only:
        for name, path in listed:
            plan_encryptions(schema[name], path, step.codec)  # refuses a path that the column's type does not have
        searches = () if step.optional else tuple(FieldRef(schema[name], path) for name, path in listed if path)
        # A field that is absent under its listed name may be there under another.
        paths = [path_among(text, schema.names) for text in step.fields]
        copies = [
            (name, *rest.path)
            for name, path in product(schema.names, paths)
            for rest in follow(path, name)
            if not rest.mid_name
        ]
        yield Protect(schema, searches, protected=(*((name, *path) for name, path in listed), *copies))
        return
    clear = tuple(
        (name, *path) for name, path in locate_paths(step.clear, schema, optional=step.optional or schema.discovered)
    )
    fields = []
    for name, path in listed:
        _refuse_key_or_delta(schema, (name, *path))
        for tag in plan_encryptions(schema[name], path, step.codec):
            fields.append((schema[name], tag))
            schema = schema.with_column(add_encryption(schema[name], tag))
    # A field that is absent under its listed name may be there under another.
    paths = [path_among(text, schema.names) for text in step.fields] + [(name, *path) for name, path in listed]
    aliases = find_aliases(paths, schema, clear)
    searches = () if step.optional else tuple(FieldRef(column, tag.path) for column, tag in fields if tag.path)
    yield _Encrypt(schema, searches, tuple(fields), load_step_keyring(fields, step, context), aliases, clear=clear)


def locate_paths(texts: tuple[str, ...], schema: Schema, *, optional: bool = False) -> list[tuple[str, Path]]:
    """Split each path into the name of its column and the path inside it."""
    if optional:
        texts = tuple(text for text in texts if not _lacks(schema, path_among(text, schema.names)))
    return [(column.name, path) for column, path in map(schema.locate, texts)]


def _lacks(schema: Schema, path: Path) -> bool:
    return isinstance(path[0], str) and path[0].casefold() not in map(str.casefold, schema.names)


def find_aliases(paths: list[Path], schema: Schema, clear: tuple[Path, ...]) -> tuple[Alias, ...]:
    """Refuse a column that is another spelling of a listed field, and list where the rows may hold one."""
    found: list[Alias] = []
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


def check_aliases(aliases: tuple[Alias, ...], clear: tuple[Path, ...], batch: pa.RecordBatch) -> None:
    """Refuse rows that hold a listed field under another spelling, in the places that `find_aliases` returned."""

    def check(column: Column, listed: Path, inner: Path, texts: pa.Array) -> pa.Array:
        _refuse_alias(column, inner, listed, clear)
        return texts

    for column, rest, listed in aliases:
        rewrite_aliases(column_texts(column, batch[column.name]), rest, partial(check, column, listed))


def _refuse_alias(column: Column, inner: Path, listed: Path, clear: tuple[Path, ...]) -> None:
    """Refuse a path that is another spelling of a listed field, unless it is encrypted or named as clear."""
    path = (column.name, *inner)
    covers = [*clear, *((column.name, *tag.path) for tag in column.encrypted)]
    if not any(overlap(cover, path) for cover in covers):
        raise JobError(
            f"The {'field' if inner else 'column'} {FieldRef(column, inner).name!r} is another spelling of "
            f"{format_path(listed)!r}, and would stay in clear. List it too, in 'fields' or in 'clear'."
        )


def _refuse_key_or_delta(schema: Schema, path: Path) -> None:
    for role, tagged in (("primary key", schema.primary_key), ("delta", schema.delta)):
        if clash := next((other for other in tagged if overlap(other, path)), None):
            raise JobError(
                f"{format_path(clash)!r} is a {role} field, so it cannot be encrypted: its ciphertext would differ "
                "in every run. Tag another field, or leave this one in clear."
            )


def load_step_keyring(fields: list[EncryptedField], step: EncryptStep | DecryptStep, context: Context) -> Keyring:
    """Load a step's keyring, and check that it has what the fields' codecs need."""
    keyring = load_keyring(step.keyring, context.resolve)
    for codec in sorted({tag.codec for _, tag in fields}):
        make_cipher(codec, keyring)  # a keyring of the wrong sort fails before any row is read
        warn_if_weak(codec)
    return keyring


@dataclass(frozen=True)
class Protect(PlannedStep):
    """Leaves the values as they are, and checks that each listed path occurs in some row."""

    required: tuple[FieldRef, ...]

    def convert(self, batch: pa.RecordBatch, counts: StepCounts) -> pa.RecordBatch:
        for field in self.required:
            counts.update(field.search.count(field.read_column(batch)))
        return batch

    def check(self, counts: StepCounts) -> None:
        for field in self.required:
            if field.search.find_missing(counts) is not None:
                raise JobError(
                    f"The path {field.name!r} matches nothing in any row, so the field that it means may still be in "
                    "clear. Fix its spelling and letter case, or set 'optional: true' if the field may be absent."
                )


@dataclass(frozen=True)
class _Encrypt(Protect):
    fields: tuple[EncryptedField, ...]
    keyring: Keyring
    aliases: tuple[Alias, ...]

    def convert(self, batch: pa.RecordBatch, counts: StepCounts) -> pa.RecordBatch:
        super().convert(batch, counts)
        for column, tag in self.fields:
            batch = set_column(batch, column.name, encrypt_field(column, tag, batch[column.name], self.keyring))
        check_aliases(self.aliases, self.clear or (), batch)
        return batch
