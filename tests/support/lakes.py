"""Delta and Iceberg tables. Their libraries write no deletion vectors or delete files, so those are made here."""

import base64
import json
import string
import uuid
import zlib
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat, ManifestContent, ManifestWriterV2
from pyiceberg.typedef import Record
from pyroaring import BitMap64

_Z85 = string.digits + string.ascii_letters + ".-:+=^!/*?&<>()[]{}@%$#"


def z85(content):
    return base64.b85encode(content, pad=True).decode().translate(str.maketrans(base64._b85alphabet.decode(), _Z85))


def vector_bytes(positions):
    return (1681511377).to_bytes(4, "little") + BitMap64(positions).serialize()


def framed(content):
    return len(content).to_bytes(4) + content + zlib.crc32(content).to_bytes(4)


def delta_actions(root, kind):
    """Every action of one kind in a local table's log, oldest first."""
    commits = sorted(Path(root, "_delta_log").glob("*.json"))
    actions = [json.loads(line) for commit in commits for line in commit.read_text().splitlines()]
    return [action[kind] for action in actions if kind in action]


def delta_commit(root, *actions):
    log = Path(root, "_delta_log")
    (log / f"{len(list(log.glob('*.json'))):020}.json").write_text("\n".join(map(json.dumps, actions)))


def delta_delete(root, positions, storage="u"):
    """Give the table's newest file a deletion vector."""
    add, content, name = delta_actions(root, "add")[-1], vector_bytes(positions), uuid.uuid4()
    vector = {"storageType": storage, "sizeInBytes": len(content), "cardinality": len(positions)}
    if storage == "i":
        vector["pathOrInlineDv"] = z85(content)
    else:
        file = Path(root, "ab", f"deletion_vector_{name}.bin")
        file.parent.mkdir(exist_ok=True)
        other = framed(vector_bytes([0]))
        file.write_bytes(b"\1" + other + framed(content))
        vector["pathOrInlineDv"] = f"ab{z85(name.bytes)}" if storage == "u" else file.as_uri()
        vector["offset"] = 1 + len(other)
    remove = {"path": add["path"], "dataChange": True, "deletionTimestamp": 1}
    delta_commit(root, {"remove": remove}, {"add": add | {"deletionVector": vector}})


def iceberg_catalog(folder, name="lake", **properties):
    catalog = SqlCatalog(name, **{"uri": f"sqlite:///{folder}/catalog.db", "warehouse": str(folder)} | properties)
    catalog.create_namespace("shop")
    return catalog


class _DeleteManifestWriter(ManifestWriterV2):
    def content(self):
        return ManifestContent.DELETES

    @property
    def _meta(self):
        return super()._meta | {"content": "deletes"}


def iceberg_delete(table, positions, kind="positions"):
    """Commit a delete file to an unpartitioned local table. `positions` lists the rows by their data file."""
    path = Path(table.location(), f"deletes-{uuid.uuid4()}")
    if kind == "vector":
        content, blobs = b"PFA1", []
        for file, rows in positions.items():
            properties = {"referenced-data-file": file, "cardinality": str(len(rows))}
            blobs.append({"type": "deletion-vector-v1", "offset": len(content), "properties": properties})
            content += framed(vector_bytes(rows))
        footer = json.dumps({"blobs": blobs}).encode()
        path.write_bytes(content + b"PFA1" + footer + len(footer).to_bytes(4, "little") + bytes(4) + b"PFA1")
    else:
        rows = [{"file_path": file, "pos": row} for file, some in positions.items() for row in some]
        pq.write_table(pa.Table.from_pylist(rows), path)
    file = DataFile.from_args(
        content=DataFileContent.EQUALITY_DELETES if kind == "equality" else DataFileContent.POSITION_DELETES,
        file_path=str(path),
        file_format=FileFormat.PUFFIN if kind == "vector" else FileFormat.PARQUET,
        partition=Record(),
        record_count=sum(map(len, positions.values())),
        file_size_in_bytes=path.stat().st_size,
    )
    file.spec_id = 0
    with table.transaction() as transaction, transaction.update_snapshot().fast_append() as append:
        writer = _DeleteManifestWriter(
            table.spec(), table.schema(), append.new_manifest_output(), append.snapshot_id, "null"
        )
        append.new_manifest_writer = lambda spec: writer
        append.append_data_file(file)
    return path
