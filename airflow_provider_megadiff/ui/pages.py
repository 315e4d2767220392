"""Render the list of comparisons, a task's history, and a task instance's tab."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from itertools import pairwise, zip_longest
from typing import NamedTuple

from airflow_provider_megadiff.errors import MegadiffError
from airflow_provider_megadiff.operators.links import page_url, task_instance_url
from airflow_provider_megadiff.report.layout import render_page
from airflow_provider_megadiff.spec.history import UntrackedCause
from airflow_provider_megadiff.spec.limits import MAX_TRACKED_KEYS
from airflow_provider_megadiff.ui.charts import STATUSES, Chart, build_chart, rank_status
from airflow_provider_megadiff.ui.folders import WorkFolder
from airflow_provider_megadiff.ui.notices import Notice, explain_missing_report, explain_unreadable
from airflow_provider_megadiff.ui.tries import Try, list_earlier_tries, list_recent_tries

TREND_RUNS = 30
_PAGE_RUNS = 50
_OVERVIEW_BARS = 120
_UNTRACKED: dict[UntrackedCause, str] = {
    "no_keys": "the comparison has no keys, or only counts rows",
    "protected": "the key is protected, so nothing of it is stored",
    "too_many": f"over {MAX_TRACKED_KEYS:,} rows differ, or their keys are too long",
    "first_run": "no earlier run had been recorded",
    "other_keys": "the run before had other keys",
    "earlier_keys_missing": "the run before had too many keys, or they have expired",
}


class _Series(NamedTuple):
    """A task, or one map index of it: its last run that ended, its very last run, and its trend."""

    last: Try
    newest: Try
    trend: Chart


def render_overview(tasks: Iterable[tuple[str, str]], title: str) -> str:
    """Render the list of these tasks, each given by its DAG id and task id, with the failures first."""
    runs: dict[tuple[str, str, int], list[Try]] = defaultdict(list)
    for dag_id, task_id in tasks:
        recent = list_recent_tries(dag_id, task_id, TREND_RUNS)
        is_mapped = any(run.map_index >= 0 for run in recent)
        for run in recent:
            if run.map_index >= 0 or not is_mapped or run.record:  # a mapped task has index -1 until it is expanded
                runs[dag_id, task_id, run.map_index].append(run)
    latest_first = (run for row in zip_longest(*map(reversed, runs.values())) for run in row if run)
    problem = WorkFolder().load_records(latest_first)
    series = [_Series(_find_last(own), own[-1], build_chart(own, TREND_RUNS)) for _, own in sorted(runs.items())]
    series.sort(key=lambda entry: rank_status(entry.last.status))
    return _render("overview", headline=title, series=series, problem=problem, trend_runs=TREND_RUNS)


def render_history(runs: Sequence[Try], page: int) -> str:
    """Render one page of a task's runs, which are given oldest first. Page 1 has the latest."""
    pages = math.ceil(len(runs) / _PAGE_RUNS)
    page = min(page, pages)
    end = len(runs) - (page - 1) * _PAGE_RUNS
    shown = runs[max(0, end - _PAGE_RUNS) : end]
    problem = WorkFolder().load_records([*shown, *(runs[-_PAGE_RUNS:] if page > 1 else [])])
    earlier: dict[str, list[Try]] = defaultdict(list)
    for attempt in list_earlier_tries(shown):
        earlier[attempt.run_id].append(attempt)
    return _render(
        "history",
        headline=runs[-1].task_name,
        last=_find_last(runs),
        runs=runs,
        shown=shown,
        earlier=earlier,
        run_before={run.run_id: before.run_id for before, run in pairwise(runs)},
        page_of={run.run_id: position // _PAGE_RUNS + 1 for position, run in enumerate(reversed(runs))},
        chart=build_chart(shown, _PAGE_RUNS),
        whole_chart=build_chart(runs, _OVERVIEW_BARS),
        page=page,
        pages=pages,
        problem=problem,
    )


def render_tab(tries: Sequence[Try], shown: Try) -> str:
    """Render one of a task instance's tries: a bar that names it, above its report or the reason why it has none."""
    folder = WorkFolder()
    folder.load_records(tries)
    try:
        notice = None if folder.has_report(shown) else explain_missing_report(shown, folder)
    except MegadiffError as error:
        notice = explain_unreadable(error)
    return _render(
        "tab",
        scripts=["tab"],
        headline=notice.title if notice else shown.task_name,
        notice=notice,
        tries=tries,
        shown=shown,
        state=describe_state(tries[-1]),
        state_url=task_instance_url("state", shown.dag_id, shown.run_id, shown.task_id, shown.map_index),
        report_url=try_report_url(shown),
    )


def render_notice(notice: Notice) -> str:
    """Render a page that only says why there is nothing to show."""
    return _render("notice", headline=notice.title, notice=notice)


def describe_state(current: Try) -> str:
    """Return a text that changes whenever an open tab must be loaded again."""
    return f"{current.id} {current.state}"


def try_report_url(attempt: Try) -> str:
    """Build the URL of one try's report, from which relative links reach the reports of its tables."""
    return page_url("tries", attempt.dag_id, attempt.id, "report.html")


def _find_last(runs: Sequence[Try]) -> Try:
    return next((run for run in reversed(runs) if run.has_ended), runs[-1])


def _render(name: str, scripts: Sequence[str] = (), **context: object) -> str:
    return render_page(
        f"airflow/{name}.html",
        styles=["overlap", "airflow"],
        scripts=scripts,
        STATUSES=STATUSES,
        UNTRACKED=_UNTRACKED,
        overview_url=page_url(),
        history_url=_history_url,
        try_url=_try_url,
        format_time=_format_time,
        **context,
    )


def _history_url(attempt: Try, page: int = 1) -> str:
    return f"{page_url('history', attempt.dag_id, attempt.task_id)}?map_index={attempt.map_index}&page={page}"


def _try_url(attempt: Try, *, is_current: bool = False) -> str:
    """Link a try. The link to the current one goes on to the next try when the task is cleared."""
    url = task_instance_url("tab", attempt.dag_id, attempt.run_id, attempt.task_id, attempt.map_index)
    return url if is_current else f"{url}?try_id={attempt.id}"


def _format_time(time: datetime, pattern: str = "%Y-%m-%d %H:%M") -> str:
    return time.astimezone(UTC).strftime(pattern)
