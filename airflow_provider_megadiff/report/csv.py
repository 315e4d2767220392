"""Export result tables as CSV, with exact values that a spreadsheet does not run as formulas."""

from collections.abc import Iterable
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.json import canonical
from airflow_provider_megadiff.values.json.from_arrow import render
from airflow_provider_megadiff.values.parse import JSON_NUMBER

# A leading apostrophe is escaped too, so that removing one always restores the value.
_FORMULA = r"^(?:['\t\r\n]|[\s\p{Z}]*[-=+@\x{FF0D}\x{FF1D}\x{FF0B}\x{FF20}])"


def write_csv(
    schema: pa.Schema, batches: Iterable[pa.RecordBatch], file: IO[bytes], separator: str, escape_formulas: bool
) -> None:
    """Write batches as CSV with a header. With `escape_formulas`, a cell that looks like a formula gets a `'`."""
    from pyarrow import csv

    def to_cells(array: pa.Array) -> pa.Array:
        texts = array if array.type == pa.string() else canonical.content(render(array))
        return _escape_formulas(texts) if escape_formulas else texts

    header = pa.schema([(name, pa.string()) for name in to_cells(pa.array(schema.names)).to_pylist()])
    with csv.CSVWriter(file, header, write_options=csv.WriteOptions(delimiter=separator)) as writer:
        for batch in batches:
            writer.write(pa.record_batch(list(map(to_cells, batch.columns)), header))


def _escape_formulas(cells: pa.Array) -> pa.Array:
    formulas = arrays.to_flags(pc.match_substring_regex(cells, _FORMULA)) & ~arrays.matching(cells, JSON_NUMBER)
    return arrays.update(cells, formulas, lambda found: arrays.concat("'", found))
