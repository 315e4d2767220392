"""A source's `protect`: the paths that it tags, and the refusal of one that would protect nothing."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.runtime.splits import Split
from airflow_provider_megadiff.spec.source import Source
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.aliases import add_renamed, follow
from airflow_provider_megadiff.values.json import canonical, documents
from airflow_provider_megadiff.values.paths import Path, format_path
from airflow_provider_megadiff.values.schema import Column, ColumnKind, Schema, find_name, path_among
from airflow_provider_megadiff.values.types import types_at


def _targets(schema: Schema, source: Source) -> Iterator[tuple[Column, Path]]:
    """`schema` has the new names."""
    for text in source.protect:
        first, *inner = path_among(text, [*schema.names, *source.rename])
        # The old name of a column protects it too: to err here would be to leak.
        names = {find_name(name, schema.names) for name in (str(first), source.rename.get(str(first), str(first)))}
        for name in filter(None, names) if any(names) else [str(first)]:
            column = schema[name]
            if column.type != pa.string() and not types_at(column.type, tuple(inner)):
                raise JobError(f"'protect' names {text!r}, but the column {column.name!r} has no such path.")
            yield column, tuple(inner)


def protected(schema: Schema, source: Source) -> Schema:
    """Tag the fields that the source protects, and the columns that are other spellings of them."""
    paths = [(column.name, *path) for column, path in _targets(schema, source)]
    paths += [(column.name, *path) for column in schema.columns for path in column.protected]
    paths = add_renamed(paths, source.rename.items())

    def tag(column: Column) -> Column:
        rests = (rest for path in paths for rest in follow(path, column.name))
        found = (rest.path for rest in rests if not rest.mid_name or pa.types.is_struct(column.type))
        return replace(column, protected=tuple(dict.fromkeys([*column.protected, *found])))

    return replace(schema, columns=tuple(map(tag, schema.columns))) if paths else schema


Steps = dict[tuple[int, int], bool]
"""By the numbers of a path and of a name in it: whether any of the maps that the path led to had that name."""


@dataclass(frozen=True)
class UndeclaredPaths:
    """Protected paths inside documents or JSON text, where only the rows can show that a name is misspelt."""

    paths: Sequence[tuple[Column, Path]]
    stored_names: Mapping[str, str]

    @classmethod
    def of(cls, source: Source, schema: Schema, stored_names: Sequence[str]) -> "UndeclaredPaths":
        paths = [(column, path) for column, path in _targets(schema, source) if path and column.type == pa.string()]
        return cls(paths, dict(zip(schema.names, stored_names, strict=True)))

    def follow(self, split: Split) -> Steps:
        steps: Steps = {}
        for batch in split.read():
            for number, (column, path) in enumerate(self.paths):
                if (name := self.stored_names[column.name]) in batch.schema.names:
                    texts = batch[name] if column.kind is ColumnKind.DOCUMENT else canonical.read_json(batch[name])
                    for depth, found in _names_found(texts, path):
                        steps[number, depth] = found or steps.get((number, depth), False)
            if sum(steps.values()) == sum(isinstance(step, str) for _, path in self.paths for step in path):
                break  # every name is found
        return steps

    def check(self, splits: Sequence[Steps], label: str) -> None:
        for number, depth in sorted({step for steps in splits for step in steps}):
            if not any(steps.get((number, depth)) for steps in splits):
                column, path = self.paths[number]
                whole, parent = (format_path((column.name, *own)) for own in (path, path[:depth]))
                raise JobError(
                    f"{label}: 'protect' names {whole!r}, but no row has {path[depth]!r} there. "
                    f"Spell it exactly, letter case too, or protect {parent!r}."
                )


def _names_found(texts: pa.Array, path: Path) -> Iterator[tuple[int, bool]]:
    for depth, step in enumerate(path):
        container = documents.container_of(step)
        members = documents.split(arrays.select(texts, documents.json_types(texts) == container), container)
        texts = members.values.filter(members.at(step))
        if isinstance(step, str) and len(members.values):
            yield depth, len(texts) > 0
