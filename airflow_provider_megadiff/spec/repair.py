"""What a repair may do. A job file cannot hold these settings, so that only the caller can allow a write."""

from pydantic import PositiveInt

from airflow_provider_megadiff.spec.base import Location, Spec

DEFAULT_MAX_ROWS = 10_000


class RepairOptions(Spec):
    """The settings that a repair adds to a comparison."""

    out: Location
    out_conn_id: str | None = None
    apply: bool = False
    delete: bool = False
    max_rows: PositiveInt = DEFAULT_MAX_ROWS
    undo: Location | None = None
