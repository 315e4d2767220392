"""Delta tables as sources."""

import base64
import json
import string
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from itertools import pairwise
from typing import Any
from urllib.parse import unquote, urlsplit
from uuid import UUID

import pyarrow as pa
from deltalake import DeltaTable

from airflow_provider_megadiff.errors import DataError, JobError
from airflow_provider_megadiff.fs.paths import FilePath, locate
from airflow_provider_megadiff.secrets import remove_secrets
from airflow_provider_megadiff.spec.access import FileAccess, Resolver
from airflow_provider_megadiff.spec.lakes import DeltaSource, DeltaTableSource
from airflow_provider_megadiff.spec.summary import Origin
from airflow_provider_megadiff.stores.base import OpenSource, ScanRequest
from airflow_provider_megadiff.stores.lakes.deletes import Deletes, InlineVector, StoredVector
from airflow_provider_megadiff.stores.lakes.delta_log import (
    fsspec_options,
    open_table,
    translate_errors,
    unreadable_feature,
)
from airflow_provider_megadiff.stores.lakes.delta_tags import read_tags, restore_tags
from airflow_provider_megadiff.stores.lakes.delta_types import read_fields
from airflow_provider_megadiff.stores.lakes.fields import Field
from airflow_provider_megadiff.stores.lakes.scan import DataFile, pin_file, plan_scan
from airflow_provider_megadiff.values.nested import to_plain

_READER_FEATURES = frozenset(
    {
        "columnMapping",
        "deletionVectors",
        "timestampNtz",
        "typeWidening",
        "typeWidening-preview",
        "v2Checkpoint",
        "vacuumProtocolCheck",
        "variantType",  # tables have it without using it, and a column of that type is refused by itself
        "variantType-preview",
    }
)
_Z85_TO_BASE85 = str.maketrans(
    string.digits + string.ascii_lowercase + string.ascii_uppercase + ".-:+=^!/*?&<>()[]{}@%$#",
    string.digits + string.ascii_uppercase + string.ascii_lowercase + "!#$%&()*+-;<=>?@^_`{|}~",
)
_UUID_CHARACTERS = 20


def open_source(source: DeltaSource, resolve: Resolver, request: ScanRequest) -> AbstractContextManager[OpenSource]:
    """Load the table's log, and plan the splits of the chosen version."""
    root = locate(source.path, source.conn_id, resolve)
    return nullcontext(plan_table(root, open_table(root, source.version, source.as_of), request))


def open_object(
    source: DeltaTableSource, resolve: Resolver, request: ScanRequest
) -> AbstractContextManager[OpenSource]:
    """Plan the splits of the version that a `DeltaTable` has loaded, with its own credentials."""
    given = source.data._storage_options or {}  # deltalake has no public accessor
    options = fsspec_options(given) if source.location.startswith(("s3://", "s3a://")) else {}
    root = locate(source.location, source.label, lambda *_: FileAccess(options))
    return nullcontext(plan_table(root, source.data, request))


def plan_table(root: FilePath, table: DeltaTable, request: ScanRequest) -> OpenSource:
    """Plan the splits of a loaded table, whose folder is `root`."""
    label = f"{root} (version {table.version()})"
    fields, _, files = list_live_files(root, table, label)
    tags = read_tags(json.loads(table.schema().to_json())["fields"], label)
    files.sort(key=lambda file: file.path.path)
    if twice := next((one.path for one, other in pairwise(files) if one.path.path == other.path.path), None):
        raise DataError(f"{label}: its log lists {twice} twice, so its rows would be repeated. Repair the table.")
    origin = Origin(version=str(table.version()))
    return restore_tags(plan_scan(label, fields, files, request.including(tags), origin), tags)


def list_live_files(root: FilePath, table: DeltaTable, label: str) -> tuple[list[Field], pa.Table, list[DataFile]]:
    """Return the columns of a loaded table, the log's entries for its files, and those files in the same order."""
    with translate_errors(label):
        protocol, metadata = table.protocol(), table.metadata()
        features = set(protocol.reader_features or ())
        if unknown := sorted(features - _READER_FEATURES):
            raise unreadable_feature(label, unknown[0])
        schema = json.loads(table.schema().to_json())
        actions = pa.table(table.get_add_actions())
    if actions.num_rows and "deletionVectors" in features and "deletion_vector" not in actions.column_names:
        raise unreadable_feature(label, "deletionVectors")
    is_mapped = protocol.min_reader_version == 2 or "columnMapping" in features
    mode = metadata.configuration.get("delta.columnMapping.mode", "none").lower() if is_mapped else "none"
    # Only the log has a file's partition values, so those columns are never looked for in the file.
    fields = [
        replace(field, id=None, stored_names=()) if field.name in metadata.partition_columns else field
        for field in read_fields(schema, mode, label)
    ]
    partitioned_by = [field for field in fields if field.name in metadata.partition_columns]
    with translate_errors(label):
        files = [file for batch in actions.to_batches() for file in _list_files(root, batch, partitioned_by)]
    return fields, actions, files


def _list_files(root: FilePath, actions: pa.RecordBatch, partitioned_by: Sequence[Field]) -> Iterator[DataFile]:
    partitions = {field: to_plain(actions["partition"].field(field.name), field.type) for field in partitioned_by}
    names = [name for name in ("path", "num_records", "deletion_vector") if name in actions.schema.names]
    for index, action in enumerate(actions.select(names).to_pylist()):
        partition = {field: values.take([index]) for field, values in partitions.items()}
        vector = action.get("deletion_vector")
        deletes = [_locate_vector(root, vector)] if vector else []
        yield DataFile(_locate_file(root, action["path"]), action["num_records"], partition, deletes)


def _locate_file(root: FilePath, uri: str) -> FilePath:
    """Resolve a path in the log. It is absolute where a shallow clone refers to the files of its origin."""
    scheme, path = urlsplit(uri).scheme, unquote(uri)
    if "\0" in path:
        raise DataError(f"{root} has a damaged name of a file in its log. Repair the table.")
    if not scheme:
        return root / path
    if scheme not in root.fs.protocol:
        raise JobError(f"{root} has a file in another store, at {remove_secrets(uri)}. Use a 'spark_sql' source.")
    return FilePath(root.fs, root.fs._strip_protocol(path), remove_secrets(path))


def _locate_vector(root: FilePath, descriptor: Mapping[str, Any]) -> Deletes:
    storage, text = descriptor["storageType"], descriptor["pathOrInlineDv"]
    offset = descriptor["offset"] or 1  # the file's first byte is its format version
    cardinality = descriptor["cardinality"]
    try:
        if storage == "i":
            return InlineVector(_decode_z85(text)[: descriptor["sizeInBytes"]], str(root), cardinality)
        if storage == "u":
            folder, name = text[:-_UUID_CHARACTERS], UUID(bytes=_decode_z85(text[-_UUID_CHARACTERS:]))
            return StoredVector(pin_file(root / folder / f"deletion_vector_{name}.bin"), offset, cardinality)
    except ValueError:
        raise DataError(f"{root} has a damaged reference to a deletion vector in its log. Repair the table.") from None
    return StoredVector(pin_file(_locate_file(root, text)), offset, cardinality)


def _decode_z85(text: str) -> bytes:
    return base64.b85decode(text.translate(_Z85_TO_BASE85))
