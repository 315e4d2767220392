"""Stream a DuckDB relation as Arrow, exactly.

DuckDB's own export overflows a HUGEINT and a long INTERVAL, drops the offset of a TIMETZ, and gives UUIDs and JSON as
plain strings. So such values are cast in the query, and get their Arrow type afterwards.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import duckdb
import pyarrow as pa
from duckdb.sqltypes import DuckDBPyType

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.runtime.batches import Batches
from airflow_provider_megadiff.values.nested import child_arrays, empty_batch, with_children
from airflow_provider_megadiff.values.tables import check_names

_ROWS_PER_FETCH = 32_768


class _Carrier(NamedTuple):
    sql_type: str
    """The type that a value leaves DuckDB in."""
    arrow_type: pa.DataType


_CARRIERS = {
    "HUGEINT": _Carrier("VARCHAR", pa.decimal256(39, 0)),
    "UHUGEINT": _Carrier("VARCHAR", pa.decimal256(39, 0)),
    "BIGNUM": _Carrier("VARCHAR", pa.json_()),
    "UUID": _Carrier("BLOB", pa.uuid()),
    "JSON": _Carrier("VARCHAR", pa.json_()),
    "TIME WITH TIME ZONE": _Carrier("VARCHAR", pa.string()),
    "BIT": _Carrier("VARCHAR", pa.string()),
}
LONG_INTERVAL = "an INTERVAL has a million hours or more, which Arrow cannot always hold"


def read_relation(relation: duckdb.DuckDBPyRelation, label: str, choose: Callable[[pa.Schema], list[str]]) -> Batches:
    """Run a relation from its start.

    The first batch is empty, and gives the whole schema. The others have the columns that `choose` names in it.
    """
    check_names(relation.columns, label)
    types = dict(zip(relation.columns, relation.types, strict=True))
    selected = {name: _select_column(name, sql_type, label) for name, sql_type in types.items()}

    def restore(batch: pa.RecordBatch, names: list[str]) -> pa.RecordBatch:
        return pa.record_batch(
            [_restore(array, types[name]) for array, name in zip(batch.columns, names, strict=True)], names
        )

    whole = relation.project(", ".join(selected.values())).limit(0).to_arrow_table().schema
    first = restore(empty_batch(whole), list(types))
    yield first
    names = choose(first.schema)
    for batch in relation.project(", ".join(selected[name] for name in names)).to_arrow_reader(_ROWS_PER_FETCH):
        yield restore(batch, names)


def _list_children(sql_type: DuckDBPyType) -> dict[str, Any]:
    if sql_type.id not in ("list", "array", "map", "struct", "union"):
        return {}
    return {name: child for name, child in sql_type.children if isinstance(child, DuckDBPyType)}


def _list_leaves(sql_type: DuckDBPyType, *, inside_union: bool = False) -> set[tuple[str, bool]]:
    """Return the name of each scalar type in a type, and whether it lies in a union."""
    inside_union = inside_union or sql_type.id == "union"
    children = _list_children(sql_type).values()
    leaves = {leaf for child in children for leaf in _list_leaves(child, inside_union=inside_union)}
    return leaves or {(str(sql_type), inside_union)}


def _needs_carrier(sql_type: DuckDBPyType) -> bool:
    return any(name in _CARRIERS for name, _ in _list_leaves(sql_type))


def _select_column(name: str, sql_type: DuckDBPyType, label: str) -> str:
    leaves = _list_leaves(sql_type)
    has_union = any(inside_union for _, inside_union in leaves)
    if any(leaf == "VARIANT" for leaf, _ in leaves) or (has_union and _needs_carrier(sql_type)):
        raise JobError(f"The {label} has the column {name!r} of type {sql_type}, which cannot be read. Cast it.")
    column = _quote(name)
    value = f"CAST({column} AS {_spell_carrier(sql_type)})" if _needs_carrier(sql_type) else column
    if any(leaf == "INTERVAL" for leaf, _ in leaves):
        is_long = rf"regexp_matches(CAST({column} AS VARCHAR), '\d{{7}}:\d\d:')"
        value = f"CASE WHEN {is_long} THEN error('{LONG_INTERVAL}') ELSE {value} END"
    return f"{value} AS {column}"


def _spell_carrier(sql_type: DuckDBPyType) -> str:
    children = {name: _spell_carrier(child) for name, child in _list_children(sql_type).items()}
    if sql_type.id == "struct":
        return f"STRUCT({', '.join(f'{_quote(name)} {child}' for name, child in children.items())})"
    if sql_type.id == "map":
        return f"MAP({', '.join(children.values())})"
    if children:
        return f"{children['child']}[]"
    return _CARRIERS[str(sql_type)].sql_type if str(sql_type) in _CARRIERS else str(sql_type)


def _restore(array: pa.Array, sql_type: DuckDBPyType) -> pa.Array:
    if not _needs_carrier(sql_type):
        return array
    if children := _list_children(sql_type):
        return with_children(array, list(map(_restore, child_arrays(array), children.values())))
    return array.cast(_CARRIERS[str(sql_type)].arrow_type)


def _quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
