"""List a folder as tables: each file or folder directly inside it is one."""

import posixpath
from collections import Counter, defaultdict

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.fs.names import is_documentation, is_marker, looks_like_data
from airflow_provider_megadiff.fs.paths import Entry, FilePath, locate
from airflow_provider_megadiff.fs.table_formats import ICEBERG, find_table_at, is_iceberg_log
from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.files import FileSource
from airflow_provider_megadiff.spec.lakes import DeltaSource, IcebergSource
from airflow_provider_megadiff.spec.registry import known_extensions
from airflow_provider_megadiff.spec.source import Source
from airflow_provider_megadiff.stores.catalog import Catalog, CatalogRequest, TableInfo
from airflow_provider_megadiff.stores.dataset.source import is_dataset

_UNREADABLE_FORMATS = (".arrow", ".dat", ".db", ".dbf", ".feather", ".ods", ".orc", ".sqlite", ".xls", ".xml", ".zip")
"""Files of these kinds hold tables too. They are listed, so that they fail instead of being passed over."""


def list_tables(
    source: FileSource | DeltaSource | IcebergSource, resolve: Resolver, request: CatalogRequest
) -> Catalog:
    """List the files, datasets and lake tables in a folder. A file's table is named without its extension."""
    if source.path is None:
        raise JobError("An Iceberg catalog cannot be listed. Give the 'path' of the folder that holds its tables.")
    root = locate(source.path, source.conn_id, resolve)
    if not root.is_folder():
        raise JobError(
            f"{root} is not a folder. A side is a folder of tables, or a database URL such as postgresql://host/shop, "
            "mysql://host/shop or sqlite:///shop.db. To compare two files, use 'compare'."
        )
    listed = root.list_entries()
    folders = [entry.path.name for entry in listed if entry.is_folder]
    entries = [entry for entry in listed if not is_marker(entry.path.name, is_folder=entry.is_folder)]
    if is_dataset(root) or find_table_at(root, folders):
        raise JobError(f"{root} is one table. Name the folder that holds it, or use 'compare'.")
    skipped: dict[str, list[str]] = defaultdict(list)
    names = {}
    for entry in entries:
        if cause := _find_cause_to_skip(source, entry):
            skipped[cause].append(entry.path.name)
        else:
            names[entry.path.name] = entry.path.name if entry.is_folder else _remove_extensions(entry.path)
    uses = Counter([*names.values(), *(file for file, name in names.items() if file != name)])
    paths = {entry.path.name: _find_table_path(entry) for entry in entries if entry.path.name in names}
    tables = [
        TableInfo(name if uses[name] == 1 else file, {"path": _join(source.path, paths[file])})
        for file, name in names.items()
    ]
    return Catalog(str(root), tables, skipped)


def _find_table_path(entry: Entry) -> str:
    """Return what a source must name to read a table. For an Iceberg table, that is the folder of its metadata."""
    log = entry.path / ICEBERG.log_folder
    return f"{entry.path.name}/{log.name}" if entry.is_folder and is_iceberg_log(log) else entry.path.name


def _find_cause_to_skip(source: Source, entry: Entry) -> str | None:
    name = entry.path.name
    if source.excludes(name):
        return "excluded_file"
    if name.startswith("."):
        return "hidden_file"
    is_data = not entry.path.extension or looks_like_data(name, (*known_extensions(), *_UNREADABLE_FORMATS))
    return None if entry.is_folder or (is_data and not is_documentation(name)) else "unrelated_file"


def _remove_extensions(file: FilePath) -> str:
    """Name a file's table, as `orders` for `orders.csv.gz`. What may be a backup keeps its whole name."""
    if file.extension not in known_extensions():
        return file.name
    return file.name[: file.name.lower().rindex(file.extension)]


def _join(folder: str, name: str) -> str:
    """Add a name to a folder's path, before any query of its URL."""
    path, mark, query = folder.partition("?") if "://" in folder else (folder, "", "")
    return f"{posixpath.join(path, name)}{mark}{query}"
