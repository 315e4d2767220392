"""Give one table its state. Whatever goes wrong with it becomes its result, and stops no other table."""

import hashlib
import os
import time
import traceback
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from airflow_provider_megadiff.diff.rules.clauses import InapplicableRuleError
from airflow_provider_megadiff.errors import MegadiffError, TransientError
from airflow_provider_megadiff.fs.paths import FilePath
from airflow_provider_megadiff.jobs.compare.result import Comparison
from airflow_provider_megadiff.jobs.compare.run import compare_in, save_report
from airflow_provider_megadiff.jobs.reconcile.folder import Checkpoint, clear_table, load_checkpoint, save_checkpoint
from airflow_provider_megadiff.jobs.reconcile.job_file import format_job_file
from airflow_provider_megadiff.jobs.reconcile.pairing import Pair
from airflow_provider_megadiff.jobs.reconcile.structure import Target, compare_structure
from airflow_provider_megadiff.jobs.reconcile.table_jobs import TableJob, build_table_job
from airflow_provider_megadiff.jobs.session import Session
from airflow_provider_megadiff.monitor import Monitor
from airflow_provider_megadiff.report.causes import list_hints
from airflow_provider_megadiff.spec.reconcile import ReconcileJob
from airflow_provider_megadiff.spec.reconcile_summary import TableResult
from airflow_provider_megadiff.spec.summary import SIDES, Side

_NO_COLUMNS = "No column was compared. Check 'fields' and 'ignore', or set 'count_only' to compare the numbers of rows."


class _RowsOnly(Monitor):
    """Passes on the rows of a table but not its phases, which would mix with those of other tables."""

    def __init__(self, parent: Monitor) -> None:
        super().__init__()
        self._parent = parent

    def advance(self, rows: int) -> None:
        self._parent.advance(rows)


@dataclass(frozen=True)
class TableChecker:
    """Checks the tables of one run. Several threads may use it at once.

    Attributes:
        job: The reconciliation.
        session: Runs the comparisons.
        monitor: That of the whole run.
        variables: The job's variables.
        targets: What foreign keys may refer to.
        origin: Says where both sides are and which version reads them, so that a resumed run keeps only its own kind.
        out: Where results go, if anywhere.
        folders: The name of each table's folder.
        keep_rows: Whether to save the differing rows in `out`, besides the reports.
    """

    job: ReconcileJob
    session: Session
    monitor: Monitor
    variables: Mapping[str, str]
    targets: Mapping[Side, Mapping[str, Target]]
    origin: str
    out: FilePath | None
    folders: Mapping[str, str]
    keep_rows: bool

    def check(self, pair: Pair) -> tuple[TableResult, list[str]]:
        """Compare a table that both sides have. Return its result, and the likely causes of its differences."""
        self.monitor.check()
        right = pair.tables["right"].name
        found: dict[str, Any] = {"name": pair.name, "right_name": None if right == pair.name else right}
        try:
            table_job = build_table_job(self.job, pair)
            sources = {side: getattr(table_job.own, side) for side in SIDES}
            found["structure"] = compare_structure(pair.tables, sources, self.targets)
            found["folder"] = self.folders[pair.name] if self.out else None
            checkpoint, found["resumed"] = self._compare_or_resume(table_job, self.folders[pair.name])
        except Exception as error:
            self.monitor.check()
            found |= {"error": _describe_error(error), "transient": isinstance(error, TransientError)}
            return TableResult(state="error", checked_at=datetime.now(UTC), **found), []
        summary = checkpoint.summary
        unchecked = found["structure_unchecked"] = _list_unchecked(pair)
        found |= {"summary": summary, "checked_at": checkpoint.checked_at, "seconds": checkpoint.seconds}
        if unchecked and "sequence" in self.job.fail_on_structure:
            return TableResult(state="error", error=unchecked[0], **found), checkpoint.hints
        if summary.verdict == "match" and summary.equal and not (summary.columns or summary.count_only):
            return TableResult(state="error", error=_NO_COLUMNS, **found), checkpoint.hints
        if any(difference.kind in self.job.fail_on_structure for difference in found["structure"]):
            return TableResult(state="differ", **found), checkpoint.hints
        return TableResult(state=summary.verdict, passed=summary.passed, **found), checkpoint.hints

    def _compare_or_resume(self, table_job: TableJob, name: str) -> tuple[Checkpoint, bool]:
        """Return the table's comparison, and whether it is that of an earlier run."""
        if self.out is None:
            return self._compare(table_job, name, None, ""), False
        folder, text = self.out / "tables" / name, format_job_file(table_job.build(), self.variables)
        places = [getattr(table_job.own, side).lineage_name(self.session.resolve) for side in SIDES]
        fingerprint = hashlib.sha256(ascii((self.origin, places, text)).encode()).hexdigest()
        if self.job.resume and (earlier := load_checkpoint(folder, fingerprint)):
            return earlier, True
        clear_table(folder)
        (folder / "job.yaml").write_bytes(text.encode())
        checkpoint = self._compare(table_job, name, folder, fingerprint)
        save_checkpoint(folder, checkpoint)
        return checkpoint, False

    def _compare(self, table_job: TableJob, name: str, folder: FilePath | None, fingerprint: str) -> Checkpoint:
        checked_at, started = datetime.now(UTC), time.monotonic()
        while True:
            try:
                comparison = self._run(table_job, name)
                break
            except InapplicableRuleError as error:
                table_job = table_job.without(error)
                if folder:
                    (folder / "job.yaml").write_bytes(format_job_file(table_job.build(), self.variables).encode())
        if folder and not self.keep_rows:
            save_report(comparison, folder)
        return Checkpoint(
            fingerprint=fingerprint,
            checked_at=checked_at,
            seconds=round(time.monotonic() - started, 3),
            hints=list_hints(comparison.summary, comparison.evidence),
            summary=comparison.summary,
        )

    def _run(self, table_job: TableJob, name: str) -> Comparison:
        job = table_job.build()
        if self.job.out and self.keep_rows:
            out = f"{self.job.out.rstrip('/')}/tables/{name}"
            job = job.with_settings(out=out, out_conn_id=self.job.out_conn_id)
        return compare_in(self.session, job, monitor=_RowsOnly(self.monitor), keep_rows=False, variables=self.variables)


def _list_unchecked(pair: Pair) -> list[str]:
    return [
        f"The sequence of {column!r} on the {side} could not be checked. Grant the login SELECT on it, and check "
        "that the table is not locked."
        for side, table in pair.tables.items()
        for column in table.unchecked_sequences
    ]


def _describe_error(error: Exception) -> str:
    """Word an error for the summary. The text of an unexpected one is left out, since it may quote data."""
    if isinstance(error, MegadiffError):
        return str(error)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return (
        f"megadiff hit an unexpected {type(error).__name__} in {os.path.basename(frame.filename)}, line "
        f"{frame.lineno}. For the details, compare this table alone with MEGADIFF_DEBUG=1."
    )
