"""Calls to DynamoDB, with bounded retries. Items are kept from botocore's parser, which is most of the cost."""

import threading
import time
import zlib
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import msgspec
from botocore import exceptions
from botocore.config import Config

from airflow_provider_megadiff.errors import JobError, MegadiffError
from airflow_provider_megadiff.monitor import CURRENT, current_monitor
from airflow_provider_megadiff.runtime.aws_errors import AwsErrorKind, classify_aws_error
from airflow_provider_megadiff.runtime.retries import RetryableError, ThrottledError, retried
from airflow_provider_megadiff.spec.access import AwsAccess
from airflow_provider_megadiff.spec.databases import DynamoDBSource

Reply = dict[str, Any]
"""What boto3 returns, but with `Items` as the bytes of a JSON list."""

_PAGE = msgspec.json.Decoder(dict[str, msgspec.Raw])


class DeniedError(JobError):
    """The credentials are good, but may not make this call."""


class Service:
    """One client for all of a process's threads. Picklable."""

    def __init__(self, access: AwsAccess, source: DynamoDBSource, label: str) -> None:
        self.label = label
        self._access = access
        self._source = source
        self._client: Any = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[object, ...]:
        return Service, (self._access, self._source, self.label)

    def call(self, operation: str, request: dict[str, Any]) -> Reply:
        return retried(partial(self._attempt, operation, request))

    def _attempt(self, operation: str, request: dict[str, Any]) -> Reply:
        try:
            reply: Reply = getattr(self._connected(), operation)(**request)
        except msgspec.DecodeError:
            raise RetryableError(f"{self.label}: the reply is cut off or damaged.") from None
        except exceptions.ParamValidationError:  # its text would quote the filter's values
            raise JobError(f"{self.label}: boto3 refuses the request. Check 'table', 'index' and 'filter'.") from None
        except (exceptions.ClientError, exceptions.BotoCoreError) as error:
            raise self._explain(error) from None
        return reply

    def _connected(self) -> Any:
        with self._lock:
            if self._client is None:
                config = Config(retries={"mode": "standard", "total_max_attempts": 1}, max_pool_connections=64)
                place = {"region_name": self._source.region, "endpoint_url": self._source.endpoint_url}
                try:
                    self._client = self._access.client("dynamodb", config=config, **place)
                except ValueError:
                    raise JobError(f"{self.label}: 'endpoint_url' or 'region' is malformed.") from None
                for operation in ("Scan", "Query"):
                    self._client.meta.events.register(f"before-parse.dynamodb.{operation}", _set_items_aside)
            return self._client

    def _explain(self, error: exceptions.ClientError | exceptions.BotoCoreError) -> MegadiffError:
        found = classify_aws_error(error)
        match found.kind:
            case AwsErrorKind.THROTTLED:
                return ThrottledError(f"{self.label}: the reads are throttled. A lower 'read_capacity' may help.")
            case AwsErrorKind.EXPIRED:
                with self._lock:
                    self._client = None  # a new one finds new credentials, or assumes its role again
                return RetryableError(f"{self.label}: the AWS credentials have expired.")
            case AwsErrorKind.UNAVAILABLE:
                return RetryableError(f"{self.label}: a request to AWS failed ({found.code}).")
            case AwsErrorKind.NO_CREDENTIALS:
                return JobError(f"{self.label}: there are no AWS credentials ({found.code}). Check 'conn_id'.")
            case AwsErrorKind.INVALID:
                return JobError(f"{self.label}: {str(error).rstrip('.')}. Check 'conn_id' and 'region'.")
            case AwsErrorKind.REFUSED:
                return self._explain_refusal(found.code, error.response)

    def _explain_refusal(self, code: str, reply: Reply) -> MegadiffError:
        if code == "ResourceNotFoundException":
            return JobError(f"{self.label}: there is no such table. Check 'table', the region and the account.")
        if code == "ValidationException":
            message = reply["Error"].get("Message", "").rstrip(".")
            return JobError(f"{self.label}: {message}. Check 'table', 'index', 'fields' and 'filter'.")
        # The message of a refused signature quotes the request, with its session token.
        kind = DeniedError if code == "AccessDeniedException" else JobError
        return kind(f"{self.label}: AWS refused the request ({code}). Check the credentials and their rights.")


def _set_items_aside(response_dict: dict[str, Any], customized_response_dict: Reply, **_: object) -> None:
    if response_dict["status_code"] != 200:
        return
    body, checksum = response_dict["body"], response_dict["headers"].get("x-amz-crc32")
    if checksum and checksum != str(zlib.crc32(body)):
        raise msgspec.DecodeError("wrong checksum")
    page = _PAGE.decode(body)
    if "Items" not in page:  # or it would pass for the end of the table
        raise msgspec.DecodeError("no page")
    customized_response_dict["Items"] = bytes(page.pop("Items"))
    response_dict["body"] = msgspec.json.encode(page)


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
