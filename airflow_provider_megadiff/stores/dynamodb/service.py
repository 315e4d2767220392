"""Call DynamoDB with retries, and page through several Scan segments or Queries at once within a capacity limit."""

import threading
import time
import zlib
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import msgspec
from botocore import exceptions
from botocore.config import Config

from airflow_provider_megadiff.errors import JobError, MegadiffError
from airflow_provider_megadiff.monitor import CURRENT, current_monitor
from airflow_provider_megadiff.runtime.aws_errors import AwsErrorKind, classify_aws_error
from airflow_provider_megadiff.runtime.retries import RetryableError, ThrottledError, call_with_retries
from airflow_provider_megadiff.spec.access import AwsAccess
from airflow_provider_megadiff.spec.databases import DynamoDBSource
from airflow_provider_megadiff.spec.summary import Origin

Reply = dict[str, Any]
"""What boto3 returns, but with `Items` as the bytes of a JSON list."""

_PAGE = msgspec.json.Decoder(dict[str, msgspec.Raw])


class DeniedError(JobError):
    """The credentials are valid, but are not allowed to make this call."""


class Service:
    """One DynamoDB client for all threads of a process. It can be sent to workers, which each make their own."""

    throttled = "the reads are throttled. A lower 'read_capacity' may help."

    def __init__(self, access: AwsAccess, source: DynamoDBSource, label: str) -> None:
        self.label = label
        self._access = access
        self._source = source
        self._client: Any = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self._access, self._source, self.label)

    def call(self, operation: str, request: dict[str, Any]) -> Reply:
        """Call a boto3 operation, and retry transient errors."""
        return call_with_retries(partial(self._attempt, operation, request))

    @property
    def origin(self) -> Origin:
        """The endpoint and the region that the client uses."""
        client = self._get_client().meta
        url = urlsplit(client.endpoint_url)
        return Origin(host=url.hostname, port=url.port, region=client.region_name)

    def _attempt(self, operation: str, request: dict[str, Any]) -> Reply:
        try:
            reply: Reply = getattr(self._get_client(), operation)(**request)
        except msgspec.DecodeError:
            raise RetryableError(f"{self.label}: the reply is cut off or damaged.") from None
        except exceptions.ParamValidationError:  # its text would quote the filter's values
            raise JobError(f"{self.label}: boto3 refuses the request. Check 'table', 'index' and 'filter'.") from None
        except (exceptions.ClientError, exceptions.BotoCoreError) as error:
            raise self._translate_error(error) from None
        return reply

    def _get_client(self) -> Any:
        with self._lock:
            if self._client is None:
                config = Config(retries={"mode": "standard", "total_max_attempts": 1}, max_pool_connections=64)
                endpoint = {"region_name": self._source.region, "endpoint_url": self._source.endpoint_url}
                try:
                    self._client = self._access.client("dynamodb", config=config, **endpoint)
                except ValueError:
                    raise JobError(f"{self.label}: 'endpoint_url' or 'region' is malformed.") from None
                for operation in ("Scan", "Query"):
                    self._client.meta.events.register(f"before-parse.dynamodb.{operation}", _set_items_aside)
            return self._client

    def _translate_error(self, error: exceptions.ClientError | exceptions.BotoCoreError) -> MegadiffError:
        found = classify_aws_error(error)
        match found.kind:
            case AwsErrorKind.THROTTLED:
                return ThrottledError(f"{self.label}: {self.throttled}")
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
                return self._translate_refusal(found.code, error.response)

    def _translate_refusal(self, code: str, reply: Reply) -> MegadiffError:
        if code == "ResourceNotFoundException":
            return JobError(f"{self.label}: there is no such table. Check 'table', the region and the account.")
        if code == "ValidationException":
            message = reply["Error"].get("Message", "").rstrip(".")
            return JobError(f"{self.label}: {message}. Check 'table', 'index', 'fields' and 'filter'.")
        # The message of a refused signature quotes the request, with its session token.
        kind = DeniedError if code == "AccessDeniedException" else JobError
        return kind(f"{self.label}: AWS refused the request ({code}). Check the credentials and their rights.")


def _set_items_aside(response_dict: dict[str, Any], customized_response_dict: Reply, **_: object) -> None:
    """Take the items out of a reply before botocore parses it, which would be most of the cost of a scan."""
    if response_dict["status_code"] != 200:
        return
    body, checksum = response_dict["body"], response_dict["headers"].get("x-amz-crc32")
    if checksum and checksum != str(zlib.crc32(body)):
        raise msgspec.DecodeError("wrong checksum")
    page = _PAGE.decode(body)
    if "Items" not in page:  # otherwise it would look like the end of the table
        raise msgspec.DecodeError("no page")
    customized_response_dict["Items"] = bytes(page.pop("Items"))
    response_dict["body"] = msgspec.json.encode(page)


Request = dict[str, Any]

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
    with ThreadPoolExecutor(concurrency, "megadiff-dynamodb", CURRENT.set, (current_monitor(),)) as pool:
        while waiting:
            current_monitor().check()
            limit = limiter.begin_round() if limiter else {}
            sent = [waiting.popleft() | limit for _ in range(min(concurrency, len(waiting)))]
            replies = list(pool.map(lambda request: service.call(operation, request), sent))
            if limiter:
                limiter.record_usage(replies)
            for request, reply in zip(sent, replies, strict=True):
                if key := reply.get("LastEvaluatedKey"):
                    waiting.append(request | {"ExclusiveStartKey": key})
            yield [reply["Items"] for reply in replies]
