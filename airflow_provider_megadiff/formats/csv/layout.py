"""The top of a CSV file: the rows to skip, the separator, and which cell holds which column."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice

from airflow_provider_megadiff.errors import DataError, JobError
from airflow_provider_megadiff.formats.csv.dialect import Dialect
from airflow_provider_megadiff.formats.csv.title import title_length
from airflow_provider_megadiff.fs.text_blocks import Cursor
from airflow_provider_megadiff.spec.files import CsvSource
from airflow_provider_megadiff.spec.limits import MAX_COLUMNS
from airflow_provider_megadiff.values.schema import find_name
from airflow_provider_megadiff.values.tables import check_names

STAND_IN = "\x1f"
"""For a separator outside ASCII, which Arrow cannot take."""
TOO_WIDE = f"this row has more cells than the limit of {MAX_COLUMNS:,} columns."

_INDEX_NAME = "col0"
"""For a first column that has values but no name, as pandas and R write their index."""
_ROWS_TO_FIND_INDEX = 100

_USUAL_SEPARATORS = ",;\t|"
_SEPARATOR_BY_EXTENSION = {".tsv": "\t", ".tab": "\t", ".psv": "|"}
_EXCEL_HINT = re.compile(rb'"?sep=([,;\t|])"?[\r\n]', re.IGNORECASE)
_LINE = re.compile(rb"([^\r\n]*)(?:\r\n|\n|\r|\Z)")
_DATA = re.compile(r"\A(?!0\n1(?:\n|\Z))[-+]?[0-9][-0-9.,/: ]*(?:\n|\Z)|\w@[-\w]+\.\w")
"""In cells, one to a line: a number or date in the first, or an e-mail address in any.

Years may head later columns, and pandas names its own 0, 1, 2.
"""
_dialect = cache(Dialect)  # each compiles its patterns once, however many files there are


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    width: int
    """The number of cells in a row."""
    positions: dict[str, int | None]
    """The cell of each column."""
    unnamed: tuple[int, ...] = ()
    """Cells with no name in the header. Spreadsheets write them, and they must stay empty."""
    below_title: int | None = None
    """The header's line, if the job does not say that anything lies above it."""


def read_layout(source: CsvSource, cursor: Cursor, extension: str, optional: Collection[str] = ()) -> Layout | None:
    """Take all that comes before the first row of data. None for a file with no header or row.

    The header may lack those of the source's `columns` that are `optional`.
    """
    cursor.skip_byte_order_mark()
    separator = source.separator if (source.separator or "").isascii() else STAND_IN
    if hint := _EXCEL_HINT.match(cursor.text):
        separator = separator or hint[1].decode()
        _skip(_dialect(separator, None, None), cursor, not source.skip_rows)
    default = _SEPARATOR_BY_EXTENSION.get(extension, ",")
    marks = (source.quote, source.escape, bool(source.skip_spaces))
    dialect = _dialect(separator or (_USUAL_SEPARATORS if source.header else default), *marks)
    _skip(dialect, cursor, source.skip_rows or 0)
    while source.header and cursor.fill() and not _line(cursor)[1].strip(b" " + dialect.separators.encode()):
        _skip(dialect, cursor, 1)
    if not cursor.fill():
        return None
    if b"\0" in _line(cursor)[1] and source.header:
        raise cursor.error("the header holds zero bytes. If this is UTF-16 text, set 'encoding: utf-16'.")
    by_name = source.header and source.positions is None
    may_have_title = by_name and source.skip_rows is None and not source.drop_extra_cells
    _skip(dialect, cursor, title := title_length(dialect, cursor, default) if may_have_title else 0)
    if len(dialect.separators) > 1:
        dialect = _dialect(_separator(dialect, cursor, default), *marks)
    first = b"".join(_first_records(dialect, cursor, 1))
    spaced = _dialect(dialect.separators, source.quote, source.escape, spaced=True)
    may_be_spaced = source.header and source.skip_spaces is None and dialect.separators != " "
    spaced_header = may_be_spaced and all(spaced.spaces_in(first)[1:] or [0])
    if len(cells := (spaced if spaced_header else dialect).cells(first)) > MAX_COLUMNS:
        raise cursor.error(TOO_WIDE)
    if not source.header:
        return _by_position(source, dialect, len(cells), cursor.location(cursor.line))
    line = cursor.line
    _skip(dialect, cursor, 1 + source.skip_after_header)
    if spaced_header and any(spaced.spaces_in(b"".join(_first_records(spaced, cursor, 1)))[1:]):
        dialect = spaced
    if not by_name:
        return _by_position(source, dialect, len(cells), cursor.location(line))
    names = [_name(source, cell) for cell in cells]
    has_index = not names[0] and _has_index(source, dialect, cursor, names)
    layout = _by_name(source, dialect, names, cursor.location(line), optional, has_index=has_index)
    return replace(layout, below_title=line if title else None)


def _line(cursor: Cursor) -> re.Match[bytes]:
    while not cursor.whole_lines() and not cursor.ended:
        cursor.grow("Check that this is a CSV file.")
    line = _LINE.match(cursor.text)
    assert line
    return line


def _skip(dialect: Dialect, cursor: Cursor, rows: int) -> None:
    """A title may use quotes freely, so a row that is no record is taken as one line."""
    for _ in range(rows):
        if not cursor.fill():
            return
        line = _line(cursor)
        if dialect.quote and dialect.quote.encode() in line[1]:
            with suppress(DataError):
                dialect.whole_records(cursor)
        cursor.take((dialect.record.match(cursor.text) or line).end())


def _first_records(dialect: Dialect, cursor: Cursor, count: int) -> list[bytes]:
    """Up to so many of the next records that are not blank. They are not taken."""
    size = dialect.whole_records(cursor)
    cursor.check_encoding(cursor.text[:size])
    records = (match[1] for match in dialect.record.finditer(cursor.text, 0, size))
    return list(islice(filter(None, records), count))


def _separator(dialect: Dialect, cursor: Cursor, default: str) -> str:
    """The one that the header holds. Of several, the only one that the next rows hold as often."""
    header, *rows = (Counter(dialect.separators_in(record).decode()) for record in _first_records(dialect, cursor, 5))
    if not header:
        if rows and (others := [mark for mark in rows[0] if all(row[mark] == rows[0][mark] for row in rows)]):
            raise cursor.error(
                f"the header has one column, but the rows hold {others[0]!r}. If this line is a title, set "
                "'skip_rows'. If the file has one column, set 'separator' to a character that it lacks."
            )
        return default
    fitting = [mark for mark in header if len(header) == 1 or all(row[mark] == header[mark] for row in rows)]
    if len(fitting) != 1:
        marks = " and ".join(map(repr, header))
        raise cursor.error(f"the header holds {marks}. Set 'separator', or 'skip_rows' if this is a title.")
    return fitting[0]


def _name(source: CsvSource, cell: bytes) -> str:
    name = cell.decode().replace(STAND_IN, source.separator or STAND_IN)
    if source.quote and name.startswith(source.quote):
        marks = re.escape(source.quote + (source.escape or ""))
        return re.sub(f"[{marks}]([{marks}])", r"\1", name[1:-1])
    return name if source.skip_spaces is False else name.strip()


def _has_index(source: CsvSource, dialect: Dialect, cursor: Cursor, names: Sequence[str]) -> bool:
    """Tell whether an unnamed first column holds row labels. A spreadsheet's empty margin does not."""
    if not cursor.fill():
        return any(names)
    labels = [_name(source, dialect.cells(row)[0]) for row in _first_records(dialect, cursor, _ROWS_TO_FIND_INDEX)]
    if sum(map(bool, names)) > 1:
        return any(labels)
    # A single name may be a title in the second cell, with the real header below it.
    return bool(labels) and labels[0][:1].isdigit()


def _by_name(
    source: CsvSource, dialect: Dialect, names: Sequence[str], place: str, optional: Collection[str], *, has_index: bool
) -> Layout:
    header = [_INDEX_NAME, *names[1:]] if has_index else names
    if source.columns is None:
        given = names[1:] if has_index else names
        if "header" not in source.model_fields_set and names != ["", "0"] and _DATA.search("\n".join(given)):
            # The row would be lost, and its values would be shown wherever names are.
            raise DataError(f"{place}: this looks like a row of data. Set 'header: false', or true for a header.")
        check_names([name for name in header if name], place)
        named: dict[str, int | None] = {name: position for position, name in enumerate(header) if name}
        return Layout(dialect, len(header), named, tuple(index for index, name in enumerate(header) if not name))
    positions: dict[str, int | None] = {}
    for name in source.columns:
        if (found := find_name(name, header)) is None:
            if name in optional and not set(optional) >= set(source.columns):  # rows need one column of their own
                continue
            # The header's cells are not listed: in a file that has no header, they are data.
            raise JobError(f"{place}: the header has no column {name!r}. Check 'columns', 'header' and 'skip_rows'.")
        check_names([other for other in header if other == found], place)
        positions[name] = header.index(found)
    return Layout(dialect, len(header), positions)


def _by_position(source: CsvSource, dialect: Dialect, cells: int, place: str) -> Layout:
    names = source.columns or [f"col{position}" for position in range(cells)]
    if source.positions is None:
        return Layout(dialect, len(names), {name: position for position, name in enumerate(names)})
    needed = max((position + 1 for position in source.positions if position is not None), default=0)
    if needed > (MAX_COLUMNS if source.pad_short_rows else cells):
        raise DataError(f"{place}: 'positions' needs {needed} cells, but the row has {cells}. Positions start at 0.")
    return Layout(dialect, max(cells, needed), dict(zip(names, source.positions, strict=True)))
