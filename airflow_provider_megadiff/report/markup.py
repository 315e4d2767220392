"""Names and values as HTML: escaped, with invisible characters shown and the differing part marked."""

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
    """Any text from the user or the data."""
    return _shown(content if len(content) <= length else content[:length] + ELLIPSIS)


def value(canonical: str | None, length: int = _LENGTH) -> Markup:
    return _WORDS[canonical] if canonical in _WORDS else text(canonical or "", length)


def contrast(left: str | None, right: str | None, path: Path = (), changed: list[Path] | None = None) -> MarkupPair:
    """Two values with their differing leaves marked.

    `changed` lists the paths that count. It tells a tolerated leaf, which differs, from a masked one, which cannot.
    """
    return _Contrast(changed).values(left, right, path)


@dataclass
class _Contrast:
    changed: list[Path] | None
    room: int = _MAX_MEMBERS

    def values(self, left: str | None, right: str | None, path: Path) -> MarkupPair:
        differs, length = self._differs(left, right, path), _CONTEXT if len(path) > 1 else _LENGTH
        if not (left and right and left[0] == right[0] in "[{") or is_cut(left) or is_cut(right):
            return _leaves(*excerpts(left, right, _LENGTH)) if differs else _unmarked(left, right, length)
        if not differs and len(left) > length:
            return _unmarked(left, right, length)
        shown = list(self._containers(self._paired(reference.parse(left), reference.parse(right), path), path))
        first, second = (left[0] + Markup(", ").join(member[side] for member in shown) + left[-1] for side in (0, 1))
        return first, second

    def _differs(self, left: str | None, right: str | None, path: Path) -> bool:
        if self.changed is None:
            return left != right or (not path and left == MASKED)
        return (left != right or MASKED in (left or "")) and any(overlap(path, other) for other in self.changed)

    def _paired(self, left: Value, right: Value, path: Path) -> list[_Member]:
        lefts, rights = _members(left), _members(right)
        # A list that differs as a whole, or by whole maps, may have been paired by a rule and not by place.
        depth = len(path) + any(member[0] == "{" for member in lefts.values())
        loose = any(len(other) <= depth and overlap(path, other) for other in self.changed or [path])
        if isinstance(left, list) and (loose or len(lefts) != len(rights)):
            return list(_aligned(list(lefts.values()), list(rights.values())))
        return [(step, lefts.get(step), rights.get(step)) for step in sorted(lefts.keys() | rights.keys())]

    def _containers(self, members: list[_Member], path: Path) -> Iterator[MarkupPair]:
        done = 0
        for differs, group in groupby(members, lambda member: self._differs(member[1], member[2], (*path, member[0]))):
            run = list(group)
            if not differs and len(run) > 2 and len(members) > _FEW_MEMBERS:
                yield _left_out(f"{len(run):,} equal")
                done += len(run)
                continue
            for step, left, right in run:
                if self.room <= 0:
                    yield _left_out(f"{len(members) - done:,} more")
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


def _unmarked(left: str | None, right: str | None, length: int) -> MarkupPair:
    first = value(left, length)
    return first, first if left == right else value(right, length)


def _members(container: Value) -> dict[Any, str]:
    members = container.items() if isinstance(container, dict) else enumerate(cast("list[Value]", container))
    return {step: reference.dump(member) for step, member in members}


def _aligned(left: list[str], right: list[str]) -> Iterator[_Member]:
    """Elements beside their like, so that one insertion does not mark all that follow it."""
    for _, start, end, other_start, other_end in SequenceMatcher(None, left, right).get_opcodes():
        for first, second in zip_longest(left[start:end], right[other_start:other_end]):
            yield Wildcard.ITEM, first, second


def _left_out(what: str) -> MarkupPair:
    note = Markup('<span class="left-out">{} {}</span>').format(ELLIPSIS, what)
    return note, note


def _leaves(left: str | None, right: str | None) -> MarkupPair:
    """Both values marked as a whole, and within them the characters that differ."""
    first, second = value(left, 2 * _LENGTH), value(right, 2 * _LENGTH)
    if left and right and left not in _WORDS and right not in _WORDS:
        start = shared_start(left, right)
        end = shared_start(left[start:][::-1], right[start:][::-1])
        if start + end > 2 * (left[0] == '"'):
            first, second = (
                _shown(side[:start], side, 0)
                + Markup("<b>{}</b>").format(_shown(side[start : len(side) - end], side, start))
                + _shown(side[len(side) - end :], side, len(side) - end)
                for side in (left, right)
            )
    return Markup("<del>{}</del>").format(first), Markup("<ins>{}</ins>").format(second)


def _shown(piece: str, whole: str | None = None, start: int = 0) -> Markup:
    """A piece of a whole text, which decides whether a space lies at an end or among others."""
    missed = _EASILY_MISSED.finditer(whole or piece) if " " in piece else ()
    if not (spaces := {place for found in missed for place in range(*found.span())}):
        return Markup(_with_codes(piece))
    html = []
    for is_space, run in groupby(enumerate(piece, start), lambda entry: entry[0] in spaces):
        chars = "".join(char for _, char in run)
        html.append(f'<span class="space">{chars}</span>' if is_space else _with_codes(chars))
    return Markup("".join(html))


def _with_codes(chars: str) -> str:
    return "".join(
        f'<span class="code">{code_point(part)}</span>' if hidden else escape(part)
        for part, hidden in split_invisible(chars)
    )
