"""Paths on any fsspec file system, and the files that a source names."""

import errno
import logging
import os
import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import filterfalse
from typing import Any, BinaryIO, Literal
from urllib.parse import unquote

import fsspec
from fsspec.implementations.local import LocalFileSystem

from airflow_provider_megadiff.secrets import remove_secrets
from airflow_provider_megadiff.spec.access import FileAccess, Resolver, access
from airflow_provider_megadiff.spec.base import is_url
from airflow_provider_megadiff.spec.errors import JobError, MegadiffError, TransientError, missing_extra

_log = logging.getLogger(__name__)

_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_S3 = ("s3", "s3a")
_READ_AHEAD = 4 * 2**20  # s3fs would fetch 50 MB, most of which belongs to other splits
_WILDCARD = re.compile(r"[*?\[]")
_CLIENTS = ("aiobotocore", "aiohttp", "botocore", "fsspec")
"""Libraries whose own errors reach us through a file system."""
_WRONG_PLACE = (errno.EEXIST, errno.EINVAL, errno.ELOOP, errno.ENAMETOOLONG, errno.EROFS, errno.ESPIPE)


@dataclass(frozen=True, repr=False)
class FilePath:
    """A file or folder, which need not exist. Picklable, with its credentials."""

    fs: fsspec.AbstractFileSystem
    path: str
    """As `fs` knows it."""
    label: str = field(compare=False)
    """As the user knows it, without secrets."""
    size: int | None = field(default=None, compare=False)
    """The bytes that it held when it was listed."""

    def __str__(self) -> str:
        return self.label

    def __repr__(self) -> str:
        return f"FilePath({self.label!r})"

    def __truediv__(self, name: str) -> "FilePath":
        return FilePath(self.fs, posixpath.join(self.path, name), posixpath.join(self.label, name))

    @property
    def name(self) -> str:
        return posixpath.basename(self.label.rstrip("/"))

    @property
    def codec(self) -> str | None:
        """The compression that the name tells of."""
        return _CODECS.get(posixpath.splitext(self.name)[1].lower())

    @property
    def extension(self) -> str:
        """Such as ".csv", also for "A.CSV.gz"."""
        stem, last = posixpath.splitext(self.name.lower())
        return posixpath.splitext(stem)[1] if last in _CODECS else last

    @property
    def is_local(self) -> bool:
        return isinstance(self.fs, LocalFileSystem)

    @contextmanager
    def faults(self, action: str) -> Iterator[None]:
        """Turn the file system's errors into ours. `action` is a verb, such as "read"."""
        try:
            yield
        except Exception as error:
            if isinstance(error, OSError) or type(error).__module__.startswith(_CLIENTS):
                raise _explained(error, f"Cannot {action} {self}") from None
            raise

    @contextmanager
    def open(self, mode: Literal["rb", "wb"] = "rb") -> Iterator[BinaryIO]:
        """Writing makes the folders above the file."""
        with self.faults("read" if mode == "rb" else "write"):
            if mode == "wb" and not self.fs.async_impl:  # object stores have no folders, and s3fs would make a bucket
                self.fs.makedirs(posixpath.dirname(self.path), exist_ok=True)
            options = {"block_size": _READ_AHEAD} if mode == "rb" and self.fs.async_impl else {}
            with open(self.path, mode) if self.is_local else self.fs.open(self.path, mode, **options) as file:
                yield file

    def check_size(self, file: BinaryIO) -> None:
        """For a file that is read in parts, which must all come from the one that was listed. Moves its position."""
        if self.size not in (None, file.seek(0, os.SEEK_END)):
            raise TransientError(f"{self} changed while it was being read. Run the job again once it is complete.")

    def read_bytes(self, start: int | None = None, end: int | None = None) -> bytes:
        with self.faults("read"):
            return bytes(self.fs.cat_file(self.path, start=start, end=end))

    def write_bytes(self, content: bytes) -> None:
        with self.open("wb") as file:
            file.write(content)

    def exists(self) -> bool:
        return self._info() is not None

    def list(self) -> Sequence["FilePath"]:
        """The files and folders directly inside, by name. A folder that does not exist is empty."""
        return [self._inner(info) for info in self._entries()]

    def remove(self) -> None:
        """Remove a file, if it exists, or a folder with all that it holds."""
        info = self._info()
        if info is None:
            return
        if info["type"] == "directory" and not info.get("islink"):
            for inner in self.list():
                inner.remove()
        with self.faults("remove"):
            try:
                if info["type"] != "directory" or info.get("islink"):
                    self.fs.rm_file(self.path)
                elif not self.fs.async_impl:
                    self.fs.rmdir(self.path)
            except FileNotFoundError:  # another process was quicker
                return

    def _info(self) -> dict[str, Any] | None:
        with self.faults("reach"):
            try:
                return dict(self.fs.info(self.path))
            except (FileNotFoundError, NotADirectoryError):
                return None

    def _entries(self) -> Sequence[dict[str, Any]]:
        with self.faults("list"):
            try:
                entries = self.fs.ls(self.path, detail=True)
            except FileNotFoundError:
                return []
        inside = [info for info in entries if info["name"].strip("/") != self.path.strip("/")]
        return sorted(inside, key=lambda info: info["name"])

    def _inner(self, info: dict[str, Any]) -> "FilePath":
        path = info["name"].rstrip("/")
        label = posixpath.join(self.label, path.removeprefix(self.path).lstrip("/"))
        return FilePath(self.fs, path, label, info.get("size"))


def _explained(error: Exception, what: str) -> MegadiffError:
    """The error's own text is left out unless the system wrote it, since it can hold a signed URL."""
    code = getattr(error, "errno", None)
    if isinstance(error, FileNotFoundError):
        return JobError(f"{what}: there is no such file, folder or bucket. Check the path.")
    if getattr(error.__cause__, "response", {}).get("Error", {}).get("Code") in ("ExpiredToken", "RequestTimeout"):
        return TransientError(f"{what}: the request or its credentials expired. Run the job again.")
    if isinstance(error, PermissionError):
        return JobError(f"{what}: permission is denied. Check the access rights, and the credentials in 'conn_id'.")
    if "Credential" in type(error).__name__:
        return JobError(f"{what}: there are no credentials. Name a connection in 'conn_id'.")
    if code in (errno.ENOSPC, errno.EDQUOT):
        return TransientError(f"{what}: the disk is full. Free some space, and run the job again.")
    cause = os.strerror(code).lower() if isinstance(code, int) else type(error).__name__
    if isinstance(error, IsADirectoryError | NotADirectoryError) or code in _WRONG_PLACE or "Param" in cause:
        return JobError(f"{what}: {cause}. Check the path.")
    return TransientError(f"{what}: {cause}. Check that the store can be reached, and run the job again.")


def locate(path: str, conn_id: str | None, resolve: Resolver) -> FilePath:
    """A path on this machine, or an fsspec URL."""
    options = {} if conn_id is None else access(resolve, conn_id, FileAccess).storage_options
    if not is_url(path):
        return FilePath(LocalFileSystem(), LocalFileSystem._strip_protocol(path), path)
    label, scheme = remove_secrets(path), path.partition("://")[0]
    if scheme in _S3 and options.keys() & {"host", "port"}:  # s3fs would take them, and fail at its first call
        raise JobError(f"{label}: the connection {conn_id!r} is not for S3. Name one of the type 'aws' in 'conn_id'.")
    try:
        # A cached listing would hide another writer's commit.
        fs, inner = fsspec.url_to_fs(path, **options | {"use_listings_cache": False})
    except ImportError as error:
        if scheme in _S3:
            raise missing_extra("s3", f"Reaching {label}") from None
        raise JobError(f"{label}: its file system is not installed. {error}") from None
    except (ValueError, TypeError):
        raise JobError(f"{label}: fsspec knows no file system {scheme!r} with these settings. Check the URL.") from None
    except OSError as error:
        raise _explained(error, f"Cannot reach {label}") from None
    return FilePath(fs, inner, label)


def list_files(place: FilePath, extensions: Collection[str] | None) -> tuple[FilePath, list[FilePath]]:
    """The path that all lie under, and a file, or those in a folder or glob, by name. There is at least one.

    A folder gives, at any depth, the files that have one of the extensions (such as ".csv") or none at all.
    """
    if (info := place._info()) is None:
        return _matches(place, extensions)
    if place.is_local and not os.path.isfile(place.path) and not os.path.isdir(place.path):
        raise JobError(f"{place} is a pipe or device, which can be read only once. Save it as a file first.")
    if info["type"] != "directory":
        return place, [replace(place, size=os.path.getsize(place.path) if place.is_local else info.get("size"))]
    if files := list(_walk(place, extensions)):
        return place, files
    wanted = " or ".join(extensions or ["data"])
    raise JobError(f"The folder {place} holds no {wanted} file. Check the path, or name the files with a glob.")


def partition_of(file: FilePath, root: FilePath) -> dict[str, str | None]:
    """The values in the names of the folders between the two, as Hive and Spark write them: day=2024-05-01."""
    pairs = (folder.split("=", 1) for folder in file.path.removeprefix(root.path).split("/")[:-1] if "=" in folder)
    return {unquote(name): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value) for name, value in pairs}


def _hidden(name: str) -> bool:
    """Markers and work in progress, such as _SUCCESS, _temporary and .part.crc, but no partition such as _day=1."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _followed(folder: FilePath, info: dict[str, Any]) -> tuple[FilePath, bool]:
    """An entry of a listing, and whether it is a folder. A listing describes a link, and not what it leads to."""
    inner = folder._inner(info)
    if info.get("islink") and inner.is_local:
        with inner.faults("reach"):
            return replace(inner, size=os.path.getsize(inner.path)), os.path.isdir(inner.path)
    return inner, info["type"] == "directory"


def _walk(folder: FilePath, extensions: Collection[str] | None) -> Iterator[FilePath]:
    others = []
    for info in folder._entries():
        if (name := folder._inner(info).name) == "_delta_log":
            raise JobError(
                f"{folder} is a Delta table, whose files also hold rows that were deleted or replaced. "
                "Read it with a 'spark_sql' source, or name the files with a glob."
            )
        if _hidden(name):
            continue
        inner, is_folder = _followed(folder, info)
        if is_folder:
            yield from _walk(inner, extensions)
        elif extensions is None or not inner.extension or inner.extension in extensions:
            yield inner
        else:
            others.append(inner)
    if others:
        more = f" and {len(others) - 1:,} more beside it" * (len(others) > 1)
        _log.warning("Not read, for its extension: %s%s. To read such files, name them with a glob.", others[0], more)


def _matches(pattern: FilePath, extensions: Collection[str] | None) -> tuple[FilePath, list[FilePath]]:
    typed = (pattern.label if pattern.is_local else pattern.path).rstrip("/")  # the working folder's name is no pattern

    def names_a_folder(wildcard: re.Match[str]) -> bool:
        """As the brackets of `Data [2024]/*.csv` do."""
        _, slash, below = typed[wildcard.start() :].partition("/")
        return bool(slash) and replace(pattern, path=pattern.path.removesuffix(below)).exists()

    wildcard = next(filterfalse(names_a_folder, _WILDCARD.finditer(typed)), None)
    if wildcard is None:
        raise JobError(f"There is no file or folder {pattern}. Check the path.")
    steps = typed[typed.rfind("/", 0, wildcard.start()) + 1 :]
    root = FilePath(pattern.fs, pattern.path.removesuffix(steps), pattern.label.partition(steps)[0])
    with pattern.faults("list"):
        found = pattern.fs.glob(_WILDCARD.sub(r"[\g<0>]", root.path) + steps, detail=True)
    hides = not any(map(_hidden, steps.split("/")))
    files: dict[FilePath, None] = {}  # `**` matches a folder as well as its files
    for path, info in sorted(found.items()):
        if not (hides and any(map(_hidden, path.removeprefix(root.path).split("/")))):
            match, is_folder = _followed(root, info)
            files |= dict.fromkeys(_walk(match, extensions) if is_folder else [match])
    if not files:
        raise JobError(f"No file matches {pattern}. Check the pattern.")
    return root, list(files)
