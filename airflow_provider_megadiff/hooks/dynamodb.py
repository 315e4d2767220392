"""DynamoDB behind an `aws` connection."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseHook

from airflow_provider_megadiff.hooks.aws import aws_access
from airflow_provider_megadiff.spec.access import AwsAccess
from airflow_provider_megadiff.spec.databases import DynamoDBSource

if TYPE_CHECKING:
    import pyarrow as pa


class DynamoDBScanHook(BaseHook):
    """Scans a table exactly. A connection that does not exist is an error, never the machine's own credentials."""

    def __init__(self, conn_id: str = "aws_default") -> None:
        super().__init__()
        self.conn_id = conn_id

    def access(self) -> AwsAccess:
        return aws_access(self.conn_id)

    def get_conn(self) -> Any:
        """A boto3 client, which gives attributes in DynamoDB's own form."""
        return self.access().client("dynamodb")

    def scan(self, table: str, **settings: object) -> Iterator["pa.RecordBatch"]:
        """The items as batches of canonical text. The settings are those of a `dynamodb` source."""
        from airflow_provider_megadiff.jobs.read import read_batches  # imports Arrow, which DAG files must not

        source = DynamoDBSource.parse({**settings, "table": table, "conn_id": self.conn_id})
        return read_batches(source, lambda *_: self.access())
