"""Recover each side's original values and types for the saved difference.

Most values can be recovered from their compared form. The others are carried through the engine in an extra field,
which is null wherever it is not needed, and exists only if the run saves its rows.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.diff.planning.columns import DOCUMENT_METADATA, ColumnPlan
from airflow_provider_megadiff.diff.rules.normalise import Normaliser, count_tokens, redact_tokens
from airflow_provider_megadiff.diff.rules.scope import TOLERANCES, Clause, Scope
from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.spec.summary import Side
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.json import canonical, marks
from airflow_provider_megadiff.values.json.documents import nulls_as_absent
from airflow_provider_megadiff.values.json.from_arrow import column_texts
from airflow_provider_megadiff.values.parse.nested import from_texts
from airflow_provider_megadiff.values.schema import Column, ColumnKind
from airflow_provider_megadiff.values.type_names import format_type
from airflow_provider_megadiff.values.types import children, map_children, walk

_HIDING = frozenset({"ignore", "mask"})
_READING = frozenset({"read", "as_", "split"})


@dataclass(frozen=True)
class SavedColumn:
    """One side's column as it is saved."""

    compared: ColumnPlan
    side: Side

    @property
    def source_field(self) -> str:
        """The engine's name for the values that the compared form has lost."""
        return f"{self.compared.field}_source"

    @cached_property
    def is_lossy(self) -> bool:
        """Whether the compared form may have lost something that is to be saved."""
        if self.compared.native is not None:
            return self.compared.parses_cells and self._column.kind is ColumnKind.UNTYPED
        harmless = TOLERANCES | _HIDING | {"some_sets"} | ({"struct"} if self._type else set())
        scope = self.compared.sides[self.side].scope
        return not scope.settings.mask and any(clause.settings.keys() - harmless for clause in scope.clauses)

    @cached_property
    def field(self) -> pa.Field:
        """The saved column. It holds canonical text where it has no type of its own that Parquet can store."""
        if self._type is None:
            return pa.field(self.compared.name, pa.string(), metadata=DOCUMENT_METADATA)
        return pa.field(self.compared.name, self._type)

    def encode(self, array: pa.Array, compared: pa.Array, zone: str) -> pa.Array:
        """Keep the source's values where they cannot be recovered from the `compared` ones."""
        if not self.is_lossy:
            return pa.nulls(len(array), pa.string())
        if self._type == pa.string():
            guessed = self._guess_strings(compared)
            return array if guessed is None else _keep_changed(array, guessed)
        texts = marks.unmark(column_texts(self._column, array))
        if self._hiding.clauses or self.compared.inner:
            texts = nulls_as_absent(Normaliser(zone, b"").column(texts, self._hiding, self.compared.inner))
        if self.compared.is_masked:  # a rule may have exposed a field to a mask; its value must not come back
            texts = redact_tokens(arrays.keep(texts, count_tokens(texts) >= count_tokens(compared)))
        return _keep_changed(texts, compared)

    def decode(self, rows: pa.RecordBatch) -> pa.Array:
        """Recover the source's values from rows in the engine's form."""
        compared = self.compared
        if self.is_lossy and self._type == pa.string():
            guessed = self._guess_strings(rows[compared.field])
            return rows[self.source_field] if guessed is None else pc.coalesce(rows[self.source_field], guessed)
        if compared.native is not None:
            return arrays.cast(compared.restore(rows[compared.field]), self._type)
        texts = compared.redact(compared.texts(rows))
        if self.is_lossy:
            texts = pc.coalesce(rows[self.source_field], texts)
        if self._type is None:
            return texts
        values, misfits = from_texts(texts, self._type)
        if misfits.any():
            raise DataError(
                f"The {self.side} column {compared.name!r} has a value that Parquet cannot store as "
                f"{format_type(self._type)}. Leave the column out with 'ignore', or compare without 'out' and with "
                "keep_rows=False."
            )
        return values

    @property
    def _column(self) -> Column:
        return self.compared.sides[self.side].source

    def _guess_strings(self, compared: pa.Array) -> pa.Array | None:
        """Guess the source's strings from their compared form. Return None where that is slow or seldom right."""
        native = self.compared.native
        if native is None:
            return canonical.content(marks.unmark(compared))
        is_simple = pa.types.is_integer(native) or pa.types.is_decimal(native) or native in (pa.bool_(), pa.date32())
        return self.compared.restore(compared).cast(pa.string()) if is_simple else None

    @cached_property
    def _hiding(self) -> Scope:
        """The rules that ignore or mask, and those that read JSON text on the way to such a path or to a key."""
        clauses = self.compared.sides[self.side].scope.clauses
        depth = max([len(self.compared.inner), *(len(each.path) for each in clauses if "ignore" in each.settings)])

        def reduce_clause(clause: Clause) -> Clause:
            opens = self.compared.is_masked or len(clause.path) < depth
            opens &= clause.settings.get("as_") in (None, "json")
            opens &= "read" not in clause.settings or (not clause.path and self._column.type == pa.string())
            names = clause.settings.keys() & (_HIDING | _READING if opens else _HIDING)
            return replace(clause, settings={name: clause.settings[name] for name in names})

        return Scope(tuple(clause for clause in map(reduce_clause, clauses) if clause.settings))

    @cached_property
    def _type(self) -> pa.DataType | None:
        column, compared = self._column, self.compared
        if compared.native is not None:
            return column.type
        reads_json = any(clause.settings.keys() & _READING for clause in self._hiding.clauses)
        if column.kind is ColumnKind.DOCUMENT or compared.inner or compared.is_masked or reads_json:
            return None
        if column.type == pa.time32("s"):
            return pa.time32("ms")
        if pa.types.is_timestamp(column.type) and column.type.unit == "s":
            return pa.timestamp("ms", column.type.tz)
        saved = _saved_type(column.type, self._hiding)
        return saved if all(_parquet_stores(inner) for _, inner in walk(saved)) else None


def _keep_changed(source: pa.Array, compared: pa.Array) -> pa.Array:
    return arrays.keep(source, ~arrays.same(source, compared))


def _saved_type(data_type: pa.DataType, scope: Scope) -> pa.DataType:
    """Leave out the ignored fields of structs."""
    if pa.types.is_struct(data_type):
        data_type = pa.struct([field for field in data_type if not scope.enter(field.name).ignored])
    return map_children(data_type, lambda segment, child: _saved_type(child, scope.enter(segment)))


def _parquet_stores(data_type: pa.DataType) -> bool:
    if pa.types.is_decimal(data_type):
        return bool(0 <= data_type.scale <= data_type.precision)
    if pa.types.is_map(data_type):
        return not pa.types.is_nested(data_type.key_type) and _parquet_stores(data_type.key_type)
    if pa.types.is_timestamp(data_type) or pa.types.is_time(data_type):
        return bool(data_type.unit != "s")
    if pa.types.is_struct(data_type):
        return bool(children(data_type))
    return data_type not in (pa.month_day_nano_interval(), pa.binary(0))
