"""Detect the type of a bare path: a folder with a manifest is a dataset, and otherwise the extension decides."""

from contextlib import AbstractContextManager
from dataclasses import replace

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.fs.listing import Listing, find_files, list_files
from airflow_provider_megadiff.fs.paths import locate
from airflow_provider_megadiff.fs.table_formats import is_iceberg_log
from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.excel import OTHER_WORKBOOKS, ExcelSource
from airflow_provider_megadiff.spec.files import (
    EXTENSIONS,
    DatasetSource,
    InferredSource,
)
from airflow_provider_megadiff.spec.registry import SOURCES
from airflow_provider_megadiff.spec.source import Source
from airflow_provider_megadiff.stores import registry
from airflow_provider_megadiff.stores.base import OpenSource, ScanRequest
from airflow_provider_megadiff.stores.dataset.source import is_dataset


def _detect_type(source: InferredSource, resolve: Resolver) -> tuple[type[Source], Listing | None]:
    """Return the type that a source's files show, and their listing if that type's store would make the same."""
    root = locate(source.path, source.conn_id, resolve)
    if is_dataset(root):
        return DatasetSource, None
    if is_iceberg_log(root) and (iceberg := SOURCES.find("iceberg")):
        return iceberg, None
    entry = root.find_entry()
    for spec in SOURCES if entry and entry.is_folder else ():
        if spec.marker and (root / spec.marker).exists():
            return spec, None
    listing = find_files(root, None, source.exclude)
    found = {file.extension for file in listing.files or list_files(root, None, source.exclude).files}
    specs = {spec.model_fields["type"].default: spec for spec in map(_find_reader, found) if spec}
    types = sorted(specs)
    if not types and found.intersection(OTHER_WORKBOOKS):
        return ExcelSource, None  # its store says how to save them
    if len(types) != 1:
        cause = f"holds both {types[0]} and {types[1]} files" if types else "has no extension that tells its format"
        example = f'{{"type": "{[*types, "csv"][0]}", "path": "..."}}'
        raise JobError(f"{root} {cause}. Give the source a type, as in {example}.")
    is_uniform = found <= set(EXTENSIONS.get(types[0], ())) and not (listing.skipped or listing.undecided)
    return specs[types[0]], listing if is_uniform else None


def _find_reader(extension: str) -> type[Source] | None:
    return next((spec for spec in SOURCES if extension in spec.extensions), None)


def open_source(source: InferredSource, resolve: Resolver, request: ScanRequest) -> AbstractContextManager[OpenSource]:
    """Open a path with the store that its files call for."""
    spec, listing = _detect_type(source, resolve)
    unused = {"exclude"} - spec.model_fields.keys()  # a lake table's log says which files it has
    typed = spec.parse({name: getattr(source, name) for name in source.model_fields_set - {"type", *unused}})
    return registry.open_source(typed, resolve, replace(request, listing=listing))
