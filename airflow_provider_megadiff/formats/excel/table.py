"""Find the table in a sheet, by the rules for titles, headers and empty rows that CSV files follow."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice

import pyarrow as pa

from airflow_provider_megadiff.errors import DataError, JobError, suggest
from airflow_provider_megadiff.formats import sheets
from airflow_provider_megadiff.formats.excel.workbook import SheetRow, Workbook
from airflow_provider_megadiff.runtime.batches import BATCH_BYTES, BATCH_ROWS
from airflow_provider_megadiff.spec.excel import ExcelSource
from airflow_provider_megadiff.values.schema import find_name
from airflow_provider_megadiff.values.tables import check_names

_SAMPLE_ROWS = 1000
_BYTES_PER_CELL = 16


@dataclass(frozen=True)
class Rows:
    """Consecutive rows of a table."""

    numbers: Sequence[int]
    """The number of each in the sheet."""
    batch: pa.RecordBatch


class SheetTable:
    """The table in one sheet. Its rows can be read once.

    Attributes:
        label: The file and the sheet, for messages.
        title_rows: How many rows were dropped as a title.
        empty_rows: How many empty rows have been skipped so far.
        typed_numbers: The columns that so far have text with a number whose decimal mark is not certain.
    """

    def __init__(self, workbook: Workbook, source: ExcelSource) -> None:
        self._workbook, self._source = workbook, source
        self._sheet = _choose_sheet(workbook, source.sheet)
        self.label = f"{workbook.path}, sheet {self._sheet!r}"
        self.title_rows = self.empty_rows = 0
        self.typed_numbers: set[str] = set()
        self._null_texts = {"", *(text.casefold() for text in source.null_values)}
        self._rows = (row for row in workbook.read_rows(self._sheet) if row.number > (source.skip_rows or 0))
        self._sample = list(islice(self._rows, _SAMPLE_ROWS))
        if not self._sample:
            raise DataError(f"{self.label} is empty: it has not even a header. Check 'sheet' and 'skip_rows'.")
        self._last_row = self._sample[0].number - 1
        if source.header:
            self._names = self._read_header()
        else:
            self._names = {index: f"col{index}" for index in range(max(len(row.cells) for row in self._sample))}
        check_names(self.names, self.label)

    @property
    def names(self) -> list[str]:
        """The names of the columns, in order."""
        return list(self._names.values())

    def read(self) -> Iterator[Rows]:
        """Yield the rows in batches of untyped text."""
        pending: list[SheetRow] = []
        size = 0
        for row in self._fill_gaps():
            self._check_named(row)
            self.typed_numbers.update(self._names[position] for position in row.typed_numbers)
            pending.append(row)
            size += sum(map(len, row.cells)) + _BYTES_PER_CELL * len(self._names)
            if size >= BATCH_BYTES or len(pending) == BATCH_ROWS:
                yield self._build_rows(pending)
                pending, size = [], 0
        if pending:
            yield self._build_rows(pending)

    def _read_header(self) -> dict[int, str]:
        """Take any title and the header from the sample, and return the names by position."""
        if self._source.skip_rows is None:
            self.title_rows = _count_title_rows(self._sample)
        header, *self._sample = (row for row in self._sample if row.number > self._last_row + self.title_rows)
        self._last_row = header.number
        names = {position: cell.strip() for position, cell in enumerate(header.cells) if cell.strip()}
        if "header" not in self._source.model_fields_set and sheets.is_data_row(list(names.values())):
            raise DataError(
                f"{self.label}, row {header.number}: this looks like a row of data. Set 'header: false', or true for "
                "a header, or 'skip_rows' for a title."
            )
        has_index = 0 not in names and len(names) > 1 and any(row.cells[0] for row in self._sample)
        return {0: sheets.INDEX_NAME} | names if has_index else names

    def _fill_gaps(self) -> Iterator[SheetRow]:
        """Yield the rows, with the empty ones between them if those count as rows of nulls."""
        for row in chain(self._sample, self._rows):
            gap, self._last_row = range(self._last_row + 1, row.number), row.number
            if gap and self._rule_for_empty_rows == "keep":
                yield from (SheetRow(number, [], []) for number in gap)
            elif gap and self._rule_for_empty_rows == "skip":
                self.empty_rows += len(gap)
            elif gap:
                raise DataError(
                    f"{self.label}, row {gap[0]}: this row is empty. Set 'empty_rows' to 'skip', or to 'keep' it as a "
                    "row of nulls. If there is a title above the header, set 'skip_rows'."
                )
            yield row

    @cached_property
    def _rule_for_empty_rows(self) -> str:
        if self._source.empty_rows:
            return self._source.empty_rows
        if len(self._names) == 1:  # an empty row is how a single column holds a null
            return "keep"
        is_spacing = self._source.header and sheets.has_identifier([self._build_rows(self._sample).batch])
        return "skip" if is_spacing else "refuse"

    def _check_named(self, row: SheetRow) -> None:
        for position, cell in enumerate(row.cells):
            if position not in self._names and cell.strip():
                raise DataError(
                    f"{self._workbook.locate_cell(self._sheet, row.number, position)} has a value, but its column has "
                    "no name. Name the column, or set 'skip_rows' if there is a title above the header."
                )

    def _build_rows(self, rows: Sequence[SheetRow]) -> Rows:
        columns = {}
        for position, name in self._names.items():
            cells = (row.cells[position] if position < len(row.cells) else "" for row in rows)
            values = [None if cell.casefold() in self._null_texts else cell for cell in cells]
            columns[name] = pa.array(values, pa.string())
        return Rows([row.number for row in rows], pa.record_batch(columns))


def _choose_sheet(workbook: Workbook, wanted: str | None) -> str:
    """Find the sheet that the job names, or else the only one with values, so that no sheet is left out unseen."""
    names = workbook.sheet_names
    if wanted is not None:
        if (found := find_name(wanted, names)) is None:
            raise JobError(f"{workbook.path} has no sheet {wanted!r}. {suggest(wanted, names)}")
        return found
    filled = list(filter(workbook.has_values, names))
    if len(filled) > 1:
        raise JobError(
            f"{workbook.path} has several sheets: {', '.join(map(repr, filled))}. "
            'Name one, as in {"type": "excel", "path": "...", "sheet": "..."}.'
        )
    return (filled or names)[0]


def _count_title_rows(sample: Sequence[SheetRow]) -> int:
    """Count the rows from the first that is filled down to the header. An empty margin on the left is ignored."""
    rows = sample[: sheets.TITLE_SAMPLE_ROWS]
    margin = min(next(index for index, cell in enumerate(row.cells) if cell) for row in rows)
    width = max(len(row.cells) for row in rows)
    cells = {row.number: [*row.cells, *[""] * (width - len(row.cells))][margin:] for row in rows}
    numbers = range(rows[0].number, rows[0].number + sheets.TITLE_SAMPLE_ROWS)
    return sheets.count_title_rows([cells.get(number, [""] * (width - margin)) for number in numbers])
