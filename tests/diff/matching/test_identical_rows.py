"""Cancelling identical rows first gives the same result as matching every row in DuckDB."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

from airflow_provider_megadiff import compare
from airflow_provider_megadiff.diff.matching import duplicates, hash_join, identical
from airflow_provider_megadiff.diff.matching.findings import Findings
from airflow_provider_megadiff.runtime.partitioning import HASH, Partitioner, Sections
from tests.support.summaries import without_times

ROWS = 6000


@pytest.fixture(autouse=True)
def small_sections(monkeypatch):
    monkeypatch.setattr(hash_join, "BATCH_ROWS", 1000)


def draw_sides(keys, values):
    random = np.random.default_rng([keys, values])
    ids = np.where(random.random(ROWS) < 0.9, random.integers(keys, size=ROWS), -np.arange(ROWS))
    numbers = random.integers(values, size=ROWS)
    changed = np.where(random.random(ROWS) < 0.02, numbers + 1, numbers)
    tables = (pa.table({"id": pa.array(ids, mask=ids == 1), "v": pa.array(v, mask=v == 2)}) for v in (numbers, changed))
    return [table.take(random.permutation(ROWS)[20:]) for table in tables]


def describe(left, right, keys):
    with compare(left, right, keys=keys) as found:
        tables = (table.to_arrow().to_pylist() for table in (found.changes, found.left_only, found.right_only))
        return without_times(found.summary), [Counter(map(repr, rows)) for rows in tables]


def check_against_duckdb(monkeypatch, left, right, keys):
    found, partitions = describe(left, right, keys), Partitioner.partitions
    monkeypatch.setattr(Partitioner, "partitions", lambda own: (replace(part, fits=False) for part in partitions(own)))
    assert found == describe(left, right, keys)


@pytest.mark.parametrize("values", [4, 10**9])
@pytest.mark.parametrize(("keys", "by"), [(1, ["id"]), (3, ["id"]), (50, ["id"]), (3000, ["id"]), (1, []), (3000, [])])
def test_any_amount_of_repetition(monkeypatch, keys, values, by):
    check_against_duckdb(monkeypatch, *draw_sides(keys, values), by)


def test_rows_whose_hashes_collide_do_not_cancel(monkeypatch):
    def add_equal_hashes(rows, by, workspace):
        return rows.append_column(HASH, pa.array(np.zeros(len(rows), np.uint64)))

    monkeypatch.setattr(identical, "add_hash", add_equal_hashes)
    check_against_duckdb(monkeypatch, *draw_sides(1, 4), ["id"])


def test_the_same_spellings_are_left_over(monkeypatch, tmp_path):
    left, right = draw_sides(50, 4)
    zeros = np.random.default_rng(1).integers(3, size=len(left))
    spelled = [f"{'0' * n}{v or 0}" for v, n in zip(left["v"].to_pylist(), zeros, strict=True)]
    pyarrow.csv.write_csv(left.set_column(1, "v", pa.array(spelled)), tmp_path / "left.csv")
    check_against_duckdb(monkeypatch, tmp_path / "left.csv", right, ["id"])


def test_a_crowded_key_on_one_side_only(monkeypatch):
    left, right = draw_sides(1, 10**9)
    check_against_duckdb(monkeypatch, left, right.filter(np.asarray(right["id"]) != 0), ["id"])


def test_sides_that_cancel_whole_are_not_paired(monkeypatch):
    monkeypatch.delattr(hash_join, "match_duplicates")
    rows, _ = draw_sides(1, 100)
    summary = compare(rows, rows[::-1], keys="id").summary
    extra = len(rows) - len(rows["id"].unique())
    assert (summary.equal, summary.duplicate_keys) == (len(rows), {"left": extra, "right": extra})


def test_large_rows_after_small_ones_are_read_a_few_at_a_time(monkeypatch):
    sizes, add_only = [], Findings.add_only

    def measure(findings, side, rows):
        sizes.append(rows.nbytes)
        add_only(findings, side, rows)

    monkeypatch.setattr(duplicates, "BATCH_BYTES", 50_000)
    monkeypatch.setattr(Findings, "add_only", measure)
    left = pa.table({"v": ["a"] * 5000 + ["b" * 10_000] * 100})
    assert compare(left, pa.table({"v": ["a"]}), keys=[]).summary.left_only == 5099
    assert 10_000 < max(sizes) <= 100_000


@pytest.mark.parametrize(
    "settings", [{"keys": []}, {"keys": "id"}, {"keys": "id", "rules": [{"path": "v", "tolerance": 0.1}]}]
)
def test_many_copies_of_one_row_are_never_joined_in_one_batch(monkeypatch, settings):
    sizes, rows = [], Sections.rows

    def measure(sections, section):
        sizes.append(sections.count_rows(section))
        return rows(sections, section)

    monkeypatch.setattr(Sections, "rows", measure)
    left, right = (pa.table({"id": [1] * 150_000 + ids, "v": [5] * 150_002}) for ids in ([1, 2], [2, 3]))
    summary = compare(left, right, **settings).summary
    assert (summary.equal, summary.left_only, summary.right_only) == (150_001, 1, 1)
    assert summary.duplicate_keys == {"left": 150_000 * bool(summary.keys), "right": 149_999 * bool(summary.keys)}
    assert max(sizes) < 10
