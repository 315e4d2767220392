"""A title above the header. Its lines are dropped, so it is taken for one only where the file has no other reading."""

import re
from collections.abc import Sequence
from dataclasses import replace

from airflow_provider_megadiff.formats.csv.dialect import Dialect
from airflow_provider_megadiff.fs.text_blocks import Cursor

_TOP_BYTES, _TOP_RECORDS, _TITLE_RECORDS = 2**16, 30, 10
_FIGURE = re.compile(rb'[ "]*[-+]?[0-9]')
_NUMBER = re.compile(rb'[-+0-9., "]+')


def title_length(dialect: Dialect, cursor: Cursor, default: str) -> int:
    """How many records at the cursor come before the header. `default` is the separator of a file of one column."""
    first = dialect.record.match(cursor.text)
    if not first or any(dialect.cells(first[1])[1:]):
        return 0
    records = _top(dialect, cursor)
    length = next((index for index, record in enumerate(records) if any(dialect.cells(record)[1:])), 0)
    title = [dialect.cells(record)[0].strip() for record in records[:length]]
    if not 0 < length <= _TITLE_RECORDS or any(map(_NUMBER.fullmatch, title)):
        return 0
    for mark in dict.fromkeys(dialect.separators_in(records[length]).decode()):
        header, *rows = map(replace(dialect, separators=mark).cells, filter(bytes.strip, records[length:]))
        if _is_header(header, rows, set_off=not title[-1]):
            padded = any(map(dialect.separators_in, records[:length]))
            if padded or mark in (default, dialect.separators) or not any(title[1:]):
                return length
            raise cursor.error(
                f"the first lines have one column, but the rest hold {mark!r}. If they are a title, set 'skip_rows'. "
                "If the file has one column, set 'separator' to a character that it lacks."
            )
    return 0


def _top(dialect: Dialect, cursor: Cursor) -> list[bytes]:
    """The next few records, as far as they are well formed. They are not taken."""
    while len(cursor.text) < _TOP_BYTES and not cursor.ended:
        cursor.grow("")
    records: list[bytes] = []
    end = 0
    while len(records) < _TOP_RECORDS and (record := dialect.record.match(cursor.text, end, _TOP_BYTES)):
        if (end := record.end()) < _TOP_BYTES:
            records.append(record[1])
    return records


def _is_header(header: Sequence[bytes], rows: Sequence[Sequence[bytes]], *, set_off: bool) -> bool:
    """Whether these are names, and no row of data: an empty row sets them off, or one stands above figures."""
    names = [cell for cell in header if cell.strip()]
    if len(set(names)) < max(2, len(names)) or any(map(_FIGURE.match, names)):
        return False
    if not rows or any(len(row) != len(header) for row in rows):
        return False
    columns = ([cell for cell in column if cell.strip()] for column in zip(header, *rows, strict=True) if column[0])
    return set_off or any(cells[1:] and all(map(_FIGURE.match, cells[1:])) for cells in columns)
