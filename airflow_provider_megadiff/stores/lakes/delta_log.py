"""Open the log of a Delta table at a version or a time, with the credentials that its folder is reached with."""

import json
import os
import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any

from deltalake import DeltaTable
from deltalake.exceptions import DeltaError
from fsspec.asyn import sync

from airflow_provider_megadiff.errors import DataError, JobError, TransientError
from airflow_provider_megadiff.fs.paths import FilePath
from airflow_provider_megadiff.fs.table_formats import DELTA
from airflow_provider_megadiff.values.time.reference import UTC_EPOCH

_COMMIT = re.compile(r"\d{20}\.json")
_UNSUPPORTED_FEATURE = re.compile(r"Feature '([\w-]+)' is not supported")


def open_table(root: FilePath, version: int | None = None, as_of: datetime | None = None) -> DeltaTable:
    """Load a table at a version, or as it was at a time, or else as it is now."""
    commits = list_commits(root)
    if not commits:
        raise JobError(f"{root} is not a Delta table: it has no commit in {DELTA.log_folder}. Check the path.")
    if as_of is not None:
        version = _find_version(root, commits, as_of)
    if version is not None and version not in commits:
        raise JobError(f"{root} has no version {version}. Its log holds versions {min(commits)} to {max(commits)}.")
    options = storage_options(root)
    with translate_errors(str(root)):
        return DeltaTable(table_uri(root), version, options)


def list_commits(root: FilePath) -> dict[int, FilePath]:
    """List the commit files by version, oldest first. A folder that is no table has none."""
    files = (root / DELTA.log_folder).list()
    return {int(file.name.removesuffix(".json")): file for file in files if _COMMIT.fullmatch(file.name)}


def table_uri(root: FilePath) -> str:
    """Format a table's folder as deltalake takes it."""
    return os.path.abspath(root.path) if root.is_local else f"s3://{root.path}"


def storage_options(root: FilePath) -> dict[str, str]:
    """Give deltalake the endpoint and the current credentials of a folder's file system. They hold secrets."""
    if root.is_local:
        return {}
    if not root.is_on_s3:
        raise JobError(f"{root}: Delta tables can be reached only on a disk or on S3. Use a 'spark_sql' source.")
    fs = root.fs
    with root.translate_errors("reach"):
        client = fs.s3.meta
        options = {"aws_region": client.region_name.replace("aws-global", "us-east-1")}
        if fs.endpoint_url or not client.endpoint_url.endswith(".amazonaws.com"):
            allow_http = str(client.endpoint_url.startswith("http:")).lower()
            options |= {"aws_endpoint_url": client.endpoint_url, "aws_allow_http": allow_http}
        if fs.anon:
            return options | {"aws_skip_signature": "true"}
        key, secret, token = (fs.key, fs.secret, fs.token) if fs.key else sync(fs.loop, _find_credentials, root)
    options |= {"aws_access_key_id": key, "aws_secret_access_key": secret}
    return options | {"aws_session_token": token} if token else options


def fsspec_options(options: Mapping[str, str]) -> dict[str, Any]:
    """Translate the S3 storage options that a caller gave to deltalake into those of s3fs."""
    given = {name.lower().removeprefix("aws_"): value for name, value in options.items()}
    return {
        "key": given.get("access_key_id"),
        "secret": given.get("secret_access_key"),
        "token": given.get("session_token", given.get("token")),
        "anon": given.get("skip_signature", "").lower() == "true",
        "endpoint_url": given.get("endpoint_url", given.get("endpoint")),
        "client_kwargs": {"region_name": given.get("region", given.get("default_region"))},
    }


@contextmanager
def translate_errors(label: str) -> Iterator[None]:
    """Turn deltalake's errors into ours. Their text is left out, since it can quote a request or a file's values."""
    try:
        yield
    except (DeltaError, ValueError) as error:
        if feature := _UNSUPPORTED_FEATURE.search(str(error)):
            raise unreadable_feature(label, feature[1]) from None
        raise DataError(
            f"{label}: deltalake cannot read the log at this version. It may be damaged, or partly cleaned up. "
            "Open the table with deltalake itself to see the cause."
        ) from None
    except OSError:
        raise TransientError(
            f"{label}: a request for the table's log failed. Check the region and credentials, and run the job again."
        ) from None


def unreadable_feature(label: str, feature: str) -> JobError:
    """Build the error for a reader feature that we do not implement."""
    return JobError(f"{label} uses the feature {feature!r}, which megadiff cannot read. Use a 'spark_sql' source.")


async def _find_credentials(root: FilePath) -> tuple[str, str, str | None]:
    credentials = await root.fs.session.get_credentials()
    if credentials is None:
        raise JobError(f"Cannot reach {root}: there are no credentials. Name a connection in 'conn_id'.")
    frozen = await credentials.get_frozen_credentials()
    return frozen.access_key, frozen.secret_key, frozen.token


def _find_version(root: FilePath, commits: Mapping[int, FilePath], as_of: datetime) -> int:
    """Find the last commit at or before a time. deltalake would give the first commit for any earlier time."""
    files = list(commits.values())
    count = bisect_right(files, as_of, key=_read_commit_time)
    if not count:
        raise JobError(
            f"{root}: {as_of.isoformat()} is before the first commit in its log, at "
            f"{_read_commit_time(files[0]).isoformat()}. Give a later 'as_of'."
        )
    return list(commits)[count - 1]


def _read_commit_time(commit: FilePath) -> datetime:
    """Return the time that a commit records. Unlike its file's time, that stays the same when a table is copied."""
    with commit.open() as file:
        line = next((line for line in file if b'"commitInfo"' in line), b"")
    try:
        info = json.loads(line)["commitInfo"]
        return UTC_EPOCH + timedelta(milliseconds=info.get("inCommitTimestamp") or info["timestamp"])
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError):
        raise JobError(f"{commit} does not record when it was made. Give 'version' in place of 'as_of'.") from None
