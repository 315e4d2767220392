"""Read polars frames as Arrow. polars is never imported here: whoever made the frame has it."""

import sys
from collections.abc import Callable, Mapping
from typing import Any

import pyarrow as pa

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.runtime.batches import Batches
from airflow_provider_megadiff.values.nested import empty_batch

_ROWS_PER_FETCH = 32_768


def check_types(schema: Mapping[str, Any], label: str) -> None:
    """Refuse a column of Python objects, for which polars would export their addresses in memory."""
    for name, data_type in schema.items():
        if data_type.is_object():
            raise DataError(f"The {label} has the column {name!r} of type Object. Convert it to a type of polars.")


def read_lazy_frame(frame: Any, label: str, choose: Callable[[pa.Schema], list[str]]) -> Batches:
    """Run a lazy frame on polars' streaming engine.

    The first batch is empty, and gives the whole schema. The others have the columns that `choose` names in it.
    """
    check_types(frame.collect_schema(), label)
    schema = frame.clear().collect().to_arrow().schema
    yield empty_batch(schema)
    chosen = list(map(schema.get_field_index, choose(schema)))  # polars would take some names for patterns
    narrowed = frame.select(sys.modules["polars"].nth(chosen)) if len(chosen) < len(schema) else frame
    for part in narrowed.collect_batches(chunk_size=_ROWS_PER_FETCH):
        yield from part.to_arrow().to_batches()
