"""Remove the files that hold data values from old reports, and keep the counts."""

import re
from datetime import datetime, timedelta
from typing import Any

from airflow_provider_megadiff.fs.paths import FilePath
from airflow_provider_megadiff.jobs.history.records import CAUSE, KEYS
from airflow_provider_megadiff.runtime.concurrency import map_at_once
from airflow_provider_megadiff.spec.result_files import REPORT_FILE

_TRY_FOLDER = r"(?:[^/]+/){3}(?:[0-9]+/)?[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_DATA_FILE = re.compile(rf"{_TRY_FOLDER}/(?:tables/[^/]+/)?(?:{'|'.join(map(re.escape, (REPORT_FILE, KEYS, CAUSE)))})")
_LAST_SWEEP = ".last-sweep"


def expire_reports(reports: FilePath, days: int, now: datetime) -> int:
    """Remove the reports of all tasks that are older than `days`, and return the number of files.

    It lists the whole folder, so it does nothing if it has already run today with the same `days`.
    """
    marker, sweep = reports / _LAST_SWEEP, f"{now:%Y-%m-%d} {days}\n".encode()
    if marker.exists() and marker.read_bytes() == sweep:
        return 0
    marker.write_bytes(sweep)  # first, so that tasks which end together do not all sweep
    with reports.translate_errors("list"):
        listing = reports.fs.find(reports.path, detail=True)
    files = {path.removeprefix(reports.path).lstrip("/"): info for path, info in listing.items()}
    expired = [
        reports / name
        for name, info in files.items()
        if _DATA_FILE.fullmatch(name) and now - _read_modified_time(reports / name, info, now) > timedelta(days)
    ]
    map_at_once(FilePath.remove, expired)
    return len(expired)


def _read_modified_time(file: FilePath, info: dict[str, Any], now: datetime) -> datetime:
    """Take the time from S3's listing, which saves a request, or else ask the file system."""
    with file.translate_errors("reach"):
        try:
            modified: datetime = info.get("LastModified") or file.fs.modified(file.path)
        except FileNotFoundError:  # another task removed it first
            return now
    return modified.astimezone()
