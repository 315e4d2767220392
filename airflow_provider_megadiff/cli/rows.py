"""Printing the all-strings table."""

import sys

import pyarrow as pa
from rich.cells import cell_len, set_cell_size

from airflow_provider_megadiff.hooks import resolve
from airflow_provider_megadiff.jobs.show import all_strings, stream_strings
from airflow_provider_megadiff.report.visible import show_invisible
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.json import documents

_DEFAULT_ROWS = 20
_ALIGNED_WIDTH = 60
"""A longer cell pushes the rest of its own row aside. None is ever cut."""


def print_lines(source: str, fields: list[str] | None, limit: int | None, reveal: bool) -> None:
    def write(batch: pa.RecordBatch) -> None:
        texts = {name: batch[name].fill_null("null") for name in batch.schema.names}
        sys.stdout.buffer.write(
            arrays.text_bytes(arrays.concat(documents.objects(texts, batch.num_rows), "\n"))[0].data
        )

    stream_strings(source, write, fields=fields, limit=limit, reveal=reveal, resolve=resolve)


def print_table(source: str, fields: list[str] | None, limit: int | None, reveal: bool) -> None:
    shown = _DEFAULT_ROWS if limit is None else limit
    table = all_strings(source, fields=fields, limit=shown + 1, reveal=reveal, resolve=resolve)
    columns = [
        [show_invisible(text) for text in (name, *table[name][:shown].fill_null("NULL").to_pylist())]
        for name in table.column_names
    ]
    widths = [min(_ALIGNED_WIDTH, max(map(cell_len, column))) for column in columns]
    rows = list(zip(*columns, strict=True))
    for row in [*rows[:1], tuple("-" * width for width in widths), *rows[1:]]:
        cells = (set_cell_size(cell, max(width, cell_len(cell))) for cell, width in zip(row, widths, strict=True))
        print("  ".join(cells).rstrip())
    if table.num_rows > shown:
        print("There are more rows. Use --limit or --jsonl.", file=sys.stderr)
