"""Expand a glob of folders into separate datasets, for a job that must keep them apart."""

import glob
import posixpath
from pathlib import PurePosixPath

from airflow_provider_megadiff.fs.listing import list_files
from airflow_provider_megadiff.fs.names import MANIFEST
from airflow_provider_megadiff.fs.paths import FilePath, locate
from airflow_provider_megadiff.runtime.skipped import list_skipped, merge_skipped
from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.files import DatasetSource, InferredSource
from airflow_provider_megadiff.spec.source import Source
from airflow_provider_megadiff.spec.summary import Skips


def expand_datasets(source: Source, resolve: Resolver) -> tuple[list[Source], Skips]:
    """Replace a glob by the datasets that it matches, in the order of their names. Any other source stays as it is.

    Returns:
        The sources, and the folders that match but have no manifest, as when their first write has not finished.
    """
    if not isinstance(source, DatasetSource | InferredSource):
        return [source], {}
    path_glob = locate(source.path, source.conn_id, resolve)
    if not glob.has_magic(path_glob.label) or path_glob.exists():
        return [source], {}
    listing = list_files(path_glob / MANIFEST, None, source.exclude)
    root = listing.root
    pattern = path_glob.label.removeprefix(root.label)
    folders = [posixpath.dirname(manifest.label.removeprefix(root.label)) for manifest in listing.files]
    sources: list[Source] = [
        source.with_settings(path=source.path.removesuffix(pattern) + folder) for folder in folders
    ]
    unfinished = list_skipped("no_manifest", _find_unfinished(root, pattern, set(folders)))
    return sources, merge_skipped([listing.skipped, unfinished])


def _find_unfinished(root: FilePath, pattern: str, datasets: set[str]) -> list[str]:
    """Name the folders that match the pattern below the root, other than datasets and their parents."""
    prefix = root.path.rstrip("/") + "/"
    with root.translate_errors("list"):
        matches = root.fs.glob(glob.escape(prefix) + pattern.strip("/"), detail=True)
    read = {"."} | {str(folder) for name in datasets for folder in (name, *PurePosixPath(name).parents)}
    names = (posixpath.relpath(path, prefix) for path, info in matches.items() if info["type"] == "directory")
    return [str(root / name) for name in names if name not in read and not (root / name / MANIFEST).exists()]
