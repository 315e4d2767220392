"""The columns of a table or query: how to select each, and how to make an Arrow array of what arrives."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate
from operator import mul

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.errors import TransientError
from airflow_provider_megadiff.stores.sql.conditions import Family, SqlColumn
from airflow_provider_megadiff.stores.sql.names import quoted
from airflow_provider_megadiff.stores.sql.postgres.encoding import Encoding
from airflow_provider_megadiff.stores.sql.postgres.scalars import ANY_NUMBER, AS_JSON, Scalar, scalar_of
from airflow_provider_megadiff.stores.sql.postgres.server import Planner
from airflow_provider_megadiff.stores.sql.postgres_session import find_print_settings, print_with_settings
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.json.documents import Members, nulls_as_absent
from airflow_provider_megadiff.values.json.from_arrow import render
from airflow_provider_megadiff.values.schema import UNBOUNDED_DECIMAL, Column, ColumnKind
from airflow_provider_megadiff.values.tables import check_names

_MAX_DIMENSIONS = 6
_TYPE = """SELECT CASE typnamespace WHEN 'pg_catalog'::regnamespace THEN typname::text END, typbasetype, typtypmod,
    CASE typoutput WHEN 'array_out'::regproc THEN typelem END, scale(0::money::numeric)
    FROM pg_catalog.pg_type WHERE oid = $1::oid"""
_INNER_TYPES = """WITH RECURSIVE inside (oid) AS (
        SELECT $1::oid UNION SELECT part FROM inside JOIN pg_catalog.pg_type whole USING (oid), LATERAL (
            SELECT typbasetype UNION SELECT typelem
            UNION SELECT atttypid FROM pg_catalog.pg_attribute WHERE attrelid = typrelid AND attnum > 0
            UNION SELECT rngsubtype FROM pg_catalog.pg_range ranges
                WHERE whole.oid IN (rngtypid, (to_json(ranges) ->> 'rngmultitypid')::oid)) parts (part))
    SELECT typname::text FROM pg_catalog.pg_type JOIN inside USING (oid)
    WHERE typnamespace = 'pg_catalog'::regnamespace"""
"""The built-in types in a type, at any depth. Multiranges are found through JSON, since older servers lack them."""


@dataclass(frozen=True)
class PostgresColumn:
    name: str
    alias: str
    """Its name in statements."""
    encoding: Encoding
    scalar: Scalar
    is_array: bool
    print_settings: frozenset[str]
    """The settings on which its text would depend."""
    nests: bool = False
    """Some array in the column has several dimensions, so that no one list type fits them all."""

    @property
    def operand(self) -> SqlColumn:
        if self.scalar.type is None or self.nests:
            number = pa.list_(UNBOUNDED_DECIMAL) if self.is_array else UNBOUNDED_DECIMAL
            column = Column.document(self.name, number if self.scalar == ANY_NUMBER else None)
        else:
            column = Column(self.name, pa.list_(self.scalar.type) if self.is_array else self.scalar.type)
        notation = self.scalar.notation
        if self.is_array and column.kind is ColumnKind.DOCUMENT:
            notation = replace(notation, json=False, array_of=self.scalar.type or pa.json_())
        column = replace(column, notation=notation)
        family = None if self.is_array else self.scalar.family
        return SqlColumn(column, self._sql + ("::text" if family is Family.STRING else ""), family)

    @property
    def _sql(self) -> str:
        return f"source.{quoted(self.alias)}"

    @property
    def _select(self) -> str:
        if not self.scalar.is_text:
            return self.scalar.select
        return self.encoding.convert(print_with_settings(self.scalar.select, self.print_settings))

    def selected(self) -> list[str]:
        """An array is sent as its elements in a row, and its dimensions."""
        if not self.is_array:
            return [self._select.format(self._sql)]
        return [
            f"ARRAY(SELECT {self._select.format('element')} FROM (SELECT unnest({self._sql}) element) elements)",
            f"CASE WHEN {self._sql} IS NOT NULL THEN coalesce(array_dims({self._sql}), '') END",
        ]

    def doubts(self) -> list[str]:
        """Tests for the two things that a declared type allows and its Arrow type does not: NaN, and nesting."""
        is_decimal = self.scalar.family is Family.DECIMAL and self.scalar.type is not None
        nan = f"'NaN' = {'ANY' if self.is_array else ''}({self._sql})"
        return [nan if is_decimal else "", f"array_ndims({self._sql}) > 1" if self.is_array else ""]

    def widened(self, has_nan: bool, nests: bool) -> "PostgresColumn":
        return replace(self, scalar=ANY_NUMBER if has_nan else self.scalar, nests=nests)

    def decoded(self, sent: Iterator[pa.Array]) -> pa.Array:
        """Takes as many arrays as `selected` asked for."""
        if not self.is_array:
            values = self._scalars(next(sent))
            return nulls_as_absent(values) if self.scalar.type is None else values
        lists, dimensions = next(sent), next(sent)
        elements = self._scalars(lists.flatten())
        offsets = arrays.offsets_of(lists.value_lengths().to_numpy())
        if self.scalar.type is None or self.nests:
            texts = (elements if self.scalar.type is None else render(elements)).fill_null("null")
            parents = np.repeat(np.arange(len(lists)), np.diff(offsets))
            return arrays.keep(_nested(Members(len(lists), parents, texts), dimensions), arrays.present(dimensions))
        if pc.any(pc.match_substring(dimensions, "][")).as_py():
            raise _changed()
        return pa.ListArray.from_arrays(offsets, elements, mask=dimensions.is_null())

    def _scalars(self, sent: pa.Array) -> pa.Array:
        try:
            return self.scalar.decoded(sent)
        except pa.ArrowInvalid:  # a NaN that was not there when the read was planned
            raise _changed() from None


def _changed() -> TransientError:
    return TransientError("it changed in a way that needs another type while it was read. Run the job again")


def _strides(dimensions: str) -> list[int]:
    """How many elements each level of inner lists holds, from bounds such as [1:2][0:3]. Zero for a level it lacks."""
    sizes = [int(high) - int(low) + 1 for low, high in re.findall(r"(-?\d+):(-?\d+)", dimensions)]
    return [*accumulate(reversed(sizes[1:]), mul), *[0] * _MAX_DIMENSIONS][:_MAX_DIMENSIONS]


def _nested(elements: Members, dimensions: pa.Array) -> pa.Array:
    shapes = arrays.each(dimensions.fill_null(""), _strides, pa.list_(pa.int32()))
    strides = shapes.flatten().to_numpy().reshape(-1, _MAX_DIMENSIONS)
    opened, closed = np.zeros((2, len(elements.parents)), np.int64)
    positions = elements.positions
    for level in filter(np.any, strides.T):
        stride = level.take(elements.parents)
        place = positions % np.maximum(stride, 1)
        opened += (stride > 0) & (place == 0)
        closed += place == stride - 1
    texts = arrays.concat(pc.binary_repeat("[", opened), elements.values, pc.binary_repeat("]", closed))
    return elements.with_values(texts).join()


def describe(planner: Planner, relation: str, label: str) -> list[PostgresColumn]:
    """The columns as they are declared."""
    result = planner.execute(f"SELECT * FROM {relation} source LIMIT 0").pgresult
    assert result is not None
    names = [planner.decode_name(result.fname(index) or b"") for index in range(result.nfields)]
    check_names(names, label)
    types = [(result.ftype(index), result.fmod(index)) for index in range(result.nfields)]
    ways = {declared: _way(planner, *declared) for declared in set(types)}
    settings = {kind: _find_settings(planner, kind[0], scalar) for kind, (scalar, _) in ways.items()}
    # Statements are sent in UTF-8, so they cannot spell a name that is stored in another encoding.
    aliases = [f"column_{index}" for index in range(len(names))] if planner.encoding.stored_as else names
    return [
        PostgresColumn(name, alias, planner.encoding, *ways[declared], settings[declared])
        for name, alias, declared in zip(names, aliases, types, strict=True)
    ]


def _find_settings(planner: Planner, oid: int, scalar: Scalar) -> frozenset[str]:
    if not scalar.is_text or scalar.family is Family.STRING:
        return frozenset()
    return find_print_settings(name for (name,) in planner.execute(_INNER_TYPES, str(oid)))


def _way(planner: Planner, oid: int, modifier: int) -> tuple[Scalar, bool]:
    """The scalar type under any domains, and whether the values are arrays of it."""
    [(name, base, base_modifier, element, money_scale)] = planner.execute(_TYPE, str(oid))
    if base:
        return _way(planner, base, base_modifier)
    if element:
        scalar, is_array = _way(planner, element, modifier)
        return AS_JSON if is_array else scalar, True
    return scalar_of(name, modifier, money_scale), False
