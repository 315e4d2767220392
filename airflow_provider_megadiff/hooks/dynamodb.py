"""Reads DynamoDB through an `aws` connection."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseHook

from airflow_provider_megadiff.hooks.aws import aws_access
from airflow_provider_megadiff.spec.access import AwsAccess
from airflow_provider_megadiff.spec.databases import DynamoDBSource

if TYPE_CHECKING:
    import pyarrow as pa


class DynamoDBScanHook(BaseHook):
    """Scans a table without changing any value. A missing connection is an error, with no fallback credentials."""

    def __init__(self, conn_id: str = "aws_default") -> None:
        super().__init__()
        self.conn_id = conn_id

    def access(self) -> AwsAccess:
        """Return the AWS access that the connection gives."""
        return aws_access(self.conn_id)

    def get_conn(self) -> Any:
        """Return a boto3 client, which gives attributes in DynamoDB's own typed form."""
        return self.access().client("dynamodb")

    def scan(self, table: str, **settings: object) -> Iterator["pa.RecordBatch"]:
        """Yield the items as batches of canonical text. The settings are those of a `dynamodb` source."""
        from airflow_provider_megadiff.jobs.read import read_batches  # imports Arrow, which DAG files must not

        source = DynamoDBSource.parse({**settings, "table": table, "conn_id": self.conn_id})
        return read_batches(source, lambda *_: self.access())
