"""Keys, counts, gates and what is saved."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_megadiff import CancelledError, DataError, JobError, Monitor
from airflow_provider_megadiff.diff.matching import counts as match_counts


def counts(comparison):
    summary = comparison.summary
    return summary.equal, summary.changed, summary.left_only, summary.right_only


def test_null_is_a_key_like_any_other(diff):
    left, right = (
        pa.table({"a": [2, 2, 3], "b": pa.nulls(3, pa.int8())}),
        pa.table({"a": [2, 3], "b": pa.nulls(2, pa.int8())}),
    )
    assert counts(diff(left, right, keys=["a", "b"])) == (2, 0, 1, 0)


def test_a_repeated_key_can_match_and_is_reported(diff):
    summary = diff("id,v\n1,A\n1,B\n", "id,v\n1,B\n1,A\n", keys="id").summary
    assert (summary.verdict, summary.duplicate_keys) == ("match", {"left": 1, "right": 1})


def test_spaces_in_keys_count(diff):
    summary = diff(*[pa.table({"id": ["A", "A ", "ORDER#1"]})] * 2, keys="id").summary
    assert (summary.equal, summary.duplicate_keys) == (3, {"left": 0, "right": 0})


def test_a_key_may_lie_inside_a_column(diff):
    left = [{"meta": {"id": 1, "at": 1}}, {"meta": {"id": None}}, {"meta": 5}]
    found = diff(left, pa.table({"meta": [{"id": 1, "at": 2}, {"id": None, "at": None}]}), keys="meta.id")
    assert counts(found) == (1, 1, 1, 0)
    assert found.changes.select("key", "path").to_arrow().to_pylist() == [{"key": "[1]", "path": "meta.at"}]
    assert counts(diff(left, pa.table({"meta": ['{"id": 1, "at": 1}']}), keys="meta.id")) == (1, 0, 2, 0)


@pytest.mark.parametrize("key", ["di", "meta.di"])
def test_a_key_that_no_row_has_is_refused(diff, key, tmp_path):
    rows = [{"id": 1, "meta": {"id": 1}}]
    with pytest.raises(JobError, match=f"has no key '{key}'"):
        diff(rows, rows * 2, keys=key, out=tmp_path / "out")
    assert not list((tmp_path / "out").rglob("*.*"))


def test_a_misspelled_key_in_a_struct_gets_the_nearest_field(diff):
    table = pa.table({"meta": [{"order": 1, "at": 2}]})
    with pytest.raises(JobError, match=r"Did you mean 'meta\.order'"):
        diff(table, table, keys="meta.oder")


@pytest.mark.parametrize("settings", [{"fields": "v"}, {"ignore": "*", "allow_empty": True}])
def test_a_key_counts_and_is_saved_though_its_column_is_not_compared(diff, settings):
    left, right = ([{"meta": {"id": n, "at": at}, "v": 1} for n in (1, at)] for at in (2, 3))
    found = diff(left, right, keys="meta.id", **settings)
    assert counts(found) == (1, 0, 1, 1)
    assert found.side_by_side.to_arrow()["meta.id"].to_pylist() == ["2", "3"]


def test_a_later_rule_can_take_the_key_back_in(diff):
    left, right = ([{"meta": {"id": 1, "at": at}}] for at in (2, 3))
    rules = [{"path": "meta", "ignore": True}, {"path": "meta.id", "ignore": False}]
    assert diff(left, right, keys="meta.id", rules=rules).matches
    with pytest.raises(JobError, match="ignores the key"):
        diff(left, right, keys="meta.id", rules=rules[::-1])


def test_one_side_may_be_empty(diff):
    for empty in ([], "id,v\n"):
        assert counts(diff([{"id": 1, "v": 2}], empty, keys="id")) == (0, 0, 1, 0)
        assert counts(diff(empty, "id,v\n1,2\n", keys="id")) == (0, 0, 0, 1)


@pytest.mark.parametrize("settings", [{}, {"keys": "id"}, {"count_only": True}])
@pytest.mark.parametrize("empty", [[], "id,v\n"])
def test_two_empty_sides_prove_nothing(diff, empty, settings):
    with pytest.raises(DataError, match="allow_empty"):
        diff(empty, empty, **settings)
    assert diff(empty, empty, allow_empty=True, **settings).matches


def test_no_column_to_compare_proves_nothing(diff):
    with pytest.raises(JobError, match="no column to compare"):
        diff("a\n1\n", "b\n1\n")
    assert diff("a\n1\n", "b\n1\n", allow_empty=True).verdict == "differ"
    assert counts(diff("a\n1\n2\n", "a\n3\n", ignore="a", allow_empty=True)) == (1, 0, 1, 0)


def test_counting_compares_no_value(diff):
    found = diff("a\n1\n2\n", [{"b": 1}], count_only=True)
    assert (counts(found), found.summary.count_only, found.verdict) == ((1, 0, 1, 0), True, "differ")


@pytest.mark.parametrize(
    ("limits", "passed"),
    [
        ({}, False),
        ({"max_differing_rows": 2}, True),
        ({"max_differing_rows": 1}, False),
        ({"max_differing_share": 0.2}, True),
        ({"max_differing_share": 0.19}, False),
        ({"max_differing_rows": 2, "max_differing_share": 0.1}, False),
    ],
)
def test_limits_decide_failure_but_not_the_verdict(diff, limits, passed):
    found = diff(pa.table({"id": range(9)}), pa.table({"id": range(1, 10)}), keys="id", **limits)
    assert (found.verdict, found.passed) == ("differ", passed)


def test_the_summary_counts_a_row_once_per_path_and_reason_and_holds_no_data(diff):
    left = [{"id": 1, "items": [1, 2, 3], "by": {"ann@example.org": 1}}, {"id": 2, "items": [1]}]
    right = [{"id": 1, "items": [7, 8, "3"], "by": {"ann@example.org": 2}}, {"id": 2, "items": [2]}]
    assert diff(left, right, keys="id").summary.to_dict()["paths"] == [
        {"path": "items[*]", "rows": 2, "reasons": {"value": 2, "type": 1}},
        {"path": "by.*", "rows": 1, "reasons": {"value": 1}},
    ]


@pytest.mark.parametrize("tracked", [20_000, 110])
def test_the_summary_has_at_most_a_hundred_paths(diff, monkeypatch, tracked):
    monkeypatch.setattr(match_counts, "_TRACKED_PATHS", tracked)
    left, right = ([{"id": n, "v": {f"u{n}": value, "all": value}} for n in range(300)] for value in (1, 2))
    summary = diff(left, right, keys="id").summary
    assert (len(summary.paths), summary.paths_omitted, summary.paths[0].rows) == (100, 201, 300)


def test_out_holds_the_whole_difference_and_a_rerun_replaces_it(diff, tmp_path):
    out = tmp_path / "out"
    (out / "changes").mkdir(parents=True)
    (out / "changes" / "_notes.txt").write_text("mine")
    found = diff(
        pa.table({"id": [1, 2, 2], "v": ["a", "b", "b"]}),
        pa.table({"id": [1, 3], "v": ["x", None]}),
        keys="id",
        out=out,
    )
    assert json.loads((out / "summary.json").read_text()) == found.summary.to_dict()
    assert pq.read_table(out / "left_only").to_pylist() == [{"id": 2, "v": "b"}] * 2
    assert pq.read_table(out / "right_only").to_pylist() == [{"id": 3, "v": None}]
    change = {"key": "[1]", "path": "v", "left": '"a"', "right": '"x"', "reason": "value", "pattern": "v"}
    assert pq.read_table(out / "changes").to_pylist() == [change]
    diff("a\n1\n", "a\n1\n", out=out)
    assert [pq.read_table(out / name).num_rows for name in ("left_only", "right_only", "changes")] == [0, 0, 0]
    diff("a\n1\n", "a\n1\n", out=out, count_only=True)
    assert not list(out.rglob("*.parquet"))
    assert (out / "changes" / "_notes.txt").read_text() == "mine"


def test_a_failed_run_leaves_no_earlier_verdict(diff, tmp_path):
    diff("a\n1\n", "a\n1\n", out=tmp_path / "out")
    with pytest.raises(DataError):
        diff("a\n1\n", 'a\n"1\n', out=tmp_path / "out")
    assert not (tmp_path / "out" / "summary.json").exists()


def test_a_cancelled_run_gives_no_verdict(diff, tmp_path):
    class Impatient(Monitor):
        def begin(self, phase, total_rows=None):
            if phase == "Matching rows":
                self.cancel()

    with pytest.raises(CancelledError):
        diff("a\n1\n", "a\n2\n", out=tmp_path / "out", monitor=Impatient())
    assert not list((tmp_path / "out").rglob("*.*"))
