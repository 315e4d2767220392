"""Iceberg tables as sources."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import datetime, timedelta
from functools import cache

from pyiceberg.catalog import load_catalog
from pyiceberg.manifest import FileFormat
from pyiceberg.serializers import FromInputFile
from pyiceberg.table import DataScan, FileScanTask
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.transforms import IdentityTransform

from airflow_provider_megadiff.errors import DataError, JobError
from airflow_provider_megadiff.fs.paths import FilePath, locate
from airflow_provider_megadiff.fs.table_formats import find_newest_metadata, is_iceberg_log
from airflow_provider_megadiff.spec.access import Resolver, access
from airflow_provider_megadiff.spec.lakes import IcebergAccess, IcebergSource, IcebergTableSource
from airflow_provider_megadiff.spec.summary import Origin
from airflow_provider_megadiff.stores.base import OpenSource, ScanRequest
from airflow_provider_megadiff.stores.lakes.deletes import Deletes, PositionDeletes, list_puffin_vectors
from airflow_provider_megadiff.stores.lakes.fields import Field
from airflow_provider_megadiff.stores.lakes.iceberg_io import Locator, ReadOnlyIO, build_locator, translate_errors
from airflow_provider_megadiff.stores.lakes.iceberg_types import index_by_id, read_fields, to_constant
from airflow_provider_megadiff.stores.lakes.scan import DataFile, pin_file, plan_scan
from airflow_provider_megadiff.values.time.reference import UTC_EPOCH


def open_source(source: IcebergSource, resolve: Resolver, request: ScanRequest) -> AbstractContextManager[OpenSource]:
    """Load the table from its catalog or its metadata file, and plan the splits of the chosen snapshot."""
    if source.path is None:
        metadata, locator = _load_from_catalog(source, resolve)
    else:
        metadata, locator = _load_from_file(source.path, source.conn_id, resolve)
    snapshot_id = _find_snapshot(metadata, source.as_of, source.label) if source.as_of else source.snapshot_id
    if snapshot_id is not None and metadata.snapshot_by_id(snapshot_id) is None:
        raise JobError(f"{source.label} has no snapshot {snapshot_id}. It may have expired. Choose a later one.")
    return nullcontext(_plan_snapshot(source.label, metadata, snapshot_id, locator, request))


def open_object(
    source: IcebergTableSource, resolve: Resolver, request: ScanRequest
) -> AbstractContextManager[OpenSource]:
    """Plan the splits of the snapshot that a pyiceberg table has loaded, with its own credentials."""
    locator = build_locator(source.data.io.properties)
    return nullcontext(_plan_snapshot(source.label, source.data.metadata, None, locator, request))


def _load_from_catalog(source: IcebergSource, resolve: Resolver) -> tuple[TableMetadata, Locator]:
    assert source.conn_id
    assert source.table
    catalog = access(resolve, source.conn_id, IcebergAccess)
    with translate_errors(source.label):
        table = load_catalog(catalog.name, **catalog.properties).load_table(source.table)
    return table.metadata, build_locator(table.io.properties)


def _load_from_file(path: str, conn_id: str | None, resolve: Resolver) -> tuple[TableMetadata, Locator]:
    resolve_once = cache(resolve)

    def locator(location: str) -> FilePath:
        return locate(location.replace("s3n://", "s3://", 1), conn_id, resolve_once)  # type: ignore[arg-type]

    file = locator(path)
    if is_iceberg_log(file):
        file = find_newest_metadata(file)
        path = f"{path.rstrip('/')}/{file.name}"
    entry = file.find_entry()
    if entry is None or entry.is_folder:
        raise JobError(
            f"{file} is not a file. Only the catalog knows a table's current state: give 'conn_id' and 'table', "
            "or the 'path' of one of the files metadata/*.metadata.json."
        )
    with translate_errors(str(file)):
        return FromInputFile.table_metadata(ReadOnlyIO(locator).new_input(path)), locator


def _find_snapshot(metadata: TableMetadata, as_of: datetime, label: str) -> int:
    """Find the snapshot that was current at a time. pyiceberg would give None, which its scans take as the latest."""
    for entry in reversed(metadata.snapshot_log):
        if UTC_EPOCH + timedelta(milliseconds=entry.timestamp_ms) <= as_of:
            return entry.snapshot_id
    raise JobError(f"{label}: {as_of.isoformat()} is before the first snapshot that it keeps. Give a later 'as_of'.")


def _plan_snapshot(
    name: str, metadata: TableMetadata, snapshot_id: int | None, locator: Locator, request: ScanRequest
) -> OpenSource:
    """Plan a snapshot in the schema that it was written with, or else the current one in the current schema."""
    scan = DataScan(metadata, ReadOnlyIO(locator), snapshot_id=snapshot_id)
    snapshot = scan.snapshot()
    if snapshot is None and metadata.current_snapshot_id is not None:  # pyiceberg would take the table for empty
        raise DataError(f"{name}: its metadata lacks its current snapshot. Repair the table.")
    label = f"{name} (snapshot {snapshot.snapshot_id})" if snapshot else f"{name} (no snapshot)"
    with translate_errors(label):
        columns, name_mapping, tasks = scan.projection().fields, metadata.name_mapping(), list(scan.plan_files())
    fields = read_fields(columns, name_mapping or (), label)
    files = sorted(_list_files(metadata, fields, tasks, locator), key=lambda file: file.path.path)
    return plan_scan(label, fields, files, request, Origin(snapshot=str(snapshot.snapshot_id) if snapshot else None))


def _list_files(
    metadata: TableMetadata, fields: Sequence[Field], tasks: Iterable[FileScanTask], locator: Locator
) -> Iterator[DataFile]:
    by_id, specs = index_by_id(fields), metadata.specs()
    pin, list_vectors = cache(pin_file), cache(list_puffin_vectors)  # many data files may share a delete file
    for task in tasks:
        file = task.file
        _check_format(locator(file.file_path), file.file_format)
        partition = {
            by_id[part.source_id]: to_constant(file.partition[position], by_id[part.source_id].type)
            for position, part in enumerate(specs[file.spec_id].fields)
            if isinstance(part.transform, IdentityTransform) and part.source_id in by_id
        }
        deletes: list[Deletes] = []
        for delete_file in task.delete_files:
            path = pin(locator(delete_file.file_path))
            if delete_file.file_format != FileFormat.PUFFIN:
                _check_format(path, delete_file.file_format)
                deletes.append(PositionDeletes(path, file.file_path))
            elif vector := list_vectors(path).get(file.file_path):
                deletes.append(vector)
        yield DataFile(locator(file.file_path), file.record_count, partition, deletes)


def _check_format(path: FilePath, file_format: FileFormat) -> None:
    if file_format != FileFormat.PARQUET:
        raise JobError(
            f"{path} is in the format {FileFormat(file_format).value}, but megadiff reads only Iceberg tables of "
            "Parquet files. Use a 'spark_sql' source."
        )
