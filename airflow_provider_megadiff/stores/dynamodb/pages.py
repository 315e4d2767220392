"""Page through several Scan segments or Queries at once, within a limit on read capacity."""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial

from airflow_provider_megadiff.monitor import current_monitor
from airflow_provider_megadiff.runtime.concurrency import map_at_once
from airflow_provider_megadiff.stores.dynamodb.service import Reply, Request, Service

CONCURRENCY = 4
"""How many requests one split sends at once, since it spends most of its time waiting for replies."""

_UNIT_BYTES = 4096
_UNITS_PER_THREAD = 500
_MAX_CONCURRENCY = 32


class RateLimiter:
    """Limits the read capacity units used per second.

    Each round of pages uses about one second's worth, and the next round waits for it.
    """

    def __init__(self, rate: float) -> None:
        self.concurrency = min(_MAX_CONCURRENCY, int(rate // _UNITS_PER_THREAD) + 1)
        self._rate = rate
        self._page_size = 1  # the size of items is still unknown
        self._due = time.monotonic()

    def begin_round(self) -> Request:
        """Wait until the next round is due, and return the parameters that limit each of its requests."""
        current_monitor().check(wait=max(0, self._due - time.monotonic()))
        self._due = time.monotonic()  # idle time does not allow a burst later
        return {"Limit": self._page_size, "ReturnConsumedCapacity": "TOTAL"}

    def record_usage(self, replies: Sequence[Reply]) -> None:
        """Record the capacity that a round used, and size the pages of the next."""
        units = sum(map(_capacity_used, replies))
        self._due += units / self._rate
        scanned = sum(reply.get("ScannedCount", 0) for reply in replies)
        if scanned:
            affordable = int(self._rate / self.concurrency * scanned / units)
            self._page_size = max(1, min(affordable, 8 * self._page_size, 2**20))


def _capacity_used(reply: Reply) -> float:
    return float(reply.get("ConsumedCapacity", {}).get("CapacityUnits") or len(reply["Items"]) // _UNIT_BYTES + 1)


def read_pages(
    service: Service, operation: str, requests: Sequence[Request], rate: float | None
) -> Iterator[list[bytes]]:
    """Yield the items of each round of pages.

    Only a missing LastEvaluatedKey ends a request: an empty page does not.
    """
    limiter = RateLimiter(rate) if rate else None
    waiting = deque(requests)
    concurrency = limiter.concurrency if limiter else CONCURRENCY
    while waiting:
        current_monitor().check()
        limit = limiter.begin_round() if limiter else {}
        sent = [waiting.popleft() | limit for _ in range(min(concurrency, len(waiting)))]
        replies = map_at_once(partial(service.call, operation), sent, concurrency)
        if limiter:
            limiter.record_usage(replies)
        for request, reply in zip(sent, replies, strict=True):
            if key := reply.get("LastEvaluatedKey"):
                waiting.append(request | {"ExclusiveStartKey": key})
        yield [reply["Items"] for reply in replies]
