"""Excel sheets as sources."""

import json
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from random import Random
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZIP_LZMA, ZIP_STORED, ZipFile

import pyarrow as pa
import pytest
from openpyxl import Workbook
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from airflow_provider_megadiff import DataError, JobError, MegadiffError, compare
from airflow_provider_megadiff.formats.excel import workbook as reader
from tests.support.damage import damage_bytes
from tests.support.reading import opened, read_texts

SHEET = "xl/worksheets/sheet1.xml"
TABLE = [["id", "name"], [1, "Ada"], [2, "Bo"]]


@pytest.fixture
def save(tmp_path):
    def save(rows, name="book.xlsx", prepare=lambda book: None):
        book = Workbook()
        for row in rows:
            book.active.append(row)
        prepare(book)
        book.save(tmp_path / name)
        return tmp_path / name

    return save


def edit(path, part, old, new):
    with ZipFile(path) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    assert old in parts[part]
    parts[part] = parts[part].replace(old, new)
    with ZipFile(path, "w", ZIP_DEFLATED) as archive:
        for name, text in parts.items():
            archive.writestr(name, text)
    return path


def with_cell(save, xml):
    return edit(save([["v"], [7]]), SHEET, '<c r="A2" t="n"><v>7</v></c>', xml)


def read(path, **settings):
    rows = read_texts({"type": "excel", "path": path, **settings})
    return [{name: json.loads(text) for name, text in row.items()} for row in rows]


@pytest.mark.parametrize(
    ("xml", "text"),
    [
        ("<c><v>9007199254740993</v></c>", "9007199254740993"),
        ("<c><v>0.10000000000000001</v></c>", "0.1"),
        ("<c><v>0.30000000000000004</v></c>", "0.30000000000000004"),
        ("<c><v>0.12345678901234567890123</v></c>", "0.12345678901234567890123"),
        ("<c><v>1.5E-5</v></c>", "0.000015"),
        ('<c t="e"><f>1/0</f><v>#DIV/0!</v></c>', "#DIV/0!"),
        ('<c t="b"><v>True</v></c>', "true"),
        ('<c t="inlineStr"><v>a</v></c>', "a"),
        ('<c t="str"><is><t>a</t></is></c>', "a"),
        ("<c><f>1+1</f><v>2</v></c>", "2"),
        ('<c t="inlineStr"><is><r><t>a_x000D_</t></r><r><t>_x005F_x000D_</t></r></is></c>', "a\r_x000D_"),
        ('<c t="inlineStr"><is><t>東京</t><rPh><t>トウキョウ</t></rPh></is></c>', "東京"),
    ],
)
def test_what_a_cell_stores_arrives_exact(save, xml, text):
    assert read(with_cell(save, xml)) == [{"v": text}]


@pytest.mark.parametrize("mac", [False, True])
def test_a_sheet_matches_the_typed_rows_that_it_was_made_from(save, mac):
    row = {
        "code": "007",
        "amount": Decimal("1.234"),
        "flag": True,
        "day": date(2024, 2, 29),
        "at": datetime(2024, 5, 1, 23, 59, 59, 999000),
        "midnight": datetime(2024, 5, 1),
        "clock": time(1, 2, 3),
        "took": timedelta(hours=26),
    }
    path = save([list(row), list(row.values())], prepare=lambda book: mac and setattr(book, "epoch", CALENDAR_MAC_1904))
    assert compare(path, pa.Table.from_pylist([row])).summary.verdict == "match"


def test_each_cell_of_a_mixed_column_keeps_its_own_value(save):
    values = [row["v"] for row in read(save([["v"], *[[1]] * 1500, ["text"], [True], [0.1234567890123]]))]
    assert values[-4:] == ["1", "text", "true", "0.1234567890123"]


def test_a_number_that_was_typed_as_text_is_not_guessed(save):
    assert compare(save([["v"], ["1,234"]]), pa.table({"v": [1234]})).summary.verdict == "differ"


@pytest.mark.parametrize(("serial", "result"), [(59, "1900-02-28"), (61, "1900-03-01"), (60, None), (1e9, None)])
def test_dates_at_the_edges(save, serial, result):
    path = save([["v"], [serial]], prepare=lambda book: setattr(book.active["A2"], "number_format", "yyyy-mm-dd"))
    if result:
        assert read(path) == [{"v": result}]
    else:
        with pytest.raises(DataError, match="cell A2"):
            read(path)


@pytest.mark.parametrize("xml", ["<c><f>1+1</f><v/></c>", "<c><f>1+1</f></c>", "<c><f>1+1</f><v>0</v></c>"])
def test_a_formula_that_was_never_calculated_is_refused(save, xml):
    with pytest.raises(DataError, match="sheet 'Sheet', cell A2 has a formula with no saved result"):
        read(with_cell(save, xml))


def test_a_wrong_dimension_hides_no_row(save):
    assert len(read(edit(save(TABLE), SHEET, 'ref="A1:B3"', 'ref="A1:A1"'))) == 2


@pytest.mark.parametrize("margin", [[], [None]])
def test_titles_and_empty_rows_are_handled_as_in_csv(save, tmp_path, margin):
    rows = [["Orders"], [], TABLE[0], TABLE[1], [], TABLE[2]]
    (tmp_path / "same.csv").write_text("Orders,\n,\nid,name\n1,Ada\n,\n2,Bo\n")
    path = save([margin + row for row in rows])
    assert read_texts(path) == read_texts(tmp_path / "same.csv")
    with opened(path) as reading:
        assert {cause: skipped.rows for cause, skipped in reading.skipped.items()} == {
            "title_line": 2,
            "only_separators": 1,
        }
        assert reading.splits[0].location(1).endswith("sheet 'Sheet', row 6")


def test_an_empty_row_that_may_be_data_needs_a_setting(save):
    path = save([["a", "b"], [1, 1], [], [1, 1]])
    with pytest.raises(DataError, match=r"row 3: this row is empty\. Set 'empty_rows'"):
        read(path)
    assert [len(read(path, empty_rows=rule)) for rule in ("skip", "keep")] == [2, 3]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([[1, "Ada"], [2, "Bo"]], "looks like a row of data"),
        ([["id", "name"], [1, "Ada", "note"]], "cell C2 has a value, but its column has no name"),
        ([["id", "id"], [1, 2]], "two columns named 'id'"),
        ([], "is empty"),
    ],
)
def test_a_sheet_that_is_no_table_is_refused(save, rows, message):
    with pytest.raises(DataError, match=message):
        read(save(rows))


def test_settings(save):
    path = save([["made by", "Ada"], [1, "#N/A"]])
    assert read(path, skip_rows=1, header=False, null_values="#n/a") == [{"col0": "1"}]


def test_a_sheet_must_be_named_where_several_have_values(save):
    assert len(read(save(TABLE, prepare=lambda book: book.create_sheet("Blank", 0)))) == 2
    path = save(TABLE, prepare=lambda book: book.create_sheet("2024").append(["total"]))
    with pytest.raises(JobError, match="several sheets: 'Sheet', '2024'"):
        read(path)
    with pytest.raises(JobError, match="no sheet 'Shet'"):
        read(path, sheet="Shet")
    assert [len(read(path, sheet=name)) for name in ("sheet", 2024)] == [2, 0]


def test_a_folder_of_workbooks_is_one_table(save, tmp_path):
    save(TABLE, "a.xlsx")
    save([["name", "id"], ["Cy", 3]], "b.xlsx")
    (tmp_path / "~$a.xlsx").write_text("Excel's lock file")
    assert [row["name"] for row in read(tmp_path)] == ["Ada", "Bo", "Cy"]
    save([["other"], [1]], "c.xlsx")
    with pytest.raises(DataError, match="other columns"):
        read(tmp_path)


def test_a_file_that_expands_too_far_is_refused(save, monkeypatch):
    monkeypatch.setattr(reader, "FREE_EXPANSION_BYTES", 2**20)
    with pytest.raises(DataError, match="expands to more than the limit"):
        read(edit(save(TABLE), SHEET, "<sheetData>", "<sheetData>" + " " * 2**24))


def test_damage_and_xml_entities_are_refused(save):
    path = edit(save(TABLE), SHEET, "<worksheet", '<!DOCTYPE a [<!ENTITY b "c">]><worksheet')
    for content in (path.read_bytes(), path.read_bytes()[:-100], b"id,name"):
        path.write_bytes(content)
        with pytest.raises(DataError, match="is damaged"):
            read(path)


@pytest.mark.parametrize("xml", ['<c t="s"><v>-1</v></c>', '<c s="-1"><v>7</v></c>', '<c t="b"><v>yes</v></c>'])
def test_a_cell_that_stands_for_no_value_is_refused(save, xml):
    with pytest.raises(DataError, match="is damaged"):
        read(with_cell(save, xml))


@pytest.mark.parametrize("compression", [ZIP_STORED, ZIP_DEFLATED, ZIP_BZIP2, ZIP_LZMA])
def test_damaged_bytes_give_the_same_rows_or_a_clear_error(save, tmp_path, compression):
    path, random = tmp_path / "damaged.xlsx", Random(1)
    with ZipFile(save(TABLE)) as saved, ZipFile(path, "w", compression) as archive:
        for name in saved.namelist():
            archive.writestr(name, b"" if "theme" in name else saved.read(name))
    whole, rows = path.read_bytes(), read(path)
    for _ in range(50):
        path.write_bytes(damage_bytes(random, whole))
        with suppress(MegadiffError):
            assert read(path) == rows
