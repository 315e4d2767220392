"""Say why there is no report to show."""

from typing import NamedTuple

from airflow_provider_megadiff.errors import MegadiffError
from airflow_provider_megadiff.spec.result_files import SUMMARY_FILE
from airflow_provider_megadiff.ui.folders import WorkFolder
from airflow_provider_megadiff.ui.tries import Try, list_tasks

_OPERATORS = ("CompareOperator", "ReconcileOperator", "RepairOperator")
_CHECK_FOLDER = "Check that the API server can read the workers' [megadiff] work_folder."


class Notice(NamedTuple):
    """A heading, a sentence or two, and an error's own message if there is one."""

    title: str
    text: str
    cause: str | None = None
    has_history: bool = True


NO_SUCH_TRY = Notice("This task has no report", "Airflow has no such task instance or try. It may have been deleted.")
NO_HISTORY = Notice("This task has no history", "Comparisons, reconciliations and repairs have one, once run.")
FORBIDDEN = Notice("You may not open this page", "Reports and their history need the right to read the DAG's XComs.")
NO_SUCH_TABLE = Notice("This table has no report", "It was not compared in this try, or its comparison failed to run.")
_NOTICES = {
    "waiting": Notice("The task is waiting to run", "Its report will be here once it has run."),
    "running": Notice("The comparison is running", "Its report will be here once it has finished."),
    "not_run": Notice("The task did not run", "It was skipped or removed, or a task before it failed."),
    "error": Notice("The comparison failed to run", "The cause is no longer kept here. See the task's log."),
    "failed": Notice("The task failed", "It left neither a report nor a cause, as when it is stopped. See its log."),
    "unknown": Notice("This task has no report", f"It may have been marked a success. If it did run: {_CHECK_FOLDER}"),
}


def explain_unreadable(error: MegadiffError) -> Notice:
    """Explain that the work folder gave an error."""
    return Notice("The report cannot be read", _CHECK_FOLDER, str(error))


def explain_missing_report(attempt: Try, folder: WorkFolder) -> Notice:
    """Explain why a try has no report."""
    if not (attempt.operator in _OPERATORS or list_tasks(dag_id=attempt.dag_id, task_id=attempt.task_id)):
        return Notice(
            "This task has no report", "Only comparisons, reconciliations and repairs have one.", has_history=False
        )
    if cause := folder.read_cause(attempt):
        return Notice("The comparison failed to run", "It reached no verdict, so there is no report.", cause)
    if (folder.locate(attempt) / SUMMARY_FILE).exists():
        verdict = f"{attempt.result.headline}. " if attempt.result else ""
        return Notice("The report has been removed", f"{verdict}The counts stay when a report expires.")
    if attempt.result:
        return Notice("The report is not in the work folder", f"{attempt.result.headline}. {_CHECK_FOLDER}")
    return _NOTICES[attempt.status]
