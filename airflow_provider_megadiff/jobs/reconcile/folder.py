"""The folder of a reconciliation's results: the verdict at the top, and a folder in `tables/` for each table."""

import hashlib
import re
from collections.abc import Collection, Iterable
from datetime import datetime
from typing import Literal
from urllib.parse import quote

from pydantic import BaseModel, ValidationError

from airflow_provider_megadiff.diff.matching.output import remove_parts
from airflow_provider_megadiff.fs.paths import FilePath
from airflow_provider_megadiff.spec.reconcile_summary import ReconcileSummary
from airflow_provider_megadiff.spec.result_files import JOB_FILE, REPORT_FILE, SUMMARY_FILE, TABLES_FOLDER
from airflow_provider_megadiff.spec.summary import Summary

_MAX_NAME = 200
_CHECKPOINT = "checkpoint.json"
_TABLE_FILES = (_CHECKPOINT, SUMMARY_FILE, REPORT_FILE, JOB_FILE)


class Checkpoint(BaseModel):
    """A finished comparison of one table, which a resumed run may keep."""

    format: Literal[1] = 1
    fingerprint: str
    """A hash of the table's settings and of where its sides are."""
    checked_at: datetime
    seconds: float
    hints: list[str]
    """The likely causes that its report gives. Like that report, they may quote data."""
    summary: Summary


def name_folders(names: Iterable[str]) -> dict[str, str]:
    """Give each table a folder of its own, also on a file system that ignores case."""
    folders, taken = {}, set()
    for name in names:
        escaped = re.sub(r"^\.|~|\.$", lambda found: f"%{ord(found[0]):02X}", quote(name, "", errors="replace"))
        if len(escaped) > _MAX_NAME or escaped.casefold() in taken or not escaped:
            escaped = f"{escaped[:_MAX_NAME] or '_'}~{hashlib.sha256(ascii(name).encode()).hexdigest()[:8]}"
        taken.add(escaped.casefold())
        folders[name] = escaped
    return folders


def save_checkpoint(folder: FilePath, checkpoint: Checkpoint) -> None:
    """Mark a table as finished. Call it once its other files are written."""
    (folder / _CHECKPOINT).write_bytes(checkpoint.model_dump_json().encode())


def load_checkpoint(folder: FilePath, fingerprint: str) -> Checkpoint | None:
    """Return a table's earlier result, if it is whole and was made under the same settings."""
    if not all((folder / name).exists() for name in _TABLE_FILES):
        return None
    try:
        checkpoint = Checkpoint.model_validate_json((folder / _CHECKPOINT).read_bytes())
        summary = Summary.model_validate_json((folder / "summary.json").read_bytes())
    except ValidationError:  # the run was killed while it wrote the file
        return None
    # The two differ if either is damaged, or if another comparison has since written to the folder.
    return checkpoint if checkpoint.fingerprint == fingerprint and checkpoint.summary == summary else None


def clear_table(folder: FilePath) -> None:
    """Remove a table's earlier result. Any other file stays, such as the undo file of a repair."""
    if not folder.is_folder():
        return
    for name in _TABLE_FILES:
        (folder / name).remove()
    remove_parts(folder)
    if not folder.list():
        folder.remove()


def clear_tables(out: FilePath, *, keep: Collection[str] = ()) -> None:
    """Remove the earlier results of all tables, except those in the folders to keep."""
    for folder in (out / TABLES_FOLDER).list():
        if folder.name not in keep and (folder / JOB_FILE).exists():
            clear_table(folder)


def copy_reports(summary: ReconcileSummary, out: FilePath, target: FilePath) -> None:
    """Copy each table's report, the whole report and, last, the summary to another folder."""
    names = [f"{TABLES_FOLDER}/{table.folder}/{REPORT_FILE}" for table in summary.tables if table.summary]
    for name in [*names, REPORT_FILE, SUMMARY_FILE]:
        (target / name).write_bytes((out / name).read_bytes())
