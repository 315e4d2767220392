"""Sources that are Delta and Iceberg tables."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self
from urllib.parse import unquote

from pydantic import Field, model_validator

from airflow_provider_megadiff.spec.access import Access, Resolver
from airflow_provider_megadiff.spec.base import Location, show_path
from airflow_provider_megadiff.spec.files import FOLDER_CATALOG
from airflow_provider_megadiff.spec.objects import ObjectSource
from airflow_provider_megadiff.spec.source import Instant, Source
from airflow_provider_megadiff.spec.store import Capability, LineageName

_STORES = "airflow_provider_megadiff.stores.lakes"
_CAPABILITIES = frozenset({Capability.NARROW_COLUMNS})


@dataclass(frozen=True)
class IcebergAccess(Access):
    """What pyiceberg's `load_catalog` takes."""

    kind = "an Iceberg catalog"
    hook = "airflow_provider_megadiff.hooks.iceberg:IcebergCatalogHook"
    name: str
    properties: dict[str, Any] = field(repr=False)


class DeltaSource(Source):
    """A Delta table on this machine or on S3, at its latest version unless `version` or `as_of` chooses another."""

    type: Literal["delta"] = "delta"
    path: Location
    conn_id: str | None = None
    version: Annotated[int, Field(ge=0)] | None = None
    as_of: Instant | None = None

    opener = f"{_STORES}.delta:open_source"
    extra = "delta"
    capabilities = _CAPABILITIES
    marker = "_delta_log"
    catalog = FOLDER_CATALOG
    keeps_tags = True

    @model_validator(mode="after")
    def _check_one_version(self) -> Self:
        if self.version is not None and self.as_of is not None:
            raise ValueError("give either 'version' or 'as_of', not both.")
        return self

    @property
    def label(self) -> str:
        return show_path(self.path)

    @property
    def location(self) -> str:
        return self.path

    def lineage_name(self, resolve: Resolver) -> LineageName:
        return LineageName.of_path(self.path)


class IcebergSource(Source):
    """An Iceberg table, at its current snapshot unless `snapshot_id` or `as_of` chooses another."""

    type: Literal["iceberg"] = "iceberg"
    conn_id: str | None = None
    """With `table`, a connection of the type `iceberg`. With `path`, one for the file system."""
    table: str | None = None
    """The table's name in the catalog, as in `sales.orders`."""
    path: Location | None = None
    """One of the table's metadata files, or their folder for the newest."""
    snapshot_id: int | None = None
    as_of: Instant | None = None

    opener = f"{_STORES}.iceberg:open_source"
    catalog = FOLDER_CATALOG
    extra = "iceberg"
    capabilities = _CAPABILITIES

    @model_validator(mode="after")
    def _check_one_table(self) -> Self:
        if bool(self.path) == bool(self.table) or (self.table and not self.conn_id):
            raise ValueError("give either 'conn_id' and 'table', or the 'path' of a metadata file.")
        if self.snapshot_id is not None and self.as_of is not None:
            raise ValueError("give either 'snapshot_id' or 'as_of', not both.")
        return self

    @property
    def label(self) -> str:
        return show_path(self.path) if self.path else str(self.table)

    @property
    def location(self) -> str | None:
        """The table's folder, if the metadata file lies in its usual place there."""
        return self.path and (f"{self.path}/".rpartition("/metadata/")[0] or self.path)

    def lineage_name(self, resolve: Resolver) -> LineageName:
        if self.location:
            return LineageName.of_path(self.location)
        return LineageName(f"iceberg://{self.conn_id}", str(self.table))


class DeltaTableSource(ObjectSource):
    """A `DeltaTable`, at the version that it has loaded."""

    type: Literal["delta_table"] = "delta_table"

    object_class = "deltalake.DeltaTable"
    opener = f"{_STORES}.delta:open_object"
    extra = "delta"
    capabilities = _CAPABILITIES
    keeps_tags = True

    @property
    def location(self) -> str:
        return unquote(self.data.table_uri).removeprefix("file://").rstrip("/")


class IcebergTableSource(ObjectSource):
    """A pyiceberg table, at the snapshot that it has loaded."""

    type: Literal["iceberg_table"] = "iceberg_table"

    object_class = "pyiceberg.table.Table"
    opener = f"{_STORES}.iceberg:open_object"
    extra = "iceberg"
    capabilities = _CAPABILITIES

    @property
    def label(self) -> str:
        return show_path(".".join(self.data.name()))

    @property
    def location(self) -> str:
        return str(self.data.location())
