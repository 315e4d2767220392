"""Sort botocore's errors into those that a retry can cure and those that it cannot, for every AWS service."""

from dataclasses import dataclass
from enum import Enum, auto
from http import HTTPStatus

from botocore import exceptions
from botocore.retries.standard import RetryContext, ThrottledRetryableChecker, TransientRetryableChecker

_EXPIRED_CODES = ("ExpiredToken", "ExpiredTokenException", "RequestExpired", "TokenRefreshRequired")
_TRANSIENT_CODES = (
    *("BadDigest", "ConditionalRequestConflict", "IDPCommunicationError", "IncompleteBody", "InternalError"),
    *("OperationAborted", "XAmzContentSHA256Mismatch"),
)
"""Codes of S3 and STS that are worth a retry, and that botocore's general rule does not cover."""
_BROKEN_REPLIES = (exceptions.IncompleteReadError, exceptions.ChecksumError, exceptions.FlexibleChecksumError)
_CREDENTIAL_ERRORS = (
    exceptions.CredentialRetrievalError,
    exceptions.NoCredentialsError,
    exceptions.PartialCredentialsError,
    exceptions.SSOError,
    exceptions.TokenRetrievalError,
)


class AwsErrorKind(Enum):
    """What went wrong in a call to AWS."""

    THROTTLED = auto()
    EXPIRED = auto()
    """The credentials have expired, and new ones will work."""
    UNAVAILABLE = auto()
    """The service, the network or the credentials endpoint failed."""
    NO_CREDENTIALS = auto()
    REFUSED = auto()
    """The service understood the request, and will refuse it again."""
    INVALID = auto()
    """botocore refused the request or the client's settings, and sent nothing."""


@dataclass(frozen=True)
class AwsError:
    """A classified error."""

    kind: AwsErrorKind
    code: str
    """The service's error code, or the exception's class. Never its message, which can quote a signed request."""

    @property
    def is_transient(self) -> bool:
        """Tell whether a retry can help."""
        return self.kind in (AwsErrorKind.THROTTLED, AwsErrorKind.EXPIRED, AwsErrorKind.UNAVAILABLE)


def classify_aws_error(error: exceptions.ClientError | exceptions.BotoCoreError) -> AwsError:
    """Classify an error, by the rules of botocore's standard retry mode wherever those apply."""
    if isinstance(error, exceptions.ClientError):
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", HTTPStatus.BAD_REQUEST)
        context = RetryContext(attempt_number=1, parsed_response=error.response)
        return AwsError(_classify_reply(context, status), context.get_error_code() or str(status))
    return AwsError(_classify_exception(error), type(error).__name__)


def find_aws_error(error: BaseException) -> AwsError | None:
    """Classify an error of botocore's, or the one that s3fs wrapped in an OSError. Return None for any other."""
    for candidate in (error, error.__cause__):
        if isinstance(candidate, exceptions.ClientError | exceptions.BotoCoreError):
            return classify_aws_error(candidate)
    return None


def _classify_reply(context: RetryContext, status: int) -> AwsErrorKind:
    code = context.get_error_code()
    if ThrottledRetryableChecker().is_retryable(context) or status == HTTPStatus.TOO_MANY_REQUESTS:
        return AwsErrorKind.THROTTLED
    if code in _EXPIRED_CODES:
        return AwsErrorKind.EXPIRED
    # A proxy's reply, and any reply to a HEAD request, has a status but no code.
    server_failed = status >= HTTPStatus.INTERNAL_SERVER_ERROR and status != HTTPStatus.NOT_IMPLEMENTED
    timed_out = status == HTTPStatus.REQUEST_TIMEOUT
    if TransientRetryableChecker().is_retryable(context) or code in _TRANSIENT_CODES or server_failed or timed_out:
        return AwsErrorKind.UNAVAILABLE
    return AwsErrorKind.REFUSED


def _classify_exception(error: exceptions.BotoCoreError) -> AwsErrorKind:
    context = RetryContext(attempt_number=1, caught_exception=error)
    # A container's credentials endpoint and a broken credential_process raise one class, from different causes.
    endpoint_failed = isinstance(error.__context__, exceptions.MetadataRetrievalError)
    if TransientRetryableChecker().is_retryable(context) or isinstance(error, _BROKEN_REPLIES) or endpoint_failed:
        return AwsErrorKind.UNAVAILABLE
    return AwsErrorKind.NO_CREDENTIALS if isinstance(error, _CREDENTIAL_ERRORS) else AwsErrorKind.INVALID
