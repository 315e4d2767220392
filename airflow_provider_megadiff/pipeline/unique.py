"""The check that a key is unique. The stream sets the keys aside, and an engine then brings equal ones together."""

import hmac
import secrets
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.runtime.partitioning import Partition
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.fields import FieldRef

KEY, ROW = "key", "row"


@dataclass(frozen=True)
class UniqueKey:
    """The fields whose values, taken together, may occur in only one row."""

    fields: tuple[FieldRef, ...]
    secret: bytes = field(default_factory=lambda: secrets.token_bytes(32), repr=False)

    def read(self, batch: pa.RecordBatch, row_numbers: pa.Array, *, hide: bool) -> pa.RecordBatch:
        """Return each row's key and number. With `hide`, the key is an HMAC, so no engine sees a protected value."""
        keys = pc.binary_join_element_wise(*(part.read(batch).fill_null("null") for part in self.fields), ", ")
        if hide:
            keys = arrays.each(keys, lambda key: hmac.digest(self.secret, key.encode(), "sha256").hex())
        return pa.record_batch({KEY: keys, ROW: row_numbers})


def find_duplicates(part: Partition) -> tuple[int, str | None]:
    """Count the rows that repeat an earlier key, and return the smallest such key too."""
    counted = [batch.column(KEY).value_counts() for batch in part.inputs[0]()]
    if not counted:
        return 0, None
    counts = pa.Table.from_struct_array(pa.chunked_array(counted))
    totals = counts.group_by("values", use_threads=False).aggregate([("counts", "sum")])
    repeated = totals.filter(pc.greater(totals["counts_sum"], 1))
    return (pc.sum(repeated["counts_sum"]).as_py() or 0) - len(repeated), pc.min(repeated["values"]).as_py()
