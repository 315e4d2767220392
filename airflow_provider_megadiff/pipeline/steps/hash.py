"""The step `hash`: replace the values at some paths with keyed hashes, which can still be joined and compared."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import pyarrow as pa

from airflow_provider_megadiff.crypto.fields import hash_field
from airflow_provider_megadiff.crypto.hashing import Hasher
from airflow_provider_megadiff.crypto.keyring import load_keyring
from airflow_provider_megadiff.crypto.tags import add_encryption, plan_encryptions
from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.pipeline.base import Context, PlannedStep, StepCounts, set_column
from airflow_provider_megadiff.pipeline.lineage import covers
from airflow_provider_megadiff.pipeline.marked import unmark_documents
from airflow_provider_megadiff.pipeline.steps.encrypt import Alias, Protect, check_aliases, find_aliases, locate_paths
from airflow_provider_megadiff.spec.steps import HashStep
from airflow_provider_megadiff.values.fields import AROUND_ENCRYPTION, FieldRef, field_name
from airflow_provider_megadiff.values.paths import Path, overlap
from airflow_provider_megadiff.values.schema import Column, Encryption, Notation, Schema, path_among

_HashedField = tuple[Column, Encryption, Column]
"""A column, the path and type of the values to hash in it, and the column as it is afterwards."""


def plan(step: HashStep, schema: Schema, context: Context) -> Iterator[PlannedStep]:
    """Plan the replacement of the listed fields with keyed hashes."""
    hasher = Hasher.of(load_keyring(step.keyring, context.resolve), step.key)
    listed = locate_paths(step.fields, schema, optional=step.optional)
    paths = tuple((name, *inner) for name, inner in listed)
    _check_paths(paths, schema)
    clear = locate_paths(step.clear, schema, optional=step.optional or schema.discovered)
    allowed = (*paths, *((name, *inner) for name, inner in clear))
    aliases = find_aliases([*(path_among(text, schema.names) for text in step.fields), *paths], schema, allowed)
    searches = () if step.optional else tuple(FieldRef(schema[name], inner) for name, inner in listed if inner)
    # What is worth hashing is secret until then, so it stays out of messages and the quarantine.
    yield Protect(schema, searches, protected=paths, accepts_marks=True)

    before, fields = schema, []
    for name, inner in listed:
        for leaf in plan_encryptions(schema[name], inner, ""):
            fields.append((schema[name], leaf, _describe_hashed(schema[name], leaf)))
            schema = schema.with_column(fields[-1][-1])
    yield _Hash(schema, tuple(fields), hasher, paths, before, aliases, allowed, accepts_marks=True)


def _check_paths(paths: tuple[Path, ...], schema: Schema) -> None:
    for index, path in enumerate(paths):
        name = field_name(path)
        if any(overlap(path, other) for other in paths[:index]):
            raise JobError(f"{name!r} would be hashed twice. List each field once.")
        if FieldRef.at(schema, path).is_encrypted:
            raise JobError(f"{name!r} is encrypted. {AROUND_ENCRYPTION}")
        if any(overlap(path, delta) for delta in schema.delta):
            raise JobError(f"{name!r} is a delta field, and hashes have no order. Tag another field.")
        if any(len(key) > len(path) and overlap(path, key) for key in schema.primary_key):
            raise JobError(f"A primary key field lies inside {name!r}. Hash that field by itself, or tag another.")


def _describe_hashed(column: Column, leaf: Encryption) -> Column:
    """Describe a column after hashing. It has strings where encryption would put them, but they are not secret."""
    return replace(
        add_encryption(column, leaf),
        sets=tuple(path for path in column.sets if not covers(leaf.path, path)),
        protected=tuple(path for path in column.protected if not covers(leaf.path, path)),
        encrypted=column.encrypted,
        declared=None,
        notation=column.notation if leaf.path else Notation(),
        outline=None,
    )


@dataclass(frozen=True)
class _Hash(PlannedStep):
    fields: tuple[_HashedField, ...]
    hasher: Hasher
    paths: tuple[Path, ...]
    before: Schema
    aliases: tuple[Alias, ...]
    allowed: tuple[Path, ...]
    """The spellings of the fields that are hashed, or may stay in clear."""

    def convert(self, batch: pa.RecordBatch, counts: StepCounts) -> pa.RecordBatch:
        if self.aliases:
            check_aliases(self.aliases, self.allowed, unmark_documents(batch, self.before))
        for column, leaf, hashed in self.fields:
            batch = set_column(batch, column.name, hash_field(column, leaf, batch[column.name], self.hasher, hashed))
        return batch

    def outputs_of(self, path: Path) -> list[Path]:
        return [] if any(covers(hashed, path) for hashed in self.paths) else [path]
