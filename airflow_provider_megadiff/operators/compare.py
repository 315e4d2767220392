"""The operator that compares two sources."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

from airflow.sdk import Context, XComArg
from airflow.sdk.exceptions import AirflowFailException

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
from airflow_provider_megadiff.spec.compare import CompareJob, Recheck, Rule
from airflow_provider_megadiff.spec.steps import KeyringRef
from airflow_provider_megadiff.spec.summary import Summary

if TYPE_CHECKING:
    from airflow_provider_megadiff.jobs.compare.result import Comparison


class CompareOperator(ReportingOperator[CompareJob]):
    """Compare two sources, and return the summary. Every argument is templated.

    :param left: The first source: a path, a source's settings, or another operator's `.output`.
    :param right: The second source, in any of the same forms.
    :param keys: The paths that pair rows. The default is a tagged primary key, and an empty list means no key.
    :param fields: The top-level fields to compare. The default is all of them.
    :param ignore: The paths to leave out.
    :param rules: Rules that loosen equality, such as `{"path": "price", "tolerance": 0.01}`.
    :param keyring: The keys for encrypted fields: `{"conn_id": ...}` or `{"path": ...}`.
    :param timezone: The time zone of timestamps that have none. The default is UTC.
    :param now: The time that the sources' steps see. The default is the same as for `IngestOperator`.
    :param allow_empty: Whether two empty sources match. By default they are an error.
    :param count_only: Whether to compare only the numbers of rows.
    :param method: "rows", or "digest" to fetch only the parts of two PostgreSQL tables whose digests disagree.
    :param max_differing_rows: How many rows may differ before the comparison fails.
    :param max_differing_share: The same limit as a share of the rows, from 0 to 1 or as in "5%".
    :param recheck: Settings for reading the differing keys again, for tables that change during the scan.
    :param out: A folder for the whole difference. Without it, only the report and summary are kept.
    :param out_conn_id: The connection for an `out` that is a URL.
    :param job: A job file, or its settings as a dict. The other arguments replace its settings.
    :param variables: The values of the job file's `{{name}}` variables.
    :param fail_on_difference: Whether differences beyond the limits fail the task. It is not retried.
    :param engine: "embedded", "spark", or the Spark engine's settings. The default is `[megadiff] engine`.
    :param memory_limit: The memory that the job may use, such as "2GB". The default is `[megadiff] memory_limit`.
    :param temp_folder: Where rows that do not fit in memory go. The default is `[megadiff] temp_folder`.
    """

    template_fields: Sequence[str] = (
        "left",
        "right",
        "keys",
        "fields",
        "ignore",
        "rules",
        "keyring",
        "timezone",
        "now",
        "allow_empty",
        "count_only",
        "method",
        "max_differing_rows",
        "max_differing_share",
        "recheck",
        "out",
        "out_conn_id",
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
        keys: NamesArg = None,
        fields: NamesArg = None,
        ignore: NamesArg = None,
        rules: Templated[Sequence[Rule | Settings | XComArg]] = None,
        keyring: Templated[KeyringRef | Settings] = None,
        timezone: Templated[str] = None,
        now: Templated[datetime] = None,
        allow_empty: Templated[bool] = None,
        count_only: Templated[bool] = None,
        method: Templated[str] = None,
        max_differing_rows: Templated[int] = None,
        max_differing_share: ShareArg = None,
        recheck: Templated[Recheck | Settings] = None,
        out: PathArg = None,
        out_conn_id: Templated[str] = None,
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
            keys=keys,
            fields=fields,
            ignore=ignore,
            rules=rules,
            keyring=keyring,
            timezone=timezone,
            now=now,
            allow_empty=allow_empty,
            count_only=count_only,
            method=method,
            max_differing_rows=max_differing_rows,
            max_differing_share=max_differing_share,
            recheck=recheck,
            out=out,
            out_conn_id=out_conn_id,
            job=job,
            variables=variables,
            fail_on_difference=fail_on_difference,
        )

    def execute(self, context: Context) -> dict[str, Any]:
        """Run the comparison and save its report. The summary is pushed to XCom even when the task then fails."""
        from airflow_provider_megadiff.jobs.compare.previous import remove_previous_result

        with record_try(context) as attempt, without_retry():
            job, variables, fails = self._prepare_job(CompareJob, context)
            if job.out:
                claim_outputs(context, StorageLocation(job.out, job.out_conn_id))
                remove_previous_result(job.out, job.out_conn_id, resolve)  # first, in case the work folder fails
            self._lineage = lineage = Lineage([job.left, job.right])
            comparison = self._run(lambda monitor: _compare(job, variables, attempt.location, monitor))
            lineage.summary = summary = comparison.summary
            attempt.record_comparison(comparison)
        self._log_summary(summary)
        if job.out:
            self.log.info("The whole difference is in %s", job.out)
        self._publish_summary(context, summary.to_dict())
        if fails and not summary.passed:
            raise AirflowFailException(_failure_message(summary))
        return summary.to_dict()

    def _log_summary(self, summary: Summary) -> None:
        from airflow_provider_megadiff.report.terminal import summary_text

        for line in summary_text(summary).splitlines():
            self.log.info("%s", line)


def _compare(
    job: CompareJob, variables: Mapping[str, str] | None, report: StorageLocation, monitor: Monitor
) -> "Comparison":
    from airflow_provider_megadiff.fs.paths import locate
    from airflow_provider_megadiff.jobs.compare.run import compare, save_report

    folder = locate(*report, resolve)  # also with `out`: the UI reads nothing outside the work folder
    with compare(job=job, variables=variables, resolve=resolve, monitor=monitor, keep_rows=False) as result:
        save_report(result, folder)
        return result


def _failure_message(summary: Summary) -> str:
    columns = len(summary.columns_left_only) + len(summary.columns_right_only)
    return (
        f"The sources differ. Rows changed: {summary.changed:,}, only on the left: {summary.left_only:,}, only on the "
        f"right: {summary.right_only:,}. Columns on one side only: {columns:,}. Open the task's report."
    )
