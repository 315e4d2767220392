"""Let pyiceberg read a table's metadata through our file paths, so that its faults are reported like any file's."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from io import BytesIO
from typing import NoReturn
from urllib.parse import urlsplit

from pyiceberg import exceptions
from pyiceberg.io import FileIO, InputFile
from pyiceberg.io.fsspec import FsspecFileIO

from airflow_provider_megadiff.errors import DataError, JobError, MegadiffError, TransientError, missing_extra
from airflow_provider_megadiff.fs.paths import FilePath
from airflow_provider_megadiff.secrets import remove_secrets
from airflow_provider_megadiff.stores.lakes.scan import pin_file

Locator = Callable[[str], FilePath]
"""Resolves a location in a table's metadata."""

_DENIED = (exceptions.UnauthorizedError, exceptions.ForbiddenError, exceptions.OAuthError)
_TRANSIENT = (OSError, exceptions.ServerError, exceptions.ServiceUnavailableError, exceptions.AuthorizationExpiredError)


class _MetadataFile(InputFile):
    def __init__(self, location: str, path: FilePath) -> None:
        super().__init__(location)
        self._path = path

    def __len__(self) -> int:
        return pin_file(self._path).size or 0

    def exists(self) -> bool:
        return self._path.exists()

    def open(self, seekable: bool = True) -> BytesIO:
        return BytesIO(pin_file(self._path).read_bytes())


class ReadOnlyIO(FileIO):
    """Reads metadata files and manifests."""

    def __init__(self, locate: Locator) -> None:
        super().__init__()
        self._locate = locate

    def new_input(self, location: str) -> InputFile:
        return _MetadataFile(location, self._locate(location))

    def new_output(self, location: str) -> NoReturn:
        raise PermissionError("a source never writes to its table")

    def delete(self, location: object) -> NoReturn:
        raise PermissionError("a source never deletes from its table")


def build_locator(properties: Mapping[str, str]) -> Locator:
    """Resolve locations with the storage properties of a catalog's table, such as the credentials that it lent."""
    find_file_system = cache(FsspecFileIO(dict(properties)).get_fs)

    def locate(location: str) -> FilePath:
        label, scheme = remove_secrets(location), urlsplit(location).scheme or "file"
        try:
            fs = find_file_system(scheme)
        except (ImportError, ValueError):
            if scheme.startswith("s3"):
                raise missing_extra("s3", f"Reaching {label}") from None
            raise JobError(f"{label}: no file system is installed for {scheme!r}. Install one for fsspec.") from None
        return FilePath(fs, fs._strip_protocol(location.replace("s3n://", "s3://", 1)), label)

    return locate


@contextmanager
def translate_errors(label: str) -> Iterator[None]:
    """Turn the errors of pyiceberg and its catalogs into ours. Their text is left out, since it can hold a login."""
    try:
        yield
    except MegadiffError:
        raise
    except (exceptions.NoSuchTableError, exceptions.NoSuchNamespaceError):
        raise JobError(
            f"The catalog has no table {label}. Write it as namespace.table. An SQL catalog shows only the tables that "
            "were made under its name, which is the connection's id unless its extra sets 'catalog_name'."
        ) from None
    except _DENIED:
        raise JobError(f"{label}: the catalog denies access. Check the connection's credentials.") from None
    except (ImportError, exceptions.NotInstalledError):
        raise JobError(f"{label}: this type of catalog needs one of pyiceberg's extras. Install it.") from None
    except _TRANSIENT as error:
        raise TransientError(f"{label}: the catalog did not answer ({type(error).__name__}). Try again.") from None
    except Exception as error:  # each type of catalog, and each parser of metadata, has errors of its own
        if "equality deletes" in str(error):
            raise JobError(
                f"{label} has equality deletes, which megadiff cannot apply. Compact the table with "
                "rewrite_data_files, or read it with a 'spark_sql' source."
            ) from None
        raise DataError(
            f"{label}: pyiceberg cannot load the table ({type(error).__name__}). Check the catalog's settings, or "
            "open the table with pyiceberg itself to see the cause."
        ) from None
