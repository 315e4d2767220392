"""The types of columns of cells, from all their rows. Only plain spellings count, so that no code is mistaken."""

from collections.abc import Sequence
from functools import partial

import pyarrow as pa

from airflow_provider_megadiff.errors import JobError, suggest
from airflow_provider_megadiff.pipeline.base import Context
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.parse import JSON_NUMBER, UUID, parse_scalars
from airflow_provider_megadiff.values.schema import Schema
from airflow_provider_megadiff.values.time.patterns import CLOCK, DATE, OFFSET
from airflow_provider_megadiff.values.type_names import NamedType, parse_type

_CLOCK = CLOCK + r"(?:\.[0-9]+)?"
_SPELLINGS = {
    "boolean": "(?i:true|false)",
    **dict.fromkeys(("int", "long"), "0|-?[1-9][0-9]*"),
    **dict.fromkeys(("float", "double", "decimal"), JSON_NUMBER),
    "date": DATE,
    "time": _CLOCK,
    "timestamp": f"{DATE}[T ]{_CLOCK}{OFFSET}",
    "local_timestamp": f"{DATE}[T ]{_CLOCK}",
    "uuid": UUID,
}
_GLANCE = 32


def infer_types(names: Sequence[str], candidates: Sequence[str], zone: str, context: Context) -> dict[str, NamedType]:
    """For each column, the first candidate that holds all its values. That takes a pass over the rows."""
    types = [parse_type(candidate) for candidate in candidates]
    if other := next((to for to in types if to.name not in _SPELLINGS), None):
        raise JobError(f"The type {other} cannot be inferred. {suggest(other.name, _SPELLINGS)}")
    fitting: dict[str, set[int]] = {}
    for found in context.scan(partial(_fitting, names, types, zone)):
        for name, indices in found.items():
            fitting[name] = fitting.get(name, indices) & indices
    return {name: types[min(fitting[name])] if fitting.get(name) else parse_type("string") for name in names}


def _fitting(
    names: Sequence[str], types: Sequence[NamedType], zone: str, _: Schema, batch: pa.RecordBatch
) -> dict[str, set[int]]:
    """The candidates that each column fits. One without values has no say."""

    def fits(cells: pa.Array, to: NamedType) -> bool:
        return (
            bool(arrays.matching(cells, _SPELLINGS[to.name]).all())
            and not parse_scalars(cells, to.arrow, zone).null_count
        )

    found = {}
    for name in names:
        if len(cells := batch.column(name).drop_null()):
            found[name] = {index for index, to in enumerate(types) if fits(cells[:_GLANCE], to) and fits(cells, to)}
    return found
