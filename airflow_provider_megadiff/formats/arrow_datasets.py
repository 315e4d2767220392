"""Scan a `pyarrow.dataset`, with the values that only its files' metadata gives.

Arrow's scanner ignores that metadata, so it would drop a pandas index and misread Spark's legacy dates.
"""

from collections import Counter
from typing import Any

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.formats.julian import LegacyCalendar
from airflow_provider_megadiff.formats.pandas.metadata import PandasMetadata
from airflow_provider_megadiff.runtime.batches import Batches
from airflow_provider_megadiff.values.nested import empty_batch


def read_dataset(dataset: Any, label: str) -> Batches:
    """Scan a dataset from its start. The first batch is empty, and gives the schema."""
    first = empty_batch(dataset.schema)
    metadata = PandasMetadata.of(dataset.schema)
    first = metadata.restore(first, 0) if metadata else first
    yield first
    scanner = dataset.scanner(batch_readahead=1, fragment_readahead=1, use_threads=False)
    rows: Counter[str | None] = Counter()
    indexed: dict[str | None, int] = {}
    for scanned, fragment in scanner.scan_batches():
        path, schema = getattr(fragment, "path", None), fragment.physical_schema  # tables in memory have no path
        calendar = LegacyCalendar.of(schema.metadata or {})
        batch = calendar.to_gregorian(scanned) if calendar else scanned
        start = rows[path]
        rows[path] += len(batch)
        if own := PandasMetadata.of(schema):
            if own.range_index:
                indexed[path] = len(own.range_index[1])
                if rows[path] > indexed[path]:
                    raise _refuse_metadata(label)
            batch = own.restore(batch, start)
        if batch.schema.names != first.schema.names:
            raise _refuse_metadata(label)
        yield batch
    if any(rows[path] != count for path, count in indexed.items()):
        raise _refuse_metadata(label)


def _refuse_metadata(label: str) -> DataError:
    return DataError(
        f"The {label} has a pandas index that cannot be restored, since its rows are filtered or its files differ. "
        "Give the files' path as the source, or write them after reset_index()."
    )
