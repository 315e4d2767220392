"""The operator that compares two sources."""

from collections.abc import Sequence
from typing import Any

from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowFailException

from airflow_provider_megadiff.hooks import resolve
from airflow_provider_megadiff.monitor import Monitor
from airflow_provider_megadiff.operators.arguments import Argument
from airflow_provider_megadiff.operators.base import JobOperator, without_retry
from airflow_provider_megadiff.operators.lineage import Lineage
from airflow_provider_megadiff.operators.links import ReportLink
from airflow_provider_megadiff.operators.mapping import claim, map_index
from airflow_provider_megadiff.operators.settings import Place, report_place
from airflow_provider_megadiff.spec.base import Spec
from airflow_provider_megadiff.spec.compare import CompareJob
from airflow_provider_megadiff.spec.summary import Summary


class _Gate(Spec):
    """Parsed like any setting, since a template gives the text "False"."""

    fail_on_difference: bool


class CompareOperator(JobOperator[CompareJob]):
    """Compare two sources, and return the summary. The arguments are the settings of a compare job, and:

    :param job: A `.yaml` or `.json` file. The other arguments replace its settings.
    :param variables: The values of the job file's `{{name}}` variables.
    :param out: A folder for the whole difference. Without it, only the report and summary are kept, in the work folder.
    :param fail_on_difference: Whether differences beyond the job's limits fail the task. It is not retried.
    """

    template_fields: Sequence[str] = (
        *("left", "right", "keys", "fields", "ignore", "rules", "keyring", "timezone", "allow_empty", "count_only"),
        *("max_differing_rows", "max_differing_share", "recheck", "out", "out_conn_id", "job", "variables"),
        *("fail_on_difference", *JobOperator.template_fields),
    )
    operator_extra_links = (ReportLink(),)

    def __init__(
        self,
        *,
        left: Argument = None,
        right: Argument = None,
        keys: Argument = None,
        fields: Argument = None,
        ignore: Argument = None,
        rules: Argument = None,
        keyring: Argument = None,
        timezone: Argument = None,
        allow_empty: Argument = None,
        count_only: Argument = None,
        max_differing_rows: Argument = None,
        max_differing_share: Argument = None,
        recheck: Argument = None,
        out: Argument = None,
        out_conn_id: Argument = None,
        job: Argument = None,
        variables: Argument = None,
        fail_on_difference: Argument = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._keep(left=left, right=right, keys=keys, fields=fields, ignore=ignore, rules=rules, keyring=keyring)
        self._keep(timezone=timezone, allow_empty=allow_empty, count_only=count_only, recheck=recheck)
        self._keep(max_differing_rows=max_differing_rows, max_differing_share=max_differing_share)
        self._keep(out=out, out_conn_id=out_conn_id, job=job, variables=variables)
        self._keep(fail_on_difference=fail_on_difference)

    def execute(self, context: Context) -> dict[str, Any]:
        from airflow_provider_megadiff.jobs.compare.previous import remove_previous_result, remove_result_if_invalid
        from airflow_provider_megadiff.report.terminal import summary_text

        with without_retry():
            settings = self._arguments()
            in_file, variables, task = settings.get("job"), settings.get("variables"), context["ti"]
            with remove_result_if_invalid(in_file, variables, settings, resolve, self._folder()):
                fails = _Gate(fail_on_difference=settings.pop("fail_on_difference", True)).fail_on_difference
                job = self._job(CompareJob, settings)
            if job.out:
                claim(context, Place(job.out, job.out_conn_id))
                remove_previous_result(job.out, job.out_conn_id, resolve)  # the work folder may be what fails
            shown = report_place(task.dag_id, task.run_id, task.task_id, map_index(context), task.id)
            self._lineage = lineage = Lineage([job.left, job.right])
            lineage.summary = summary = self._run(lambda monitor: _compare(job, shown, monitor))
        for line in summary_text(summary).splitlines():
            self.log.info("%s", line)
        if job.out:
            self.log.info("The whole difference is in %s", job.out)
        self._announce(context, summary.to_dict())
        if fails and not summary.passed:
            raise AirflowFailException(_failure(summary))
        return summary.to_dict()


def _compare(job: CompareJob, shown: Place, monitor: Monitor) -> Summary:
    from airflow_provider_megadiff.fs.paths import locate
    from airflow_provider_megadiff.jobs.compare.run import compare, save_report

    folder = locate(*shown, resolve)  # also with `out`: the UI reads nothing outside the work folder
    with compare(job=job, resolve=resolve, monitor=monitor, keep_rows=False) as result:
        save_report(result, folder)
        return result.summary


def _failure(summary: Summary) -> str:
    columns = len(summary.columns_left_only) + len(summary.columns_right_only)
    return (
        f"The sources differ. Rows changed: {summary.changed:,}, only on the left: {summary.left_only:,}, only on the "
        f"right: {summary.right_only:,}. Columns on one side only: {columns:,}. Open the task's report."
    )
