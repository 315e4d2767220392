import pickle
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

from airflow_provider_megadiff.diff.breakdown import Breakdown
from airflow_provider_megadiff.diff.frequencies import count_values
from airflow_provider_megadiff.jobs.compare.run import compare
from airflow_provider_megadiff.report.patterns import Share, list_gatherings
from airflow_provider_megadiff.report.terminal import detailed_text

START = date(2024, 1, 1)


def orders(count):
    """Fifty days in order, with one row in eight from the US."""
    ids = np.arange(count)
    days = pa.array(ids * 50 // count + (START - date(1970, 1, 1)).days, pa.int32()).cast(pa.date32())
    regions = pa.array(["US", *["EU"] * 4, *["APAC"] * 3]).take(ids % 8)
    return pa.table(
        {"id": ids, "day": days, "region": regions, "size": np.random.default_rng(1).integers(5, size=count)}
    )


def gather(left, right, **settings):
    result = compare(left, right, **{"keys": "id", **settings})
    return {found.kind: found for found in list_gatherings(result.summary, result.evidence)}


@pytest.mark.parametrize(("count", "settings"), [(8000, {}), (8000, {"keys": []}), (200_000, {})])
def test_missing_rows_are_counted_beside_all_rows(count, settings):
    left, ids = orders(count), np.arange(count)
    lost = (ids % 8 == 0) & (ids * 50 // count // 10 == 1) | (ids == 1)
    (found,) = gather(left, left.filter(~lost), **settings).values()
    by_column = {pattern.column: pattern for pattern in found.patterns}
    assert by_column.keys() == {"region", "day"}
    assert by_column["region"].shares == [Share('"US"', count // 40, count // 8)]
    assert by_column["region"].rest == Share("Other values", 1, count * 7 // 8)
    assert by_column["day"].shares == [Share("2024-01-11 to 2024-01-20", count // 40, count // 5)]
    assert all(pattern.exact for pattern in found.patterns)
    assert [bar.all_rows for bar in found.histogram.bars] == [count // 50] * 50
    assert [bar.rows for bar in found.histogram.bars] == np.bincount(ids[lost] * 50 // count, minlength=50).tolist()


def test_a_few_differing_rows_are_not_counted_by_columns_with_too_many_values(monkeypatch):
    counted = set()

    def note_column(column, rows):
        counted.add(column.name)
        return count_values(column, rows)

    monkeypatch.setattr("airflow_provider_megadiff.diff.breakdown.count_values", note_column)
    left = orders(8000)
    (found,) = gather(left, left.filter(np.arange(8000) % 80 != 0)).values()
    assert counted == {"region", "size"}
    assert found.patterns[0].shares == [Share('"US"', 100, 1000)]


def test_counts_are_exact_when_the_rows_are_spilled():
    left = orders(400_000).append_column("pad", pa.repeat("x" * 120, 400_000))
    (found,) = gather(left, left.filter(np.arange(400_000) % 80 != 0), memory_limit="256MB").values()
    assert (found.patterns[0].shares, found.patterns[0].exact) == ([Share('"US"', 5000, 50_000)], True)


def test_counts_are_exact_on_spark(spark):
    left = orders(8000)
    (found,) = gather(left, left.filter(np.arange(8000) % 8 != 0), engine={"type": "spark", "session": spark}).values()
    assert (found.patterns[0].shares, found.patterns[0].exact) == ([Share('"US"', 1000, 1000)], True)


def test_a_count_that_is_not_exact_says_so():
    left = orders(8000)
    result = compare(left, left.filter(np.arange(8000) % 16 != 0), keys="id")
    uncounted = result.summary.model_copy(update={"left_rows": 16_000, "equal": 15_500})
    sentence = list_gatherings(uncounted, result.evidence)[0].patterns[0].describe("row", "all rows")
    assert sentence == 'All 500 rows have region = "US", against about 12.5% of all rows.'


def test_separate_blocks_are_listed_apart():
    left = orders(10_000)
    found = gather(left, left.filter(~np.isin(np.arange(10_000) // 200, [3, 4, 20, 30, 45])))["left_only"]
    labels = ["2024-01-04 to 2024-01-05", "2024-01-21", "2024-01-31", "2024-02-15"]
    assert [share.label for share in found.patterns[0].shares] == labels


def test_changed_and_extra_rows_have_patterns_of_their_own():
    right = orders(8000)
    left = right[:7200].set_column(3, "size", pa.array(np.where(np.arange(7200) % 8 == 0, -1, right["size"][:7200])))
    result = compare(left, right, keys="id")
    text = detailed_text(result.summary, result.evidence)
    assert "All 900 changed rows have size = -1, against 11.25% of all rows." in text
    assert "All 800 right-only rows have day from 2024-02-15 to 2024-02-19, against 10% of all rows." in text
    assert "2024" not in result.summary.model_dump_json(exclude={"started_at", "finished_at"})


@pytest.mark.parametrize("lost", [15, 200, 4000])
def test_random_losses_have_no_pattern(lost):
    left = orders(8000)
    for seed in range(3):
        found = gather(left, left.take(np.random.default_rng(seed).permutation(8000)[lost:]))["left_only"]
        assert found.patterns == []
        assert found.describe_absence().startswith("No pattern:")


@pytest.mark.parametrize("form", ["typed", "csv", "csv against typed"])
def test_an_outage_is_found_to_the_hour(form, tmp_path):
    times = [datetime(2024, 3, 1, tzinfo=UTC) + timedelta(minutes=n) for n in range(4000)]
    left = pa.table({"id": range(4001), "at": [*times, None]})
    sides = [left, pa.concat_tables([left[:600], left[720:]])]
    for index in range({"typed": 0, "csv against typed": 1, "csv": 2}[form]):
        pyarrow.csv.write_csv(sides[index], tmp_path / f"{index}.csv")
        sides[index] = tmp_path / f"{index}.csv"
    found = gather(*sides)["left_only"]
    assert found.patterns[0].shares == [Share("2024-03-01 10:00 to 2024-03-01 11:59", 120, 120)]
    assert (found.histogram.unit, sum(bar.all_rows for bar in found.histogram.bars)) == ("hour", 4000)


def test_times_at_the_ends_of_the_calendar_leave_the_histogram_readable():
    days = [date(1, 1, 1), date(9999, 12, 31), *(START + timedelta(n) for n in range(200))]
    left = pa.table({"id": range(202), "day": days})
    histogram = gather(left, left[5:])["left_only"].histogram
    assert (histogram.unit, histogram.notes) == ("week", ["Each week without rows is left out."])
    assert histogram.bars[1] == ("2024-01-01", 3, 7)


def test_columns_of_any_type_can_be_counted():
    pairs = [
        pa.array([float("nan"), -0.0]),
        pa.array(np.array([1, 2], np.float16)),
        pa.array([Decimal("1.5"), None]),
        pa.array([b"\xff", b""]),
        pa.array([b"a" * 16, b"b" * 16], pa.binary(16)).cast(pa.uuid()),
        pa.array([1, 2], pa.time64("us")),
        pa.array([1, 2], pa.duration("s")),
        pa.array([0, 86_400_000], pa.date64()),
        pa.array([2**63 - 1, -(2**63) + 1], pa.timestamp("ns", "UTC")),
        pa.array([None, None], pa.timestamp("us")),
        pa.array([2**64 - 1, 0], pa.uint64()),
        pa.array(["0000-00-00", "0000-01-01T23"]),
        pa.array(["2024-01-01", "ü" * 20]),
        pa.array([[1], None]),
        pa.nulls(2),
    ]
    for values in pairs:
        left = pa.table({"id": range(60), "v": values.take([0] * 20 + [1] * 40)})
        result = compare(left, left[20:], keys="id")
        (found,) = list_gatherings(result.summary, result.evidence)
        assert all(sum(share.rows for share in pattern.shares) == 20 for pattern in found.patterns)
        assert "20 left-only rows" in result.to_html()


def test_a_second_pass_over_the_differing_keys_keeps_the_counts_of_all_rows():
    left = orders(8000)
    is_us = np.arange(8000) % 8 == 0
    first, second = compare(left, left.filter(~is_us), keys="id"), compare(left.filter(is_us), left[:0], keys="id")
    second.evidence.breakdown.copy_left_from(first.evidence.breakdown)
    (found,) = list_gatherings(first.summary, second.evidence)
    assert found.patterns[0].rest == Share("Other values", 0, 7000)


def test_masked_columns_stay_out():
    left = orders(8000)
    rules = [{"path": name, "mask": True} for name in ("region", "day")]
    result = compare(left, left.filter(np.arange(8000) % 8 != 0), keys="id", rules=rules)
    (found,) = list_gatherings(result.summary, result.evidence)
    assert (found.patterns, found.histogram) == ([], None)
    assert b"APAC" not in pickle.dumps(result.evidence.breakdown)


def test_a_match_counts_nothing():
    assert vars(compare(orders(100), orders(100), keys="id").evidence.breakdown) == vars(Breakdown())
