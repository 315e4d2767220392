"""Write columns of canonical text as JSON Lines, in which every row has every column."""

from collections.abc import Iterator, Mapping
from itertools import islice

import numpy as np
import pyarrow as pa

from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.json import reference
from airflow_provider_megadiff.values.sparse import Cells, is_worth_packing


def format_lines(columns: Mapping[str, pa.Array], rows: int) -> Iterator[bytes | memoryview]:
    """Yield the bytes of one object a line, with the columns in this order."""
    keys = [f"{',' if index else ''}{reference.string(name)}:" for index, name in enumerate(columns)]
    values = sum(rows - texts.null_count for texts in columns.values())
    if is_worth_packing(values, rows, len(columns)):
        yield from _format_sparse_lines(keys, Cells.of_columns(dict(enumerate(columns.values()))).sort(), rows)
        return
    pieces = [pa.repeat("{", rows)]
    for key, texts in zip(keys, columns.values(), strict=True):
        pieces += [key, texts.fill_null("null")]
    yield arrays.text_bytes(arrays.concat(*pieces, "}\n"))[0].data


def _format_sparse_lines(keys: list[str], cells: Cells, rows: int) -> Iterator[bytes]:
    """Put each row's few values into a line of nulls. The lines are long, so they are made one at a time."""
    members = [f"{key}null".encode() for key in keys]
    line = b"{%b}\n" % b"".join(members)
    ends = (1 + np.cumsum(list(map(len, members)))).take(cells.columns)
    found = zip(ends.tolist(), cells.values.view(pa.binary()).to_pylist(), strict=True)
    for count in np.bincount(cells.rows, minlength=rows).tolist():
        pieces, start = [], 0
        for end, value in islice(found, count):
            pieces += [line[start : end - len(b"null")], value]
            start = end
        yield b"".join([*pieces, line[start:]])
