"""Find which paths hold only sets, and which hold sets in some rows and lists in others."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace

import pyarrow as pa

from airflow_provider_megadiff.runtime.splits import Split
from airflow_provider_megadiff.stores.view import View
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.json import documents, marks
from airflow_provider_megadiff.values.json.documents import JsonType, json_types
from airflow_provider_megadiff.values.paths import Path, Segment

Found = set[tuple[str, Path, bool]]
"""A column, a path inside it, and whether a set was met there or else a list."""


def find_sets_and_lists(view: View, split: Split) -> Found:
    """Look at what the rows within the window hold at each path that has a set in some row."""
    with_sets = [column for column in view.schema.columns if column.sets]
    view = view.select({column.name for column in with_sets})
    return {
        (column.name, path, is_set)
        for batch, _ in replace(view, drops_marks=False).read(split)
        for column in with_sets
        for path, is_set in _follow(batch[column.name], column.sets, ())
    }


def settle_sets(view: View, found: Found) -> tuple[View, dict[str, tuple[Path, ...]]]:
    """Keep as a column's `sets` only the paths that hold no list. Also returns, by column, those that hold both."""
    columns, mixed = [], {}
    for column in view.schema.columns:
        paths = [path for path in column.sets if (column.name, path, True) in found]
        mixed[column.name] = tuple(path for path in paths if (column.name, path, False) in found)
        columns.append(replace(column, sets=tuple(path for path in paths if (column.name, path, False) not in found)))
    return replace(view, schema=replace(view.schema, columns=tuple(columns))), mixed


def _follow(texts: pa.Array, paths: Collection[Path], here: Path) -> Iterator[tuple[Path, bool]]:
    if not paths:
        return
    types = json_types(texts)
    if () in paths:
        yield from ((here, is_set) for is_set in set(marks.is_set(texts)[types == JsonType.LIST].tolist()))
    inner: dict[Segment, list[Path]] = defaultdict(list)
    for path in filter(None, paths):
        inner[path[0]].append(path[1:])
    containers = set(map(documents.container_of, inner))
    members = {kind: documents.split(arrays.select(texts, types == kind), kind) for kind in containers}
    for segment, rest in inner.items():
        own = members[documents.container_of(segment)]
        yield from _follow(own.values.filter(own.at(segment)), rest, (*here, segment))
