"""A comparison on one screen."""

import os
import shutil
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from airflow_provider_megadiff.diff.evidence import ELLIPSIS, Evidence, excerpts
from airflow_provider_megadiff.plurals import format_count
from airflow_provider_megadiff.report import story
from airflow_provider_megadiff.report.hints.advice import advise
from airflow_provider_megadiff.report.hints.suggestion import Suggestion
from airflow_provider_megadiff.report.visible import escape_invisible, show_invisible
from airflow_provider_megadiff.spec.summary import SIDES, PathCount, Summary

_LINES = 32
_WIDTH = 120
_BAR = 12
_BOLD, _DIM, _RED, _GREEN, _YELLOW, _CYAN = "1", "2", "31", "32", "33", "36"
_VERDICTS = {"match": "1;7;32", "differ": "1;7;31"}


def summary_text(summary: Summary) -> str:
    """Counts and names, and no data value."""
    return _Screen(summary, None).text()


def detailed_text(summary: Summary, evidence: Evidence) -> str:
    """The same with examples, which show data values, and with hints and rules for Python."""
    return _Screen(summary, evidence, spell=Suggestion.for_python).text()


def print_summary(summary: Summary, evidence: Evidence, report_path: str | None = None) -> None:
    terminal = sys.stdout.isatty()
    colour = terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    width = max(shutil.get_terminal_size().columns, 40) if terminal else _WIDTH
    text = _Screen(summary, evidence, width, colour).text()
    if report_path:
        text += f"\n\nReport: {show_invisible(report_path)}"
    print(text)


@dataclass(frozen=True)
class _Screen:
    summary: Summary
    evidence: Evidence | None
    width: int = _WIDTH
    colour: bool = False
    spell: Callable[[Suggestion], str] = Suggestion.for_shell

    def text(self) -> str:
        head, only, notes = list(self._head()), list(self._only()), list(self._notes())
        paths = self._paths(_LINES - len(head) - len(only) - len(notes) - 5)
        return "\n\n".join("\n".join(block) for block in (head, paths, only, notes) if block)

    def _line(self, *pieces: tuple[str, str], whole: bool = False) -> str:
        """Pieces of text with their styles. All text passes through here, so none can steer the terminal."""
        line, room = "", sys.maxsize if whole else self.width
        for text, style in pieces:
            text = show_invisible(text[: room + 1] if not whole else text)
            text = text if len(text) <= room else (text[: room - 1] + ELLIPSIS) * bool(room)
            room -= len(text)
            line += f"\x1b[{style}m{text}\x1b[0m" if self.colour and style and text else text
        return line

    def _head(self) -> Iterator[str]:
        summary = self.summary
        verdict = f" {summary.verdict.upper()} " if self.colour else f"{summary.verdict.upper()}:"
        yield self._line((verdict, _VERDICTS[summary.verdict]), (f" {story.headline(summary)}", _BOLD))
        if gate := story.gate(summary):
            yield self._line((gate, _GREEN if summary.passed else _RED), whole=True)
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

    def _paths(self, room: int) -> list[str]:
        """The first paths in detail, and then as many more as fit, a line each."""
        counts, room = self.summary.paths, max(room, 6)
        pad = min(max((len(show_invisible(count.path)) for count in counts[:room]), default=0), self.width // 3)
        lines: list[str] = []
        shown = 0
        for count in counts:
            if len(lines) >= room - 1 and len(counts) - shown > 1:
                break
            shown += 1
            lines.append(self._path(count, pad))
            if self.evidence and len(lines) + 3 + min(len(counts) - shown, 3) <= room:
                lines += self._details(count, self.evidence)
        if more := len(counts) - shown + self.summary.paths_omitted:
            lines.append(self._line((f"and {format_count(more, 'more path')}", _DIM)))
        return lines

    def _path(self, count: PathCount, pad: int) -> str:
        most = max(other.rows for other in self.summary.paths)
        bar = f"{'━' * max(1, _BAR * count.rows // most):<{_BAR}}  " if self.colour else ""
        rows = format_count(count.rows, "row").ljust(len(format_count(most, "row")))
        reasons = ", ".join(
            reason if len(count.reasons) == 1 else f"{rows:,} {reason}" for reason, rows in story.reasons(count)
        )
        return self._line((f"{count.path:<{pad}}  ", _BOLD), (bar, _YELLOW), (rows, ""), (f"  {reasons}", _DIM))

    def _details(self, count: PathCount, evidence: Evidence) -> Iterator[str]:
        for sample in list(evidence.at(count.path).values())[:1]:
            change = story.commonest(sample.items)[0].change
            left, right = excerpts(change.left, change.right, self.width // 3)
            yield self._line(
                (f"  {left or '(missing)'}", _RED),
                (" -> ", _DIM),
                (right or "(missing)", _GREEN),
                (f"  at {story.key_text(self.summary.keys, change.key)}", _DIM),
            )
        advice = advise(count, evidence)
        for hint in advice.hints[:1]:
            yield self._line((f"  {hint.text}", ""), (f" ({hint.extent})", _DIM), whole=True)
        if advice.rule:
            yield self._line(
                (f"  {advice.promise}: ", _DIM), (escape_invisible(self.spell(advice.rule)), _CYAN), whole=True
            )

    def _only(self) -> Iterator[str]:
        for side in SIDES:
            if self.evidence and (rows := self.evidence.only[side].items):
                cells = ", ".join(f"{name} = {text or 'null'}" for name, text in rows[0])
                such_as = ", such as" * (self.evidence.only[side].seen > 1)
                yield self._line((f"{side.capitalize()} only{such_as}: ", _BOLD), (cells, ""))

    def _notes(self) -> Iterator[str]:
        summary = self.summary
        lists = {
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
                count = f" ({len(entries):,})" * (len(entries) > 2)
                yield self._line((f"{title}{count}: ", _YELLOW), (", ".join(entries), ""))
        yield from (self._line((note, ""), whole=True) for note in story.notes(summary))
