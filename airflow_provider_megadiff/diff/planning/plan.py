"""A comparison's plan: all that a worker needs to turn either side's rows into rows that can be matched."""

import os
from collections import Counter
from collections.abc import Generator, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.diff.planning.columns import ColumnPlan
from airflow_provider_megadiff.diff.planning.saved import SavedColumn
from airflow_provider_megadiff.diff.planning.side import Reader
from airflow_provider_megadiff.diff.rules.normalise import Normaliser
from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.runtime.batches import Batches, coalesce
from airflow_provider_megadiff.runtime.splits import Split
from airflow_provider_megadiff.spec.summary import SIDES, Side
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.json.documents import nulls_as_absent


@dataclass
class Scanned:
    """What reading a split for the comparison found."""

    rows: int = 0
    ambiguous: int = 0
    used_rules: set[int] = field(default_factory=set)
    keys_found: set[str] = field(default_factory=set)
    """The keys inside columns that some row has."""
    marks: Counter[str] = field(default_factory=Counter)
    """The decimal marks in text that was read as numbers."""

    @classmethod
    def merged(cls, splits: Iterable["Scanned"]) -> "Scanned":
        total = cls()
        for split in splits:
            total.rows += split.rows
            total.ambiguous += split.ambiguous
            total.used_rules |= split.used_rules
            total.keys_found |= split.keys_found
            total.marks += split.marks
        return total


@dataclass(frozen=True)
class Plan:
    """Picklable."""

    columns: tuple[ColumnPlan, ...]
    keys: tuple[ColumnPlan, ...]
    """Each is one of `columns`, or lies inside a column."""
    zone: str
    secret: bytes = field(default_factory=lambda: os.urandom(32), repr=False)
    keeps_rows: bool = False
    """Whether rows carry what it takes to save them as their sources hold them."""

    @cached_property
    def encoded(self) -> list[ColumnPlan]:
        """The columns, and then the keys that lie inside them."""
        return list({column.field: column for column in (*self.columns, *self.keys)}.values())

    @property
    def identity(self) -> tuple[ColumnPlan, ...]:
        """What makes two rows each other's partner. Without a key, that is everything."""
        return self.keys or self.columns

    @property
    def identity_fields(self) -> list[str]:
        return [name for column in self.identity for name in column.identity_fields]

    @cached_property
    def values(self) -> list[ColumnPlan]:
        """The columns in which partners can differ."""
        fixed = {column.field for column in self.identity if not column.has_some_sets}
        return [column for column in self.columns if column.field not in fixed]

    @cached_property
    def loose_columns(self) -> list[ColumnPlan]:
        """The columns in which partners can be equal without being identical."""
        return [column for column in self.values if column.is_loose]

    @cached_property
    def saved(self) -> dict[Side, list[SavedColumn]]:
        """Each side's columns, as the result holds them."""
        return {side: [SavedColumn(column, side) for column in self.columns] for side in SIDES}

    @cached_property
    def source_fields(self) -> frozenset[str]:
        """The fields that rows carry with `keeps_rows`. They are saved, but never compared."""
        return frozenset(saved.source_field for own in self.saved.values() for saved in own if saved.is_lossy)

    @cached_property
    def shown_schema(self) -> pa.Schema:
        return pa.schema([column.shown_field for column in self.columns])

    @cached_property
    def documents(self) -> frozenset[str]:
        """The columns that are shown as canonical text."""
        return frozenset(column.name for column in self.columns if column.shown_as_text)

    def scan(
        self, side: Side, reader: Reader, only_keys: pa.Array | None, split: Split
    ) -> Generator[pa.RecordBatch, None, Scanned]:
        """A split's rows in the engine's form, which is the same for both sides."""
        found = Scanned()
        for rows in coalesce(self._encoded(side, reader, split, found)):
            if only_keys is not None:
                rows = rows.filter(pc.is_in(self.key_texts(rows), only_keys))
            found.rows += rows.num_rows
            if rows.num_rows:
                yield rows
        return found

    def _encoded(self, side: Side, reader: Reader, split: Split, found: Scanned) -> Batches:
        normaliser = Normaliser(self.zone, self.secret, found.used_rules, found.marks)
        names = {column.sides[side].column.name for column in self.encoded if column.sides[side].stored}
        for batch, ambiguous in reader.read(split, names):
            found.ambiguous += ambiguous
            yield self._encode(side, batch, normaliser, found)

    def _encode(self, side: Side, batch: pa.RecordBatch, normaliser: Normaliser, found: Scanned) -> pa.RecordBatch:
        fields: dict[str, pa.Array] = {}
        carried = self.source_fields if self.keeps_rows else frozenset()
        for column, saved in zip_longest(self.encoded, self.saved[side]):
            own = column.sides[side]
            array = batch[own.column.name] if own.stored else pa.nulls(batch.num_rows, own.column.type)
            try:
                fields.update(zip(column.fields, column.encode(side, array, normaliser), strict=True))
                if saved and saved.source_field in carried:
                    fields[saved.source_field] = saved.encode(array, fields[column.field], self.zone)
            except (DataError, RecursionError) as error:  # JSON text, which no store has held to the limits
                cause = error if isinstance(error, DataError) else "a value is nested too deep once it is read as JSON"
                raise DataError(f"The {side} column {column.name!r}: {cause}. Mend it, or 'ignore' it.") from None
            if column.inner:
                if fields[column.field].null_count < batch.num_rows:
                    found.keys_found.add(column.name)
                fields[column.field] = nulls_as_absent(fields[column.field])
        return pa.record_batch(fields)

    def shown(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        return pa.record_batch([column.shown(rows) for column in self.columns], self.shown_schema)

    def saved_schema(self, side: Side) -> pa.Schema:
        """Give the schema of a side's rows in the result."""
        return pa.schema([column.field for column in self.saved[side]])

    def saved_rows(self, side: Side, rows: pa.RecordBatch) -> pa.RecordBatch:
        """Recover rows as their source holds them, but for what is masked or ignored."""
        return pa.record_batch([column.decode(rows) for column in self.saved[side]], self.saved_schema(side))

    def key_texts(self, rows: pa.RecordBatch) -> pa.Array:
        """Each row's key as a JSON list, as a user may see it."""
        texts = [key.blanked(key.texts(rows)).fill_null("null") for key in self.keys]
        return arrays.concat("[", pc.binary_join_element_wise(*texts, ","), "]")
