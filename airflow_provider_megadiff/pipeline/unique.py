"""The check that a key is unique. Keys are set aside during the pass, and an engine then brings equal ones together."""

import hmac
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.pipeline.base import Chunk, PlannedStep
from airflow_provider_megadiff.pipeline.fields import field_name, field_texts, single_path
from airflow_provider_megadiff.runtime.partitioning import Partition
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.paths import Path, overlap
from airflow_provider_megadiff.values.schema import Schema

KEY, ROW = "key", "row"


@dataclass(frozen=True)
class UniqueKey(PlannedStep):
    paths: tuple[Path, ...]
    secret: bytes = field(default_factory=lambda: secrets.token_bytes(32), repr=False)

    @classmethod
    def of(cls, texts: Sequence[str], schema: Schema) -> "UniqueKey":
        paths = tuple(single_path(schema, text) for text in texts)
        for path in paths:
            if any(overlap(tag.path, path[1:]) for tag in schema[str(path[0])].encrypted):
                raise JobError(
                    f"{field_name(path)!r} is encrypted, so equal values look different. Validate before 'encrypt'."
                )
        return cls(schema, paths)

    def keys(self, chunk: Chunk, *, hide: bool) -> pa.RecordBatch:
        """Each row's key, with the number of its first source row. An engine gets a protected key only as an HMAC."""
        parts = [field_texts(self.schema, chunk.batch, path).fill_null("null") for path in self.paths]
        keys = pc.binary_join_element_wise(*parts, ", ")
        if hide:
            keys = arrays.each(keys, lambda key: hmac.digest(self.secret, key.encode(), "sha256").hex())
        return pa.record_batch({KEY: keys, ROW: pc.list_element(chunk.origins, 0).field(0)})


def repeats_in(part: Partition) -> tuple[int, str | None]:
    """How many rows repeat a key that came before them, and the least such key."""
    counted = [batch.column(KEY).value_counts() for batch in part.inputs[0]()]
    if not counted:
        return 0, None
    counts = pa.Table.from_struct_array(pa.chunked_array(counted))
    totals = counts.group_by("values", use_threads=False).aggregate([("counts", "sum")])
    repeated = totals.filter(pc.greater(totals["counts_sum"], 1))
    return (pc.sum(repeated["counts_sum"]).as_py() or 0) - len(repeated), pc.min(repeated["values"]).as_py()
