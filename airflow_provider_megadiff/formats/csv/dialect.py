"""The grammar of a CSV file. Arrow's reader lets an unclosed quote swallow rows, so all text is held to this first."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.fs.text_blocks import Cursor
from airflow_provider_megadiff.spec.limits import MAX_COLUMNS

_LINE_END = r"(?:\r\n|\n|\r)"
_WORTH_RE2 = 2**14
_CHECK_QUOTES = "Close the quote, double any quote inside it, or set 'quote' or 'escape'."


def _literal(characters: str) -> str:
    return "".join(f"\\x{ord(character):02x}" for character in characters)


@dataclass(frozen=True)
class Dialect:
    """A quote opens a cell only at its start. Anywhere else in an unquoted cell it is data."""

    separators: str
    """ASCII. More than one while the file's own is not yet known."""
    quote: str | None
    escape: str | None
    spaced: bool = False
    """Whether spaces before a cell are no part of it."""

    def _quoted(self, many: str) -> str:
        """`many` is the repetition: possessive for Python, which would else keep a stack, and plain for RE2."""
        quote, escape = _literal(self.quote or ""), _literal(self.escape or "")
        other, escaped = f"[^{quote}{escape}]{many}", rf"|{escape}[\x00-\xff]" if escape else ""
        return f"{quote}{other}(?:(?:{quote}{quote}{escaped}){other}){many}{quote}"

    def _cell(self, many: str, group: str = "(?:") -> str:
        ends, space = rf"{_literal(self.separators)}\r\n", " " * self.spaced
        unquoted = f"[^{ends}{space}{_literal(self.quote or '')}][^{ends}]{many}"
        return f"{space and space + many}{group}{unquoted}|{self._quoted(many) + '|' if self.quote else ''})"

    def _record(self, many: str) -> str:
        return f"{self._cell(many)}(?:[{_literal(self.separators)}]{self._cell(many)}){many}"

    @cached_property
    def record(self) -> re.Pattern[bytes]:
        """One record, as group 1, and its line end."""
        return re.compile(rf"(?!\Z)({self._record('*+')})(?:{_LINE_END}|\Z)".encode())

    @cached_property
    def _cells(self) -> re.Pattern[bytes]:
        return re.compile(f"{self._cell('*+', '(')}[{_literal(self.separators)}]".encode())

    def cells(self, record: bytes) -> list[bytes]:
        """The cells of a well-formed record, with their quotes. It stops one past the limit on columns."""
        if len(record) <= MAX_COLUMNS:
            return self._cells.findall(record + self.separators[0].encode())
        return [cell[1] for cell in self._matches(record)]

    def separators_in(self, record: bytes) -> bytes:
        """Those of a well-formed record that lie outside quotes."""
        return b"".join(record[cell.end() - 1 : cell.end()] for cell in self._matches(record))

    def spaces_in(self, record: bytes) -> list[int]:
        """How many spaces are dropped before each cell of a well-formed record."""
        return [cell.start(1) - cell.start() for cell in self._matches(record)]

    def _matches(self, record: bytes) -> Iterator[re.Match[bytes]]:
        return islice(self._cells.finditer(record + self.separators[0].encode()), MAX_COLUMNS + 1)

    def chunks(self, cursor: Cursor) -> Iterator[tuple[int, bytes]]:
        """The rest of the text, in runs of whole, well-formed records, each with its first line."""
        while cursor.fill():
            size = self.whole_records(cursor)
            yield cursor.line, cursor.take(size)

    def whole_records(self, cursor: Cursor) -> int:
        """How many bytes at the cursor are whole records. It reads on until there is one, or the text ends."""
        while True:
            text = cursor.text[: cursor.whole_lines()]
            size = self._well_formed_start(text)
            if size or not cursor.text:
                return size
            if text:
                self._explain(cursor, text)
            cursor.grow(f"A quote may be unclosed. {_CHECK_QUOTES}")

    def _well_formed_start(self, text: bytes) -> int:
        """How many bytes at the start are well-formed records."""
        if self.quote is None or self.quote.encode() not in text:
            return len(text)
        if len(text) > _WORTH_RE2:  # RE2 is faster and frees the interpreter, but says only yes or no
            pattern = rf"\A(?:{self._record('*')}{_LINE_END})*{self._record('*')}\z"
            if pc.match_substring_regex(pa.scalar(text), pattern).as_py():
                return len(text)
        return _end_of(self._records, text)

    @cached_property
    def _records(self) -> str:
        return rf"(?:{self._record('*+')}(?:{_LINE_END}|\Z))*+"

    def _explain(self, cursor: Cursor, text: bytes) -> None:
        """Raise for the first record, which is not whole, unless further text may close its quote."""
        start = _end_of(f"(?:{self._cell('*+')}[{_literal(self.separators)}])*+", text)
        if _end_of(self._quoted("*+"), text[start:]):
            raise cursor.error(f"a quoted cell is unclosed, or has text after its quote. {_CHECK_QUOTES}", start)
        if cursor.ended:
            raise cursor.error(f"a quote is never closed. The file may be cut off. {_CHECK_QUOTES}", start)


def _end_of(pattern: str, text: bytes) -> int:
    match = re.match(pattern.encode(), text)
    return match.end() if match else 0
