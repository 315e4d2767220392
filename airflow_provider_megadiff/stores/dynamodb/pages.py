"""Paging through several Scan segments or Queries at once, within a limit on read capacity."""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from airflow_provider_megadiff.monitor import CURRENT, current_monitor
from airflow_provider_megadiff.stores.dynamodb.service import Reply, Service

Request = dict[str, Any]

LANES = 4
"""The requests that one split has under way: it spends most of its time waiting for them."""

_UNIT_BYTES = 4096
_UNITS_OF_A_LANE = 500
_MOST_LANES = 32


class RateLimiter:
    """Keeps to a rate of read capacity units. A round of pages costs about a second's worth, and is then waited out."""

    def __init__(self, rate: float) -> None:
        self.lanes = min(_MOST_LANES, int(rate // _UNITS_OF_A_LANE) + 1)
        self._rate = rate
        self._items = 1  # nothing is known yet of their size
        self._due = time.monotonic()

    def begin_round(self) -> Request:
        current_monitor().check(wait=max(0, self._due - time.monotonic()))
        self._due = time.monotonic()  # time spent elsewhere earns no burst
        return {"Limit": self._items, "ReturnConsumedCapacity": "TOTAL"}

    def pay(self, replies: Sequence[Reply]) -> None:
        units = sum(map(_cost, replies))
        self._due += units / self._rate
        if scanned := sum(reply.get("ScannedCount", 0) for reply in replies):
            affordable = int(self._rate / self.lanes * scanned / units)
            self._items = max(1, min(affordable, 8 * self._items, 2**20))


def _cost(reply: Reply) -> float:
    return float(reply.get("ConsumedCapacity", {}).get("CapacityUnits") or len(reply["Items"]) // _UNIT_BYTES + 1)


def pages(service: Service, operation: str, requests: Sequence[Request], rate: float | None) -> Iterator[list[bytes]]:
    """The items of each round of pages. Only a missing LastEvaluatedKey ends a request: an empty page does not."""
    pace, waiting = RateLimiter(rate) if rate else None, deque(requests)
    lanes = pace.lanes if pace else LANES
    with ThreadPoolExecutor(lanes, "megadiff-dynamodb", CURRENT.set, (current_monitor(),)) as pool:
        while waiting:
            current_monitor().check()
            limit = pace.begin_round() if pace else {}
            sent = [waiting.popleft() | limit for _ in range(min(lanes, len(waiting)))]
            replies = list(pool.map(lambda request: service.call(operation, request), sent))
            if pace:
                pace.pay(replies)
            for request, reply in zip(sent, replies, strict=True):
                if key := reply.get("LastEvaluatedKey"):
                    waiting.append(request | {"ExclusiveStartKey": key})
            yield [reply["Items"] for reply in replies]
