"""Queries of other libraries as sources: a `pyarrow.dataset`, a polars `LazyFrame` and a DuckDB relation.

Each runs once, into a spool. A job may read its source twice, and a query need not give the same rows twice.
"""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from airflow_provider_megadiff.errors import DataError, MegadiffError
from airflow_provider_megadiff.formats.arrow_datasets import read_dataset
from airflow_provider_megadiff.formats.duckdb_relations import LONG_INTERVAL, read_relation
from airflow_provider_megadiff.formats.polars_frames import read_lazy_frame
from airflow_provider_megadiff.runtime.batches import Batches
from airflow_provider_megadiff.runtime.spool import open_spool
from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.objects import ObjectSource
from airflow_provider_megadiff.stores.base import OpenSource, ScanRequest
from airflow_provider_megadiff.stores.memory import plan_batches

_one_at_a_time = threading.RLock()
"""A second query on a DuckDB connection ends the stream of the first."""


def open_dataset(source: ObjectSource, resolve: Resolver, request: ScanRequest) -> AbstractContextManager[OpenSource]:
    """Scan a `pyarrow.dataset`."""
    return _open_stream(source.label, read_dataset(source.data, source.label), request)


def open_lazy_frame(
    source: ObjectSource, resolve: Resolver, request: ScanRequest
) -> AbstractContextManager[OpenSource]:
    """Run a polars `LazyFrame`."""
    return _open_stream(source.label, read_lazy_frame(source.data, source.label, request.select), request)


def open_relation(source: ObjectSource, resolve: Resolver, request: ScanRequest) -> AbstractContextManager[OpenSource]:
    """Run a DuckDB relation."""
    return _open_stream(source.label, read_relation(source.data, source.label, request.select), request)


@contextmanager
def _open_stream(label: str, batches: Batches, request: ScanRequest) -> Iterator[OpenSource]:
    """Spool a stream, whose first batch is empty and gives the whole schema. The others may be narrower."""
    checked = _translate_errors(batches, label)
    with open_spool(request.temp_folder) as spool:
        with _one_at_a_time:
            opened = plan_batches(label, next(checked).schema, filter(len, checked), spool.add, request)
        yield opened


def _translate_errors(batches: Batches, label: str) -> Batches:
    try:
        yield from batches
    except (MegadiffError, MemoryError):
        raise
    except Exception as error:  # each library has its own, and their messages can quote a protected value
        if LONG_INTERVAL in str(error):
            raise DataError(f"In the {label}, {LONG_INTERVAL}. Cast it to VARCHAR.") from None
        raise DataError(f"The {label} failed with {type(error).__name__}. Run it by itself to see the cause.") from None
