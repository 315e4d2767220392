"""Stream the rows of a workbook's sheets.

openpyxl's own reader is not used. It drops the rows past a wrong `dimension`, leaves `_x000D_` in text, passes long
decimals through floats, and gives an empty cell for a formula that was never calculated.
"""

import posixpath
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from lzma import LZMAError
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError
from zipfile import BadZipFile, ZipFile

from defusedxml.ElementTree import iterparse, parse
from openpyxl.utils.cell import column_index_from_string, get_column_letter

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.formats.excel.cells import (
    Display,
    classify_format,
    format_number,
    format_serial,
    unescape,
)
from airflow_provider_megadiff.fs.paths import FilePath
from airflow_provider_megadiff.spec.limits import FREE_EXPANSION_BYTES, MAX_EXPANSION

_MAX_ROWS = 2**20
_TRUE = ("1", "true")
_BOOLEANS = {"1": "true", "true": "true", "0": "false", "false": "false"}
_AMBIGUOUS_NUMBER = re.compile(r"[0-9][.,][0-9]{3}(?![0-9])|[0-9],[0-9]")
_ZIP_DAMAGE = (BadZipFile, zlib.error, LZMAError, EOFError)
_DAMAGE = (*_ZIP_DAMAGE, ParseError, LookupError, ValueError, ArithmeticError, RuntimeError)


class SheetRow(NamedTuple):
    """A row that has at least one value."""

    number: int
    """As Excel shows it, counting from 1."""
    cells: list[str]
    """The text of each cell up to the last that has a value, with "" for an empty one."""
    typed_numbers: list[int]
    """The positions of text cells that hold a number whose decimal mark is not certain to be a point."""


class Workbook:
    """An open workbook. Its shared strings are in memory, and its rows are read as they are needed."""

    def __init__(self, path: FilePath, archive: ZipFile) -> None:
        self.path = path
        self._archive = archive
        self._max_bytes = max(FREE_EXPANSION_BYTES, MAX_EXPANSION * (path.size or 0))
        self._check_size(sum(entry.file_size for entry in archive.infolist()))
        main = dict(self._list_related("").values())["officeDocument"]
        related, root = self._list_related(main), self._parse(main)
        parts = dict(related.values())
        self._sheets = {}
        for sheet in root.iterfind("{*}sheets/{*}sheet"):
            (key,) = (value for name, value in sheet.items() if name.endswith("}id"))
            kind, part = related[key]
            if kind == "worksheet":
                self._sheets[unescape(sheet.attrib["name"])] = part
        self._counts_from_1904 = any(item.get("date1904") in _TRUE for item in root.iterfind("{*}workbookPr"))
        self._is_uncalculated = any(item.get("fullCalcOnLoad") in _TRUE for item in root.iterfind("{*}calcPr"))
        self._displays = self._read_displays(parts["styles"]) if "styles" in parts else []
        strings = self._stream(parts["sharedStrings"], "si") if "sharedStrings" in parts else ()
        self._strings = list(map(_read_text, strings))

    @property
    def sheet_names(self) -> list[str]:
        """The names of the sheets of cells, hidden ones included."""
        return list(self._sheets)

    def has_values(self, sheet: str) -> bool:
        """Tell whether any cell of a sheet has a value or a formula."""
        return any(len(cell) for row in self._stream(self._sheets[sheet], "row") for cell in row)

    def read_rows(self, sheet: str) -> Iterator[SheetRow]:
        """Yield the rows of a sheet that are not empty, hidden ones included."""
        number = size = 0
        for element in self._stream(self._sheets[sheet], "row"):
            previous, number = number, int(element.get("r", number + 1))
            if not previous < number <= _MAX_ROWS:
                raise _damage_error(self.path)
            row = self._read_row(sheet, number, element)
            size += sum(map(len, row.cells)) + len(row.cells)  # many cells can refer to one long shared string
            self._check_size(size)
            if row.cells:
                yield row

    def locate_cell(self, sheet: str, row: int, position: int) -> str:
        """Name a cell in a message, given its position in the row from 0."""
        return f"{self.path}, sheet {sheet!r}, cell {get_column_letter(position + 1)}{row}"

    def _read_row(self, sheet: str, number: int, element: Element) -> SheetRow:
        row, position = SheetRow(number, [], []), -1
        for cell in element.iterfind("{*}c"):
            letters = cell.get("r", "").rstrip("0123456789")
            position = column_index_from_string(letters) - 1 if letters else position + 1
            try:
                text = self._read_cell(cell)
            except DataError as error:
                raise DataError(f"{self.locate_cell(sheet, number, position)} {error}.") from None
            if not text:
                continue
            if position < len(row.cells):
                raise _damage_error(self.path)
            row.cells.extend([*[""] * (position - len(row.cells)), text])
            if cell.get("t", "n") != "n" and _AMBIGUOUS_NUMBER.search(text):
                row.typed_numbers.append(position)
        return row

    def _read_cell(self, cell: Element) -> str:
        kind, stored = cell.get("t", "n"), cell.findtext("{*}v")
        if cell.find("{*}f") is not None and not self._has_result(kind, stored):
            raise DataError("has a formula with no saved result. Open the workbook in Excel, and save it")
        if not stored or (kind == "inlineStr" and cell.find("{*}is") is not None):
            return "".join(map(_read_text, cell.iterfind("{*}is")))
        if kind == "s":
            return self._strings[_read_index(stored)]
        if kind == "b":
            return _BOOLEANS[stored.strip().lower()]
        if kind != "n":  # the text of a formula, an error such as #N/A, or an ISO date
            return unescape(stored)
        display = self._displays[_read_index(cell.get("s", "0"))] if self._displays else Display.NUMBER
        if display is Display.NUMBER:
            return format_number(stored)
        return format_serial(stored, display, counts_from_1904=self._counts_from_1904)

    def _has_result(self, kind: str, stored: str | None) -> bool:
        """Tell whether a formula was calculated. XlsxWriter saves 0 for each, and asks Excel to calculate them all."""
        if self._is_uncalculated and stored in ("0", ""):
            return False
        return bool(stored) or (kind == "str" and stored is not None)

    def _read_displays(self, part: str) -> list[Display]:
        styles = self._parse(part)
        codes = {item.get("numFmtId"): item.get("formatCode") for item in styles.iterfind("{*}numFmts/{*}numFmt")}
        numbers = (style.get("numFmtId", "0") for style in styles.iterfind("{*}cellXfs/{*}xf"))
        return [classify_format(int(number), codes.get(number)) for number in numbers]

    def _list_related(self, part: str) -> dict[str, tuple[str, str]]:
        """Return the kind and the name of each part that a part refers to, by the id of the reference."""
        folder, name = posixpath.split(part)
        return {
            item.attrib["Id"]: (
                item.attrib["Type"].rpartition("/")[2],
                posixpath.normpath(posixpath.join(folder, item.attrib["Target"])).lstrip("/"),
            )
            for item in self._parse(posixpath.join(folder, "_rels", f"{name}.rels"))
        }

    def _parse(self, part: str) -> Element:
        with self._archive.open(part) as file:
            root: Element = parse(file).getroot()
        return root

    def _stream(self, part: str, tag: str) -> Iterator[Element]:
        """Yield each element of one name, and then drop its content."""
        with self._archive.open(part) as file:
            for _, element in iterparse(file):
                if element.tag.rpartition("}")[2] == tag:
                    yield element
                    element.clear()

    def _check_size(self, size: int) -> None:
        if size > self._max_bytes:
            raise DataError(
                f"{self.path} expands to more than the limit of {MAX_EXPANSION} times its size. Export it as CSV."
            )


@contextmanager
def open_workbook(path: FilePath) -> Iterator[Workbook]:
    """Open a workbook. Until the context ends, a fault in its content is raised as a `DataError`."""
    with path.open() as file:
        try:
            with ZipFile(file) as archive:
                yield Workbook(path, archive)
        except _DAMAGE:  # their messages may quote a cell
            raise _damage_error(path) from None


def _read_index(text: str) -> int:
    if (index := int(text)) < 0:
        raise IndexError("Python would count from the end")
    return index


def _read_text(item: Element) -> str:
    """Join the runs of a string, without its phonetic guide."""
    return "".join(unescape(run.text or "") for run in (*item.iterfind("{*}t"), *item.iterfind("{*}r/{*}t")))


def _damage_error(path: FilePath) -> DataError:
    return DataError(
        f"{path} is damaged, protected by a password, or not an .xlsx workbook. Save it again as an Excel workbook."
    )
