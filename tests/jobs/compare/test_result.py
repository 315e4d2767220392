import csv
import gc
import shutil
from datetime import UTC, datetime
from decimal import Decimal

import duckdb
import pyarrow as pa
import pytest

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.jobs.compare.run import compare
from airflow_provider_megadiff.jobs.compare.testing import assert_match

LEFT = pa.table({"id": [1, 2, 3, 4, 4], "name": ["a", "b", "c", "d", "d"], "price": [1.5, 2.0, None, 4.0, 4.0]})
RIGHT = pa.table({"id": [1, 2, 3, 5], "name": ["a", "B", "C", "e"], "price": [1.5, 2.0, 3.0, 5.0]})


@pytest.fixture(scope="module")
def result():
    with compare(LEFT, RIGHT, keys="id") as found:
        yield found


def rows(table):
    return [tuple(row.values()) for row in table.to_arrow().to_pylist()]


def saved(table, path, **settings):
    table.save_csv(path, **settings)
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.reader(file, delimiter=settings.get("separator", ",")))


def all_left_only(table):
    return compare(table, table.slice(0, 0)).left_only


def test_tables(result):
    assert (result.verdict, result.matches, result.passed, result.report_path) == ("differ", False, False, None)
    assert rows(result.left_only) == [(4, "d", 4.0)] * 2
    assert rows(result.left_only.with_repeats()) == [(4, "d", 4.0, 2)]
    assert rows(result.right_only.with_repeats()) == [(5, "e", 5.0, 1)]
    assert rows(result.changes.order_by("key", "path").select("key", "path", "left", "right", "reason")) == [
        ("[2]", "name", '"b"', '"B"', "value"),
        ("[3]", "name", '"c"', '"C"', "value"),
        ("[3]", "price", "null", "3", "null"),
    ]
    assert rows(result.column_statistics) == [("name", 2, 1), ("price", 1, 2), ("id", 0, 3)]


def test_side_by_side(result):
    table = result.side_by_side.order_by("ID", descending=True)
    assert table.schema.names == ["difference", "id", "left.name", "right.name", "left.price", "right.price"]
    assert rows(table) == [
        ("right_only", 5, None, "e", None, 5.0),
        *[("left_only", 4, "d", None, 4.0, None)] * 2,
        ("changed", 3, "c", "C", None, 3.0),
        ("changed", 2, "b", "B", 2.0, 2.0),
    ]


def test_any_column_name_works():
    names = ["difference", "a.b", "repeats", "left.repeats"]
    result = compare(pa.table([[1]] * 4, names), pa.table([[2]] * 4, names), keys=["difference", '["left.repeats"]'])
    assert len(set(result.side_by_side.schema.names)) == 7
    assert len(rows(result.side_by_side)) == 2
    assert result.left_only.with_repeats().schema.names == [*names, "repeats_"]


def test_a_match_has_empty_tables(tmp_path):
    result = compare(LEFT, LEFT, keys="id")
    for table in (result.left_only, result.changes, result.side_by_side):
        assert rows(table.order_by(table.schema.names[0]).with_repeats()) == []
    assert saved(result.left_only, tmp_path / "empty.csv") == [["id", "name", "price"]]


def test_other_libraries_read_the_tables(result):
    right_only = result.right_only
    assert pa.table(right_only) == right_only.to_arrow()
    assert duckdb.sql("SELECT id FROM right_only").fetchall() == [(5,)]


def test_documents_sort_by_value(documents):
    values = [False, -2, 9, 10, "a", "a b", "b", [1], {"a": 1}, None]
    table = documents([{"v": value} for value in reversed(values)], []).left_only.order_by("v")
    assert table.to_arrow()["v"].to_pylist() == [
        *("false", "-2", "9", "10", '"a"', '"a b"', '"b"', "[1]", '{"a":1}', None)
    ]


def test_mistakes_are_named(result, tmp_path):
    with pytest.raises(JobError, match="Did you mean 'price'"):
        result.left_only.select("prise")
    with pytest.raises(JobError, match="at least one column"):
        result.left_only.drop("id", "name", "price")
    with pytest.raises(JobError, match="separator"):
        result.save_csv(tmp_path, separator="||")
    with pytest.raises(TypeError, match="matches"):
        bool(result)
    with pytest.raises(JobError, match="count_only"):
        _ = compare(LEFT, RIGHT, count_only=True).left_only


def test_temporary_files_live_as_long_as_a_table_needs_them(tmp_path):
    table = compare(LEFT, RIGHT, keys="id", temp_folder=tmp_path).right_only
    gc.collect()
    assert rows(table) == [(5, "e", 5.0)]
    del table
    gc.collect()
    assert list(tmp_path.iterdir()) == []


def test_a_closed_comparison_says_so_unless_it_was_saved(tmp_path):
    with compare(LEFT, RIGHT) as result:
        table = result.left_only
    with pytest.raises(JobError, match="closed"):
        table.to_arrow()
    with compare(LEFT, RIGHT, keys="id", out=tmp_path / "out") as result:
        assert result.report_path == str(tmp_path / "out/report.html")
    assert len(rows(result.changes)) == 3


def test_only_the_runs_own_parts_are_read(tmp_path):
    result = compare(LEFT, RIGHT, keys="id", out=tmp_path)
    (part,) = (tmp_path / "right_only").iterdir()
    shutil.copy(part, part.with_stem(f"{part.stem[:-12]}{'0' * 12}"))  # as the slower copy of a task would leave it
    assert rows(result.right_only) == [(5, "e", 5.0)]
    compare(LEFT, LEFT, keys="id", out=tmp_path)
    with pytest.raises(JobError, match="is gone, as when a later run has the same 'out'"):
        _ = result.right_only


def test_numbers_of_any_size_sort(tmp_path):
    (tmp_path / "a.json").write_text('[{"v": 1e9999999999999999999999}, {"v": 1e200}, {"v": -Infinity}]')
    table = compare(tmp_path / "a.json", pa.table({"v": [0]})).left_only.order_by("v")
    assert rows(table) == [("-Infinity",), ("1e200",), ("1e9999999999999999999999",)]


def test_each_side_is_saved_in_its_own_file(result, tmp_path):
    result.save_csv(tmp_path / "new", separator=";")
    assert (tmp_path / "new/right_only.csv").read_text() == '"id";"name";"price"\n"5";"e";"5"\n'
    lines = {path.stem: len(path.read_text().splitlines()) for path in (tmp_path / "new").iterdir()}
    assert lines == {"left_only": 3, "right_only": 2, "changes": 4, "side_by_side": 6}


def test_csv_values_are_exact(tmp_path):
    table = pa.table(
        {
            "text": [' a,"b"\n '],
            "empty": [""],
            "null": pa.array([None], pa.string()),
            "long": [2**63 - 1],
            "decimal": [Decimal("-0.10000000000000000001")],
            "time": [datetime(2024, 5, 1, 12, 0, 0, 1, UTC)],
            "binary": [b"\x01\xff"],
            "list": [["x", None]],
        }
    )
    (_, row) = saved(all_left_only(table), tmp_path / "t.csv")
    assert row == [
        *(' a,"b"\n ', "", "", "9223372036854775807", "-0.10000000000000000001"),
        *("2024-05-01T12:00:00.000001Z", "Af8=", '["x",null]'),
    ]
    assert '"",,' in (tmp_path / "t.csv").read_text()


def test_formulas_stay_text(tmp_path):
    formulas = ["=1+1", "+1", "-A1", "@SUM(A1)", "\t=1", " =1", "＝1", "'quoted"]
    table = all_left_only(pa.table({"=name": [*formulas, "-1.5", "a=b"]}))
    cells = {cell for (cell,) in saved(table, tmp_path / "t.csv")}
    assert cells == {f"'{text}" for text in ["=name", *formulas]} | {"-1.5", "a=b"}
    assert {cell for (cell,) in saved(table, tmp_path / "t.csv", escape_formulas=False)} > set(formulas)


def test_assert_match_explains_a_failure(tmp_path):
    assert_match(LEFT, LEFT)
    assert_match(LEFT, RIGHT, keys="id", max_differing_rows=5)
    with pytest.raises(AssertionError) as failure:
        assert_match(LEFT, RIGHT, keys="id", max_differing_rows=4, out=tmp_path)
    for part in ("5 of 6 rows differ", '"b" -> "B"  at id = 2', "'ignore_case': True}", "report.html"):
        assert part in str(failure.value)
