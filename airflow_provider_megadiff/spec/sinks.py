"""Where a job writes its rows."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self, TypeAlias
from urllib.parse import quote

from pydantic import BeforeValidator, SecretStr, model_validator

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.base import Location
from airflow_provider_megadiff.spec.databases import PostgresSource, Text, Url
from airflow_provider_megadiff.spec.files import DatasetSource
from airflow_provider_megadiff.spec.json_text import FreeForm
from airflow_provider_megadiff.spec.source import Source
from airflow_provider_megadiff.spec.store import Capability, LineageName, StoreSpec


class Sink(StoreSpec):
    """The settings that every sink has."""

    allow_empty: bool = False
    """Whether a job that has no rows may replace the rows that are there."""
    verify: bool = False
    """Whether to read the written rows back, and compare them with those that were sent, before the commit."""

    @abstractmethod
    def as_source(self) -> Source:
        """Return the source that reads what this sink wrote."""

    @property
    def replaces_by_window(self) -> bool:
        """Whether a job with a window replaces the rows in that window, and leaves the sink's others."""
        return False

    @property
    def own_folder(self) -> str | None:
        """The folder that a job replaces whole, and that no other job may therefore write to."""
        return self.location

    @property
    def label(self) -> str:
        return self.as_source().label

    @property
    def location(self) -> str | None:
        return self.as_source().location

    def lineage_name(self, resolve: Resolver) -> LineageName | None:
        return self.as_source().lineage_name(resolve)

    def asset_uri(self, resolve: Resolver) -> str:
        """Name the sink as an Airflow asset: by its path, else by its name in lineage."""
        return self.location or "/".join(self.lineage_name(resolve) or (self.label,))


class TableSink(Sink):
    """A table, which a load replaces or merges into. There is no append, so every load can be run twice."""

    mode: Literal["replace", "merge"] | None = None
    """What becomes of the rows that the table has. Without a mode, it must have none."""
    verify: bool = True
    add_columns: bool = False
    """Whether a column that the table lacks is added. By default it is an error."""

    modes: ClassVar[tuple[str, ...]] = ("replace", "merge")
    """The modes that the store has."""

    @property
    def replaces_by_window(self) -> bool:
        return self.mode == "replace"

    @property
    def own_folder(self) -> None:
        """Several jobs may share a table, even one that is a folder."""
        return None

    @model_validator(mode="after")
    def _refuse_other_modes(self) -> Self:
        if self.mode not in (None, *self.modes):
            raise ValueError(f"a {self.type} sink has no mode {self.mode!r}. Use {self.modes[0]!r}.")
        return self


class PostgresSink(TableSink):
    """A PostgreSQL table, reached as a `postgres` source is. It is created if it does not exist."""

    type: Literal["postgres"] = "postgres"
    table: Text
    conn_id: Text | None = None
    url: Url | None = None
    user: Text | None = None
    password: SecretStr | None = None
    iam_region: Text | None = None
    staging_schema: Text | None = None
    """Where the load may create its staging tables. The default is the table's own schema."""

    opener = "airflow_provider_megadiff.stores.sql.sink:open_transaction"
    capabilities = frozenset({Capability.ATOMIC_COMMIT})

    def as_source(self) -> PostgresSource:
        return PostgresSource.parse(self._source_settings)

    def asset_uri(self, resolve: Resolver) -> str:
        """Name the table as Airflow's own PostgreSQL provider does, which takes no other form of such a URI."""
        namespace, name = self.lineage_name(resolve) or ("", "")
        parts = [quote(part.strip('"'), safe="") for part in name.split(".")]
        return "/".join([namespace, *parts]) if len(parts) == 3 and all(parts) else self.label

    @classmethod
    def find_secrets(cls, settings: Mapping[str, Any]) -> list[str]:
        return PostgresSource.find_secrets(settings)

    @property
    def _source_settings(self) -> dict[str, Any]:
        return {name: value for name, value in self if name in PostgresSource.model_fields and value is not None}

    @model_validator(mode="after")
    def _check_login(self) -> Self:
        try:
            self.as_source()
        except JobError as error:
            raise ValueError(str(error)) from None
        return self


class DatasetSink(Sink):
    """A folder of parts with a manifest, on this machine or at an fsspec URL."""

    path: Location
    conn_id: str | None = None
    replace: bool = False
    """Whether a dataset that holds another window may be replaced."""
    private: bool = False
    """On a local disk, whether only this user may read the dataset."""

    opener = "airflow_provider_megadiff.stores.dataset.writer:DatasetWriter"
    capabilities = frozenset({Capability.ATOMIC_COMMIT})

    def as_source(self) -> Source:
        return self.dataset

    @property
    def dataset(self) -> DatasetSource:
        """The source that reads what this sink wrote."""
        return DatasetSource.parse({"path": self.path} | ({"conn_id": self.conn_id} if self.conn_id else {}))


def _bare_null(codec: object) -> object:
    """YAML reads the name of Avro's codec `null` as no value."""
    return "null" if codec is None else codec


class AvroSink(DatasetSink):
    """Avro container files."""

    type: Literal["avro"] = "avro"
    avro_schema: FreeForm | Location | None = None
    """A record schema, inline or as an `.avsc` file. If it has no `fields`, they are inferred from the rows."""
    codec: Annotated[Literal["null", "deflate", "snappy", "zstandard"], BeforeValidator(_bare_null)] = "null"
    marks: tuple[Literal["primary_key", "delta"], ...] = ("primary_key", "delta")
    """The tags that the Avro schema shows too, in each field's `attributes_json`."""


class ParquetSink(DatasetSink):
    """Parquet files."""

    type: Literal["parquet"] = "parquet"


class JsonlSink(DatasetSink):
    """JSON Lines files."""

    type: Literal["jsonl"] = "jsonl"


class SameFormatSink(DatasetSink):
    """For a compaction: in the format of the dataset that is there, or else of the first source."""

    type: Literal["dataset"] = "dataset"


SinkLike: TypeAlias = Sink | Mapping[str, Any]
"""What a caller may give as a sink: a spec, or its settings."""
