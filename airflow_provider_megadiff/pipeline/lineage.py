"""Lineage: make tags and protection follow values through the steps.

What a later step encrypts is protected from the start, and so is everything that is made from it.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product, zip_longest

import pyarrow as pa

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.pipeline.base import Move, PlannedStep, follow_moves
from airflow_provider_megadiff.values.aliases import Rest, follow, may_overlap
from airflow_provider_megadiff.values.fields import field_name
from airflow_provider_megadiff.values.paths import Path, Segment, Wildcard, format_path, overlap, segment_matches
from airflow_provider_megadiff.values.schema import Column, ColumnKind, Schema
from airflow_provider_megadiff.values.types import children, types_at, walk


def with_tags(column: Column, before: Mapping[str, Column], moves: Sequence[Move]) -> Column:
    """Tag a column with the sets and ciphertext that these moves bring into it. Protection is traced separately."""
    sets, encrypted = [], []
    for move in moves:
        origin = before[str(move.source[0])]
        sets += [target for path in origin.sets for target in _find_targets(path, move, column)]
        encrypted += [replace(tag, path=to) for tag in origin.encrypted for to in _find_targets(tag.path, move, column)]
    return replace(column, sets=tuple(sets), protected=(), encrypted=tuple(encrypted))


def _find_targets(inner: Path, move: Move, column: Column) -> list[Path]:
    """Find where in the column a value from inside the move's source column ends up, if it is moved whole."""
    path = (move.source[0], *inner)
    targets = follow_moves(path, [move]) if move.intact and len(path) >= len(move.source) else ()
    return [target[1:] for target in targets if has_path(column, target[1:])]


def rearrange_schema(before: Schema, columns: Iterable[Column], moves: Sequence[Move]) -> Schema:
    """Build a schema of these columns, with the tags of the one before. `moves` must cover every value that is kept."""
    into: dict[object, list[Move]] = {}
    for move in moves:
        into.setdefault(move.target[0], []).append(move)
    by_name = {column.name: column for column in before.columns}
    after = replace(before, columns=tuple(with_tags(column, by_name, into.get(column.name, [])) for column in columns))

    def move_tag(setting: str, path: Path) -> Path:
        for target in follow_moves(path, moves):
            if Wildcard.ITEM not in target and has_path(after[str(target[0])], target[1:]):
                return target
        raise JobError(
            f"{format_path(path)!r} is tagged as {setting}, but would no longer be one value of each row. "
            f"Keep it, or first take the tag off with the step {{type: tag, {setting}: []}}."
        )

    return replace(
        after,
        primary_key=tuple(move_tag("primary_key", path) for path in before.primary_key),
        delta=tuple(move_tag("delta", path) for path in before.delta),
        table_key=_follow_table_key(before.table_key, moves),
    )


def _follow_table_key(key: Sequence[str], moves: Sequence[Move]) -> tuple[str, ...]:
    """Give the new names of a table's key, or none unless each of its columns stays a column, unchanged."""
    whole = [move for move in moves if move.intact and len(move.source) == len(move.target) == 1]
    new_names = {move.source[0]: str(move.target[0]) for move in reversed(whole)}
    return tuple(new_names[name] for name in key) if new_names.keys() >= set(key) else ()


def has_path(column: Column, path: Path) -> bool:
    """Tell whether a column's type allows a path. A document allows any."""
    return column.kind is ColumnKind.DOCUMENT or bool(types_at(column.type, path))


def trace_protection(source: Schema, steps: Sequence[PlannedStep], *, cautious: bool) -> list[set[Path]]:
    """List the protected paths in the source, and after each step.

    If `cautious`, a user's step is taken to have made its new columns from all the others. That costs nothing in a
    message, but as a lasting tag it would mask the whole table.
    """
    ahead: list[set[Path]] = [set()]
    for step in reversed(steps):
        ahead[-1] |= _find_encrypted(step.schema) | set(step.protected)
        traced = cautious or not step.opaque
        ahead.append({found for path in ahead[-1] for found in (step.inputs_of(path) if traced else [path])})
    protected = [ahead.pop() | _find_tagged(source)]
    for step in steps:
        inherited = _trace_all(step, protected[-1])
        protected.append(inherited | ahead.pop() | _find_tagged(step.schema))
    return protected


def refuse_clear_text(source: Schema, steps: Sequence[PlannedStep]) -> list[PlannedStep]:
    """Refuse a job that encrypts, but would store a protected value in clear without naming it in `clear`.

    Returns:
        The steps. A user's step that sees a protected value may no longer change a column that ends up in clear. In a
        job that does not encrypt it may, but not by copying the value there.
    """
    if all(step.clear is None for step in steps):
        return _add_copy_checks(source, steps)
    *before, exposed = _trace_clear_text(source, steps)
    if names := sorted(map(field_name, exposed)):
        raise JobError(
            f"This job encrypts, but would store protected data in clear: {', '.join(map(repr, names))}. Each is "
            "protected or decrypted, or shares data with a field that is. Add it to the 'fields' of the encrypt step, "
            "drop it, or list it in that step's 'clear'."
        )
    return [
        step.with_fixed_columns(_find_unguarded(steps[index:])) if step.opaque and seen else step
        for index, (step, seen) in enumerate(zip(steps, before, strict=True))
    ]


def _add_copy_checks(source: Schema, steps: Sequence[PlannedStep]) -> list[PlannedStep]:
    """Keep users' steps from copying a protected value into a column that they were given, which gets no tag."""
    protected = trace_protection(source, steps, cautious=False)
    checked = list(steps)
    for index, step in enumerate(steps):
        if step.opaque and protected[index]:
            untagged = {name for name in _find_unguarded(steps[index:]) if (name,) not in protected[index + 1]}
            checked[index] = step.with_copy_check(frozenset(protected[index]), frozenset(untagged))
    return checked


def _trace_clear_text(source: Schema, steps: Sequence[PlannedStep]) -> Iterator[set[Path]]:
    """Yield the paths that hold protected data in clear: in each step's input, and then in the job's output."""
    ahead = [_find_encrypted(steps[-1].schema)]
    for step in reversed(steps):
        ahead.append(ahead[-1] if step.opaque else {found for p in ahead[-1] for found in step.inputs_of(p)})
    tagged: set[Path] = set()  # protected or decrypted fields, and their copies
    linked: set[Path] = set()  # the fields that go into an encrypted one, and their copies
    named: set[Path] = set()
    schema = source
    for step in steps:
        named |= set(step.clear or ())
        tagged = _find_clear(tagged | _find_tagged(schema), schema, named)
        linked = _find_clear(_drop_guesses(linked | ahead.pop(), schema), schema, named)
        yield tagged | linked
        tagged, linked = _trace_all(step, tagged), _trace_all(step, linked)
        named = {found for path in named for found in _find_new_names(step, path)}
        schema = step.schema
    yield _find_clear(tagged | _find_tagged(schema) | _drop_guesses(linked, schema), schema, named)


def _find_unguarded(steps: Sequence[PlannedStep]) -> frozenset[str]:
    """Find the first step's columns that the later ones store in clear without naming them in `clear`."""

    def ends_in_clear(name: str) -> bool:
        paths: set[Path] = {(name,)}
        for step in steps[1:]:
            paths = _find_clear(_trace_all(step, paths), step.schema, set(step.clear or ()))
        return bool(paths)

    return frozenset(filter(ends_in_clear, steps[0].schema.names))


def _trace_all(step: PlannedStep, paths: set[Path]) -> set[Path]:
    """Find the paths in a step's output that may reveal some fields, even if it reads them by another spelling."""
    found = {output for path in paths for output in step.outputs_of(path)}
    for path, move in product(paths, step.moves):
        reads_it = may_overlap(path, move.source) if move.source[1:] else Rest(()) in follow(path, move.source[0])
        if reads_it and not overlap(path, move.source):
            found.add(move.target)
    return found


def _drop_guesses(paths: set[Path], schema: Schema) -> set[Path]:
    """Drop each path with a `*` that meets any ciphertext. Tracing back through `cleanse` puts `*` for one key."""
    encrypted = _find_encrypted(schema)
    return {path for path in paths if Wildcard.KEY not in path or not any(overlap(path, own) for own in encrypted)}


def _find_new_names(step: PlannedStep, path: Path) -> list[Path]:
    """List the paths of a field after a step. A copy is not the field."""
    return [path] if path[0] in step.schema.names else step.outputs_of(path)


def _find_clear(paths: set[Path], schema: Schema, allowed: set[Path]) -> set[Path]:
    """Select the paths at which some part of the value is neither encrypted nor allowed to be clear."""
    columns, covering = {column.name: column for column in schema.columns}, _find_encrypted(schema) | allowed
    return {
        path
        for path in paths
        if (column := columns.get(str(path[0])))
        and not all(any(covers(cover, part) for cover in covering) for part in _list_parts(column, path))
    }


def _list_parts(column: Column, path: Path) -> Iterator[Path]:
    """Yield the paths of the scalars that the column's type has at or below a path."""
    for inner, data_type in walk(column.type):
        leaf = (column.name, *inner)
        may_hold_more = data_type == pa.string() or has_path(column, path[1:])
        if not children(data_type) and overlap(leaf, path) and (len(path) <= len(leaf) or may_hold_more):
            yield tuple(_narrow(segment, own) for segment, own in zip_longest(path, leaf))


def _narrow(first: Segment | None, second: Segment | None) -> Segment:
    """Choose the more specific of two segments that overlap. One may be missing."""
    return min(
        (segment for segment in (first, second) if segment is not None),
        key=lambda segment: isinstance(segment, Wildcard),
    )


def covers(outer: Path, path: Path) -> bool:
    """Tell whether every value at a path is, or lies inside, a value at `outer`."""
    return len(outer) <= len(path) and all(map(segment_matches, outer, path))


def tag_protected(schema: Schema, paths: set[Path]) -> Schema:
    """Tag these paths as protected, except those that lie inside another."""
    inside: dict[object, list[Path]] = {}
    for path in sorted(paths, key=repr):
        if not any(path[:length] in paths for length in range(1, len(path))):
            inside.setdefault(path[0], []).append(path[1:])
    return replace(schema, columns=tuple(replace(c, protected=tuple(inside.get(c.name, ()))) for c in schema.columns))


def _find_encrypted(schema: Schema) -> set[Path]:
    return {(column.name, *tag.path) for column in schema.columns for tag in column.encrypted}


def _find_tagged(schema: Schema) -> set[Path]:
    return {(column.name, *path) for column in schema.columns for path in column.protected}
