"""Render a comparison as one self-contained HTML page, which is always under 2 MB."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from airflow_provider_megadiff.diff.evidence import Evidence
from airflow_provider_megadiff.report import row_markup, rows, story
from airflow_provider_megadiff.report.hints.advice import Advice, advise
from airflow_provider_megadiff.report.hints.suggestion import list_forms
from airflow_provider_megadiff.report.layout import render_page
from airflow_provider_megadiff.report.patterns import list_gatherings
from airflow_provider_megadiff.spec.summary import PathCount, Summary

SERVING_POLICY = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; sandbox allow-scripts"
"""The Content-Security-Policy header for a server that hands out reports."""

_MAX_RULE = 500


class _Examples(NamedTuple):
    """The sampled changes of one path and reason, grouped by their values."""

    reason: str
    groups: list[story.Repeated]
    examined: int
    found: int
    is_whole: bool


def render_html(summary: Summary, evidence: Evidence) -> str:
    """Return the HTML report of a comparison."""
    advice = {count.path: _drop_long_rule(advise(count, evidence)) for count in summary.paths}
    return render_page(
        "report.html",
        styles=["overlap", "patterns", "paths", "rows"],
        scripts=["rules", "search"],
        verdict=summary.verdict,
        headline=story.format_headline(summary),
        summary=summary,
        evidence=evidence,
        gatherings=list_gatherings(summary, evidence),
        paths=[*summary.paths, *evidence.paths[len(summary.paths) :]],
        advice=advice,
        rules=list(dict.fromkeys(each.rule for each in advice.values() if each.rule)),
        list_examples=partial(_list_examples, evidence),
        list_forms=list_forms,
        rows=rows,
        row_markup=row_markup,
    )


def _drop_long_rule(advice: Advice) -> Advice:
    return Advice(advice.hints) if advice.rule and len(advice.rule.for_job()) > _MAX_RULE else advice


def _list_examples(evidence: Evidence, count: PathCount) -> Iterator[_Examples]:
    for reason, sample in evidence.at(count.path).items():
        groups = story.group_changes(sample.items)
        yield _Examples(reason.replace("_", " "), groups, len(sample.ranked), sample.seen, evidence.is_whole(sample))
