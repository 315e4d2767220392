"""Decide how to read a CSV file from its first rows. All guessing is done here, so the reader can be strict.

A setting of the source always wins over a guess. Where the file allows two readings, the error names the setting
that decides.
"""

import codecs
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import islice

import pyarrow as pa

from airflow_provider_megadiff.errors import DataError, JobError
from airflow_provider_megadiff.formats import sheets
from airflow_provider_megadiff.formats.csv.dialect import SEPARATOR_PLACEHOLDER, Dialect
from airflow_provider_megadiff.formats.csv.reader import TOO_WIDE, CellMap, CsvOptions, EmptyRows, read_chunks
from airflow_provider_megadiff.fs.byte_ranges import Piece, TextFile
from airflow_provider_megadiff.fs.paths import FilePath
from airflow_provider_megadiff.fs.text_blocks import Cursor
from airflow_provider_megadiff.spec.files import CsvSource
from airflow_provider_megadiff.spec.limits import MAX_COLUMNS
from airflow_provider_megadiff.values.schema import find_name
from airflow_provider_megadiff.values.tables import check_names

_INDEX_SAMPLE_ROWS = 100
_SEPARATOR_SAMPLE_ROWS = 5
_TITLE_SAMPLE_BYTES = 2**16

_COMMON_SEPARATORS = ",;\t|"
_SEPARATOR_BY_EXTENSION = {".tsv": "\t", ".tab": "\t", ".psv": "|"}
_EXCEL_HINT = re.compile(rb'"?sep=([,;\t|])"?[\r\n]', re.IGNORECASE)
_LINE = re.compile(rb"([^\r\n]*)(?:\r\n|\n|\r|\Z)")
_get_dialect = cache(Dialect)  # so that each dialect compiles its patterns once, however many files there are


def sniff(source: CsvSource, file: TextFile, optional: Collection[str] = ()) -> tuple[CsvOptions | None, Cursor]:
    """Find a file's separator, title rows, spacing, columns and rule for empty rows.

    Args:
        source: The settings. Only what they leave open is guessed.
        file: The file to look at.
        optional: Those of the source's `columns` that the header may lack.

    Returns:
        The options, or None if the file has no header and no row, and a cursor at the first row of data.
    """
    cursor = _open_cursor(source, file)
    default = _SEPARATOR_BY_EXTENSION.get(file.path.extension, ",")
    dialect = _skip_preamble(source, cursor, default)
    if not cursor.fill():
        return None, cursor
    if b"\0" in _peek_line(cursor)[1] and source.header:
        raise cursor.error("the header holds zero bytes. If this is UTF-16 text, set 'encoding: utf-16'.")

    by_name = source.header and source.positions is None
    may_have_title = by_name and source.skip_rows is None and not source.drop_extra_cells
    title_rows = _count_title_records(dialect, cursor, default) if may_have_title else 0
    _skip_rows(dialect, cursor, title_rows)
    if len(dialect.separators) > 1:
        separator = _choose_separator(dialect, cursor, default)
        dialect = _get_dialect(separator, dialect.quote, dialect.escape, dialect.spaced)

    first_line = cursor.line
    dialect, cells = _read_first_row(source, dialect, cursor)
    location = cursor.location(first_line)
    if by_name:
        names = [_decode_cell(source, cell) for cell in cells]
        has_index = not names[0] and _has_index(source, dialect, cursor, names)
        cell_map = _map_by_name(source, names, location, optional, has_index=has_index)
    else:
        cell_map = _map_by_position(source, len(cells), location)

    empty_rows = cache(partial(_decide_empty_rows, source, file, optional, cell_map.width))
    return CsvOptions(source, dialect, cell_map, first_line if title_rows else 0, empty_rows), cursor


def describe_guesses(options: CsvOptions) -> dict[str, str | int]:
    """List what `sniff` found that the source does not set and a plain, comma-separated file does not have.

    Empty rows can lie anywhere in a file, so they are counted as skipped when they are read.
    """
    source, dialect = options.source, options.dialect
    guesses: dict[str, str | int] = {}
    if source.separator is None and dialect.separators != ",":
        guesses["separator"] = dialect.separators
    if options.title_lines:
        guesses["title_lines"] = options.title_lines
    if source.skip_spaces is None and dialect.spaced:
        guesses["spaces_after_separator"] = 1
    return guesses


def _open_cursor(source: CsvSource, file: TextFile) -> Cursor:
    piece = Piece(file)
    blocks = piece.blocks()
    if source.separator and not source.separator.isascii():
        blocks = _replace_separator(blocks, source.separator, file.path)
    return Cursor(blocks, piece.location)


def _replace_separator(blocks: Iterator[bytes], separator: str, path: FilePath) -> Iterator[bytes]:
    for text in codecs.iterdecode(blocks, "utf-8", "surrogateescape"):
        if SEPARATOR_PLACEHOLDER in text:
            raise DataError(f"{path} holds the character U+001F, which only an ASCII 'separator' allows.")
        yield text.replace(separator, SEPARATOR_PLACEHOLDER).encode(errors="surrogateescape")


def _peek_line(cursor: Cursor) -> re.Match[bytes]:
    while not cursor.whole_lines() and not cursor.ended:
        cursor.grow("Check that this is a CSV file.")
    line = _LINE.match(cursor.text)
    assert line
    return line


def _peek_records(dialect: Dialect, cursor: Cursor, count: int) -> list[bytes]:
    """Return up to `count` of the next records that are not blank, without consuming them."""
    size = dialect.measure_records(cursor)
    cursor.check_encoding(cursor.text[:size])
    records = (match[1] for match in dialect.record.finditer(cursor.text, 0, size))
    return list(islice(filter(None, records), count))


def _skip_rows(dialect: Dialect, cursor: Cursor, count: int) -> None:
    """Consume rows. A title may use quotes freely, so a row that is not a valid record counts as one line."""
    for _ in range(count):
        if not cursor.fill():
            return
        line = _peek_line(cursor)
        if dialect.quote and dialect.quote.encode() in line[1]:
            with suppress(DataError):
                dialect.measure_records(cursor)
        cursor.take((dialect.record.match(cursor.text) or line).end())


def _skip_preamble(source: CsvSource, cursor: Cursor, default: str) -> Dialect:
    """Consume the byte order mark, Excel's `sep=` line, the source's `skip_rows` and any empty rows after them.

    The dialect that is returned has several separators if the header has yet to decide between them.
    """
    cursor.skip_byte_order_mark()
    separator = source.separator if (source.separator or "").isascii() else SEPARATOR_PLACEHOLDER
    if hint := _EXCEL_HINT.match(cursor.text):
        separator = separator or hint[1].decode()
        if not source.skip_rows:  # otherwise this line is the first of those rows
            _skip_rows(_get_dialect(separator, None, None), cursor, 1)
    separators = separator or (_COMMON_SEPARATORS if source.header else default)
    dialect = _get_dialect(separators, source.quote, source.escape, bool(source.skip_spaces))
    _skip_rows(dialect, cursor, source.skip_rows or 0)
    while source.header and cursor.fill() and not _peek_line(cursor)[1].strip(b" " + separators.encode()):
        _skip_rows(dialect, cursor, 1)
    return dialect


def _count_title_records(dialect: Dialect, cursor: Cursor, default: str) -> int:
    """Count the records before the header, trying each separator that the header may have."""
    first = dialect.record.match(cursor.text)
    if not first or any(dialect.split_cells(first[1])[1:]):
        return 0
    records = _peek_title_sample(dialect, cursor)
    rows = [_split_row(dialect, record) for record in records]
    count = sheets.count_single_cell_rows(rows)
    if not count:
        return 0
    title, table = rows[:count], [record for record in records[count:] if record.strip()]
    for separator in dict.fromkeys(dialect.find_separators(records[count]).decode()):
        candidate = replace(dialect, separators=separator)
        if sheets.count_title_rows([*title, *(_split_row(candidate, record) for record in table)]) != count:
            continue
        # Several lines without any separator, above an unusual one, may all be the values of a single column.
        is_padded = any(map(dialect.find_separators, records[:count]))
        is_one_line = not any(row[0].strip() for row in title[1:])
        if is_padded or is_one_line or separator in (default, dialect.separators):
            return count
        raise cursor.error(
            f"the first lines have one column, but the rest hold {separator!r}. If they are a title, set 'skip_rows'. "
            "If the file has one column, set 'separator' to a character that it lacks."
        )
    return 0


def _peek_title_sample(dialect: Dialect, cursor: Cursor) -> list[bytes]:
    """Return the next few records, up to the first that is malformed, without consuming them."""
    while len(cursor.text) < _TITLE_SAMPLE_BYTES and not cursor.ended:
        cursor.grow("")
    records: list[bytes] = []
    end = 0
    while len(records) < sheets.TITLE_SAMPLE_ROWS:
        record = dialect.record.match(cursor.text, end, _TITLE_SAMPLE_BYTES)
        if not record or record.end() >= _TITLE_SAMPLE_BYTES:
            break
        records.append(record[1])
        end = record.end()
    return records


def _split_row(dialect: Dialect, record: bytes) -> sheets.Row:
    return [cell.decode(errors="surrogateescape") for cell in dialect.split_cells(record)]


def _choose_separator(dialect: Dialect, cursor: Cursor, default: str) -> str:
    """Return the separator in the header. If it has several, return the only one that the next rows have as often."""
    records = _peek_records(dialect, cursor, _SEPARATOR_SAMPLE_ROWS)
    header, *rows = (Counter(dialect.find_separators(record).decode()) for record in records)
    if not header:
        first_row = rows[0] if rows else Counter()
        for separator, count in first_row.items():
            if all(row[separator] == count for row in rows):
                raise cursor.error(
                    f"the header has one column, but the rows hold {separator!r}. If this line is a title, set "
                    "'skip_rows'. If the file has one column, set 'separator' to a character that it lacks."
                )
        return default
    if len(header) == 1:
        return next(iter(header))
    consistent = [separator for separator, count in header.items() if all(row[separator] == count for row in rows)]
    if len(consistent) != 1:
        found = " and ".join(map(repr, header))
        raise cursor.error(f"the header holds {found}. Set 'separator', or 'skip_rows' if this is a title.")
    return consistent[0]


def _read_first_row(source: CsvSource, dialect: Dialect, cursor: Cursor) -> tuple[Dialect, list[bytes]]:
    """Return the dialect with its spacing decided, and the first row's cells. A header is consumed.

    A space after the separator is dropped if the header has one after every separator, and the next row has any.
    """
    first = b"".join(_peek_records(dialect, cursor, 1))
    spaced = _get_dialect(dialect.separators, source.quote, source.escape, spaced=True)
    may_be_spaced = source.header and source.skip_spaces is None and dialect.separators != " "
    header_spaces = spaced.count_spaces(first)[1:] if may_be_spaced else []
    header_is_spaced = bool(header_spaces) and all(header_spaces)
    cells = (spaced if header_is_spaced else dialect).split_cells(first)
    if len(cells) > MAX_COLUMNS:
        raise cursor.error(TOO_WIDE)
    if source.header:
        _skip_rows(dialect, cursor, 1 + source.skip_after_header)
    if header_is_spaced and any(spaced.count_spaces(b"".join(_peek_records(spaced, cursor, 1)))[1:]):
        return spaced, cells
    return dialect, cells


def _decode_cell(source: CsvSource, cell: bytes) -> str:
    text = cell.decode().replace(SEPARATOR_PLACEHOLDER, source.separator or SEPARATOR_PLACEHOLDER)
    if source.quote and text.startswith(source.quote):
        special = re.escape(source.quote + (source.escape or ""))
        return re.sub(f"[{special}]([{special}])", r"\1", text[1:-1])
    return text if source.skip_spaces is False else text.strip()


def _has_index(source: CsvSource, dialect: Dialect, cursor: Cursor, names: Sequence[str]) -> bool:
    """Tell whether an unnamed first column holds row labels. A spreadsheet's empty margin does not."""
    if not cursor.fill():
        return any(names)
    records = _peek_records(dialect, cursor, _INDEX_SAMPLE_ROWS)
    labels = [_decode_cell(source, dialect.split_cells(record)[0]) for record in records]
    if sum(map(bool, names)) > 1:
        return any(labels)
    # A single name may be a title in the second cell, with the real header below it.
    return bool(labels) and labels[0][:1].isdigit()


def _map_by_name(
    source: CsvSource, names: Sequence[str], location: str, optional: Collection[str], *, has_index: bool
) -> CellMap:
    header = [sheets.INDEX_NAME, *names[1:]] if has_index else names
    if source.columns is None:
        looks_like_data = names != ["", "0"] and sheets.is_data_row(names[1:] if has_index else names)
        if looks_like_data and "header" not in source.model_fields_set:
            # The row would be lost, and its values would be shown wherever column names are.
            raise DataError(f"{location}: this looks like a row of data. Set 'header: false', or true for a header.")
        check_names([name for name in header if name], location)
        named: dict[str, int | None] = {name: position for position, name in enumerate(header) if name}
        return CellMap(len(header), named, tuple(position for position, name in enumerate(header) if not name))
    positions: dict[str, int | None] = {}
    for name in source.columns:
        found = find_name(name, header)
        if found is None:
            if name in optional and not set(optional) >= set(source.columns):  # one column must come from the file
                continue
            # The header's cells are not listed: in a file that has no header, they are data.
            raise JobError(f"{location}: the header has no column {name!r}. Check 'columns', 'header' and 'skip_rows'.")
        check_names([other for other in header if other == found], location)
        positions[name] = header.index(found)
    return CellMap(len(header), positions)


def _map_by_position(source: CsvSource, cells: int, location: str) -> CellMap:
    names = source.columns or [f"col{position}" for position in range(cells)]
    if source.positions is None:
        return CellMap(len(names), {name: position for position, name in enumerate(names)})
    needed = max((position + 1 for position in source.positions if position is not None), default=0)
    if needed > (MAX_COLUMNS if source.pad_short_rows else cells):
        raise DataError(f"{location}: 'positions' needs {needed} cells, but the row has {cells}. Positions start at 0.")
    return CellMap(max(cells, needed), dict(zip(names, source.positions, strict=True)))


def _decide_empty_rows(source: CsvSource, file: TextFile, optional: Collection[str], width: int) -> EmptyRows:
    """Decide what a row of empty cells means. This may read the start of the file again."""
    if source.empty_rows:
        return source.empty_rows
    if width == 1:  # a blank line is how a single column writes a null
        return "keep"
    if not source.header:
        return "refuse"
    options, cursor = sniff(source, file, optional)
    if options is None:
        return "refuse"
    chunks = read_chunks(replace(options, empty_rows=lambda: "skip"), cursor)
    return "skip" if sheets.has_identifier(pa.record_batch(chunk.read_columns()) for chunk in chunks) else "refuse"
