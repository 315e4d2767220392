"""Read a full export of a DynamoDB table through its manifests, so that a missing part is always noticed."""

import gzip
import posixpath
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import msgspec

from airflow_provider_megadiff.errors import DataError, JobError
from airflow_provider_megadiff.fs.listing import list_strays
from airflow_provider_megadiff.fs.paths import FilePath, locate
from airflow_provider_megadiff.runtime.batches import BATCH_BYTES, Batches
from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.databases import DynamoDBExportSource
from airflow_provider_megadiff.spec.limits import MAX_RECORD_BYTES
from airflow_provider_megadiff.spec.summary import Origin
from airflow_provider_megadiff.stores.base import OpenSource, ScanRequest
from airflow_provider_megadiff.stores.dynamodb.items import read_items, schema_of, with_marks

_SUMMARY, _FILES = "manifest-summary.json", "manifest-files.json"
_COPY_AGAIN = "Copy the export again, or make a new one."


class _Summary(msgspec.Struct, rename="camel"):
    output_format: str
    export_type: str = "FULL_EXPORT"
    item_count: int | None = None


class _ManifestEntry(msgspec.Struct):
    items: int = msgspec.field(name="itemCount")
    key: str = msgspec.field(name="dataFileS3Key")


class _Line(msgspec.Struct):
    item: msgspec.Raw = msgspec.field(name="Item")


@dataclass(frozen=True)
class _DataFile:
    file: FilePath
    items: int
    fields: Sequence[str] | None
    marked: bool = False

    def read(self) -> Batches:
        found, decoder = 0, msgspec.json.Decoder(_Line)
        with self.file.open() as compressed, gzip.GzipFile(fileobj=compressed) as lines:
            try:
                while block := lines.read(BATCH_BYTES // 2) + lines.readline(MAX_RECORD_BYTES):
                    items = msgspec.json.encode([line.item for line in decoder.decode_lines(block)])
                    batch = read_items([items], self.fields, str(self.file), self.marked)
                    found += batch.num_rows
                    yield batch
            except (gzip.BadGzipFile, zlib.error, EOFError, msgspec.DecodeError, RecursionError):
                raise DataError(f"{self.file} is damaged, or holds no exported items. {_COPY_AGAIN}") from None
        if found != self.items:
            raise DataError(f"{self.file} holds {found:,} items, but the manifest says {self.items:,}. {_COPY_AGAIN}")

    def location(self, row: int) -> str:
        return f"{self.file}, item {row + 1}"


@contextmanager
def open_source(source: DynamoDBExportSource, resolve: Resolver, request: ScanRequest) -> Iterator[OpenSource]:
    """Check the export's manifests, and plan a split for each data file."""
    path = source.path.removesuffix(_SUMMARY).removesuffix(_FILES)
    folder = locate(path or ".", source.conn_id, resolve)
    if not (folder / _SUMMARY).exists():
        raise JobError(
            f"There is no {_SUMMARY} in {folder}. Give the folder AWSDynamoDB/<export id> of a finished export."
        )
    try:
        summary = msgspec.json.decode((folder / _SUMMARY).read_bytes(), type=_Summary)
        if (summary.export_type, summary.output_format) != ("FULL_EXPORT", "DYNAMODB_JSON"):
            raise JobError(f"{folder} is an incremental export, or one in Ion. Make a full one in DynamoDB JSON.")
        listed = msgspec.json.Decoder(_ManifestEntry).decode_lines((folder / _FILES).read_bytes())
    except msgspec.DecodeError as error:
        raise DataError(f"{folder}: a manifest is damaged ({error}). {_COPY_AGAIN}") from None
    # Only the file name is used, so that an export can be read wherever it was copied to.
    counts = {posixpath.basename(entry.key): entry.items for entry in listed}
    rows = sum(counts.values())
    if summary.item_count not in (None, rows):
        raise DataError(
            f"{folder}: its files hold {rows:,} items, but the summary says {summary.item_count:,}. {_COPY_AGAIN}"
        )
    files = [_DataFile(folder / "data" / name, items, source.fields) for name, items in counts.items()]
    opened = OpenSource(str(folder), schema_of(source.fields), files, rows, with_marks=with_marks)
    skipped = list_strays(folder / "data", counts.__contains__)
    yield replace(opened, skipped=skipped, files=frozenset([folder.real_path]), origin=Origin(files=len(files)))
