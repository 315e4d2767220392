"""Tables on moto's server."""

import gzip
import json
from functools import cache

import boto3
from boto3.dynamodb.types import TypeSerializer

from airflow_provider_megadiff.spec.databases import DynamoDBFilter
from airflow_provider_megadiff.stores.dynamodb.requests import for_boto


@cache
def client(endpoint):
    return boto3.client("dynamodb", endpoint_url=endpoint, region_name="us-east-1")


def wire_item(item):
    """An item as boto3 takes it, from plain values, Python sets, and values in DynamoDB JSON such as {"N": "1"}."""
    sets = {name: TypeSerializer().serialize(value) for name, value in item.items() if isinstance(value, set)}
    others = DynamoDBFilter(expression="-", values={name: item[name] for name in item if name not in sets}).values
    return {name: for_boto(value) for name, value in others.items()} | sets


def put_items(endpoint, name, items):
    requests = [{"PutRequest": {"Item": wire_item(item)}} for item in items]
    for start in range(0, len(requests), 25):
        client(endpoint).batch_write_item(RequestItems={name: requests[start : start + 25]})


def create_table(endpoint, name, items, key=None, **settings):
    """Create and fill a table, and give it as a source. `key` has the type of the partition key, then the sort key."""
    key = key or {"id": "N"}
    definition = {
        "TableName": name,
        "KeySchema": [{"AttributeName": k, "KeyType": role} for k, role in zip(key, ("HASH", "RANGE"), strict=False)],
        "AttributeDefinitions": [{"AttributeName": k, "AttributeType": kind} for k, kind in key.items()],
        "BillingMode": "PAY_PER_REQUEST",
    }
    client(endpoint).create_table(**definition | settings)
    put_items(endpoint, name, items)
    source = {"type": "dynamodb", "table": name, "region": "us-east-1", "endpoint_url": endpoint}
    is_binary = next(iter(key.values())) == "B"  # moto fails on a segmented scan of such a table
    return source | {"segments": 1} if is_binary else source


def write_export(folder, files):
    """A full export with a data file for each list of items in DynamoDB JSON, as a source."""
    (folder / "data").mkdir(parents=True)
    listed = []
    for number, items in enumerate(files):
        lines = "".join(json.dumps({"Item": item}) + "\n" for item in items)
        (folder / f"data/{number}.json.gz").write_bytes(gzip.compress(lines.encode()))
        listed.append(
            {"itemCount": len(items), "dataFileS3Key": f"exports/AWSDynamoDB/0123-abcd/data/{number}.json.gz"}
        )
    (folder / "manifest-files.json").write_text("".join(json.dumps(entry) + "\n" for entry in listed))
    summary = {"version": "2020-06-30", "itemCount": sum(map(len, files)), "outputFormat": "DYNAMODB_JSON"}
    (folder / "manifest-summary.json").write_text(json.dumps(summary))
    return {"type": "dynamodb_export", "path": str(folder)}
