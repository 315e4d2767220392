"""Read several datasets as one table, as a glob or the folder above them gives them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from airflow_provider_megadiff.fs.paths import FilePath
from airflow_provider_megadiff.runtime.batches import Batches
from airflow_provider_megadiff.runtime.splits import WrappedSplit
from airflow_provider_megadiff.stores.base import OpenSource
from airflow_provider_megadiff.stores.partitions import Partitioning
from airflow_provider_megadiff.stores.typed_files import TypedFile, union_file_schemas
from airflow_provider_megadiff.values.schema import Schema


@dataclass(frozen=True)
class _WidenedSplit(WrappedSplit):
    dataset: TypedFile
    schema: Schema

    def read(self) -> Batches:
        return (self.dataset.widen(batch, self.schema) for batch in self.split.read())


def union(label: str, folders: Partitioning, stores: Mapping[FilePath, OpenSource]) -> OpenSource:
    """Join open datasets, given by folder. The result has a window only if they all have the same.

    Several datasets have no key or delta. A key may recur in them, and compaction must not take them for one input.
    """
    datasets = [TypedFile(folder, own.schema, folders.read(folder / "")) for folder, own in stores.items()]
    schema = union_file_schemas(datasets)
    if len(datasets) > 1:
        schema = replace(schema, primary_key=(), delta=())
    splits = [_WidenedSplit(split, own, schema) for own in datasets for split in stores[own.path].splits]
    windows = {own.window for own in stores.values()}
    rows = sum(own.rows or 0 for own in stores.values())
    row_windows = stores[datasets[0].path].row_windows if len(datasets) == 1 else ()
    return OpenSource(
        label, schema, splits, rows, windows.pop() if len(windows) == 1 else None, row_windows=row_windows
    )
