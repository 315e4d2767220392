"""CSV files: the cells that they give, the layouts that people save, and the faults that are refused by line."""

import csv
import gzip
import io

import pytest
from hypothesis import given, strategies as st

from airflow_provider_megadiff.errors import DataError, JobError
from tests.support.files import opened, places, read

pytestmark = pytest.mark.usefixtures("any_size")

CLEAN = [{"id": "1", "name": "Zoë"}, {"id": "2", "name": "Bo"}]


def test_null_the_empty_string_and_none_are_three_values(write):
    file = write("a.csv", 'id,v\n1,\n2,""\n3,None\n4,null\n5, 007 \n')
    assert [row.get("v") for row in read(file)] == [None, "", "None", "null", " 007 "]


@pytest.mark.parametrize(
    ("content", "settings"),
    [
        ("id,name\n1,Zoë\n2,Bo", {}),
        ("\ufeffid,name\r\n1,Zoë\r\n2,Bo\r\n", {}),
        ('\ufeff"id","name"\r"1","Zoë"\r"2","Bo"\r', {}),
        ("id,name\r\n1,Zoë\n2,Bo\r", {}),
        ("id;name\n1;Zoë\n2;Bo\n", {}),
        ('"id"\t"name"\n1\tZoë\n2\tBo\n', {}),
        ("id|name\n1|Zoë\n2|Bo\n", {}),
        ("sep=;\nid;name\n1;Zoë\n2;Bo\n", {}),
        ("\n\n,\nid,name\n\n1,Zoë\n  \n\n2,Bo\n\n\n", {}),
        ("id,name,,\n1,Zoë,,\n2,Bo,,\n", {}),
        ("id,name\n1,Zoë\n,\n2,Bo\n,\n", {"empty_rows": "skip"}),
        ('"Q1" report\n\nid;name\n--\n1;Zoë\n2;Bo\n', {"skip_rows": 2, "skip_after_header": 1}),
        ('"A title\non two lines",\nid,name\n1,Zoë\n2,Bo\n', {"skip_rows": 1}),
        ("NAME,x,x,Id\nZoë,,,1\nBo,,,2\n", {"columns": ["id", "name"]}),
        ("1,Zoë\n2,Bo\n", {"header": False, "columns": ["id", "name"]}),
        ("a,b,c\nZoë,x,1\nBo,y,2\n", {"columns": ["id", "name", "none"], "positions": [2, 0, None]}),
        ("id,name\n1,Zoë,more\n2,Bo\n", {"drop_extra_cells": True}),
        ('id, "name"\n1, Zoë\n 2,  "Bo"\n', {"skip_spaces": True}),
        ("id ,name \n1,Zoë\n2,Bo\n", {"skip_spaces": True}),
        ("id ,name\u00a0\n1,Zoë\n2,Bo\n", {}),
        ('id, "name"\n1, Zoë\n2,"Bo"\n', {}),
        ("id,   name\n1,Zoë\n2,Bo\n", {}),
        ("id,name\n1,Zoë\n,\n2,Bo\n,\n", {}),
        ("Report\nid;name\n1;Zoë\n2;Bo\n", {}),
        ('"Report, 2024",\n,\nid,name\n1,Zoë\n2,Bo\n,\n', {}),
        ("# Exported: 2024-05-01\n# By: Ann\nid, name\n1, Zoë\n2, Bo\n", {}),
        ("Report\nof May\n\nid;name\n1;Zoë\n2;Bo\n", {"separator": ";"}),
        ("id§name\n1§Zoë\n2§Bo\n", {"separator": "§"}),
        ("id,name\n'1','Zoë'\n2,Bo\n", {"quote": "'"}),
        ("id,name\n1,Zoë\n2,Bo\n".encode("cp1252"), {"encoding": "cp1252"}),
        ("id\tname\n1\tZoë\n2\tBo\n".encode("utf-16"), {"encoding": "utf-16"}),
    ],
)
def test_layouts_give_the_clean_rows(write, content, settings):
    assert read(write("a.csv", content), type="csv", **settings) == CLEAN


@pytest.mark.parametrize(
    ("content", "settings", "rows"),
    [
        ("v\n#c\n\na|b\n", {}, [{"v": "#c"}, {}, {"v": "a|b"}]),
        ("v\na\n\nb\n", {"empty_rows": "skip"}, [{"v": "a"}, {"v": "b"}]),
        ("a,b\n,\n\n1,\n", {"empty_rows": "keep"}, [{}, {"a": "1"}]),
        ("a,b\n5\" disk,'x'\n1,2\"\n", {}, [{"a": '5" disk', "b": "'x'"}, {"a": "1", "b": '2"'}]),
        ('a,b\n"x,"y\n', {"quote": None}, [{"a": '"x', "b": '"y'}]),
        ("a;b, net\n1;2\n", {}, [{"a": "1", "b, net": "2"}]),
        ('a, b\n1, "2, 3"\n4, \n', {"skip_spaces": True}, [{"a": "1", "b": "2, 3"}, {"a": "4"}]),
        ('"a;""b""", c\n1,2\n', {"skip_spaces": False}, [{'a;"b"': "1", " c": "2"}]),
        ("a, b\n1,x\n2, y\n", {}, [{"a": "1", "b": "x"}, {"a": "2", "b": " y"}]),
        ('a,"b, c "\n1, x\n', {}, [{"a": "1", "b, c ": " x"}]),
        ("Staff\n\nname,city\nAnn,Rome\n", {}, [{"name": "Ann", "city": "Rome"}]),
        ("land,2023\nDE,5\n", {}, [{"land": "DE", "2023": "5"}]),
        ("0,1\na,b\n", {}, [{"0": "a", "1": "b"}]),
        ("2023,2024\na,b\n", {"header": True}, [{"2023": "a", "2024": "b"}]),
        ("userId,userid\n1,2\n", {}, [{"userId": "1", "userid": "2"}]),
        ("v\n\ufeffa\n", {}, [{"v": "\ufeffa"}]),
        ("1,2\n", {"header": False}, [{"col0": "1", "col1": "2"}]),
        ('a§b\n"1§2"§3\n', {"separator": "§"}, [{"a": "1§2", "b": "3"}]),
        ('a,b,c\nNULL,"",nil\n', {"null_values": ["", "null"]}, [{"c": "nil"}]),
        ("a,b\n,null\n", {"keep_empty": True, "null_values": ["null"]}, [{"a": ""}]),
        ("a,b\n1\n2,3\n", {"pad_short_rows": True}, [{"a": "1"}, {"a": "2", "b": "3"}]),
        (
            '"say ""hi""","x\\"y",C:\\tmp\\,"\\\\"\n',
            {"header": False, "escape": "\\"},
            [{"col0": 'say "hi"', "col1": 'x"y', "col2": "C:\\tmp\\", "col3": "\\"}],
        ),
        (
            "a\nb,c,d,e\n",
            {
                "header": False,
                "columns": ["x", "y"],
                "positions": [2, 0],
                "pad_short_rows": True,
                "drop_extra_cells": True,
            },
            [{"y": "a"}, {"x": "d", "y": "b"}],
        ),
        ("a,b\n", {}, []),
        ("", {"columns": ["a"]}, []),
    ],
)
def test_cells(write, content, settings, rows):
    assert read(write("a.csv", content), type="csv", **settings) == rows


GOOD = "id,v\n" + "1,secret\n" * 9


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (GOOD + "2,secret,more\n3,x\n", "line 11: this row has 3 cells, not 2"),
        (GOOD + "2,secret,\n", "line 11: this row has 3 cells, not 2"),
        (GOOD + '2,"a\nb"\r\nsecret', "line 13: this row has 1 cell, not 2"),
        (GOOD + '2,"secret\n3,x\n4,y\n', "line 11: a quote is never closed"),
        (GOOD + '2,"secret', "line 11: a quote is never closed"),
        (GOOD + '2,"secret\n3,"x"\n', "line 11: a quoted cell is unclosed, or has text after"),
        (GOOD + '2,"secret"y\n', "line 11: a quoted cell is unclosed, or has text after"),
        (GOOD + ",\n", "line 11: .* Set 'empty_rows'"),
        (GOOD.encode() + b"2,secr\xe9t\n", "line 11: this is not UTF-8 text. Set 'encoding'"),
        (GOOD.encode("utf-16"), "line 1: .*'encoding"),
        (GOOD.encode("utf-16-le"), "line 1: .*'encoding"),
        ("name\nsecret, John\nDoe, Jane\n", "line [12]: .* set 'skip_rows'"),
        ("name,\nAnn,secret\nBo,Rome\n", "line 2: cell 2 has no name .* set 'skip_rows'"),
        ("id,\n1,secret\n2,x\n", "line 2: cell 2 has no name .* set 'skip_rows'"),
        (",v\nAnn,secret\nBo,3\n", "line 2: cell 1 has no name"),
        ("tags\nx\n\nsecret|y\nx|y\n", "line 1: .* set 'skip_rows'.* set 'separator'"),
        ("1,secret\n2,x\n", "line 1: .* Set 'header: false'"),
        ("Ann,secret@example.com\n", "line 1: .* Set 'header: false'"),
        ("a,b\n1,\n,secret\n,\n", "line 4: .* Set 'empty_rows'"),
        ("a,b\n,\n", "line 2: .* Set 'empty_rows'"),
        ("a,b;c\n1,2;secret\n", "line 1: .* Set 'separator'"),
        ("id, v\n1, x\n2,  secret\n", "line 3: .* Set 'skip_spaces'"),
        ("id,id\n1,secret\n", "two columns named 'id'"),
        ("", "is empty"),
    ],
)
def test_faults_are_refused_by_line_and_show_no_cell(write, content, message):
    with pytest.raises(DataError, match=rf"a\.csv.*{message}") as caught:
        read(write("a.csv", content))
    assert "secret" not in str(caught.value).rpartition("a.csv")[2]


@pytest.mark.parametrize("any_size", ["whole"], indirect=True)
def test_a_title_above_semicolons_is_not_taken_for_one_column(write):
    file = write("a.csv", "Report\n\nid;v\n1;a\n")
    with pytest.raises(DataError, match=r"line 1: .* set 'skip_rows'.* set 'separator'"):
        read(file, type="csv", skip_rows=0)
    assert read(file) == read(file, type="csv", skip_rows=1) == [{"id": "1", "v": "a"}]
    assert read(file, type="csv", separator=",") == [{}, {"Report": "id;v"}, {"Report": "1;a"}]


def test_a_title_is_refused_before_its_cells_pass_for_columns(write):
    with pytest.raises(DataError, match=r"line 2: .* set 'skip_rows'"), opened(write("a.csv", "Q1,,\ni,a,b\n")):
        pass


def test_no_line_is_dropped_without_a_word(write, caplog):
    file = write("a.csv", "Report\n\nid,name\n1,Zoë\n,\n2,Bo\n")
    assert read(file) == CLEAN
    assert caplog.messages == [
        f"{file}, line 3 is read as the header, below a title. If it is not, set 'skip_rows'.",
        f"{file} has rows of bare separators, which are skipped. To keep them, set 'empty_rows'.",
    ]
    assert places(file) == ["a.csv, line 4", "a.csv, line 6"]


def test_a_compressed_file_of_no_bytes_is_cut_off(write):
    with pytest.raises(DataError, match="cut off"):
        read(write("a.csv.gz", b""), type="csv", columns=["a"])


def test_a_listed_column_must_be_in_the_header(write):
    with pytest.raises(JobError, match="line 1: the header has no column 'name'"):
        read(write("a.csv", "nmae,id\nAnn,1\n"), type="csv", columns=["id", "name"])


def test_files_may_order_their_columns_differently(write, tmp_path):
    write("a.csv", "")
    write("b.csv", "id,name\n1,Zoë\n")
    write("c.csv.gz", gzip.compress(b"name;id\nBo;2\n"))
    assert read(tmp_path) == CLEAN
    assert places(tmp_path) == ["b.csv, line 2", "c.csv.gz, line 2"]
    write("d.csv", "id,other\n")
    with pytest.raises(DataError, match=r"d\.csv and the source's first file differ"):
        read(tmp_path)


def test_a_large_file_is_cut_outside_quotes(write, tiny):
    file = write("a.csv", "id,v\n" + '1,"\n2,x\n3,y\n4,z\n"\n' * 20)
    with opened(file) as reading:
        assert len(reading.splits) > 5
    assert read(file) == [{"id": "1", "v": "\n2,x\n3,y\n4,z\n"}] * 20
    assert places(file) == [f"a.csv, line {line}" for line in range(2, 102, 5)]


@given(
    rows=st.lists(st.tuples(*[st.text('a,;"\\\r\n é', min_size=1, max_size=6)] * 2), max_size=12),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_the_csv_module_writes_is_read_back(write, rows, quoting):
    text = io.StringIO()
    csv.writer(text, quoting=quoting).writerows([("a", "b"), *rows])
    assert read(write("a.csv", text.getvalue())) == [{"a": a, "b": b} for a, b in rows]


@given(body=st.text('a,"\n\r', max_size=14))
def test_any_text_is_refused_or_read_as_the_strict_csv_module_reads_it(write, body):
    try:
        expected = [row for row in csv.reader(io.StringIO(body, newline=""), strict=True) if row]
    except csv.Error:
        expected = None
    file = write("a.csv", "a,b\n" + body)
    if expected is None or any(len(row) != 2 for row in expected):
        with pytest.raises(DataError):
            read(file, type="csv", empty_rows="keep")
    else:
        assert [[row.get("a", ""), row.get("b", "")] for row in read(file, type="csv", empty_rows="keep")] == expected
