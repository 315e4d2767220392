"""Well-formed CSV records as columns. Arrow reads regular ones; a run with any other is first gone through by hand."""

import codecs
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.formats.csv.layout import STAND_IN, TOO_WIDE, Layout
from airflow_provider_megadiff.formats.csv.padding import pad_records
from airflow_provider_megadiff.fs.text_blocks import line_ends, lines_at
from airflow_provider_megadiff.runtime.skipped import note_skipped
from airflow_provider_megadiff.spec.files import CsvSource
from airflow_provider_megadiff.spec.limits import MAX_COLUMNS
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Indices

_TITLE = "If a title comes before the header, set 'skip_rows'."


@dataclass(frozen=True)
class Records:
    """A run of whole records."""

    source: CsvSource
    layout: Layout
    text: bytes
    first_line: int
    location: Callable[[int], str]
    skips_empty_rows: Callable[[], bool]
    """Asked at a row of bare separators, if the job does not say what that is."""
    counts_skipped: bool = False
    """Whether this is the reading that gives the job its rows, and not a look ahead or back."""

    def columns(self) -> dict[str, pa.Array]:
        cells = self._quickly() or self._parse(b"".join(record + b"\n" for _, record in self._regular()))
        return {
            name: pa.nulls(len(cells[0]), pa.string()) if position is None else self._finished(cells[position])
            for name, position in self.layout.positions.items()
        }

    def _quickly(self) -> list[pa.Array] | None:
        """The cells, if every record is regular."""
        if not self._may_be_regular():
            return None
        cells = self._try_parse(self.text)
        if cells is None and self.source.pad_short_rows:
            padded = pad_records(self.text, self.layout.dialect, self.layout.width)
            cells = None if padded is None else self._try_parse(padded)
        return cells if cells and self._all_regular(cells) else None

    def _try_parse(self, text: bytes) -> list[pa.Array] | None:
        """Parse the text, or return None if a record has too few or too many cells."""
        try:
            return self._parse(text)
        except pa.ArrowInvalid:
            return None

    def lines(self) -> Indices:
        lines = int(np.count_nonzero(line_ends(self.text)[:-1])) + 1
        if (cells := self._quickly()) and len(cells[0]) == lines:
            return self.first_line + np.arange(lines)
        return self.first_line + lines_at(self.text, np.fromiter((offset for offset, _ in self._regular()), np.int64))

    def _parse(self, text: bytes) -> list[pa.Array]:
        dialect = self.layout.dialect
        if not text:
            return [pa.array([], pa.string())] * self.layout.width
        if dialect.escape and dialect.escape.encode() in text:
            # Arrow drops an escape before any character, so one that escapes nothing is doubled.
            escape, quote = (re.escape(mark or "") for mark in (dialect.escape, dialect.quote))
            text = re.sub(f"({escape}[{escape}{quote}])|({escape})".encode(), rb"\1\2\2", text)
        if text.startswith(codecs.BOM_UTF8):  # this one is data, and Arrow would drop it
            text = codecs.BOM_UTF8 + text
        names = list(map(str, range(self.layout.width)))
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

    @property
    def _empty_rows(self) -> str | None:
        # With one column, a blank line is how a null is written.
        return self.source.empty_rows or ("keep" if self.layout.width == 1 else None)

    def _may_be_regular(self) -> bool:
        """Arrow gives a blank line a null in every column, so it gets no text with more lines than rows can be."""
        lines = int(np.count_nonzero(line_ends(self.text)))
        return not self.layout.dialect.spaced and lines * self.layout.width <= len(self.text)

    def _all_regular(self, cells: list[pa.Array]) -> bool:
        if any(cells[position].null_count < len(cells[0]) for position in self.layout.unnamed):
            return False
        if (self._empty_rows == "keep" and len(cells) == 1) or not all(column.null_count for column in cells):
            return True
        return bool(np.logical_or.reduce([arrays.present(column) for column in cells]).all())

    def _regular(self) -> Iterator[tuple[int, bytes]]:
        """The offset of each record that is a row, and its text at the layout's width."""
        dialect, width = self.layout.dialect, self.layout.width
        blank_lines = len(self.text) - len(self.text.lstrip(b"\r\n")) if width > 1 else 0
        for record in dialect.record.finditer(self.text, blank_lines):
            blank = not record[1] or (record[1].isspace() and width > 1 and not self.source.pad_short_rows)
            cells = dialect.cells(record[1])
            if blank and len(cells) == 1:
                if self._empty_rows == "keep" and width == 1:
                    yield record.start(), b""
            elif any(cells) or len(cells) > MAX_COLUMNS or not self._skips_empty_row():
                if fault := self._fault(cells) or self._spacing_fault(record[1]):
                    line = self.first_line + int(lines_at(self.text, np.array([record.start()]))[0])
                    raise DataError(f"{self.location(line)}: {fault}")
                yield record.start(), dialect.separators.encode().join(cells[:width] + [b""] * (width - len(cells)))
            elif self.counts_skipped:
                note_skipped("only_separators", 1)

    def _skips_empty_row(self) -> bool:
        return self._empty_rows == "skip" if self._empty_rows else self.skips_empty_rows()

    def _spacing_fault(self, record: bytes) -> str | None:
        """Unless the job says so, only the one space after a separator is layout. Any other may be data."""
        dialect = self.layout.dialect
        if not dialect.spaced or self.source.skip_spaces or not (record.startswith(b" ") or b"  " in record):
            return None
        first, *others = dialect.spaces_in(record)
        if first or max(others, default=0) > 1:
            return "the cells are padded with spaces. Set 'skip_spaces' to true, or to false if they are data."
        return None

    def _fault(self, cells: list[bytes]) -> str | None:
        source, width = self.source, self.layout.width
        if len(cells) > MAX_COLUMNS:
            return TOO_WIDE
        if not any(cells) and self._empty_rows is None:
            cure = "Set 'empty_rows' to 'skip', or to 'keep' it as a row of nulls."
            return f"this row holds only separators. {cure}" + f" {_TITLE}" * bool(self.layout.unnamed)
        counts = f"this row has {len(cells)} {'cell' if len(cells) == 1 else 'cells'}, not {width}."
        if len(cells) < width and not source.pad_short_rows:
            return f"{counts} The file may be cut off, or end in a note. Mend it, or set 'pad_short_rows'."
        if len(cells) > width and not source.drop_extra_cells:
            return f"{counts} {_TITLE} Else check 'separator' and the row's quotes, or set 'drop_extra_cells'."
        for position in self.layout.unnamed:
            if b"".join(cells[position : position + 1]) not in (b"", 2 * (source.quote or "").encode()):
                return f"cell {position + 1} has no name in the header. {_TITLE} Else list the 'columns' to read."
        return None

    def _finished(self, cells: pa.Array) -> pa.Array:
        if self.layout.dialect.separators == STAND_IN != self.source.separator:
            cells = pc.replace_substring(cells, STAND_IN, self.source.separator)
        if self.source.keep_empty:
            cells = cells.fill_null("")
        if not self.source.null_values:
            return cells
        nulls = pc.utf8_lower(pa.array(self.source.null_values))
        return arrays.keep(cells, ~arrays.to_flags(pc.is_in(pc.utf8_lower(cells), nulls)))
