"""The compiled comparison, which a worker uses to put either side's rows in a form that can be matched."""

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
from airflow_provider_megadiff.diff.planning.side import AMBIGUOUS_ROWS
from airflow_provider_megadiff.diff.rules.normalise import Normaliser, redact_tokens
from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.pipeline.stream import RowStream, StreamCounts
from airflow_provider_megadiff.runtime.batches import Batches, coalesce
from airflow_provider_megadiff.runtime.splits import Split
from airflow_provider_megadiff.spec.summary import SIDES, Side
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.json import marks
from airflow_provider_megadiff.values.json.documents import nulls_as_absent


@dataclass
class ScanStats:
    """What a scan learned from the rows, beyond their values."""

    rows: int = 0
    ambiguous: int = 0
    used_rules: set[int] = field(default_factory=set)
    keys_found: set[str] = field(default_factory=set)
    """The names of the nested keys that at least one row has."""
    marks: Counter[str] = field(default_factory=Counter)
    """The decimal marks in text that was read as numbers."""
    rule_changes: Counter[tuple[int, str]] = field(default_factory=Counter)
    """How many values were rewritten, by the rank of the rule and the name of its setting."""

    @classmethod
    def combine(cls, splits: Iterable["ScanStats"]) -> "ScanStats":
        """Add up the statistics of several splits."""
        total = cls()
        for split in splits:
            total.rows += split.rows
            total.ambiguous += split.ambiguous
            total.used_rules |= split.used_rules
            total.keys_found |= split.keys_found
            total.marks += split.marks
            total.rule_changes += split.rule_changes
        return total


@dataclass(frozen=True)
class Plan:
    """The compiled comparison: paired columns, keys and rules. Sent to workers."""

    columns: tuple[ColumnPlan, ...]
    keys: tuple[ColumnPlan, ...]
    """Each is one of `columns`, or a path inside a column."""
    zone: str
    secret: bytes = field(default_factory=lambda: os.urandom(32), repr=False)
    keeps_rows: bool = False
    """Whether rows also carry their source values, in order to save them."""

    @cached_property
    def encoded(self) -> list[ColumnPlan]:
        """Everything that gets a field in the engine: the columns, followed by the nested keys."""
        return list({column.field: column for column in (*self.columns, *self.keys)}.values())

    @property
    def identity(self) -> tuple[ColumnPlan, ...]:
        """The columns on which rows are paired: the keys or, without keys, all the columns."""
        return self.keys or self.columns

    @property
    def identity_fields(self) -> list[str]:
        """The engine's fields for `identity`, by which rows are partitioned."""
        return [name for column in self.identity for name in column.identity_fields]

    @cached_property
    def values(self) -> list[ColumnPlan]:
        """The columns in which paired rows can differ."""
        fixed = {column.field for column in self.identity if not column.has_some_sets}
        return [column for column in self.columns if column.field not in fixed]

    @cached_property
    def loose_columns(self) -> list[ColumnPlan]:
        """The columns in which paired rows can be equal without being identical."""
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
    def display_schema(self) -> pa.Schema:
        """The schema of the rows that `for_display` returns."""
        return pa.schema([column.display_field for column in self.columns])

    def input_names(self, side: Side) -> set[str]:
        """Return the names of the columns that the comparison reads from a side."""
        return {column.sides[side].column.name for column in self.encoded if column.sides[side].stored}

    def scan(
        self, side: Side, stream: RowStream, only_keys: pa.Array | None, split: Split
    ) -> Generator[pa.RecordBatch, None, ScanStats]:
        """Yield a split's rows in the engine's form, which is the same for both sides, and return its statistics."""
        found = ScanStats()
        for rows in coalesce(self._encode_split(side, stream, split, found)):
            if only_keys is not None:
                rows = rows.filter(pc.is_in(self.key_texts(rows), only_keys))
            found.rows += rows.num_rows
            if rows.num_rows:
                yield rows
        return found

    def _encode_split(self, side: Side, stream: RowStream, split: Split, found: ScanStats) -> Batches:
        normaliser = Normaliser(self.zone, self.secret, found.used_rules, found.marks, found.rule_changes)
        counts = StreamCounts()
        for batch, _ in stream.read(split, counts):
            yield self._encode(side, batch, normaliser, found)
        found.ambiguous += counts.sum_of(AMBIGUOUS_ROWS)

    def _encode(self, side: Side, batch: pa.RecordBatch, normaliser: Normaliser, found: ScanStats) -> pa.RecordBatch:
        fields: dict[str, pa.Array] = {}
        carried = self.source_fields if self.keeps_rows else frozenset()
        for column, saved in zip_longest(self.encoded, self.saved[side]):
            own = column.sides[side]
            array = batch[own.column.name] if own.stored else pa.nulls(batch.num_rows, own.column.type)
            counting = normaliser if saved else normaliser.without_counting()  # a key inside a compared column
            try:
                fields.update(zip(column.fields, column.encode(side, array, counting), strict=True))
                if saved and saved.source_field in carried:
                    fields[saved.source_field] = saved.encode(array, fields[column.field], self.zone)
            except (DataError, RecursionError) as error:  # no store checks the depth of JSON in strings
                cause = error if isinstance(error, DataError) else "a value is nested too deep once it is read as JSON"
                raise DataError(f"The {side} column {column.name!r}: {cause}. Fix it, or 'ignore' it.") from None
            if column.inner:
                if fields[column.field].null_count < batch.num_rows:
                    found.keys_found.add(column.name)
                fields[column.field] = nulls_as_absent(fields[column.field])
        return pa.record_batch(fields)

    def for_display(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        """Decode rows for the report, with masked values redacted."""
        return pa.record_batch([column.for_display(rows) for column in self.columns], self.display_schema)

    def saved_schema(self, side: Side) -> pa.Schema:
        """Return the schema of a side's rows in the saved difference."""
        return pa.schema([column.field for column in self.saved[side]])

    def saved_rows(self, side: Side, rows: pa.RecordBatch) -> pa.RecordBatch:
        """Recover rows as their source holds them, except for what is masked or ignored."""
        return pa.record_batch([column.decode(rows) for column in self.saved[side]], self.saved_schema(side))

    def key_tokens(self, rows: pa.RecordBatch) -> pa.Array:
        """Return what `key_texts` does, but with the tokens of masked values, so that distinct keys stay distinct."""
        texts = [marks.unmark(key.texts(rows)).fill_null("null") for key in self.keys]
        return arrays.concat("[", pc.binary_join_element_wise(*texts, ","), "]")

    def key_texts(self, rows: pa.RecordBatch) -> pa.Array:
        """Return each row's key as a JSON list, with masked values redacted."""
        texts = self.key_tokens(rows)
        return redact_tokens(texts) if any(key.is_masked for key in self.keys) else texts
