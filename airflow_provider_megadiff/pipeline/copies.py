"""Detect that a user's function has copied a protected value into another column.

A function may change a column for any reason, so only the values can show a copy. A value that was changed beyond its
letter case, or cut, is not recognised.
"""

import pyarrow as pa

from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.fields import FieldRef, has_wildcard
from airflow_provider_megadiff.values.json import documents
from airflow_provider_megadiff.values.json.documents import JsonType
from airflow_provider_megadiff.values.paths import Path

_SAMPLE_ROWS = 32
_MIN_EVIDENCE = 4
"""The fewest characters that count as a copy. Shorter values recur by chance."""


def is_copied(field: FieldRef, rows: pa.RecordBatch, before: pa.Array, after: pa.Array) -> bool:
    """Tell whether each changed cell gained a value of the field in its row, judging by the first such rows.

    Args:
        field: The protected field.
        rows: The function's input.
        before: The canonical text of a column in those rows.
        after: Its text in the function's output.
    """
    holders = field.read_column(rows) if has_wildcard(field.inner) else field.read(rows)
    inner = field.inner if has_wildcard(field.inner) else ()
    changed = ~arrays.same(before, after) & arrays.present(after) & arrays.present(holders)
    evidence = 0
    for row in changed.nonzero()[0][:_SAMPLE_ROWS].tolist():
        values = _list_scalars(holders.slice(row, 1), inner)
        if not values:
            continue
        old, new = ((texts[row].as_py() or "").casefold() for texts in (before, after))
        gained = [value for value in values if new.count(value) > old.count(value)]
        if not gained:
            return False
        evidence += max(map(len, gained))
    return evidence >= _MIN_EVIDENCE


def _list_scalars(texts: pa.Array, path: Path) -> list[str]:
    """List the strings and numbers at or below a path, without quotes and with their case folded."""
    types = documents.json_types(texts)
    scalars = [] if path else texts.filter((types == JsonType.STRING) | (types == JsonType.NUMBER)).to_pylist()
    found = [text.strip('"').casefold() for text in scalars if text != '""']
    for container in [documents.container_of(path[0])] if path else [JsonType.LIST, JsonType.MAP]:
        if (types == container).any():
            members = documents.split(arrays.select(texts, types == container), container)
            found += _list_scalars(members.values.filter(members.at(path[0])) if path else members.values, path[1:])
    return found
