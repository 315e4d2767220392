"""Survey documents: find the fields, JSON types and sets that only a pass over the rows can tell."""

import json
from collections import defaultdict
from collections.abc import Generator, Iterable
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from airflow_provider_megadiff.runtime.splits import Split
from airflow_provider_megadiff.values.json.documents import JsonType, json_types
from airflow_provider_megadiff.values.json.marks import SET_PATHS
from airflow_provider_megadiff.values.schema import Column, ColumnKind, Schema
from airflow_provider_megadiff.values.stored_forms import read_paths
from airflow_provider_megadiff.values.tables import check_names


@dataclass
class DocumentStats:
    """What a pass over documents found: their fields, and the JSON types and the sets in each."""

    rows: int = 0
    types: dict[str, set[JsonType]] = field(default_factory=dict)
    """By column name, for the document columns that some row has. An explicit null counts."""
    sets: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))

    @classmethod
    def combine(cls, parts: Iterable["DocumentStats"]) -> "DocumentStats":
        """Add up the statistics of several splits."""
        total = cls()
        for part in parts:
            total.rows += part.rows
            for name, types in part.types.items():
                total.types.setdefault(name, set()).update(types)
            for name, paths in part.sets.items():
                total.sets[name] |= paths
        return total

    def add(self, batch: pa.RecordBatch, schema: Schema, label: str) -> None:
        """Record what one more batch holds."""
        others = {column.name for column in schema.columns if column.kind is not ColumnKind.DOCUMENT}
        self.rows += batch.num_rows
        for column, texts in zip(batch.schema, batch.columns, strict=True):
            if column.name not in others:
                counts = np.bincount(json_types(texts))
                seen = {JsonType(code) for code in np.flatnonzero(counts).tolist() if code > JsonType.NULL}
                self.types.setdefault(column.name, set()).update(seen)
            if column.metadata and SET_PATHS in column.metadata:
                self.sets[column.name].update(json.loads(column.metadata[SET_PATHS]))
        check_names(list(self.types), label)

    def complete(self, schema: Schema, label: str) -> Schema:
        """Add to a schema the columns and sets that were found."""
        known = set(schema.names)
        columns = [*schema.columns, *(Column.document(name) for name in self.types if name not in known)]
        check_names([column.name for column in columns], label)
        return replace(schema, columns=tuple(map(self._with_sets, columns)))

    def _with_sets(self, column: Column) -> Column:
        found = read_paths(sorted(self.sets.get(column.name, ())))
        return replace(column, sets=tuple(dict.fromkeys([*column.sets, *found])))


def survey(schema: Schema, label: str, split: Split) -> Generator[pa.RecordBatch, None, DocumentStats]:
    """Yield a split's batches unchanged, and return what their documents hold."""
    found = DocumentStats()
    for batch in split.read():
        found.add(batch, schema, label)
        yield batch
    return found
