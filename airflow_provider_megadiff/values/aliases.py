"""Other spellings of a field's name. `protect`, `mask` and `encrypt` all go by this one definition.

Two paths are aliases if they have the same letters and digits, whatever their case, punctuation, spaces and nesting. So
`c.email` is also `c.Email`, `c.e_mail`, and the flat columns "c.email" and `C_EMAIL`. And `tags[*].id` is "tags.0.id".
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.json import canonical, documents
from airflow_provider_megadiff.values.json.documents import JsonType, Members, json_types
from airflow_provider_megadiff.values.paths import Path, Segment, Wildcard, segment_matches

_PATH_MARKS = re.compile(r"[.\[\]]")
_WORD_BREAKS = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")


@dataclass(frozen=True)
class Rest:
    """What is left of a path inside a member whose name spells its start. If nothing is, the member is the field."""

    path: Path
    mid_name: bool = False
    """The member spells only the first words of a name, as `user` does for `user_id`. That counts only in a map."""


def fold(name: str) -> str:
    """Reduce a name to its letters and digits, in one case and without accents."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", name).casefold())) or name


def split_words(name: str) -> list[str]:
    """Split a name into its words, each folded."""
    return [fold(word) for word in _WORD_BREAKS.split(name) if word]


@lru_cache(maxsize=2**14)
def follow(path: Path, member: Segment) -> tuple[Rest, ...]:
    """Find each way in which a column, key or list position spells the start of a path."""
    if not path:
        return ()
    found = [Rest(path[1:])] if segment_matches(path[0], member) else []
    if isinstance(member, str):
        steps = tuple(part for step in path for part in (_split(step) if isinstance(step, str) else [step]))
        found += _consume(steps, tuple(map(fold, _split(member))))
    return tuple(dict.fromkeys(found))


def _split(name: str) -> list[str]:
    """Split a flat name that spells a path."""
    return [part for part in _PATH_MARKS.split(name) if part.strip()] or [name]


def _consume(steps: Path, parts: tuple[str, ...], *, at_break: bool = True) -> Iterator[Rest]:
    """Match steps against the folded parts of a name. `at_break` tells that the last match ended with a part."""
    if not parts or not steps:
        if at_break:  # any parts that are left lie inside the field
            yield Rest(steps)
        return
    step, part = steps[0], parts[0]

    def after(length: int, rest: Path) -> Iterator[Rest]:
        ended = length == len(part)
        return _consume(rest, parts[1:] if ended else (part[length:], *parts[1:]), at_break=ended)

    if step is Wildcard.KEY:
        yield from after(len(part), steps[1:]) if at_break else ()
    elif not isinstance(step, str):
        digits = len(part) - len(part.lstrip("0123456789"))
        if step is Wildcard.ITEM or part[:digits] in ("", str(step)):
            yield from after(digits, steps[1:])
    elif part.startswith(fold(step)):
        yield from after(len(fold(step)), steps[1:])
    else:
        words = split_words(step)
        for count in range(1, len(words)):
            if "".join(words[:count]) == part:
                rest = ("_".join(words[count:]), *steps[1:])
                yield from _consume(rest, parts[1:]) if parts[1:] else [Rest(rest, mid_name=True)]


def may_overlap(path: Path, other: Path) -> bool:
    """Tell whether the value at `other` is, holds or lies inside the field at `path`, under any spelling."""
    if not path or not other:
        return True
    rests = follow(path, other[0])
    return any(may_overlap(rest.path, other[1:]) for rest in rests if other[1:] or not rest.mid_name)


def add_renamed(paths: Iterable[Path], renames: Iterable[tuple[str, str]]) -> list[Path]:
    """Add to these paths the ones that they were before a column was renamed, or are afterwards."""
    found = list(dict.fromkeys(paths))
    pairs = [pair for old, new in renames for pair in ((old, new), (new, old))]
    for path in found:  # it grows, so that a chain of names is followed to its end
        for name, other in pairs if isinstance(path[0], str) else ():
            rests = (rest.path for rest in follow(path, name) if not rest.mid_name)
            found += [new for rest in rests if (new := (other, *rest)) not in found and len(new) <= len(path)]
    return found


def list_keys(members: Members) -> list[str]:
    """List the distinct keys of some maps."""
    return [] if members.keys is None else canonical.content(pc.unique(members.keys)).drop_null().to_pylist()


def rewrite_aliases(
    texts: pa.Array, rest: Rest, change: Callable[[Path, pa.Array], pa.Array], at: Path = ()
) -> pa.Array:
    """Change the values of a field under all its spellings, and any value of another shape that may hold it.

    Args:
        texts: Canonical text.
        rest: The field's path inside the texts.
        change: Is given a path as the data spells it, and the values there that are not null.
        at: The path of the texts.
    """
    types = json_types(texts)
    given = types > JsonType.NULL
    if not rest.path:
        return arrays.update(texts, given, partial(change, at))
    step = rest.path[0]
    container = documents.container_of(step)

    def inside(containers: pa.Array) -> pa.Array:
        members = documents.split(containers, container)
        values = members.values
        for member in list_keys(members) if isinstance(step, str) else [step]:
            for inner in follow(rest.path, member):
                rewrite = partial(rewrite_aliases, rest=inner, change=change, at=(*at, member))
                values = arrays.update(values, members.at(member), rewrite)
        return containers if values is members.values else members.with_values(values).join()

    texts = arrays.update(texts, types == container, inside)
    return texts if rest.mid_name else arrays.update(texts, given & (types != container), partial(change, at))
