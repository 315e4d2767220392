"""Give DuckDB the fields that an expression reads, each in a type that holds its values exactly."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.errors import JobError, suggest
from airflow_provider_megadiff.pipeline.base import Context
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.bad_rows import BadRows
from airflow_provider_megadiff.values.fields import AROUND_ENCRYPTION, FieldRef, PathSearch
from airflow_provider_megadiff.values.inference import InferredType
from airflow_provider_megadiff.values.json import canonical, documents, marks
from airflow_provider_megadiff.values.json.documents import JsonType, json_types
from airflow_provider_megadiff.values.json.from_arrow import render
from airflow_provider_megadiff.values.parse import parse_scalars
from airflow_provider_megadiff.values.parse.nested import from_texts
from airflow_provider_megadiff.values.paths import Path
from airflow_provider_megadiff.values.schema import Column, ColumnKind, Schema, find_name
from airflow_provider_megadiff.values.types import children, map_children

_IF_ABSENT = "If it may be absent, set 'optional: true'."


def resolve_field(names: Sequence[str], schema: Schema) -> FieldRef:
    """Follow dotted names through documents and typed records. DuckDB follows any that are left, as into a map.

    A column that the schema lacks becomes a document column, for `plan_inputs` to refuse or to read as null.
    """
    name = find_name(names[0], schema.names)
    column = schema[name] if name is not None else Column.document(names[0])
    inner: Path = tuple(names[1:])
    if column.kind is not ColumnKind.DOCUMENT:
        inner, data_type = (), column.type
        for member in names[1:]:
            if pa.types.is_map(data_type):
                break
            member = (pa.types.is_struct(data_type) and find_name(member, data_type.names)) or member
            inner = (*inner, member)
            FieldRef(column, inner).check_reachable()
            data_type = data_type.field(member).type
    found = FieldRef(column, inner)
    if found.is_encrypted:
        raise JobError(f"{found.name!r} is encrypted. {AROUND_ENCRYPTION}")
    return found


@dataclass(frozen=True)
class Input:
    """One field that an expression reads.

    Attributes:
        field: Where it is in the row.
        type: The type in which DuckDB gets it. JSON stands for values that no one type holds, which it gets as text.
    """

    field: FieldRef
    type: pa.DataType

    @property
    def is_mixed(self) -> bool:
        """Whether the field is seen as text, although not all its values are strings."""
        return isinstance(self.type, pa.JsonType)

    @property
    def sql_type(self) -> pa.DataType:
        """The type of what `convert` returns."""
        return _replace_json(self.type)

    def read(self, batch: pa.RecordBatch) -> pa.Array:
        """Return the field as the batch holds it: typed values, or canonical text."""
        return _read_field(self.field, batch)

    def convert(self, values: pa.Array) -> pa.Array:
        """Convert what `read` returned to `sql_type`."""
        is_document = self.field.column.kind is ColumnKind.DOCUMENT
        if not is_document and values.type == self.type:
            return values
        texts = marks.unmark(values) if is_document else render(values)
        if self.is_mixed:
            converted = _as_text(texts)
            invalid = arrays.present(texts) & ~arrays.present(converted)
        else:
            converted, invalid = from_texts(_quote_json(texts, self.type), self.sql_type, _read_scalars)
        if invalid.any():
            cause = "an expression cannot read this value exactly. It may hold a lone surrogate, which is not UTF-8."
            raise BadRows(invalid, self.field.name, cause)
        return converted


def plan_inputs(fields: Sequence[FieldRef], schema: Schema, context: Context, *, optional: bool) -> list[Input]:
    """Choose each field's type. For those in documents, that takes a look at all the rows that reach the step.

    Raises:
        JobError: No row has one of the fields, and it is not `optional`.
    """
    missing = [own.column.name for own in fields if own.column.name not in schema.names]
    in_documents = [own for own in fields if own.column.kind is ColumnKind.DOCUMENT]
    by_batch = context.scan(partial(_survey, in_documents)) if in_documents else []
    if missing and not optional and (by_batch or not schema.discovered):
        raise JobError(
            f"There is no column {missing[0]!r}. {suggest(missing[0], schema.names)} "
            f"Text goes in single quotes. {_IF_ABSENT}"
        )
    inputs = []
    for own in fields:
        if own.column.kind is not ColumnKind.DOCUMENT:
            typed = reduce(lambda parent, name: children(parent)[name], own.inner, own.column.type)
            inputs.append(Input(own, _limit_type(typed)))
            continue
        seen = reduce(_Seen.merge, (found[own.path] for found in by_batch), _Seen())
        if not optional and PathSearch(own.inner).find_missing(seen.searches) is not None:
            raise JobError(f"No row has the field {own.name!r}. Check its spelling and letter case. {_IF_ABSENT}")
        inputs.append(Input(own, seen.choose_type()))
    return inputs


def _read_field(own: FieldRef, batch: pa.RecordBatch) -> pa.Array:
    if own.column.name not in batch.schema.names:
        return pa.nulls(len(batch), pa.string())
    if own.column.kind is ColumnKind.DOCUMENT:
        return own.read(batch)
    return reduce(lambda records, name: pc.struct_field(records, [name]), own.inner, batch[own.column.name])


@dataclass(frozen=True)
class _Seen:
    """What some rows hold in one field of their documents."""

    inferred: InferredType = field(default_factory=InferredType)
    are_bytes: frozenset[bool] = frozenset()
    """Whether the strings there, or in the lists there, stand for bytes."""
    searches: Counter[Hashable] = field(default_factory=Counter)

    @classmethod
    def of(cls, own: FieldRef, batch: pa.RecordBatch) -> "_Seen":
        if own.column.name not in batch.schema.names:
            return cls()
        texts = own.read(batch)
        items = documents.split(texts.filter(json_types(texts) == JsonType.LIST), JsonType.LIST).values
        scalars = pa.concat_arrays([texts, items])
        are_bytes = marks.is_bytes(scalars)[json_types(scalars) == JsonType.STRING]
        searches = PathSearch(own.inner).count(own.read_column(batch))
        return cls(InferredType.of(marks.unmark(texts)), frozenset(np.unique(are_bytes).tolist()), searches)

    def merge(self, other: "_Seen") -> "_Seen":
        return _Seen(
            self.inferred.merge(other.inferred), self.are_bytes | other.are_bytes, self.searches + other.searches
        )

    def choose_type(self) -> pa.DataType:
        chosen = _limit_type(_choose_type(self.inferred))
        if True not in self.are_bytes:
            return chosen
        as_bytes = {pa.string(): pa.binary(), pa.list_(pa.string()): pa.list_(pa.binary())}
        return (
            pa.json_() if False in self.are_bytes or isinstance(chosen, pa.JsonType) else as_bytes.get(chosen, chosen)
        )


def _survey(fields: Sequence[FieldRef], schema: Schema, batch: pa.RecordBatch) -> dict[Path, _Seen]:
    return {own.path: _Seen.of(own, batch) for own in fields}


def _choose_type(inferred: InferredType) -> pa.DataType:
    """Choose a type that holds every value. A fraction is a decimal if it can be, so that 0.1 + 0.2 is 0.3."""
    if inferred.fields:
        return pa.struct({name: _choose_type(member) for name, member in sorted(inferred.fields.items())})
    members = inferred.members or InferredType()
    match inferred.type:
        case JsonType.NULL:
            return pa.null()
        case JsonType.LIST:
            return pa.list_(_choose_type(members))
        case JsonType.MAP:
            return pa.map_(pa.string(), _choose_type(members))
        case JsonType.NUMBER:
            without_double = replace(inferred.numbers, double=False).type
            return inferred.numbers.type if isinstance(without_double, pa.JsonType) else without_double
    return inferred.to_shredding().type


def _limit_type(data_type: pa.DataType) -> pa.DataType:
    """Put JSON in place of what DuckDB cannot hold: very long decimals, and names that differ only in letter case."""
    names = [name.casefold() for name in data_type.names] if pa.types.is_struct(data_type) else None
    if pa.types.is_decimal256(data_type) or (names is not None and (not names or len(set(names)) < len(names))):
        return pa.json_()
    return map_children(data_type, lambda _, child: _limit_type(child))


def _replace_json(data_type: pa.DataType) -> pa.DataType:
    if isinstance(data_type, pa.JsonType):
        return pa.string()
    return map_children(data_type, lambda _, child: _replace_json(child))


def _as_text(texts: pa.Array) -> pa.Array:
    """Give a string as its content, and any other value as its canonical text."""
    return arrays.update(texts, json_types(texts) == JsonType.STRING, canonical.content)


def _quote_json(texts: pa.Array, data_type: pa.DataType) -> pa.Array:
    """Turn the lists and maps that are to be seen as text into strings, at any depth."""
    if isinstance(data_type, pa.JsonType):
        return arrays.update(texts, json_types(texts) >= JsonType.LIST, canonical.quote)
    for segment, child in children(data_type).items():
        if _replace_json(child) != child:
            texts = documents.rewrite(texts, (segment,), partial(_quote_json, data_type=child))
    return texts


def _read_scalars(contents: pa.Array, to: pa.DataType) -> pa.Array:
    return pa.nulls(len(contents)) if to == pa.null() else parse_scalars(contents, to)
