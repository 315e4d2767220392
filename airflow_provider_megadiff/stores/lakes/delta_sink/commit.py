"""Write one commit to a table's log, on the condition that its version is still free.

deltalake's own commit spells the path of each removed file anew. If another writer had spelt it otherwise, as with a
letter that is not ASCII, the file then stays in the table with all its rows.
"""

import json
import os
import time
import uuid
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import quote

from airflow_provider_megadiff.errors import MegadiffError
from airflow_provider_megadiff.fs.paths import FilePath
from airflow_provider_megadiff.fs.table_formats import DELTA
from airflow_provider_megadiff.stores.dataset.folder import folder_at
from airflow_provider_megadiff.stores.lakes.delta_sink.files import StagedFile, format_partition_value
from airflow_provider_megadiff.stores.lakes.delta_sink.layout import Layout
from airflow_provider_megadiff.stores.lakes.delta_sink.snapshot import LiveFile, Snapshot

Action = dict[str, dict[str, Any]]

_PLAIN_PROTOCOL = {"minReaderVersion": 1, "minWriterVersion": 2}
_LOCAL_TIMESTAMP_PROTOCOL = {
    "minReaderVersion": 3,
    "minWriterVersion": 7,
    "readerFeatures": ["timestampNtz"],
    "writerFeatures": ["timestampNtz"],
}


def build_actions(
    base: Snapshot | None, layout: Layout, added: Sequence[StagedFile], removed: Sequence[LiveFile]
) -> Iterator[Action]:
    """Yield the actions that take a table from a version, or from nothing, to a layout and other files."""
    now = time.time_ns() // 10**6
    parameters = {"mode": "Overwrite", "partitionBy": json.dumps(layout.partition_by)}
    info = {"timestamp": now, "operation": "WRITE", "operationParameters": parameters, "isBlindAppend": False}
    yield {"commitInfo": info | {"engineInfo": "megadiff", "txnId": str(uuid.uuid4())}}
    if base is None:
        yield {"protocol": _LOCAL_TIMESTAMP_PROTOCOL if layout.has_local_timestamps else _PLAIN_PROTOCOL}
    if base is None or base.layout != layout:
        yield {"metaData": _build_metadata(base, layout, now)}
    for old in removed:
        yield {"remove": _describe_live_file(old) | {"deletionTimestamp": now, "dataChange": True}}
    for new in added:
        values = dict(zip(layout.partition_by, new.partition, strict=True))
        entry = {"path": quote(new.path, safe="/="), "partitionValues": values, "size": new.size}
        yield {"add": entry | {"modificationTime": now, "dataChange": True, "stats": new.statistics}}


def write_commit(root: FilePath, version: int, actions: Iterator[Action]) -> bool:
    """Publish a version, all at once. Return False if another writer has published it first."""
    data = "".join(f"{json.dumps(action)}\n" for action in actions).encode()
    log, name = root / DELTA.log_folder, f"{version:020}.json"
    try:
        with log.translate_errors("write to"):
            _create_file(log, name, data)
    except MegadiffError:
        if not (log / name).exists():
            raise
        return (log / name).read_bytes() == data  # the write may have arrived, and only its reply been lost
    return True


def _create_file(log: FilePath, name: str, data: bytes) -> None:
    """Create a whole file, or fail if it exists."""
    if not log.is_local:
        bucket, key, _ = log.fs.split_path((log / name).path)
        log.fs.call_s3("put_object", Bucket=bucket, Key=key, Body=data, IfNoneMatch="*")
        return
    draft = log / f".{name}.{uuid.uuid4().hex}.tmp"
    try:
        folder_at(log).put(draft.name, data)
        os.link(draft.path, (log / name).path)
    finally:
        draft.remove()


def _build_metadata(base: Snapshot | None, layout: Layout, now: int) -> dict[str, Any]:
    identity: dict[str, Any] = {"id": str(uuid.uuid4()), "createdTime": now, "configuration": {}}
    if base:
        old = base.metadata
        identity = {"id": old.id, "createdTime": old.created_time, "configuration": old.configuration}
        identity |= {"name": old.name, "description": old.description}
    return identity | {
        "format": {"provider": "parquet", "options": {}},
        "schemaString": json.dumps({"type": "struct", "fields": layout.fields}),
        "partitionColumns": layout.partition_by,
    }


def _describe_live_file(file: LiveFile) -> dict[str, Any]:
    """Name a file exactly as the log does: by the spelling of its path, and by its deletion vector."""
    values = {field.name: format_partition_value(own[0].as_py()) for field, own in file.data.partition.items()}
    described = {"path": file.entry["path"], "partitionValues": values, "size": file.entry["size_bytes"]}
    if vector := file.entry.get("deletion_vector"):
        described["deletionVector"] = {name: value for name, value in vector.items() if value is not None}
    return described | {"extendedFileMetadata": True}
