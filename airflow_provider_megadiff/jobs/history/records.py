"""Read and write the files that lie beside a try's report, and the index that puts a task's runs in order."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple
from uuid import UUID

from pydantic import ValidationError

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.fs.paths import FilePath
from airflow_provider_megadiff.report.story import format_headline
from airflow_provider_megadiff.spec.history import Result, TryRecord, find_outcome
from airflow_provider_megadiff.spec.result_files import SUMMARY_FILE
from airflow_provider_megadiff.spec.summary import Summary

RECORD = "record.json"
KEYS = "keys.bin"
CAUSE = "cause.txt"

_ENTRY_NAME = re.compile(r"(?P<time>[0-9T.]+)_(?P<try_id>[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})")


class IndexEntry(NamedTuple):
    """A try that reached a verdict."""

    run_id: str
    try_id: UUID


def summarise_result(summary: Summary) -> Result:
    """Reduce a comparison's summary to what the history shows."""
    return Result(
        outcome=find_outcome(summary.verdict, summary.passed),
        headline=format_headline(summary),
        rows=summary.equal + summary.differing_rows,
        changed=summary.changed,
        left_only=summary.left_only,
        right_only=summary.right_only,
    )


def write_record(folder: FilePath, record: TryRecord) -> None:
    """Store a record in its try's folder."""
    (folder / RECORD).write_bytes(f"{record.model_dump_json(indent=2)}\n".encode())


def read_record(folder: FilePath, try_id: UUID) -> TryRecord | None:
    """Read the record in a try's folder. Release 0.1.0 wrote none, so its summary stands in.

    Raises:
        DataError: The file is damaged, or has a later format.
    """
    try:
        if (file := folder / RECORD).exists():
            return TryRecord.model_validate_json(file.read_bytes())
        if (file := folder / SUMMARY_FILE).exists():
            return TryRecord(try_id=try_id, result=summarise_result(Summary.model_validate_json(file.read_bytes())))
    except ValidationError:
        raise DataError(
            f"{file} is damaged, or a later megadiff wrote it. Install the same version on workers and API server."
        ) from None
    return None


def add_to_index(index: FilePath, run_time: datetime, entry: IndexEntry) -> None:
    """Add a file for a try, so that no two tasks ever write the same one. Names sort by run, and then by try."""
    (index / f"{_format_time(run_time)}_{entry.try_id}").write_bytes(entry.run_id.encode())


def find_run_before(index: FilePath, run_time: datetime) -> IndexEntry | None:
    """Find the last try with a verdict in the latest run before this time."""
    return next(_list_earlier_entries(index, _format_time(run_time)), None)


def _list_earlier_entries(index: FilePath, limit: str) -> Iterator[IndexEntry]:
    """Yield the entries before a time, latest first. A month is listed only when it is reached."""
    for month in reversed([month for month in index.list() if month.name < limit]):
        for file in reversed(month.list()):
            name = _ENTRY_NAME.fullmatch(file.name)
            if name and f"{month.name}/{name['time']}" < limit:
                yield IndexEntry(file.read_bytes().decode(errors="replace"), UUID(name["try_id"]))


def _format_time(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m/%dT%H%M%S.%f}"
