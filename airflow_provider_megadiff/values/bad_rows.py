"""The error with which array code rejects some rows of a batch. The caller knows where those rows came from."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.values.arrays import Flags, Indices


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


def reject_rows(rows: Flags, field: str, cause: str) -> None:
    """Raise `BadRows` if any row is flagged."""
    if rows.any():
        raise BadRows(rows, field, cause)


@contextmanager
def belonging_to(owners: Indices, count: int) -> Iterator[None]:
    """Turn the rejection of some values into that of their owners, such as the lists that hold them.

    Args:
        owners: The position of each value's owner.
        count: How many owners there are.
    """
    try:
        yield
    except BadRows as bad:
        rows = np.zeros(count, np.bool_)
        rows[owners[bad.rows]] = True
        raise BadRows(rows, bad.field, bad.cause) from None
