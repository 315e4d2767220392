"""Work out how encryption and decryption change a column's type and tags."""

from dataclasses import replace

import pyarrow as pa

from airflow_provider_megadiff.errors import JobError, suggest
from airflow_provider_megadiff.values.fields import FieldRef
from airflow_provider_megadiff.values.paths import Path, Wildcard, overlap
from airflow_provider_megadiff.values.schema import Column, ColumnKind, Encryption
from airflow_provider_megadiff.values.type_names import format_type
from airflow_provider_megadiff.values.types import children, map_children


def plan_encryptions(column: Column, path: Path, codec: str) -> list[Encryption]:
    """Return the tags for encrypting a path: one, or one for each field of a struct that a `*` matches.

    Raises:
        JobError: The path matches nothing, or overlaps a field that is already encrypted.
    """
    if clash := next((other for other in column.encrypted if overlap(other.path, path)), None):
        raise JobError(
            f"{FieldRef(column, clash.path).name!r} would be encrypted twice. List each field once, and to change "
            "a key or codec, put a 'decrypt' step first."
        )
    if not path or column.kind is ColumnKind.DOCUMENT:
        return [Encryption(path, codec, column.type, column.kind)]
    leaves: list[tuple[Path, pa.DataType]] = [((), column.type)]
    for segment in path:
        known = [name for _, parent in leaves for name in children(parent) if isinstance(name, str)]
        leaves = [
            ((*start, segment if isinstance(name, Wildcard) else name), child)
            for start, parent in leaves
            for name, child in children(parent).items()
            if overlap((segment,), (name,))
        ]
        if not leaves:
            if known and isinstance(segment, str):
                cure = suggest(segment, known)
            else:
                cure = f"The column's type is {format_type(column.type)}."
            raise JobError(f"The path {FieldRef(column, path).name!r} matches nothing. {cure}")
    return [Encryption(found, codec, leaf, ColumnKind.TYPED) for found, leaf in leaves]


def add_encryption(column: Column, tag: Encryption) -> Column:
    """Describe a column as it is after this field is encrypted."""
    column = replace(_protect(column, tag.path), encrypted=(*column.encrypted, tag))
    if not tag.path:
        return replace(column, type=pa.string(), kind=ColumnKind.TYPED)
    if column.kind is ColumnKind.DOCUMENT:
        return column
    encrypted_type = _replace_leaf(column.type, tag.path, pa.string())
    if encrypted_type is None:
        raise JobError(
            f"{FieldRef(column, tag.path).name!r} is not a string, so it cannot be encrypted in just one member of a "
            "typed list or map. Encrypt it in all of them, with [*] or .*, or cast it to a string first."
        )
    return replace(column, type=encrypted_type)


def remove_encryption(column: Column, tag: Encryption) -> Column:
    """Describe a column as it is after this field is decrypted.

    If no Arrow type can hold the result, it becomes a document column.
    """
    column = replace(_protect(column, tag.path), encrypted=tuple(other for other in column.encrypted if other != tag))
    if not tag.path:
        return replace(column, type=tag.plain_type, kind=tag.plain_kind)
    typed = ColumnKind.DOCUMENT not in (column.kind, tag.plain_kind)
    plain_type = _replace_leaf(column.type, tag.path, tag.plain_type) if typed else None
    if plain_type is None:
        return replace(column, type=pa.string(), kind=ColumnKind.DOCUMENT)
    return replace(column, type=plain_type)


def _protect(column: Column, path: Path) -> Column:
    return replace(column, protected=tuple(dict.fromkeys([*column.protected, path])))


def _replace_leaf(data_type: pa.DataType, path: Path, leaf: pa.DataType) -> pa.DataType | None:
    """Replace the type at a path. Return None if the members of one list or map would need two types."""
    if not path:
        return leaf
    inner = children(data_type)
    for segment, child in inner.items():
        if overlap(path[:1], (segment,)):
            inner[segment] = _replace_leaf(child, path[1:], leaf)
            if inner[segment] is None or (
                isinstance(segment, Wildcard) and segment != path[0] and inner[segment] != child
            ):
                return None
    return map_children(data_type, lambda segment, _: inner[segment])
