"""Apply a source's `protect`: tag those fields under all their spellings, and check that the rows have them."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.runtime.splits import Split
from airflow_provider_megadiff.spec.source import Source
from airflow_provider_megadiff.values.aliases import add_renamed, follow
from airflow_provider_megadiff.values.fields import FieldRef
from airflow_provider_megadiff.values.json import canonical
from airflow_provider_megadiff.values.paths import Path, format_path
from airflow_provider_megadiff.values.schema import Column, ColumnKind, Schema, find_name, path_among
from airflow_provider_megadiff.values.sparse import read_columns
from airflow_provider_megadiff.values.types import types_at


def _locate_protected(schema: Schema, source: Source) -> Iterator[tuple[Column, Path]]:
    """Yield the column and inner path of each field in `protect`. `schema` has the names after `rename`."""
    for text in source.protect:
        first, *inner = path_among(text, [*schema.names, *source.rename])
        # The old name of a column protects it too, since missing it would leak its values.
        names = {find_name(name, schema.names) for name in (str(first), source.rename.get(str(first), str(first)))}
        for name in filter(None, names) if any(names) else [str(first)]:
            column = schema[name]
            if column.type != pa.string() and not types_at(column.type, tuple(inner)):
                raise JobError(f"'protect' names {text!r}, but the column {column.name!r} has no such path.")
            yield column, tuple(inner)


def tag_protected_fields(schema: Schema, source: Source) -> Schema:
    """Tag the fields that the source protects, and the columns that are other spellings of them."""
    paths = [(column.name, *path) for column, path in _locate_protected(schema, source)]
    paths += [(column.name, *path) for column in schema.columns for path in column.protected]
    paths = add_renamed(paths, source.rename.items())

    def tag(column: Column) -> Column:
        rests = (rest for path in paths for rest in follow(path, column.name))
        found = (rest.path for rest in rests if not rest.mid_name or pa.types.is_struct(column.type))
        return replace(column, protected=tuple(dict.fromkeys([*column.protected, *found])))

    return replace(schema, columns=tuple(map(tag, schema.columns))) if paths else schema


@dataclass(frozen=True)
class UndeclaredPaths:
    """Protected paths inside documents or JSON text, where only the rows can show that a name is misspelled."""

    paths: Sequence[FieldRef]
    stored_names: Mapping[str, str]

    @classmethod
    def of(cls, source: Source, schema: Schema, stored_names: Sequence[str]) -> "UndeclaredPaths":
        """Find the source's protected paths that the schema cannot confirm."""
        paths = [FieldRef(c, path) for c, path in _locate_protected(schema, source) if path and c.type == pa.string()]
        return cls(paths, dict(zip(schema.names, stored_names, strict=True)))

    def follow(self, split: Split) -> Counter[Hashable]:
        """Search a split for the paths, and stop as soon as all are found."""
        counts: Counter[Hashable] = Counter()
        for batch in split.read():
            for own in self.paths:
                [texts] = read_columns(batch, {self.stored_names[own.column.name]: pa.string()})
                is_document = own.column.kind is ColumnKind.DOCUMENT
                counts.update(own.search.count(texts if is_document else canonical.read_json(texts)))
            if all(own.search.is_found(counts) for own in self.paths):
                break
        return counts

    def check(self, splits: Sequence[Counter[Hashable]], label: str) -> None:
        """Refuse a path with a name that no row has, given what `follow` counted in each split."""
        counts: Counter[Hashable] = sum(splits, Counter())
        for own in self.paths:
            depth = own.search.find_missing(counts)
            if depth is not None and isinstance(own.inner[depth], str):
                raise JobError(
                    f"{label}: 'protect' names {format_path(own.path)!r}, but no row has {own.inner[depth]!r} there. "
                    f"Write it exactly, letter case too, or protect {format_path(own.path[: depth + 1])!r}."
                )
