"""S3 access through an assumed role. Its credentials are renewed, because a job may outlast them."""

import asyncio
from functools import partial

from aiobotocore.credentials import AioRefreshableCredentials
from aiobotocore.session import AioSession
from airflow.sdk.log import mask_secret
from botocore.exceptions import BotoCoreError, ClientError

from airflow_provider_megadiff.errors import JobError, TransientError
from airflow_provider_megadiff.hooks.aws import AwsLogin
from airflow_provider_megadiff.runtime.aws_errors import classify_aws_error

_Credentials = dict[str, str]
"""Temporary credentials and their expiry, under botocore's names."""

_RENEW_SECONDS_BEFORE = 300  # botocore's 900 would renew the shortest-lived credentials on every request


class RoleSession(AioSession):  # type: ignore[misc]
    """A session for s3fs. It is pickled with its first credentials, so executors call STS only when those expire."""

    def __init__(self, login: AwsLogin, initial: _Credentials | None = None) -> None:
        super().__init__()
        self._login, self._initial = login, initial or _assume_role(login)
        self._credentials = AioRefreshableCredentials.create_from_metadata(
            self._initial,
            partial(asyncio.to_thread, _assume_role, login),
            "assume-role",
            advisory_timeout=_RENEW_SECONDS_BEFORE,
            mandatory_timeout=_RENEW_SECONDS_BEFORE // 2,
        )

    def __reduce__(self) -> tuple[object, ...]:
        return RoleSession, (self._login, self._initial)

    def __repr__(self) -> str:
        """Show the key id, which is not secret. fsspec caches file systems by the text of their options."""
        return f"RoleSession({self._initial['access_key']})"


def _assume_role(login: AwsLogin) -> _Credentials:
    """Assume the role, and return its temporary credentials."""
    try:
        credentials = login.session().get_credentials()
        key, secret, token = credentials.get_frozen_credentials()[:3]
    except (ClientError, BotoCoreError) as error:  # their messages can quote the signed request
        found = classify_aws_error(error)
        raise (TransientError if found.is_transient else JobError)(
            f"The connection {login.settings.conn_id!r} gives no credentials ({found.code}). Check its key and role."
        ) from None
    mask_secret(secret)
    mask_secret(token)
    expiry = credentials._expiry_time.isoformat()  # botocore has no public accessor
    return {"access_key": key, "secret_key": secret, "token": token, "expiry_time": expiry}
