"""Read a DynamoDB table or index with a parallel Scan."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from airflow_provider_megadiff.errors import JobError, suggest
from airflow_provider_megadiff.runtime.batches import BATCH_BYTES, Batches
from airflow_provider_megadiff.runtime.concurrency import cut_into_groups
from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.databases import DynamoDBSource
from airflow_provider_megadiff.stores.base import OpenSource, ScanRequest
from airflow_provider_megadiff.stores.dynamodb.items import read_items, schema_of, with_marks
from airflow_provider_megadiff.stores.dynamodb.pages import CONCURRENCY, RateLimiter, read_pages
from airflow_provider_megadiff.stores.dynamodb.requests import key_queries, scan_request
from airflow_provider_megadiff.stores.dynamodb.service import DeniedError, Request, Service
from airflow_provider_megadiff.values.sparse import list_names

SEGMENT_BYTES = 16 * 2**20
_MIN_SEGMENTS = 16
_MAX_SEGMENTS = 1024
_SAMPLE_ITEMS = 20


@dataclass(frozen=True)
class _Split:
    service: Service
    fields: Sequence[str] | None
    rate: float | None
    operation: str
    requests: Sequence[Request] = field(repr=False)
    part: str = ""
    marked: bool = False

    def read(self) -> Batches:
        pending: list[bytes] = []
        size = 0
        for lists in read_pages(self.service, self.operation, self.requests, self.rate):
            pending += (items for items in lists if items != b"[]")
            size += sum(map(len, lists))
            if pending and size >= min(BATCH_BYTES // 4, (self.rate or math.inf) * 4096):
                yield read_items(pending, self.fields, self.service.label, self.marked)
                pending, size = [], 0
        if pending:
            yield read_items(pending, self.fields, self.service.label, self.marked)

    def location(self, row: int) -> str:
        return f"{self.service.label}, {self.part}item {row + 1}"


@contextmanager
def open_source(source: DynamoDBSource, resolve: Resolver, request: ScanRequest) -> Iterator[OpenSource]:
    """Describe the table, and plan its Scan segments as splits."""
    label = source.label
    service = Service.of(source, resolve)
    table = _describe_table(service, source)
    rate = _choose_rate(source, table, label)
    count = source.segments or _count_segments(table, rate)
    schema = schema_of(source.fields)
    if projected := _choose_projection(service, source, request, list(_key_types(table))):
        source = source.model_copy(update={"fields": projected})
    scan = scan_request(source)
    segments = [scan | {"Segment": index, "TotalSegments": count} for index in range(count)] if count > 1 else [scan]
    whole = _Split(service, source.fields, rate, "scan", segments)
    # Splits may run on many machines, so a limit can be kept only by a single one.
    splits = [whole]
    if count > CONCURRENCY and not whole.rate:
        groups = cut_into_groups(segments, CONCURRENCY)
        splits = [replace(whole, requests=group, part=f"part {n}, ") for n, group in enumerate(groups, 1)]

    def fetch(keys: pa.Table) -> list[_Split]:
        queries = key_queries(source, _key_types(table), keys)
        return splits if queries is None else [replace(whole, operation="query", requests=queries)]

    yield OpenSource(label, schema, splits, fetch=fetch, with_marks=with_marks, origin=service.origin)


def _choose_projection(
    service: Service, source: DynamoDBSource, request: ScanRequest, key: Sequence[str]
) -> tuple[str, ...]:
    """Choose the attributes to ask for, or none to get those that the source itself names.

    A projection takes exact names, while a job's names match in any letter case. So it is used only if a few items
    show that the table writes each name as the job does.
    """
    if request.columns is None or source.fields:
        return ()
    if not request.columns <= set(key):
        sample: Request = {"TableName": source.table, "Limit": _SAMPLE_ITEMS}
        if source.index:
            sample["IndexName"] = source.index
        try:
            items = service.call("scan", sample)["Items"]
        except DeniedError:  # the scan itself will say so, unless its filter makes it allowed
            return ()
        found = set() if items == b"[]" else set(list_names(read_items([items], None, service.label)))
        if set(filter(request.needs, found)) != request.columns:
            return ()
    return tuple(sorted(request.columns or key))


def _count_segments(table: dict[str, Any], rate: float | None) -> int:
    """Choose how many segments to scan.

    DynamoDB updates a table's size only about every six hours, so a table that looks empty may have just been loaded.
    An empty segment costs one request. Under a capacity limit, more segments than the limit can feed gain nothing.
    """
    by_size: int = math.ceil(table.get("TableSizeBytes", 0) / SEGMENT_BYTES)
    return min(max(by_size, RateLimiter(rate).concurrency if rate else _MIN_SEGMENTS), _MAX_SEGMENTS)


def _describe_table(service: Service, source: DynamoDBSource) -> dict[str, Any]:
    """Call DescribeTable. For an index, replace the table's keys, size and capacity with the index's own."""
    try:
        table = service.describe_table(source.table)
    except DeniedError:  # permission to scan is enough
        return {}
    if source.index is None:
        return table
    local = {index["IndexName"]: index for index in table.get("LocalSecondaryIndexes", ())}
    indexes = local | {index["IndexName"]: index for index in table.get("GlobalSecondaryIndexes", ())}
    if source.index not in indexes:
        raise JobError(f"{service.label}: there is no such index. {suggest(source.index, indexes)}")
    if source.consistent and source.index not in local:
        raise JobError(f"{service.label}: a global index has no consistent reads. Set 'consistent: false'.")
    index: dict[str, Any] = indexes[source.index]
    return table | index | {"TableSizeBytes": index.get("IndexSizeBytes", 0)}


def _choose_rate(source: DynamoDBSource, table: dict[str, Any], label: str) -> float | None:
    if source.read_capacity_share is None:
        return source.read_capacity
    if not (provisioned := table.get("ProvisionedThroughput", {}).get("ReadCapacityUnits")):
        raise JobError(
            f"{label} is on demand, or may not be described, so there is no capacity to take a share of. "
            "Set 'read_capacity' instead."
        )
    return float(provisioned * source.read_capacity_share)


def _key_types(table: dict[str, Any]) -> dict[str, str]:
    types = {key["AttributeName"]: key["AttributeType"] for key in table.get("AttributeDefinitions", ())}
    keys = sorted(table.get("KeySchema", ()), key=lambda key: key["KeyType"])  # HASH, and then RANGE
    if len(keys) > 1 and keys[1]["KeyType"] == "HASH":  # an index may have several partition attributes
        return {}
    return {key["AttributeName"]: types[key["AttributeName"]] for key in keys[:2]}
