"""A dataset's folder: its staged and published parts, and the atomic replacement of its manifest."""

import fcntl
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import BinaryIO, ClassVar

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.fs.names import MANIFEST
from airflow_provider_megadiff.fs.paths import FilePath
from airflow_provider_megadiff.local_files import sync_folder
from airflow_provider_megadiff.runtime.concurrency import map_at_once
from airflow_provider_megadiff.stores.dataset.manifest import PART_NAME

NEXT_MANIFEST = "_manifest.next"

STAGED_NAME = re.compile(r"_staged-[0-9a-f]{24}-[0-9a-f]{16}")
"""A part before its commit. The `_` hides it from Spark and pyarrow, and the missing extension from globs."""


_REFUSED_CONDITION = (
    HTTPStatus.NOT_FOUND,
    HTTPStatus.CONFLICT,
    HTTPStatus.PRECONDITION_FAILED,
    HTTPStatus.NOT_IMPLEMENTED,
)


def staged_name(part_name: str) -> str:
    """Return the name that a part has until it is published."""
    return "_staged-" + part_name.removeprefix("part-").partition(".")[0]


def is_part(name: str) -> bool:
    """Tell whether a file name is that of a part, staged or published."""
    return bool(PART_NAME.fullmatch(name) or STAGED_NAME.fullmatch(name))


@dataclass(frozen=True)
class Version:
    """A manifest's bytes as they were read, and their ETag if the store has one."""

    data: bytes
    etag: str = ""


@dataclass(frozen=True)
class Folder:
    """A dataset's folder on any file system. It checks the manifest and then writes it, which leaves a short race."""

    path: FilePath
    private: bool = False

    has_atomic_swap: ClassVar[bool] = False

    def current(self) -> Version | None:
        """Read the manifest, or return None if there is none."""
        file = self.path / MANIFEST
        with file.translate_errors("read"):
            try:
                return self._fetch(file)
            except FileNotFoundError:
                return None
            except NotADirectoryError:
                raise JobError(f"{self.path} is a file, or lies inside one. A dataset needs a folder.") from None

    def parts(self) -> list[FilePath]:
        """List the parts of every writer, staged or published."""
        return [file for file in self.path.list() if is_part(file.name)]

    def put(self, name: str, data: bytes) -> None:
        """Write a new file, durably."""
        (self.path / name).write_bytes(data)

    def publish(self, names: Iterable[str]) -> bool:
        """Give staged parts their final names. Return False if one is gone, as after another writer's commit.

        Object stores cannot rename, so they copy, and the staged parts remain for the caller to remove.
        """
        fs = self.path.fs
        move = fs.cp_file if fs.async_impl else fs.mv

        def publish_one(name: str) -> bool:
            with self.path.translate_errors("write to"):
                try:
                    move((self.path / staged_name(name)).path, (self.path / name).path)
                except FileNotFoundError:
                    return False
            return True

        return all(map_at_once(publish_one, names))

    def swap(self, expected: Version | None, data: bytes) -> bool:
        """Write the manifest, unless it is no longer the expected one."""
        unchanged = self.current() == expected
        if unchanged:
            self.put(MANIFEST, data)
        return unchanged

    def remove(self, files: Iterable[FilePath]) -> None:
        """Remove files, several at once."""
        map_at_once(FilePath.remove, files)

    def remove_if_empty(self) -> None:
        """Remove the folder itself, unless it holds anything."""
        if not self.path.fs.async_impl:  # object stores have no folders, and s3fs would remove a bucket
            with suppress(OSError):
                self.path.fs.rmdir(self.path.path)

    def _fetch(self, file: FilePath) -> Version:
        return Version(file.fs.cat_file(file.path))


class _LocalFolder(Folder):
    has_atomic_swap = True

    def put(self, name: str, data: bytes) -> None:
        with self.path.translate_errors("write to"), self._open(name, os.O_EXCL) as file:
            _write(file, data)

    def swap(self, expected: Version | None, data: bytes) -> bool:
        draft = Path(self.path.path, NEXT_MANIFEST)
        with self.path.translate_errors("write to"), self._lock(draft) as file:
            if self.current() != expected:
                return False
            _write(file, data)
            sync_folder(draft.parent)  # a manifest must not outlast a power cut that its parts' names do not
            draft.replace(draft.with_name(MANIFEST))
            sync_folder(draft.parent)
        return True

    @contextmanager
    def _lock(self, draft: Path) -> Iterator[BinaryIO]:
        """Open and lock the file of the next manifest, and remove it afterwards. A killed process loses the lock."""
        while True:
            with self._open(draft.name, 0) as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                if not _is_at(file, draft):  # the writer before us renamed it
                    continue
                try:
                    yield file
                finally:
                    if _is_at(file, draft):
                        draft.unlink()
                return

    def _open(self, name: str, flags: int) -> BinaryIO:
        mode = 0o700 if self.private else 0o777
        os.makedirs(self.path.path, mode, exist_ok=True)
        flags |= os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW
        return open(os.open(Path(self.path.path, name), flags, mode & 0o666), "wb")


def _write(file: BinaryIO, data: bytes) -> None:
    file.truncate()
    file.write(data)
    file.flush()
    os.fsync(file)


def _is_at(file: BinaryIO, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    except FileNotFoundError:
        return False


class _S3Folder(Folder):
    has_atomic_swap = True

    def put(self, name: str, data: bytes) -> None:
        # One request, so that a killed writer leaves no unfinished multipart upload to pay for.
        with self.path.translate_errors("write to"):
            self._put(name, data)

    def swap(self, expected: Version | None, data: bytes) -> bool:
        if expected is None:
            conditions = [{"IfNoneMatch": "*"}]
        else:  # Ceph and DigitalOcean Spaces match an ETag only without its quotes
            conditions = [{"IfMatch": etag} for etag in (expected.etag, expected.etag.strip('"')) if etag]
        for condition in conditions:
            status = self._put_manifest(data, condition)
            if status == HTTPStatus.OK:
                return True
            if status == HTTPStatus.CONFLICT or self.current() != expected:
                return False
        raise JobError(
            f"Cannot commit {self.path}: the store does not support conditional writes (If-Match and If-None-Match on "
            "PutObject), without which two jobs could overwrite each other. Upgrade the store, or write to another."
        )

    def _put_manifest(self, data: bytes, condition: dict[str, str]) -> int:
        """Write the manifest on a condition, and return the HTTP status. Raise faults that are not the condition's."""
        with self.path.translate_errors("write to"):
            try:
                self._put(MANIFEST, data, **condition)
            except OSError as error:
                response = getattr(error.__cause__, "response", {})
                status: int = response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
                if status not in _REFUSED_CONDITION:
                    raise
                return status
        return HTTPStatus.OK

    def _put(self, name: str, data: bytes, **conditions: str) -> None:
        bucket, key, _ = self.path.fs.split_path((self.path / name).path)
        self.path.fs.call_s3("put_object", Bucket=bucket, Key=key, Body=data, **conditions)

    def _fetch(self, file: FilePath) -> Version:
        # In this order, a commit in between can only make our own commit fail.
        etag = file.fs.info(file.path, refresh=True).get("ETag", "")
        return Version(file.fs.cat_file(file.path), etag)


def folder_at(path: FilePath, *, private: bool = False) -> Folder:
    """Choose the class of folder that commits most safely on this path's file system."""
    if path.is_local:
        return _LocalFolder(path, private)
    if path.is_on_s3:
        return _S3Folder(path, private)
    return Folder(path, private)
