"""Plan an expression for a schema, and evaluate it on chunks. A row on which it fails is rejected."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import duckdb
import numpy as np
import pyarrow as pa

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.pipeline.base import BadValues, Chunk, Context, StepError
from airflow_provider_megadiff.pipeline.channels import unit_column
from airflow_provider_megadiff.pipeline.expressions.database import connect
from airflow_provider_megadiff.pipeline.expressions.inputs import Input, plan_inputs, resolve_field
from airflow_provider_megadiff.pipeline.expressions.syntax import (
    Node,
    bind_fields,
    depth_error,
    format_expression,
    parse_expression,
    refuse_arrows,
    walk_nodes,
)
from airflow_provider_megadiff.pipeline.expressions.variables import fill_in_variables
from airflow_provider_megadiff.redaction import mark_quotes
from airflow_provider_megadiff.spec.job_files import VARIABLE
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Flags
from airflow_provider_megadiff.values.bad_rows import BadRows
from airflow_provider_megadiff.values.fields import FieldRef
from airflow_provider_megadiff.values.json import canonical, documents
from airflow_provider_megadiff.values.json.from_arrow import render
from airflow_provider_megadiff.values.nested import to_plain
from airflow_provider_megadiff.values.parse import parse_scalars
from airflow_provider_megadiff.values.schema import Column, ColumnKind, Schema
from airflow_provider_megadiff.values.time import iso
from airflow_provider_megadiff.values.types import plain_type, walk

_ROW = "#"
"""A column that gives the number of rows to an expression that reads no field. No field's name is printed so."""
_NUMBER = re.compile(r"[-(\s]*[0-9.].*")
_WIDE_INTEGERS = ("HUGEINT", "UHUGEINT")
_UNSUPPORTED = re.compile(r"\b(U?HUGEINT|BIT|BIGNUM|UNION|VARIANT|GEOMETRY|TIME WITH TIME ZONE)\b")
_FAILS = (
    "makes the expression fail, as when a cast does not fit or a number overflows. "
    "Fix the row, or guard the expression with CASE, try_cast() or try()."
)


@dataclass(frozen=True)
class SqlExpression:
    """An expression that is ready to run. Picklable.

    Attributes:
        label: The field that rejections name.
        sql: The checked expression. It may hold the values of variables.
        inputs: The fields that it reads, by their names in `sql`.
        units: The metadata columns that it reads, by their names in `sql`.
        type: The type of its result.
        copied: The field that is the whole expression, if it does nothing else.
    """

    label: str
    sql: str = field(repr=False)
    inputs: Mapping[str, Input]
    units: Mapping[str, str]
    type: pa.DataType
    copied: FieldRef | None

    def evaluate(self, chunk: Chunk) -> pa.Array:
        """Return the expression's value in each row.

        Raises:
            BadRows: It fails on some rows. They are all found at once, however many there are.
        """
        columns = {name: own.convert(own.read(chunk.batch)) for name, own in self.inputs.items()}
        columns |= {name: canonical.content(chunk.metadata[unit]) for name, unit in self.units.items()}
        for name, own in self.inputs.items():
            _refuse_rounded_times(columns[name], own.field.name)
        try:
            values = _select(self.sql, columns, len(chunk))
        except duckdb.Error as error:
            raise self._find_failures(columns, len(chunk), error) from None
        if (infinite := _find_infinite_times(values)) is not None:
            raise BadRows(infinite, self.label, "the expression gives an infinite time, which no column can hold.")
        return parse_scalars(values, self.type) if isinstance(self.type, pa.UuidType) else to_plain(values)

    def _find_failures(self, columns: Mapping[str, pa.Array], rows: int, error: duckdb.Error) -> Exception:
        """Run again under TRY, which gives null for a failure. The record keeps that apart from a result of null."""
        try:
            failed = arrays.to_flags(_select(f"TRY(struct_pack(result := {self.sql})) IS NULL", columns, rows))
        except duckdb.Error:
            failed = None
        if failed is None or not failed.any():
            return StepError(f"DuckDB raised {type(error).__name__}.", _describe_error(error))
        texts = {name: render(values.filter(failed)).fill_null("null") for name, values in columns.items()}
        quoted = next(iter(texts.values())) if len(texts) == 1 else documents.objects(texts, int(failed.sum()))
        return BadValues(failed, (self.label,), quoted, lambda _: _FAILS)


def plan_expression(
    text: str, parameters: Mapping[str, str], schema: Schema, context: Context, *, label: str, optional: bool
) -> SqlExpression:
    """Check an expression, and find the types of its inputs and of its result.

    Args:
        text: The expression as the user wrote it.
        parameters: The values of `${name}` in it.
        schema: The rows that it will see.
        context: Gives the variables, and a look at the rows.
        label: The field that rejections name.
        optional: Whether a field that no row has is null, and not an error.

    Raises:
        JobError: The expression is not valid, looks beyond one row, or does not fit the types of its fields.
    """
    try:
        return _plan_expression(fill_in_variables(text, parameters, context), schema, context, label, optional=optional)
    except RecursionError:
        raise depth_error() from None


def _plan_expression(text: str, schema: Schema, context: Context, label: str, *, optional: bool) -> SqlExpression:
    names = _Names(schema, context)
    parsed = parse_expression(text)
    refuse_arrows(text)
    tree = bind_fields(parsed, names.bind)
    planned = plan_inputs(list(names.fields.values()), schema, context, optional=optional)
    inputs = dict(zip(names.fields, planned, strict=True))
    inputs |= _type_empty_containers(tree, inputs)
    _refuse_text_against_number(tree, inputs)
    types = {name: own.sql_type for name, own in inputs.items()} | dict.fromkeys(names.units, pa.string())
    try:
        sql, result_type = _plan_result(format_expression(tree), types)
    except duckdb.Error as error:
        raise _explain_binding(error, inputs) from None
    is_copy = tree["class"] == "COLUMN_REF" and len(tree["column_names"]) == 1 and planned
    return SqlExpression(label, sql, inputs, names.units, result_type, planned[0].field if is_copy else None)


@dataclass
class _Names:
    """Names the fields of an expression for DuckDB, which ignores letter case and knows nothing of documents."""

    schema: Schema
    context: Context
    fields: dict[str, FieldRef] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)

    def bind(self, names: Sequence[str]) -> Sequence[str]:
        variable = VARIABLE.fullmatch(names[0])
        if variable and unit_column(variable[1]) in self.context.metadata_columns:
            self.units[names[0]] = unit_column(variable[1])
            return names
        found = resolve_field(names, self.schema)
        name = next((name for name, own in self.fields.items() if own.path == found.path), None)
        if name is None:
            name = found.name
            while name.casefold() in (_ROW, *map(str.casefold, self.fields)):
                name += " "
            self.fields[name] = found
        return [name, *names[len(found.path) :]]


def _select(sql: str, columns: Mapping[str, pa.Array], rows: int) -> pa.Array:
    with connect() as connection:
        return _project(connection, sql, columns, rows).to_arrow_table().column(0).combine_chunks()


def _project(
    connection: duckdb.DuckDBPyConnection, sql: str, columns: Mapping[str, pa.Array], rows: int
) -> duckdb.DuckDBPyRelation:
    table = pa.table({**columns, _ROW: pa.repeat(True, rows)})
    return connection.from_arrow(table).project(f'{sql} AS "{_ROW}result"')


def _plan_result(sql: str, types: Mapping[str, pa.DataType]) -> tuple[str, pa.DataType]:
    """Return the SQL to run and the type of its result, which Arrow must be able to hold exactly."""
    empty = {name: pa.nulls(0, data_type) for name, data_type in types.items()}
    with connect() as connection:
        sql_type = str(_project(connection, sql, empty, 0).types[0])
    if sql_type in _WIDE_INTEGERS:
        sql = f"CAST({sql} AS DECIMAL(38, 0))"
    elif _UNSUPPORTED.search(sql_type):
        raise JobError(f"The expression gives a {sql_type}, which no column can hold. Cast it to another type.")
    return sql, pa.uuid() if sql_type == "UUID" else plain_type(_select(sql, empty, 0).type)


def _type_empty_containers(tree: Node, inputs: Mapping[str, Input]) -> dict[str, Input]:
    """Take a field that is null in every row for a list or a map, if the expression reads it as in `items[1].sku`."""
    typed = {}
    for node in walk_nodes(tree):
        if node["type"] == "ARRAY_EXTRACT":
            container, index = node["children"]
            name = container.get("column_names", [None])[0]
            if name in inputs and inputs[name].type == pa.null():
                is_map = format_expression(index).startswith("'")
                typed[name] = replace(
                    inputs[name], type=pa.map_(pa.string(), pa.null()) if is_map else pa.list_(pa.null())
                )
    return typed


def _refuse_text_against_number(tree: Node, inputs: Mapping[str, Input]) -> None:
    """Refuse `cell = 1`. DuckDB would round the text to the number's type, and so find '1.4' equal to it."""
    texts = {name: own for name, own in inputs.items() if own.sql_type == pa.string()}
    for first, *others in _list_comparisons(tree):
        for one, other in [pair for each in others for pair in ((first, each), (each, first))]:
            own = texts.get(one["column_names"][0]) if one["class"] == "COLUMN_REF" else None
            if own and other["class"] == "CONSTANT" and _NUMBER.fullmatch(format_expression(other)):
                raise JobError(
                    f"The expression compares text with a number. {_explain_text(own)} "
                    "Cast it, as in amount::decimal(12,2) > 0, or put the number in single quotes."
                )


def _list_comparisons(tree: Node) -> Iterator[list[Node]]:
    for node in walk_nodes(tree):
        if node["class"] == "COMPARISON":
            yield [node["left"], node["right"]]
        elif node["type"] in ("COMPARE_IN", "COMPARE_NOT_IN"):
            yield node["children"]


def _explain_text(own: Input) -> str:
    if own.is_mixed:
        return f"{own.field.name!r} is seen as text, since no one type holds all its values."
    return f"{own.field.name!r} is text{' until it is cast' if _is_cell(own.field.column) else ''}."


def _is_cell(column: Column) -> bool:
    return column.kind is ColumnKind.UNTYPED


def _explain_binding(error: duckdb.Error, inputs: Mapping[str, Input]) -> JobError:
    detail = _describe_error(error)
    notes = [_explain_text(own) for own in inputs.values() if own.is_mixed or _is_cell(own.field.column)]
    explained = JobError(" ".join([f"The expression does not fit its fields: {detail}", *notes]))
    # The type of a document names its keys, which are data.
    names_keys = any(own.field.column.kind is ColumnKind.DOCUMENT and own.type.num_fields for own in inputs.values())
    return mark_quotes(explained, detail) if names_keys else explained


def _describe_error(error: duckdb.Error) -> str:
    return re.sub(r"^\w[\w ]* Error: ", "", str(error).splitlines()[0]).rstrip(". ") + "."


def _refuse_rounded_times(values: pa.Array, name: str) -> None:
    """Reject the rows whose nanoseconds DuckDB would drop. Some of its types hold only microseconds."""
    types = [inner for _, inner in walk(values.type)]
    if any(getattr(inner, "unit", None) == "ns" or pa.types.is_interval(inner) for inner in types):
        returned = _select("value", {"value": values}, len(values))
        if returned.type != values.type or not returned.equals(values):
            rounded = ~arrays.same(render(returned), render(values))
            if rounded.any():
                cause = "an expression would lose its nanoseconds. Cast it first, with 'truncate_times: true'."
                raise BadRows(rounded, name, cause)


def _find_infinite_times(values: pa.Array) -> Flags | None:
    """Find DuckDB's infinite dates and timestamps, which Arrow would take for very distant ones."""
    if not (pa.types.is_date32(values.type) or pa.types.is_timestamp(values.type)):
        return None
    infinite = np.abs(iso.read_ticks(values)) == iso.infinity_of(values.type)
    return infinite if infinite.any() else None
