"""Parse CSV records into columns, strictly by the given options.

Arrow parses *regular* records, which have the right number of cells and are not empty. A chunk with any other record is
first checked and rewritten one record at a time.
"""

import codecs
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.formats.csv.dialect import SEPARATOR_PLACEHOLDER, Dialect
from airflow_provider_megadiff.formats.csv.padding import pad_records
from airflow_provider_megadiff.fs.text_blocks import Cursor, line_ends, lines_at
from airflow_provider_megadiff.spec.files import CsvSource
from airflow_provider_megadiff.spec.limits import MAX_COLUMNS
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Indices

TOO_WIDE = f"this row has more cells than the limit of {MAX_COLUMNS:,} columns."
_TITLE_HINT = "If a title comes before the header, set 'skip_rows'."
_TOO_MANY_CELLS_HINT = "Otherwise check 'separator' and the row's quotes, or set 'drop_extra_cells'."

EmptyRows = Literal["skip", "keep", "refuse"]
"""What to do with a row whose cells are all empty."""


@dataclass(frozen=True)
class CellMap:
    """Which cell of a row holds which column."""

    width: int
    """The number of cells in a row."""
    positions: dict[str, int | None]
    """The cell of each column, or None for a column of nulls."""
    unnamed: tuple[int, ...] = ()
    """Cells with no name in the header. Spreadsheets write them, and they must stay empty."""


@dataclass(frozen=True)
class CsvOptions:
    """How to read one file: the source's settings, and what `sniff` decided where those are silent."""

    source: CsvSource
    dialect: Dialect
    cell_map: CellMap
    title_lines: int
    """The number of lines above the header if a title was detected, and otherwise 0."""
    empty_rows: Callable[[], EmptyRows]
    """A function, since deciding may read the file again and most files have no empty row."""


def read_chunks(options: CsvOptions, cursor: Cursor) -> Iterator["Chunk"]:
    """Consume the rest of the text as chunks of about one block."""
    for first_line, text in options.dialect.read_chunks(cursor):
        yield Chunk(options, text, first_line, cursor.location)


class Chunk:
    """Consecutive, well-formed records, ready to be parsed."""

    def __init__(self, options: CsvOptions, text: bytes, first_line: int, location: Callable[[int], str]) -> None:
        self.skipped_rows = 0
        """The number of empty rows that the last read left out."""
        self._source = options.source
        self._dialect = options.dialect
        self._cell_map = options.cell_map
        self._empty_rows = options.empty_rows
        self._text = text
        self._first_line = first_line
        self._location = location

    def read_columns(self) -> dict[str, pa.Array]:
        """Parse the records into string columns, or raise `DataError` for the first that does not fit the options."""
        cells = self._parse_if_regular() or self._parse(b"".join(record + b"\n" for _, record in self._regularise()))
        return {
            name: pa.nulls(len(cells[0]), pa.string()) if position is None else self._finish_column(cells[position])
            for name, position in self._cell_map.positions.items()
        }

    def find_lines(self) -> Indices:
        """Return the line at which each row starts."""
        lines = int(np.count_nonzero(line_ends(self._text)[:-1])) + 1
        cells = self._parse_if_regular()
        if cells and len(cells[0]) == lines:
            return self._first_line + np.arange(lines)
        offsets = np.fromiter((offset for offset, _ in self._regularise()), np.int64)
        return self._first_line + lines_at(self._text, offsets)

    def _parse_if_regular(self) -> list[pa.Array] | None:
        """Parse the text with Arrow alone, or return None if some record needs a closer look."""
        if not self._may_be_regular():
            return None
        cells = self._try_parse(self._text)
        if cells is None and self._source.pad_short_rows:
            padded = pad_records(self._text, self._dialect, self._cell_map.width)
            cells = None if padded is None else self._try_parse(padded)
        return cells if cells and self._all_regular(cells) else None

    def _try_parse(self, text: bytes) -> list[pa.Array] | None:
        """Parse the text, or return None if a record has too few or too many cells."""
        try:
            return self._parse(text)
        except pa.ArrowInvalid:
            return None

    def _parse(self, text: bytes) -> list[pa.Array]:
        dialect = self._dialect
        if not text:
            return [pa.array([], pa.string())] * self._cell_map.width
        if dialect.escape and dialect.escape.encode() in text:
            # Arrow drops an escape before any character, so one that escapes nothing is doubled.
            escape, quote = (re.escape(mark or "") for mark in (dialect.escape, dialect.quote))
            text = re.sub(f"({escape}[{escape}{quote}])|({escape})".encode(), rb"\1\2\2", text)
        if text.startswith(codecs.BOM_UTF8):  # this one is data, and Arrow would drop it
            text = codecs.BOM_UTF8 + text
        names = list(map(str, range(self._cell_map.width)))
        table = csv.read_csv(
            pa.BufferReader(text if text.endswith((b"\n", b"\r")) else text + b"\n"),
            csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=names),
            csv.ParseOptions(
                delimiter=dialect.separators,
                quote_char=dialect.quote or False,
                escape_char=dialect.escape or False,
                newlines_in_values=True,
                ignore_empty_lines=False,
            ),
            csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        )
        return [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]

    def _may_be_regular(self) -> bool:
        """Rule out text with too many lines, since Arrow expands each blank line to a full row of nulls."""
        lines = int(np.count_nonzero(line_ends(self._text)))
        return not self._dialect.spaced and lines * self._cell_map.width <= len(self._text)

    def _all_regular(self, cells: list[pa.Array]) -> bool:
        if any(cells[position].null_count < len(cells[0]) for position in self._cell_map.unnamed):
            return False
        if (len(cells) == 1 and self._empty_rows() == "keep") or not all(column.null_count for column in cells):
            return True
        return bool(np.logical_or.reduce([arrays.present(column) for column in cells]).all())

    def _regularise(self) -> Iterator[tuple[int, bytes]]:
        """Check each record. Yield the offset of each that is a row, and its text with the right number of cells."""
        dialect, width = self._dialect, self._cell_map.width
        self.skipped_rows = 0
        blank_lines = len(self._text) - len(self._text.lstrip(b"\r\n")) if width > 1 else 0
        for record in dialect.record.finditer(self._text, blank_lines):
            blank = not record[1] or (record[1].isspace() and width > 1 and not self._source.pad_short_rows)
            cells = dialect.split_cells(record[1])
            if blank and len(cells) == 1:
                if width == 1 and self._empty_rows() == "keep":
                    yield record.start(), b""
            elif not any(cells) and len(cells) <= MAX_COLUMNS and self._empty_rows() == "skip":
                self.skipped_rows += 1
            elif problem := self._check_cells(cells) or self._check_spacing(record[1]):
                line = self._first_line + int(lines_at(self._text, np.array([record.start()]))[0])
                raise DataError(f"{self._location(line)}: {problem}")
            else:
                yield record.start(), dialect.separators.encode().join(cells[:width] + [b""] * (width - len(cells)))

    def _check_spacing(self, record: bytes) -> str | None:
        """Describe a problem with spaces.

        Unless the job says so, only one space after a separator is dropped: others may be data.
        """
        dialect = self._dialect
        if not dialect.spaced or self._source.skip_spaces or not (record.startswith(b" ") or b"  " in record):
            return None
        first, *others = dialect.count_spaces(record)
        if first or max(others, default=0) > 1:
            return "the cells are padded with spaces. Set 'skip_spaces' to true, or to false if they are data."
        return None

    def _check_cells(self, cells: list[bytes]) -> str | None:
        """Describe what is wrong with a record's cells, or return None."""
        source, width = self._source, self._cell_map.width
        if len(cells) > MAX_COLUMNS:
            return TOO_WIDE
        if not any(cells) and self._empty_rows() == "refuse":
            cure = "Set 'empty_rows' to 'skip', or to 'keep' it as a row of nulls."
            hint = f" {_TITLE_HINT}" if self._cell_map.unnamed else ""
            return f"this row holds only separators. {cure}{hint}"
        counts = f"this row has {len(cells)} {'cell' if len(cells) == 1 else 'cells'}, not {width}."
        if len(cells) < width and not source.pad_short_rows:
            return f"{counts} The file may be cut off, or end in a note. Fix it, or set 'pad_short_rows'."
        if len(cells) > width and not source.drop_extra_cells:
            return f"{counts} {_TITLE_HINT} {_TOO_MANY_CELLS_HINT}"
        for position in self._cell_map.unnamed:
            if b"".join(cells[position : position + 1]) not in (b"", 2 * (source.quote or "").encode()):
                cure = f"{_TITLE_HINT} Otherwise list the 'columns' to read."
                return f"cell {position + 1} has no name in the header. {cure}"
        return None

    def _finish_column(self, cells: pa.Array) -> pa.Array:
        if self._dialect.separators == SEPARATOR_PLACEHOLDER and self._source.separator != SEPARATOR_PLACEHOLDER:
            cells = pc.replace_substring(cells, SEPARATOR_PLACEHOLDER, self._source.separator)
        if self._source.keep_empty:
            cells = cells.fill_null("")
        if not self._source.null_values:
            return cells
        nulls = pc.utf8_lower(pa.array(self._source.null_values))
        return arrays.keep(cells, ~arrays.to_flags(pc.is_in(pc.utf8_lower(cells), nulls)))
