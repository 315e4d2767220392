"""Change a list or map only where it differs, so that its ignored and tolerated parts stay as they are."""

from collections.abc import Collection

import pyarrow as pa

from airflow_provider_megadiff.diff.rules.scope import Scope
from airflow_provider_megadiff.values.json import documents, marks, reference
from airflow_provider_megadiff.values.json.documents import JsonType, json_types
from airflow_provider_megadiff.values.paths import Path, Segment


def patch(old: str | None, new: str | None, paths: Collection[Path], scope: Scope) -> str | None:
    """Copy the parts of `new` at some paths into `old`. Both are canonical text, and None is a missing value.

    A list whose elements cannot be paired by position is replaced whole.
    """
    if () in paths or old is None or new is None:
        return new
    pair = pa.array([old, new])
    kind, other = map(JsonType, json_types(pair))
    if kind is not other or kind < JsonType.LIST or marks.is_set(pair).any() or scope.settings.sorts:
        return new
    members, new_members = _list_members(old, kind), _list_members(new, kind)
    if kind is JsonType.LIST and len(members) != len(new_members):
        return new
    for step in {path[0] for path in paths}:
        inner = [path[1:] for path in paths if path[0] == step]
        members[step] = patch(members.get(step), new_members.get(step), inner, scope.enter(step))
    present = {step: text for step, text in members.items() if text is not None}
    if kind is JsonType.LIST:
        return f"[{','.join(present.values())}]"
    return "{" + ",".join(f"{reference.string(str(key))}:{present[key]}" for key in sorted(present, key=str)) + "}"


def _list_members(text: str, kind: JsonType) -> dict[Segment, str | None]:
    members = documents.split(pa.array([text]), kind)
    values = members.values.to_pylist()
    if members.keys is None:
        return dict(enumerate(values))
    return {str(reference.parse(key)): value for key, value in zip(members.keys.to_pylist(), values, strict=True)}
