"""The rows in JSON text, each still as it was written.

Small documents are taken a block at a time. A document that stands alone may be of any size, so its list of rows is
streamed, and only the envelope around that list is held.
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
_ROWS = b'["the rows, which were streamed"]'


@dataclass(frozen=True)
class RowBatch:
    texts: pa.Array
    lines: Callable[[], Indices]
    envelopes: pa.Array | None = None
    """The documents that hold the rows. None for rows that are streamed, whose `Envelope` follows them."""
    parents: Indices | None = None
    """For each row, which of those documents holds it."""


@dataclass(frozen=True)
class Envelope:
    """The end of a streamed list: the document around it, as an array of one."""

    text: pa.Array


def scan(cursor: Cursor, path: Path) -> Iterator[RowBatch | Envelope]:
    while cursor.fill():
        if cursor.text.isspace() and not cursor.text.strip(syntax.BLANK):
            cursor.take(cursor.whole_lines() or len(cursor.text))
            continue
        size, several = syntax.whole_documents(cursor)
        if not several and (start := syntax.list_at(cursor.text, path)) is not None:
            yield from _streamed(cursor, start, path)
        elif size or cursor.ended:
            yield _unpacked(cursor, _take(cursor, len(cursor.text) if cursor.ended else size, listed=False), path)
        else:
            cursor.grow(_TOO_LONG)


def _take(cursor: Cursor, size: int, *, listed: bool) -> RowBatch:
    texts, line = syntax.values(cursor, size, listed=listed), cursor.line
    text = cursor.take(size)
    return RowBatch(texts, lambda: line + lines_at(text, syntax.offsets_in(text, texts)))


def _refuse(cursor: Cursor, rows: RowBatch, wrong: Flags, cause: str) -> None:
    if wrong.any():
        raise DataError(f"{cursor.location(int(rows.lines()[wrong][0]))}: {cause}")


def _objects(cursor: Cursor, rows: RowBatch) -> RowBatch:
    wrong = json_types(rows.texts) != JsonType.MAP
    _refuse(cursor, rows, wrong, 'a row must be a JSON object, such as {"id": 1}, and this is another kind of value.')
    return rows


def _unpacked(cursor: Cursor, whole: RowBatch, path: Path) -> RowBatch:
    """The rows of whole documents. Each has the line of its document."""
    if not path and (json_types(whole.texts) != JsonType.LIST).all():
        return _objects(cursor, whole)
    envelopes = _respelt(cursor, whole)
    payloads = documents.pick(envelopes, path)
    types = json_types(payloads)
    missing = f"this document has nothing at {format_path(path)!r}. Check 'data_field'."
    _refuse(cursor, whole, types == JsonType.ABSENT, missing)
    lists = arrays.update(payloads, types != JsonType.LIST, lambda single: arrays.concat("[", single, "]"))
    kept = np.flatnonzero(types != JsonType.NULL if path else types)
    members = documents.split(lists.take(kept), JsonType.LIST)
    parents = kept.take(members.parents)
    return _objects(cursor, RowBatch(members.values, lambda: whole.lines().take(parents), envelopes, parents))


def _respelt(cursor: Cursor, whole: RowBatch) -> pa.Array:
    """Paths find only keys that are spelt canonically, and each once. Their order is that of the columns."""
    respell = partial(canonical.canonicalise, sort_keys=False)
    return apply_locating_errors(respell, whole.texts, lambda row: cursor.location(int(whole.lines()[row])))


def _streamed(cursor: Cursor, start: int, path: Path) -> Iterator[RowBatch | Envelope]:
    first_line, before = cursor.line, cursor.take(start + 1)[:-1]
    for chunk in count():
        size, closed = syntax.next_items(cursor)
        if not cursor.text[:size].strip(syntax.BLANK) and (chunk or not closed):
            raise cursor.error(f"this is not valid JSON (a comma with no item). {syntax.MEND}", size)
        yield _objects(cursor, _take(cursor, size, listed=True))
        if closed:
            break
        cursor.take(1)
    if not cursor.text.startswith(b"]"):
        raise cursor.error(f"this is not valid JSON (a brace closes a list). {syntax.MEND}")
    cursor.take(1)
    if path:
        yield _envelope(cursor, before, first_line, path)


def _envelope(cursor: Cursor, before: bytes, first_line: int, path: Path) -> Envelope:
    """Take the rest of a document whose rows are read, and check it with a stand-in for those."""
    head, rows_end = before + _ROWS, cursor.line
    while (size := syntax.document_end(head, cursor.text)) is None:
        syntax.read_on(cursor)
    head_lines = int(lines_at(head, np.array([len(head)]))[0])
    text = head + cursor.take(size)
    hollow = Cursor(
        iter([text]), lambda n: cursor.location(first_line + n if n < head_lines else rows_end + n - head_lines)
    )
    whole = _take(hollow, len(text), listed=False)
    envelope = _respelt(hollow, whole)
    repeated = ~arrays.to_flags(pc.equal(documents.pick(envelope, path), _ROWS.decode()))
    _refuse(hollow, whole, repeated, f"this document has {format_path(path)!r} twice. {syntax.MEND}")
    return Envelope(envelope)


def apply_locating_errors(change: Callable[[pa.Array], T], texts: pa.Array, place: Callable[[int], str]) -> T:
    """Apply a change that may find a value past a limit. If it does, halve the rows until that value is found."""
    try:
        return change(texts)
    except DataError as error:
        if len(texts) == 1:
            raise DataError(f"{place(0)}: {error}.") from None
    half = len(texts) // 2
    apply_locating_errors(change, texts[:half], place)
    return apply_locating_errors(change, texts[half:], lambda row: place(half + row))
