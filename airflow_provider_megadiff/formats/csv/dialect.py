"""Define the grammar of a CSV file. All text is checked against it, since Arrow lets an unclosed quote swallow rows."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.fs.text_blocks import Cursor
from airflow_provider_megadiff.spec.limits import MAX_COLUMNS

SEPARATOR_PLACEHOLDER = "\x1f"
"""Replaces a separator outside ASCII, which Arrow cannot take."""

_LINE_END = r"(?:\r\n|\n|\r)"
_WORTH_RE2 = 2**14
_CHECK_QUOTES = "Close the quote, double any quote inside it, or set 'quote' or 'escape'."


def _literal(characters: str) -> str:
    return "".join(f"\\x{ord(character):02x}" for character in characters)


@dataclass(frozen=True)
class Dialect:
    """The separator, quote and escape of a file. A quote is special only at the start of a cell."""

    separators: str
    """ASCII characters. There are several only while the file's separator is still unknown."""
    quote: str | None
    escape: str | None
    spaced: bool = False
    """Whether spaces before a cell are dropped."""

    def _quoted_pattern(self, many: str) -> str:
        """Build the pattern of a quoted cell.

        `many` is the repetition operator: possessive for Python, which would otherwise keep a stack, and plain for RE2.
        """
        quote, escape = _literal(self.quote or ""), _literal(self.escape or "")
        other, escaped = f"[^{quote}{escape}]{many}", rf"|{escape}[\x00-\xff]" if escape else ""
        return f"{quote}{other}(?:(?:{quote}{quote}{escaped}){other}){many}{quote}"

    def _cell_pattern(self, many: str, group: str = "(?:") -> str:
        ends = rf"{_literal(self.separators)}\r\n"
        space, leading_spaces = (" ", f" {many}") if self.spaced else ("", "")
        quoted = f"{self._quoted_pattern(many)}|" if self.quote else ""
        unquoted = f"[^{ends}{space}{_literal(self.quote or '')}][^{ends}]{many}"
        return f"{leading_spaces}{group}{unquoted}|{quoted})"

    def _record_pattern(self, many: str) -> str:
        return f"{self._cell_pattern(many)}(?:[{_literal(self.separators)}]{self._cell_pattern(many)}){many}"

    @cached_property
    def record(self) -> re.Pattern[bytes]:
        """The pattern of one record, as group 1, and its line end."""
        return re.compile(rf"(?!\Z)({self._record_pattern('*+')})(?:{_LINE_END}|\Z)".encode())

    @cached_property
    def _cells(self) -> re.Pattern[bytes]:
        return re.compile(f"{self._cell_pattern('*+', '(')}[{_literal(self.separators)}]".encode())

    def split_cells(self, record: bytes) -> list[bytes]:
        """Split a well-formed record into cells, with their quotes. Stop one cell past the limit on columns."""
        if len(record) <= MAX_COLUMNS:
            return self._cells.findall(record + self.separators[0].encode())
        return [cell[1] for cell in self._matches(record)]

    def find_separators(self, record: bytes) -> bytes:
        """Return the separators of a well-formed record that lie outside quotes."""
        return b"".join(record[cell.end() - 1 : cell.end()] for cell in self._matches(record))

    def count_spaces(self, record: bytes) -> list[int]:
        """Count the spaces that are dropped before each cell of a well-formed record."""
        return [cell.start(1) - cell.start() for cell in self._matches(record)]

    def _matches(self, record: bytes) -> Iterator[re.Match[bytes]]:
        return islice(self._cells.finditer(record + self.separators[0].encode()), MAX_COLUMNS + 1)

    def read_chunks(self, cursor: Cursor) -> Iterator[tuple[int, bytes]]:
        """Consume the rest of the text in chunks of complete, well-formed records. Yield each with its first line."""
        while cursor.fill():
            size = self.measure_records(cursor)
            yield cursor.line, cursor.take(size)

    def measure_records(self, cursor: Cursor) -> int:
        """Return how many bytes at the cursor are complete records. Read more until there is one, or the text ends."""
        while True:
            text = cursor.text[: cursor.whole_lines()]
            size = self._measure_well_formed(text)
            if size or not cursor.text:
                return size
            if text:
                self._raise_if_malformed(cursor, text)
            cursor.grow(f"A quote may be unclosed. {_CHECK_QUOTES}")

    def _measure_well_formed(self, text: bytes) -> int:
        """Return how many bytes at the start are well-formed records."""
        if self.quote is None or self.quote.encode() not in text:
            return len(text)
        if len(text) > _WORTH_RE2:  # RE2 is faster and releases the GIL, but only says whether it matches
            pattern = rf"\A(?:{self._record_pattern('*')}{_LINE_END})*{self._record_pattern('*')}\z"
            if pc.match_substring_regex(pa.scalar(text), pattern).as_py():
                return len(text)
        return _match_length(self._records_pattern, text)

    @cached_property
    def _records_pattern(self) -> str:
        return rf"(?:{self._record_pattern('*+')}(?:{_LINE_END}|\Z))*+"

    def _raise_if_malformed(self, cursor: Cursor, text: bytes) -> None:
        """Raise the error for a malformed first record, unless more text may still close its quote."""
        start = _match_length(f"(?:{self._cell_pattern('*+')}[{_literal(self.separators)}])*+", text)
        if _match_length(self._quoted_pattern("*+"), text[start:]):
            raise cursor.error(f"a quoted cell is unclosed, or has text after its quote. {_CHECK_QUOTES}", start)
        if cursor.ended:
            raise cursor.error(f"a quote is never closed. The file may be cut off. {_CHECK_QUOTES}", start)


def _match_length(pattern: str, text: bytes) -> int:
    match = re.match(pattern.encode(), text)
    return match.end() if match else 0
