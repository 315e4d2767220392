"""A table against a text file."""

from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from airflow_provider_megadiff import JobError


@pytest.fixture
def lines(tmp_path):
    def make(text, **settings):
        (path := tmp_path / "lines.txt").write_text(text)
        return {"type": "text", "path": path, **settings}

    return make


def test_rows_are_flattened_and_the_summary_says_so(diff, lines):
    table = pa.table({"n": [1], "s": ["a,b"], "flag": [True], "none": pa.nulls(1, pa.int8())})
    summary = diff(lines("1,a,b,true,null\n"), table).summary
    assert (summary.verdict, summary.ambiguous_rows) == ("match", 1)
    assert [note.coercion for note in summary.coercions] == [
        "each right row is its cells joined by ',', with 'null' for null"
    ]


def test_fields_and_ignore_choose_the_cells(diff, lines):
    text = lines('"x"|1|\n', delimiter="|", null_text="")
    assert diff([{"n": 1, "s": "x", "z": None, "other": 1}], text, fields=["s", "n", "z"]).matches
    rules = [{"path": "values", "ignore_case": True}]
    summary = diff([{"s": "X", "n": 1, "z": None, "other": 1}], text, ignore=["other", "never"], rules=rules).summary
    assert (summary.verdict, summary.unused_rules) == ("match", ["never"])
    assert diff(pa.table({"n": [1], "values": [2]}), lines("1\n"), ignore="values").matches


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rules": [{"path": "s", "trim": True}]}, "cannot apply to a text file"),
        ({"ignore": "s"}, "no column left"),
        ({"ignore": "t"}, "matches nothing"),
    ],
)
def test_what_cannot_apply_to_lines_is_refused(diff, lines, settings, message):
    with pytest.raises(JobError, match=message):
        diff(pa.table({"s": ["a"]}), lines("\n"), **settings)


@pytest.mark.parametrize(
    ("values", "text"),
    [
        ([6.45, 5.0, 0.0, 1e7, -1.25e-4, 0.001, float("inf"), None], "6.45 5.0 0.0 1.0E7 -1.25E-4 0.001 Infinity null"),
        (pa.array([0.1, 1.1e10], pa.float32()), "0.1 1.1E10"),
        ([Decimal("1.50"), Decimal(2)], "1.50 2.00"),
    ],
)
def test_numbers_are_printed_as_java_prints_them(diff, lines, values, text):
    assert diff(pa.table({"v": values}), lines(text.replace(" ", "\n"))).matches


def test_an_instant_is_printed_as_the_zones_clocks_show_it(diff, lines):
    table = pa.table({"at": [datetime(2024, 10, 27, hour, 30, tzinfo=UTC) for hour in (0, 1)]})
    assert diff(table, lines("2024-10-27 02:30:00.0\n" * 2), timezone="Europe/Berlin").matches
