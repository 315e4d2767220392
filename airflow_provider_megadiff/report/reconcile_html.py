"""Render a reconciliation as one self-contained HTML page. It lists every table, since it is what gets signed."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime

from airflow_provider_megadiff.report import reconcile_text
from airflow_provider_megadiff.report.causes import find_recurring_causes
from airflow_provider_megadiff.report.layout import render_page
from airflow_provider_megadiff.report.reconcile_text import list_allowances
from airflow_provider_megadiff.spec.reconcile_summary import ReconcileSummary


def render_reconciliation(summary: ReconcileSummary, hints: Mapping[str, list[str]]) -> str:
    """Return the page.

    Args:
        summary: The result.
        hints: The likely causes that each table's own report gives.
    """
    return render_page(
        "reconcile.html",
        styles=["reconcile"],
        scripts=["reconcile"],
        verdict=summary.verdict,
        headline=reconcile_text.format_headline(summary),
        summary=summary,
        tables=summary.rank_tables(),
        totals=summary.row_counts,
        causes=find_recurring_causes(summary, hints),
        notes=list(reconcile_text.list_notes(summary)),
        rules=[json.dumps(rule, ensure_ascii=False) for rule in summary.rules],
        allowances={table.name: found for table in summary.tables if (found := list_allowances(summary, table))},
        words=reconcile_text,
        format_time=_format_time,
    )


def _format_time(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S}"
