"""Parse, format and match paths into nested values: `a.b`, `items[0]`, `items[*].price`, `["a.b"]` and `*`."""

import json
import re
from enum import Enum

from airflow_provider_megadiff.errors import JobError


class Wildcard(Enum):
    """A path segment that matches every key of a map, or every item of a list."""

    KEY = "*"
    ITEM = "[*]"


Segment = str | int | Wildcard
Path = tuple[Segment, ...]

_SEGMENT = re.compile(
    r"""\[(?P<index>[0-9]{1,9})\] | (?P<item>\[\*\]) | \[(?P<quoted>"(?:[^"\\]|\\.)*")\]
    | (?:^|(?<!^)\.)(?P<name>[^.\[\]]+)""",
    re.VERBOSE,
)
_PLAIN_NAME = re.compile(r"[^\W\d]\w*")


def parse_path(text: str) -> Path:
    """Split the text of a path into its segments. Raise `JobError` if it is malformed."""
    segments: list[Segment] = []
    position = 0
    while position < len(text) or not segments:
        match = _SEGMENT.match(text, position)
        if match is None:
            raise _path_error(text)
        segments.append(_parse_segment(match))
        position = match.end()
    return tuple(segments)


def _parse_segment(match: re.Match[str]) -> Segment:
    if match["index"]:
        return int(match["index"])
    if match["item"]:
        return Wildcard.ITEM
    if match["name"]:
        return Wildcard.KEY if match["name"] == "*" else match["name"]
    try:
        name: str = json.loads(match["quoted"])
    except ValueError:
        raise _path_error(match.string) from None
    return name


def _path_error(text: str) -> JobError:
    return JobError(f'{text!r} is not a path. Write a.b, items[0], items[*].price, or ["a.b"] for a name with a dot.')


def is_plain_name(name: str) -> bool:
    """Tell whether a name can be printed in a path without quotes."""
    return _PLAIN_NAME.fullmatch(name) is not None


def format_segment(segment: Segment) -> str:
    """Format a segment as it is written after another, such as `.name` or `[0]`."""
    if isinstance(segment, Wildcard):
        return ".*" if segment is Wildcard.KEY else "[*]"
    if isinstance(segment, int):
        return f"[{segment}]"
    return f".{segment}" if is_plain_name(segment) else f"[{json.dumps(segment, ensure_ascii=False)}]"


def format_path(path: Path) -> str:
    """Format a path as text that `parse_path` reads back."""
    return "".join(map(format_segment, path)).removeprefix(".")


def segment_matches(pattern: Segment, segment: Segment) -> bool:
    """Tell whether a segment, which may be a wildcard, matches another."""
    if pattern is Wildcard.KEY:
        return isinstance(segment, str) or segment is pattern
    if pattern is Wildcard.ITEM:
        return isinstance(segment, int) or segment is pattern
    return pattern == segment


def overlap(first: Path, second: Path) -> bool:
    """Tell whether a value at one path can be, contain or lie inside a value at the other."""
    return all(segment_matches(a, b) or segment_matches(b, a) for a, b in zip(first, second, strict=False))
