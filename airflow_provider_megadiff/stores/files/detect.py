"""A bare path: a folder with a manifest is a dataset, and otherwise the extension gives the format."""

from contextlib import AbstractContextManager

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.fs.listing import find_files, list_files
from airflow_provider_megadiff.fs.paths import locate
from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.files import (
    EXTENSIONS,
    AvroSource,
    CsvSource,
    DatasetSource,
    FileSource,
    InferredSource,
    JsonSource,
    ParquetSource,
    TextSource,
)
from airflow_provider_megadiff.stores import registry
from airflow_provider_megadiff.stores.base import OpenSource
from airflow_provider_megadiff.stores.dataset.source import is_dataset

_SOURCES: dict[str, type[FileSource]] = {
    "avro": AvroSource,
    "csv": CsvSource,
    "json": JsonSource,
    "parquet": ParquetSource,
    "text": TextSource,
}


def infer(source: InferredSource, resolve: Resolver) -> FileSource:
    """The same source with its type spelt out."""
    settings = {name: value for name, value in source if name != "type"}
    place = locate(source.path, source.conn_id, resolve)
    if is_dataset(place):
        return DatasetSource(**settings)
    listing = find_files(place, None, source.exclude)
    found = {file.extension for file in listing.files or list_files(place, None, source.exclude).files}
    types = [name for name, extensions in EXTENSIONS.items() if found.intersection(extensions)]
    if len(types) != 1:
        cause = f"holds both {types[0]} and {types[1]} files" if types else "has no extension that tells its format"
        example = f'{{"type": "{[*types, "csv"][0]}", "path": "..."}}'
        raise JobError(f"{place} {cause}. Give the source a type, as in {example}.")
    return _SOURCES[types[0]](**settings)


def open_source(source: InferredSource, resolve: Resolver) -> AbstractContextManager[OpenSource]:
    return registry.open_source(infer(source, resolve), resolve)
