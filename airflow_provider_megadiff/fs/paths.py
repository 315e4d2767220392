"""Read, write and list paths on any fsspec file system, and translate their errors."""

import errno
import os
import posixpath
import socket
import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, BinaryIO, Literal, NamedTuple, cast

import fsspec
from fsspec.implementations.local import LocalFileSystem

from airflow_provider_megadiff.errors import DataError, JobError, MegadiffError, TransientError, missing_extra
from airflow_provider_megadiff.fs.s3_listing import list_prefix
from airflow_provider_megadiff.redaction import note_path
from airflow_provider_megadiff.secrets import remove_secrets
from airflow_provider_megadiff.spec.access import FileAccess, Resolver, access
from airflow_provider_megadiff.spec.base import is_database_url, is_url

Version = Mapping[str, str]

_REMOTE_ATTRIBUTES = ("size", "ETag", "etag", "generation", "mtime", "modify", "modificationTime")
_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_S3 = ("s3", "s3a")
_READ_AHEAD = 4 * 2**20  # s3fs would fetch 50 MB, most of which belongs to other splits
_CLIENTS = frozenset({"aiobotocore", "aiohttp", "botocore", "fsspec"})
"""Libraries whose own errors reach us through a file system."""
_BAD_PATH_ERRNOS = (errno.EEXIST, errno.EINVAL, errno.ELOOP, errno.ENAMETOOLONG, errno.EROFS, errno.ESPIPE)


@dataclass(frozen=True, repr=False)
class FilePath:
    """A file or folder, which need not exist. It can be sent to workers, and carries its credentials."""

    fs: fsspec.AbstractFileSystem
    path: str
    """The path in the form that `fs` takes."""
    label: str = field(compare=False)
    """The path as the user wrote it, without secrets. Messages show this."""
    size: int | None = field(default=None, compare=False)
    """The size in bytes when it was listed."""
    version: Version | None = field(default=None, compare=False)
    """The one version that may be read, if the file was listed for a source."""
    compression: str | None = field(default=None, compare=False)
    """The codec that a job names, for a file whose extension does not give one."""

    def __str__(self) -> str:
        note_path(self.label)
        return self.label

    def __repr__(self) -> str:
        return f"FilePath({self.label!r})"

    def __truediv__(self, name: str) -> "FilePath":
        return FilePath(self.fs, posixpath.join(self.path, name), posixpath.join(self.label, name))

    @property
    def name(self) -> str:
        """The last part of the path."""
        return self.label.rstrip("/").rpartition("/")[2]

    @property
    def codec(self) -> str | None:
        """The compression codec: from the extension, or else from the job."""
        return _CODECS.get(posixpath.splitext(self.name)[1].lower(), self.compression)

    @property
    def extension(self) -> str:
        """The format's extension in lower case, such as ".csv" for "A.CSV.gz"."""
        stem, last = posixpath.splitext(self.name.lower())
        return posixpath.splitext(stem)[1] if last in _CODECS else last

    @property
    def is_local(self) -> bool:
        """Whether the path is on this machine's file system."""
        return isinstance(self.fs, LocalFileSystem)

    @property
    def is_on_s3(self) -> bool:
        """Whether the path is on S3, or on a store that speaks its protocol."""
        return "s3" in self.fs.protocol

    @cached_property
    def real_path(self) -> str:
        """An identifier that is the same for every path or link that leads here."""
        return os.path.realpath(self.path) if self.is_local else f"{self.fs._fs_token}:{self.path.rstrip('/')}"

    @contextmanager
    def translate_errors(self, action: str) -> Iterator[None]:
        """Turn the file system's errors into megadiff's. `action` is a verb for the message, such as "read"."""
        try:
            yield
        except Exception as error:
            if self.version and action == "read" and self._is_gone(error):
                raise self._changed_error() from None
            if isinstance(error, OSError) or type(error).__module__.partition(".")[0] in _CLIENTS:
                raise _translate_error(error, f"Cannot {action} {self}") from None
            raise

    @contextmanager
    def open(self, mode: Literal["rb", "wb"] = "rb") -> Iterator[BinaryIO]:
        """Open the file. Writing creates its parent folders, and reading checks its pinned version."""
        with self.translate_errors("read" if mode == "rb" else "write"):
            if mode == "wb" and not self.fs.async_impl:  # object stores have no folders, and s3fs would make a bucket
                self.fs.makedirs(posixpath.dirname(self.path), exist_ok=True)
            options = {"block_size": _READ_AHEAD} if mode == "rb" and self.fs.async_impl else {}
            with (
                open(self.path, mode) if self.is_local else self.fs.open(self.path, mode, **options) as file,
                self.unchanged(file) if mode == "rb" else nullcontext(),
            ):
                yield file

    def pin(self) -> "FilePath":
        """Return the file with the version that it has now. Reading any other is then a transient error."""
        if not self.is_local:
            return self  # the listing already gave its version
        with self.translate_errors("reach"):
            status = os.stat(self.path)
        if not stat.S_ISREG(status.st_mode):
            raise JobError(f"{self} is a pipe or device, which can be read only once. Save it as a file first.")
        return replace(self, size=status.st_size, version=local_version(status))

    @contextmanager
    def unchanged(self, file: BinaryIO) -> Iterator[None]:
        """Check that an open file has the pinned version, before and after it is read."""
        self.check_version(file)
        try:
            yield
        except DataError:  # a file that is being rewritten looks damaged
            self.check_version(file)
            raise
        self.check_version(file)

    def check_version(self, file: BinaryIO) -> None:
        """Raise `TransientError` if an open file no longer has the pinned version."""
        if self.version is None:
            return
        if self.is_local:
            found = local_version(os.stat(self.path))
        else:  # s3fs asks for each range on the condition that the ETag is still the one in `details`
            found = remote_version(cast(Any, file).details if self.is_on_s3 else self.fs.info(self.path))
        if not is_same_version(self.version, found):
            raise self._changed_error()

    def _is_gone(self, error: Exception) -> bool:
        """Tell whether an error means that the file was removed, or replaced so that s3fs finds another ETag."""
        if self.is_on_s3:
            from s3fs.utils import FileExpired  # s3fs is an optional dependency

            return isinstance(error, FileNotFoundError | FileExpired)
        return isinstance(error, FileNotFoundError)

    def _changed_error(self) -> TransientError:
        return TransientError(f"{self} changed while it was being read. Run the job again once it is complete.")

    def read_bytes(self, start: int | None = None, end: int | None = None) -> bytes:
        """Read the file, or a byte range of it."""
        with self.translate_errors("read"):
            return bytes(self.fs.cat_file(self.path, start=start, end=end))

    def write_bytes(self, content: bytes) -> None:
        """Create or overwrite the file."""
        with self.open("wb") as file:
            file.write(content)

    def exists(self) -> bool:
        """Tell whether there is a file or folder at this path."""
        return self._fetch_info() is not None

    def is_folder(self) -> bool:
        """Tell whether this is a folder, or a link to one."""
        if self.is_local:
            return os.path.isdir(self.path)
        info = self._fetch_info()
        return info is not None and info["type"] == "directory"

    def find_entry(self) -> "Entry | None":
        """Say whether this is a file or a folder, or return None if it does not exist."""
        info = self._fetch_info()
        if info is None:
            return None
        if self.is_local:
            return Entry(self, self.is_folder())
        # Hadoop and Azure mark a folder with an empty object of its name.
        if info["type"] == "directory" or (info.get("size") == 0 and self.list_entries()):
            return Entry(self, is_folder=True)
        return Entry(replace(self, size=info.get("size"), version=remote_version(info)), is_folder=False)

    def list_entries(self) -> Sequence["Entry"]:
        """List all that is directly inside, with links followed and without the empty objects that mark folders."""
        entries = [self._build_entry(info) for info in (self._list_s3() if self.is_on_s3 else self._list_infos())]
        folders = {entry.path.path for entry in entries if entry.is_folder}
        return [entry for entry in entries if entry.is_folder or entry.path.size or entry.path.path not in folders]

    def _build_entry(self, info: dict[str, Any]) -> "Entry":
        inner = self._build_child(info)
        if not self.is_local:
            is_folder = info["type"] == "directory"
            return Entry(inner if is_folder else replace(inner, version=remote_version(info)), is_folder)
        if info.get("islink"):  # a listing describes the link, and not what it leads to
            return Entry(replace(inner, size=None), inner.is_folder(), is_link=True)
        return Entry(inner, info["type"] == "directory")

    def _list_s3(self) -> Sequence[dict[str, Any]]:
        with self.translate_errors("list"):
            return list_prefix(self.fs, self.path)

    def list(self) -> Sequence["FilePath"]:
        """List the files and folders directly inside, sorted by name. A folder that does not exist is empty."""
        return [self._build_child(info) for info in self._list_infos()]

    def list_names(self) -> Sequence[str]:
        """List only the names that `list` gives, in any order. On a disk, that saves a system call for each."""
        if not self.is_local:
            return [inner.name for inner in self.list()]
        with self.translate_errors("list"):
            try:
                return os.listdir(self.path)
            except (FileNotFoundError, NotADirectoryError):
                return []

    def remove(self) -> None:
        """Remove a file, if it exists, or a folder with all that it holds."""
        info = self._fetch_info()
        if info is None:
            return
        if info["type"] == "directory" and not info.get("islink"):
            for inner in self.list():
                inner.remove()
        with self.translate_errors("remove"):
            try:
                if info["type"] != "directory" or info.get("islink"):
                    self.fs.rm_file(self.path)
                elif not self.fs.async_impl:
                    self.fs.rmdir(self.path)
            except FileNotFoundError:  # another process removed it first
                return

    def _fetch_info(self) -> dict[str, Any] | None:
        with self.translate_errors("reach"):
            try:
                return dict(self.fs.info(self.path))
            except (FileNotFoundError, NotADirectoryError):
                return None

    def _list_infos(self) -> Sequence[dict[str, Any]]:
        with self.translate_errors("list"):
            try:
                entries = self.fs.ls(self.path, detail=True)
            except FileNotFoundError:
                return []
        inside = [info for info in entries if info["name"].strip("/") != self.path.strip("/")]
        return sorted(inside, key=lambda info: info["name"])

    def _build_child(self, info: dict[str, Any]) -> "FilePath":
        path = info["name"].rstrip("/")
        label = posixpath.join(self.label, path.removeprefix(self.path).lstrip("/"))
        return FilePath(self.fs, path, label, info.get("size"))


class Entry(NamedTuple):
    """A file or folder that exists."""

    path: FilePath
    is_folder: bool
    is_link: bool = False


def local_version(status: os.stat_result) -> Version:
    """Build the version of a file on a disk. Inodes are compared on one machine only, since mounts number their own."""
    return {
        "size": str(status.st_size),
        "modified": str(status.st_mtime_ns),
        f"inode on {socket.gethostname()}": f"{status.st_ino} {status.st_ctime_ns}",
    }


def remote_version(info: Mapping[str, Any]) -> Version:
    """Build the version of a file from what fsspec says of it. Some stores quote an ETag in one answer only."""
    return {name: str(info[name]).strip('"') for name in _REMOTE_ATTRIBUTES if info.get(name) not in (None, "")}


def is_same_version(first: Version, second: Version) -> bool:
    """Tell whether two versions agree in every attribute that both have."""
    return all(first[name] == second[name] for name in first.keys() & second.keys())


def _translate_error(error: Exception, what: str) -> MegadiffError:
    """Build the error to raise.

    The original text is left out unless the operating system wrote it, since it can hold a signed URL.
    """
    from airflow_provider_megadiff.runtime.aws_errors import AwsErrorKind, find_aws_error  # botocore is slow to import

    code, aws = getattr(error, "errno", None), find_aws_error(error)
    if aws and aws.is_transient:
        return TransientError(f"{what}: a request to AWS failed ({aws.code}). Run the job again.")
    if isinstance(error, FileNotFoundError):
        return JobError(f"{what}: there is no such file, folder or bucket. Check the path.")
    if isinstance(error, PermissionError):
        return JobError(f"{what}: permission is denied. Check the access rights, and the credentials in 'conn_id'.")
    if aws and aws.kind is AwsErrorKind.NO_CREDENTIALS:
        return JobError(f"{what}: there are no credentials ({aws.code}). Name a connection in 'conn_id'.")
    if aws:
        return JobError(
            f"{what}: the request is refused ({aws.code}). Check the path, the region, and that the credentials in "
            "'conn_id' have not expired."
        )
    if code in (errno.ENOSPC, errno.EDQUOT):
        return TransientError(f"{what}: the disk is full. Free some space, and run the job again.")
    cause = os.strerror(code).lower() if isinstance(code, int) else type(error).__name__
    if isinstance(error, IsADirectoryError | NotADirectoryError) or code in _BAD_PATH_ERRNOS:
        return JobError(f"{what}: {cause}. Check the path.")
    return TransientError(f"{what}: {cause}. Check that the store can be reached, and run the job again.")


def locate(path: str, conn_id: str | None, resolve: Resolver) -> FilePath:
    """Resolve a local path or an fsspec URL, with the credentials of `conn_id` if it is given."""
    options = {} if conn_id is None else access(resolve, conn_id, FileAccess).storage_options
    if not is_url(path):
        return FilePath(LocalFileSystem(), LocalFileSystem._strip_protocol(path), path)
    label, scheme = remove_secrets(path), path.partition("://")[0]
    if is_database_url(path):
        raise JobError(
            f"The {scheme.partition(':')[0]} URL names a database, and not a table. Name one, as in "
            '{"type": "sql", "url": "...", "table": "..."}. To compare every table, use \'megadiff reconcile\'.'
        )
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
        raise _translate_error(error, f"Cannot reach {label}") from None
    return FilePath(fs, inner, label)
