"""The compiled comparison, which a worker uses to put either side's rows in a form that can be matched."""

import os
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import zip_longest

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.diff.planning.columns import ColumnPlan
from airflow_provider_megadiff.diff.planning.packs import Pack
from airflow_provider_megadiff.diff.planning.saved import SavedColumn
from airflow_provider_megadiff.diff.planning.side import AMBIGUOUS_ROWS
from airflow_provider_megadiff.diff.rules.normalise import Normaliser, redact_tokens
from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.pipeline.stream import RowStream, StreamCounts
from airflow_provider_megadiff.runtime.batches import Batches, coalesce
from airflow_provider_megadiff.runtime.splits import Split
from airflow_provider_megadiff.spec.summary import SIDES, Side
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.json import canonical, documents, marks
from airflow_provider_megadiff.values.json.documents import Members, nulls_as_absent
from airflow_provider_megadiff.values.sparse import MIN_PACKED_COLUMNS, Cells, cut_for_unpacking, fill_gaps

_SAVED_CELLS = 2**21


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
    packs: tuple[Pack, ...] = ()
    """The rare ones among `columns`, which have no fields of their own in the engine."""

    def with_packs(self, is_rare: Callable[[Side, str], bool]) -> "Plan":
        """Pack the columns that are rare on either side, if there are many. `is_rare` takes a side's own name."""
        keys = {own.column.name for key in self.keys for own in key.sides.values()}
        rare = {
            number: column
            for number, column in enumerate(self.columns)
            if any(own.stored and is_rare(side, own.column.name) for side, own in column.sides.items())
            and not any(own.column.name in keys for own in column.sides.values())
            and column.native is None
            and not column.has_some_sets
        }
        if len(rare) < MIN_PACKED_COLUMNS:
            return self
        groups: dict[tuple[bool, bool], dict[int, ColumnPlan]] = {}
        for number, column in rare.items():
            groups.setdefault((column.is_loose, column.is_masked), {})[number] = column
        return replace(self, packs=tuple(Pack(f"p{index}", group) for index, group in enumerate(groups.values())))

    @cached_property
    def unpacked(self) -> dict[int, ColumnPlan]:
        """The columns that have fields of their own in the engine, by their positions in `columns`."""
        packed = {number for pack in self.packs for number in pack.columns}
        return {number: column for number, column in enumerate(self.columns) if number not in packed}

    @cached_property
    def encoded(self) -> list[ColumnPlan]:
        """What gets a field of its own in the engine: the unpacked columns, followed by the nested keys."""
        return list({column.field: column for column in (*self.unpacked.values(), *self.keys)}.values())

    @property
    def identity(self) -> tuple[ColumnPlan | Pack, ...]:
        """The columns on which rows are paired: the keys or, without keys, all the columns."""
        return self.keys or (*self.unpacked.values(), *self.packs)

    @cached_property
    def identity_fields(self) -> list[str]:
        """The engine's fields for `identity`, by which rows are partitioned."""
        return [name for column in self.identity for name in column.identity_fields]

    @cached_property
    def values(self) -> list[ColumnPlan]:
        """The unpacked columns in which paired rows can differ."""
        fixed = {column.field for column in self.identity if not column.has_some_sets}
        return [column for column in self.unpacked.values() if column.field not in fixed]

    @property
    def value_packs(self) -> tuple[Pack, ...]:
        """The packs in which paired rows can differ."""
        return self.packs if self.keys else ()

    @property
    def values_and_packs(self) -> list[ColumnPlan | Pack]:
        """Everything in which paired rows can differ."""
        return [*self.values, *self.value_packs]

    @cached_property
    def loose_columns(self) -> list[ColumnPlan | Pack]:
        """The columns in which paired rows can be equal without being identical."""
        return [column for column in self.values_and_packs if column.is_loose]

    @cached_property
    def saved(self) -> dict[Side, dict[int, SavedColumn]]:
        """Each side's unpacked columns, as the result holds them."""
        return {side: {number: SavedColumn(column, side) for number, column in self.unpacked.items()} for side in SIDES}

    @cached_property
    def source_fields(self) -> frozenset[str]:
        """The fields that rows carry with `keeps_rows`. They are saved, but never compared."""
        columns: list[SavedColumn | Pack] = [*self.saved["left"].values(), *self.saved["right"].values(), *self.packs]
        return frozenset(column.source_field for column in columns if column.is_lossy)

    @cached_property
    def display_schema(self) -> pa.Schema:
        """The schema of the rows that `for_display` returns."""
        return pa.schema([column.display_field for column in self.columns])

    @cached_property
    def saved_schemas(self) -> dict[Side, pa.Schema]:
        """The schema of each side's rows in the saved difference."""
        return {side: pa.schema([SavedColumn(column, side).field for column in self.columns]) for side in SIDES}

    def input_names(self, side: Side) -> set[str]:
        """Return the names of the columns that the comparison reads from a side."""
        return {own.column.name for column in (*self.columns, *self.keys) if (own := column.sides[side]).stored}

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
        packed = {name for pack in self.packs for name in pack.stored_numbers[side]}
        for batch, _ in stream.read_packed(split, packed, counts):
            yield self._encode(side, batch, normaliser, found)
        found.ambiguous += counts.sum_of(AMBIGUOUS_ROWS)

    def _encode(self, side: Side, batch: pa.RecordBatch, normaliser: Normaliser, found: ScanStats) -> pa.RecordBatch:
        fields: dict[str, pa.Array] = {}
        carried = self.source_fields if self.keeps_rows else frozenset()
        for column, saved in zip_longest(self.encoded, self.saved[side].values()):
            own = column.sides[side]
            array = batch[own.column.name] if own.stored else pa.nulls(batch.num_rows, own.column.type)
            counting = normaliser if saved else normaliser.without_counting()  # a key inside a compared column
            kept = saved if saved and saved.source_field in carried else None
            fields |= self._encode_column(side, column, array, counting, kept)
            if column.inner:
                if fields[column.field].null_count < batch.num_rows:
                    found.keys_found.add(column.name)
                fields[column.field] = nulls_as_absent(fields[column.field])

        def encode_packed(column: ColumnPlan, array: pa.Array) -> dict[str, pa.Array]:
            saved = SavedColumn(column, side)
            return self._encode_column(side, column, array, normaliser, saved if carried and saved.is_lossy else None)

        for pack in self.packs:
            fields |= pack.encode(side, batch, encode_packed, keeps_rows=self.keeps_rows)
        return pa.record_batch(fields)

    def _encode_column(
        self, side: Side, column: ColumnPlan, array: pa.Array, normaliser: Normaliser, saved: SavedColumn | None
    ) -> dict[str, pa.Array]:
        try:
            fields = dict(zip(column.fields, column.encode(side, array, normaliser), strict=True))
            if saved:
                fields[saved.source_field] = saved.encode(array, fields[column.field], self.zone)
        except (DataError, RecursionError) as error:  # no store checks the depth of JSON in strings
            cause = error if isinstance(error, DataError) else "a value is nested too deep once it is read as JSON"
            raise DataError(f"The {side} column {column.name!r}: {cause}. Fix it, or 'ignore' it.") from None
        return fields

    def for_display(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        """Decode rows for the report, with masked values redacted."""
        columns = {number: column.for_display(rows) for number, column in self.unpacked.items()}
        for pack in self.packs:
            columns |= pack.for_display(rows).to_columns(len(rows))
        return _build_batch(columns, self.display_schema, len(rows))

    def cut_for_saving(self, rows: int) -> list[slice]:
        """Cut some rows into slices that fit in memory once each packed column is a column again."""
        if not self.packs:
            return [slice(None)]
        return cut_for_unpacking(rows, len(self.columns) - len(self.unpacked), _SAVED_CELLS)

    def saved_rows(self, side: Side, rows: pa.RecordBatch) -> pa.RecordBatch:
        """Recover rows as their source holds them, except for what is masked or ignored."""
        columns = {number: column.decode(rows) for number, column in self.saved[side].items()}
        for pack in self.packs:
            columns |= pack.saved_columns(side, rows)
        return _build_batch(columns, self.saved_schemas[side], len(rows))

    def sort_texts(self, rows: pa.RecordBatch) -> pa.Array:
        """Return the text by which to sort each row. Mask tokens change from run to run, so they only break ties."""
        texts = {number: column.texts(rows) for number, column in self.unpacked.items()}
        shown = {number: self.columns[number].redact(own) for number, own in texts.items()}
        masked = {number: own for number, own in texts.items() if self.columns[number].is_masked}
        return arrays.concat(
            self._join_columns(shown, [pack.for_display(rows) for pack in self.packs], len(rows)),
            self._join_columns(masked, [pack.read(rows) for pack in self.packs if pack.is_masked], len(rows)),
        )

    def _join_columns(self, texts: Mapping[int, pa.Array], packed: list[Cells], length: int) -> pa.Array:
        """Build a canonical map for each row, from columns and cells that are numbered as `columns` are."""
        if not packed:
            return documents.objects({self.columns[number].name: own for number, own in texts.items()}, length)
        names = pa.array([column.name for column in self.columns], pa.string())
        cells = Cells.concat([Cells.of_columns(texts), *packed])
        cells = cells.take(np.lexsort((pc.rank(names).to_numpy().take(cells.columns), cells.rows)))
        return Members(length, cells.rows, cells.values, canonical.quote(names).take(cells.columns)).join()

    def key_tokens(self, rows: pa.RecordBatch) -> pa.Array:
        """Return what `key_texts` does, but with the tokens of masked values, so that distinct keys stay distinct."""
        texts = [marks.unmark(key.texts(rows)).fill_null("null") for key in self.keys]
        return arrays.concat("[", pc.binary_join_element_wise(*texts, ","), "]")

    def key_texts(self, rows: pa.RecordBatch) -> pa.Array:
        """Return each row's key as a JSON list, with masked values redacted."""
        texts = self.key_tokens(rows)
        return redact_tokens(texts) if any(key.is_masked for key in self.keys) else texts


def _build_batch(columns: Mapping[int, pa.Array], schema: pa.Schema, length: int) -> pa.RecordBatch:
    return pa.record_batch(fill_gaps(columns, schema.types, length), schema)
