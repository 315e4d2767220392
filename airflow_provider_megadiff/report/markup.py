"""Render names and values as escaped HTML, with invisible characters shown and the differing part highlighted."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import groupby, zip_longest
from typing import Any, cast

from markupsafe import Markup, escape

from airflow_provider_megadiff.diff.evidence import ELLIPSIS, excerpts, is_cut, shared_start
from airflow_provider_megadiff.diff.rules.normalise import MASKED
from airflow_provider_megadiff.report.visible import code_point, split_invisible
from airflow_provider_megadiff.values.json import reference
from airflow_provider_megadiff.values.json.reference import Value
from airflow_provider_megadiff.values.paths import Path, Segment, Wildcard, overlap

MarkupPair = tuple[Markup, Markup]
_Member = tuple[Segment, str | None, str | None]

_LENGTH = 160
_CONTEXT = 60
_MAX_MEMBERS = 48
_FEW_MEMBERS = 6
_WORDS = {
    None: Markup('<span class="word missing">missing</span>'),
    "null": Markup('<span class="word null">null</span>'),
    '""': Markup('""<span class="word empty">empty</span>'),
    MASKED: Markup('<span class="word masked">masked</span>'),
}
_EASILY_MISSED = re.compile(r'( {2,}|(?:^|(?<=^")) | (?="?$))')


def text(content: str, length: int = _LENGTH) -> Markup:
    """Render any text from the user or the data, cut to a length."""
    return _escape_text(content if len(content) <= length else content[:length] + ELLIPSIS)


def value(canonical: str | None, length: int = _LENGTH) -> Markup:
    """Render canonical text. Missing, null, empty and masked values get a label."""
    return _WORDS[canonical] if canonical in _WORDS else text(canonical or "", length)


def contrast(left: str | None, right: str | None, path: Path = (), changed: list[Path] | None = None) -> MarkupPair:
    """Render two values, and highlight the innermost parts that differ.

    Args:
        left: The left value as canonical text, or None if it is missing.
        right: The same for the right value.
        path: Where the values are in their row.
        changed: The paths that the comparison found to differ, if known. The text alone cannot tell: tolerated values
            look different, and masked values look the same.
    """
    return _Contrast(changed).values(left, right, path)


@dataclass
class _Contrast:
    """Renders one pair of values, and limits how many of their members are shown."""

    changed: list[Path] | None
    room: int = _MAX_MEMBERS

    def values(self, left: str | None, right: str | None, path: Path) -> MarkupPair:
        """Render the two values at a path."""
        differs, length = self._differs(left, right, path), _CONTEXT if len(path) > 1 else _LENGTH
        if not (left and right and left[0] == right[0] in "[{") or is_cut(left) or is_cut(right):
            return _highlight(*excerpts(left, right, _LENGTH)) if differs else _render_plain(left, right, length)
        if not differs and len(left) > length:
            return _render_plain(left, right, length)
        shown = list(
            self._render_members(self._pair_members(reference.parse(left), reference.parse(right), path), path)
        )
        first, second = (left[0] + Markup(", ").join(member[side] for member in shown) + left[-1] for side in (0, 1))
        return first, second

    def _differs(self, left: str | None, right: str | None, path: Path) -> bool:
        if self.changed is None:
            return left != right or (not path and left == MASKED)
        return (left != right or MASKED in (left or "")) and any(overlap(path, other) for other in self.changed)

    def _pair_members(self, left: Value, right: Value, path: Path) -> list[_Member]:
        lefts, rights = _dump_members(left), _dump_members(right)
        # A list that differs as a whole, or by whole maps, may have been paired by a rule and not by position.
        holds_maps = any(member[0] == "{" for member in lefts.values())
        depth = len(path) + 1 if holds_maps else len(path)
        loose = any(len(other) <= depth and overlap(path, other) for other in self.changed or [path])
        if isinstance(left, list) and (loose or len(lefts) != len(rights)):
            return list(_align_elements(list(lefts.values()), list(rights.values())))
        return [(step, lefts.get(step), rights.get(step)) for step in sorted(lefts.keys() | rights.keys())]

    def _render_members(self, members: list[_Member], path: Path) -> Iterator[MarkupPair]:
        done = 0
        for differs, group in groupby(members, lambda member: self._differs(member[1], member[2], (*path, member[0]))):
            run = list(group)
            if not differs and len(run) > 2 and len(members) > _FEW_MEMBERS:
                yield _omission_note(f"{len(run):,} equal")
                done += len(run)
                continue
            for step, left, right in run:
                if self.room <= 0:
                    yield _omission_note(f"{len(members) - done:,} more")
                    return
                self.room -= 1
                done += 1
                name = (
                    Markup('<span class="name">{}:&nbsp;</span>').format(text(step, 40))
                    if isinstance(step, str)
                    else ""
                )
                first, second = self.values(left, right, (*path, step))
                yield name + first, name + second


def _render_plain(left: str | None, right: str | None, length: int) -> MarkupPair:
    first = value(left, length)
    return first, first if left == right else value(right, length)


def _dump_members(container: Value) -> dict[Any, str]:
    members = container.items() if isinstance(container, dict) else enumerate(cast("list[Value]", container))
    return {step: reference.dump(member) for step, member in members}


def _align_elements(left: list[str], right: list[str]) -> Iterator[_Member]:
    """Align equal elements, so that one insertion does not highlight everything after it."""
    for _, start, end, other_start, other_end in SequenceMatcher(None, left, right).get_opcodes():
        for first, second in zip_longest(left[start:end], right[other_start:other_end]):
            yield Wildcard.ITEM, first, second


def _omission_note(what: str) -> MarkupPair:
    note = Markup('<span class="left-out">{} {}</span>').format(ELLIPSIS, what)
    return note, note


def _highlight(left: str | None, right: str | None) -> MarkupPair:
    """Highlight both values, and put the characters that differ in bold."""
    first, second = value(left, 2 * _LENGTH), value(right, 2 * _LENGTH)
    if left and right and left not in _WORDS and right not in _WORDS:
        start = shared_start(left, right)
        end = shared_start(left[start:][::-1], right[start:][::-1])
        quotes = 2 if left[0] == '"' else 0
        if start + end > quotes:
            first, second = (
                _escape_text(side[:start], side, 0)
                + Markup("<b>{}</b>").format(_escape_text(side[start : len(side) - end], side, start))
                + _escape_text(side[len(side) - end :], side, len(side) - end)
                for side in (left, right)
            )
    return Markup("<del>{}</del>").format(first), Markup("<ins>{}</ins>").format(second)


def _escape_text(piece: str, whole: str | None = None, start: int = 0) -> Markup:
    """Escape a piece of the text `whole`, and show the spaces that are repeated or at either end of it."""
    missed = _EASILY_MISSED.finditer(whole or piece) if " " in piece else ()
    spaces = {position for found in missed for position in range(*found.span())}
    if not spaces:
        return Markup(_escape_with_code_points(piece))
    html = []
    for is_space, run in groupby(enumerate(piece, start), lambda entry: entry[0] in spaces):
        chars = "".join(char for _, char in run)
        html.append(f'<span class="space">{chars}</span>' if is_space else _escape_with_code_points(chars))
    return Markup("".join(html))


def _escape_with_code_points(chars: str) -> str:
    return "".join(
        f'<span class="code">{code_point(part)}</span>' if hidden else escape(part)
        for part, hidden in split_invisible(chars)
    )
