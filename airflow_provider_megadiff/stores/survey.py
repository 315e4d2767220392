"""Survey documents: find the fields, JSON types and sets that only a pass over the rows can tell."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from airflow_provider_megadiff.runtime.splits import Split
from airflow_provider_megadiff.values.json.documents import JsonType, json_types
from airflow_provider_megadiff.values.json.marks import SET_PATHS
from airflow_provider_megadiff.values.schema import Column, ColumnKind, Schema
from airflow_provider_megadiff.values.sparse import PACKED, has_packed, is_rare, pack_if_sparse, read_packed
from airflow_provider_megadiff.values.stored_forms import read_paths
from airflow_provider_megadiff.values.tables import check_names

_VALUE_TYPES = [json_type for json_type in JsonType if json_type > JsonType.NULL]


@dataclass
class DocumentStats:
    """What a pass over documents found: their fields, and the JSON types and the sets in each."""

    rows: int = 0
    types: dict[str, set[JsonType]] = field(default_factory=dict)
    """By column name, for the document columns that some row has. An explicit null counts."""
    sets: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    values: Counter[str] = field(default_factory=Counter)
    """By column name, how many rows have a value that is not null."""

    @classmethod
    def combine(cls, parts: Iterable["DocumentStats"]) -> "DocumentStats":
        """Add up the statistics of several splits."""
        total = cls()
        for part in parts:
            total.rows += part.rows
            total.values.update(part.values)
            for name, types in part.types.items():
                total.types.setdefault(name, set()).update(types)
            for name, paths in part.sets.items():
                total.sets[name] |= paths
        return total

    def add(self, batch: pa.RecordBatch, schema: Schema, label: str) -> None:
        """Record what one more batch holds."""
        others = _list_other_columns(schema)
        self.rows += batch.num_rows
        if has_packed(batch):
            self._add_packed(batch[PACKED], others | set(batch.drop_columns(PACKED).schema.names), others)
            batch = batch.drop_columns(PACKED)
        for column, texts in zip(batch.schema, batch.columns, strict=True):
            if column.name not in others:
                is_null = texts.null_count == len(texts)
                self._add_column(column.name, [] if is_null else np.bincount(json_types(texts)).tolist())
            if column.metadata and SET_PATHS in column.metadata:
                self.sets[column.name].update(json.loads(column.metadata[SET_PATHS]))
        check_names(list(self.types), label)

    def _add_packed(self, packed: pa.Array, unpacked: Collection[str], others: Collection[str]) -> None:
        names, cells = read_packed(packed)
        slots = cells.columns * len(JsonType) + json_types(cells.values)
        by_name = np.bincount(slots, minlength=len(names) * len(JsonType)).reshape(len(names), -1)
        for name, counts in zip(names, by_name.tolist(), strict=True):
            if name not in others:
                self._add_column(name, [] if name in unpacked else counts)

    def _add_column(self, name: str, counts: Sequence[int]) -> None:
        """Record a document column, given how many of its values have each `JsonType`."""
        seen = self.types.setdefault(name, set())
        for json_type, count in zip(_VALUE_TYPES, counts[_VALUE_TYPES[0] :], strict=False):
            if count:
                seen.add(json_type)
                self.values[name] += count

    def is_rare(self, name: str) -> bool:
        """Tell whether this is a document column in which few rows have a value."""
        return name in self.types and is_rare(self.values[name], self.rows)

    def rename(self, names: Mapping[str, str]) -> "DocumentStats":
        """Return the types and counts under new names of the columns."""
        types = {names[name]: types for name, types in self.types.items()}
        return DocumentStats(self.rows, types, values=Counter({names[name]: n for name, n in self.values.items()}))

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
    """Yield a split's batches, packed if they are sparse, and return what their documents hold."""
    found = DocumentStats()
    for batch in split.read():
        packed = pack_documents(batch, schema)
        found.add(packed, schema, label)
        yield packed
    return found


def pack_documents(batch: pa.RecordBatch, schema: Schema) -> pa.RecordBatch:
    """Pack the document columns of a batch that is to be staged, if they are sparse."""
    return pack_if_sparse(batch, _list_other_columns(schema))


def _list_other_columns(schema: Schema) -> set[str]:
    return {column.name for column in schema.columns if column.kind is not ColumnKind.DOCUMENT}
