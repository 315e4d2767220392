"""How code that sees only arrays refuses some of their rows. Its caller knows where those rows came from."""

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.values.arrays import Flags


class BadRows(DataError):  # noqa: N818 - it reads as what is raised
    """These rows of the batch are refused. The cause names the cure too, and holds no data value."""

    def __init__(self, rows: Flags, field: str, cause: str) -> None:
        super().__init__(rows, field, cause)
        self.rows = rows
        self.field = field
        self.cause = cause

    def __str__(self) -> str:
        return f"field {self.field!r}: {self.cause}"
