"""ENDPOINT megadiff|boto3: scan the replayed table. Imports and making the client are left out of the CPU time."""

import json
import os
import sys
import time
from collections.abc import Iterator

import boto3
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.spec.access import no_connections
from airflow_provider_megadiff.spec.databases import DynamoDBSource
from airflow_provider_megadiff.stores.registry import open_source

Totals = Iterator[tuple[int, int]]
"""First zeros, once the client is ready. Then, for each page or batch, its items and the sum of their ids."""


def with_megadiff(endpoint: str) -> Totals:
    """Scan the table with megadiff's reader."""
    source = DynamoDBSource(table="orders", region="us-east-1", endpoint_url=endpoint)
    with open_source(source, no_connections) as reading:
        yield 0, 0
        for split in reading.splits:
            for batch in split.read():
                yield len(batch), pc.sum(batch["id"].cast(pa.int64())).as_py()


def with_boto3(endpoint: str) -> Totals:
    """Scan the table with boto3's resource API."""
    table = boto3.resource("dynamodb", region_name="us-east-1", endpoint_url=endpoint).Table("orders")
    yield 0, 0
    start = {}
    while True:
        page = table.scan(ConsistentRead=True, **start)
        yield len(page["Items"]), int(sum(item["id"] for item in page["Items"]))
        if "LastEvaluatedKey" not in page:
            return
        start = {"ExclusiveStartKey": page["LastEvaluatedKey"]}


if __name__ == "__main__":
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(AWS_ACCESS_KEY_ID="bench", AWS_SECRET_ACCESS_KEY="bench", AWS_EC2_METADATA_DISABLED="true")
    totals = {"megadiff": with_megadiff, "boto3": with_boto3}[sys.argv[2]](sys.argv[1])
    next(totals)
    started = time.process_time()
    items, ids = map(sum, zip(*totals, strict=True))
    print(json.dumps({"items": items, "sum_of_ids": ids, "seconds": time.process_time() - started}))
