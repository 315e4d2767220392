"""DynamoDB and S3 agree on which errors are worth a retry."""

import pytest
from aiobotocore.utils import AioContainerMetadataFetcher
from botocore.utils import ContainerMetadataFetcher

from airflow_provider_megadiff.errors import JobError, TransientError
from airflow_provider_megadiff.fs.paths import locate
from airflow_provider_megadiff.spec.access import FileAccess
from tests.support.faults import refusal, scripted_dynamodb
from tests.support.reading import read_texts
from tests.support.stand_ins import failing_endpoint


def read_s3(endpoint):
    options = {"endpoint_url": endpoint, "config_kwargs": {"retries": {"max_attempts": 0}}, "skip_instance_cache": True}
    file = locate("s3://lake/a.csv", "lake", lambda *_: FileAccess(options))
    file.fs.retries = 1
    return file.read_bytes(0, 10)  # a range needs no HEAD request, whose reply could carry no code


@pytest.mark.parametrize(
    ("status", "code", "expected"),
    [
        (408, "RequestTimeoutException", TransientError),
        (400, "RequestTimeout", TransientError),
        (400, "ExpiredToken", TransientError),
        (400, "TokenRefreshRequired", TransientError),
        (403, "RequestThrottled", TransientError),
        (429, "TooManyRequests", TransientError),
        (502, "BadGateway", TransientError),
        (403, "AccessDenied", JobError),
        (400, "KMS.DisabledException", JobError),
        (501, "NotImplemented", JobError),
    ],
)
def test_a_reply_is_classified_alike(monkeypatch, status, code, expected):
    monkeypatch.setattr("airflow_provider_megadiff.runtime.retries.ThrottledError.attempts", 2)
    with scripted_dynamodb(lambda _: refusal(code, status)) as server, pytest.raises(expected):
        read_texts(server.source)
    with failing_endpoint(status, code) as endpoint, pytest.raises(expected):
        read_s3(endpoint)


@pytest.fixture
def no_key(monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")


def test_a_failing_credentials_endpoint_is_transient(monkeypatch, no_key):
    for fetcher in (ContainerMetadataFetcher, AioContainerMetadataFetcher):
        monkeypatch.setattr(fetcher, "SLEEP_TIME", 0)
    with failing_endpoint(500) as endpoint:
        monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", endpoint)
        for source in (
            {"type": "dynamodb", "table": "orders", "endpoint_url": endpoint},
            {"type": "postgres", "url": "postgresql://user@127.0.0.1/db", "iam_region": "us-east-1", "table": "t"},
        ):
            with pytest.raises(TransientError, match="CredentialRetrievalError"):
                read_texts(source)
        with pytest.raises(TransientError, match="CredentialRetrievalError"):
            read_s3(endpoint)


def test_missing_credentials_are_an_error_of_the_job(no_key):
    with failing_endpoint(500) as endpoint:
        with pytest.raises(JobError, match="no AWS credentials"):
            read_texts({"type": "dynamodb", "table": "orders", "endpoint_url": endpoint})
        with pytest.raises(JobError, match="no credentials"):
            read_s3(endpoint)
