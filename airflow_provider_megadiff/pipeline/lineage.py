"""Where steps put values, so that the tags on those values can follow them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.values.paths import Path, Wildcard, format_path, overlap
from airflow_provider_megadiff.values.schema import Column, ColumnKind, Schema
from airflow_provider_megadiff.values.types import types_at


@dataclass(frozen=True)
class Move:
    """The value at one path of a step's input goes into the value at a path of its output."""

    source: Path
    target: Path
    intact: bool = True
    """Whether what lies inside the value keeps its place there."""

    def reversed(self) -> "Move":
        return Move(self.target, self.source, self.intact)


def follow_moves(path: Path, moves: Iterable[Move]) -> Iterator[Path]:
    """Each path at which the moves put the value at this path, or a part of it."""
    for move in moves:
        if overlap(path, move.source):
            yield move.target + path[len(move.source) :] if move.intact else move.target


def with_tags(column: Column, before: Mapping[str, Column], moves: Sequence[Move]) -> Column:
    """The column with the sets and the ciphertext that these moves bring into it. Protection is traced apart."""
    sets, encrypted = [], []
    for move in moves:
        origin = before[str(move.source[0])]
        sets += [target for path in origin.sets for target in _landing(path, move, column)]
        encrypted += [replace(tag, path=to) for tag in origin.encrypted for to in _landing(tag.path, move, column)]
    return replace(column, sets=tuple(sets), protected=(), encrypted=tuple(encrypted))


def _landing(inner: Path, move: Move, column: Column) -> list[Path]:
    """Where in the column a value from inside the move's source column lands, if it is moved whole."""
    path = (move.source[0], *inner)
    targets = follow_moves(path, [move]) if move.intact and len(path) >= len(move.source) else ()
    return [target[1:] for target in targets if holds(column, target[1:])]


def rearrange_schema(before: Schema, columns: Iterable[Column], moves: Sequence[Move]) -> Schema:
    """A schema of these columns, with the tags of the one before. `moves` accounts for every value that is kept."""
    into: dict[object, list[Move]] = {}
    for move in moves:
        into.setdefault(move.target[0], []).append(move)
    by_name = {column.name: column for column in before.columns}
    after = replace(before, columns=tuple(with_tags(column, by_name, into.get(column.name, [])) for column in columns))

    def kept(setting: str, path: Path) -> Path:
        for target in follow_moves(path, moves):
            if Wildcard.ITEM not in target and holds(after[str(target[0])], target[1:]):
                return target
        raise JobError(
            f"{format_path(path)!r} is tagged as {setting}, but would no longer be one value of each row. "
            f"Keep it, or first take the tag off with the step {{type: tag, {setting}: []}}."
        )

    return replace(
        after,
        primary_key=tuple(kept("primary_key", path) for path in before.primary_key),
        delta=tuple(kept("delta", path) for path in before.delta),
    )


def holds(column: Column, path: Path) -> bool:
    return column.kind is ColumnKind.DOCUMENT or bool(types_at(column.type, path))
