"""Infer the types of CSV columns from all their rows. Only standard notations count, so that codes stay text."""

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
_PATTERNS = {
    "boolean": "(?i:true|false)",
    **dict.fromkeys(("int", "long"), "0|-?[1-9][0-9]*"),
    **dict.fromkeys(("float", "double", "decimal"), JSON_NUMBER),
    "date": DATE,
    "time": _CLOCK,
    "timestamp": f"{DATE}[T ]{_CLOCK}{OFFSET}",
    "local_timestamp": f"{DATE}[T ]{_CLOCK}",
    "uuid": UUID,
}
_SAMPLE_ROWS = 32


def infer_types(names: Sequence[str], candidates: Sequence[str], zone: str, context: Context) -> dict[str, NamedType]:
    """Choose for each column the first candidate that holds all its values. This takes a pass over the rows."""
    types = [parse_type(candidate) for candidate in candidates]
    if other := next((to for to in types if to.name not in _PATTERNS), None):
        raise JobError(f"The type {other} cannot be inferred. {suggest(other.name, _PATTERNS)}")
    fitting: dict[str, set[int]] = {}
    for found in context.scan(partial(_find_fitting_types, names, types, zone)):
        for name, indices in found.items():
            fitting[name] = fitting.get(name, indices) & indices
    return {name: types[min(fitting[name])] if fitting.get(name) else parse_type("string") for name in names}


def _find_fitting_types(
    names: Sequence[str], types: Sequence[NamedType], zone: str, _: Schema, batch: pa.RecordBatch
) -> dict[str, set[int]]:
    """Find the candidates that each column of a batch fits. A column without values is left out."""

    def fits(cells: pa.Array, to: NamedType) -> bool:
        return (
            bool(arrays.matching(cells, _PATTERNS[to.name]).all())
            and not parse_scalars(cells, to.arrow, zone).null_count
        )

    found = {}
    for name in names:
        if len(cells := batch.column(name).drop_null()):
            found[name] = {
                index for index, to in enumerate(types) if fits(cells[:_SAMPLE_ROWS], to) and fits(cells, to)
            }
    return found
