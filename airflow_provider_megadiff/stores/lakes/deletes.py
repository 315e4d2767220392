"""Read the positions of deleted rows, from deletion vectors and from Iceberg's position delete files.

Each is read by the split that needs it, so that only one file's deletes are in memory at a time.
"""

import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pyarrow.compute as pc
from pyroaring import BitMap64

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.formats.parquet.file import plan_readers, read_footer
from airflow_provider_megadiff.fs.paths import FilePath
from airflow_provider_megadiff.values.arrays import Indices

_VECTOR_MAGIC = bytes.fromhex("d1d33964")
_PUFFIN_MAGIC = b"PFA1"
_PUFFIN_TAIL_BYTES = 12
"""The footer's length, its flags and the magic."""


class Deletes(Protocol):
    """Rows that were deleted from one data file. It can be sent to workers."""

    def find_positions(self, rows: range) -> Indices:
        """Return the deleted positions among these, in any order. The file's first row has position 0."""


@dataclass(frozen=True)
class InlineVector:
    """A deletion vector that Delta's log holds itself."""

    content: bytes
    location: str
    cardinality: int | None
    """How many rows it deletes, if the table's metadata says."""

    def find_positions(self, rows: range) -> Indices:
        if not self.content.startswith(_VECTOR_MAGIC):
            raise _damage_error(self.location)
        try:
            bitmap = BitMap64.deserialize(self.content[len(_VECTOR_MAGIC) :])
        except (ValueError, IndexError):
            raise _damage_error(self.location) from None
        if self.cardinality not in (None, len(bitmap)):
            raise _damage_error(self.location)
        return np.array((bitmap & BitMap64(rows)).to_array(), np.int64)


@dataclass(frozen=True)
class StoredVector:
    """A deletion vector in a file. Delta and Iceberg both put its length before it, and its checksum after it."""

    path: FilePath
    offset: int
    cardinality: int | None

    def find_positions(self, rows: range) -> Indices:
        with self.path.open() as file:
            if not 0 <= self.offset <= (self.path.size or self.offset):
                raise _damage_error(str(self.path))
            file.seek(self.offset)
            content = file.read(min(int.from_bytes(file.read(4)), self.path.size or 0))
            if file.read(4) != zlib.crc32(content).to_bytes(4):
                raise _damage_error(str(self.path))
        return InlineVector(content, str(self.path), self.cardinality).find_positions(rows)


@dataclass(frozen=True)
class PositionDeletes:
    """A Parquet file that lists deleted rows by their data file and position."""

    path: FilePath
    data_file: str
    """The data file's location, exactly as the table's metadata has it."""

    def find_positions(self, rows: range) -> Indices:
        footer = read_footer(self.path)
        if not {"file_path", "pos"} <= set(footer.arrow.names):
            raise DataError(f"{self.path} lacks the columns of a position delete file. Repair the table.")
        (reader,) = plan_readers([footer])
        found = [np.empty(0, np.int64)]
        for _, batch in reader.select({"file_path", "pos"}).read(footer.row_groups):
            positions = batch["pos"].filter(pc.equal(batch["file_path"], self.data_file)).to_numpy()
            found.append(positions[(positions >= rows.start) & (positions < rows.stop)])
        return np.concatenate(found)


def list_puffin_vectors(path: FilePath) -> dict[str, StoredVector]:
    """Read the footer of an Iceberg Puffin file, and return its deletion vectors by their data file's location."""
    tail = path.read_bytes(-_PUFFIN_TAIL_BYTES)
    if not tail.endswith(_PUFFIN_MAGIC):
        raise _damage_error(str(path))
    if tail[4] & 1:
        raise DataError(f"{path} has a compressed footer, which megadiff cannot read. Use a 'spark_sql' source.")
    footer = path.read_bytes(-_PUFFIN_TAIL_BYTES - int.from_bytes(tail[:4], "little"))[:-_PUFFIN_TAIL_BYTES]
    try:
        blobs = [blob for blob in json.loads(footer)["blobs"] if blob["type"] == "deletion-vector-v1"]
        return {blob["properties"]["referenced-data-file"]: _locate_blob(path, blob) for blob in blobs}
    except (ValueError, KeyError, TypeError):
        raise _damage_error(str(path)) from None


def _locate_blob(path: FilePath, blob: Mapping[str, Any]) -> StoredVector:
    cardinality = blob["properties"].get("cardinality")
    return StoredVector(path, int(blob["offset"]), None if cardinality is None else int(cardinality))


def _damage_error(location: str) -> DataError:
    return DataError(f"{location} has a deletion vector that is damaged, or in an unknown format. Repair the table.")
