"""Where a job writes its rows: a dataset in one of three formats."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from airflow_provider_megadiff.spec.base import Location, Spec
from airflow_provider_megadiff.spec.files import DatasetSource
from airflow_provider_megadiff.spec.json_text import FreeForm


class Sink(Spec):
    """A folder of parts with a manifest, on this machine or at an fsspec URL."""

    type: str
    path: Location
    conn_id: str | None = None
    replace: bool = False
    """Whether a dataset that holds another window may be replaced."""
    allow_empty: bool = False
    """Whether a dataset that has rows may be replaced by one that has none."""
    private: bool = False
    """On a local disk, whether only this user may read the dataset."""

    @property
    def dataset(self) -> DatasetSource:
        """The source that reads what this sink wrote."""
        return DatasetSource.parse({"path": self.path} | ({"conn_id": self.conn_id} if self.conn_id else {}))


def _bare_null(codec: object) -> object:
    """YAML reads the name of Avro's codec `null` as no value."""
    return "null" if codec is None else codec


class AvroSink(Sink):
    """Avro container files."""

    type: Literal["avro"] = "avro"
    avro_schema: FreeForm | Location | None = None
    """A record schema, inline or as an `.avsc` file. If it has no `fields`, they are inferred from the rows."""
    codec: Annotated[Literal["null", "deflate", "snappy", "zstandard"], BeforeValidator(_bare_null)] = "null"
    marks: tuple[Literal["primary_key", "delta"], ...] = ("primary_key", "delta")
    """The tags that the Avro schema shows too, in each field's `attributes_json`."""


class ParquetSink(Sink):
    """Parquet files."""

    type: Literal["parquet"] = "parquet"


class JsonlSink(Sink):
    """JSON Lines files."""

    type: Literal["jsonl"] = "jsonl"


AnySink = Annotated[AvroSink | ParquetSink | JsonlSink, Field(discriminator="type")]
