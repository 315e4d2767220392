"""Render names and values as escaped HTML, with invisible characters shown and the differing part highlighted."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from html import escape
from itertools import groupby, zip_longest

from airflow_provider_megadiff.diff.evidence import ELLIPSIS, excerpts, is_cut, shared_start
from airflow_provider_megadiff.diff.rules.normalise import MASKED
from airflow_provider_megadiff.report.lookalikes import find_confusable, find_disguised
from airflow_provider_megadiff.report.visible import code_point, is_invisible
from airflow_provider_megadiff.values.json import reference
from airflow_provider_megadiff.values.json.reference import Value

_Pair = tuple[str, str]
_Member = tuple[str | None, str | None, str | None]
"""A key, or None in a list, and the left and right value."""

_LENGTH = 160
_CONTEXT = 60
_MAX_MEMBERS = 48
_MAX_OPENED = 8000
_FEW_MEMBERS = 6
_WORDS = {
    None: '<span class="word missing">missing</span>',
    "null": '<span class="word null">null</span>',
    '""': '""<span class="word empty">empty</span>',
    MASKED: '<span class="word masked">masked</span>',
}
_EASILY_MISSED = re.compile(r'( {2,}|(?:^|(?<=^")) | (?="?$))')
_NEEDS_CARE = re.compile(r"[^ -%'-;=?-~]")
"""Anything but printable ASCII, and also `&`, `<` and `>`."""


def render_text(content: str, length: int = _LENGTH) -> str:
    """Render any text from the user or the data, cut to a length, for use between tags."""
    if len(content) > length:
        return _render_span(content, 0, length, find_disguised(content[:length])) + ELLIPSIS
    return content if _is_plain(content) else _render_span(content, 0, length, find_disguised(content))


def render_value(canonical: str | None, length: int = _LENGTH) -> str:
    """Render canonical text. Missing, null, empty and masked values get a label."""
    return _WORDS.get(canonical) or render_text(canonical or "", length)


def render_contrast(left: str | None, right: str | None) -> _Pair:
    """Render two values that were found to differ, and highlight the innermost parts that look different.

    Values are canonical text, or None if missing. If no part looks different, as when masked, all is highlighted.
    """
    if left == right or not _are_containers(left, right):
        return _highlight(left, right)
    return _Contrast().values(left, right)


@dataclass
class _Contrast:
    """Renders one pair of values, and limits how many of their members are shown."""

    room: int = _MAX_MEMBERS

    def values(self, left: str | None, right: str | None) -> _Pair:
        """Render two values, member by member where they are lists or maps."""
        if left == right:
            return (render_value(left, _CONTEXT),) * 2
        if not (left and right and _are_containers(left, right)):
            return _highlight(left, right)
        shown = list(self._render_members(_pair_members(reference.parse(left), reference.parse(right))))
        first, second = (left[0] + ", ".join(member[side] for member in shown) + left[-1] for side in (0, 1))
        return first, second

    def _render_members(self, members: list[_Member]) -> Iterator[_Pair]:
        done = 0
        for differs, group in groupby(members, lambda member: member[1] != member[2]):
            run = list(group)
            if not differs and len(run) > 2 and len(members) > _FEW_MEMBERS:
                yield (_note_omission(f"{len(run):,} equal"),) * 2
                done += len(run)
                continue
            for key, left, right in run:
                if self.room <= 0:
                    yield (_note_omission(f"{len(members) - done:,} more"),) * 2
                    return
                self.room -= 1
                done += 1
                name = "" if key is None else f'<span class="name">{render_text(key, 40)}:&nbsp;</span>'
                first, second = self.values(left, right)
                yield name + first, name + second


def _are_containers(left: str | None, right: str | None) -> bool:
    """Check for two lists or two maps that are whole, and short enough to open."""
    if not (left and right and left[0] == right[0] in "[{"):
        return False
    return max(len(left), len(right)) <= _MAX_OPENED and not (is_cut(left) or is_cut(right))


def _pair_members(left: Value, right: Value) -> list[_Member]:
    if isinstance(left, dict) and isinstance(right, dict):
        lefts, rights = ({key: reference.dump(member) for key, member in side.items()} for side in (left, right))
        return [(key, lefts.get(key), rights.get(key)) for key in sorted(lefts.keys() | rights.keys())]
    return list(_align_elements(_dump_elements(left), _dump_elements(right)))


def _dump_elements(elements: Value) -> list[str]:
    return list(map(reference.dump, elements)) if isinstance(elements, list) else []


def _align_elements(left: list[str], right: list[str]) -> Iterator[_Member]:
    """Align equal elements, so that one insertion does not highlight everything after it."""
    for _, start, end, other_start, other_end in SequenceMatcher(None, left, right).get_opcodes():
        for first, second in zip_longest(left[start:end], right[other_start:other_end]):
            yield None, first, second


def _note_omission(what: str) -> str:
    return f'<span class="left-out">{ELLIPSIS} {what}</span>'


def _highlight(left: str | None, right: str | None) -> _Pair:
    """Highlight both values, and put the characters from the first difference to the last in bold."""
    if left is None or right is None or left == right or left in _WORDS or right in _WORDS:
        first, second = (render_value(side, 2 * _LENGTH) for side in excerpts(left, right, 2 * _LENGTH))
    else:
        start = shared_start(left, right)
        end = shared_start(left[start:][::-1], right[start:][::-1])
        first, second = _emphasise(left, right, start, end), _emphasise(right, left, start, end)
    return f"<del>{first}</del>", f"<ins>{second}</ins>"


def _emphasise(own: str, other: str, start: int, end: int) -> str:
    """Render a text whose first `start` and last `end` characters are the same as the other's."""
    stop = len(own) - end
    if len(own) <= _LENGTH and _is_plain(own):
        before, middle, after = own[:start], own[start:stop], own[stop:]
    else:
        confusable = find_confusable(own[start:stop], other[start : len(other) - end])
        context = _LENGTH if len(own) <= _LENGTH else _CONTEXT
        before = ELLIPSIS * (start > context) + _render_span(own, max(start - context, 0), start)
        after = _render_span(own, stop, stop + context) + ELLIPSIS * (end > context)
        if stop - start <= 2 * _LENGTH:
            middle = _render_span(own, start, stop, confusable)
        else:
            head, tail = (_render_span(own, at, at + _LENGTH, confusable) for at in (start, stop - _LENGTH))
            middle = f"{head} {_note_omission(f'{stop - start - 2 * _LENGTH:,} characters {ELLIPSIS}')} {tail}"
    shares_something = start + end > (2 if own[0] == '"' else 0)
    return f"{before}<b>{middle}</b>{after}" if shares_something and middle else before + middle + after


def _is_plain(content: str) -> bool:
    """Check quickly that a text can go on the page as it is."""
    return _NEEDS_CARE.search(content) is None and not (" " in content and _EASILY_MISSED.search(content))


def _render_span(whole: str, start: int, stop: int, confusable: Collection[str] = ()) -> str:
    """Escape a part of a text. Show its invisible and confusable characters, and the spaces that are easy to miss."""
    piece = whole[start:stop]
    spaces: set[int] = set()
    if " " in piece:
        missed = _EASILY_MISSED.finditer(whole, max(start - 1, 0), stop + 2)
        spaces = {position for found in missed for position in range(*found.span())}
    if not spaces and piece.isascii() and piece.isprintable():
        return escape(piece, quote=False)
    html = []
    for is_space, run in groupby(enumerate(piece, start), lambda entry: entry[0] in spaces):
        chars = "".join([_render_char(char, confusable) for _, char in run])
        html.append(f'<span class="space">{chars}</span>' if is_space else chars)
    return "".join(html)


def _render_char(char: str, confusable: Collection[str]) -> str:
    if is_invisible(char):
        return f'<span class="code">{code_point(char)}</span>'
    return f'{char}<span class="code">{code_point(char)}</span>' if char in confusable else escape(char, quote=False)
