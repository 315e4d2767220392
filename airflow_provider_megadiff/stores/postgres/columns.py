"""The columns of a table or query: how to select each, and how to make an Arrow array of what arrives."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate
from operator import mul

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.spec.errors import TransientError
from airflow_provider_megadiff.stores.postgres.scalars import ANY_NUMBER, AS_JSON, Scalar, scalar_of
from airflow_provider_megadiff.stores.postgres.server import Planner
from airflow_provider_megadiff.stores.sql.conditions import Family, Operand
from airflow_provider_megadiff.stores.sql.names import quoted
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.documents import Members, nulls_as_absent
from airflow_provider_megadiff.values.render import render
from airflow_provider_megadiff.values.schema import UNBOUNDED_DECIMAL, Column, Kind
from airflow_provider_megadiff.values.tables import check_names

_MAX_DIMENSIONS = 6
_TYPE = """SELECT CASE typnamespace WHEN 'pg_catalog'::regnamespace THEN typname::text END, typbasetype, typtypmod,
    CASE typoutput WHEN 'array_out'::regproc THEN typelem END, scale(0::money::numeric)
    FROM pg_catalog.pg_type WHERE oid = $1::oid"""


@dataclass(frozen=True)
class PostgresColumn:
    name: str
    scalar: Scalar
    is_array: bool = False
    nests: bool = False
    """Some array in the column has several dimensions, so that no one list type fits them all."""

    @property
    def operand(self) -> Operand:
        if self.scalar.type is None or self.nests:
            number = pa.list_(UNBOUNDED_DECIMAL) if self.is_array else UNBOUNDED_DECIMAL
            column = Column.document(self.name, number if self.scalar == ANY_NUMBER else None)
        else:
            column = Column(self.name, pa.list_(self.scalar.type) if self.is_array else self.scalar.type)
        notation = self.scalar.notation
        if self.is_array and column.kind is Kind.DOCUMENT:
            notation = replace(notation, json=False, array_of=self.scalar.type or pa.json_())
        column = replace(column, notation=notation)
        family = None if self.is_array else self.scalar.family
        return Operand(column, self._sql + ("::text" if family is Family.STRING else ""), family)

    @property
    def _sql(self) -> str:
        return f"source.{quoted(self.name)}"

    def selected(self) -> list[str]:
        """An array is sent as its elements in a row, and its dimensions."""
        if not self.is_array:
            return [self.scalar.select.format(self._sql)]
        return [
            f"ARRAY(SELECT {self.scalar.select.format('element')} FROM (SELECT unnest({self._sql}) element) elements)",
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
    names = [(result.fname(index) or b"").decode() for index in range(result.nfields)]
    check_names(names, label)
    types = [(result.ftype(index), result.fmod(index)) for index in range(result.nfields)]
    ways = {declared: _way(planner, *declared) for declared in set(types)}
    return [PostgresColumn(name, *ways[declared]) for name, declared in zip(names, types, strict=True)]


def _way(planner: Planner, oid: int, modifier: int) -> tuple[Scalar, bool]:
    """The scalar type under any domains, and whether the values are arrays of it."""
    [(name, base, base_modifier, element, money_scale)] = planner.execute(_TYPE, str(oid))
    if base:
        return _way(planner, base, base_modifier)
    if element:
        scalar, is_array = _way(planner, element, modifier)
        return AS_JSON if is_array else scalar, True
    return scalar_of(name, modifier, money_scale), False
