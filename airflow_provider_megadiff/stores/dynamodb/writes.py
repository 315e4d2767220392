"""Write items to a table and get them by key, with retries and within a capacity limit."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from airflow_provider_megadiff.errors import DataError, JobError, MegadiffError
from airflow_provider_megadiff.monitor import current_monitor
from airflow_provider_megadiff.runtime import retries
from airflow_provider_megadiff.runtime.retries import RetryableError, ThrottledError, call_with_retries
from airflow_provider_megadiff.stores.dynamodb.encoding import Item, TableKeys
from airflow_provider_megadiff.stores.dynamodb.expressions import Attributes, Expressions
from airflow_provider_megadiff.stores.dynamodb.service import Reply, Request, Service

T = TypeVar("T")

MAX_PUTS = 25
MAX_GETS = 100
"""The most items in one BatchWriteItem and one BatchGetItem."""
MAX_PUT_UNITS = 1600
"""The most kilobytes of items in one BatchWriteItem. It takes 16 MB of JSON, which can be nine times their size."""

_UNIT_BYTES = 1024


class ItemChangedError(DataError):
    """An item is no longer as it was read, so a conditional write left it alone."""


class WriteService(Service):
    """A service whose errors speak of writes. They never repeat DynamoDB's own text, which can quote an item."""

    throttled = "the requests are throttled. A lower 'write_capacity' may help."

    def _translate_refusal(self, code: str, reply: Reply) -> MegadiffError:
        match code:
            case "ConditionalCheckFailedException":
                return ItemChangedError(f"{self.label}: another writer changed an item.")
            case "TransactionConflictException" | "ReplicatedWriteConflictException":
                return RetryableError(f"{self.label}: another writer is changing an item.")
            case "ValidationException" | "ItemCollectionSizeLimitExceededException":
                return DataError(
                    f"{self.label}: DynamoDB refused a request ({code}). Check the table's name, that its keys have "
                    "not just changed, and the size limits of its local indexes."
                )
            case "ResourceNotFoundException":
                return JobError(f"{self.label}: there is no such table. Create it, or check 'table' and the region.")
        return super()._translate_refusal(code, reply)


class WriteLimiter:
    """Spaces out the writes of all the threads of a process, so that they use at most `rate` units a second."""

    def __init__(self, rate: float | None) -> None:
        self.rate = rate or math.inf
        self._due = 0.0
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[object, ...]:
        return WriteLimiter, (self.rate,)

    def wait_for(self, units: float) -> None:
        """Reserve some units, and wait until they may be used."""
        current_monitor().check(wait=self.reserve(units))

    def reserve(self, units: float) -> float:
        """Reserve some units, and return the seconds until they may be used. Idle time allows no burst later."""
        with self._lock:
            now = time.monotonic()
            start = max(now, self._due)
            self._due = start + units / self.rate
        return start - now


def count_units(size: int) -> int:
    """Count the write capacity units that an item of this many bytes takes, apart from any index."""
    return math.ceil(size / _UNIT_BYTES)


class Table:
    """Reads and writes the items of one table by key. Threads share it, and it can be sent to workers."""

    def __init__(self, service: Service, name: str, keys: TableKeys, write_capacity: float | None = None) -> None:
        self.label = service.label
        self.keys = keys
        self.limiter = WriteLimiter(write_capacity)
        self._service = service
        self._name = name

    def put_all(self, items: Sequence[Item], units: int) -> None:
        """Put up to `MAX_PUTS` items that have distinct keys, and take about this many capacity units in all."""

        def put(requests: list[Request]) -> list[Request]:
            share = units * len(requests) / len(items)
            reply = self._write("batch_write_item", {"RequestItems": {self._name: requests}}, share)
            return list(reply.get("UnprocessedItems", {}).get(self._name, ()))

        self._process_all(put, [{"PutRequest": {"Item": item}} for item in items])

    def put_if(self, item: Item, units: int, expected: Attributes) -> None:
        """Put an item, or raise `ItemChangedError` unless the stored one has these attributes. None means absent."""
        expressions = Expressions()
        request = {"TableName": self._name, "Item": item, "ConditionExpression": expressions.build_condition(expected)}
        self._write("put_item", request | expressions.parameters, units)

    def get_all(self, items: Sequence[Item], attributes: Sequence[str] | None = None) -> list[Item | None]:
        """Read what the table now holds for the key of each of up to `MAX_GETS` items. Reads are strongly consistent.

        Args:
            items: Items, or just their keys.
            attributes: What to read besides the key. None means all.
        """
        settings: Request = {"ConsistentRead": True}
        if attributes is not None:
            wanted = dict.fromkeys([*self.keys.names, *attributes])
            names = {f"#a{index}": name for index, name in enumerate(wanted)}
            settings |= {"ProjectionExpression": ",".join(names), "ExpressionAttributeNames": names}
        found: dict[object, Item] = {}

        def get(keys: list[Item]) -> list[Item]:
            reply = self._service.call("batch_get_item", {"RequestItems": {self._name: {"Keys": keys, **settings}}})
            found.update((self.keys.identify(item), item) for item in reply["Responses"].get(self._name, ()))
            return list(reply.get("UnprocessedKeys", {}).get(self._name, {}).get("Keys", ()))

        self._process_all(get, list({self.keys.identify(item): self.keys.pick(item) for item in items}.values()))
        return [found.get(self.keys.identify(item)) for item in items]

    def _write(self, operation: str, request: Request, units: float) -> Reply:
        self.limiter.wait_for(units)
        reply = self._service.call(operation, request | {"ReturnConsumedCapacity": "TOTAL"})
        reported: Any = reply.get("ConsumedCapacity", [])
        used = sum(own.get("CapacityUnits", 0) for own in (reported if isinstance(reported, list) else [reported]))
        self.limiter.reserve(max(0, used - units))  # indexes, and a larger old item, take more than was foreseen
        return reply

    def _process_all(self, send: Callable[[list[T]], list[T]], pending: list[T]) -> None:
        """Send a batch, and then whatever DynamoDB leaves unprocessed. Give up only if it keeps processing nothing."""

        def advance(requests: list[T]) -> list[T]:
            rest = send(requests)
            if len(rest) == len(requests):
                raise ThrottledError(f"{self.label}: {WriteService.throttled}")
            return rest

        while pending := call_with_retries(partial(advance, pending)):
            current_monitor().check(wait=retries.FIRST_WAIT)
