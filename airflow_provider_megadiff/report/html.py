"""Render a comparison as one self-contained HTML page, which is always under 2 MB."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from markupsafe import Markup

from airflow_provider_megadiff.diff.evidence import ChangedRow, Evidence, Row
from airflow_provider_megadiff.report import markup, story
from airflow_provider_megadiff.report.hints.advice import Advice, advise
from airflow_provider_megadiff.report.layout import render_page
from airflow_provider_megadiff.spec.summary import SIDES, PathCount, Summary
from airflow_provider_megadiff.values.paths import Path, Segment, Wildcard, format_path, is_plain_name, parse_path

SERVING_POLICY = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; sandbox allow-scripts"
"""The Content-Security-Policy header for a server that hands out reports."""

_EXAMPLES = 5
_MAX_RULE = 500


class _Cell(NamedTuple):
    name: str
    left: Markup
    right: Markup
    differs: bool


def render_html(summary: Summary, evidence: Evidence) -> str:
    """Return the HTML report of a comparison."""
    paths = [(count, _drop_long_rule(advise(count, evidence))) for count in summary.paths]
    return render_page(
        "report.html",
        styles=["overlap", "paths"],
        scripts=["search"],
        verdict=summary.verdict,
        headline=story.format_headline(summary),
        examples=_list_examples,
        summary=summary,
        evidence=evidence,
        paths=paths,
        rules=list(dict.fromkeys(advice.rule.for_job() for _, advice in paths if advice.rule)),
        pairs=_list_changed_rows(evidence),
        only={side: _count_repeats(evidence.only[side].items) for side in SIDES},
    )


def _drop_long_rule(advice: Advice) -> Advice:
    return Advice(advice.hints) if advice.rule and len(advice.rule.for_job()) > _MAX_RULE else advice


def _list_examples(count: PathCount, evidence: Evidence) -> Iterator[tuple[str, list[story.Repeated], int, int, bool]]:
    """Yield for each reason: its most common changes, the numbers sampled and found, and whether all were kept."""
    samples = evidence.at(count.path)
    for reason, sample in samples.items():
        shown = story.group_changes(sample.items)[: _EXAMPLES if len(samples) == 1 else 3]
        yield reason.replace("_", " "), shown, len(sample.ranked), sample.seen, evidence.is_whole(sample)


def _list_changed_rows(evidence: Evidence) -> list[tuple[str, list[str], list[_Cell]]]:
    """List for each sampled row: its key, its differing path patterns for the filter box, and its cells."""
    paths_by_key: dict[str, list[Path]] = {}
    for key, path in evidence.changed_paths.items:
        paths_by_key.setdefault(key, []).append(parse_path(path))
    rows = []
    for rank, pair in sorted(evidence.pairs.ranked, key=lambda entry: story.key_order(entry[1].key)):
        changed = paths_by_key.get(pair.key) if rank < evidence.changed_paths.bound else None
        cells = _render_cells(pair, changed)
        paths = changed or [(cell.name,) for cell in cells if cell.differs]
        patterns = {format_path((column, *map(_to_pattern, inner))) for column, *inner in paths}
        rows.append((pair.key, sorted(patterns), cells))
    return rows


def _to_pattern(step: Segment) -> Segment:
    if isinstance(step, int):
        return Wildcard.ITEM
    return step if isinstance(step, str) and is_plain_name(step) else Wildcard.KEY


def _render_cells(pair: ChangedRow, changed: list[Path] | None) -> list[_Cell]:
    cells = []
    for name, left, right in pair.cells:
        first, second = markup.contrast(left or "null", right or "null", (name,), changed)
        cells.append(_Cell(name, first, second, "<del>" in first))
    return cells


def _count_repeats(rows: list[Row]) -> list[tuple[Row, int]]:
    return sorted(Counter(rows).items(), key=lambda entry: [story.key_order(text or "") for _, text in entry[0]])
