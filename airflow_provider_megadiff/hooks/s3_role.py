"""S3 through an assumed role, whose credentials last an hour while a job may last longer."""

import asyncio
from functools import partial

from aiobotocore.credentials import AioRefreshableCredentials
from aiobotocore.session import AioSession
from airflow.sdk.log import mask_secret
from botocore.exceptions import BotoCoreError, ClientError

from airflow_provider_megadiff.errors import JobError, TransientError
from airflow_provider_megadiff.hooks.aws import AwsLogin
from airflow_provider_megadiff.runtime.aws_errors import classify_aws_error

_Lease = dict[str, str]
"""Temporary credentials and their expiry, under botocore's names."""

_RENEW_SECONDS_BEFORE = 300  # botocore's 900 would renew the shortest lease that AWS gives for every request


class RoleSession(AioSession):  # type: ignore[misc]
    """A session for s3fs. It is pickled with its first lease, so executors call STS only when that runs out."""

    def __init__(self, login: AwsLogin, lease: _Lease | None = None) -> None:
        super().__init__()
        self._login, self._lease = login, lease or _assume(login)
        self._credentials = AioRefreshableCredentials.create_from_metadata(
            self._lease,
            partial(asyncio.to_thread, _assume, login),
            "assume-role",
            advisory_timeout=_RENEW_SECONDS_BEFORE,
            mandatory_timeout=_RENEW_SECONDS_BEFORE // 2,
        )

    def __reduce__(self) -> tuple[object, ...]:
        return RoleSession, (self._login, self._lease)

    def __repr__(self) -> str:
        """fsspec shares a file system among options that print alike. A key's id is no secret."""
        return f"RoleSession({self._lease['access_key']})"


def _assume(login: AwsLogin) -> _Lease:
    try:
        credentials = login.session().get_credentials()
        key, secret, token = credentials.get_frozen_credentials()[:3]
    except (ClientError, BotoCoreError) as error:  # their texts can quote the signed request
        found = classify_aws_error(error)
        raise (TransientError if found.is_transient else JobError)(
            f"The connection {login.settings.conn_id!r} gives no credentials ({found.code}). Check its key and role."
        ) from None
    mask_secret(secret)
    mask_secret(token)
    expiry = credentials._expiry_time.isoformat()  # botocore has no public way to it
    return {"access_key": key, "secret_key": secret, "token": token, "expiry_time": expiry}
