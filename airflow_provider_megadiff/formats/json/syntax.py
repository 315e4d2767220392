"""Checking JSON text, and finding the values in it, without changing a byte of them."""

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
MEND = "Mend the file, or export it again."

_DOCUMENTS = msgspec.json.Decoder(msgspec.Raw).decode_lines
_ITEMS = msgspec.json.Decoder(list[msgspec.Raw]).decode
_LENIENT = json.JSONDecoder(parse_float=len, parse_int=len)
_SPACE = re.compile(r"[ \t\r\n]*")
_FIRST_ITEM = re.compile(rb"[ \t\r\n,]*")


def values(cursor: Cursor, size: int, *, listed: bool) -> pa.Array:
    """The values in the next `size` bytes. Commas part them if they are `listed`, and else only white space."""
    text = cursor.text[:size]
    found: list[msgspec.Raw] | list[bytes]
    try:
        found = _ITEMS(b"[" + text + b"]") if listed else _DOCUMENTS(text)
    except (msgspec.DecodeError, RecursionError):
        cursor.check_encoding(text)
        found = list(_slow_values(cursor, text.decode(), listed))
    lengths = np.fromiter(map(len, found), np.int32, len(found))
    return arrays.from_bytes(np.frombuffer(b"".join(found), np.uint8), arrays.offsets_of(lengths))


def _slow_values(cursor: Cursor, text: str, listed: bool) -> Iterator[bytes]:
    """msgspec is quick, but refuses NaN and lone surrogates, and does not say in which line a fault lies."""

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
        cure = f"The file may be cut off. {MEND}" if at_end and cursor.ended else MEND
        offset = len(text[: min(error.pos, len(text.rstrip()))].encode())
        raise cursor.error(f"this is not valid JSON ({cause}). {cure}", offset) from None
    except RecursionError:
        raise cursor.error(f"{reference.too_deep()}.", len(text[:start].encode())) from None


def offsets_in(text: bytes, found: pa.Array) -> Indices:
    """Where each of the values that `values` found starts."""
    offsets, end = [], 0
    for size in np.diff(arrays.text_bytes(found)[1]).tolist():
        gap = _FIRST_ITEM.match(text, end)
        offsets.append(gap.end() if gap else end)
        end = offsets[-1] + size
    return np.array(offsets, np.int64)


def _punctuation(cursor: Cursor) -> tuple[Indices, Bytes, Indices]:
    places, marks, depths = punctuation(np.frombuffer(cursor.text, np.uint8))
    if len(deep := places[depths > MAX_DEPTH + 1]):  # a list of rows is one level more
        raise cursor.error(f"{reference.too_deep()}, or brackets are left unclosed.", int(deep[0]))
    return places, marks, depths


def whole_documents(cursor: Cursor) -> tuple[int, bool]:
    """How many bytes at the cursor are whole maps or lists, and whether they may be more than one."""
    # No string holds a line break, and inside a value a comma would part these braces.
    if (found := cursor.text.rfind(b"}\n{")) >= 0 or (found := cursor.text.rfind(b"}\r\n{")) >= 0:
        return found + 1, True
    places, _, depths = _punctuation(cursor)
    ends = places[depths <= 0]
    return int(ends[-1]) + 1 if len(ends) else 0, len(ends) > 1


def list_at(text: bytes, path: Path) -> int | None:
    """The offset of the list at a path in the first document, if the text, which may stop anywhere, shows one."""
    start = len(text) - len(text.lstrip(BLANK))
    for step in path:
        if text[start : start + 1] != (b"{" if isinstance(step, str) else b"["):
            return None
        found = (offset for name, offset in _members(text, start) if name == step)
        if (member := next(found, None)) is None:
            return None
        start = len(text) - len(text[member:].lstrip(BLANK))
    return start if text[start : start + 1] == b"[" else None


def _members(text: bytes, start: int) -> Iterator[tuple[object, int]]:
    """The key or position of each member of the container that opens at `start`, and the offset of its value."""
    places, marks, depths = punctuation(np.frombuffer(text, np.uint8)[start:])
    inside = np.logical_and.accumulate(depths > 0)
    own = inside & (depths == 1) & ((marks == COMMA) | (marks == COLON) | (places == 0))
    offsets = (places[own] + start + 1).tolist()
    if text[start : start + 1] == b"[":
        yield from enumerate(offsets)
        return
    for key, value in zip(offsets[::2], offsets[1::2], strict=False):
        try:
            yield json.loads(text[key : value - 1]), value
        except (ValueError, RecursionError):  # the document's own check will say where
            return


def document_end(head: bytes, text: bytes) -> int | None:
    """How many bytes of `text` finish the document that `head` starts."""
    places, _, depths = punctuation(np.frombuffer(head + text, np.uint8))
    ends = places[(depths <= 0) & (places >= len(head))]
    return int(ends[0]) + 1 - len(head) if len(ends) else None


def next_items(cursor: Cursor) -> tuple[int, bool]:
    """Inside a list: the offset of its closing bracket and True, or else of its last comma at hand and False."""
    cursor.fill()
    while True:
        places, marks, depths = _punctuation(cursor)
        if len(closers := places[depths < 0]):
            return int(closers[0]), True
        if len(commas := places[(depths == 0) & (marks == COMMA)]):
            return int(commas[-1]), False
        if cursor.ended:
            values(cursor, len(cursor.text), listed=True)  # which names the line, if an item is at fault
        read_on(cursor)


def read_on(cursor: Cursor) -> None:
    """Read more of a value that is still open."""
    if cursor.ended:
        raise cursor.error(f"the JSON is never closed. The file may be cut off. {MEND}", len(cursor.text))
    cursor.grow("A bracket or quote may be unclosed.")
