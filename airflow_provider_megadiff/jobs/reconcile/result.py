"""The result that `reconcile` returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from airflow_provider_megadiff.fs.paths import FilePath
from airflow_provider_megadiff.report.reconcile_text import format_reconciliation
from airflow_provider_megadiff.spec.reconcile_summary import ReconcileSummary, TableResult
from airflow_provider_megadiff.spec.result_files import REPORT_FILE, SUMMARY_FILE
from airflow_provider_megadiff.spec.source import Source


@dataclass(frozen=True, repr=False)
class Reconciliation:
    """The outcome of a reconciliation. Each table's differing rows are in its folder of `out`.

    Attributes:
        summary: The verdict and the result of each table.
        hints: For the tables that have any, the likely causes of their differences. They may quote data.
        report_path: Where the HTML report is, if the job has `out`.
        sources: For the tables that both sides have, the left and the right source.
    """

    summary: ReconcileSummary
    hints: Mapping[str, list[str]] = field(default_factory=dict)
    report_path: str | None = None
    sources: Mapping[str, tuple[Source, ...]] = field(default_factory=dict)

    def __repr__(self) -> str:
        return format_reconciliation(self.summary)

    def __bool__(self) -> bool:
        raise TypeError("A reconciliation is neither true nor false. Use its `matches` or `passed`.")

    @property
    def verdict(self) -> Literal["match", "differ"]:
        """`match` if every table that is not excluded matches, and there is one. Otherwise `differ`."""
        return self.summary.verdict

    @property
    def matches(self) -> bool:
        """Whether the verdict is `match`."""
        return self.summary.verdict == "match"

    @property
    def passed(self) -> bool:
        """Whether every table that is not excluded matches or differs within its limits, and there is one."""
        return self.summary.passed

    @property
    def tables(self) -> dict[str, TableResult]:
        """The result of each table, by name."""
        return {table.name: table for table in self.summary.tables}

    def to_html(self) -> str:
        """Render the report as one self-contained page."""
        from airflow_provider_megadiff.report.reconcile_html import render_reconciliation

        return render_reconciliation(self.summary, self.hints)

    def save_report(self, folder: FilePath) -> None:
        """Write the report and then the summary. The summary comes last, so that it marks a complete result."""
        (folder / REPORT_FILE).write_bytes(self.to_html().encode(errors="replace"))
        (folder / SUMMARY_FILE).write_bytes(f"{self.summary.model_dump_json(indent=1)}\n".encode())
