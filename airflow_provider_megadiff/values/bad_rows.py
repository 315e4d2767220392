"""The error with which array code rejects some rows of a batch. The caller knows where those rows came from."""

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.values.arrays import Flags


class BadRows(DataError):  # noqa: N818 - the name says what was found
    """Some rows of a batch are invalid.

    Attributes:
        rows: A mask of the invalid rows.
        field: The field at fault.
        cause: What is wrong and how to fix it. It must not contain a data value.
    """

    def __init__(self, rows: Flags, field: str, cause: str) -> None:
        super().__init__(rows, field, cause)
        self.rows = rows
        self.field = field
        self.cause = cause

    def __str__(self) -> str:
        return f"field {self.field!r}: {self.cause}"
