"""Paths into nested values: `a.b`, `items[0]`, `items[*].price`, `["a.b"]` and `*`."""

import json
import re
from enum import Enum

from airflow_provider_megadiff.errors import JobError


class Wildcard(Enum):
    KEY = "*"
    ITEM = "[*]"


Segment = str | int | Wildcard
Path = tuple[Segment, ...]

_STEP = re.compile(
    r"""\[(?P<index>[0-9]{1,9})\] | (?P<item>\[\*\]) | \[(?P<quoted>"(?:[^"\\]|\\.)*")\]
    | (?:^|(?<!^)\.)(?P<name>[^.\[\]]+)""",
    re.VERBOSE,
)
_PLAIN_NAME = re.compile(r"[^\W\d]\w*")


def parse_path(text: str) -> Path:
    steps: list[Segment] = []
    position = 0
    while position < len(text) or not steps:
        match = _STEP.match(text, position)
        if match is None:
            raise _malformed(text)
        steps.append(_step(match))
        position = match.end()
    return tuple(steps)


def _step(match: re.Match[str]) -> Segment:
    if match["index"]:
        return int(match["index"])
    if match["item"]:
        return Wildcard.ITEM
    if match["name"]:
        return Wildcard.KEY if match["name"] == "*" else match["name"]
    try:
        name: str = json.loads(match["quoted"])
    except ValueError:
        raise _malformed(match.string) from None
    return name


def _malformed(text: str) -> JobError:
    return JobError(f'{text!r} is not a path. Write a.b, items[0], items[*].price, or ["a.b"] for a name with a dot.')


def is_plain_name(name: str) -> bool:
    return _PLAIN_NAME.fullmatch(name) is not None


def format_segment(step: Segment) -> str:
    """One step as it follows another."""
    if isinstance(step, Wildcard):
        return ".*" if step is Wildcard.KEY else "[*]"
    if isinstance(step, int):
        return f"[{step}]"
    return f".{step}" if is_plain_name(step) else f"[{json.dumps(step, ensure_ascii=False)}]"


def format_path(path: Path) -> str:
    return "".join(map(format_segment, path)).removeprefix(".")


def segment_matches(pattern: Segment, step: Segment) -> bool:
    if pattern is Wildcard.KEY:
        return isinstance(step, str) or step is pattern
    if pattern is Wildcard.ITEM:
        return isinstance(step, int) or step is pattern
    return pattern == step


def overlap(first: Path, second: Path) -> bool:
    """Whether a value at one path can be, hold or lie inside a value at the other."""
    return all(segment_matches(a, b) or segment_matches(b, a) for a, b in zip(first, second, strict=False))
