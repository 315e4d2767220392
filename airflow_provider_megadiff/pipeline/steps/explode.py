"""The step `explode`: make a row for each element of a list. The element takes the list's place."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.pipeline.base import BadValues, Chunk, Context, PlannedStep, StepCounts, set_column
from airflow_provider_megadiff.runtime.batches import bytes_per_batch, cut_by_size
from airflow_provider_megadiff.runtime.skipped import note_skipped
from airflow_provider_megadiff.spec.steps import ExplodeStep
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Indices
from airflow_provider_megadiff.values.fields import AROUND_ENCRYPTION, FieldRef, PathSearch
from airflow_provider_megadiff.values.json import documents, marks
from airflow_provider_megadiff.values.json.documents import JsonType, json_types
from airflow_provider_megadiff.values.nested import child_arrays, with_children
from airflow_provider_megadiff.values.paths import Path, Wildcard, overlap
from airflow_provider_megadiff.values.schema import Column, ColumnKind, Schema, find_name, path_among
from airflow_provider_megadiff.values.sizes import measure_rows
from airflow_provider_megadiff.values.type_names import format_type
from airflow_provider_megadiff.values.types import is_list, map_children

_NOT_A_LIST = "is not a list. Fix the row, or put a 'filter' before this step."


def plan(step: ExplodeStep, schema: Schema, context: Context) -> Iterator[PlannedStep]:
    """Plan a row for each element of the step's list."""
    first = str(path_among(step.field, schema.names)[0])
    if step.optional and find_name(first, schema.names) is None:
        schema = schema.with_column(Column.document(first))
    field = FieldRef.parse(schema, step.field)
    if any(len(tag.path) <= len(field.inner) and overlap(tag.path, field.inner) for tag in field.column.encrypted):
        raise JobError(f"{field.name!r} is encrypted. {AROUND_ENCRYPTION}")
    after = schema.with_column(_describe_elements(field))
    if step.position is not None:
        if find_name(step.position, schema.names) is not None:
            raise JobError(f"There is already a column {step.position!r}. Give 'position' another name.")
        after = after.with_column(Column(step.position, pa.int64(), nullable=step.keep_empty))
    table_key = _extend_key(tuple((name,) for name in schema.table_key), field, step)
    after = replace(
        after,
        primary_key=_extend_key(schema.primary_key, field, step),
        table_key=tuple(str(name) for (name,) in table_key),
        delta=() if _meets(schema.delta, field) else schema.delta,
    )
    lost = {tag for tag in ("primary_key", "delta") if getattr(schema, tag) and not getattr(after, tag)}
    yield _Explode(replace(after, lost_tags=schema.lost_tags | lost), field, step, accepts_marks=True)


def _extend_key(key: tuple[Path, ...], field: FieldRef, step: ExplodeStep) -> tuple[Path, ...]:
    """Add the position to a key, which the rows of one list share. Without a position in every row, there is no key."""
    if not key or step.position is None or step.keep_empty or _meets(key, field):
        return ()
    return (*key, (step.position,))


def _meets(tag: tuple[Path, ...], field: FieldRef) -> bool:
    return any(overlap(path, field.path) for path in tag)


def _describe_elements(field: FieldRef) -> Column:
    """Describe the column once an element is in the list's place. Protection is traced separately."""
    column, depth = field.column, len(field.inner)
    if any(len(tag.path) > depth and isinstance(tag.path[depth], int) for tag in column.encrypted):
        raise JobError(f"Only some elements of {field.name!r} are encrypted. Put this step before 'encrypt'.")
    sets = [path for path in column.sets if path != field.inner]
    return replace(
        column,
        type=column.type if column.kind is ColumnKind.DOCUMENT else _find_element_type(column.type, field.inner, field),
        nullable=True,
        sets=tuple(_leave_list(path, field.inner) for path in sets),
        protected=(),
        encrypted=tuple(replace(tag, path=_leave_list(tag.path, field.inner)) for tag in column.encrypted),
        declared=None,
        notation=replace(column.notation, array_of=None, json=False),
        outline=None,
    )


def _find_element_type(data_type: pa.DataType, inner: Path, field: FieldRef) -> pa.DataType:
    if not inner and is_list(data_type):
        return data_type.value_type
    if inner and pa.types.is_struct(data_type):
        return map_children(
            data_type, lambda name, child: _find_element_type(child, inner[1:], field) if name == inner[0] else child
        )
    if inner:
        raise JobError(f"{field.name!r} lies inside a list or a map. Derive a column from it, and explode that.")
    raise JobError(
        f"{field.name!r} is not a list: its type is {format_type(data_type)}. If it holds JSON, cast it to json first."
    )


def _leave_list(path: Path, list_path: Path) -> Path:
    """Move a path into the list's elements up by one level. Any other path stays as it is."""
    depth = len(list_path)
    is_inside = len(path) > depth and overlap(path, (*list_path, Wildcard.ITEM))
    return path[:depth] + path[depth + 1 :] if is_inside else path


@dataclass(frozen=True)
class _Explode(PlannedStep):
    field: FieldRef
    step: ExplodeStep

    def apply_in_pieces(self, chunk: Chunk, counts: StepCounts) -> Iterable[Chunk]:
        name, is_document = self.field.column.name, self.field.column.kind is ColumnKind.DOCUMENT
        values = chunk.batch[name] if name in chunk.batch.schema.names else pa.nulls(len(chunk), pa.string())
        lengths, elements = self._split_documents(values, counts) if is_document else self._split_typed(values)
        repeats = np.maximum(lengths, 1) if self.step.keep_empty else lengths
        rows = np.repeat(np.arange(len(chunk)), repeats)
        has_element = lengths[rows] > 0
        elements = arrays.spread(elements, has_element)
        starts = arrays.offsets_of(repeats)
        note_skipped("empty_list", int((repeats == 0).sum()))

        # The lists are taken out first, or each would be copied once for every one of its elements.
        put = _put_in_documents if is_document else _put_in_records
        emptied = set_column(chunk.batch, name, put(values, self.field.inner, pa.nulls(len(chunk), elements.type)))

        def explode(piece: slice) -> Chunk:
            exploded = replace(chunk, batch=emptied).take(rows[piece])
            batch = set_column(exploded.batch, name, put(exploded.batch[name], self.field.inner, elements[piece]))
            if self.step.position is not None:
                positions = np.arange(piece.start, piece.stop) - starts[rows[piece]]
                batch = batch.append_column(self.step.position, pa.array(positions, mask=~has_element[piece]))
            return replace(exploded, batch=batch)

        sizes = measure_rows([*emptied.columns, *chunk.metadata.columns], len(chunk))[rows]
        sizes += measure_rows([elements], len(rows))
        return map(explode, cut_by_size(sizes, bytes_per_batch(emptied.num_columns)))

    def _split_documents(self, texts: pa.Array, counts: StepCounts) -> tuple[Indices, pa.Array]:
        counts.update(PathSearch(self.field.inner).count(texts))
        lists = documents.pick(texts, self.field.inner)
        types = json_types(lists)
        if (wrong := (types > JsonType.NULL) & (types != JsonType.LIST)).any():
            raise BadValues(wrong, self.field.path, marks.unmark(lists.filter(wrong)), lambda _: _NOT_A_LIST)
        members = documents.split(arrays.keep(lists, types == JsonType.LIST).fill_null("[]"), JsonType.LIST)
        return np.diff(members.offsets), members.values

    def _split_typed(self, values: pa.Array) -> tuple[Indices, pa.Array]:
        for name in self.field.inner:
            values = child_arrays(values)[values.type.get_field_index(name)]
        return values.value_lengths().fill_null(0).to_numpy(), values.flatten()

    def check(self, counts: StepCounts) -> None:
        if not self.step.optional and PathSearch(self.field.inner).find_missing(counts) is not None:
            raise JobError(
                f"No row has the field {self.field.name!r}. "
                "Fix its spelling and letter case, or set 'optional: true' if it may be absent."
            )

    def outputs_of(self, path: Path) -> list[Path]:
        moved = _leave_list(path, self.field.path)
        # With a wildcard in front, the path also stands for lists that stay as they are.
        return [moved] if path[: len(self.field.path)] == self.field.path else [path, moved]

    def inputs_of(self, path: Path) -> list[Path]:
        depth = len(self.field.path)
        if len(path) < depth or not overlap(path, self.field.path):
            return [path]
        return [path, (*self.field.path, Wildcard.ITEM, *path[depth:])]


def _put_in_documents(texts: pa.Array, inner: Path, values: pa.Array) -> pa.Array:
    """Put one value into each document that has the path."""
    if not inner:
        return documents.nulls_as_absent(values)
    found = values.filter(arrays.present(documents.pick(texts, inner))).fill_null("null")
    return documents.rewrite(texts, inner, lambda _: found)


def _put_in_records(records: pa.Array, inner: Path, values: pa.Array) -> pa.Array:
    if not inner:
        return values
    members, index = child_arrays(records), records.type.get_field_index(inner[0])
    members[index] = _put_in_records(members[index], inner[1:], values)
    return with_children(records, members)
