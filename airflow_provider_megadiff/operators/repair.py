"""The operator that repairs a table."""

import json
from collections.abc import Sequence
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any

from airflow.sdk import Context, XComArg
from airflow.sdk.exceptions import AirflowFailException

from airflow_provider_megadiff.hooks import resolve
from airflow_provider_megadiff.operators.base import JobOperator, run_time, without_retry
from airflow_provider_megadiff.operators.lineage import Lineage
from airflow_provider_megadiff.operators.mapping import claim_outputs
from airflow_provider_megadiff.operators.parameters import (
    EngineArg,
    JobArg,
    NamesArg,
    PathArg,
    Settings,
    SourceArg,
    Templated,
)
from airflow_provider_megadiff.operators.reporting import ReportingOperator, record_try
from airflow_provider_megadiff.operators.settings import StorageLocation
from airflow_provider_megadiff.spec.base import Spec
from airflow_provider_megadiff.spec.compare import CompareJob, Rule
from airflow_provider_megadiff.spec.history import Result
from airflow_provider_megadiff.spec.repair import RepairOptions
from airflow_provider_megadiff.spec.result_files import REPORT_FILE, SUMMARY_FILE
from airflow_provider_megadiff.spec.steps import KeyringRef

if TYPE_CHECKING:
    from airflow_provider_megadiff.jobs.repair.run import RepairResult


class _FailureSetting(Spec):
    fail_on_remaining: bool


class RepairOperator(ReportingOperator[CompareJob]):
    """Make a PostgreSQL or DynamoDB table equal another source, and return the counts. Every argument is templated.

    :param left: The source whose values are right: a path, a source's settings, or another operator's `.output`.
    :param right: The table to repair.
    :param keys: The columns that pair rows. The default is a tagged key, or else the table's primary key.
    :param fields: The top-level fields to compare. The default is all of them.
    :param ignore: The paths to leave out. An update leaves them alone.
    :param rules: Rules that loosen equality. An update leaves the values that they forgive alone.
    :param method: "rows", or "digest" to fetch only the parts of two PostgreSQL tables whose digests disagree.
    :param keyring: The keys for encrypted fields and for the undo file: `{"conn_id": ...}` or `{"path": ...}`.
    :param timezone: The time zone of timestamps that have none. The default is UTC.
    :param now: The time that the left side's steps see. The default is the same as for `IngestOperator`.
    :param job: A compare job's file, or its settings as a dict. The other arguments replace its settings.
    :param variables: The values of the job file's `{{name}}` variables.
    :param apply: Whether to write to the table. By default the task is a dry run.
    :param delete: Whether to delete the rows that only the table has.
    :param max_rows: The task fails, and writes nothing, if more rows than this differ. The default is 10,000.
    :param undo: An undo file, whose changes are taken back.
    :param out: A folder for the plan and the undo files. The default is the try's own, in the work folder.
    :param out_conn_id: The connection for an `out` that is a URL.
    :param fail_on_remaining: Whether rows that still differ fail the task, also in a dry run. It is not retried.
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
        "method",
        "keyring",
        "timezone",
        "now",
        "job",
        "variables",
        "apply",
        "delete",
        "max_rows",
        "undo",
        "out",
        "out_conn_id",
        "fail_on_remaining",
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
        method: Templated[str] = None,
        keyring: Templated[KeyringRef | Settings] = None,
        timezone: Templated[str] = None,
        now: Templated[datetime] = None,
        job: JobArg = None,
        variables: Templated[Settings] = None,
        apply: Templated[bool] = False,
        delete: Templated[bool] = False,
        max_rows: Templated[int] = None,
        undo: PathArg = None,
        out: PathArg = None,
        out_conn_id: Templated[str] = None,
        fail_on_remaining: Templated[bool] = True,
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
            method=method,
            keyring=keyring,
            timezone=timezone,
            now=now,
            job=job,
            variables=variables,
            apply=apply,
            delete=delete,
            max_rows=max_rows,
            undo=undo,
            out=out,
            out_conn_id=out_conn_id,
            fail_on_remaining=fail_on_remaining,
        )

    def execute(self, context: Context) -> dict[str, Any]:
        """Run the repair. Its counts are pushed to XCom even when the task then fails."""
        from airflow_provider_megadiff.jobs.repair.run import repair

        with record_try(context) as attempt, without_retry():
            settings = self._arguments()
            fails = _FailureSetting(fail_on_remaining=settings.pop("fail_on_remaining", True)).fail_on_remaining
            options = self._take_options(settings, attempt.location)
            job, variables = self._job(CompareJob, settings), settings.get("variables")
            job = job.with_settings(now=job.now or run_time(context))
            claim_outputs(context, StorageLocation(options.out, options.out_conn_id))
            self._lineage = lineage = Lineage([job.left, job.right], job.right)
            start = partial(repair, job=job, variables=variables, resolve=resolve, **dict(options))
            result = self._run(lambda monitor: start(monitor=monitor))
            lineage.summary, lineage.rows_written = result.summary, len(result.changed_rows) if result.applied else None
            _save_report(result, attempt.location)
            attempt.record(_build_history_result(result))
        for line in result.describe():
            self.log.info("%s", line)
        self._publish_summary(context, result.to_dict())
        if fails and result.remaining:
            raise AirflowFailException(f"Rows that still differ: {result.remaining:,}. Open the task's report.")
        return result.to_dict()

    def _take_options(self, settings: dict[str, Any], report: StorageLocation) -> RepairOptions:
        """Remove the repair's own settings from the arguments, and parse them."""
        given = {name: settings.pop(name) for name in RepairOptions.model_fields if name in settings}
        if "out" not in given:
            given |= {"out": report.path, "out_conn_id": report.conn_id}
        return RepairOptions.parse(given, folder=self._folder())


def _save_report(result: "RepairResult", report: StorageLocation) -> None:
    """Write the report and then the counts, which mark it as complete."""
    from airflow_provider_megadiff.fs.paths import locate

    folder = locate(*report, resolve)
    (folder / REPORT_FILE).write_bytes(result.to_html().encode(errors="replace"))
    (folder / SUMMARY_FILE).write_bytes(json.dumps(result.to_dict()).encode())


def _build_history_result(result: "RepairResult") -> Result:
    return Result(
        kind="repair",
        outcome="differ" if result.remaining else "match",
        headline=result.describe()[0],
        rows=result.rows,
        changed=result.updated + result.would_remain,
        left_only=result.inserted,
        right_only=result.deleted,
    )
