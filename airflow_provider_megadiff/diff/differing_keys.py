"""Collect the keys of all differing rows, while they are few enough, so that two runs can be compared key by key."""

import pyarrow as pa

from airflow_provider_megadiff.diff.planning.plan import Plan
from airflow_provider_megadiff.spec.limits import MAX_TRACKED_KEYS

_MAX_BYTES = 16 * 2**20


class DifferingKeys:
    """Holds every differing key or none, since a sample cannot show that a key has healed.

    Attributes:
        is_protected: Whether a part of the key is masked. Such keys are never collected.
        is_too_many: Whether the keys were dropped for their number or their size.
    """

    def __init__(self) -> None:
        self.is_protected = False
        self.is_too_many = False
        self._texts: list[pa.Array] = []
        self._rows = 0
        self._bytes = 0

    def add(self, plan: Plan, rows: pa.RecordBatch) -> None:
        """Add the keys of differing rows, which are in the engine's form."""
        self.is_protected |= any(key.is_masked for key in plan.keys)
        self.is_too_many |= self._rows + rows.num_rows > MAX_TRACKED_KEYS
        self._keep([plan.key_texts(rows)] if plan.keys and not (self.is_protected or self.is_too_many) else [])

    def merge(self, other: "DifferingKeys") -> None:
        """Add the keys that another thread or task found."""
        self.is_protected |= other.is_protected
        self.is_too_many |= other.is_too_many
        self._keep(other._texts)

    def read(self) -> pa.ChunkedArray:
        """Return the keys as JSON lists, once for each row."""
        return pa.chunked_array(self._texts, pa.string())

    def _keep(self, texts: list[pa.Array]) -> None:
        self._texts += texts
        self._rows += sum(map(len, texts))
        self._bytes += sum(array.nbytes for array in texts)
        self.is_too_many |= self._rows > MAX_TRACKED_KEYS or self._bytes > _MAX_BYTES
        if self.is_too_many:
            self._texts = []
