"""Give one table its state. Whatever goes wrong with it becomes its result, and stops no other table."""

import hashlib
import os
import time
import traceback
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any

from airflow_provider_megadiff.diff.rules.clauses import InapplicableRuleError
from airflow_provider_megadiff.errors import MegadiffError, TransientError
from airflow_provider_megadiff.fs.paths import FilePath
from airflow_provider_megadiff.jobs.compare.result import Comparison
from airflow_provider_megadiff.jobs.compare.run import compare_in, save_report
from airflow_provider_megadiff.jobs.reconcile.folder import Checkpoint, clear_table, load_checkpoint, save_checkpoint
from airflow_provider_megadiff.jobs.reconcile.job_file import JobFile, build_job_file
from airflow_provider_megadiff.jobs.reconcile.pairing import Pair
from airflow_provider_megadiff.jobs.reconcile.structure import Target, compare_structure
from airflow_provider_megadiff.jobs.reconcile.table_jobs import TableJob, build_table_job, list_unread_columns
from airflow_provider_megadiff.jobs.session import Session
from airflow_provider_megadiff.monitor import Monitor
from airflow_provider_megadiff.report.causes import list_hints
from airflow_provider_megadiff.spec.compare import CompareJob
from airflow_provider_megadiff.spec.reconcile import ReconcileJob
from airflow_provider_megadiff.spec.reconcile_summary import TableResult
from airflow_provider_megadiff.spec.result_files import JOB_FILE, TABLES_FOLDER
from airflow_provider_megadiff.spec.source import Source
from airflow_provider_megadiff.spec.summary import SIDES, Side
from airflow_provider_megadiff.values.paths import format_path


@dataclass(frozen=True)
class CheckedTable:
    """What checking one table gave.

    Attributes:
        result: Its line in the summary.
        hints: The likely causes of its differences.
        sources: Its left and right source, unless its settings are wrong.
    """

    result: TableResult
    hints: list[str]
    sources: tuple[Source, ...]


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

    def check(self, pair: Pair) -> CheckedTable:
        """Compare a table that both sides have."""
        self.monitor.check()
        right = pair.tables["right"].name
        found: dict[str, Any] = {"name": pair.name, "right_name": None if right == pair.name else right}
        sources: dict[Side, Source] = {}
        try:
            table_job = build_table_job(self.job, pair)
            sources = {side: getattr(table_job.own, side) for side in SIDES}
            found["structure"] = compare_structure(pair.tables, sources, self.targets)
            found["folder"] = self.folders[pair.name] if self.out else None
            checkpoint, found["resumed"] = self._compare_or_resume(table_job, pair)
        except Exception as error:
            self.monitor.check()
            found |= {"error": _describe_error(error), "transient": isinstance(error, TransientError)}
            failed = TableResult(state="error", checked_at=datetime.now(UTC), **found)
            return CheckedTable(failed, [], tuple(sources.values()))
        summary = checkpoint.summary
        unchecked = found["structure_unchecked"] = _list_unchecked(pair)
        found |= {"summary": summary, "checked_at": checkpoint.checked_at, "seconds": checkpoint.seconds}
        if unread := list_unread_columns(pair, table_job.own, summary):
            cure = "Give the table a 'query' that names all its columns."
            found |= {"state": "error", "error": f"The driver did not give the column {unread[0]!r}. {cure}"}
        elif unchecked and "sequence" in self.job.fail_on_structure:
            found |= {"state": "error", "error": unchecked[0]}
        elif any(difference.kind in self.job.fail_on_structure for difference in found["structure"]):
            found |= {"state": "differ"}
        else:
            found |= {"state": summary.verdict, "passed": summary.passed}
        return CheckedTable(TableResult(**found), checkpoint.hints, tuple(sources.values()))

    def _compare_or_resume(self, table_job: TableJob, pair: Pair) -> tuple[Checkpoint, bool]:
        """Return the table's comparison, and whether it is that of an earlier run."""
        name = self.folders[pair.name]
        if self.out is None:
            return self._compare(table_job, name, None, ""), False
        folder = self.out / TABLES_FOLDER / name
        try:
            file = self._build_job_file(table_job)
        except MegadiffError:
            clear_table(folder)
            raise
        places = [getattr(table_job.own, side).lineage_name(self.session.resolve) for side in SIDES]
        columns = [list(pair.tables[side].nullable or ()) for side in SIDES]
        fingerprint = hashlib.sha256(ascii((self.origin, places, columns, file)).encode()).hexdigest()
        if self.job.resume and file.is_whole and (earlier := load_checkpoint(folder, fingerprint)):
            return earlier, True
        clear_table(folder)
        (folder / JOB_FILE).write_bytes(file.text.encode())
        checkpoint = self._compare(table_job, name, folder, fingerprint)
        save_checkpoint(folder, checkpoint)
        return checkpoint, False

    def _build_job_file(self, table_job: TableJob) -> JobFile:
        job = table_job.build()
        return build_job_file(job, self.variables, partial(self._list_protected, job))

    def _list_protected(self, job: CompareJob) -> list[str]:
        """List the paths that shared rules mask, and the columns that the stores' own tags protect."""
        with self.session.start(job, Monitor()) as run:
            stores = [run.plan(source)[0] for source in (job.left, job.right) if source.keeps_tags or source.location]
        tagged = [own.name for store in stores for own in store.schema.columns if own.holds_secrets]
        return [*(rule.path for rule in self.job.rules if rule.mask), *(format_path((name,)) for name in tagged)]

    def _compare(self, table_job: TableJob, name: str, folder: FilePath | None, fingerprint: str) -> Checkpoint:
        checked_at, started = datetime.now(UTC), time.monotonic()
        while True:
            try:
                comparison = self._run(table_job, name)
                break
            except InapplicableRuleError as error:
                table_job = table_job.without(error)
                if folder:
                    (folder / JOB_FILE).write_bytes(self._build_job_file(table_job).text.encode())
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
            out = f"{self.job.out.rstrip('/')}/{TABLES_FOLDER}/{name}"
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
