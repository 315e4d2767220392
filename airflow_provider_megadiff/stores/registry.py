"""Which module reads which type of source. A store is imported only when a job names it."""

from contextlib import AbstractContextManager
from importlib import import_module

from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.source import Source
from airflow_provider_megadiff.stores.base import OpenSource

_MODULES = {
    "arrow": "memory",
    "avro": "files.avro",
    "csv": "files.csv",
    "dataset": "dataset.source",
    "dynamodb": "dynamodb.source",
    "dynamodb_export": "dynamodb.export",
    "file": "files.detect",
    "jdbc": "sql.source",
    "json": "files.json",
    "parquet": "files.parquet",
    "postgres": "sql.source",
    "text": "files.text",
}


def open_source(source: Source, resolve: Resolver) -> AbstractContextManager[OpenSource]:
    """Plan the splits of a source. The caller applies `rename`, `protect` and the exact `window`."""
    store = import_module(f"{__package__}.{_MODULES[source.type]}")
    reading: AbstractContextManager[OpenSource] = store.open_source(source, resolve)
    return reading
