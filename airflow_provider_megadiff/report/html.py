"""A comparison as one self-contained page, under 2 MB whatever was compared."""

import base64
import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from jinja2 import Environment, StrictUndefined, Template
from markupsafe import Markup

from airflow_provider_megadiff.diff.evidence import ChangedRow, Evidence, Row
from airflow_provider_megadiff.plurals import format_count
from airflow_provider_megadiff.report import markup, story
from airflow_provider_megadiff.report.hints.advice import Advice, advise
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


class _Fitted(NamedTuple):
    html: Markup
    shown: int


def render_html(summary: Summary, evidence: Evidence) -> str:
    script = _asset("report.js")
    paths = [(count, _pasteable(advise(count, evidence))) for count in summary.paths]
    return _template().render(
        summary=summary,
        evidence=evidence,
        paths=paths,
        rules=list(dict.fromkeys(advice.rule.for_job() for _, advice in paths if advice.rule)),
        pairs=_pairs(evidence),
        only={side: _repeats(evidence.only[side].items) for side in SIDES},
        style=Markup(_asset("report.css")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


@cache
def _template() -> Template:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True, optimized=False
    )  # the page is rendered once, so optimising it costs more than it saves
    environment.filters.update(text=markup.text, value=markup.value, counted=format_count, digits="{:,}".format)
    environment.globals.update(story=story, contrast=markup.contrast, fit=_fit, examples=_examples, SIDES=SIDES)
    return environment.from_string(_asset("report.html"))


def _asset(name: str) -> str:
    return (files(__package__) / "page" / name).read_text("utf-8")


def _fit(kilobytes: int, entries: Iterable[object], caller: Callable[..., str], *more: object) -> _Fitted:
    """The first entries whose HTML fits. Every list on the page goes through here, which bounds its size."""
    pieces, room = [], 1000 * kilobytes
    for piece in (caller(entry, *more) for entry in entries):
        if (room := room - len(piece.encode())) < 0:
            break
        pieces.append(piece)
    return _Fitted(Markup().join(pieces), len(pieces))


def _pasteable(advice: Advice) -> Advice:
    return Advice(advice.hints) if advice.rule and len(advice.rule.for_job()) > _MAX_RULE else advice


def _examples(count: PathCount, evidence: Evidence) -> Iterator[tuple[str, list[story.Repeated], int, int, bool]]:
    """For each reason: its commonest changes, how many were examined and found, and whether that is all of them."""
    samples = evidence.at(count.path)
    for reason, sample in samples.items():
        shown = story.commonest(sample.items)[: _EXAMPLES if len(samples) == 1 else 3]
        yield reason.replace("_", " "), shown, len(sample.ranked), sample.seen, evidence.is_whole(sample)


def _pairs(evidence: Evidence) -> list[tuple[str, list[str], list[_Cell]]]:
    """For each sampled row: its key, its differing paths as the filter knows them, and its cells."""
    marks: dict[str, list[Path]] = {}
    for key, path in evidence.marks.items:
        marks.setdefault(key, []).append(parse_path(path))
    rows = []
    for rank, pair in sorted(evidence.pairs.ranked, key=lambda entry: story.key_order(entry[1].key)):
        changed = marks.get(pair.key) if rank < evidence.marks.bound else None
        cells = _cells(pair, changed)
        paths = changed or [(cell.name,) for cell in cells if cell.differs]
        patterns = {format_path((column, *map(_general, inner))) for column, *inner in paths}
        rows.append((pair.key, sorted(patterns), cells))
    return rows


def _general(step: Segment) -> Segment:
    if isinstance(step, int):
        return Wildcard.ITEM
    return step if isinstance(step, str) and is_plain_name(step) else Wildcard.KEY


def _cells(pair: ChangedRow, changed: list[Path] | None) -> list[_Cell]:
    cells = []
    for name, left, right in pair.cells:
        first, second = markup.contrast(left or "null", right or "null", (name,), changed)
        cells.append(_Cell(name, first, second, "<del>" in first))
    return cells


def _repeats(rows: list[Row]) -> list[tuple[Row, int]]:
    return sorted(Counter(rows).items(), key=lambda entry: [story.key_order(text or "") for _, text in entry[0]])
