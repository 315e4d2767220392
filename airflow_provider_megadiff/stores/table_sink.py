"""The rules that every sink which loads a table follows, whatever its store."""

import pyarrow as pa

from airflow_provider_megadiff.errors import DataError, JobError
from airflow_provider_megadiff.spec.sinks import TableSink
from airflow_provider_megadiff.spec.source import Window
from airflow_provider_megadiff.stores.windows import find_rows_within
from airflow_provider_megadiff.values.bad_rows import BadRows
from airflow_provider_megadiff.values.schema import Column, Schema

WINDOW_CURE = "Keep the field as it is, or use 'mode: merge'."


def check_mode(sink: TableSink, *, has_rows: bool) -> None:
    """Refuse a table that has rows, unless the sink says what is to become of them."""
    if has_rows and sink.mode is None:
        modes = " or ".join(f"'mode: {mode}'" for mode in sink.modes)
        raise JobError(f"{sink.label} already has rows, and was left as it is. Set {modes} on the sink.")


def check_merge_tags(label: str, schema: Schema) -> None:
    """Refuse to merge rows that a step left without their delta or key, since the wrong ones would win."""
    if "delta" in schema.lost_tags:
        raise JobError(
            f"{label}: a step removed the tagged delta, so an older row could overwrite a newer one. Keep that field, "
            "or tag another. To let the job's rows always win, add the step {type: tag, delta: []}."
        )
    if "primary_key" in schema.lost_tags and schema.delta:
        raise JobError(
            f"{label}: after 'explode' the rows have no key, so the elements of one list could supersede each other. "
            "Give that step a 'position', or tag the new key after it."
        )


def check_may_empty(sink: TableSink) -> None:
    """Refuse a load that has no rows and would delete some, unless the sink allows it."""
    if not sink.allow_empty:
        raise DataError(
            f"The job has no rows to write, and would delete rows from {sink.label}, which was left as it is. Check "
            "the source. If no rows is right, set 'allow_empty: true' on the sink, or pass --allow-empty."
        )


def check_new_columns(sink: TableSink, names: list[str]) -> None:
    """Refuse columns that the table lacks, unless the sink may add them."""
    if names and not sink.add_columns:
        raise JobError(
            f"{sink.label} has no column {', '.join(map(repr, names))}. Set 'add_columns: true' on the sink, or "
            "rename or drop the field."
        )


def find_window_column(window: Window, schema: Schema) -> Column:
    """Find the column by which a `replace` tells the rows of its window from the table's others."""
    try:
        column, inner = schema.locate(window.field)
    except JobError:
        column, inner = None, ()
    if column is None or inner or column.encrypted:
        raise JobError(
            f"To replace only the rows of a window, its field {window.field!r} must reach the table unchanged, as a "
            f"column of its own. {WINDOW_CURE}"
        )
    return column


def check_in_window(window: Window, schema: Schema, batch: pa.RecordBatch) -> None:
    """Reject the rows that lie outside the window. The next load of that window would not replace them."""
    within, _ = find_rows_within(window, schema, batch)
    if not within.all():
        raise BadRows(~within, window.field, f"the row lies outside the window that the load replaces. {WINDOW_CURE}")
