"""Check JSON text and find the values in it, without changing any of their bytes."""

import json
import re
from collections.abc import Iterator

import msgspec
import numpy as np
import pyarrow as pa

from airflow_provider_megadiff.fs.text_blocks import Cursor
from airflow_provider_megadiff.spec.limits import MAX_DEPTH
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Bytes, Indices
from airflow_provider_megadiff.values.json import reference
from airflow_provider_megadiff.values.json.documents import COLON, COMMA, punctuation
from airflow_provider_megadiff.values.paths import Path

BLANK = b" \t\r\n"
FIX_FILE = "Fix the file, or export it again."

_DOCUMENTS = msgspec.json.Decoder(msgspec.Raw).decode_lines
_ITEMS = msgspec.json.Decoder(list[msgspec.Raw]).decode
_LENIENT = json.JSONDecoder(parse_float=len, parse_int=len)
_SPACE = re.compile(r"[ \t\r\n]*")
_FIRST_ITEM = re.compile(rb"[ \t\r\n,]*")


def split_values(cursor: Cursor, size: int, *, listed: bool) -> pa.Array:
    """Check the next `size` bytes and split them into values.

    Commas separate them if `listed`, and otherwise only white space.
    """
    text = cursor.text[:size]
    found: list[msgspec.Raw] | list[bytes]
    try:
        found = _ITEMS(b"[" + text + b"]") if listed else _DOCUMENTS(text)
    except (msgspec.DecodeError, RecursionError):
        cursor.check_encoding(text)
        found = list(_split_values_slowly(cursor, text.decode(), listed))
    lengths = np.fromiter(map(len, found), np.int32, len(found))
    return arrays.from_bytes(np.frombuffer(b"".join(found), np.uint8), arrays.offsets_of(lengths))


def _split_values_slowly(cursor: Cursor, text: str, listed: bool) -> Iterator[bytes]:
    """Split values with the standard library.

    msgspec is faster, but rejects NaN and lone surrogates, and gives no position for an error.
    """

    def after_space(position: int) -> int:
        space = _SPACE.match(text, position)
        return space.end() if space else position

    start = after_space(0)
    try:
        while start < len(text):
            end = _LENIENT.raw_decode(text, start)[1]
            yield text[start:end].encode()
            start = after_space(end)
            if listed and start < len(text):
                if text[start] != "," or after_space(start + 1) == len(text):
                    raise json.JSONDecodeError("Expecting one comma between items", text, start)
                start = after_space(start + 1)
    except json.JSONDecodeError as error:
        cause = re.sub(r"( starting)? at$", "", error.msg).lower()  # the parser's own messages quote nothing
        at_end = error.pos >= len(text.rstrip()) or cause == "unterminated string"
        cure = f"The file may be cut off. {FIX_FILE}" if at_end and cursor.ended else FIX_FILE
        offset = len(text[: min(error.pos, len(text.rstrip()))].encode())
        raise cursor.error(f"this is not valid JSON ({cause}). {cure}", offset) from None
    except RecursionError:
        raise cursor.error(f"{reference.depth_error()}.", len(text[:start].encode())) from None


def find_offsets(text: bytes, found: pa.Array) -> Indices:
    """Return the offset in `text` of each value that `split_values` found."""
    offsets, end = [], 0
    for size in np.diff(arrays.text_bytes(found)[1]).tolist():
        gap = _FIRST_ITEM.match(text, end)
        offsets.append(gap.end() if gap else end)
        end = offsets[-1] + size
    return np.array(offsets, np.int64)


def _find_punctuation(cursor: Cursor) -> tuple[Indices, Bytes, Indices]:
    positions, marks, depths = punctuation(np.frombuffer(cursor.text, np.uint8))
    deep = positions[depths > MAX_DEPTH + 1]  # the list of rows adds one level
    if len(deep):
        raise cursor.error(f"{reference.depth_error()}, or brackets are left unclosed.", int(deep[0]))
    return positions, marks, depths


def measure_documents(cursor: Cursor) -> tuple[int, bool]:
    """Return how many bytes at the cursor are complete objects or lists, and whether there may be several."""
    # A string cannot hold a line break, and inside a value there would be a comma between these braces.
    for boundary in (b"}\n{", b"}\r\n{"):
        found = cursor.text.rfind(boundary)
        if found >= 0:
            return found + 1, True
    positions, _, depths = _find_punctuation(cursor)
    ends = positions[depths <= 0]
    return int(ends[-1]) + 1 if len(ends) else 0, len(ends) > 1


def find_list(text: bytes, path: Path) -> int | None:
    """Return the offset of the list at a path in the first document, or None. The text may be incomplete."""
    start = len(text) - len(text.lstrip(BLANK))
    for segment in path:
        if text[start : start + 1] != (b"{" if isinstance(segment, str) else b"["):
            return None
        found = (offset for name, offset in _find_members(text, start) if name == segment)
        member = next(found, None)
        if member is None:
            return None
        start = len(text) - len(text[member:].lstrip(BLANK))
    return start if text[start : start + 1] == b"[" else None


def _find_members(text: bytes, start: int) -> Iterator[tuple[object, int]]:
    """Yield the key or index, and the value's offset, of each member of the container that opens at `start`."""
    positions, marks, depths = punctuation(np.frombuffer(text, np.uint8)[start:])
    inside = np.logical_and.accumulate(depths > 0)
    direct = inside & (depths == 1) & ((marks == COMMA) | (marks == COLON) | (positions == 0))
    offsets = (positions[direct] + start + 1).tolist()
    if text[start : start + 1] == b"[":
        yield from enumerate(offsets)
        return
    for key, value in zip(offsets[::2], offsets[1::2], strict=False):
        try:
            yield json.loads(text[key : value - 1]), value
        except (ValueError, RecursionError):  # the full syntax check reports the line later
            return


def find_document_end(head: bytes, text: bytes) -> int | None:
    """Return how many bytes of `text` finish the document that `head` starts, or None if it does not end."""
    positions, _, depths = punctuation(np.frombuffer(head + text, np.uint8))
    ends = positions[(depths <= 0) & (positions >= len(head))]
    return int(ends[0]) + 1 - len(head) if len(ends) else None


def next_items(cursor: Cursor) -> tuple[int, bool]:
    """Find the end of the next items of a list.

    Return the offset of the closing bracket and True, or else that of the last buffered comma and False.
    """
    cursor.fill()
    while True:
        positions, marks, depths = _find_punctuation(cursor)
        closers = positions[depths < 0]
        if len(closers):
            return int(closers[0]), True
        commas = positions[(depths == 0) & (marks == COMMA)]
        if len(commas):
            return int(commas[-1]), False
        if cursor.ended:
            split_values(cursor, len(cursor.text), listed=True)  # raises with the line number if an item is invalid
        read_more(cursor)


def read_more(cursor: Cursor) -> None:
    """Read more of a value that is still open."""
    if cursor.ended:
        raise cursor.error(f"the JSON is never closed. The file may be cut off. {FIX_FILE}", len(cursor.text))
    cursor.grow("A bracket or quote may be unclosed.")
