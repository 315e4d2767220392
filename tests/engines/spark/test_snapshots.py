"""Snapshots on Spark: reloads, refusals, and what Spark itself reads."""

import pytest

from airflow_provider_megadiff import compact
from airflow_provider_megadiff.errors import JobError
from tests.support.datasets import read
from tests.support.increments import dataset, day


def test_a_reload_corrects_a_snapshot_and_no_key_is_deleted(spark, engine, tmp_path):
    def load(name, number, keys):
        return dataset(tmp_path / name, {"id": keys, "at": [1, 1], "v": [name] * 2}, window=day(number))

    sink = tmp_path / "snap"
    compact(sources=[load("first", 1, [1, 2]), load("second", 2, [2, 3])], sink=sink, engine=engine)
    again = load("again", 1, [1, 2])
    compact(sources=[sink, again], sink=sink, engine=engine)
    with pytest.raises(JobError, match=r"keys that no source has \(in 1 of its rows\)"):
        compact(sources=[again, load("partial", 2, [1, 2])], sink=sink, engine=engine)
    expected = [{"id": 1, "at": 1, "v": "again"}, {"id": 2, "at": 1, "v": "second"}, {"id": 3, "at": 1, "v": "second"}]
    assert read(sink)[1].sort_by("id").to_pylist() == expected
    assert [row.asDict() for row in spark.read.parquet(str(sink)).orderBy("id").collect()] == expected
