"""What encrypting and decrypting do to a column's type and tags."""

from dataclasses import replace

import pyarrow as pa

from airflow_provider_megadiff.errors import JobError, suggest
from airflow_provider_megadiff.values.paths import Path, Wildcard, format_path, overlap
from airflow_provider_megadiff.values.schema import Column, ColumnKind, Encryption
from airflow_provider_megadiff.values.types import children, map_children


def field_name(column: Column, path: Path) -> str:
    return format_path((column.name, *path)) if path else column.name


def plan_encryptions(column: Column, path: Path, codec: str) -> list[Encryption]:
    """The tags for ciphertext at a path: one, or one for each field of a struct that a `*` stands for."""
    if clash := next((other for other in column.encrypted if overlap(other.path, path)), None):
        raise JobError(
            f"{field_name(column, clash.path)!r} would be encrypted twice. List each field once, and to change a key "
            "or codec, put a 'decrypt' step first."
        )
    if not path or column.kind is ColumnKind.DOCUMENT:
        return [Encryption(path, codec, column.type, column.kind)]
    leaves: list[tuple[Path, pa.DataType]] = [((), column.type)]
    for step in path:
        known = [name for _, parent in leaves for name in children(parent) if isinstance(name, str)]
        leaves = [
            ((*start, step if isinstance(name, Wildcard) else name), child)
            for start, parent in leaves
            for name, child in children(parent).items()
            if overlap((step,), (name,))
        ]
        if not leaves:
            cure = suggest(step, known) if known and isinstance(step, str) else f"The column's type is {column.type}."
            raise JobError(f"The path {field_name(column, path)!r} matches nothing. {cure}")
    return [Encryption(found, codec, leaf, ColumnKind.TYPED) for found, leaf in leaves]


def add_encryption(column: Column, tag: Encryption) -> Column:
    """The column once it holds this ciphertext."""
    column = replace(_protected(column, tag.path), encrypted=(*column.encrypted, tag))
    if not tag.path:
        return replace(column, type=pa.string(), kind=ColumnKind.TYPED)
    if column.kind is ColumnKind.DOCUMENT:
        return column
    sealed = _with_leaf(column.type, tag.path, pa.string())
    if sealed is None:
        raise JobError(
            f"{field_name(column, tag.path)!r} is no string, so it cannot be encrypted in just one member of a typed "
            "list or map. Encrypt it in all of them, with [*] or .*, or cast it to a string first."
        )
    return replace(column, type=sealed)


def remove_encryption(column: Column, tag: Encryption) -> Column:
    """The column once this ciphertext is decrypted. Where no Arrow type can hold the result, it holds documents."""
    column = replace(_protected(column, tag.path), encrypted=tuple(other for other in column.encrypted if other != tag))
    if not tag.path:
        return replace(column, type=tag.plain_type, kind=tag.plain_kind)
    typed = ColumnKind.DOCUMENT not in (column.kind, tag.plain_kind)
    opened = _with_leaf(column.type, tag.path, tag.plain_type) if typed else None
    return (
        replace(column, type=pa.string(), kind=ColumnKind.DOCUMENT) if opened is None else replace(column, type=opened)
    )


def _protected(column: Column, path: Path) -> Column:
    return replace(column, protected=tuple(dict.fromkeys([*column.protected, path])))


def _with_leaf(data_type: pa.DataType, path: Path, leaf: pa.DataType) -> pa.DataType | None:
    """None if the members of one list or map would need two types."""
    if not path:
        return leaf
    inner = children(data_type)
    for step, child in inner.items():
        if overlap(path[:1], (step,)):
            inner[step] = _with_leaf(child, path[1:], leaf)
            if inner[step] is None or (isinstance(step, Wildcard) and step != path[0] and inner[step] != child):
                return None
    return map_children(data_type, lambda step, _: inner[step])
