"""Summarise a comparison as text that fits on one screen."""

import os
import shutil
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from airflow_provider_megadiff.diff.evidence import ELLIPSIS, Evidence, excerpts
from airflow_provider_megadiff.plurals import format_count
from airflow_provider_megadiff.report import coverage, story
from airflow_provider_megadiff.report.hints.advice import advise
from airflow_provider_megadiff.report.hints.suggestion import Suggestion
from airflow_provider_megadiff.report.lookalikes import reveal_lookalikes
from airflow_provider_megadiff.report.patterns import list_gatherings
from airflow_provider_megadiff.report.visible import escape_invisible, show_invisible
from airflow_provider_megadiff.spec.summary import SIDES, PathCount, Summary

_LINES = 32
_WIDTH = 120
_BAR = 12
_BOLD, _DIM, _RED, _GREEN, _YELLOW, _CYAN = "1", "2", "31", "32", "33", "36"
_VERDICTS = {"match": "1;7;32", "differ": "1;7;31"}


def summary_text(summary: Summary) -> str:
    """Return the counts and path names. The text contains no data values, so it is safe to log."""
    return _Screen(summary, None).text()


def detailed_text(summary: Summary, evidence: Evidence) -> str:
    """Return the summary with examples, which show data values, and with hints and rules in Python syntax."""
    return _Screen(summary, evidence, format_rule=Suggestion.for_python).text()


def print_summary(summary: Summary, evidence: Evidence, report_path: str | None = None) -> None:
    """Print the summary with examples and hints, in colour if standard output is a terminal."""
    terminal = sys.stdout.isatty()
    colour = terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    width = max(shutil.get_terminal_size().columns, 40) if terminal else _WIDTH
    text = _Screen(summary, evidence, width, colour).text()
    reading = coverage.describe_reading(summary)
    if reading:
        text += f"\n\n{show_invisible(reading)}"
    if report_path:
        text += f"\n\nReport: {show_invisible(report_path)}"
    print(text)


@dataclass(frozen=True)
class _Screen:
    """Lays out a summary for a given width. Without evidence, it shows no examples."""

    summary: Summary
    evidence: Evidence | None
    width: int = _WIDTH
    colour: bool = False
    format_rule: Callable[[Suggestion], str] = Suggestion.for_shell

    def text(self) -> str:
        """Return the whole summary."""
        head, only, notes = list(self._header_lines()), list(self._row_lines()), list(self._note_lines())
        paths = self._path_lines(_LINES - len(head) - len(only) - len(notes) - 5)
        return "\n\n".join("\n".join(block) for block in (head, paths, only, notes) if block)

    def _line(self, *pieces: tuple[str, str], whole: bool = False) -> str:
        """Join pieces of text, each with its style. All text passes through here, which disarms control characters."""
        line, room = "", sys.maxsize if whole else self.width
        for text, style in pieces:
            text = show_invisible(text[: room + 1] if not whole else text)
            if len(text) > room:
                text = text[: room - 1] + ELLIPSIS if room else ""
            room -= len(text)
            line += f"\x1b[{style}m{text}\x1b[0m" if self.colour and style and text else text
        return line

    def _header_lines(self) -> Iterator[str]:
        summary = self.summary
        verdict = f" {summary.verdict.upper()} " if self.colour else f"{summary.verdict.upper()}:"
        yield self._line((verdict, _VERDICTS[summary.verdict]), (f" {story.format_headline(summary)}", _BOLD))
        limits = story.describe_limits(summary)
        if limits:
            yield self._line((limits, _GREEN if summary.passed else _RED), whole=True)
        rows = {"left": format_count(summary.left_rows, "row"), "right": format_count(summary.right_rows, "row")}
        for side in SIDES:
            count = rows[side].rjust(max(map(len, rows.values())))
            yield self._line((f"  {side:<7}", _DIM), (f"{count}  {getattr(summary, side)}", ""))
        if summary.keys:
            yield self._line(("  key    ", _DIM), (", ".join(summary.keys), ""))
        if summary.differing_rows and not summary.count_only:
            yield self._line(
                ("  rows   ", _DIM),
                (f"{summary.equal:,} equal, ", ""),
                (
                    f"{summary.changed:,} changed, {summary.left_only:,} left only, {summary.right_only:,} right only",
                    "",
                ),
            )

    def _path_lines(self, room: int) -> list[str]:
        """Describe the first paths in detail, and then as many more as fit, on one line each."""
        counts, room = self.summary.paths, max(room, 6)
        pad = min(max((len(show_invisible(count.path)) for count in counts[:room]), default=0), self.width // 3)
        lines: list[str] = []
        shown = 0
        for count in counts:
            if len(lines) >= room - 1 and len(counts) - shown > 1:
                break
            shown += 1
            lines.append(self._path_line(count, pad))
            if self.evidence and len(lines) + 3 + min(len(counts) - shown, 3) <= room:
                lines += self._example_lines(count, self.evidence)
        more = len(counts) - shown + self.summary.paths_omitted
        if more:
            lines.append(self._line((f"and {format_count(more, 'more path')}", _DIM)))
        return lines

    def _path_line(self, count: PathCount, pad: int) -> str:
        most = max(other.rows for other in self.summary.paths)
        bar = f"{'━' * max(1, _BAR * count.rows // most):<{_BAR}}  " if self.colour else ""
        rows = format_count(count.rows, "row").ljust(len(format_count(most, "row")))
        reasons = ", ".join(
            reason if len(count.reasons) == 1 else f"{rows:,} {reason}" for reason, rows in story.list_reasons(count)
        )
        return self._line((f"{count.path:<{pad}}  ", _BOLD), (bar, _YELLOW), (rows, ""), (f"  {reasons}", _DIM))

    def _example_lines(self, count: PathCount, evidence: Evidence) -> Iterator[str]:
        for sample in list(evidence.at(count.path).values())[:1]:
            change = story.group_changes(sample.items)[0].change
            left, right = reveal_lookalikes(*excerpts(change.left, change.right, self.width // 3))
            yield self._line(
                (f"  {left or '(missing)'}", _RED),
                (" -> ", _DIM),
                (right or "(missing)", _GREEN),
                (f"  at {story.format_key(self.summary.keys, change.key)}", _DIM),
            )
        advice = advise(count, evidence)
        for hint in advice.hints[:1]:
            yield self._line((f"  {hint.text}", ""), (f" ({hint.extent})", _DIM), whole=True)
        if advice.rule:
            yield self._line(
                (f"  {advice.promise}: ", _DIM), (escape_invisible(self.format_rule(advice.rule)), _CYAN), whole=True
            )

    def _row_lines(self) -> Iterator[str]:
        if self.evidence is None:
            return
        for side in SIDES:
            row = next(self.evidence.read_only(side), None)
            if row:
                cells = ", ".join(map("{} = {}".format, self.evidence.columns, row.values))
                such_as = ", such as" if self.evidence.only[side].seen > 1 else ""
                yield self._line((f"{side.capitalize()} only{such_as}: ", _BOLD), (cells, ""))
        for gathering in list_gatherings(self.summary, self.evidence):
            for pattern in gathering.patterns[:1]:
                yield self._line((pattern.describe(gathering.noun, gathering.population), ""), whole=True)

    def _note_lines(self) -> Iterator[str]:
        summary = self.summary
        lists = dict(coverage.list_coverage(summary)) | {
            "Columns on the left only": summary.columns_left_only,
            "Columns on the right only": summary.columns_right_only,
            "Types differ": [
                f"{found.path} ({found.left or 'absent'} / {found.right or 'absent'})"
                for found in summary.type_differences
            ],
            "Types seen": [
                f"{name} ({' / '.join(', '.join(seen.get(side) or ['none']) for side in SIDES)})"
                for name, seen in summary.types_seen.items()
            ],
            "Coercions": [f"{found.path} ({found.coercion})" for found in summary.coercions],
            "Rules that matched nothing": summary.unused_rules,
        }
        for title, entries in lists.items():
            if entries:
                count = f" ({len(entries):,})" if len(entries) > 2 else ""
                yield self._line((f"{title}{count}: ", _YELLOW), (", ".join(entries), ""))
        yield from (self._line((note, ""), whole=True) for note in story.list_notes(summary))
