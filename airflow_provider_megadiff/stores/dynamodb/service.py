"""Call DynamoDB with retries, and turn its errors into megadiff's."""

import threading
import zlib
from functools import partial
from typing import Any, Self
from urllib.parse import urlsplit

import msgspec
from botocore import exceptions
from botocore.config import Config

from airflow_provider_megadiff.errors import JobError, MegadiffError
from airflow_provider_megadiff.runtime.aws import OWN_CREDENTIALS
from airflow_provider_megadiff.runtime.aws_errors import AwsErrorKind, classify_aws_error
from airflow_provider_megadiff.runtime.retries import RetryableError, ThrottledError, call_with_retries
from airflow_provider_megadiff.spec.access import AwsAccess, Resolver, access
from airflow_provider_megadiff.spec.databases import DynamoDBSource
from airflow_provider_megadiff.spec.summary import Origin

Request = dict[str, Any]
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

    @classmethod
    def of(cls, source: DynamoDBSource, resolve: Resolver, label: str | None = None) -> Self:
        """Reach a source's endpoint through its connection, or else with the machine's own credentials."""
        login = access(resolve, source.conn_id, AwsAccess) if source.conn_id else OWN_CREDENTIALS
        return cls(login, source, label or source.label)

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self._access, self._source, self.label)

    def call(self, operation: str, request: Request) -> Reply:
        """Call a boto3 operation, and retry transient errors."""
        return call_with_retries(partial(self._attempt, operation, request))

    def describe_table(self, name: str) -> dict[str, Any]:
        """Return the `Table` that DescribeTable gives."""
        return dict(self.call("describe_table", {"TableName": name}).get("Table", {}))

    @property
    def origin(self) -> Origin:
        """The endpoint and the region that the client uses."""
        client = self._get_client().meta
        url = urlsplit(client.endpoint_url)
        return Origin(host=url.hostname, port=url.port, region=client.region_name)

    def _attempt(self, operation: str, request: Request) -> Reply:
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
