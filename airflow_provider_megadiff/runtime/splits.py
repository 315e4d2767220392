"""The unit of parallel work."""

from typing import Protocol

from airflow_provider_megadiff.runtime.batches import Batches


class Split(Protocol):
    """A share of a source: a file, a row group, a byte range, a scan segment or a key range. Picklable."""

    def read(self) -> Batches:
        """The rows, in order. Several splits are read at once, on threads or on other machines."""

    def location(self, row: int) -> str:
        """Where the split's row of that number (from 0) lies, for a message: "orders.csv, line 12"."""
