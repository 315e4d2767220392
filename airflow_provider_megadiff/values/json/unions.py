"""Keep bytes apart from strings in unions, whose values become canonical text in which both look the same."""

from collections.abc import Iterator

import pyarrow as pa

from airflow_provider_megadiff.values.json import marks
from airflow_provider_megadiff.values.json.from_arrow import render, render_nested, render_union
from airflow_provider_megadiff.values.nested import to_plain
from airflow_provider_megadiff.values.paths import Path
from airflow_provider_megadiff.values.schema import Schema
from airflow_provider_megadiff.values.types import children, is_binary, is_number, plain_type


def list_coercible_branches(union: pa.DataType) -> list[pa.DataType]:
    """List the branches of a union other than numbers, booleans and null, which their text already identifies."""
    branches = [plain_type(branch.type) for branch in union]
    return [branch for branch in branches if not (is_number(branch) or branch in (pa.bool_(), pa.null()))]


def find_mixed_unions(data_type: pa.DataType, path: Path = ()) -> Iterator[tuple[Path, pa.DataType]]:
    """Yield the outermost unions in a type that have several coercible branches, each with its path."""
    if not pa.types.is_union(data_type):
        for segment, child in children(data_type).items():
            yield from find_mixed_unions(child, (*path, segment))
        return
    branches = list_coercible_branches(data_type)
    if len(branches) > 1:
        yield path, data_type
    elif branches:
        yield from find_mixed_unions(branches[0], path)


def may_hold_bytes(data_type: pa.DataType) -> bool:
    """Check for bytes at any depth of a type. JSON counts, since it also stands for a recursive Avro record."""
    if pa.types.is_union(data_type):
        return any(map(may_hold_bytes, list_coercible_branches(data_type)))
    if isinstance(data_type, pa.JsonType) or is_binary(data_type):
        return True
    return any(map(may_hold_bytes, children(data_type).values()))


def needs_marks(schema: Schema) -> bool:
    """Check whether a schema has a union in which only marks can tell bytes from strings."""
    outlines = [column.outline for column in schema.columns if column.outline is not None]
    return any(may_hold_bytes(union) for outline in outlines for _, union in find_mixed_unions(outline))


def render_marked(array: pa.Array, *, json_is_canonical: bool = False) -> pa.Array:
    """Return the canonical text of each value, with the bytes at any depth marked.

    Args:
        array: Values of any type.
        json_is_canonical: Whether JSON values already hold canonical text, perhaps with marks, to be used as it is.
    """

    def render_inner(values: pa.Array) -> pa.Array:
        return render_marked(values, json_is_canonical=json_is_canonical)

    if isinstance(array.type, pa.JsonType):
        return array.storage if json_is_canonical else render(array)
    array = to_plain(array)
    if pa.types.is_union(array.type):
        return render_union(array, render_inner)
    if pa.types.is_nested(array.type):
        return render_nested(array, lambda _, members: render_inner(members).fill_null("null"))
    return marks.mark_bytes(render(array)) if is_binary(array.type) else render(array)
