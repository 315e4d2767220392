"""Sinks that are DynamoDB and Delta tables."""

from typing import Annotated, Literal

from pydantic import Field

from airflow_provider_megadiff.spec.base import Location, Names
from airflow_provider_megadiff.spec.databases import DynamoDBSource, Text
from airflow_provider_megadiff.spec.lakes import DeltaSource
from airflow_provider_megadiff.spec.sinks import TableSink
from airflow_provider_megadiff.spec.store import Capability

_STORES = "airflow_provider_megadiff.stores"


class DynamoDBSink(TableSink):
    """A DynamoDB table that exists. Without `conn_id`, boto3 finds the credentials."""

    type: Literal["dynamodb"] = "dynamodb"
    table: Text
    conn_id: Text | None = None
    region: Text | None = None
    endpoint_url: Text | None = None
    write_capacity: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    """The most write capacity units to use in a second."""

    opener = f"{_STORES}.dynamodb.sink:DynamoDBTransaction"
    modes = ("merge",)

    def as_source(self) -> DynamoDBSource:
        settings = self.model_dump(include={"table", "conn_id", "region", "endpoint_url"}, exclude_none=True)
        return DynamoDBSource.parse(settings)


class DeltaSink(TableSink):
    """A Delta table on this machine or on S3. It is created if it is missing."""

    type: Literal["delta"] = "delta"
    path: Location
    conn_id: str | None = None
    partition_by: Names = ()
    """The columns that a new table is partitioned by. One that exists keeps its own."""

    opener = f"{_STORES}.lakes.delta_sink.transaction:DeltaTransaction"
    extra = "delta"
    capabilities = frozenset({Capability.ATOMIC_COMMIT})
    modes = ("replace",)

    def as_source(self) -> DeltaSource:
        return DeltaSource.parse(self.model_dump(include={"path", "conn_id"}, exclude_none=True))
