"""Cast values of any kind to a named type, exactly. A row in which a value does not fit is rejected."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.pipeline.base import BadValues, StepCounts
from airflow_provider_megadiff.pipeline.casting.cast_errors import explain, explain_not_json
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Flags, Indices
from airflow_provider_megadiff.values.fields import AROUND_ENCRYPTION, field_name
from airflow_provider_megadiff.values.json import canonical, documents, reference
from airflow_provider_megadiff.values.json.documents import JsonType, Members, json_types
from airflow_provider_megadiff.values.json.from_arrow import column_texts, render
from airflow_provider_megadiff.values.parse.containers import parse_containers, parse_lists
from airflow_provider_megadiff.values.parse.decimal_marks import count_marks
from airflow_provider_megadiff.values.parse.reader import TRUE_OR_FALSE, Format, TextReader
from airflow_provider_megadiff.values.paths import Path, Segment, Wildcard, overlap
from airflow_provider_megadiff.values.schema import Column, ColumnKind, Notation
from airflow_provider_megadiff.values.time import iso
from airflow_provider_megadiff.values.type_names import NamedType
from airflow_provider_megadiff.values.types import children, is_binary


def leaves(to: NamedType, path: Path) -> Iterator[tuple[Path, NamedType]]:
    """Yield the scalar types inside a type, each with its path. A union gives several for one path."""
    for segment, member in to.members.items():
        yield from leaves(member, (*path, segment))
    for branch in to.branches:
        yield from leaves(branch, path)
    if not to.members and not to.branches:
        yield path, to


def cast_column(column: Column, to: NamedType) -> Column:
    """Describe a column after a cast. A type that allows several kinds of value makes it a document column."""
    if to.name == "any":
        return replace(column, nullable=column.nullable and not to.required)
    for tag in column.encrypted:
        there = [(path, leaf) for path, leaf in leaves(to, ()) if overlap(path, tag.path)]
        if there and not any(
            len(path) <= len(tag.path) and (leaf.is_open or leaf.name == "string") for path, leaf in there
        ):
            raise JobError(
                f"{field_name((column.name, *tag.path))!r} is encrypted, so its type can only be string. "
                f"{AROUND_ENCRYPTION}"
            )
    if to.name == "json" and column.holds_text:
        column = replace(column, notation=Notation(json=True))
    if to.is_open:
        return replace(column, type=pa.string(), kind=ColumnKind.DOCUMENT, nullable=not to.required)
    if not any(pa.types.is_string(leaf.arrow) for _, leaf in leaves(to, ())):
        column = replace(column, notation=Notation())  # no text is left for it to describe
    return replace(column, type=to.arrow, kind=ColumnKind.TYPED, nullable=not to.required)


@dataclass(frozen=True)
class Caster:
    """Casts columns to named types, at any depth. It raises `BadValues` for the rows that do not fit."""

    reader: TextReader
    formats: Mapping[Path, Format]
    drop_unlisted: bool = False
    """Whether a record's other fields are dropped, and not refused."""
    blank_is_null: bool = False
    """For a CSV cell. A comparison would call that a difference, so only a derived field may do it."""
    counts: StepCounts | None = None
    """Where decimal marks are counted, for `check_marks`."""

    def cast(self, column: Column, values: pa.Array, to: NamedType, name: str) -> pa.Array:
        """Cast the values of a column. Formats and messages use the column's new `name`."""
        path = (name,)
        if to.name != "any":
            reader = replace(self.reader, decimal_mark=self.reader.decimal_mark or column.notation.decimal_mark)
            values = replace(self, reader=reader)._column(column, values, to, path)
        if to.required and values.null_count:
            self._refuse(~arrays.present(values), pa.nulls(len(values), pa.string()), to, path)
        return values

    def _column(self, column: Column, values: pa.Array, to: NamedType, path: Path) -> pa.Array:
        if column.holds_text:
            return self._strings(
                values, to, path, blank_is_null=self.blank_is_null and column.kind is ColumnKind.UNTYPED
            )
        if column.kind is ColumnKind.TYPED and not self._format(path, column.type):
            if column.type == to.arrow and not to.members:
                return values
            if pa.types.is_floating(column.type) and pa.types.is_floating(to.arrow):
                return self._floats(values, to, path)
            if pa.types.is_integer(column.type) and pa.types.is_integer(to.arrow):
                with suppress(pa.ArrowInvalid):  # the way through text finds the rows that are out of range
                    return values.cast(to.arrow)
        return self._texts(column_texts(column, values), to, path, column.type)

    def _strings(self, strings: pa.Array, to: NamedType, path: Path, *, blank_is_null: bool) -> pa.Array:
        if to.branches:
            return self._texts(canonical.quote(strings), to, path, None)
        holds_json = bool(to.members) or to.name == "json"
        if holds_json:
            values = _parse_nested(strings, to)
        else:
            if self._counts_marks(to):
                self._count_marks(strings, path)
            values = self.reader.read(strings, to, self._format(path, None))
        if values.null_count > strings.null_count:
            wrong = arrays.present(strings) & ~arrays.present(values)
            if blank_is_null:
                wrong &= arrays.to_flags(pc.not_equal(pc.utf8_trim_whitespace(strings), ""))
            if holds_json and wrong.any():
                raise BadValues(wrong, path, canonical.quote(strings.filter(wrong)), partial(explain_not_json, to))
            if wrong.any():
                self._refuse(wrong, canonical.quote(arrays.keep(strings, wrong)), to, path)
        return self._texts(values, to, path, None) if holds_json else values

    def _counts_marks(self, to: NamedType) -> bool:
        return not self.reader.decimal_mark and to.name in ("decimal", "double", "float")

    def _count_marks(self, strings: pa.Array, path: Path) -> None:
        if self.counts is not None:
            count_marks(strings, field_name(path), self.counts)

    def _floats(self, floats: pa.Array, to: NamedType, path: Path) -> pa.Array:
        values = floats.cast(to.arrow, safe=False)
        overflown = arrays.to_flags(pc.and_(pc.is_inf(values), pc.is_finite(floats)))
        wrong = overflown if self.reader.nearest_float else ~arrays.same(values.cast(floats.type), floats)
        if wrong.any():
            self._refuse(wrong, render(floats), to, path)
        return values

    def _texts(self, texts: pa.Array, to: NamedType, path: Path, origin: pa.DataType | None) -> pa.Array:
        """Cast canonical text. An open type stays text. `origin` is the type that it was rendered from, if any."""
        types = json_types(texts)
        given = types > JsonType.NULL
        if to.required:
            self._refuse(~given, texts, to, path)
        if to.branches:
            return self._union(arrays.keep(texts, given), to, path, origin)
        if not to.members:
            return arrays.keep(texts, given) if to.is_open else self._scalars(texts, types, to, path, origin)
        expected = JsonType.LIST if to.name == "array" else JsonType.MAP
        self._refuse(given & (types != expected), texts, to, path)
        members = documents.split(arrays.select(texts, given), expected)
        inside = {} if origin is None else children(origin)
        with _reject_containers(np.flatnonzero(given), len(texts)):
            build = self._record if to.name == "record" else self._container
            return arrays.spread(build(members, to, path, inside), given)

    def _scalars(
        self, texts: pa.Array, types: arrays.Bytes, to: NamedType, path: Path, origin: pa.DataType | None
    ) -> pa.Array:
        if self._counts_marks(to):
            self._count_marks(canonical.content(texts.filter(types == JsonType.STRING)), path)
        values = self.reader.read_json(texts, to, self._format(path, origin))
        self._refuse((types > JsonType.NULL) & ~arrays.present(values), texts, to, path, origin)
        return values

    def _record(self, members: Members, to: NamedType, path: Path, inside: dict[Segment, pa.DataType]) -> pa.Array:
        if not self.drop_unlisted:
            _refuse_unlisted(members, to, path)
        fields = {}
        for name, member in to.members.items():
            texts = members.child(str(name))
            values = self._texts(texts, member, (*path, name), inside.get(name, inside.get(Wildcard.KEY)))
            # What is left as it is stays absent, too.
            fields[str(name)] = (
                texts if member.name == "any" else _render_members(values, member) if to.is_open else values
            )
        if to.is_open:
            return documents.objects(fields, members.containers)
        return pa.StructArray.from_arrays(list(fields.values()), type=to.arrow)

    def _container(self, members: Members, to: NamedType, path: Path, inside: dict[Segment, pa.DataType]) -> pa.Array:
        ((segment, member),) = to.members.items()
        with _reject_containers(members.parents, members.containers):
            items = self._texts(members.values, member, (*path, segment), inside.get(segment))
            if to.is_open:
                return members.with_values(_render_members(items, member)).join()
            if members.keys is None:
                return pa.ListArray.from_arrays(members.offsets, items, to.arrow)
            keys = canonical.content(members.keys)
            self._refuse(~arrays.present(keys), members.keys, NamedType("string", pa.string()), path)
            return pa.MapArray.from_arrays(members.offsets, keys, items, to.arrow)

    def _union(self, texts: pa.Array, to: NamedType, path: Path, origin: pa.DataType | None) -> pa.Array:
        """Give each value the first type that it fits. As in inference, 1 and "no" do not count as booleans."""
        found = pa.nulls(len(texts), pa.string())
        for branch in to.branches:
            booleans = {at: TRUE_OR_FALSE for at, leaf in leaves(branch, path) if leaf.name == "boolean"}
            caster = replace(self, formats={**booleans, **self.formats})
            rest = arrays.present(texts) & ~arrays.present(found)
            while rest.any():
                try:
                    found = arrays.put(
                        found, rest, _render_members(caster._texts(texts.filter(rest), branch, path, origin), branch)
                    )
                    break
                except BadValues as error:
                    rest[rest] = ~error.rows
        self._refuse(arrays.present(texts) & ~arrays.present(found), texts, to, path)
        return found

    def _format(self, path: Path, origin: pa.DataType | None) -> Format:
        """Return the format for a path. A value that is already a time or bytes needs none."""
        typed = origin is not None and (iso.time_kind(origin) or is_binary(origin))
        return () if typed else self.formats.get(path, ())

    def _refuse(
        self, rows: Flags, texts: pa.Array, to: NamedType, path: Path, origin: pa.DataType | None = None
    ) -> None:
        if rows.any():
            cause = partial(explain, to, self._format(path, origin), self.reader.decimal_mark)
            raise BadValues(rows, path, texts.filter(rows).fill_null("null"), cause)


def _parse_nested(strings: pa.Array, to: NamedType) -> pa.Array:
    """Parse cells that hold JSON or, for an array, the text that PostgreSQL prints for one."""
    if to.name != "array":
        return canonical.read_json(strings)
    return parse_containers(strings) if to.is_open else parse_lists(strings)


def _render_members(values: pa.Array, to: NamedType) -> pa.Array:
    """Render cast values as members of a document."""
    return (values if to.is_open else render(values)).fill_null("null")


def _refuse_unlisted(members: Members, to: NamedType, path: Path) -> None:
    keys: pa.Array = members.keys
    listed = pc.is_in(keys, pa.array([reference.string(str(name)) for name in to.members]))
    unlisted = ~arrays.to_flags(listed) & (json_types(members.values) != JsonType.NULL)
    if unlisted.any():
        cause = "is a field that the record's type does not list. Add it, or drop it with 'others: drop' on a cast."
        with _reject_containers(members.parents, members.containers):
            raise BadValues(unlisted, path, keys.filter(unlisted), lambda _: cause)


@contextmanager
def _reject_containers(owners: Indices, count: int) -> Iterator[None]:
    """Turn the rejection of members into that of their containers, each for its first bad member."""
    try:
        yield
    except BadValues as error:
        refused, first = np.unique(owners[error.rows], return_index=True)
        rows = np.zeros(count, np.bool_)
        rows[refused] = True
        raise BadValues(rows, error.path, error.values.take(first), error.explain) from None
