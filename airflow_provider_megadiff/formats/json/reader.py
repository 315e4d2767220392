"""Find the rows in JSON text, and return each as it was written.

Small documents are read a block at a time. A single document may be of any size, so its list of rows is streamed, and
only the envelope around that list is kept in memory.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.formats.json import syntax
from airflow_provider_megadiff.fs.text_blocks import Cursor, lines_at
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Flags, Indices
from airflow_provider_megadiff.values.json import canonical, documents
from airflow_provider_megadiff.values.json.documents import JsonType, json_types
from airflow_provider_megadiff.values.paths import Path, format_path

T = TypeVar("T")

_TOO_LONG = "If the rows are a list inside it, name that list in 'data_field'."
_PLACEHOLDER = b'["the rows, which were streamed"]'


@dataclass(frozen=True)
class RowBatch:
    """The JSON text of some rows, with a function that finds their line numbers when a message needs them."""

    texts: pa.Array
    lines: Callable[[], Indices]
    envelopes: pa.Array | None = None
    """The documents that hold the rows. None for rows that are streamed, whose `Envelope` follows them."""
    parents: Indices | None = None
    """For each row, which of those documents holds it."""


@dataclass(frozen=True)
class Envelope:
    """The document around a streamed list, as an array of one value. It follows the list's last rows."""

    text: pa.Array


def scan(cursor: Cursor, path: Path) -> Iterator[RowBatch | Envelope]:
    """Yield the rows at `path` in each document. The rows of a streamed list are followed by their envelope."""
    while cursor.fill():
        if cursor.text.isspace() and not cursor.text.strip(syntax.BLANK):
            cursor.take(cursor.whole_lines() or len(cursor.text))
            continue
        size, several = syntax.measure_documents(cursor)
        start = None if several else syntax.find_list(cursor.text, path)
        if start is not None:
            yield from _stream_list(cursor, start, path)
        elif size or cursor.ended:
            yield _extract_rows(cursor, _take(cursor, len(cursor.text) if cursor.ended else size, listed=False), path)
        else:
            cursor.grow(_TOO_LONG)


def _take(cursor: Cursor, size: int, *, listed: bool) -> RowBatch:
    texts, line = syntax.split_values(cursor, size, listed=listed), cursor.line
    text = cursor.take(size)
    return RowBatch(texts, lambda: line + lines_at(text, syntax.find_offsets(text, texts)))


def _raise_for_first(cursor: Cursor, rows: RowBatch, invalid: Flags, cause: str) -> None:
    if invalid.any():
        raise DataError(f"{cursor.location(int(rows.lines()[invalid][0]))}: {cause}")


def _require_objects(cursor: Cursor, rows: RowBatch) -> RowBatch:
    invalid = json_types(rows.texts) != JsonType.MAP
    _raise_for_first(
        cursor, rows, invalid, 'a row must be a JSON object, such as {"id": 1}, and this is another kind of value.'
    )
    return rows


def _extract_rows(cursor: Cursor, whole: RowBatch, path: Path) -> RowBatch:
    """Extract the rows of complete documents. Each row gets the line number of its document."""
    if not path and (json_types(whole.texts) != JsonType.LIST).all():
        return _require_objects(cursor, whole)
    envelopes = _canonicalise(cursor, whole)
    payloads = documents.pick(envelopes, path)
    types = json_types(payloads)
    missing = f"this document has nothing at {format_path(path)!r}. Check 'data_field'."
    _raise_for_first(cursor, whole, types == JsonType.ABSENT, missing)
    lists = arrays.update(payloads, types != JsonType.LIST, lambda single: arrays.concat("[", single, "]"))
    kept = np.flatnonzero(types != JsonType.NULL if path else types)
    members = documents.split(lists.take(kept), JsonType.LIST)
    parents = kept.take(members.parents)
    return _require_objects(cursor, RowBatch(members.values, lambda: whole.lines().take(parents), envelopes, parents))


def _canonicalise(cursor: Cursor, whole: RowBatch) -> pa.Array:
    """Make documents canonical, since paths match only canonical, unique keys. Key order is kept for the columns."""
    convert = partial(canonical.canonicalise, sort_keys=False)
    return apply_locating_errors(convert, whole.texts, lambda row: cursor.location(int(whole.lines()[row])))


def _stream_list(cursor: Cursor, start: int, path: Path) -> Iterator[RowBatch | Envelope]:
    """Stream the items of the list that opens at the offset `start`."""
    first_line, before = cursor.line, cursor.take(start + 1)[:-1]
    for chunk in count():
        size, closed = syntax.next_items(cursor)
        if not cursor.text[:size].strip(syntax.BLANK) and (chunk or not closed):
            raise cursor.error(f"this is not valid JSON (a comma with no item). {syntax.FIX_FILE}", size)
        yield _require_objects(cursor, _take(cursor, size, listed=True))
        if closed:
            break
        cursor.take(1)
    if not cursor.text.startswith(b"]"):
        raise cursor.error(f"this is not valid JSON (a brace closes a list). {syntax.FIX_FILE}")
    cursor.take(1)
    if path:
        yield _read_envelope(cursor, before, first_line, path)


def _read_envelope(cursor: Cursor, before: bytes, first_line: int, path: Path) -> Envelope:
    """Read the rest of a document whose rows were streamed, and check it with a placeholder for them."""
    head, rows_end = before + _PLACEHOLDER, cursor.line
    while (size := syntax.find_document_end(head, cursor.text)) is None:
        syntax.read_more(cursor)
    head_lines = int(lines_at(head, np.array([len(head)]))[0])
    text = head + cursor.take(size)
    envelope_cursor = Cursor(
        iter([text]), lambda n: cursor.location(first_line + n if n < head_lines else rows_end + n - head_lines)
    )
    whole = _take(envelope_cursor, len(text), listed=False)
    envelope = _canonicalise(envelope_cursor, whole)
    repeated = ~arrays.to_flags(pc.equal(documents.pick(envelope, path), _PLACEHOLDER.decode()))
    _raise_for_first(
        envelope_cursor, whole, repeated, f"this document has {format_path(path)!r} twice. {syntax.FIX_FILE}"
    )
    return Envelope(envelope)


def apply_locating_errors(function: Callable[[pa.Array], T], texts: pa.Array, location: Callable[[int], str]) -> T:
    """Apply a function that may find a value past a limit.

    If it does, bisect the rows to report that value's location.
    """
    try:
        return function(texts)
    except DataError as error:
        if len(texts) == 1:
            raise DataError(f"{location(0)}: {error}.") from None
    half = len(texts) // 2
    apply_locating_errors(function, texts[:half], location)
    return apply_locating_errors(function, texts[half:], lambda row: location(half + row))
