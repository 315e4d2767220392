"""Read a dataset: the parts that one manifest lists, each checked before any of its rows is yielded."""

import hashlib
import zlib
from collections.abc import Collection
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from posixpath import dirname

from airflow_provider_megadiff.errors import DataError, JobError, MegadiffError, TransientError
from airflow_provider_megadiff.fs.listing import Listing, list_files, list_strays
from airflow_provider_megadiff.fs.names import MANIFEST
from airflow_provider_megadiff.fs.paths import FilePath, locate
from airflow_provider_megadiff.runtime.batches import Batches
from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.files import DatasetSource, FileSource, InferredSource
from airflow_provider_megadiff.spec.source import Source
from airflow_provider_megadiff.spec.summary import Origin
from airflow_provider_megadiff.stores.base import FULL_SCAN, OpenSource, ScanRequest
from airflow_provider_megadiff.stores.dataset.folder import Folder, folder_at, is_part
from airflow_provider_megadiff.stores.dataset.formats import part_format
from airflow_provider_megadiff.stores.dataset.manifest import PART_NAME, DataFile, Manifest
from airflow_provider_megadiff.stores.dataset.storage import Storage
from airflow_provider_megadiff.stores.dataset.union import union
from airflow_provider_megadiff.stores.partitions import Partitioning
from airflow_provider_megadiff.stores.typed_files import map_files
from airflow_provider_megadiff.values.schema import Schema

_CURE = "Restore the dataset, or write it again."


@dataclass(frozen=True)
class _PartSplit:
    folder: Folder
    part_format: str
    storage: Storage
    part: DataFile

    def read(self) -> Batches:
        file = self.folder.path / self.part.name
        with file.translate_errors("read"):
            try:
                data = file.fs.cat_file(file.path)
            except FileNotFoundError:
                raise self._missing_part_error() from None
        if len(data) != self.part.bytes:
            raise DataError(f"{file} has {len(data):,} bytes, but was written with {self.part.bytes:,}. {_CURE}")
        if zlib.crc32(data) != self.part.crc32:
            raise DataError(f"{file} has changed since it was written. {_CURE}")
        rows = 0
        for batch in part_format(self.part_format).read(data, self.storage, str(file)):
            rows += batch.num_rows
            yield batch
        if rows != self.part.rows:
            raise DataError(f"{file} has {rows:,} rows, but the manifest counts {self.part.rows:,}. {_CURE}")

    def location(self, row: int) -> str:
        return f"{self.folder.path / self.part.name}, row {row + 1}"

    def _missing_part_error(self) -> MegadiffError:
        current = self.folder.current()
        if current is not None and self.part.name.encode() in current.data:
            return DataError(f"{self.folder.path} lacks its part {self.part.name}. {_CURE}")
        return TransientError(f"{self.folder.path} was replaced while it was being read. Run the job again.")


def locate_dataset(source: Source, resolve: Resolver) -> FilePath | None:
    """Return the source's path, if it is of a type that can name a dataset's folder."""
    if not isinstance(source, DatasetSource | InferredSource):
        return None
    return locate(source.path, source.conn_id, resolve)


def is_dataset(path: FilePath) -> bool:
    """Tell whether a folder is a dataset. Parts without a manifest count, since an unfinished job left them."""
    if (path / MANIFEST).exists():
        return True
    return path.exists() and any(map(is_part, path.list_names()))


def open_source(source: DatasetSource, resolve: Resolver, request: ScanRequest) -> AbstractContextManager[OpenSource]:
    """Open the dataset's current version."""
    return nullcontext(_open_folder(locate(source.path, source.conn_id, resolve), request))


def datasets_or_files(
    path: FilePath, extensions: Collection[str], source: FileSource, request: ScanRequest = FULL_SCAN
) -> OpenSource | Listing:
    """List a path's files, or open them as datasets if they are parts: only a manifest knows what is committed.

    A part that is named by its own path is a plain file.
    """
    if is_dataset(path):
        return _open_folder(path, request)
    listing = request.listing or list_files(path, extensions, source.exclude)
    files = listing.files
    plain = [file for file in files if not PART_NAME.fullmatch(file.name)]
    if len(plain) == len(files) or files == [path]:
        return listing
    if plain:
        raise JobError(f"{path} holds both datasets and other files, such as {plain[0]}. Name one kind with a glob.")
    partitioning = Partitioning.find(listing, source)
    request = request.including(partitioning.names)
    folders = list(dict.fromkeys(FilePath(file.fs, dirname(file.path), dirname(file.label) or ".") for file in files))
    stores = dict(zip(folders, map_files(partial(_open_current_version, request=request), folders), strict=True))
    # A dataset that has lost all its parts must fail when it is read, like one that has lost some.
    bare = (folder for folder in listing.manifest_folders if folder not in stores and not folder_at(folder).parts())
    stores |= {folder: store for folder in bare if (store := _open_current_version(folder, request)).splits}
    return union(str(path), partitioning, stores).with_listing(listing)


def _open_folder(path: FilePath, request: ScanRequest) -> OpenSource:
    """Open one dataset, and list what else its folder holds."""
    return replace(
        _open_current_version(path, request), skipped=list_strays(path, is_part), files=frozenset([path.real_path])
    )


def _add_layouts(storage: Storage) -> Schema:
    types = {name: layout.type for name, layout in storage.layouts.items()}
    return replace(storage.schema, columns=tuple(replace(c, layout=types.get(c.name)) for c in storage.schema.columns))


def _open_current_version(path: FilePath, request: ScanRequest) -> OpenSource:
    folder = folder_at(path)
    current = folder.current()
    if current is None:
        raise JobError(
            f"There is no dataset at {path}: it has no {MANIFEST}. Check the path, and that the job which writes "
            "it has finished. To read loose parts as plain files, rename them."
        )
    manifest = Manifest.load(current.data, str(path / MANIFEST))
    schema = _add_layouts(manifest.storage)
    storage = replace(manifest.storage, unread=frozenset(schema.names).difference(request.narrow(schema).names))
    splits = [_PartSplit(folder, manifest.part_format, storage, part) for part in manifest.parts]
    row_windows = [part.windows for part in manifest.parts]
    size = sum(part.bytes for part in manifest.parts)
    origin = Origin(files=len(splits), bytes=size, version=hashlib.sha256(current.data).hexdigest()[:16])
    return OpenSource(str(path), schema, splits, manifest.rows, manifest.window, row_windows=row_windows, origin=origin)
