"""Find the target's columns that may hold ciphertext though no tag says so. A DynamoDB table has no tags."""

from collections import Counter
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.crypto.codecs import CIPHERTEXT
from airflow_provider_megadiff.jobs.repair.rows import Difference
from airflow_provider_megadiff.pipeline.stream import RowStream
from airflow_provider_megadiff.runtime.splits import Split
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Flags
from airflow_provider_megadiff.values.json.from_arrow import column_texts
from airflow_provider_megadiff.values.schema import Schema, path_among

_Counts = Counter[tuple[str, str]]
"""For each column, the number of its "values", and of those that hold "ciphertext"."""


def holds_ciphertext(texts: pa.Array) -> Flags:
    """Flag the canonical texts that have ciphertext at any depth."""
    return arrays.to_flags(pc.match_substring_regex(texts, f'"(?:{CIPHERTEXT})"'))


def find_ciphertext_columns(found: Difference, differing: pa.RecordBatch) -> set[str]:
    """Name, in lower case, the columns of the target that may not get plain text.

    They are those with ciphertext in the `differing` rows or in a sample. A field that the left side encrypts counts
    too, unless the target is seen to hold it in plain.
    """
    left, right = found.sides.inputs["left"], found.sides.inputs["right"]
    counts = sum(
        right.rows.run(partial(_sample, right.stream)), _count(found.sides.contents["right"].schema, differing)
    )
    schema = left.stream.schema
    by_steps = (path for step in left.source.steps for path in step.protected_paths() if step.type == "encrypt")
    encrypted = {str(path_among(path, schema.names)[0]).casefold() for path in by_steps}
    encrypted |= {column.name.casefold() for column in schema.columns if column.encrypted}
    seen = {name for name, kind in counts if kind == "ciphertext"}
    return seen | {name for name in encrypted if not counts[name, "values"]}


def _sample(stream: RowStream, split: Split) -> _Counts:
    batches = (batch for batch, _ in stream.read(split) if batch.num_rows)
    return next((_count(stream.schema, batch) for batch in batches), Counter())


def _count(schema: Schema, batch: pa.RecordBatch) -> _Counts:
    counts: _Counts = Counter()
    for column in schema.columns:
        name, values = column.name.casefold(), batch[column.name]
        counts[name, "values"] += len(values) - values.null_count
        if column.type == pa.string() or pa.types.is_nested(column.type):
            counts[name, "ciphertext"] += int(holds_ciphertext(column_texts(column, values)).sum())
    return counts
