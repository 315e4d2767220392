"""Recognise the title rows and empty rows of a table that a person laid out, in a CSV file or a spreadsheet.

Both rules drop rows, so they apply only where the table cannot be read in any other way.
"""

import re
from collections.abc import Iterable, Sequence
from string import whitespace

import pyarrow as pa
import pyarrow.compute as pc

Row = Sequence[str]
"""The text of each cell, with "" for an empty one. A number or date may still be in double quotes."""

TITLE_SAMPLE_ROWS = 30
"""How many rows from the top of a table `count_title_rows` should be given."""

INDEX_NAME = "col0"
"""The name for a first column that has values but no name, which is how pandas and R write their index."""

_MAX_TITLE_ROWS = 10
_IDENTIFIER_SAMPLE_ROWS = 1000
_STARTS_WITH_DIGIT = re.compile(r'[ "]*[-+]?[0-9]')
_NUMBER = re.compile(r'[-+0-9., "]+')
_LOOKS_LIKE_DATA = re.compile(r"\A(?!0\n1(?:\n|\Z))[-+]?[0-9][-0-9.,/: ]*(?:\n|\Z)|\w@[-\w]+\.\w")
"""Given one cell on each line, finds a number or date in the first cell, or an e-mail address in any.

Later columns may be named after years, and pandas names its columns 0, 1, 2.
"""


def is_data_row(cells: Row) -> bool:
    """Tell whether a row that should be the header looks like a row of data."""
    return _LOOKS_LIKE_DATA.search("\n".join(cells)) is not None


def count_title_rows(rows: Sequence[Row]) -> int:
    """Count the rows above the header, or return 0 if the table has no title.

    A title is up to ten rows that fill only their first cell, with text. The row below it must be a header beyond
    doubt: its cells are distinct names, and either an empty row lies above it or a column of numbers or dates below.
    """
    count = count_single_cell_rows(rows)
    title = [row[0].strip(whitespace) for row in rows[:count]]
    if not 0 < count <= _MAX_TITLE_ROWS or any(map(_NUMBER.fullmatch, title)):
        return 0
    header, *data = rows[count:]
    if not _are_names(header) or not data or any(len(row) != len(header) for row in data):
        return 0
    ends_with_empty_row = not title[-1]
    return count if ends_with_empty_row or _has_numeric_column(header, data) else 0


def count_single_cell_rows(rows: Iterable[Row]) -> int:
    """Count the rows before the first that fills any cell but its first. Return 0 if there is no such row."""
    return next((index for index, row in enumerate(rows) if any(row[1:])), 0)


def has_identifier(batches: Iterable[pa.RecordBatch]) -> bool:
    """Tell whether some column is filled, with no repeated value, in the first 1,000 rows.

    If so, a row of empty cells is spacing, and can be skipped. Otherwise it may be a real row of nulls.

    Args:
        batches: The table's rows, without its empty rows. Only as many are read as the sample needs.
    """
    sample: list[pa.RecordBatch] = []
    for batch in batches:
        sample.append(batch)
        if sum(map(len, sample)) >= _IDENTIFIER_SAMPLE_ROWS:
            break
    if not sample:
        return False
    rows = pa.concat_batches(sample)[:_IDENTIFIER_SAMPLE_ROWS]
    return len(rows) > 0 and any(pc.count_distinct(column).as_py() == len(rows) for column in rows.columns)


def _drop_blanks(cells: Iterable[str]) -> list[str]:
    return [cell for cell in cells if cell.strip(whitespace)]


def _are_names(row: Row) -> bool:
    names = _drop_blanks(row)
    return len(names) >= 2 and len(set(names)) == len(names) and not any(map(_STARTS_WITH_DIGIT.match, names))


def _has_numeric_column(header: Row, data: Sequence[Row]) -> bool:
    columns = (_drop_blanks(cells) for name, *cells in zip(header, *data, strict=True) if name)
    return any(cells and all(map(_STARTS_WITH_DIGIT.match, cells)) for cells in columns)
