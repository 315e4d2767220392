"""Match the other names that a field may have. `protect`, `mask` and `encrypt` all use this one definition.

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
    """The rest of a path, after a member's name has matched its start. If it is empty, the member is the field."""

    path: Path
    mid_name: bool = False
    """The member matches only the first words of a name, as `user` does for `user_id`. That counts only in a map."""


def fold(name: str) -> str:
    """Reduce a name to its letters and digits, in one case and without accents."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", name).casefold())) or name


def split_words(name: str) -> list[str]:
    """Split a name into its words, each folded."""
    return [fold(word) for word in _WORD_BREAKS.split(name) if word]


@lru_cache(maxsize=2**14)
def follow(path: Path, member: Segment) -> tuple[Rest, ...]:
    """Find each way in which a column, key or list position matches the start of a path."""
    if not path:
        return ()
    found = [Rest(path[1:])] if segment_matches(path[0], member) else []
    if isinstance(member, str):
        segments = tuple(
            part for segment in path for part in (_split_flat_name(segment) if isinstance(segment, str) else [segment])
        )
        found += _consume(segments, tuple(map(fold, _split_flat_name(member))))
    return tuple(dict.fromkeys(found))


def _split_flat_name(name: str) -> list[str]:
    """Split a flat name that stands for a path, such as "tags.0.id"."""
    return [part for part in _PATH_MARKS.split(name) if part.strip()] or [name]


def _consume(segments: Path, parts: tuple[str, ...], *, at_break: bool = True) -> Iterator[Rest]:
    """Match segments against the folded parts of a name.

    `at_break` is true if the previous match ended at the end of a part.
    """
    if not parts or not segments:
        if at_break:  # any parts that are left lie inside the field
            yield Rest(segments)
        return
    segment, part = segments[0], parts[0]

    def advance(length: int, rest: Path) -> Iterator[Rest]:
        ended = length == len(part)
        return _consume(rest, parts[1:] if ended else (part[length:], *parts[1:]), at_break=ended)

    if segment is Wildcard.KEY:
        if at_break:
            yield from advance(len(part), segments[1:])
    elif not isinstance(segment, str):
        digits = len(part) - len(part.lstrip("0123456789"))
        if segment is Wildcard.ITEM or part[:digits] in ("", str(segment)):
            yield from advance(digits, segments[1:])
    elif part.startswith(fold(segment)):
        yield from advance(len(fold(segment)), segments[1:])
    else:
        yield from _consume_first_words(segment, segments[1:], parts)


def _consume_first_words(name: str, later: Path, parts: tuple[str, ...]) -> Iterator[Rest]:
    """Match the first part against only the first words of a name, as `user` matches `user_id`."""
    words = split_words(name)
    for count in range(1, len(words)):
        if "".join(words[:count]) == parts[0]:
            rest = ("_".join(words[count:]), *later)
            yield from _consume(rest, parts[1:]) if parts[1:] else [Rest(rest, mid_name=True)]


def may_overlap(path: Path, other: Path) -> bool:
    """Tell whether the value at `other` is, contains or lies inside the field at `path` or an alias of it."""
    if not path or not other:
        return True
    rests = follow(path, other[0])
    return any(may_overlap(rest.path, other[1:]) for rest in rests if other[1:] or not rest.mid_name)


def add_renamed(paths: Iterable[Path], renames: Iterable[tuple[str, str]]) -> list[Path]:
    """Extend a list of paths with the names that they have before and after columns are renamed."""
    found = list(dict.fromkeys(paths))
    pairs = [pair for old, new in renames for pair in ((old, new), (new, old))]
    for path in found:  # the list grows, so a chain of renames is followed to its end
        if not isinstance(path[0], str):
            continue
        for name, other in pairs:
            renamed = [(other, *rest.path) for rest in follow(path, name) if not rest.mid_name]
            found += [new for new in renamed if new not in found and len(new) <= len(path)]
    return found


def list_keys(members: Members) -> list[str]:
    """List the distinct keys of some maps."""
    return [] if members.keys is None else canonical.content(pc.unique(members.keys)).drop_null().to_pylist()


def rewrite_aliases(
    texts: pa.Array, rest: Rest, change: Callable[[Path, pa.Array], pa.Array], at: Path = ()
) -> pa.Array:
    """Change the values of a field under all its aliases, and any value of another type that may contain it.

    Args:
        texts: Canonical text.
        rest: The field's path inside the texts.
        change: Receives a path as the data writes it, and the values there that are not null.
        at: The path of the texts.
    """
    types = json_types(texts)
    has_value = types > JsonType.NULL
    if not rest.path:
        return arrays.update(texts, has_value, partial(change, at))
    segment = rest.path[0]
    container = documents.container_of(segment)

    def rewrite_members(containers: pa.Array) -> pa.Array:
        members = documents.split(containers, container)
        values = members.values
        for member in list_keys(members) if isinstance(segment, str) else [segment]:
            for inner in follow(rest.path, member):
                rewrite = partial(rewrite_aliases, rest=inner, change=change, at=(*at, member))
                values = arrays.update(values, members.at(member), rewrite)
        return containers if values is members.values else members.with_values(values).join()

    texts = arrays.update(texts, types == container, rewrite_members)
    return texts if rest.mid_name else arrays.update(texts, has_value & (types != container), partial(change, at))
