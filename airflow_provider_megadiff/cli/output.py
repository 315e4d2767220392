"""What the commands print, and their exit status. This loads before the command does, so it imports little."""

import json
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from airflow_provider_megadiff.errors import JobError, MegadiffError, ValidationFailedError
from airflow_provider_megadiff.plurals import format_count
from airflow_provider_megadiff.report.visible import show_invisible

if TYPE_CHECKING:
    import pyarrow as pa

    from airflow_provider_megadiff.jobs.ingest.run import IngestResult

DIFFERS, FAILED, STOPPED = 1, 2, 130
"""The exit statuses other than 0."""

_MAX_COLUMN_WIDTH = 60
"""A longer cell shifts the rest of its row. No cell is ever cut."""

_VERIFICATION = {
    "before_commit": "Verified: the rows were read back and compared before they were published",
    "after_write": "Verified after writing: this store cannot stage rows, so readers saw them first",
    None: "Not verified: set 'verify: true' on the sink to read the rows back and compare them",
}


@contextmanager
def handle_errors() -> Iterator[None]:
    """Turn any error into one message and an exit status.

    Python and typer would end some errors with status 1, which means that the data differs.
    """
    try:
        yield
    except KeyboardInterrupt:
        sys.exit(STOPPED)
    except Exception as error:
        with suppress(OSError):
            print(_error_message(error), file=sys.stderr)
        sys.exit(DIFFERS if isinstance(error, ValidationFailedError) else FAILED)


def _error_message(error: Exception) -> str:
    if isinstance(error, MegadiffError):
        return f"Error: {show_invisible(str(error))}"
    if os.environ.get("MEGADIFF_DEBUG"):
        return "".join(traceback.format_exception(error))
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return (
        f"Error: megadiff hit an unexpected {type(error).__name__} in {os.path.basename(frame.filename)}, "
        f"line {frame.lineno}. Set MEGADIFF_DEBUG=1 for the details, which may show data values."
    )


@contextmanager
def printing() -> Iterator[None]:
    """Handle errors in writing to standard output. A reader that stops early, as `head` does, changes no status."""
    try:
        yield
        sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes again at exit
        if not isinstance(error, BrokenPipeError):
            raise JobError(
                f"Cannot print the result: {error.strerror}. Check where the output is redirected."
            ) from None


def print_write_counts(result: "IngestResult", as_json: bool) -> None:
    """Print how many rows a job read, rejected and wrote."""
    from airflow_provider_megadiff.report.story import describe_skipped

    with printing():
        if as_json:
            print(json.dumps(result.to_dict()))
            return
        print(
            f"Read {format_count(result.rows_read, 'row')}, rejected {result.rows_rejected:,}, "
            f"and wrote {result.rows_written:,} to {show_invisible(result.path)}"
        )
        if result.rows_superseded:
            print(f"Left out {format_count(result.rows_superseded, 'row')} that a newer version supersedes")
        print(_VERIFICATION[result.verification])
        for line in describe_skipped(result.skipped):
            print(f"Skipped {show_invisible(line)}")


def print_json_lines(batch: "pa.RecordBatch") -> None:
    """Print a batch of canonical text as one JSON object a line."""
    from airflow_provider_megadiff.values.json.lines import format_lines

    columns = {name: batch[name] for name in sorted(batch.schema.names)}
    sys.stdout.buffer.writelines(format_lines(columns, batch.num_rows))


def print_table(table: "pa.Table") -> None:
    """Print a table of text in aligned columns, under a header."""
    from rich.cells import cell_len, set_cell_size

    columns = [
        [show_invisible(text) for text in (name, *table[name].fill_null("NULL").to_pylist())]
        for name in table.column_names
    ]
    widths = [min(_MAX_COLUMN_WIDTH, max(map(cell_len, column))) for column in columns]
    rows = list(zip(*columns, strict=True))
    rows.insert(1, tuple("-" * width for width in widths))
    for row in rows:
        cells = (set_cell_size(cell, max(width, cell_len(cell))) for cell, width in zip(row, widths, strict=True))
        print("  ".join(cells).rstrip())
