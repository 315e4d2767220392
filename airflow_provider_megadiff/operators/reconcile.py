"""The operator that compares every table of two databases or folders."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cache
from typing import Any, cast

from airflow.sdk import Context, XComArg
from airflow.sdk.exceptions import AirflowFailException

from airflow_provider_megadiff.errors import JobError, TransientError
from airflow_provider_megadiff.hooks import resolve
from airflow_provider_megadiff.monitor import Monitor
from airflow_provider_megadiff.operators.base import JobOperator, without_retry
from airflow_provider_megadiff.operators.lineage import Lineage
from airflow_provider_megadiff.operators.mapping import claim_outputs
from airflow_provider_megadiff.operators.parameters import (
    EngineArg,
    JobArg,
    NamesArg,
    PathArg,
    Settings,
    ShareArg,
    SourceArg,
    Templated,
)
from airflow_provider_megadiff.operators.reporting import ReportingOperator, record_try
from airflow_provider_megadiff.operators.settings import StorageLocation
from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.compare import Recheck, Rule
from airflow_provider_megadiff.spec.history import Result, find_outcome
from airflow_provider_megadiff.spec.reconcile import ReconcileJob
from airflow_provider_megadiff.spec.reconcile_summary import ReconcileSummary
from airflow_provider_megadiff.spec.steps import KeyringRef

_MAX_NAMED_TABLES = 50
_MAX_NAME_LENGTH = 200


class ReconcileOperator(ReportingOperator[ReconcileJob]):
    """Compare every table of two databases or folders, and return the totals. Every argument is templated.

    :param left: The first side: a source's settings without a table, plus a `schema` or `prefix`, or a folder.
    :param right: The second side, in any of the same forms.
    :param include: Globs for the tables to compare. The default is all.
    :param exclude: Globs for the tables to leave out.
    :param tables: By name, any settings of a comparison for the tables that need some.
    :param ignore: The paths to leave out of every table that has them.
    :param rules: Rules that loosen equality, in every table that has the rule's column.
    :param keyring: The keys for encrypted fields: `{"conn_id": ...}` or `{"path": ...}`.
    :param timezone: The time zone of timestamps that have none. The default is UTC.
    :param now: The time that the sources' steps see. The default is the same as for `IngestOperator`.
    :param count_only: Whether to compare only the numbers of rows.
    :param method: "rows", or "digest" to fetch only the parts of two PostgreSQL tables whose digests disagree.
    :param max_differing_rows: How many rows of a table may differ before it fails.
    :param max_differing_share: The same limit as a share of the rows, from 0 to 1.
    :param recheck: Settings for reading the differing keys again, for tables that change during the scan.
    :param fail_on_structure: True, or the kinds of difference in structure that make a table differ.
    :param max_tables: How many tables are compared at once. The default is 4.
    :param max_connections: How many database connections are open at once, on both sides together. The default is 24.
    :param out: A folder for each table's whole difference. Without it, only the reports and summaries are kept.
    :param out_conn_id: The connection for an `out` that is a URL.
    :param resume: Whether to keep the tables that an earlier try of this DAG run finished in `out`.
    :param junit: A file for the result as JUnit XML.
    :param job: A job file, or its settings as a dict. The other arguments replace its settings.
    :param variables: The values of the job file's `{{name}}` variables.
    :param fail_on_difference: Whether differences beyond the limits fail the task. A table in error always does.
    :param engine: "embedded", "spark", or the Spark engine's settings. The default is `[megadiff] engine`.
    :param memory_limit: The memory for all tables together, such as "2GB". The default is `[megadiff] memory_limit`.
    :param temp_folder: Where rows that do not fit in memory go. The default is `[megadiff] temp_folder`.
    """

    template_fields: Sequence[str] = (
        "left",
        "right",
        "include",
        "exclude",
        "tables",
        "ignore",
        "rules",
        "keyring",
        "timezone",
        "now",
        "count_only",
        "method",
        "max_differing_rows",
        "max_differing_share",
        "recheck",
        "fail_on_structure",
        "max_tables",
        "max_connections",
        "out",
        "out_conn_id",
        "resume",
        "junit",
        "job",
        "variables",
        "fail_on_difference",
        *JobOperator.template_fields,
    )

    def __init__(
        self,
        *,
        left: SourceArg = None,
        right: SourceArg = None,
        include: NamesArg = None,
        exclude: NamesArg = None,
        tables: Templated[Settings] = None,
        ignore: NamesArg = None,
        rules: Templated[Sequence[Rule | Settings | XComArg]] = None,
        keyring: Templated[KeyringRef | Settings] = None,
        timezone: Templated[str] = None,
        now: Templated[datetime] = None,
        count_only: Templated[bool] = None,
        method: Templated[str] = None,
        max_differing_rows: Templated[int] = None,
        max_differing_share: ShareArg = None,
        recheck: Templated[Recheck | Settings] = None,
        fail_on_structure: Templated[bool | Sequence[str]] = None,
        max_tables: Templated[int] = None,
        max_connections: Templated[int] = None,
        out: PathArg = None,
        out_conn_id: Templated[str] = None,
        resume: Templated[bool] = None,
        junit: PathArg = None,
        job: JobArg = None,
        variables: Templated[Settings] = None,
        fail_on_difference: Templated[bool] = True,
        engine: EngineArg = None,
        memory_limit: Templated[int] = None,
        temp_folder: PathArg = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(engine=engine, memory_limit=memory_limit, temp_folder=temp_folder, **kwargs)
        self._store_arguments(
            left=left,
            right=right,
            include=include,
            exclude=exclude,
            tables=tables,
            ignore=ignore,
            rules=rules,
            keyring=keyring,
            timezone=timezone,
            now=now,
            count_only=count_only,
            method=method,
            max_differing_rows=max_differing_rows,
            max_differing_share=max_differing_share,
            recheck=recheck,
            fail_on_structure=fail_on_structure,
            max_tables=max_tables,
            max_connections=max_connections,
            out=out,
            out_conn_id=out_conn_id,
            resume=resume,
            junit=junit,
            job=job,
            variables=variables,
            fail_on_difference=fail_on_difference,
        )

    def execute(self, context: Context) -> dict[str, Any]:
        """Run the reconciliation and save its reports. The totals are pushed to XCom even when the task then fails."""
        from airflow_provider_megadiff.report.reconcile_text import format_headline, format_reconciliation

        with record_try(context) as attempt, without_retry():
            job, variables, fails = self._prepare_job(ReconcileJob, context)
            if job.out:
                claim_outputs(context, StorageLocation(job.out, job.out_conn_id))
            summary = self._run(lambda monitor: self._reconcile(job, variables, attempt.location, monitor))
            attempt.record(_build_history_result(summary, format_headline(summary)))
        for line in format_reconciliation(summary).splitlines():
            self.log.info("%s", line)
        totals = build_totals(summary)
        self._publish_summary(context, totals)
        errors = [table for table in summary.tables if table.state == "error"]
        message = f"{format_headline(summary)}. Open the task's report."
        if errors and all(table.transient for table in errors):
            raise TransientError(f"{message} A retry may cure the errors.")
        if errors or (fails and not summary.passed):
            raise AirflowFailException(message)
        return totals

    def _reconcile(
        self, job: ReconcileJob, variables: Mapping[str, str] | None, report: StorageLocation, monitor: Monitor
    ) -> ReconcileSummary:
        """Run the job, and leave its reports in the work folder, since the UI reads nothing outside it."""
        from airflow_provider_megadiff.fs.paths import locate
        from airflow_provider_megadiff.jobs.reconcile.folder import copy_reports
        from airflow_provider_megadiff.jobs.reconcile.run import reconcile
        from airflow_provider_megadiff.report.reconcile_text import format_progress

        if job.resume and not job.out:
            raise JobError("'resume' needs 'out', since each try has a report folder of its own.")
        result = reconcile(
            job=job if job.out else job.with_settings(out=report.path, out_conn_id=report.conn_id),
            variables=variables,
            resolve=resolve,
            monitor=monitor,
            on_table=lambda *progress: self.log.info("%s", format_progress(*progress)),
            keep_rows=job.out is not None,
        )
        look_up, tables = cast(Resolver, cache(resolve)), result.tables  # each connection once, and not for each table
        parts = [Lineage(own, summary=tables[name].summary, resolve=look_up) for name, own in result.sources.items()]
        self._lineage = Lineage([], parts=parts)
        if job.out:
            copy_reports(result.summary, locate(job.out, job.out_conn_id, resolve), locate(*report, resolve))
        return result.summary


def build_totals(summary: ReconcileSummary) -> dict[str, Any]:
    """Reduce a summary to what XCom gets. Its size does not depend on the number of tables."""
    failed = [table for table in summary.rank_tables() if table.failed][:_MAX_NAMED_TABLES]
    return {
        **summary.model_dump(mode="json", include={"format", "verdict", "passed", "left", "right"}),
        "states": summary.counts,
        "rows": summary.row_counts,
        "failed": {table.name[:_MAX_NAME_LENGTH]: table.state for table in failed},
    }


def _build_history_result(summary: ReconcileSummary, headline: str) -> Result:
    rows = summary.row_counts
    return Result(
        kind="reconciliation",
        outcome=find_outcome(summary.verdict, summary.passed),
        headline=headline,
        rows=rows["equal"] + rows["changed"] + rows["left_only"] + rows["right_only"],
        changed=rows["changed"],
        left_only=rows["left_only"],
        right_only=rows["right_only"],
    )
